#include "backends/cpu/fields.hpp"

#include "passes/target.hpp"

namespace weft::backends::cpu {
namespace {

using ir::Id;
using ir::Op;

std::pair<Id, std::int64_t> without_constants(const ir::Function& function, Id value) {
  const auto [rest, term] = constant_term(function, value);
  if (rest == value) return {value, 0};
  const auto [base, more] = without_constants(function, rest);
  return {base, term + more};
}

bool stores_next_field(const ir::Function& function, const ir::Inst& before, const ir::Inst& inst) {
  const auto [base, field] = without_constants(function, before.args[0]);
  return inst.memory == before.memory && inst.type == before.type && inst.condition() == before.condition() &&
         without_constants(function, inst.args[0]) == std::pair(base, field + 1);
}

}  // namespace

std::pair<Id, std::int64_t> constant_term(const ir::Function& function, Id value) {
  const ir::Inst& inst = function[value];
  if (inst.op != Op::add || function[inst.args[1]].op != Op::constant) return {value, 0};
  const std::int64_t term = sign_extend(function[inst.args[1]].imm, inst.type);
  return term > -(1 << 20) && term < 1 << 20 ? std::pair(inst.args[0], term) : std::pair(value, std::int64_t{0});
}

RecordStores find_record_stores(const ir::Kernel& kernel, const ir::Divergence& lanes) {
  const ir::Function& function = kernel.main;
  RecordStores found;
  std::vector<Id> run;
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Inst& inst = function[id];
    const ir::OpClass kind = ir::class_of(inst.op);
    if (kind != ir::OpClass::memory && kind != ir::OpClass::control && kind != ir::OpClass::group) continue;
    const bool stores = inst.op == Op::store && kernel.memories[inst.memory].space != ir::Space::private_;
    const std::int64_t fields = stores ? lanes.stride(inst.args[0]).value_or(0) : 0;
    if (fields < 2 || fields > Target::max_interleave) {
      run.clear();
      continue;
    }
    if (!run.empty() && !stores_next_field(function, function[run.back()], inst)) run.clear();
    run.push_back(id);
    if (std::ssize(run) < fields) continue;
    for (const Id store : run) found[store] = run;
    run.clear();
  }
  return found;
}

}  // namespace weft::backends::cpu
