#include "backends/reference/interpreter.hpp"

#include <algorithm>
#include <cstring>

#include "backends/reference/costs.hpp"
#include "base/text.hpp"
#include "ir/evaluate.hpp"

namespace weft::backends {
namespace {

using ir::Id;
using ir::no_id;
using ir::Op;
using Step = Interpreter::Step;

/// What local and private memory hold at first: no useful number, so that reading it too early shows.
constexpr std::byte junk{0xFF};

Id jump_target(const ir::Function& function, const ir::Structure& structure, Id id) {
  const Id parent = structure.parent[id];
  switch (function[id].op) {
    case Op::if_:
      return structure.otherwise[id] != no_id ? structure.otherwise[id] : structure.end[id];
    case Op::else_:
      return structure.end[id];
    case Op::test:
      return structure.end[parent];
    case Op::end:
      return function[parent].op == Op::loop ? parent : id;
    default:
      return id;
  }
}

std::vector<Step> prepare(const ir::Function& function) {
  const ir::Structure structure(function);
  std::vector<Step> steps;
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Inst& inst = function[id];
    Step step{inst.op,     inst.type, inst.type, {}, inst.condition(), jump_target(function, structure, id),
              inst.memory, inst.imm};
    std::copy_n(inst.args.begin(), std::min<std::size_t>(inst.args.size(), 3), step.args.begin());
    if (!inst.args.empty()) step.operand_type = function[inst.args[0]].type;
    steps.push_back(step);
  }
  return steps;
}

Bits atomic_result(const Step& step, Bits old, Bits value, Bits expected) {
  const auto less = [&](Bits a, Bits b) { return ir::evaluate(Op::lt, boolean, step.type, a, b, 0) != 0; };
  switch (static_cast<ir::Atomic>(step.imm)) {
    case ir::Atomic::add:
      return ir::evaluate(Op::add, step.type, step.type, old, value, 0);
    case ir::Atomic::min:
      return less(value, old) ? value : old;
    case ir::Atomic::max:
      return less(old, value) ? value : old;
    case ir::Atomic::compare_exchange:
      return old == expected ? value : old;
    default:
      return value;
  }
}

}  // namespace

