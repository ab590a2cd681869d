#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {

ir::Kernel lower_booleans(const ir::Kernel& kernel) {
  using ir::Op;
  const auto is_stored = [](const ir::Inst& inst) {
    return inst.type == boolean && (inst.op == Op::number || ir::class_of(inst.op) == ir::OpClass::memory);
  };
  if (!ir::any_inst(kernel, is_stored)) return kernel;
  return rewrite(kernel, [&](Rewriter& rewriter, ir::Id id) {
    if (!is_stored(rewriter.source()[id])) return false;
    trace::Tracer& tracer = rewriter.tracer();
    ir::Inst inst = rewriter.translate(id);
    inst.type = u8;
    if (inst.op == Op::store) inst.args[1] = trace::convert_typed(tracer, inst.args[1], u8);
    const ir::Id byte = tracer.add(inst);
    if (ir::has_value(inst.op)) rewriter.set(id, tracer.wrap(byte) != 0);
    return true;
  });
}

}  // namespace weft::passes
