// A group owns a block of queries, or of keys for their gradients, and goes through the others a span at a time. Each
// run of 32 items has 16 of its rows, and keeps their sums in tiles throughout.
//
// A tile's rows cannot be scaled, since their layout is hidden. So the forward pass goes through the keys twice, the
// first time for the largest scores alone. That moves fewer bytes than taking the sums out after each span would.
#include "ops/attention/matrix_units.hpp"

#include "ops/matmul/square.hpp"
#include "schedule/choice.hpp"
#include "trace/tile.hpp"

namespace weft::ops {
namespace {

using trace::MatrixTile;

constexpr std::int64_t side = ir::Tile::side, most_features = 128;

/// Where things lie in a group's one local memory.
struct Plan {
  /// Each part counts elements of its own type.
  struct Part {
    std::int64_t start, pitch;
  };

  Plan(DType type, std::int64_t own_rows, std::int64_t span_rows, std::array<std::int64_t, 2> given, bool is_gradient)
      : factors(type), own(own_rows), span(span_rows), features{round_up(given[0], side), round_up(given[1], side)} {
    const auto take = [&](std::int64_t rows, std::int64_t columns, DType element) {
      const Part part{bytes / itemsize(element), unit_pitch(columns, element)};
      bytes += round_up(rows * part.pitch * itemsize(element), ir::Tile::alignment);
      return part;
    };
    for (std::size_t i = 0; i < 2; ++i) {
      spanned[i] = take(span, features[i], factors);
      if (i == 1 && !is_gradient) break;
      owned[i] = take(own, features[i], factors);
      products[i] = take(own, span, f32);
      rounded[i] = factors == f32 ? products[i] : take(own, span, factors);
    }
    columns = take(3, span, f32);
    bytes = std::max(bytes, own * unit_pitch(std::max(features[0], features[1]), f32) * 4);  // for the results
  }

  /// The largest blocks that leave room for a second group on a core.
  static std::optional<Plan> choose(const Target& target, DType type, std::array<std::int64_t, 2> features,
                                    bool is_gradient) {
    const std::int64_t room =
        std::min(target.local_bytes, std::max(target.usual_local_bytes(), target.core_local_bytes / 2));
    for (const auto& [own, span] : {std::pair(64, 32), std::pair(64, 16), std::pair(32, 16)}) {
      const Plan plan(type, own, span, features, is_gradient);
      if (plan.bytes <= room && plan.items() <= target.max_group) return plan;
    }
    return std::nullopt;
  }

  std::int64_t items() const { return 2 * own; }

  DType factors;
  std::int64_t own, span;
  // Of each pair the first is for the queries and the keys, and the second for the values and the output's cotangent.
  std::array<std::int64_t, 2> features;
  std::array<Part, 2> owned{}, spanned{}, products{}, rounded{};
  Part columns{};  // the norms and the dots of a span of queries
  std::int64_t bytes = 0;
};

/// In a kernel: a group's work on its memory. Two neighbouring items share each owned row.
class Blocks {
 public:
  Blocks(const AttentionCode& code, const Plan& plan)
      : item((local_id().astype(u32) & (plan.items() - 1)).astype(i32)),
        row(item >> 1),
        first(group_id(0, code.index) * plan.own),
        code_(code),
        plan_(plan),
        near_(trace::Memory::local(plan.bytes / itemsize(plan.factors), plan.factors)),
        floats_(near_.id(), f32),
        top_(row & -side) {}

  /// Brings in the rows from `top` on, with zeros from `end` on and beyond the matrix's `features`.
  void bring(const Plan::Part& to, std::int64_t rows, const MatrixSlots& slots, const Value& top, const Value& end,
             std::int64_t features) const {
    constexpr std::int64_t batch = 8;
    Matrix from = code_[slots];
    from.type = plan_.factors;
    const std::int64_t width = round_up(features, side), count = rows * width / plan_.items();
    for (std::int64_t done = 0; done < count; done += batch) {
      Values places, elements;
      for (std::int64_t k = done; k < std::min(done + batch, count); ++k) {
        const Value flat = (item + k * plan_.items()).astype(u32);
        const Value i = trace::unguarded_quotient(flat, width).astype(i32),
                    j = trace::unguarded_remainder(flat, width).astype(i32);
        places.push_back(to.start + i * to.pitch + j);
        elements.push_back(from.load(top + i, j, width == features ? top + i < end : top + i < end && j < features));
      }
      for (std::size_t k = 0; k < places.size(); ++k) near_.store(places[k], elements[k]);
    }
  }

  /// The dot products of the owned rows and the spanned ones of a pair.
  void multiply_rows(std::size_t pair) const {
    const Plan::Part &left = plan_.owned[pair], &right = plan_.spanned[pair], &to = plan_.products[pair];
    const MatrixTile dots(0, side, plan_.span, plan_.factors);
    dots.clear();
    dots.add_product(near_, {left.start + top_ * left.pitch, left.pitch}, {right.start, right.pitch, true},
                     plan_.features[pair]);
    dots.store(0, near_, to.start + top_ * to.pitch, to.pitch);
  }

