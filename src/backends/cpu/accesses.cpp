#include "backends/cpu/accesses.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/backend.hpp"

namespace weft::backends::cpu {

using ir::Id;
using ir::no_id;
using ir::Op;

/// Some x86 processors hold each gather back until all streaming stores have left the core, and run ten times slower.
bool Accesses::may_stream() const {
  const auto gathers = [&](const ir::Inst& inst) {
    if (inst.op != Op::load) return false;
    const std::optional<std::int64_t> stride = divergence_.stride(inst.args[0]);
    return !stride || std::abs(*stride) > Target::max_interleave;
  };
  const auto streams = [](const ir::Inst& inst) { return inst.op == Op::store && inst.imm != 0; };
  return std::ranges::any_of(function_.body, streams) && std::ranges::none_of(function_.body, gathers);
}

/// AMD's prefetchers do not follow masked accesses, so a stream of them gets half of memory's speed. An access outside
/// all loops is part of such a stream, which the packets make one after another.
bool Accesses::needs_prefetch(Id id) const {
  const ir::Inst& inst = function_[id];
  const bool moves = inst.op == Op::load || inst.op == Op::store;
  if (!is_amd_ || !moves || kernel_.memories[inst.memory].space != ir::Space::global) return false;
  for (Id block = divergence_.structure().parent[id]; block != no_id; block = divergence_.structure().parent[block]) {
    if (function_[block].op == Op::loop) return false;
  }
  return true;
}

void Accesses::prefetch_ahead(const Address& at) {
  constexpr std::int64_t ahead_bytes = 2048, line_bytes = 64;
  for (std::int64_t byte = 0; byte < at.lanes * itemsize(at.type); byte += line_bytes)
    prefetch(out_.element_pointer({"i8"}, at.pointer, integer(ahead_bytes + byte)), 1);
}

void Accesses::prefetch(const Operand& pointer, Bits level) {
  out_.intrinsic({"void"}, "prefetch.p0", {pointer, constant(0, i32), constant(4 - level, i32), constant(1, i32)});
}

std::int64_t Accesses::begin() {
  streams_ = may_stream();
  constexpr std::int64_t largest_on_stack = 4096;  // LLVM may turn such a one into registers
  std::int64_t stack_left = 64 << 10, scratch_bytes = 0;
  for (const ir::Memory& memory : kernel_.memories) {
    const std::int64_t bytes = round_up(memory.bytes * (memory.space == ir::Space::private_ ? lanes_ : 1), 64);
    if (memory.space == ir::Space::global) {
      const Operand slot =
          out_.value({"ptr"}, join("getelementptr i8, ptr %buffers, i64 ", memory.slot * sizeof(runtime::Block)), true);
      bases_.push_back(out_.value({"ptr"}, "load ptr, " + slot.typed(), true));
    } else if (memory.space == ir::Space::private_ && !memory.is_volatile &&
               bytes <= std::min(largest_on_stack, stack_left)) {
      bases_.push_back(out_.value({"ptr"}, join("alloca [", bytes, " x i8], align 64"), true));
      stack_left -= bytes;
    } else {
      bases_.push_back(out_.value({"ptr"}, join("getelementptr i8, ptr %scratch, i64 ", scratch_bytes), true));
      scratch_bytes += bytes;
    }
  }
  return scratch_bytes;
}

void Accesses::merge_records() {
  constexpr std::int64_t most_lanes = 32;  // each has an access of its own
  const bool transposes = lanes_ > 1 && lanes_ <= most_lanes;
  records_ = find_record_stores(kernel_, divergence_, transposes);
  if (transposes) record_loads_ = find_record_loads(kernel_, divergence_);
}

/// Constant terms of the index go into the address apart, where the instruction can add them for nothing.
std::pair<Id, std::int64_t> Accesses::split_constant(Id index) const {
  return index < cut_ ? std::pair(index, std::int64_t{0}) : constant_term(function_, index);
}

Operand Accesses::pointer_to(const Operand& base, const Type& element, Id index) {
  const auto [rest, term] = split_constant(index);
  if (rest == index) return out_.element_pointer(element, base, values_.first(index));
  return out_.element_pointer(element, pointer_to(base, element, rest), integer(term));
}

/// The lanes' private memories are interleaved, so that one index is one vector.
Address Accesses::address(const ir::Inst& inst, std::int64_t lanes) {
  const ir::Memory& memory = kernel_.memories[inst.memory];
  const Operand& base = bases_[inst.memory];
  const Id index = inst.args[0];
  const std::optional<std::int64_t> stride = divergence_.stride(index);
  if (memory.space != ir::Space::private_) {
    if (stride) return {inst.type, lanes, pointer_to(base, Type::of(inst.type), index), stride};
    const auto [rest, term] = split_constant(index);
    return {inst.type, lanes, base, stride, values_[rest].value, false, term};
  }
  if (stride == 0) {
    const Type row{join('[', lanes_, " x ", Type::of(inst.type).text(), ']')};
    return {inst.type, lanes, pointer_to(base, row, index), 1, {}, memory.is_volatile};
  }
  std::vector<Bits> lane(static_cast<std::size_t>(lanes_));
  std::iota(lane.begin(), lane.end(), 0);
  const DType type = function_[index].type;
  const Operand rows = out_.binary("mul", values_[index].value, constant(static_cast<Bits>(lanes_), type, lanes_));
  return {inst.type, lanes, base, std::nullopt, out_.binary("add", rows, constant(lane, type))};
}

/// `at` is the address of the load `id`. The others of its group then have their values when their turn comes.
void Accesses::load_record(Id id, const std::vector<Id>& group, Address at, const Mask& mask) {
  at.field -= std::ranges::find(group, id) - group.begin();
  const std::vector<Operand> fields = memory_.load_fields(at, std::ssize(group), mask);
  for (std::size_t i = 0; i < group.size(); ++i) values_[group[i]].value = fields[i];
}

void Accesses::write(Id id, const Mask& active) {
  const auto group = record_loads_.find(id);
  if (group != record_loads_.end() && !values_[id].value.name.empty()) return;
  const auto record = records_.find(id);
  if (record != records_.end() && id != record->second.back()) return;
  const ir::Inst& inst = function_[record != records_.end() ? record->second.front() : id];
  const bool is_private = kernel_.memories[inst.memory].space == ir::Space::private_;
  const bool all_uniform = std::ranges::all_of(inst.args, [&](Id arg) { return divergence_.uniform(arg); });
  // A block is entered only while some lane is in it, so what all lanes do alike is done once and needs no mask.
  const bool once = inst.op == Op::load ? divergence_.uniform(id) : inst.op == Op::store && all_uniform && !is_private;
  const Address at = address(inst, once ? 1 : lanes_);
  Mask mask = once || (inst.op == Op::load && is_private && all_uniform) ? Mask() : active;
  if (inst.condition() != no_id) mask = narrowed(out_, mask, values_[inst.condition()].value);
  const auto operand = [&](Id arg) { return out_.splat(values_[arg].value, at.lanes); };
  const auto hint = streams_ && inst.op == Op::store ? static_cast<ir::StoreHint>(inst.imm) : ir::StoreHint::none;
  if (mask && std::abs(at.stride.value_or(0)) == 1 && needs_prefetch(id)) prefetch_ahead(at);
  if (group != record_loads_.end()) {
    load_record(id, group->second, at, mask);
  } else if (inst.op == Op::load) {
    values_[id].value = memory_.load(at, mask);
  } else if (record != records_.end()) {
    std::vector<Operand> fields;
    for (const Id store : record->second) fields.push_back(operand(function_[store].args[1]));
    memory_.store_fields(at, fields, mask, hint);
  } else if (inst.op == Op::store) {
    memory_.store(at, operand(inst.args[1]), mask, hint);
  } else if (inst.op == Op::atomic) {
    const Operand value = operand(inst.args[1]);
    values_[id].value = memory_.atomic(at, static_cast<ir::Atomic>(inst.imm), value, operand(inst.args.back()), mask);
  } else if (at.stride) {
    prefetch(at.pointer, inst.imm);
  }
}

}  // namespace weft::backends::cpu
