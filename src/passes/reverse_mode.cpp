// Reverse mode. Each value that depends on a track gets an adjoint, and each such private array a shadow.
//
// Nothing is kept on a tape. The values of a block are still in scope when its reverse begins, and a block within it is
// run again from a snapshot of what it read on entry. A loop's rounds come from a stack of checkpoints, each of which
// lies halfway from the one before to the round that is wanted.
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
using trace::Memory;

/// Enough for 2^31 rounds.
constexpr std::int64_t most_checkpoints = 33;

bool is_access(const ir::Inst& inst) { return ir::class_of(inst.op) == ir::OpClass::memory; }
bool is_write(const ir::Inst& inst) { return inst.op == Op::store || inst.op == Op::atomic; }

/// What operand `i` of a pure instruction gains from the adjoint `g` of its result `y`.
Value transposed(const ir::Inst& inst, const Value& y, const Values& x, std::size_t i, const Value& g) {
  const auto zero = [&] { return trace::constant(0, g.dtype()); };
  if (inst.op == Op::cast) return g.astype(x[0].dtype());
  if (inst.op == Op::real) return make_complex(g, zero());
  if (inst.op == Op::imag) return make_complex(zero(), g);
  if (inst.op == Op::complex) return i == 0 ? real(g) : imag(g);
  // The others multiply a tangent by one number, so the forward rule serves.
  std::array<Tangent, 3> dx;
  dx[i].emplace(is_complex(inst.type) ? conj(g) : g);
  const Value product = derivative(inst, y, x, dx);
  return is_complex(inst.type) ? conj(product) : product;
}

/// The variable that a write sets, the loop that a test ends, or else the instruction itself.
Id decided_by(const ir::Inst& inst, Id id, const ir::Structure& structure) {
  return inst.op == Op::write ? inst.args[0] : inst.op == Op::test ? structure.parent[id] : id;
}

/// What in a range depends on its tracks.
class Activity {
 public:
  Activity(const ir::Kernel& kernel, const ir::Structure& structure, Id first, Id end) {
    const ir::Function& source = kernel.main;
    const auto is_private = [&](const ir::Inst& inst) {
      return kernel.memories[inst.memory].space == ir::Space::private_;
    };
    const trace::Tracer& tracer = trace::Tracer::current();
    std::set<std::uint32_t> loaded;
    std::set<Id> unrepeatable;  // what depends on an atomic, which is not run again
    for (std::size_t found = ~std::size_t{0};
         std::exchange(found, size() + unrepeatable.size()) != size() + unrepeatable.size();) {
      for (Id id = first; id < end; ++id) {
        const ir::Inst& inst = source[id];
        const auto is_among = [&](const std::set<Id>& ids) {
          return std::ranges::any_of(inst.args, [&](Id arg) { return ids.contains(arg); });
        };
        if (ir::class_of(inst.op) == ir::OpClass::group)
          tracer.fail<ValueError>("vjp: the function may not use a barrier or work with other items");
        if (inst.op == Op::load) loaded.insert(inst.memory);
        if (is_write(inst)) written.insert(inst.memory);
        if (inst.op == Op::atomic || is_among(unrepeatable) || unrepeatable.contains(structure.parent[id]))
          unrepeatable.insert({id, decided_by(inst, id, structure)});

        if (inst.op == Op::write && moving.contains(inst.args[1])) moving.insert(inst.args[0]);
        if (inst.op == Op::store && moving.contains(inst.args[1]) && is_private(inst))
          shadowed.emplace(inst.memory, inst.type);
        const bool flows = is_access(inst) ? shadowed.contains(inst.memory) : inst.op == Op::track || is_among(moving);
        if (flows && has_derivative(inst) && inst.op != Op::prefetch) moving.insert(id);
      }
    }
    for (const std::uint32_t memory : written) {
      if (kernel.memories[memory].space != ir::Space::private_ && loaded.contains(memory))
        tracer.fail<ValueError>(
            "vjp: the function reads an argument or a local array that it writes; use a private array");
    }
    if (std::ranges::any_of(unrepeatable, [&](Id id) { return moving.contains(id); }))
      tracer.fail<ValueError>("vjp: a derivative cannot depend on the result of an atomic");
  }

  /// Values and variables, and the writes and stores to those that move.
  std::set<Id> moving;
  std::map<std::uint32_t, DType> shadowed;
  std::set<std::uint32_t> written;