  /// Calls `body` with each of the item's columns of a span.
  void for_each_column(FunctionRef<void(const Value&)> body) const {
    for (std::int64_t j = 0; j < plan_.span; j += 2) body((item & 1) + j);
  }
  Value product(std::size_t pair, const Value& column) const {
    return floats_.load(place(plan_.products[pair], row, column));
  }
  void round(std::size_t pair, const Value& column, const Value& value) const {
    near_.store(place(plan_.rounded[pair], row, column), value);
  }
  Value of_column(int which, const Value& column) const { return floats_.load(place(plan_.columns, which, column)); }
  void set_column(int which, const Value& column, const Value& value) const {
    floats_.store(place(plan_.columns, which, column), value);
  }
  /// The same value of the item that shares the row.
  Value of_partner(const Value& value) const {
    return trace::shuffle(value, (item ^ 1) & (std::min(code_.target.max_subgroup, plan_.items()) - 1));
  }

  /// Sums of a pair's spanned rows, which start as zeros.
  MatrixTile sums_of(std::size_t pair) const {
    const MatrixTile sums(1 + static_cast<int>(pair), side, plan_.features[pair], plan_.factors);
    sums.clear();
    return sums;
  }
  void add_rows(const MatrixTile& sums, std::size_t weights, std::size_t pair) const {
    const Plan::Part &left = plan_.rounded[weights], &right = plan_.spanned[pair];
    sums.add_product(near_, {left.start + top_ * left.pitch, left.pitch}, {right.start, right.pitch}, plan_.span);
  }

  /// Stores the sums, each row times what its items give as `factor`, or zeros if that is 0. It overwrites the memory.
  void write(const MatrixTile& sums, const Value& factor, const Matrix& to, const Value& end,
             std::int64_t features) const {
    const Plan::Part all{0, unit_pitch(round_up(features, side), f32)};
    trace::group_barrier();
    sums.store(0, near_, top_ * all.pitch, all.pitch);
    floats_.store(place(all, row, all.pitch - 1), factor, (item & 1) == 0);
    trace::group_barrier();
    loop(item, minimum(end - first, plan_.own).astype(i32) * features, plan_.items(), [&](const Value& flat) {
      const Value i = trace::unguarded_quotient(flat, features), j = flat - i * features;
      const Value own = floats_.load(place(all, i, all.pitch - 1));
      to.store(first + i, j, where(own == 0, 0, floats_.load(place(all, i, j)) * own));
    });
  }

  const Value item, row, first;

 private:
  static Value place(const Plan::Part& part, const Value& i, const Value& j) { return i * part.pitch + j + part.start; }

