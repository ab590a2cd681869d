#include <algorithm>
#include <map>

#include "ir/divergence.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Id;
using ir::Op;

bool is_position(Op op) { return op >= Op::local_id && op <= Op::subgroup_size; }

class GridBinder {
 public:
  GridBinder(const ir::Kernel& kernel, const Geometry& geometry, Rewriter& rewriter)
      : kernel_(kernel), geometry_(geometry), rewriter_(rewriter), tracer_(rewriter.tracer()), source_(kernel.main) {}

  void run() {
    if (!geometry_.partial[0] && !geometry_.partial[1] && !geometry_.partial[2]) {
      copy_all();
      return;
    }
    const Value active = in_grid();
    if (!ir::any_inst(kernel_, [](const ir::Inst& inst) { return ir::class_of(inst.op) == ir::OpClass::group; })) {
      if_(active, [&] { copy_all(); });
      return;
    }
    clear_local_memory();
    const ir::Divergence divergence(kernel_, source_, ir::Divergence::Across::group);
    for (Id id = 0; id < source_.size(); ++id) copy_guarded(id, tracer_.id_of(active), divergence);
  }

 private:
  Value position(Op op, std::uint64_t axis, DType type) const {
    const std::int64_t size = kernel_.group[axis];
    switch (op) {
      case Op::local_id:
        return size == 1 ? trace::constant(0, type) : trace::emit(op, i32, {}, axis).astype(type);
      case Op::group_id:
        return trace::emit(op, type, {}, axis);
      case Op::global_id:
        return position(Op::group_id, axis, type) * size + position(Op::local_id, axis, type);
      case Op::global_size:
        return trace::emit(Op::number, type, {}, 8 * axis);
      default:
        return trace::constant(op == Op::group_size ? size : kernel_.subgroup, type);
    }
  }

  Value in_grid() const {
    Value active = true;
    for (std::uint64_t axis = 0; axis < 3; ++axis) {
      if (!geometry_.partial[axis]) continue;
      const DType type = geometry_.wide ? i64 : i32;
      const Value left =
          position(Op::global_size, axis, type) - position(Op::group_id, axis, type) * kernel_.group[axis];
      active = active && position(Op::local_id, axis, i32) <
                             (geometry_.wide ? minimum(left, kernel_.group[axis]).astype(i32) : left);
    }
    return active;
  }

  void copy(Id id) {
    const ir::Inst& inst = source_[id];
    if (is_position(inst.op)) {
      rewriter_.set(id, position(inst.op, inst.imm, inst.type));
    } else {
      rewriter_.copy(id);
    }
  }

  void copy_all() {
    for (Id id = 0; id < source_.size(); ++id) copy(id);
  }

  /// What the missing items would have written reads as 0, and not as whatever the last group left.
  void clear_local_memory() const {
    const auto id = [&](std::uint64_t axis) { return position(Op::local_id, axis, i32); };
    const Value item = (id(2) * kernel_.group[1] + id(1)) * kernel_.group[0] + id(0);
    std::vector<bool> cleared(kernel_.memories.size());
    for (const ir::Inst& inst : source_.body) {
      if (inst.op != Op::load && inst.op != Op::atomic) continue;
      const ir::Memory& memory = kernel_.memories[inst.memory];
      if (memory.space != ir::Space::local || cleared[inst.memory]) continue;
      cleared[inst.memory] = true;
      const std::int64_t count = memory.bytes / itemsize(inst.type);
      for_(0, count, kernel_.group_items(), [&](const Value& first) {
        trace::Memory(inst.memory, inst.type).store(first + item, 0, first + item < count);
      });
    }
    if (std::ranges::find(cleared, true) != cleared.end()) trace::group_barrier();
  }

  bool needs_guard(Id id, const ir::Divergence& divergence) const {
    const ir::Inst& inst = source_[id];
    if (inst.op == Op::test) return divergence.under_divergence(id);
    if (inst.op == Op::load) return !divergence.uniform(id) || divergence.under_divergence(id);
    return inst.op == Op::store &&
           (kernel_.memories[inst.memory].space != ir::Space::private_ || !divergence.uniform_memory(inst.memory));
  }

  /// A function might never return from the zeros that a missing item has loaded.
  void guard_call(Id id, Id active) {
    Values results;
    for (const DType type : kernel_.functions[source_[id].imm].results) results.push_back(trace::constant(0, type));
    if_(tracer_.wrap(active), [&] {
      const Id call = tracer_.add(rewriter_.translate(id));
      for (std::size_t i = 0; i < results.size(); ++i) {
        results[i] = tracer_.wrap(tracer_.add({Op::result, results[i].dtype(), {call}, i}));
      }
    });
    for (const Value& result : results) results_[id].push_back(tracer_.id_of(result));
  }

  /// A missing item follows the group's uniform control flow, touches no memory and leaves every other loop at once.
  void copy_guarded(Id id, Id active, const ir::Divergence& divergence) {
    const Op op = source_[id].op;
    if (op == Op::atomic) {
      Value old = trace::constant(0, source_[id].type);
      if_(tracer_.wrap(active), [&] { old = tracer_.wrap(tracer_.add(rewriter_.translate(id))); });
      rewriter_.set(id, old);
      return;
    }
    if (op == Op::call && (!divergence.uniform(id) || divergence.under_divergence(id))) {
      guard_call(id, active);
      return;
    }
    if (op == Op::result && results_.contains(source_[id].args[0])) {
      rewriter_.set(id, results_[source_[id].args[0]][source_[id].imm]);
      return;
    }
    if (op == Op::collective) {
      const ir::Inst& inst = source_[id];
      const Value neutral =
          trace::constant(neutral_element(ir::Collective::decode(inst.imm).combine, inst.type), inst.type);
      const Value operand = where(tracer_.wrap(active), rewriter_[inst.args[0]], neutral);
      rewriter_.set(id, trace::emit(op, inst.type, {operand}, inst.imm));
      return;
    }
    if (!needs_guard(id, divergence)) {
      copy(id);
      return;
    }
    ir::Inst inst = rewriter_.translate(id);
    if (op == Op::test || inst.condition() != ir::no_id) {
      inst.args.back() = tracer_.add({Op::bit_and, boolean, {inst.args.back(), active}});
    } else {
      inst.args.push_back(active);
    }
    rewriter_.set(id, tracer_.add(std::move(inst)));
  }

  const ir::Kernel& kernel_;
  const Geometry& geometry_;
  Rewriter& rewriter_;
  trace::Tracer& tracer_;
  const ir::Function& source_;
  std::map<Id, std::vector<Id>> results_;  // of the guarded calls
};

}  // namespace

ir::Kernel bind_grid(ir::Kernel kernel, const Target& target, const Geometry& geometry) {
  kernel.group = geometry.group;
  // The largest power of two that the target allows and that divides the group's first axis.
  kernel.subgroup = std::min(target.max_subgroup, geometry.group[0] & -geometry.group[0]);
  return rewrite_main(kernel, [&](Rewriter& rewriter) { GridBinder(kernel, geometry, rewriter).run(); });
}

}  // namespace weft::passes
