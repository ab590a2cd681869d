// PoCL runs a group as loops over its items. If a kernel has barriers, it also puts one into each innermost loop whose
// length it can see to be the same for all items, and then keeps that loop's values in memory, item by item. That made
// an n-body kernel over four times slower. It leaves a loop alone whose bound comes from the kernel's numbers.
#include <algorithm>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {

ir::Kernel hide_trip_counts(const ir::Kernel& kernel) {
  using ir::Id;
  using ir::Op;
  const ir::Function& body = kernel.main;
  const ir::Structure structure(body);
  std::vector<bool> has_barrier(body.size());
  for (Id id = 0; id < body.size(); ++id) {
    for (Id block = id; body[id].op == Op::barrier && block != ir::no_id; block = structure.parent[block])
      has_barrier[block] = true;
  }
  if (std::ranges::count(has_barrier, true) == 0) return kernel;

  std::vector<bool> is_bound(body.size());
  for (Id id = 0; id < body.size(); ++id) {
    if (body[id].op != Op::test || has_barrier[structure.parent[id]]) continue;
    const ir::Inst& test = body[body[id].args[0]];
    if (test.op == Op::lt && body[test.args[1]].op == Op::constant && body[test.args[1]].type == i32)
      is_bound[body[id].args[0]] = true;
  }
  return rewrite(kernel, [&](Rewriter& rewriter, Id id) {
    if (!rewriter.is_kernel() || !is_bound[id]) return false;
    const Value zero = trace::emit(Op::number, i32, {}, ir::grid_number_bytes - 4) >> 31;  // the sign of an extent
    rewriter.set(id, rewriter[body[id].args[0]] < rewriter[body[id].args[1]] + zero);
    return true;
  });
}

}  // namespace weft::passes
