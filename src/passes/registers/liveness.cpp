#include "passes/registers/liveness.hpp"

#include <algorithm>
#include <numeric>

#include "passes/passes.hpp"

namespace weft::passes {

using ir::Id;
using ir::no_id;
using ir::Op;

Id carried_to(const ir::Function& function, const ir::Structure& structure, Id definition, Id use) {
  Id last = use;
  for (Id block = structure.parent[use]; block != no_id && block > definition; block = structure.parent[block]) {
    if (function[block].op == Op::loop) last = structure.end[block];
  }
  return last;
}

Id scope_end(const ir::Structure& structure, Id id) {
  const Id block = structure.parent[id];
  if (block == no_id) return no_id;
  return id < structure.otherwise[block] ? std::min(structure.otherwise[block], structure.end[block])
                                         : structure.end[block];
}

std::vector<Id> last_needs(const ir::Function& function, const ir::Structure& structure) {
  std::vector<Id> last(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    last[id] = id;
    for (const Id arg : function[id].args) last[arg] = std::max(last[arg], carried_to(function, structure, arg, id));
  }
  return last;
}

std::vector<int> pressure(const ir::Function& function, const std::vector<int>& needs) {
  const ir::Structure structure(function);
  const std::vector<Id> last = last_needs(function, structure);
  std::vector<int> change(function.size() + 1);
  const auto hold = [&](Id from, Id to, int words) {
    change[from] += words;
    change[to] -= words;
  };
  std::vector<Id> accessed(function.size());  // when each variable last was
  Id run = 0;                                 // where the straight run of instructions began
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Inst& inst = function[id];
    hold(id, std::max(last[id], id + 1), words_of(inst));
    if (inst.op == Op::call) hold(id, id + 1, needs[inst.imm]);
    if (ir::class_of(inst.op) == ir::OpClass::control) run = id;
    if (ir::class_of(inst.op) != ir::OpClass::state) continue;
    const Id variable = inst.op == Op::variable ? id : inst.args[0];
    // What a variable holds is dead from its last read to a write that is sure to follow.
    if (inst.op == Op::write) hold(std::max(accessed[variable], run), id, -words_of(function[variable]));
    accessed[variable] = id;
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  change.pop_back();
  return change;
}

namespace {

int peak_pressure(const ir::Function& function, const std::vector<int>& needs) {
  return function.body.empty() ? 0 : std::ranges::max(pressure(function, needs));
}

}  // namespace

int function_need(const ir::Function& function, const std::vector<int>& needs) {
  const auto words = [](const std::vector<DType>& types) {
    int sum = 0;
    for (const DType type : types) sum += words_of({Op::argument, type});
    return sum;
  };
  return std::max({peak_pressure(function, needs), words(function.parameters), words(function.results)});
}

std::vector<int> function_needs(const ir::Kernel& kernel) {
  std::vector<int> needs;
  needs.reserve(kernel.functions.size());
  for (const ir::Function& function : kernel.functions) needs.push_back(function_need(function, needs));
  return needs;
}

int live_values(const ir::Kernel& kernel) { return peak_pressure(kernel.main, function_needs(kernel)); }

}  // namespace weft::passes
