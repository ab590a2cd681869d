// Each block of weights is computed again from the norms. A query's gradient is summed over the blocks of keys, and a
// key's over the blocks of queries, so a group that takes a whole head can make both. Where heads are too few for that,
// one launch makes the queries' and another the keys'. Both ways add in one order, and neither needs atomics.
#include "ops/attention/blocks.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

/// What a group takes, and whose gradients it makes.
enum class Share : std::uint8_t { head, queries, keys };

class Pass {
 public:
  Pass(const AttentionCode& code, const GradientSlots& slots, const AttentionBlocking& blocking, Share share)
      : code_(code),
        slots_(slots),
        blocking_(blocking),
        share_(share),
        blocks_(code, blocking),
        queries_(blocks_.local(code.key_features)),
        cotangents_(blocks_.local(code.value_features)),
        sums_(blocks_.local(share == Share::keys ? 1 : code.key_features)),
        weights_(blocks_.local(blocking.keys)),
        slopes_(blocks_.local(blocking.keys)) {}

  void compute() const {
    const Value place = group_id(0, code_.index), zero = trace::constant(0, code_.index);
    const Value first_key = share_ == Share::keys ? place * blocking_.keys : zero;
    const auto block = [&](const Value& first) {
      const Value count = minimum(*code_.queries - first, blocking_.queries), seen = code_.keys_seen(first + count);
      if (share_ != Share::keys) return query_block(first, count, zero, seen);
      if_(first_key < seen, [&] { query_block(first, count, first_key, minimum(seen, first_key + blocking_.keys)); });
    };
    if (share_ == Share::queries) return block(place * blocking_.queries);
    loop(zero, *code_.queries, blocking_.queries, block);
  }

 private:
  void query_block(const Value& first, const Value& count, const Value& begin, const Value& end) const {
    const Matrix q = code_[code_.q].from(first, 0), output = code_[slots_.output].from(first, 0);
    const Value columns = blocks_.columns_for(count), features = trace::constant(code_.key_features, code_.index);
    blocks_.transpose_in(q, count, code_.key_features, *code_.scale, queries_);
    blocks_.transpose_in(output, count, code_.value_features, 1, cotangents_);
    if (share_ != Share::keys) blocks_.clear(sums_, features, columns);
    blocks_.barrier();
    loop(begin, end, blocking_.keys, [&](const Value& key) {
      const Value keys = minimum(end - key, blocking_.keys);
      blocks_.multiply(blocks_.stage(code_[code_.v].from(key, 0), keys, code_.value_features), cotangents_, keys,
                       columns, trace::constant(code_.value_features, code_.index),
                       [&](const Value& row, const Value& column, const Value& sum, const Value&) {
                         slopes_.store(row, column, sum);
                       });
      const Matrix k = blocks_.score(queries_, first, columns, key, keys, weights_);
      weigh(first, count, columns, keys);
      const auto adding_to = [](const Matrix& to) {
        return [to](const Value& row, const Value& column, const Value& sum, const Value& present) {
          to.store(row, column, to.load(row, column, present) + sum, present);
        };
      };
      if (share_ != Share::keys) blocks_.multiply(k.T(), slopes_, features, columns, keys, adding_to(sums_));
      if (share_ != Share::queries) {
        blocks_.multiply_along_features(weights_, output, keys, code_.value_features, count,
                                        adding_to(code_[slots_.v].from(key, 0)));
        blocks_.multiply_along_features(slopes_, q, keys, code_.key_features, count,
                                        adding_to(code_[slots_.k].from(key, 0)));
      }
      blocks_.barrier();
    });
    if (share_ == Share::keys) return;
    blocks_.transpose_out(sums_, count, code_.key_features, code_[slots_.q].from(first, 0));
    blocks_.barrier();
  }

  /// Turns the scores into weights, and the weights' cotangents into those of the products before their scaling.
  void weigh(const Value& first, const Value& count, const Value& columns, const Value& keys) const {
    const Matrix norms = code_[code_.norms], dots = code_[slots_.dots];
    blocks_.for_each_column(columns, [&](const Value& column) {
      const Value query = first + minimum(column, count - 1);
      const Value origin = norms.load(query, 0), factor = norms.load(query, 1), dot = dots.load(query, 0);
      blocks_.for_each_row(keys, [&](const Value& row) {
        const Value weight = exp(weights_.load(row, column) - origin) * factor;
        weights_.store(row, column, weight);
        slopes_.store(row, column, where(weight == 0, 0, weight * ((slopes_.load(row, column) - dot) * *code_.scale)));
      });
    });
    blocks_.barrier();
  }

  const AttentionCode& code_;
  const GradientSlots& slots_;
  AttentionBlocking blocking_;
  Share share_;
  Blocks blocks_;
  Matrix queries_, cotangents_, sums_, weights_, slopes_;
};

void run_pass(const Attention& a, const AttentionGradients& g, Share share) {
  Launch launch(a.q.device(), "attention's gradient");
  AttentionBlocking blocking = AttentionBlocking::choose(launch.target(), a.type(), 2 * a.k.columns() + a.v.columns(),
                                                         2, std::max(a.k.columns(), a.v.columns()))
                                   .value();
  // A few queries would leave most columns of a wider tile empty.
  while (launch.target().is_cpu && blocking.vectors > 1 && a.q.rows() <= blocking.lanes * blocking.vectors / 2)
    blocking.vectors /= 2;
  launch.depends_on(share, blocking);
  const AttentionCode code(launch, a, g.index());
  const GradientSlots slots(launch, g, code.index);
  const std::int64_t blocks = share == Share::head      ? 1
                              : share == Share::queries ? ceil_div(a.q.rows(), blocking.queries)
                                                        : ceil_div(a.k.rows(), blocking.keys);
  launch.run(Extent::of_groups({blocks, a.q.count(), 1}, blocking.items(), 2 * a.work(blocking.lanes)),
             [&] { Pass(code, slots, blocking, share).compute(); });
}

}  // namespace

void attend_back(const Attention& attention, const AttentionGradients& gradients) {
  // One pass makes five products of each block, and two make seven.
  const Target& target = attention.q.device().target;
  const std::int64_t heads = attention.q.count(), at_once = target.cores * (target.is_cpu ? 1 : 4);
  const Schedule chosen = choose({{Schedule::attention_in_one_pass, true, 5 * round_up(heads, at_once) <= 7 * heads},
                                  {Schedule::attention_in_two_passes, true, true}});
  if (chosen == Schedule::attention_in_one_pass) return run_pass(attention, gradients, Share::head);
  run_pass(attention, gradients, Share::queries);
  run_pass(attention, gradients, Share::keys);
}

}  // namespace weft::ops
