#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {

ir::Kernel contract(ir::Kernel kernel, const Target& target) {
  using ir::Op;
  if (!target.fast_fma || (!kernel.contracts && kernel.functions.empty())) return kernel;
  return rewrite_functions(kernel, [&](Rewriter& rewriter) {
    const ir::Function& source = rewriter.source();
    const bool may_contract = kernel.contracts || !rewriter.is_kernel();
    std::vector<int> other_uses = ir::count_uses(source);
    for (const ir::Inst& inst : source.body) {
      if ((inst.op != Op::add && inst.op != Op::sub) || inst.args[0] == inst.args[1]) continue;
      for (const ir::Id arg : inst.args) --other_uses[arg];
    }
    const auto is_product = [&](ir::Id id) { return source[id].op == Op::mul && other_uses[id] == 0; };
    for (ir::Id id = 0; id < source.size(); ++id) {
      const ir::Inst& inst = source[id];

      if (!may_contract || !target.fuses(inst.type) || (inst.op != Op::add && inst.op != Op::sub) ||
          !(is_product(inst.args[0]) || is_product(inst.args[1]))) {
        rewriter.copy(id);
        continue;
      }
      // Of two products the first is taken, as C compilers do.
      const bool second = !is_product(inst.args[0]);
      const ir::Inst& product = source[inst.args[second ? 1 : 0]];
      const Value x = rewriter[product.args[0]], y = rewriter[product.args[1]],
                  rest = rewriter[inst.args[second ? 0 : 1]];
      if (inst.op == Op::add) {
        rewriter.set(id, fma(x, y, rest));
      } else {
        rewriter.set(id, second ? fma(-x, y, rest) : fma(x, y, -rest));
      }
    }
  });
}

}  // namespace weft::passes
