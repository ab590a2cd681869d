#include <algorithm>

#include "passes/passes.hpp"
#include "passes/registers/liveness.hpp"
#include "passes/registers/stages.hpp"

namespace weft::passes {
namespace {

/// A device's own compiler spills better than Weft can, but with more live words than this it takes too long about it.
constexpr int most_left_to_the_driver = 1024;
constexpr int budget_of_huge_kernels = 128;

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

/// Only the kernel's body has memory to spill to, so a function that does not fit becomes a part of it.
ir::Kernel inline_crowded(ir::Kernel kernel, int budget) {
  const std::vector<int> needs = function_needs(kernel);
  const auto crowded = [&](std::size_t function) { return needs[function] >= budget; };
  if (needs.empty() || std::ranges::max(needs) < budget) return kernel;
  return reschedule_all(simplify(inline_where(kernel, crowded)), budget);
}

}  // namespace

ir::Kernel fit_registers(ir::Kernel kernel, const Target& target) {
  const int live = live_values(kernel);
  if (live <= std::min<std::int64_t>(target.max_registers, most_left_to_the_driver)) return kernel;
  const int budget =
      target.max_registers <= most_left_to_the_driver ? static_cast<int>(target.max_registers) : budget_of_huge_kernels;
  const auto fits = [&] { return live_values(kernel) <= budget; };
  kernel = reschedule_all(std::move(kernel), budget);
  if (fits()) return kernel;
  kernel = recompute(inline_crowded(std::move(kernel), budget), budget);
  return fits() ? kernel : spill(kernel, budget);
}

}  // namespace weft::passes