 private:
  std::size_t size() const { return moving.size() + shadowed.size(); }
};

class Reverser {
 public:
  Reverser(const ir::Kernel& kernel, Rewriter& rewriter, Id first, Id pull)
      : kernel_(kernel),
        source_(kernel.main),
        structure_(source_),
        rewriter_(rewriter),
        tracer_(rewriter.tracer()),
        first_(first),
        pull_(pull),
        activity_(kernel, structure_, first, pull) {}

  std::vector<Id> run() {
    forward(first_, pull_);
    is_repeat_ = true;
    for (const auto& [memory, type] : activity_.shadowed) {
      const Memory& shadow = shadows_.emplace(memory, Memory::private_(length(memory, type), type)).first->second;
      for_(0, length(memory, type), [&](const Value& i) { shadow.store(i, 0); });
    }
    for (const Id id : activity_.moving) {
      if (id < first_) declare_adjoint(id);  // a variable that the function has captured
    }
    declare_adjoints(first_, pull_);
    const ir::Inst& pull = source_[pull_];
    for (std::size_t i = pull.imm; i < pull.args.size(); i += 2) add(pull.args[i], rewriter_[pull.args[i + 1]]);
    backward(first_, pull_);
    std::vector<Id> gradients;
    for (std::size_t i = 0; i < pull.imm; ++i) {
      const Id track = pull.args[i];
      gradients.push_back(tracer_.id_of(moves(track) ? adjoints_.at(track).sum : zero(source_[track].type)));
    }
    return gradients;
  }

 private:
  struct Adjoint {
    Value sum;
    std::uint32_t block;
    bool is_zero;
    /// It has come through a select, and may be 0 just where a slope is not finite.
    bool is_selected = false;
  };

  /// What a block read on entry. A loop also has the number of its rounds, of which the last may end early.
  struct Snapshot {
    std::map<Id, Id> variables;
    std::map<std::uint32_t, Memory> memories;
    Id rounds = no_id;
  };

  static Value zero(DType type) { return trace::constant(0, type); }
  bool moves(Id id) const { return activity_.moving.contains(id); }
  bool opens(Id id) const { return source_[id].op == Op::if_ || source_[id].op == Op::loop; }
  Id next(Id id) const { return (opens(id) ? structure_.end[id] : id) + 1; }
  std::int64_t length(std::uint32_t memory, DType type) const {
    return kernel_.memories[memory].bytes / itemsize(type);
  }
  std::uint32_t working(std::uint32_t memory) const { return copies_.contains(memory) ? copies_.at(memory) : memory; }
  Id read(Id variable) { return tracer_.add({Op::read, tracer_.type_of(variable), {variable}}); }
  void write(Id variable, const Value& value) {
    tracer_.add({Op::write, value.dtype(), {variable, tracer_.id_of(value)}});
  }

  bool holds_moving(Id block) const {
    const auto found = activity_.moving.lower_bound(block);
    return found != activity_.moving.end() && *found < next(block);
  }

  static void copy_elements(const Memory& to, const Value& to_start, const Memory& from, const Value& from_start,
                            std::int64_t count) {
    for_(0, count, [&](const Value& i) { to.store(to_start + i, from.load(from_start + i)); });
  }

  /// What others can see is written only once.
  void copy(Id id) {
    ir::Inst inst = rewriter_.translate(id);
    if (inst.op == Op::track) return rewriter_.set(id, inst.args[0]);
    if (is_write(inst) && is_repeat_ && kernel_.memories[inst.memory].space != ir::Space::private_)
      return rewriter_.set(id, zero(inst.type));
    if (is_access(inst)) inst.memory = working(inst.memory);
    rewriter_.set(id, tracer_.add(std::move(inst)));
  }

  Snapshot snapshot_for(Id block) {
    Snapshot made;
    for (Id id = block; id < next(block); ++id) {
      const ir::Inst& inst = source_[id];
      if ((inst.op == Op::read || inst.op == Op::write) && inst.args[0] < block &&
          !made.variables.contains(inst.args[0]))
        made.variables[inst.args[0]] = read(rewriter_.id(inst.args[0]));
      if (!is_access(inst) || kernel_.memories[inst.memory].space != ir::Space::private_ ||
          !activity_.written.contains(inst.memory) || made.memories.contains(inst.memory)) {
        continue;
      }
      const std::int64_t count = length(inst.memory, inst.type);
      const Memory& kept = made.memories.emplace(inst.memory, Memory::private_(count, inst.type)).first->second;
      copy_elements(kept, 0, Memory(working(inst.memory), inst.type), 0, count);
    }
    if (source_[block].op == Op::loop) made.rounds = tracer_.add({Op::variable, i32, {tracer_.id_of(zero(i32))}});
    return made;
  }

