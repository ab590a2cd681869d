#include "ir/divergence.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

namespace weft::ir {
namespace {

constexpr std::int64_t varying = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t unvisited = varying - 1;
constexpr std::int64_t largest_stride = 1 << 20;

std::int64_t join(std::int64_t a, std::int64_t b) { return a == unvisited || a == b ? b : varying; }

bool is_index_type(DType type) { return is_integer(type) && itemsize(type) >= 4; }

}  // namespace

// Starts from the hope that all is uniform, and repeats until nothing more is found to vary.
Divergence::Divergence(const Kernel& kernel, const Function& function, Across across)
    : kernel_(kernel),
      function_(function),
      across_(across),
      structure_(function),
      strides_(function.size(), unvisited),
      last_read_(function.size(), 0),
      diverges_(function.size()),
      varying_memory_(kernel.memories.size()) {
  for (Id id = 0; id < function.size(); ++id) {
    if (function[id].op == Op::read) last_read_[function[id].args[0]] = id;
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (Id id = 0; id < function.size(); ++id) changed = update(id) || changed;
  }
}

std::optional<std::int64_t> Divergence::stride(Id id) const {
  return strides_[id] == varying ? std::nullopt : std::optional(strides_[id]);
}

bool Divergence::under_divergence(Id id) const {
  for (Id block = structure_.parent[id]; block != no_id; block = structure_.parent[block]) {
    if (diverges_[block]) return true;
  }
  return false;
}

bool Divergence::partial_write(Id write) const {
  const Id variable = function_[write].args[0];
  const Id home = structure_.parent[variable];
  for (Id block = structure_.parent[write]; block != home; block = structure_.parent[block]) {
    // An item that has left a loop no longer cares for a variable that only the loop reads, such as its counter.
    const bool dies_with_loop = function_[block].op == Op::loop && structure_.parent[block] == home &&
                                last_read_[variable] < structure_.end[block];
    if (diverges_[block] && !dies_with_loop) return true;
  }
  return false;
}

bool Divergence::uniform_operands(const Inst& inst) const {
  return std::ranges::all_of(inst.args, [&](Id arg) { return uniform(arg); });
}

bool Divergence::update(Id id) {
  const Inst& inst = function_[id];
  const auto lower = [&](Id value, std::int64_t found) {
    const std::int64_t joined = join(strides_[value], found);
    return std::exchange(strides_[value], joined) != joined;
  };
  const auto raise = [](std::vector<bool>::reference flag, bool found) {
    const bool changed = found && !flag;
    if (changed) flag = true;
    return changed;
  };
  switch (inst.op) {
    case Op::if_:
      return raise(diverges_[id], !uniform(inst.args[0]));
    case Op::test:
      return raise(diverges_[structure_.parent[id]], !uniform(inst.args[0]));
    case Op::write:
      return lower(inst.args[0], partial_write(id) ? varying : strides_[inst.args[1]]);
    case Op::store:
      return kernel_.memories[inst.memory].space == Space::private_ &&
             raise(varying_memory_[inst.memory], !uniform_operands(inst) || under_divergence(id));
    default:
      return has_value(inst.op) && lower(id, compute(id));
  }
}

std::int64_t Divergence::compute(Id id) const {
  const Inst& inst = function_[id];
  if (across_ == Across::lanes && kernel_.group[0] == 1) return 0;
  switch (inst.op) {
    case Op::argument:
    case Op::atomic:
      return varying;
    case Op::local_id:
    case Op::global_id:
      if (across_ == Across::group) return varying;
      return inst.imm == 0 ? 1 : 0;
    case Op::variable:
    case Op::read:
      return strides_[inst.args[0]];
    case Op::load:
      return uniform_operands(inst) && !varying_memory_[inst.memory] ? 0 : varying;
    case Op::shuffle:
      return uniform(inst.args[0]) || (across_ == Across::lanes && uniform(inst.args[1])) ? 0 : varying;
    case Op::collective: {
      const Collective what = Collective::decode(inst.imm);
      return what.scope == Collective::Scope::group && what.form == Collective::Form::reduce ? 0 : varying;
    }
    default:
      return uniform_operands(inst) ? 0 : arithmetic_stride(inst);
  }
}

std::int64_t Divergence::arithmetic_stride(const Inst& inst) const {
  if (!is_index_type(inst.type) || std::ranges::any_of(inst.args, [&](Id arg) { return strides_[arg] == varying; })) {
    return varying;
  }
  const auto of = [&](std::size_t i) { return strides_[inst.args[i]]; };
  const auto factor = [&](std::size_t i) {
    const Inst& operand = function_[inst.args[i]];
    const std::int64_t value = sign_extend(operand.imm, inst.type);
    return operand.op == Op::constant && value > -largest_stride && value < largest_stride ? value : varying;
  };
  std::int64_t stride = varying;
  if (inst.op == Op::add) stride = of(0) + of(1);
  if (inst.op == Op::sub) stride = of(0) - of(1);
  if (inst.op == Op::neg) stride = -of(0);
  if (inst.op == Op::mul && factor(1) != varying) stride = of(0) * factor(1);
  if (inst.op == Op::shl && factor(1) >= 0 && factor(1) < 20) stride = of(0) * (std::int64_t{1} << factor(1));
  if (inst.op == Op::select && uniform(inst.args[0]) && of(1) == of(2)) stride = of(1);
  if (inst.op == Op::cast) {
    // An unsigned value below zero in a masked lane would not widen to its neighbours' value less one.
    const DType from = function_[inst.args[0]].type;
    if (is_index_type(from) && (is_signed(from) || itemsize(inst.type) <= itemsize(from))) stride = of(0);
  }
  // Where strides cancel, the value is still computed from vectors, so it does not count as uniform.
  return stride != 0 && std::abs(stride) < largest_stride ? stride : varying;
}

}  // namespace weft::ir
