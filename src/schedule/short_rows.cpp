#include "schedule/short_rows.hpp"

#include "runtime/recording.hpp"

namespace weft::ops {
namespace {

using Form = Fusion::Step::Form;

/// Each lane's choice of a vector and of a lane in it. The choices are constants, so each round is one shuffle.
Value pick(const Values& vectors, const Value& vector, const Value& lane) {
  Value picked = trace::shuffle(vectors[0], lane);
  for (std::size_t k = 1; k < vectors.size(); ++k)
    picked = where(vector == k, trace::shuffle(vectors[k], lane), picked);
  return picked;
}

/// Whether the stream's rows follow one another without gaps.
bool is_packed(const Fusion& fusion, std::size_t stream) {
  const auto& strides = fusion.streams()[stream].walk.strides;
  return strides[fusion.rank() - 1] == 1 && strides[fusion.rank() - 2] == fusion.shape().back();
}

std::int64_t row_lanes(const Target& target, const Fusion& fusion) {
  return std::min<std::int64_t>(fusion_lanes(target, fusion), 16);
}

}  // namespace

Candidate ShortRows::candidate(const DeviceState& device, const Fusion& fusion, const array::Reducer* reducer) {
  constexpr std::int64_t least_rows = 32;
  const Shape& shape = fusion.shape();
  if (!device.target.is_cpu || shape.size() < 2 || shape.back() < 2) return {Schedule::short_rows, false, false};
  // A team waits for each of a row's reductions in turn, so those repay wider rows and longer code.
  // It is also slow to find a position, and to load part of a vector of narrow elements.
  const auto folds_floats = [](const Fusion::Step& step) { return step.form == Form::row && is_float(step.type); };
  const auto loads_narrow = [](const Fusion::Step& step) { return step.form == Form::load && itemsize(step.type) < 4; };
  // `fold` has a team's order only where that is one subgroup.
  const bool may_widen = device.target.shuffles && device.target.max_subgroup >= 16;
  const bool has_rows = may_widen && std::ranges::any_of(fusion.steps(), folds_floats);
  const bool folds_slowly =
      may_widen && reducer != nullptr && (reducer->indexed || std::ranges::any_of(fusion.steps(), loads_narrow));
  const bool is_planned = runtime::Recording::on(device) != nullptr;
  const std::int64_t too_wide =
      std::min<std::int64_t>(row_lanes(device.target, fusion), 8) * (has_rows || folds_slowly ? 2 : 1);
  const bool is_legal = shape.back() < too_wide && fusion.carries().empty();
  const std::int64_t least_size = least_for_special_kernel / (has_rows && is_planned ? 8 : 1);
  return {Schedule::short_rows, is_legal,
          is_legal && shape[shape.size() - 2] >= least_rows && element_count(shape) >= least_size &&
              fusion.steps().size() <= (has_rows ? 96U : 32U)};
}

ShortRows::ShortRows(Launch& launch, const FusedCode& code)
    : launch_(launch),
      code_(code),
      last_(code.fusion().rank() - 1),
      width_(code.fusion().shape().back()),
      lanes_(row_lanes(launch.target(), code.fusion())),
      outer_(launch, code.fusion().shape(), first_axes(last_ - 1), code.index()),
      rows_(launch.integer(code.fusion().shape()[last_ - 1], code.index())) {
  launch.depends_on(width_);
  for (std::size_t stream = 0; stream < code.fusion().streams().size(); ++stream)
    launch.depends_on(is_packed(code.fusion(), stream));
}

Extent ShortRows::extent() const {
  const Fusion& fusion = code_.fusion();
  return Extent::of_groups({ceil_div(fusion.shape()[last_ - 1], lanes_), outer_.count(), 1}, lanes_,
                           fusion_work(fusion));
}

ShortRows::Point ShortRows::on_row(const Value& row, const Value& column) const {
  Point point(code_);
  outer_.unravel(group_id(1, code_.index()), point.coordinates);
  return point.moved(last_ - 1, row).moved(last_, column);
}

std::pair<ShortRows::Point, Value> ShortRows::packed(std::int64_t vector) const {
  const Value place = local_id(code_.index()) + vector * lanes_;
  return {on_row(first_row(), place), place < (*rows_ - first_row()) * width_};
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
  for (std::int64_t k = 0; k < width_; ++k) columns.push_back(on_row(row, trace::constant(k, code_.index())));

  // A processor's own prefetcher may not follow masked loads.
  for (std::int64_t k = 0; k < width_; ++k) packed(k).first.prefetch(lanes_);

  const auto id_of = [&](const Fusion::Step& step) {
    return static_cast<Fusion::StepId>(&step - fusion.steps().data());
  };
  for (const Fusion::Step& step : fusion.steps()) {
    if (step.form != Form::load || !is_packed(fusion, step.index)) continue;
    Values vectors;
    for (std::int64_t k = 0; k < width_; ++k) {
      const auto [point, inside] = packed(k);
      vectors.push_back(point.load(step.index, inside));
    }
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const Value place = local_id() * width_ + k;
      columns[k].set(id_of(step), pick(vectors, trace::unguarded_quotient(place, lanes_), place & (lanes_ - 1)));
    }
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
  for (std::int64_t k = 0; k < width_; ++k) {
    const Value place = local_id() + k * lanes_, row = trace::unguarded_quotient(place, width_);
    const Value element = pick(columns, place - row * width_, row);
    const std::pair<Point, Value> at = packed(k);
    if_(at.second, [&] { at.first.store(stream, element, hint); });
  }
}

void ShortRows::fill(std::size_t output, ir::StoreHint hint, FunctionRef<Value(Point&)> value,
                     std::span<const Fusion::Output> others) {
  const Fusion& fusion = code_.fusion();
  const auto stream = [&](std::size_t i) { return i == 0 ? output : others[i - 1].stream; };
  const auto type = [&](std::size_t i) { return fusion.streams()[stream(i)].type; };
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
        if (is_packed(fusion, stream(i))) continue;
        const std::size_t count = fusion.moves_along(stream(i), last_) ? columns.size() : 1;
        for (std::size_t k = 0; k < count; ++k) columns[k].store(stream(i), results[i][k]);
      }
    });
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_packed(fusion, stream(i))) store_packed(stream(i), results[i], i == 0 ? hint : ir::StoreHint::none);
    }
  });
}

}  // namespace weft::ops