  /// Copies whole statements, and takes the snapshots that their reverse will need.
  void forward(Id begin, Id end) {
    for (Id statement = begin; statement < end; statement = next(statement)) {
      Id rounds = no_id;
      if (opens(statement) && holds_moving(statement))
        rounds = snapshots_.insert_or_assign(statement, snapshot_for(statement)).first->second.rounds;
      copy(statement);
      if (rounds != no_id) write(rounds, tracer_.wrap(read(rounds)) + 1);
      for (Id id = statement + 1; id < next(statement); ++id) copy(id);
    }
  }

  void declare_adjoint(Id id) {
    adjoints_.erase(id);
    adjoints_.emplace(id, Adjoint{zero(source_[id].type), tracer_.scope(), source_[id].op != Op::variable});
  }

  void declare_adjoints(Id begin, Id end) {
    for (Id id = begin; id < end; id = next(id)) {
      if (moves(id) && ir::has_value(source_[id].op)) declare_adjoint(id);
    }
  }

  void add(Id id, const Value& term, bool is_selected = false) {
    if (!moves(id)) return;
    Adjoint& adjoint = adjoints_.at(id);
    adjoint.sum = adjoint.is_zero && adjoint.block == tracer_.scope() ? term : adjoint.sum + term;
    adjoint.is_zero = false;
    adjoint.is_selected = adjoint.is_selected || is_selected;
  }

  /// Runs the statements and then their reverse. What follows a loop's test is a block of its own.
  void reverse(Id begin, Id end) {
    Id test = begin;
    while (test < end && source_[test].op != Op::test) test = next(test);
    forward(begin, test);
    declare_adjoints(begin, test);
    if (test < end) if_(rewriter_[source_[test].args[0]], [&] { reverse(test + 1, end); });
    backward(begin, test);
  }

  void backward(Id begin, Id end) {
    std::vector<Id> statements;
    for (Id id = begin; id < end; id = next(id)) statements.push_back(id);
    for (auto each = statements.rbegin(); each != statements.rend(); ++each) {
      if (opens(*each) && holds_moving(*each)) reverse_block(*each);
      if (moves(*each)) reverse_instruction(*each);
    }
  }

