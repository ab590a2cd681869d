#include <algorithm>

#include "base/text.hpp"
#include "passes/passes.hpp"

namespace weft::passes {

namespace {

bool takes(const Target& target, const ir::Kernel& kernel, const ir::Inst& inst) {
  if (is_complex(inst.type) || is_half(inst.type) || lacks(target, inst.type)) return false;
  switch (inst.op) {
    case ir::Op::atomic:
      return has_atomic(target, ir::Atomic(inst.imm), inst.type, kernel.memories[inst.memory].space);
    case ir::Op::shuffle:
      return target.shuffles;
    case ir::Op::unpack_half:
    case ir::Op::pack_half:
      return target.half_conversion;
    case ir::Op::dot_bf16:
      return target.bf16_dots;
    case ir::Op::ldexp:
      return target.ldexp;
    case ir::Op::tile_multiply:
      return target.has_tiles(ir::Tile::decode(inst.imm).factors);
    case ir::Op::collective:
      return false;
    default:
      return ir::class_of(inst.op) != ir::OpClass::math || has_math(target, inst.op);
  }
}

}  // namespace

void check_limits(const ir::Kernel& kernel, const Target& target) {
  const auto complaint = [&](std::int64_t needed, std::int64_t allowed, std::string_view what) {
    return cat("kernel ", quote(kernel.name), " needs ", needed, ' ', what, ", and ", target.name, " allows ", allowed);
  };
  const auto at_most = [&](std::int64_t needed, std::int64_t allowed, std::string_view what) {
    if (needed > allowed) throw Unsupported(complaint(needed, allowed, what));
  };
  const auto at_most_in_group = [&](std::int64_t each, std::int64_t allowed, std::string_view what) {
    if (each == 0 || kernel.group_items() <= allowed / each) return;
    throw GroupTooLarge(complaint(each * kernel.group_items(), allowed, what), allowed / each);
  };
  at_most_in_group(1, target.max_group, "items in a group");
  at_most(std::ranges::count(kernel.memories, ir::Space::global, &ir::Memory::space), target.max_buffers, "buffers");
  at_most(ir::memory_bytes(kernel, ir::Space::local), target.local_bytes, "bytes of local memory");
  const std::int64_t live = live_values(kernel);
  at_most(live, target.max_registers, "registers");
  // A driver that runs a group's items in turn keeps what each holds across a barrier beside its private arrays.
  const bool waits = ir::any_inst(kernel, [](const ir::Inst& inst) { return inst.op == ir::Op::barrier; });
  at_most_in_group(ir::memory_bytes(kernel, ir::Space::private_) + (waits ? 4 * live : 0), target.private_bytes,
                   "bytes of private memory in a group");
  at_most(static_cast<std::int64_t>(ir::number_bytes(kernel)), target.number_bytes, "bytes of number arguments");

  ir::for_each_inst(kernel, [&](const ir::Inst& inst) {
    if (takes(target, kernel, inst)) return;
    internal_error(cat("kernel ", quote(kernel.name), " still has ", ir::info(inst.op).name, '.', inst.type, ", which ",
                       target.name, " lacks"));
  });
}

}  // namespace weft::passes
