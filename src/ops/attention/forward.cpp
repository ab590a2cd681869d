// The softmax is taken a block of keys at a time. What has been summed is scaled down when a larger score comes:
// Milakov and Gimelshein, "Online normalizer calculation for softmax" (2018).
#include "ops/attention/blocks.hpp"
#include "ops/matmul/tile.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

class QueryBlock {
 public:
  QueryBlock(const AttentionCode& code, const AttentionBlocking& blocking)
      : code_(code),
        blocking_(blocking),
        blocks_(code, blocking),
        first_(group_id(0, code.index) * blocking.queries),
        count_(minimum(*code.queries - first_, blocking.queries)),
        columns_(blocks_.columns_for(count_)),
        features_(trace::constant(code.value_features, code.index)),
        queries_(blocks_.local(code.key_features)),
        scores_(blocks_.local(blocking.keys)),
        sums_(blocks_.local(code.value_features)),
        largest_(blocks_.local(blocking.layers)),
        totals_(blocks_.local(blocking.layers)),
        decays_(blocks_.local(1)) {}

  void compute(const Matrix& out) const {
    blocks_.transpose_in(code_[code_.q].from(first_, 0), count_, code_.key_features, *code_.scale, queries_);
    blocks_.clear(sums_, features_, columns_);
    blocks_.for_each_column(columns_, [&](const Value& column) {
      largest_.store(blocks_.layer, column, code_.minus_infinity());
      totals_.store(blocks_.layer, column, 0);
    });
    blocks_.barrier();
    const Value end = code_.keys_seen(first_ + count_);
    loop(0, end, blocking_.keys, [&](const Value& key) {
      const Value keys = minimum(end - key, blocking_.keys);
      blocks_.score(queries_, first_, columns_, key, keys, scores_);
      weigh(keys);
      const Matrix values = blocks_.stage(code_[code_.v].from(key, 0), keys, code_.value_features);
      blocks_.multiply(values.T(), scores_, features_, columns_, keys,
                       [&](const Value& row, const Value& column, const Value& sum, const Value&) {
                         sums_.store(row, column,
                                     multiply_add(code_.target, sums_.load(row, column), decays_.load(0, column), sum));
                       });
      blocks_.barrier();
    });
    normalise();
    blocks_.transpose_out(sums_, count_, code_.value_features, out.from(first_, 0));
  }

 private:
  /// Turns the scores into weights. Each layer has the same largest scores, and the totals of its own rows.
  void weigh(const Value& keys) const {
    const Value& layer = blocks_.layer;
    // Several columns at once, so that one's latencies hide behind the others' work.
    const auto count = static_cast<std::size_t>(blocking_.vectors);
    loop(0, columns_, blocking_.lanes * blocking_.vectors, [&](const Value& left) {
      const auto column = [&](std::size_t i) { return left + blocks_.lane + i * blocking_.lanes; };
      Values largest, origins, totals;
      for (std::size_t i = 0; i < count; ++i) largest.push_back(largest_.load(layer, column(i)));
      loop(0, keys, 1, [&](const Value& row) {
        for (std::size_t i = 0; i < count; ++i)
          largest[i] = AttentionCode::larger(scores_.load(row, column(i)), largest[i]);
      });
      blocks_.barrier();
      for (std::size_t i = 0; i < count; ++i) {
        origins.push_back(AttentionCode::origin(largest[i]));
        totals.push_back(trace::constant(0, code_.type));
      }
      blocks_.for_each_row(keys, [&](const Value& row) {
        for (std::size_t i = 0; i < count; ++i) {
          const Value weight = exp(scores_.load(row, column(i)) - origins[i]);
          scores_.store(row, column(i), weight);
          totals[i] += weight;
        }
      });
      for (std::size_t i = 0; i < count; ++i) {
        const Value decay = exp(largest_.load(layer, column(i)) - origins[i]);
        largest_.store(layer, column(i), largest[i]);
        totals_.store(layer, column(i), totals_.load(layer, column(i)) * decay + totals[i]);
        decays_.store(0, column(i), decay, layer == 0);
      }
    });
    blocks_.barrier();
  }

  void normalise() const {
    const Matrix norms = code_[code_.norms].from(first_, 0);
    blocks_.for_each_column(columns_, [&](const Value& column) {
      Value total = totals_.load(0, column);
      for (std::int64_t layer = 1; layer < blocking_.layers; ++layer) total += totals_.load(layer, column);
      const Value factor = AttentionCode::reciprocal_of(total), is_kept = blocks_.layer == 0 && column < count_;
      norms.store(column, 0, AttentionCode::origin(largest_.load(0, column)), is_kept);
      norms.store(column, 1, factor, is_kept);
      blocks_.for_each_row(features_, [&](const Value& row) {
        sums_.store(row, column, where(total == 0, 0, sums_.load(row, column) * factor));
      });
    });
    blocks_.barrier();
  }

  const AttentionCode& code_;
  AttentionBlocking blocking_;
  Blocks blocks_;
  Value first_, count_, columns_, features_;
  Matrix queries_, scores_, sums_, largest_, totals_, decays_;
};

class QueryRow {
 public:
  QueryRow(const AttentionCode& code, std::int64_t items)
      : code_(code),
        team_(code.target, items, code.index),
        query_(group_id(0, code.index)),
        scaled_(Matrix::local(1, code.key_features, code.type, code.index)),
        scores_(Matrix::local(1, block_keys, code.type, code.index)),
        sums_(Matrix::local(1, code.value_features, code.type, code.index)) {}

