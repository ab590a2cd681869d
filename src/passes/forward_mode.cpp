// Forward mode. Each value that depends on a seed gets a tangent, and each such variable or private array a shadow.
#include <algorithm>
#include <map>
#include <set>

#include "passes/derivatives.hpp"
#include "passes/modes.hpp"

namespace weft::passes {
namespace {

using ir::Id;
using ir::no_id;
using ir::Op;

bool is_zero(const ir::Function& function, Id id) {
  const ir::Inst& inst = function[id];
  if (inst.op == Op::complex) return is_zero(function, inst.args[0]) && is_zero(function, inst.args[1]);
  return inst.op == Op::constant && inst.imm == 0;
}

/// Copies the instructions from `first` up to `last` of one function, with their tangents.
class Differentiator {
 public:
  Differentiator(const ir::Kernel& kernel, Rewriter& rewriter, Id first, Id last)
      : kernel_(kernel),
        rewriter_(rewriter),
        tracer_(rewriter.tracer()),
        source_(rewriter.source()),
        first_(first),
        last_(last) {}

  /// Gives a function's argument its tangent.
  void move_with(Id argument, Id tangent) {
    moving_.insert(argument);
    tangents_[argument] = tangent;
  }

  void run() {
    while (spread()) {
    }
    // What was assigned before counts as constant, in every round of a loop around.
    for (const Id id : moving_) {
      if (id < first_) declare_shadow(id, zero(source_[id].type));
    }
    for (auto& [memory, shadow] : shadows_) {
      const std::int64_t count = kernel_.memories[memory].bytes / itemsize(shadow.dtype());
      const trace::Memory& fresh = shadow = trace::Memory::private_(count, shadow.dtype());
      for_(0, count, [&](const Value& i) { fresh.store(i, 0); });
    }
    for (Id id = first_; id < last_; ++id) copy(id);
  }

  Id tangent(Id id) { return moves(id) ? tangents_.at(id) : zero(source_[id].type); }

 private:
  bool moves(Id id) const { return moving_.contains(id); }
  Id zero(DType type) { return tracer_.id_of(trace::constant(0, type)); }
  bool any_operand_moves(const ir::Inst& inst) const {
    return std::ranges::any_of(inst.args, [&](Id arg) { return moves(arg); });
  }

  bool result_moves(const ir::Inst& inst) const {
    if (inst.op == Op::seed) return !is_zero(source_, inst.args[1]);
    if (inst.op == Op::tangent || !ir::has_value(inst.op)) return false;
    if (inst.op == Op::load || inst.op == Op::atomic) {
      if (shared_.contains(inst.memory) && inst.op == Op::load) {
        tracer_.fail<ValueError>(
            "jvp: a derivative cannot pass through a local array or an argument; use a private array");
      }
      return shadows_.contains(inst.memory);
    }
    return any_operand_moves(inst) && (inst.op == Op::call || has_derivative(inst));
  }

  /// One walk that finds more of what moves. A loop may carry it backwards, so there can be several.
  bool spread() {
    const auto found = [&] { return moving_.size() + shadows_.size() + shared_.size(); };
    const std::size_t before = found();
    for (Id id = first_; id < last_; ++id) {
      const ir::Inst& inst = source_[id];
      if (result_moves(inst)) moving_.insert(id);
      if (inst.op == Op::write && moves(inst.args[1])) moving_.insert(inst.args[0]);
      if ((inst.op != Op::store && inst.op != Op::atomic) || !moves(inst.args[1])) continue;
      if (kernel_.memories[inst.memory].space == ir::Space::private_) {
        shadows_.try_emplace(inst.memory, inst.memory, inst.type);
      } else {
        shared_.insert(inst.memory);
      }
    }
    return found() != before;
  }

  void declare_shadow(Id variable, Id value) {
    tangents_[variable] = tracer_.add({Op::variable, source_[variable].type, {value}});
  }