  void reverse_instruction(Id id) {
    const ir::Inst& inst = source_[id];
    const auto in_shadow = [&] {
      const Value condition = inst.condition() != no_id ? rewriter_[inst.condition()] : Value(true);
      return std::tuple(shadows_.at(inst.memory), rewriter_[inst.args[0]], condition);
    };
    if (inst.op == Op::write) {
      add(inst.args[1], adjoints_.at(inst.args[0]).sum, true);
      adjoints_.at(inst.args[0]).sum = zero(inst.type);
      return;
    }
    if (inst.op == Op::store) {
      const auto [shadow, index, condition] = in_shadow();
      add(inst.args[1], shadow.load(index, condition), true);
      shadow.store(index, 0, condition);
      return;
    }
    const Adjoint& adjoint = adjoints_.at(id);
    if (adjoint.is_zero || inst.op == Op::track) return;
    const Value g = adjoint.sum;
    if (inst.op == Op::load) {
      const auto [shadow, index, condition] = in_shadow();
      shadow.store(index, shadow.load(index, condition) + g, condition);
      return;
    }
    if (!ir::is_pure(inst.op)) return add(inst.args[0], g, true);  // a variable, or a read of one
    Values x;
    for (const Id arg : inst.args) x.push_back(rewriter_[arg]);
    const bool has_slope = inst.op == Op::mul || inst.op == Op::div || inst.op == Op::fma;  // functions guard their own
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!moves(inst.args[i])) continue;
      const Value term = transposed(inst, rewriter_[id], x, i, g);
      add(inst.args[i], adjoint.is_selected && has_slope ? where(g == 0, g, term) : term,
          adjoint.is_selected || inst.op == Op::select);
    }
  }

  /// It runs again in variables and memories of its own.
  void reverse_block(Id block) {
    const Snapshot snapshot = snapshots_.at(block);
    const std::map<std::uint32_t, std::uint32_t> outer_copies = copies_;
    std::map<Id, Id> outer_variables;
    for (const auto& [variable, value] : snapshot.variables) {
      outer_variables[variable] = rewriter_.id(variable);
      rewriter_.set(variable, tracer_.add({Op::variable, source_[variable].type, {value}}));
    }
    for (const auto& [memory, kept] : snapshot.memories) copies_[memory] = kept.id();

    const Id end = structure_.end[block], otherwise = structure_.otherwise[block];
    if (source_[block].op == Op::loop) {
      reverse_loop(block, snapshot);
    } else if (otherwise == no_id) {
      if_(rewriter_[source_[block].args[0]], [&] { reverse(block + 1, end); });
    } else {
      if_(
          rewriter_[source_[block].args[0]], [&] { reverse(block + 1, otherwise); },
          [&] { reverse(otherwise + 1, end); });
    }

    for (const auto& [variable, outer] : outer_variables) rewriter_.set(variable, outer);
    copies_ = outer_copies;
  }

  /// For each variable and private memory that a loop changes, its values at the checkpoints.
  struct Stack {
    std::map<Id, Memory> variables;
    std::map<std::uint32_t, Memory> memories;
    Memory rounds = Memory::private_(most_checkpoints, i32);
  };

  Stack stack_for(Id loop, const Snapshot& snapshot) const {
    Stack stack;
    for (Id id = loop; id < next(loop); ++id) {
      const ir::Inst& inst = source_[id];
      if (inst.op == Op::write && inst.args[0] < loop && !stack.variables.contains(inst.args[0]))
        stack.variables.emplace(inst.args[0], Memory::private_(most_checkpoints, inst.type));
      if (inst.op == Op::store && snapshot.memories.contains(inst.memory) && !stack.memories.contains(inst.memory))
        stack.memories.emplace(inst.memory,
                               Memory::private_(most_checkpoints * length(inst.memory, inst.type), inst.type));
    }
    return stack;
  }

  void reverse_loop(Id loop, const Snapshot& snapshot) {
    const Stack stack = stack_for(loop, snapshot);
    Value top = zero(i32), wanted = tracer_.wrap(read(snapshot.rounds)) - 1;
    const auto push = [&](const Value& round) {
      stack.rounds.store(top, round);
      for (const auto& [variable, kept] : stack.variables) kept.store(top, tracer_.wrap(read(rewriter_.id(variable))));
      for (const auto& [memory, kept] : stack.memories) {
        const std::int64_t count = length(memory, kept.dtype());
        copy_elements(kept, top * count, snapshot.memories.at(memory), 0, count);
      }
    };
    const auto restore = [&] {
      for (const auto& [variable, kept] : stack.variables) write(rewriter_.id(variable), kept.load(top));
      for (const auto& [memory, kept] : stack.memories) {
        const std::int64_t count = length(memory, kept.dtype());
        copy_elements(snapshot.memories.at(memory), 0, kept, top * count, count);
      }
    };
    const auto whole_round = [&](const Value& /*round*/) {
      for (Id id = loop + 1; id < structure_.end[loop]; ++id) {
        if (source_[id].op != Op::test || structure_.parent[id] != loop) copy(id);
      }
    };
    push(zero(i32));
    while_([&] { return wanted >= 0; },
           [&] {
             restore();
             Value round = stack.rounds.load(top);
             while_([&] { return round < wanted; },
                    [&] {
                      const Value halfway = wanted - ((wanted - round) >> 1);
                      for_(round, halfway, whole_round);
                      round = halfway;
                      top += 1;
                      push(round);
                    });
             reverse(loop + 1, structure_.end[loop]);
             top -= 1;
             wanted -= 1;
           });
  }

  const ir::Kernel& kernel_;
  const ir::Function& source_;
  ir::Structure structure_;
  Rewriter& rewriter_;
  trace::Tracer& tracer_;
  Id first_, pull_;
  Activity activity_;
  bool is_repeat_ = false;
  std::map<Id, Adjoint> adjoints_;
  std::map<Id, Snapshot> snapshots_;
  std::map<std::uint32_t, Memory> shadows_;
  std::map<std::uint32_t, std::uint32_t>
      copies_;  // the memories that stand for private ones in a block that runs again
};

}  // namespace

std::vector<Id> write_reverse(const ir::Kernel& kernel, Rewriter& rewriter, Id first, Id pull) {
  return Reverser(kernel, rewriter, first, pull).run();
}

}  // namespace weft::passes