/// The state of one group. It is used for each group of a launch in turn.
class Interpreter::Group {
 public:
  Group(const Interpreter& program, const runtime::Arguments& arguments)
      : program_(program), kernel_(program.kernel_), arguments_(arguments), storage_(kernel_.memories.size()) {
    // Items that never wait for each other can all use the same registers.
    const bool meets =
        ir::any_inst(kernel_, [](const ir::Inst& inst) { return ir::class_of(inst.op) == ir::OpClass::group; });
    items_.resize(static_cast<std::size_t>(kernel_.group_items()));
    registers_.resize((meets ? items_.size() : 1) * kernel_.main.size());
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const auto index = static_cast<std::int64_t>(i);
      const ir::GroupShape& size = kernel_.group;
      items_[i] = {{index % size[0], index / size[0] % size[1], index / size[0] / size[1]},
                   i,
                   0,
                   registers_.data() + (meets ? i * kernel_.main.size() : 0)};
    }
    for (std::size_t i = 0; i < storage_.size(); ++i) {
      const ir::Memory& memory = kernel_.memories[i];
      storage_[i].resize(static_cast<std::size_t>(memory.bytes) *
                         (memory.space == ir::Space::private_ ? items_.size() : 1));
    }
    for (const ir::Function& function : kernel_.functions) frames_.emplace_back(function.size());
  }

  void run(const std::array<std::int64_t, 3>& group_id) {
    id_ = group_id;
    for (std::vector<std::byte>& bytes : storage_) std::ranges::fill(bytes, junk);
    for (Item& item : items_) item.next = 0;
    for (;;) {
      for (Item& item : items_) item.next = execute(kernel_.functions.size(), item.next, item.registers, item, nullptr);
      const Id at = items_[0].next;
      if (std::ranges::any_of(items_, [&](const Item& item) { return item.next != at; })) {
        internal_error(cat("the items of a group of ", quote(kernel_.name), " wait at different barriers"));
      }
      if (counter_ != nullptr && (at == kernel_.main.size() || kernel_.main[at].op == Op::barrier)) counter_->settle();
      if (at == kernel_.main.size()) return;
      if (kernel_.main[at].op == Op::shuffle) shuffle(at);
      for (Item& item : items_) ++item.next;
    }
  }

 private:
  struct Item {
    std::array<std::int64_t, 3> id;
    std::size_t index;
    Id next;
    Bits* registers;
  };

  void shuffle(Id at) {
    const ir::Inst& inst = kernel_.main[at];
    const auto lanes = static_cast<std::size_t>(kernel_.subgroup);
    for (const Item& item : items_) {
      const Bits lane = item.registers[inst.args[1]];
      if (lane >= lanes) internal_error(cat(quote(kernel_.name), " shuffles from lane ", lane, " of ", lanes));
      item.registers[at] = items_[item.index / lanes * lanes + lane].registers[inst.args[0]];
    }
  }

  std::byte* address(const Step& step, const Bits* r, const Item& item) {
    const ir::Memory& memory = kernel_.memories[step.memory];
    std::byte* start = storage_[step.memory].data();
    std::int64_t bytes = memory.bytes;
    if (memory.space == ir::Space::private_) start += static_cast<std::int64_t>(item.index) * bytes;
    if (memory.space == ir::Space::global) {
      start = static_cast<std::byte*>(arguments_.buffers[memory.slot].handle);
      bytes = static_cast<std::int64_t>(arguments_.buffers[memory.slot].bytes);
    }
    const std::int64_t index = sign_extend(r[step.args[0]], step.operand_type), count = bytes / itemsize(step.type);
    if (index < 0 || index >= count) {
      fail<IndexError>("kernel ", quote(kernel_.name), ": element ", index, " lies outside memory @", step.memory,
                       " of ", count, " elements");
    }
    return start + index * itemsize(step.type);
  }

  Bits access(const Step& step, const Bits* r, const Item& item) {
    if (step.condition != no_id && r[step.condition] == 0) return 0;
    std::byte* const element = address(step, r, item);
    const auto size = static_cast<std::size_t>(itemsize(step.type));
    Bits old = 0;
    if (step.op != Op::store) std::memcpy(&old, element, size);
    if (step.op == Op::load) return old;
    const Bits value =
        step.op == Op::store ? r[step.args[1]] : atomic_result(step, old, r[step.args[1]], r[step.args[2]]);
    std::memcpy(element, &value, size);
    return old;
  }

  /// Runs a function from instruction `id` to its end or its next barrier, and returns where it stopped.
  /// No function calls itself, so each needs one frame, and its results stay there until the `result`s after the call.
  Id execute(std::size_t function, Id id, Bits* r, const Item& item, const Bits* parameters) {
    const std::vector<Step>& steps = program_.steps_[function];
    const ir::Function& source = function < kernel_.functions.size() ? kernel_.functions[function] : kernel_.main;
    CostCounter* const counter = &source == &kernel_.main ? counter_ : nullptr;
    for (; id < steps.size(); ++id) {
      const Step& step = steps[id];
      if (counter != nullptr) counter->note(item.index, id, r);
      switch (step.op) {
          // clang-format off
        case Op::constant: r[id] = step.imm; break;
        case Op::argument: r[id] = parameters[step.imm]; break;
        case Op::local_id: r[id] = static_cast<Bits>(item.id[step.imm]); break;
        case Op::group_id: r[id] = static_cast<Bits>(id_[step.imm]) & bit_mask(step.type); break;
        case Op::variable: case Op::read: r[id] = r[step.args[0]]; break;
        case Op::write: r[step.args[0]] = r[step.args[1]]; break;
        case Op::load: case Op::store: case Op::atomic: r[id] = access(step, r, item); break;
        case Op::barrier: case Op::shuffle: return id;
        case Op::if_: case Op::test: id = r[step.args[0]] != 0 ? id : step.jump; break;
        case Op::else_: case Op::end: id = step.jump; break;
        case Op::loop: case Op::prefetch: case Op::ret: break;
        // clang-format on
        case Op::number:
          r[id] = 0;
          std::memcpy(&r[id], &arguments_.numbers[step.imm], static_cast<std::size_t>(itemsize(step.type)));
          break;
        case Op::call: {
          SmallVector<Bits, 8> given;
          for (const Id arg : source[id].args) given.push_back(r[arg]);
          execute(step.imm, 0, frames_[step.imm].data(), item, given.data());
          break;
        }
        case Op::result: {
          const std::uint64_t callee = steps[step.args[0]].imm;
          r[id] = frames_[callee][kernel_.functions[callee].body.back().args[step.imm]];
          break;
        }
        default:
          r[id] =
              ir::evaluate(step.op, step.type, step.operand_type, r[step.args[0]], r[step.args[1]], r[step.args[2]]);
      }
    }
    return id;
  }

  const Interpreter& program_;
  const ir::Kernel& kernel_;
  const runtime::Arguments& arguments_;
  CostCounter* const counter_ = CostCounter::current();
  std::array<std::int64_t, 3> id_{};
  std::vector<Item> items_;
  std::vector<Bits> registers_;
  std::vector<std::vector<Bits>> frames_;
  std::vector<std::vector<std::byte>> storage_;
};

Interpreter::Interpreter(const ir::Kernel& kernel) : kernel_(kernel) {
  for (const ir::Function& function : kernel.functions) steps_.push_back(prepare(function));
  steps_.push_back(prepare(kernel.main));
}

void Interpreter::run(const runtime::Arguments& arguments) const {
  Group group(*this, arguments);
  CostCounter* const counter = CostCounter::current();
  if (counter != nullptr) counter->start_launch(kernel_);
  for (std::int64_t z = 0; z < arguments.groups[2]; ++z) {
    for (std::int64_t y = 0; y < arguments.groups[1]; ++y) {
      for (std::int64_t x = 0; x < arguments.groups[0]; ++x) {
        if (counter != nullptr && !counter->start_group()) return;
        group.run({x, y, z});
      }
    }
  }
}

}  // namespace weft::backends
