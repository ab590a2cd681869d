#include "base/text.hpp"
#include "passes/passes.hpp"

namespace weft::passes {
namespace {

/// The kernel's types that the target lacks. Throws Unsupported for the first if it may not be emulated.
std::vector<DType> missing_types(const ir::Kernel& kernel, const Target& target) {
  std::vector<DType> missing;
  for (const DType type : {i64, u64, f64, c128}) {
    if (!lacks(target, type)) continue;
    if (ir::any_inst(kernel, [&](const ir::Inst& inst) { return inst.type == type; })) missing.push_back(type);
  }
  if (missing.empty() || !target.strict) return missing;
  DType type = missing.front();
  for (const DType each : missing) {
    if (!kernel.origins.contains(type)) type = each;
  }
  const auto origin = kernel.origins.find(type);
  fail<Unsupported>("kernel ", quote(kernel.name), " uses ", type,
                    origin == kernel.origins.end() ? "" : " at " + origin->second, ", and ", target.name,
                    " has none; use a 32-bit type, or drop \"strict\" to emulate it");
}

ir::Kernel emulate_types(ir::Kernel kernel, const Target& target) {
  const auto lacking = [&](const ir::Inst& inst) { return lacks(target, inst.type); };
  if (!ir::any_inst(kernel, lacking)) return kernel;
  if (!target.f64) kernel = emulate_f64(simplify(std::move(kernel)));
  if (!target.i64) kernel = emulate_i64(simplify(std::move(kernel)));
  return inline_functions(simplify(std::move(kernel)));
}

}  // namespace

Lowered lower(ir::Kernel kernel, const Target& target, const Geometry& geometry) {
  kernel = differentiate(simplify(std::move(kernel)));
  // Among array operations a function must round the same wherever it is called, so it is contracted by itself.
  if (!kernel.contracts) kernel = contract(std::move(kernel), target);
  kernel = simplify(inline_functions(kernel));
  std::vector<DType> emulated = missing_types(kernel, target);
  if (kernel.contracts) kernel = contract(std::move(kernel), target);
  kernel = bind_grid(std::move(kernel), target, geometry);
  kernel = lower_tiles(std::move(kernel), target);
  kernel = lower_collectives(std::move(kernel), target);
  const auto lock_slot = static_cast<std::uint32_t>(ir::buffer_count(kernel));
  kernel = lower_atomics(std::move(kernel), target, lock_slot);
  kernel = lower_complex(kernel, target);
  kernel = lower_half(kernel, target);
  kernel = lower_math(kernel, target);
  kernel = emulate_types(std::move(kernel), target);
  if (!target.shuffles) kernel = lower_shuffles(kernel);
  kernel = lower_booleans(kernel);
  if (target.loops_over_items) kernel = hide_trip_counts(simplify(std::move(kernel)));
  kernel = fit_registers(simplify(std::move(kernel)), target, geometry);
  const bool locks = ir::buffer_count(kernel) > lock_slot;
  kernel = lower_private_memory(std::move(kernel), target);
  ir::verify(kernel);
  check_limits(kernel, target);
  return {std::move(kernel), std::move(emulated), locks ? std::optional(lock_slot) : std::nullopt};
}

}  // namespace weft::passes
