#include "pencil/route.hpp"

#include <algorithm>
#include <weft/process.hpp>

#include "pencil/mailbox.hpp"

namespace weft::pencil {
namespace {

/// Far enough below 2^31 that MPI's counts and displacements hold a round, however unevenly it is cut.
constexpr std::int64_t largest_round = std::int64_t{64} << 20;
/// Rounds are not cut below this to save memory.
constexpr std::int64_t smallest_round = 8 << 10;
/// Nor messages below this to suit a cache.
constexpr std::int64_t efficient_message = 64 << 10;
/// An exchange has up to seven buffers of a round's size, which must take less than a block together.
constexpr std::int64_t rounds_in_a_block = 8;

/// The extents of a box that could hold any of them.
Shape envelope(const std::vector<Box>& boxes) {
  Shape most = boxes[0].shape;
  for (const Box& box : boxes) {
    for (std::size_t axis = 0; axis < most.size(); ++axis) most[axis] = std::max(most[axis], box.shape[axis]);
  }
  return most;
}

}  // namespace

Route Route::between(Team& team, const Blocks& before, const Blocks& after) {
  MPI_Comm group = team.communicator();
  int stride = 1, count = team.size();
  if (before.grid == after.grid) {
    std::vector<std::size_t> changed;
    for (std::size_t i = 0; i < before.grid.size(); ++i) {
      if (before.split[i] != after.split[i]) changed.push_back(i);
    }
    if (changed.size() == 1) {
      stride = before.stride(changed[0]);
      count = static_cast<int>(before.grid[changed[0]]);
      group = team.line(stride, count);
    }
  }
  const int first = team.rank() - team.rank() / stride % count * stride;
  return {group, before.of_ranks(first, stride, count), after.of_ranks(first, stride, count)};
}

std::int64_t preferred_round_bytes(const Team& team, Device device) {
  constexpr std::int64_t per_thread = 2 << 20;  // about a core's share of the last cache
  return team.largest(is_host(device) ? per_thread * cpu_threads() : largest_round);
}

std::optional<Shape> choose_cuts(const Route& route, DType type, std::int64_t preferred_bytes, const Axes& axes) {
  const Shape source = envelope(route.sources), target = envelope(route.targets);
  std::int64_t bytes = std::max(product(source), product(target)) * itemsize(type);
  const std::int64_t allowed = std::clamp(bytes / rounds_in_a_block, smallest_round, largest_round);
  const std::int64_t wanted =
      std::min(allowed, std::max(preferred_bytes, efficient_message * std::ssize(route.sources)));

  Shape cuts(source.size(), 1);
  for (const int axis : axes) {
    const std::int64_t extent = std::min(source[axis], target[axis]);  // of the largest message
    if (bytes <= wanted || extent == 0) break;
    const std::int64_t each = ceil_div(bytes, extent);
    cuts[axis] = ceil_div(extent, std::max<std::int64_t>(wanted / each, 1));
    bytes = each * ceil_div(extent, cuts[axis]);
  }
  return bytes <= allowed || axes.size() == cuts.size() ? std::optional(cuts) : std::nullopt;
}

}  // namespace weft::pencil
