#include "ir/ir.hpp"

#include <algorithm>

namespace weft::ir {

std::int64_t memory_bytes(const Kernel& kernel, Space space) {
  std::int64_t bytes = 0;
  for (const Memory& memory : kernel.memories) bytes += memory.space == space ? round_up(memory.bytes, 16) : 0;
  return bytes;
}

std::size_t buffer_count(const Kernel& kernel) {
  std::size_t count = 0;
  for (const Memory& memory : kernel.memories) {
    if (memory.space == Space::global) count = std::max<std::size_t>(count, memory.slot + 1);
  }
  return count;
}

std::size_t number_bytes(const Kernel& kernel) {
  std::size_t bytes = 0;
  for (const Inst& inst : kernel.main.body) {
    if (inst.op == Op::number) bytes = std::max<std::size_t>(bytes, inst.imm + itemsize(inst.type));
  }
  return bytes;
}

std::vector<bool> written_memories(const Kernel& kernel) {
  std::vector<bool> written(kernel.memories.size());
  for (const Inst& inst : kernel.main.body) {
    if (writes_memory(inst.op)) written[inst.memory] = true;
  }
  return written;
}

std::vector<int> count_calls(const Kernel& kernel) {
  std::vector<int> calls(kernel.functions.size());
  for_each_inst(kernel, [&](const Inst& inst) {
    if (inst.op == Op::call) ++calls[inst.imm];
  });
  return calls;
}

std::vector<int> count_uses(const Function& function) {
  std::vector<int> uses(function.size());
  for (const Inst& inst : function.body) {
    for (const Id arg : inst.args) ++uses[arg];
  }
  return uses;
}

std::vector<Id> last_uses(const Function& function) {
  std::vector<Id> last(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    for (const Id arg : function[id].args) last[arg] = id;
  }
  return last;
}

Structure::Structure(const Function& function)
    : parent(function.size(), no_id), end(function.size(), no_id), otherwise(function.size(), no_id) {
  Id open = no_id;
  for (Id id = 0; id < function.size(); ++id) {
    parent[id] = open;
    const Op op = function[id].op;
    if (op == Op::if_ || op == Op::loop) {
      open = id;
    } else if (op == Op::else_) {
      otherwise[open] = id;
    } else if (op == Op::end) {
      end[open] = id;
      if (otherwise[open] != no_id) end[otherwise[open]] = id;
      open = parent[open];
    }
  }
}

std::vector<bool> holds_barrier(const Function& function, const Structure& structure) {
  std::vector<bool> holds(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    if (function[id].op != Op::barrier) continue;
    for (Id at = id; at != no_id && !holds[at]; at = structure.parent[at]) holds[at] = true;
  }
  return holds;
}

Hash identity(const Kernel& kernel) {
  std::vector<std::uint64_t> words{kernel.memories.size()};
  const auto add = [&](const auto&... parts) { (words.push_back(static_cast<std::uint64_t>(parts)), ...); };
  add(hash_text(kernel.name).low, kernel.functions.size(), kernel.contracts);
  for (const Memory& memory : kernel.memories) add(memory.space, memory.bytes, memory.slot);
  for (const Function& function : kernel.functions) {
    add(function.size(), function.parameters.size());
    for (const DType type : function.parameters) add(type);
  }
  for_each_inst(kernel, [&](const Inst& inst) {
    add(inst.op, inst.type, inst.imm, inst.memory, inst.args.size());
    for (const Id arg : inst.args) add(arg);
  });
  return hash_bytes(words.data(), words.size() * sizeof words[0]);
}

}  // namespace weft::ir
