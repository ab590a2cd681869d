#include "passes/rewrite.hpp"

namespace weft::passes {

ir::Inst Rewriter::translate(ir::Id old) const {
  ir::Inst inst = source_[old];
  for (ir::Id& arg : inst.args) arg = id(arg);
  if (inst.op == ir::Op::call) inst.imm = function(inst.imm);
  return inst;
}

ir::Kernel rewrite_functions(const ir::Kernel& kernel, FunctionRef<void(Rewriter&)> body) {
  detail::KernelContext context;
  context.kernel = {kernel.name,    kernel.memories, {}, {}, kernel.group, kernel.subgroup,
                    kernel.origins, kernel.contracts};
  std::vector<ir::Id> new_functions;
  const auto anew = [&](const ir::Function& function, bool is_kernel) {
    trace::Tracer tracer(context, function.name, is_kernel);
    Rewriter rewriter(function, tracer, new_functions);
    trace::trace_body(tracer, [&] { body(rewriter); });
    return tracer.finish(rewriter.parameters());
  };
  for (const ir::Function& function : kernel.functions) {
    context.kernel.functions.push_back(anew(function, false));
    new_functions.push_back(static_cast<ir::Id>(context.kernel.functions.size() - 1));
  }
  context.kernel.main = anew(kernel.main, true);
  return std::move(context.kernel);
}

ir::Kernel rewrite_main(const ir::Kernel& kernel, FunctionRef<void(Rewriter&)> body) {
  return rewrite_functions(kernel, [&](Rewriter& rewriter) {
    if (rewriter.is_kernel()) return body(rewriter);
    for (ir::Id id = 0; id < rewriter.source().size(); ++id) rewriter.copy(id);
  });
}

ir::Kernel rewrite(const ir::Kernel& kernel, FunctionRef<bool(Rewriter&, ir::Id)> replace) {
  return rewrite_functions(kernel, [&](Rewriter& rewriter) {
    for (ir::Id id = 0; id < rewriter.source().size(); ++id) {
      rewriter.tracer().site = rewriter.source()[id].site;
      if (!replace(rewriter, id)) rewriter.copy(id);
    }
  });
}

Value item_in_group(const ir::Kernel& kernel) {
  const auto local = [](int axis) { return trace::position(ir::Op::local_id, axis); };
  return (local(2) * kernel.group[1] + local(1)) * kernel.group[0] + local(0);
}

}  // namespace weft::passes