  void compute(const Matrix& out) const {
    const Matrix q = code_[code_.q], norms = code_[code_.norms];
    const auto for_each_feature = [&](std::int64_t features, FunctionRef<void(const Value&)> body) {
      team_.share(0, trace::constant(features, code_.index), body);
    };
    for_each_feature(code_.key_features,
                     [&](const Value& i) { scaled_.store(0, i, q.load(query_, i) * *code_.scale); });
    for_each_feature(code_.value_features, [&](const Value& i) { sums_.store(0, i, 0); });
    team_.barrier();
    Value largest = code_.minus_infinity(), total = trace::constant(0, code_.type);
    const Value end = code_.keys_seen(query_ + 1);
    loop(0, end, block_keys, [&](const Value& key) {
      const Value keys = minimum(end - key, block_keys), before = largest;
      score(key, keys);
      Value own = largest, part = trace::constant(0, code_.type);
      team_.share(0, keys, [&](const Value& i) {
        const Value score = code_.masked(scores_.load(0, i), query_, key + i);
        scores_.store(0, i, score);
        own = AttentionCode::larger(score, own);
      });
      largest = team_.fold(
          {own}, [](const Values& a, const Values& b) { return Values{AttentionCode::larger(a[0], b[0])}; })[0];
      const Value origin = AttentionCode::origin(largest), decay = exp(before - origin);
      team_.share(0, keys, [&](const Value& i) {
        const Value weight = exp(scores_.load(0, i) - origin);
        scores_.store(0, i, weight);
        part += weight;
      });
      total = total * decay + team_.sum({part})[0];
      add_values(key, keys, decay);
      team_.barrier();
    });
    const Value factor = AttentionCode::reciprocal_of(total);
    for_each_feature(code_.value_features,
                     [&](const Value& i) { out.store(query_, i, where(total == 0, 0, sums_.load(0, i) * factor)); });
    team_.once([&] {
      norms.store(query_, 0, AttentionCode::origin(largest));
      norms.store(query_, 1, factor);
    });
  }

 private:
  static constexpr std::int64_t block_keys = 128;

  /// A CPU's lanes share each dot product, and a GPU's items take one each.
  void score(const Value& key, const Value& keys) const {
    const Matrix k = code_[code_.k].from(key, 0);
    const Value features = trace::constant(code_.key_features, code_.index);
    const auto dot = [&](const Value& row) {
      Value sum = trace::constant(0, code_.type);
      const auto add = [&](const Value& i) {
        sum = multiply_add(code_.target, scaled_.load(0, i), k.load(row, i), sum);
      };
      if (code_.target.is_cpu) {
        for_each_vector(code_.key_features, add);
      } else {
        loop(0, features, 1, add);
      }
      return sum;
    };
    if (code_.target.is_cpu) {
      loop(0, keys, 1, [&](const Value& row) {
        const Value sum = team_.sum({dot(row)})[0];
        scores_.store(0, row, sum, team_.lane() == 0);
      });
    } else {
      team_.share(0, keys, [&](const Value& row) { scores_.store(0, row, dot(row)); });
    }
    team_.barrier();
  }

  /// With no mask on those that are whole.
  void for_each_vector(std::int64_t features, FunctionRef<void(const Value&)> body) const {
    const std::int64_t whole = features / team_.size() * team_.size();
    loop(0, trace::constant(whole, code_.index), team_.size(), [&](const Value& i) { body(i + team_.lane()); });
    if (whole < features) if_(team_.lane() < features - whole, [&] { body(whole + team_.lane()); });
  }

  void add_values(const Value& key, const Value& keys, const Value& decay) const {
    constexpr std::int64_t ways = 4;
    const Matrix v = code_[code_.v].from(key, 0);
    for_each_vector(code_.value_features, [&](const Value& feature) {
      RegisterTile sums(code_.target, 1, 1, code_.type, ways);
      const auto add = [&](const Value& row, std::int64_t turn) {
        sums.add([&](std::int64_t) { return scores_.load(0, row); }, {v.load(row, feature)}, turn);
      };
      const Value whole = keys & -ways;
      loop(0, whole, ways, [&](const Value& row) {
        for (std::int64_t turn = 0; turn < ways; ++turn) add(row + turn, turn);
      });
      loop(whole, keys, 1, [&](const Value& row) { add(row, 0); });
      sums_.store(0, feature, multiply_add(code_.target, sums_.load(0, feature), decay, sums.totals()[0]));
    });
  }

  const AttentionCode& code_;
  Team team_;
  Value query_;
  Matrix scaled_, scores_, sums_;
};

}  // namespace

void attend_in_tiles(const Attention& a, const Matrices& out) {
  Launch launch(out.device(), "attention");
  const AttentionBlocking blocking = AttentionBlocking::choose(launch.target(), a.type(), a.k.columns() + a.v.columns(),
                                                               1, std::max(a.k.columns(), a.v.columns()))
                                         .value();
  launch.depends_on(Schedule::attention_in_tiles, blocking);
  const AttentionCode code(launch, a, index_type({&out}));
  const MatrixSlots result(launch, out, code.index);
  const std::array groups{ceil_div(a.q.rows(), blocking.queries), a.q.count(), std::int64_t{1}};
  launch.run(Extent::of_groups(groups, blocking.items(), a.work(blocking.lanes)),
             [&] { QueryBlock(code, blocking).compute(code[result]); });
}

void attend_by_rows(const Attention& a, const Matrices& out) {
  Launch launch(out.device(), "attention");
  const Target& target = launch.target();
  const std::int64_t items = target.is_cpu ? register_lanes(target, a.type()) : group_size(target, 64);
  launch.depends_on(Schedule::attention_by_rows);
  const AttentionCode code(launch, a, index_type({&out}));
  const MatrixSlots result(launch, out, code.index);
  launch.run(Extent::of_groups({a.q.rows(), a.q.count(), 1}, items, a.work(4)),
             [&] { QueryRow(code, items).compute(code[result]); });
}

}  // namespace weft::ops