  void copy(Id id) {
    const ir::Inst& inst = source_[id];
    if (inst.op == Op::seed) {
      rewriter_.set(id, rewriter_.id(inst.args[0]));
      tangents_[id] = rewriter_.id(inst.args[1]);
    } else if (inst.op == Op::tangent) {
      rewriter_.set(id, tangent(inst.args[0]));
    } else if (inst.op == Op::call && moves(id)) {
      call(id);
    } else if (inst.op == Op::result && moves(inst.args[0])) {
      const std::vector<Id>& results = results_.at(inst.args[0]);
      rewriter_.set(id, results[inst.imm]);
      tangents_[id] = results[results.size() / 2 + inst.imm];
    } else if (inst.op != Op::argument) {
      rewriter_.copy(id);
      const bool updates_shadow =
          (inst.op == Op::write && moves(inst.args[0])) || (inst.op == Op::store && shadows_.contains(inst.memory));
      if (moves(id) || updates_shadow) add_tangent(id);
    } else if (rewriter_.id(id) == no_id) {
      rewriter_.copy(id);
    }
  }

  void add_tangent(Id id) {
    const ir::Inst& inst = source_[id];
    if (ir::is_pure(inst.op)) {
      Values x;
      std::array<Tangent, 3> dx;
      for (const Id arg : inst.args) {
        if (moves(arg)) dx[x.size()].emplace(tracer_.wrap(tangent(arg)));
        x.push_back(rewriter_[arg]);
      }
      tangents_[id] = tracer_.id_of(derivative(inst, rewriter_[id], x, dx));
      return;
    }
    if (inst.op == Op::collective && ir::Collective::decode(inst.imm).combine != ir::Collective::Operator::sum) {
      tracer_.fail<ValueError>("jvp: of the reductions and scans over a group, only sums have a derivative");
    }
    // All the rest are linear: the same instruction serves, on tangents.
    ir::Inst linear = rewriter_.translate(id);
    if (ir::class_of(inst.op) == ir::OpClass::memory) {
      linear.memory = shadows_.at(inst.memory).id();
    } else {
      linear.args[0] = tangent(inst.args[0]);
    }
    if (inst.op == Op::write || inst.op == Op::store) linear.args[1] = tangent(inst.args[1]);
    tangents_[id] = tracer_.add(std::move(linear));
  }

  /// Calls a function that takes the arguments and the tangents of those that move, and gives results and tangents.
  void call(Id id) {
    const ir::Inst& inst = source_[id];
    const ir::Function& callee = kernel_.functions[inst.imm];
    Values arguments;
    for (const Id arg : inst.args) arguments.push_back(rewriter_[arg]);
    std::string name = cat("jvp", inst.imm, '_');
    std::vector<std::size_t> tangent_at;
    for (const Id arg : inst.args) {
      name += moves(arg) ? 'x' : 'o';
      tangent_at.push_back(moves(arg) ? arguments.size() : 0);
      if (moves(arg)) arguments.push_back(tracer_.wrap(tangent(arg)));
    }
    const Values results = trace::call(name, arguments, [&](const Values& given) {
      trace::Tracer& tracer = trace::Tracer::current();
      Rewriter rewriter(callee, tracer, rewriter_.functions());
      Differentiator inner(kernel_, rewriter, 0, callee.size() - 1);
      for (Id each = 0; each < callee.size(); ++each) {
        if (callee[each].op != Op::argument) continue;
        rewriter.set(each, given[callee[each].imm]);
        if (const std::size_t at = tangent_at[callee[each].imm]; at != 0)
          inner.move_with(each, tracer.id_of(given[at]));
      }
      inner.run();
      Values out;
      for (const Id result : callee.body.back().args) out.push_back(rewriter[result]);
      for (const Id result : callee.body.back().args) out.push_back(tracer.wrap(inner.tangent(result)));
      return out;
    });
    for (const Value& result : results) results_[id].push_back(tracer_.id_of(result));
  }

  const ir::Kernel& kernel_;
  Rewriter& rewriter_;
  trace::Tracer& tracer_;
  const ir::Function& source_;
  Id first_;
  Id last_;
  std::set<Id> moving_;
  std::map<Id, Id> tangents_;
  std::map<Id, std::vector<Id>> results_;
  std::map<std::uint32_t, trace::Memory> shadows_;
  std::set<std::uint32_t> shared_;  // other memories that are given moving values
};

}  // namespace

void write_forward(const ir::Kernel& kernel, Rewriter& rewriter, Id first, Id last) {
  Differentiator(kernel, rewriter, first, last).run();
}

}  // namespace weft::passes
