#include "backends/cpu/fields.hpp"

#include <tuple>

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

/// The values of so many must all be at hand when the last is stored.
constexpr std::size_t most_stored_fields = 16;

/// Whether it keeps its place among accesses.
bool is_ordered(Op op) {
  const ir::OpClass kind = ir::class_of(op);
  return kind == ir::OpClass::memory || kind == ir::OpClass::control || kind == ir::OpClass::group;
}

bool stores_next_field(const ir::Function& function, const ir::Inst& before, const ir::Inst& inst) {
  const auto [base, field] = without_constants(function, before.args[0]);
  return inst.memory == before.memory && inst.type == before.type && inst.condition() == before.condition() &&
         without_constants(function, inst.args[0]) == std::pair(base, field + 1);
}

/// Cuts each run of three or more fields into groups.
void add_groups(const std::map<std::int64_t, Id>& by_field, RecordLoads& found) {
  for (auto field = by_field.begin(); field != by_field.end();) {
    std::vector<Id> run;
    for (std::int64_t next = field->first; field != by_field.end() && field->first == next++; ++field)
      run.push_back(field->second);
    if (run.size() < 3) continue;
    const FieldGroups groups(std::ssize(run));
    for (const std::int64_t first : groups.firsts) {
      const std::vector<Id> group(run.begin() + first, run.begin() + first + groups.size);
      for (const Id load : group) found.emplace(load, group);
    }
  }
}

}  // namespace

FieldGroups::FieldGroups(std::int64_t fields) : size(fields >= most_joined_fields ? most_joined_fields : 2) {
  for (std::int64_t first = 0; first < fields; first += size) firsts.push_back(std::min(first, fields - size));
}

std::pair<Id, std::int64_t> constant_term(const ir::Function& function, Id value) {
  const ir::Inst& inst = function[value];
  if (inst.op != Op::add || function[inst.args[1]].op != Op::constant) return {value, 0};
  const std::int64_t term = sign_extend(function[inst.args[1]].imm, inst.type);
  return term > -(1 << 20) && term < 1 << 20 ? std::pair(inst.args[0], term) : std::pair(value, std::int64_t{0});
}

RecordStores find_record_stores(const ir::Kernel& kernel, const ir::Divergence& lanes, bool scatters) {
  const ir::Function& function = kernel.main;
  RecordStores found;
  std::vector<Id> run;
  const auto stride = [&] { return lanes.stride(function[run[0]].args[0]); };
  const auto is_packed = [&] {
    return stride() == std::ssize(run) && run.size() >= 2 && *stride() <= Target::max_interleave;
  };
  const auto settle = [&] {
    const bool is_scattered =
        scatters && run.size() >= 3 && (!stride() || std::abs(*stride()) > Target::max_interleave);
    for (const Id store : run) {
      if (is_scattered || is_packed()) found[store] = run;
    }
    run.clear();
  };
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Inst& inst = function[id];
    if (!is_ordered(inst.op)) continue;
    const bool stores = inst.op == Op::store && kernel.memories[inst.memory].space != ir::Space::private_;
    if (!run.empty() && !(stores && stores_next_field(function, function[run.back()], inst))) settle();
    if (!stores) continue;
    run.push_back(id);
    if (is_packed() || run.size() == most_stored_fields) settle();
  }
  settle();
  return found;
}

RecordLoads find_record_loads(const ir::Kernel& kernel, const ir::Divergence& lanes) {
  const ir::Function& function = kernel.main;
  RecordLoads found;
  // The loads since the last instruction that none may pass, by their memory, type, condition and record.
  std::map<std::tuple<std::uint32_t, DType, Id, Id>, std::map<std::int64_t, Id>> records;
  const auto settle = [&] {
    for (const auto& [record, by_field] : std::exchange(records, {})) add_groups(by_field, found);
  };
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Inst& inst = function[id];
    if (inst.op != Op::load) {
      if (is_ordered(inst.op)) settle();
    } else if (kernel.memories[inst.memory].space != ir::Space::private_ && !lanes.stride(inst.args[0])) {
      const auto [base, field] = without_constants(function, inst.args[0]);
      records[{inst.memory, inst.type, inst.condition(), base}].emplace(field, id);
    }
  }
  settle();
  return found;
}

}  // namespace weft::backends::cpu
