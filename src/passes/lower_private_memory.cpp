// Private memory that is too large for a work item's stack.
#include <algorithm>
#include <bit>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Op;

/// Enough groups to fill a GPU, if their memory is not too large to keep.
constexpr std::int64_t most_groups = 1024, usual_scratch_bytes = 256 << 20;

/// The group's position in the grid, with axis 0 the fastest, modulo 2^32.
Value group_in_grid(const ir::Kernel& kernel) {
  Value position = trace::constant(0, u32);
  for (int axis = 2; axis >= 0; --axis) {
    const Value items = trace::emit(Op::number, u32, {}, 8 * static_cast<std::uint64_t>(axis));
    const Value groups = trace::unguarded_quotient(items - 1, trace::constant(kernel.group[axis], u32)) + 1;
    position = position * groups + trace::position(Op::group_id, axis).astype(u32);
  }
  return position;
}

}  // namespace

ir::Kernel lower_private_memory(ir::Kernel kernel, const Target& target) {
  const auto on_stack = [&] { return ir::memory_bytes(kernel, ir::Space::private_); };
  if (on_stack() <= target.stack_bytes || on_stack() * kernel.group_items() > target.private_bytes ||
      std::ranges::count(kernel.memories, ir::Space::global, &ir::Memory::space) >= target.max_buffers) {
    return kernel;
  }
  std::map<std::uint32_t, std::int64_t> starts;  // within the bytes that an item has in the buffer
  const std::int64_t before = on_stack();
  while (on_stack() > target.stack_bytes) {
    const auto largest = std::ranges::max_element(
        kernel.memories, {}, [](const ir::Memory& each) { return each.space == ir::Space::private_ ? each.bytes : 0; });
    starts[static_cast<std::uint32_t>(largest - kernel.memories.begin())] = before - on_stack();
    largest->bytes = 0;
  }
  const std::int64_t group_bytes = (before - on_stack()) * kernel.group_items();
  const auto groups = static_cast<std::int64_t>(std::bit_floor(
      static_cast<std::uint64_t>(std::clamp<std::int64_t>(usual_scratch_bytes / group_bytes, 1, most_groups))));
  const ir::Scratch scratch{static_cast<std::uint32_t>(ir::buffer_count(kernel)), groups * group_bytes, groups};

  ir::Kernel lowered = rewrite_main(kernel, [&](Rewriter& rewriter) {
    const std::uint32_t buffer = trace::Memory::buffer(scratch.slot, u32).id();
    const Value own = (group_in_grid(kernel) & (groups - 1)).astype(i32) * kernel.group_items() + item_in_group(kernel);
    for (ir::Id id = 0; id < kernel.main.size(); ++id) {
      ir::Inst inst = rewriter.translate(id);
      if (ir::class_of(inst.op) == ir::OpClass::memory && starts.contains(inst.memory)) {
        // The items' elements are interleaved, so that neighbours touch neighbouring addresses.
        const Value element = rewriter[kernel.main[id].args[0]].astype(i32) + starts[inst.memory] / itemsize(inst.type);
        inst.args[0] = rewriter.tracer().id_of(element * (groups * kernel.group_items()) + own);
        inst.memory = buffer;
      }
      rewriter.set(id, rewriter.tracer().add(std::move(inst)));
    }
  });
  lowered.scratch = scratch;
  return lowered;
}

}  // namespace weft::passes
