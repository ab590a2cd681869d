#include "trace/trace.hpp"

#include <algorithm>

#include "base/float_mode.hpp"
#include "trace/tracer.hpp"

namespace weft::trace {
namespace {

using ir::Id;
using ir::Op;

Memory add_memory(const ir::Memory& memory, DType type) {
  Tracer& tracer = Tracer::current();
  tracer.require_kernel("an array");
  std::vector<ir::Memory>& memories = tracer.context().kernel.memories;
  auto found = std::ranges::find_if(memories, [&](const ir::Memory& each) {
    return memory.space == ir::Space::global && each.space == memory.space && each.slot == memory.slot;
  });
  if (found == memories.end()) found = memories.insert(found, memory);
  return {static_cast<std::uint32_t>(found - memories.begin()), type};
}

Value access(const Memory& memory, Op op, const Value& index, std::initializer_list<Value> values,
             const Value& condition, std::uint64_t imm) {
  Tracer& tracer = Tracer::current();
  tracer.require_kernel("an array");
  const DType given = index.dtype();
  ir::Inst inst{op, memory.dtype(), {tracer.as(index, itemsize(given) == 8 ? i64 : i32)}, imm, memory.id()};
  for (const Value& value : values) inst.args.push_back(tracer.as(value, memory.dtype()));
  const detail::Term term = tracer.read(condition);
  const bool always = term.state == detail::Term::State::literal && term.literal.detail_parts().real != 0;
  if (!always) inst.args.push_back(tracer.as(term, boolean, true));
  return tracer.wrap(tracer.add(std::move(inst)));
}

}  // namespace

Traced trace_kernel(std::string name, FunctionRef<void()> body, std::uint64_t weak_offset) {
  const DefaultFloatMode mode;  // in which literals are folded
  detail::KernelContext context;
  context.kernel.name = name;
  context.weak_offset = weak_offset;
  Tracer tracer(context, std::move(name), true);
  trace_body(tracer, body);
  context.kernel.main = tracer.finish({});
  ir::verify(context.kernel);
  return {std::move(context.kernel), std::move(context.weak_numbers)};
}

Value emit(Op op, DType type, std::initializer_list<Value> operands, std::uint64_t imm) {
  Tracer& tracer = Tracer::current();
  const bool positional = ir::class_of(op) == ir::OpClass::source && op != Op::constant && op != Op::argument;
  if (positional || ir::class_of(op) == ir::OpClass::group) tracer.require_kernel(ir::info(op).name);
  ir::Inst inst{op, type, {}, imm};
  for (const Value& operand : operands) inst.args.push_back(tracer.id_of(operand));
  return tracer.wrap(tracer.add(std::move(inst)));
}

Value constant_bits(Bits bits, DType type) { return emit(Op::constant, type, {}, bits); }

Value constant(Scalar number, DType type) {
  const std::array<Bits, 2> parts = encode(number, type);
  if (!is_complex(type)) return constant_bits(parts[0], type);
  return emit(Op::complex, type, {constant_bits(parts[0], real_type(type)), constant_bits(parts[1], real_type(type))});
}

Value typed(const Value& x) {
  Tracer& tracer = Tracer::current();
  return tracer.wrap(tracer.id_of(x));
}

Value weak_argument(std::size_t index, DType default_type) {
  Tracer& tracer = Tracer::current();
  return tracer.wrap(tracer.weak().argument(index, default_type));
}

Value unguarded_quotient(const Value& x, const Value& divisor) {
  return emit(Op::div, x.dtype(), {x, divisor.astype(x.dtype())});
}

Value unguarded_remainder(const Value& x, const Value& divisor) {
  return emit(Op::rem, x.dtype(), {x, divisor.astype(x.dtype())});
}

Memory Memory::buffer(std::uint32_t slot, DType type) { return add_memory({ir::Space::global, 0, slot}, type); }

Memory Memory::local(std::int64_t count, DType type) {
  return add_memory({ir::Space::local, count * itemsize(type), 0}, type);
}

Memory Memory::private_(std::int64_t count, DType type) {
  return add_memory({ir::Space::private_, count * itemsize(type), 0}, type);
}

Value Memory::load(const Value& index, const Value& condition) const {
  return access(*this, Op::load, index, {}, condition, 0);
}

void Memory::store(const Value& index, const Value& value, const Value& condition, ir::StoreHint hint) const {
  access(*this, Op::store, index, {value}, condition, static_cast<std::uint64_t>(hint));
}

Value Memory::atomic(ir::Atomic operation, const Value& index, const Value& value) const {
  return access(*this, Op::atomic, index, {value}, true, static_cast<std::uint64_t>(operation));
}

Value Memory::compare_exchange(const Value& index, const Value& expected, const Value& desired) const {
  return access(*this, Op::atomic, index, {desired, expected}, true,
                static_cast<std::uint64_t>(ir::Atomic::compare_exchange));
}

void Memory::prefetch(const Value& index, int cache_level) const {
  access(*this, Op::prefetch, index, {}, true, static_cast<std::uint64_t>(cache_level));
}

}  // namespace weft::trace
