#include "pencil/pipeline.hpp"

#include <algorithm>

namespace weft::pencil {
namespace {

/// The axes along which a stage's work can be cut into rounds that each hold a part of every message.
Axes independent_axes(const Stage& stage, const Stage& next) {
  Axes axes;
  for (const int axis : stage.order) {
    const bool transformed = std::ranges::find(stage.axes, axis) != stage.axes.end();
    const bool scattered = next.blocks.splits(axis) && !stage.blocks.splits(axis);
    if (!transformed && !scattered) axes.push_back(axis);
  }
  return axes;
}

/// Waits for the device, so that the time is the transform's.
void timed(const LocalTransform& transform, const Array& target, const Array& source, StageReport& report) {
  Stopwatch clock;
  transform(target, source);
  target.device().synchronize();
  clock.add_to(report.transform_seconds);
}

}  // namespace

Pipeline::Pipeline(const Problem& problem, std::vector<Stage> stages, std::vector<Route> routes, Direction direction,
                   int rank, std::int64_t round_bytes) {
  const bool forward = direction == Direction::forward;
  Axes from = row_major(problem.input_shape.size()), to = output_order(problem, stages);
  if (!forward) {
    std::swap(from, to);
    std::ranges::reverse(stages);
    std::ranges::reverse(routes);
    for (Route& route : routes) std::swap(route.sources, route.targets);
  }
  const DType type = problem.output_type;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    Step step{{problem.transforms, stage.axes, direction}, stage.blocks.of(rank), stage.order, {stage.axes}};
    step.source_order = i == 0 ? from : stages[i - 1].order;
    if (i < routes.size()) {
      std::optional<Shape> cuts = choose_cuts(routes[i], type, round_bytes, independent_axes(stage, stages[i + 1]));
      step.by_rounds = cuts.has_value();
      if (!cuts) cuts = choose_cuts(routes[i], type, round_bytes, stage.order);
      step.exchange.emplace(routes[i], *cuts, stage.order, type, problem.options.method);
    }
    steps_.push_back(std::move(step));
  }
  const bool converts = problem.input_type != type;
  choose_places(problem.options.in_place, converts && forward, converts && !forward, to);
}

void Pipeline::choose_places(bool in_place, bool widens, bool narrows, const Axes& destination_order) {
  Step& first = steps_.front();
  const std::size_t fills = steps_.size() - 1;
  // The last step is best run in place in the destination, unless it narrows the type or changes the order.
  Step& last = steps_.back();
  bool spare = (fills % 2 == 1) == (narrows || last.source_order != destination_order);
  // In place the source is in the destination's memory, so the first step leaves that alone if it can.
  if (in_place && !narrows) spare = first.by_rounds || !first.exchange || !widens;
  if (in_place && !spare) first.by_rounds = false;
  for (std::size_t i = 0; i < fills; ++i, spare = !spare) steps_[i].fills_spare = spare;
  if (fills > 0 && !steps_[fills - 1].fills_spare) last.source_order = destination_order;
}

Needs Pipeline::needs() const {
  Needs needs;
  const auto raise = [](std::int64_t& most, std::int64_t value) { most = std::max(most, value); };
  for (std::size_t i = 0; i + 1 < steps_.size(); ++i) {
    const Step& step = steps_[i];
    raise(step.fills_spare ? needs.spare : needs.destination, steps_[i + 1].box.size());
    if (!step.exchange) continue;
    if (step.by_rounds) {
      raise(needs.scratch, step.box.part(step.exchange->cuts(), 0).size());
    } else {
      raise(step.fills_spare ? needs.destination : needs.spare, step.box.size());
    }
    raise(needs.outgoing, step.exchange->outgoing_size());
    raise(needs.incoming, step.exchange->incoming_size());
    raise(needs.rounds, step.exchange->rounds());
  }
  return needs;
}

void Pipeline::run(const Array& source, const Array& destination, const Array& storage, const Workspace& work,
                   Trouble& trouble) {
  Array current = source;
  for (std::size_t i = 0; i + 1 < steps_.size(); ++i) {
    Step& step = steps_[i];
    Placed next{{}, steps_[i + 1].box};
    trouble.attempt([&] {
      next.array = laid_out(step.fills_spare ? work.spare : storage, next.box.shape, steps_[i + 1].source_order);
    });
    if (step.exchange) {
      run_exchange(step, current, next, step.fills_spare ? storage : work.spare, work, trouble);
    } else {
      trouble.attempt([&] { timed(step.transform, next.array, current, step.report); });
    }
    current = next.array;
  }
  trouble.attempt([&] { timed(steps_.back().transform, destination, current, steps_.back().report); });
}

void Pipeline::run_exchange(Step& step, const Array& source, const Placed& target, const Array& other,
                            const Workspace& work, Trouble& trouble) {
  Placed made;
  const auto make = [&](std::int64_t round) {
    if (!step.by_rounds && round > 0) return made;
    const Shape cuts = step.by_rounds ? step.exchange->cuts() : Shape(step.box.shape.size(), 1);
    const Placed whole{source, {step.box.start, source.shape()}};  // a real source has a longer last axis
    made.box = step.box.part(cuts, round);
    // `other` may hold the source, which can then be transformed only where it lies.
    made.array = step.by_rounds ? laid_out(work.scratch, made.box.shape, step.order)
                                : laid_out(other, made.box.shape, step.source_order);
    step.transform(made.array, whole[whole.box.part(cuts, round)]);
    return made;
  };
  step.exchange->run(make, target, work.mail, trouble, step.report);
}

std::vector<StageReport> Pipeline::reports() const {
  std::vector<StageReport> all;
  all.reserve(steps_.size());
  for (const Step& step : steps_) all.push_back(step.report);
  return all;
}

void Pipeline::reset_reports() {
  for (Step& step : steps_) step.report = {step.report.axes};
}

}  // namespace weft::pencil
