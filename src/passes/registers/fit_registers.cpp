#include <algorithm>

#include "passes/passes.hpp"
#include "passes/registers/liveness.hpp"
#include "passes/registers/stages.hpp"

namespace weft::passes {
namespace {

/// A device's own compiler spills better than Weft can, but with more live words than this it takes too long about it.
constexpr int most_left_to_the_driver = 1024;
constexpr int budget_of_huge_kernels = 128;
constexpr double most_instructions = 4e6;

ir::Kernel reschedule_all(ir::Kernel kernel, int budget) {
  std::vector<int> needs;
  const auto improve = [&](ir::Function& function) {
    if (const int before = function_need(function, needs); before >= budget) {
      ir::Function moved = reschedule(function, kernel.memories);
      if (function_need(moved, needs) <= before) function = std::move(moved);
    }
    needs.push_back(function_need(function, needs));
  };
  for (ir::Function& function : kernel.functions) improve(function);
  improve(kernel.main);
  return kernel;
}

/// About how many instructions the kernel's body would have with the functions inlined that need `budget` or more.
double size_when_inlined(const ir::Kernel& kernel, const std::vector<int>& needs, int budget) {
  std::vector<double> sizes;
  const auto size_of = [&](const ir::Function& function) {
    double size = 0;
    for (const ir::Inst& inst : function.body)
      size += inst.op == ir::Op::call && needs[inst.imm] >= budget ? sizes[inst.imm] : 1;
    return size;
  };
  for (const ir::Function& function : kernel.functions) sizes.push_back(size_of(function));
  return size_of(kernel.main);
}

/// Nothing if the kernel would grow too long.
std::optional<ir::Kernel> fit(ir::Kernel kernel, int budget) {
  const auto fits = [&] { return live_values(kernel) <= budget; };
  kernel = reschedule_all(std::move(kernel), budget);
  if (fits()) return kernel;
  // Only the kernel's body has memory to spill to, so a function that does not fit becomes a part of it.
  if (const std::vector<int> needs = function_needs(kernel); !needs.empty() && std::ranges::max(needs) >= budget) {
    if (size_when_inlined(kernel, needs, budget) > most_instructions) return std::nullopt;
    const auto crowded = [&](std::size_t function) { return needs[function] >= budget; };
    kernel = reschedule_all(simplify(inline_where(kernel, crowded)), budget);
  }
  kernel = recompute(kernel, budget);
  return fits() ? kernel : spill(kernel, budget);
}

}  // namespace

ir::Kernel fit_registers(ir::Kernel kernel, const Target& target, const Geometry& geometry) {
  const int live = live_values(kernel);
  if (live <= std::min<std::int64_t>(target.max_registers, most_left_to_the_driver)) return kernel;
  const int budget =
      target.max_registers <= most_left_to_the_driver ? static_cast<int>(target.max_registers) : budget_of_huge_kernels;
  std::optional<ir::Kernel> fitted = fit(kernel, budget);
  if (!fitted) return kernel;  // for check_limits to judge
  // Where fitting would only save time, it must not cost the user the group that was asked for.
  const bool overflows = ir::memory_bytes(*fitted, ir::Space::private_) * kernel.group_items() > target.private_bytes;
  return overflows && live <= target.max_registers && !geometry.any_group ? std::move(kernel) : std::move(*fitted);
}

}  // namespace weft::passes