  const AttentionCode& code_;
  const Plan& plan_;
  trace::Memory near_, floats_;
  Value top_;
};

/// The score, or minus infinity for a key or a query past the last.
Value score_of(const AttentionCode& code, const Value& product, const Value& query, const Value& key) {
  return where(key < *code.keys && query < *code.queries,
               code.masked(product * *code.scale, query, minimum(key, *code.keys - 1)), code.minus_infinity());
}

void compute_output(const AttentionCode& code, const Plan& plan, const Matrix& out) {
  const Blocks blocks(code, plan);
  const Value query = blocks.first + blocks.row, end = code.keys_seen(minimum(blocks.first + plan.own, *code.queries));
  const auto for_each_score = [&](const Value& key, FunctionRef<void(const Value&, const Value&)> body) {
    blocks.bring(plan.spanned[0], plan.span, code.k, key, end, code.key_features);
    trace::group_barrier();
    blocks.multiply_rows(0);
    trace::group_barrier();
    blocks.for_each_column(
        [&](const Value& column) { body(column, score_of(code, blocks.product(0, column), query, key + column)); });
  };
  blocks.bring(plan.owned[0], plan.own, code.q, blocks.first, *code.queries, code.key_features);

  Value largest = code.minus_infinity(), total = trace::constant(0, f32);
  loop(0, end, plan.span, [&](const Value& key) {
    for_each_score(key, [&](const Value&, const Value& score) { largest = AttentionCode::larger(score, largest); });
  });
  const Value origin = AttentionCode::origin(AttentionCode::larger(blocks.of_partner(largest), largest));

  const MatrixTile sums = blocks.sums_of(1);
  loop(0, end, plan.span, [&](const Value& key) {
    blocks.bring(plan.spanned[1], plan.span, code.v, key, end, code.value_features);
    for_each_score(key, [&](const Value& column, const Value& score) {
      const Value weight = exp(score - origin);
      total += weight;
      blocks.round(0, column, weight);
    });
    trace::group_barrier();
    blocks.add_rows(sums, 0, 1);
    trace::group_barrier();
  });
  const Value factor = AttentionCode::reciprocal_of(total + blocks.of_partner(total));
  code[code.norms].store(query, blocks.item & 1, where((blocks.item & 1) == 0, origin, factor), query < *code.queries);
  blocks.write(sums, factor, out, *code.queries, code.value_features);
}

void compute_gradients(const AttentionCode& code, const Plan& plan, const GradientSlots& slots, bool owns_keys) {
  const Blocks blocks(code, plan);
  const std::array<const MatrixSlots*, 2> of_queries{&code.q, &slots.output}, of_keys{&code.k, &code.v};
  const std::array features{code.key_features, code.value_features};
  const Value own_end = owns_keys ? *code.keys : *code.queries, own = blocks.first + blocks.row;
  const Value end = owns_keys ? *code.queries : code.keys_seen(minimum(blocks.first + plan.own, *code.queries));
  // A query's origin, its factor and its dot.
  const auto constant_of = [&](int which, const Value& query) {
    return code[which < 2 ? code.norms : slots.dots].load(minimum(query, *code.queries - 1), which % 2);
  };
  Values constants;
  for (int which = 0; which < 3 && !owns_keys; ++which) constants.push_back(constant_of(which, own));
  std::vector<MatrixTile> sums;
  for (std::size_t i = 0; i < 2; ++i) {
    blocks.bring(plan.owned[i], plan.own, *(owns_keys ? of_keys : of_queries)[i], blocks.first, own_end, features[i]);
    if (i == 0 || owns_keys) sums.push_back(blocks.sums_of(i));
  }

  const auto take_span = [&](const Value& top) {
    for (std::size_t i = 0; i < 2; ++i)
      blocks.bring(plan.spanned[i], plan.span, *(owns_keys ? of_queries : of_keys)[i], top, end, features[i]);
    if_(blocks.item < (owns_keys ? plan.span : 0), [&] {
      for (int which = 0; which < 3; ++which)
        blocks.set_column(which, blocks.item, constant_of(which, top + blocks.item));
    });
    trace::group_barrier();
    for (std::size_t i = 0; i < 2; ++i) blocks.multiply_rows(i);
    trace::group_barrier();
    blocks.for_each_column([&](const Value& column) {
      const auto constant = [&](int which) { return owns_keys ? blocks.of_column(which, column) : constants[which]; };
      const Value score =
          score_of(code, blocks.product(0, column), owns_keys ? top + column : own, owns_keys ? own : top + column);
      const Value weight = where(score == code.minus_infinity(), 0, exp(score - constant(0)) * constant(1));
      const Value slope = where(weight == 0, 0, weight * (blocks.product(1, column) - constant(2)));
      if (owns_keys) blocks.round(0, column, weight);
      blocks.round(1, column, slope);
    });
    trace::group_barrier();
    for (std::size_t i = 0; i < sums.size(); ++i) blocks.add_rows(sums[i], 1 - i, i);
    trace::group_barrier();
  };
  loop(0, end, plan.span, [&](const Value& top) {
    if (!owns_keys) return take_span(top);
    if_(blocks.first < code.keys_seen(minimum(top + plan.span, end)), [&] { take_span(top); });
  });
  blocks.write(sums[0], *code.scale, code[owns_keys ? slots.k : slots.q], own_end, features[0]);
  if (owns_keys) blocks.write(sums[1], 1, code[slots.v], own_end, features[1]);
}

Plan plan_for(Launch& launch, const Attention& a, DType factors, bool is_gradient) {
  // A score must round alike where its largest is taken and where that is subtracted.
  launch.forbid_contraction();
  launch.depends_on(Schedule::matrix_tiles, factors);
  return Plan::choose(launch.target(), factors, {a.k.columns(), a.v.columns()}, is_gradient).value();
}

}  // namespace

std::optional<DType> attention_unit_type(const Target& target, DType given, std::int64_t queries,
                                         std::int64_t key_features, std::int64_t value_features) {
  const DType type = unit_type_for(target, given);
  const bool is_legal = !target.is_cpu && given != f64 && std::max(key_features, value_features) <= most_features &&
                        Plan::choose(target, type, {key_features, value_features}, true);
  return is_chosen({Schedule::matrix_tiles, is_legal, target.has_tiles(type) && queries >= side}) ? std::optional(type)
                                                                                                  : std::nullopt;
}

void attend_on_units(const Attention& a, DType factors, const Matrices& out) {
  Launch launch(out.device(), "attention");
  const Plan plan = plan_for(launch, a, factors, false);
  const AttentionCode code(launch, a, index_type({&out}));
  const MatrixSlots result(launch, out, code.index);
  launch.run(Extent::of_groups({ceil_div(a.q.rows(), plan.own), a.q.count(), 1}, plan.items(), a.work(16)),
             [&] { compute_output(code, plan, code[result]); });
}

void attend_back_on_units(const Attention& a, DType factors, const AttentionGradients& g) {
  for (const bool owns_keys : {false, true}) {
    Launch launch(a.q.device(), "attention's gradient");
    const Plan plan = plan_for(launch, a, factors, true);
    launch.depends_on(owns_keys);
    const AttentionCode code(launch, a, g.index());
    const GradientSlots slots(launch, g, code.index);
    const std::int64_t blocks = ceil_div((owns_keys ? a.k : a.q).rows(), plan.own);
    launch.run(Extent::of_groups({blocks, a.q.count(), 1}, plan.items(), 2 * a.work(16)),
               [&] { compute_gradients(code, plan, slots, owns_keys); });
  }
}

}  // namespace weft::ops
