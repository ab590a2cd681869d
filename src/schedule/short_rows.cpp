#include "schedule/short_rows.hpp"

#include "runtime/recording.hpp"
#include "schedule/interleave.hpp"

namespace weft::ops {
namespace {

using Form = Fusion::Step::Form;

std::int64_t row_lanes(const Target& target, const Fusion& fusion) {
  return std::min<std::int64_t>(fusion_lanes(target, fusion), 16);
}

std::int64_t row_width(const Shape& shape, std::size_t row_rank) {
  return element_count(Shape(shape.end() - row_rank, shape.end()));
}

struct Limits {
  std::int64_t most_width;
  std::int64_t least_size = least_for_special_kernel;
  std::size_t most_steps = 32;
};

Candidate within(const Limits& limits, const Target& target, const Fusion& fusion, std::size_t row_rank = 1) {
  constexpr std::int64_t least_rows = 32;
  const Shape& shape = fusion.shape();
  const bool is_legal = target.is_cpu && shape.size() > row_rank && shape.back() >= 2 &&
                        row_width(shape, row_rank) <= limits.most_width && fusion.carries().empty();
  return {row_rank == 1 ? Schedule::short_rows : Schedule::small_matrices, is_legal,
          is_legal && shape[shape.size() - 1 - row_rank] >= least_rows && element_count(shape) >= limits.least_size &&
              fusion.steps().size() <= limits.most_steps};
}

}  // namespace

Candidate ShortRows::candidate(const DeviceState& device, const Fusion& fusion, bool folds) {
  if (!device.target.is_cpu || fusion.rank() < 2) return {Schedule::short_rows, false, false};
  // A team waits for each of a row's reductions in turn, so those repay wider rows and longer code.
  // `fold` has a team's order only where that is one subgroup.
  const auto folds_floats = [](const Fusion::Step& step) { return step.form == Form::row && is_float(step.type); };
  const bool may_widen = device.target.shuffles && device.target.max_subgroup >= 16;
  const bool has_rows = may_widen && std::ranges::any_of(fusion.steps(), folds_floats);
  const bool is_planned = runtime::Recording::on(device) != nullptr;
  const std::int64_t too_wide =
      std::min<std::int64_t>(row_lanes(device.target, fusion), 8) * (has_rows || (may_widen && folds) ? 2 : 1);
  return within({too_wide - 1, least_for_special_kernel / (has_rows && is_planned ? 8 : 1), has_rows ? 96U : 32U},
                device.target, fusion);
}

Candidate ShortRows::scan_candidate(const Target& target, const Fusion& fusion) {
  return within({most_interleaved}, target, fusion);
}

Candidate ShortRows::matrices_candidate(const Target& target, const Fusion& fusion) {
  if (fusion.has_rows()) return {Schedule::small_matrices, false, false};
  Candidate matrices = within({most_interleaved, 8 * least_for_special_kernel}, target, fusion, 2);
  matrices.pays = matrices.pays && fusion.shape().back() < row_lanes(target, fusion);
  return matrices;
}

ShortRows::ShortRows(Launch& launch, const FusedCode& code, std::size_t row_rank)
    : launch_(launch),
      code_(code),
      last_(code.fusion().rank() - 1),
      down_(last_ - row_rank),
      width_(row_width(code.fusion().shape(), row_rank)),
      lanes_(row_lanes(launch.target(), code.fusion())),
      outer_(launch, code.fusion().shape(), first_axes(down_), code.index()),
      rows_(launch.integer(code.fusion().shape()[down_], code.index())) {
  const std::int64_t line = code.fusion().shape().back();
  launch.depends_on(width_, line);
  for (std::size_t stream = 0; stream < code.fusion().streams().size(); ++stream) {
    const std::int64_t width = packed_width(stream);
    launch.depends_on(width);
    if (width > 0 && row_rank == 2) launch.depends_on(field_of(stream, 1), field_of(stream, line));
  }
}

std::int64_t ShortRows::packed_width(std::size_t stream) const {
  const Fusion& fusion = code_.fusion();
  const auto& strides = fusion.streams()[stream].walk.strides;
  const bool is_turned = strides[last_] != 1;
  std::int64_t width = 1;
  for (std::size_t k = 0; k < last_ - down_; ++k) {
    const std::size_t axis = is_turned ? down_ + 1 + k : last_ - k;
    if (strides[axis] == 0) continue;
    if (strides[axis] != width) return 0;
    width *= fusion.shape()[axis];
  }
  return width > 1 && strides[down_] == width ? width : 0;
}

std::int64_t ShortRows::field_of(std::size_t stream, std::int64_t column) const {
  const auto& strides = code_.fusion().streams()[stream].walk.strides;
  const std::int64_t line = code_.fusion().shape().back();
  return column / line * strides[last_ - 1] + column % line * strides[last_];
}

Extent ShortRows::extent() const {
  const Fusion& fusion = code_.fusion();
  return Extent::of_groups({ceil_div(fusion.shape()[down_], lanes_), outer_.count(), 1}, lanes_, fusion_work(fusion));
}

ShortRows::Point ShortRows::on_row(const Value& row, std::int64_t column) const {
  const std::int64_t line = code_.fusion().shape().back();
  Point point(code_);
  outer_.unravel(group_id(1, code_.index()), point.coordinates);
  // The row comes last, since a row of one axis is counted by the axis before it.
  return point.moved(last_, trace::constant(column % line, code_.index()))
      .moved(last_ - 1, trace::constant(column / line, code_.index()))
      .moved(down_, row);
}

std::pair<ShortRows::Point, Value> ShortRows::packed(std::size_t stream, std::int64_t vector) const {
  const Value place = local_id(code_.index()) + vector * lanes_;
  const std::size_t dense = field_of(stream, 1) == 1 ? last_ : last_ - 1;
  return {on_row(first_row(), 0).moved(dense, place), place < (*rows_ - first_row()) * packed_width(stream)};
}

Values ShortRows::fold(std::span<Point> columns, const Values& neutral, RowSweep::State state, Combine step,
                       const array::Reducer& reducer) const {
  const bool rounds = reducer.depends_on_order(neutral[0].dtype());
  const auto items = static_cast<std::size_t>(rounds ? RowTeam::for_rounding(launch_.target(), width_).items : 1);
  std::vector<Values> totals(items, neutral);
  for (std::size_t k = 0; k < columns.size(); ++k) totals[k % items] = step(totals[k % items], state(columns[k]));
  for (std::size_t half = items / 2; half > 0; half /= 2) {
    for (std::size_t i = 0; i < half; ++i) totals[i] = reducer.combine(reducer, totals[i], totals[i + half]);
  }
  return totals[0];
}

void ShortRows::visit_row(FunctionRef<void(std::span<Point>)> body) const {
  const Fusion& fusion = code_.fusion();
  const Value row = first_row() + local_id(code_.index());
  std::vector<Point> columns;
  columns.reserve(static_cast<std::size_t>(width_));
  for (std::int64_t k = 0; k < width_; ++k) columns.push_back(on_row(row, k));

  // A processor's own prefetcher may not follow masked loads.
  const Point start = on_row(first_row(), 0);
  for (std::int64_t k = 0; k < width_; ++k) start.moved(last_, local_id(code_.index()) + k * lanes_).prefetch(lanes_);

  const auto id_of = [&](const Fusion::Step& step) {
    return static_cast<Fusion::StepId>(&step - fusion.steps().data());
  };
  for (const Fusion::Step& step : fusion.steps()) {
    const std::int64_t width = step.form == Form::load ? packed_width(step.index) : 0;
    if (width == 0) continue;
    Values vectors;
    for (std::int64_t k = 0; k < width; ++k) {
      const auto [point, inside] = packed(step.index, k);
      vectors.push_back(point.load(step.index, inside));
    }
    const Values fields = deinterleave(vectors, lanes_);
    for (std::int64_t k = 0; k < width_; ++k) columns[k].set(id_of(step), fields[field_of(step.index, k)]);
  }
  if_(row < *rows_, [&] {
    for (const Fusion::Step& step : fusion.steps()) {
      if (step.form != Form::row) continue;
      const Values total = fold(
          columns, {columns[0][fusion.operands(step)[1]]},
          [&](Point& column) { return Values{column[fusion.operands(step)[0]]}; },
          [&](const Values& a, const Values& b) { return step.reducer->combine(*step.reducer, a, b); }, *step.reducer);
      for (Point& column : columns) column.set(id_of(step), total[0]);
    }
    body(columns);
  });
}

void ShortRows::for_each(FunctionRef<void(std::span<Point>)> body) {
  launch_.run(extent(), [&] { visit_row(body); });
}

void ShortRows::store_packed(std::size_t stream, const Values& columns, ir::StoreHint hint) const {
  const Values vectors = interleave(columns, lanes_);
  for (std::int64_t k = 0; k < width_; ++k) {
    const std::pair<Point, Value> at = packed(stream, k);
    if_(at.second, [&] { at.first.store(stream, vectors[k], hint); });
  }
}

void ShortRows::fill(std::size_t output, ir::StoreHint hint, FunctionRef<Value(Point&)> value,
                     std::span<const Fusion::Output> others) {
  const Fusion& fusion = code_.fusion();
  const auto stream = [&](std::size_t i) { return i == 0 ? output : others[i - 1].stream; };
  const auto type = [&](std::size_t i) { return fusion.streams()[stream(i)].type; };
  const auto is_packed = [&](std::size_t i) {
    return packed_width(stream(i)) == width_ && field_of(stream(i), 1) == 1;
  };
  launch_.run(extent(), [&] {
    std::vector<Values> results(others.size() + 1);  // each stream's columns
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (std::int64_t k = 0; k < width_; ++k) results[i].push_back(trace::constant(0, type(i)));
    }
    visit_row([&](std::span<Point> columns) {
      for (std::size_t i = 0; i < results.size(); ++i) {
        for (std::size_t k = 0; k < columns.size(); ++k)
          results[i][k] = (i == 0 ? value(columns[k]) : columns[k][others[i - 1].step]).astype(type(i));
      }
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (is_packed(i)) continue;
        const std::size_t count = fusion.moves_along(stream(i), last_) ? columns.size() : 1;
        for (std::size_t k = 0; k < count; ++k) columns[k].store(stream(i), results[i][k]);
      }
    });
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_packed(i)) store_packed(stream(i), results[i], i == 0 ? hint : ir::StoreHint::none);
    }
  });
}

}  // namespace weft::ops
