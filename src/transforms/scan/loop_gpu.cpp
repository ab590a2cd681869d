// Chooses how a GPU runs a loop.
#include "transforms/scan/stage_gpu.hpp"

namespace weft::transforms::fused {

bool fits_gpu(const Schedule& schedule, const Target& target) {
  const auto stage_fits = [&](const Stage& stage) {
    // A kernel that spills its registers takes one more buffer.
    return std::ssize(stage.tracks) < target.max_buffers &&
           number_bytes(schedule, stage.tracks.size()) <= target.number_bytes &&
           tiling_of_stage(target, schedule, stage, 1).local_bytes(schedule, stage) <= target.local_bytes;
  };
  return std::ranges::all_of(schedule.prologue, stage_fits) && std::ranges::all_of(schedule.stages, stage_fits);
}

void run_on_gpu(const Loop& loop) {
  const ops::Schedule chosen =
      ops::choose({bands_candidate(loop), products_candidate(loop), {ops::Schedule::loop_by_stages, true, true}});
  if (chosen == ops::Schedule::loop_in_bands) return run_in_bands(loop);
  const std::vector<Stage>&prologue = loop.schedule.prologue, &stages = loop.schedule.stages;
  for (std::size_t i = 0; i < prologue.size(); ++i) launch_stage(loop, prologue[i], stages.size() + i, -1);
  if (chosen == ops::Schedule::loop_by_products) return run_by_products(loop);
  for (std::int64_t step = 0; step < loop.settings.steps; ++step) {
    for (std::size_t i = 0; i < stages.size(); ++i) launch_stage(loop, stages[i], i, step);
  }
}

}  // namespace weft::transforms::fused
