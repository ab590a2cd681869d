// Positions, shuffles and collectives.
#include <weft/group.hpp>

#include "trace/tracer.hpp"

namespace weft {
namespace {

using detail::SourceLine;
using detail::Tracer;
using ir::Op;
using Scope = ir::Collective::Scope;
using Form = ir::Collective::Form;

Value position(Op op, int axis, DType type, const SourceLine& where) {
  Tracer& tracer = Tracer::current();
  const std::string_view name = ir::info(op).name;
  if (axis < 0 || axis > 2) tracer.fail<IndexError>(name, ": a grid has the axes 0, 1 and 2, not ", axis);
  if (type != i32 && type != i64)
    tracer.fail<TypeError>(name, ": gives i32 or i64, not ", type, "; convert with astype");
  tracer.note_origin(type, where);
  return trace::position(op, axis, type);
}

Value collective(const Value& x, Scope scope, Form form, Combine how) {
  const Value operand = trace::typed(x);
  const DType type = operand.dtype();
  const bool orders = how == Combine::min || how == Combine::max;
  if (how > Combine::max) Tracer::current().fail<ValueError>("there is no Combine with the value ", int(how));
  if (orders && is_complex(type)) Tracer::current().fail<TypeError>("Combine::min and Combine::max do not take ", type);
  const DType working = type == boolean ? u32 : accumulator_type(type);
  const ir::Collective what{scope, form, static_cast<ir::Collective::Operator>(how)};
  const Value result = trace::emit(Op::collective, working, {operand.astype(working)}, what.encode());
  return result.astype(type == boolean && how == Combine::sum ? i32 : type);
}

Value shuffle_within(const Value& x, const Value& lane) {
  return shuffle(x, where(lane >= 0 && lane < subgroup_size(), lane, subgroup_lane()));
}

}  // namespace

Value global_id(int axis, DType type, SourceLine where) { return position(Op::global_id, axis, type, where); }
Value local_id(int axis, DType type, SourceLine where) { return position(Op::local_id, axis, type, where); }
Value group_id(int axis, DType type, SourceLine where) { return position(Op::group_id, axis, type, where); }
Value global_size(int axis, DType type, SourceLine where) { return position(Op::global_size, axis, type, where); }
Value group_size(int axis, DType type, SourceLine where) { return position(Op::group_size, axis, type, where); }

Value group_count(int axis, DType type, SourceLine where) {
  return trace::unguarded_quotient(global_size(axis, type, where) - 1, group_size(axis, type, where)) + 1;
}

Value subgroup_size() { return trace::position(Op::subgroup_size); }
Value subgroup_lane() { return local_id() & (subgroup_size() - 1); }

void barrier() { trace::group_barrier(); }

Value shuffle(const Value& x, const Value& lane) {
  if (!is_integer(lane.dtype())) Tracer::current().fail<TypeError>("shuffle: a lane is an integer, not ", lane.dtype());
  return trace::shuffle(trace::typed(x), lane.astype(i32) & (subgroup_size() - 1));
}

Value shuffle_xor(const Value& x, const Value& mask) { return shuffle(x, subgroup_lane() ^ mask); }
Value shuffle_up(const Value& x, const Value& distance) { return shuffle_within(x, subgroup_lane() - distance); }
Value shuffle_down(const Value& x, const Value& distance) { return shuffle_within(x, subgroup_lane() + distance); }

Value group_reduce(const Value& x, Combine how) { return collective(x, Scope::group, Form::reduce, how); }
Value subgroup_reduce(const Value& x, Combine how) { return collective(x, Scope::subgroup, Form::reduce, how); }
Value group_inclusive_scan(const Value& x, Combine how) {
  return collective(x, Scope::group, Form::inclusive_scan, how);
}
Value group_exclusive_scan(const Value& x, Combine how) {
  return collective(x, Scope::group, Form::exclusive_scan, how);
}
Value subgroup_inclusive_scan(const Value& x, Combine how) {
  return collective(x, Scope::subgroup, Form::inclusive_scan, how);
}
Value subgroup_exclusive_scan(const Value& x, Combine how) {
  return collective(x, Scope::subgroup, Form::exclusive_scan, how);
}

}  // namespace weft
