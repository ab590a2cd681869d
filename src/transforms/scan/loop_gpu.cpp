// A group takes a few rows and a run of columns of a stage. Its items lie along the columns and, in its other axis,
// share out the terms of each product, which they add up through local memory. Each row is then finished by one of
// them.
#include "base/types.hpp"
#include "transforms/scan/loop.hpp"

namespace weft::transforms::fused {
namespace {

struct Tiling {
  std::int64_t columns, ways;  // the group's shape
  std::int64_t rows;           // at most `ways`

  std::int64_t local_bytes(const Schedule& schedule, const Stage& stage) const {
    std::size_t products = 0;
    for (const Stage::Bundle& bundle : stage.bundles) products += bundle.products.size();
    return static_cast<std::int64_t>(products) * rows * ways * columns * schedule.widest_bytes;
  }

  static Tiling choose(const Target& target, const Schedule& schedule, const Stage& stage, std::int64_t rows) {
    const std::int64_t columns = ops::group_size(target, std::min<std::int64_t>(2 * stage.width - 1, 32));
    Tiling tiling{columns, ops::group_size(target, 8 * columns) / columns, 1};
    if (stage.bundles.empty()) return {tiling.columns, tiling.ways, tiling.ways};
    // Taller tiles read the matrices less often, as long as there is a group left for each core.
    const auto suits = [&](const Tiling& each) {
      return each.rows <= each.ways && each.rows <= rows && each.local_bytes(schedule, stage) <= target.local_bytes &&
             2 * ceil_div(rows, each.rows) * ceil_div(stage.width, columns) > target.cores;
    };
    while (suits({columns, tiling.ways, 2 * tiling.rows})) tiling.rows *= 2;
    return tiling;
  }
};

/// The body of a stage's kernel.
class Tile {
 public:
  Tile(const LoopCode& code, const Tiling& tiling, const Value& step, const Value& rows)
      : code_(code),
        tiling_(tiling),
        step_(step),
        rows_(rows),
        x_(ops::local_id(step.dtype())),
        y_(trace::position(ir::Op::local_id, 1, step.dtype())),
        top_(ops::group_id(1, step.dtype()) * tiling.rows),
        column_(ops::group_id(0, step.dtype()) * tiling.columns + x_) {}

  void compute(const Stage& stage) const {
    std::vector<trace::Memory> parts;
    for (const Stage::Bundle& bundle : stage.bundles) multiply(bundle, minimum(column_, stage.width - 1), parts);
    if (!parts.empty()) trace::group_barrier();
    if_(y_ < tiling_.rows && top_ + y_ < rows_ && column_ < stage.width, [&] {
      Values products;
      for (const trace::Memory& each : parts) {
        Value total = each.load(part_at(y_, 0));
        for (std::int64_t way = 1; way < tiling_.ways; ++way) total += each.load(part_at(y_, way));
        products.push_back(total);
      }
      code_.finish(stage, {step_, top_ + y_, column_}, products);
    });
  }

 private:
  Value part_at(const Value& row, const Value& way) const { return (row * tiling_.ways + way) * tiling_.columns + x_; }

  /// Adds a memory to `parts` for each product, with this item's share of each row's sum.
  void multiply(const Stage::Bundle& bundle, const Value& column, std::vector<trace::Memory>& parts) const {
    const Term& left = code_.term(bundle.left);
    const DType type = accumulator_type(left.type);
    const std::size_t count = bundle.products.size();
    ops::RegisterTile tile(code_.target(), tiling_.rows, std::ssize(bundle.products), type);
    const auto add_term = [&](const Value& k, const Value& present) {
      Values weights;
      for (const TermId product : bundle.products) weights.push_back(code_.weight(product, k, column, present));
      tile.add(
          [&](std::int64_t row) {
            return code_.load(bundle.left, {step_, minimum(top_ + row, rows_ - 1), k, present});
          },
          weights);
    };
    const std::int64_t whole = left.width / tiling_.ways * tiling_.ways;
    if (whole > 0)
      ops::loop(0, trace::constant(whole, y_.dtype()), tiling_.ways, [&](const Value& k) { add_term(k + y_, true); });
    if (whole < left.width) add_term(whole + y_, whole + y_ < left.width);
    const Values sums = tile.totals();
    for (std::size_t i = 0; i < count; ++i) {
      parts.push_back(trace::Memory::local(tiling_.rows * tiling_.ways * tiling_.columns, type));
      for (std::size_t row = 0; row * count < sums.size(); ++row)
        parts.back().store(part_at(row, y_), sums[row * count + i]);
    }
  }

  const LoopCode& code_;
  Tiling tiling_;
  Value step_, rows_, x_, y_, top_, column_;
};

/// `number` tells the stage from the schedule's others.
void launch_stage(const Loop& loop, const Stage& stage, std::size_t number, std::int64_t step) {
  Launch launch(*loop.course.device, "scan_step");
  const std::int64_t rows = loop.course.rows;
  const Tiling tiling = Tiling::choose(launch.target(), loop.schedule, stage, rows);
  launch.depends_on(number, tiling);
  const LoopCode code(launch, loop, stage.tracks, loop.index);
  const runtime::NumberSlot step_slot = launch.integer(step, loop.index), rows_slot = launch.integer(rows, loop.index);
  launch.run({{round_up(stage.width, tiling.columns), ceil_div(rows, tiling.rows) * tiling.ways, 1},
              {tiling.columns, tiling.ways, 1},
              true},
             [&] { Tile(code, tiling, *step_slot, *rows_slot).compute(stage); });
}

}  // namespace

bool fits_gpu(const Schedule& schedule, const Target& target) {
  const auto stage_fits = [&](const Stage& stage) {
    // A kernel that spills its registers takes one more buffer.
    return std::ssize(stage.tracks) < target.max_buffers &&
           number_bytes(schedule, stage.tracks.size()) <= target.number_bytes &&
           Tiling::choose(target, schedule, stage, 1).local_bytes(schedule, stage) <= target.local_bytes;
  };
  return std::ranges::all_of(schedule.prologue, stage_fits) && std::ranges::all_of(schedule.stages, stage_fits);
}

void run_on_gpu(const Loop& loop) {
  const std::vector<Stage>&prologue = loop.schedule.prologue, &stages = loop.schedule.stages;
  for (std::size_t i = 0; i < prologue.size(); ++i) launch_stage(loop, prologue[i], stages.size() + i, -1);
  for (std::int64_t step = 0; step < loop.course.steps; ++step) {
    for (std::size_t i = 0; i < stages.size(); ++i) launch_stage(loop, stages[i], i, step);
  }
}

}  // namespace weft::transforms::fused
