// No row depends on another, so a group can run all the steps of its rows and meet only its own items. See Diamos and
// others, "Persistent RNNs: stashing recurrent weights on-chip" (2016).
#include "base/settings.hpp"
#include "base/types.hpp"
#include "transforms/scan/stage_gpu.hpp"

namespace weft::transforms::fused {
namespace {

/// With more multiplications for a row's step, or more columns, a step is quicker on all the cores than on one.
constexpr std::int64_t most_load = 1 << 16, most_columns = 1024;

class Bands {
 public:
  explicit Bands(const Loop& loop) : schedule_(loop.schedule), target_(loop.settings.device->target) {
    for (const Stage& stage : schedule_.stages) {
      width = std::max(width, stage.width);
      for (const Stage::Bundle& bundle : stage.bundles)
        load += std::ssize(bundle.products) * term(bundle.left).width * stage.width;
      for (const TermId id : stage.formulas)
        load += stage.width * (term(id).mixes_columns() ? term(term(id).arguments[0].term).width : 0);
    }
    items = ops::group_size(target_, std::clamp<std::int64_t>(16 * width - 1, 64, 256));
    // Taller bands read each weight less often, and fill the items of a narrow step, but every core should have one.
    const std::int64_t tallest = load > 0 ? 8 : items;
    while (2 * rows <= tallest && loop.settings.rows >= 2 * rows * target_.cores) {
      rows *= 2;
      if (own_bytes() <= target_.usual_local_bytes() / 2) continue;
      rows /= 2;
      break;
    }
  }

  StageTiling tiling_of(const Stage& stage) const {
    const std::int64_t most = stage.bundles.empty() ? items : std::max<std::int64_t>(items / 4, 1);
    return {items, std::min(ops::floor_power_of_two(2 * stage.width - 1), most), rows, 1};
  }

  /// The local memory that the stages need, beside any weights.
  std::int64_t own_bytes() const {
    std::int64_t bytes = left_to_the_driver;
    for (const Stage& stage : schedule_.stages) bytes += tiling_of(stage).local_bytes(schedule_, stage);
    return bytes;
  }

  /// In the kernel.
  LocalWeights bring_weights(const LoopCode& code) const {
    LocalWeights weights;
    std::int64_t room = target_.local_bytes - own_bytes();
    for (const Stage& stage : schedule_.stages) {
      for (const Stage::Bundle& bundle : stage.bundles) {
        const std::int64_t count = term(bundle.left).width * stage.width;
        for (const TermId product : bundle.products) {
          const DType type = accumulator_type(term(product).type);
          if (round_up(count * itemsize(type), 32) > room) continue;
          room -= round_up(count * itemsize(type), 32);
          const trace::Memory& near = weights.emplace(product, trace::Memory::local(count, type)).first->second;
          ops::loop(ops::local_id(code.index()), trace::constant(count, code.index()), items, [&](const Value& place) {
            const Value k = trace::unguarded_quotient(place, stage.width);
            near.store(place, code.weight(product, k, place - k * stage.width, true));
          });
        }
      }
    }
    return weights;
  }

  /// In the kernel.
  void compute(const LoopCode& code, const std::vector<Stage>& stages, const LocalWeights& weights, const Value& step,
               const Value& all_rows) const {
    for (const Stage& stage : stages) {
      const StageTiling tiling = tiling_of(stage);
      const StageTile tile(code, stage, tiling, weights, step, all_rows);
      const auto take = [&](const Value& first) {
        tile.compute(first);
        if (!stage.bundles.empty()) trace::group_barrier();
      };
      if (stage.width <= tiling.columns) {
        take(trace::constant(0, code.index()));
      } else {
        ops::loop(0, trace::constant(stage.width, code.index()), tiling.columns, take);
      }
      if (stage.bundles.empty()) trace::group_barrier();
    }
  }

  std::int64_t load = 0, width = 1, items = 1, rows = 1;

 private:
  static constexpr std::int64_t left_to_the_driver = 512;

  const Term& term(TermId id) const { return schedule_.program.terms[id]; }

  const Schedule& schedule_;
  const Target& target_;
};

}  // namespace

ops::Candidate bands_candidate(const Loop& loop) {
  const Target& target = loop.settings.device->target;
  const Schedule& schedule = loop.schedule;
  const Bands bands(loop);
  const bool fits = std::ssize(schedule.used) < target.max_buffers && bands.own_bytes() <= target.local_bytes &&
                    number_bytes(schedule, schedule.used.size()) <= target.number_bytes;
  // A compiler that loops over items takes seconds for so many barriers.
  const bool pays = bands.load <= most_load && bands.width <= most_columns && !target.loops_over_items;
  return {ops::Schedule::loop_in_bands, fits, pays && is_enabled(Feature::recurrence_bands)};
}

void run_in_bands(const Loop& loop) {
  const Target& target = loop.settings.device->target;
  const RunSettings& settings = loop.settings;
  const Bands bands(loop);
  // A launch that a watchdog may end gives each core about a tenth of a second's work.
  constexpr std::int64_t watched_load = 1 << 30, least_load = 1 << 14;
  const std::int64_t step_load = std::max(bands.load, least_load) * ceil_div(settings.rows, target.cores);
  const std::int64_t most_steps =
      target.has_watchdog ? std::max<std::int64_t>(watched_load / step_load, 1) : settings.steps;
  for (std::int64_t done = 0; done < settings.steps; done += most_steps) {
    Launch launch(*settings.device, "scan");
    launch.depends_on(bands.items, bands.rows);
    const LoopCode code(launch, loop, loop.schedule.used, loop.index);
    const runtime::NumberSlot begin = launch.integer(done, loop.index),
                              rows = launch.integer(settings.rows, loop.index),
                              end = launch.integer(std::min(done + most_steps, settings.steps), loop.index);
    launch.run(ops::Extent::of_groups({1, ceil_div(settings.rows, bands.rows), 1}, bands.items, 0), [&] {
      const LocalWeights weights = bands.bring_weights(code);
      if_(*begin == 0,
          [&] { bands.compute(code, loop.schedule.prologue, weights, trace::constant(-1, loop.index), *rows); });
      trace::group_barrier();
      ops::loop(*begin, *end, 1,
                [&](const Value& step) { bands.compute(code, loop.schedule.stages, weights, step, *rows); });
    });
  }
}

}  // namespace weft::transforms::fused
