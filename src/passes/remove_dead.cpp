#include "passes/remove_dead.hpp"

#include <utility>

namespace weft::passes {
namespace {

using ir::Id;
using ir::no_id;
using ir::Op;

/// Keeps the used items, in order, and returns where each one now is.
template <class T>
std::vector<Id> compact(std::vector<T>& items, const std::vector<bool>& used) {
  std::vector<Id> position(items.size(), no_id);
  Id kept = 0;
  for (Id i = 0; i < items.size(); ++i) {
    if (!used[i]) continue;
    if (kept != i) items[kept] = std::move(items[i]);
    position[i] = kept++;
  }
  items.resize(kept);
  return position;
}

}  // namespace

ir::Function remove_dead(ir::Function function) {
  const ir::Structure structure(function);
  // A variable needs its writes, and a block its markers and tests. Each has them in a linked list.
  std::vector<Id> first_part(function.size(), no_id), next_part(function.size(), no_id), stack;
  for (Id id = 0; id < function.size(); ++id) {
    const Op op = function[id].op;
    if (op == Op::write || op == Op::test || op == Op::else_ || op == Op::end) {
      next_part[id] = std::exchange(first_part[op == Op::write ? function[id].args[0] : structure.parent[id]], id);
    }
    if (ir::writes_memory(op) || ir::is_on_tile(op) || op == Op::prefetch || op == Op::barrier || op == Op::ret)
      stack.push_back(id);
  }
  std::vector<bool> live(function.size());
  while (!stack.empty()) {
    const Id id = stack.back();
    stack.pop_back();
    if (id == no_id || live[id]) continue;
    live[id] = true;
    stack.insert(stack.end(), function[id].args.begin(), function[id].args.end());
    stack.push_back(structure.parent[id]);
    for (Id part = first_part[id]; part != no_id; part = next_part[part]) stack.push_back(part);
  }
  const std::vector<Id> position = compact(function.body, live);
  for (ir::Inst& inst : function.body) {
    for (Id& arg : inst.args) arg = position[arg];
  }
  return function;
}

ir::Kernel remove_unused(ir::Kernel kernel) {
  std::vector<bool> called(kernel.functions.size()), accessed(kernel.memories.size());
  const auto mark = [&](const ir::Function& function) {
    for (const ir::Inst& inst : function.body) {
      if (inst.op == Op::call) called[inst.imm] = true;
      if (ir::class_of(inst.op) == ir::OpClass::memory) accessed[inst.memory] = true;
    }
  };
  mark(kernel.main);
  for (std::size_t i = kernel.functions.size(); i-- > 0;) {
    if (called[i]) mark(kernel.functions[i]);
  }
  const std::vector<Id> functions = compact(kernel.functions, called), memories = compact(kernel.memories, accessed);
  const auto renumber = [&](ir::Function& function) {
    for (ir::Inst& inst : function.body) {
      if (inst.op == Op::call) inst.imm = functions[inst.imm];
      if (ir::class_of(inst.op) == ir::OpClass::memory) inst.memory = memories[inst.memory];
    }
  };
  for (ir::Function& function : kernel.functions) renumber(function);
  renumber(kernel.main);
  return kernel;
}

}  // namespace weft::passes
