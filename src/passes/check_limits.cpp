#include <algorithm>

#include "base/text.hpp"
#include "passes/passes.hpp"

namespace weft::passes {

namespace {

bool lacks(const Target& target, const ir::Inst& inst) {
  return is_complex(inst.type) || is_half(inst.type) || (inst.type == f64 && !target.f64) ||
         ((inst.type == i64 || inst.type == u64) && !target.i64) ||
         (ir::class_of(inst.op) == ir::OpClass::math && !target.math) ||
         (inst.op == ir::Op::shuffle && !target.shuffles) || inst.op == ir::Op::collective;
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
  at_most_in_group(ir::memory_bytes(kernel, ir::Space::private_), target.private_bytes,
                   "bytes of private memory in a group");
  at_most(static_cast<std::int64_t>(ir::number_bytes(kernel)), target.number_bytes, "bytes of number arguments");

  ir::for_each_inst(kernel, [&](const ir::Inst& inst) {
    if (!lacks(target, inst)) return;
    internal_error(cat("kernel ", quote(kernel.name), " still has ", ir::info(inst.op).name, '.', inst.type, ", which ",
                       target.name, " lacks"));
  });
}

}  // namespace weft::passes
