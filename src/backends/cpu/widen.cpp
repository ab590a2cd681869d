#include "backends/cpu/widen.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cpu/accesses.hpp"
#include "backends/cpu/arithmetic.hpp"
#include "backends/cpu/entry.hpp"
#include "base/text.hpp"
#include "ir/divergence.hpp"
#include "ir/evaluate.hpp"
#include "passes/passes.hpp"

namespace weft::backends::cpu {
namespace {

using ir::Id;
using ir::no_id;
using ir::Op;

struct Module {
  const ir::Kernel& kernel;
  const Processor& processor;
  std::set<std::string> declarations = {};
  std::int64_t scratch_bytes = 0;
  bool has_mask_registers = processor.masks_freely();
  bool has_rows = ir::any_inst(kernel, [](const ir::Inst& inst) { return inst.op == Op::group_id && inst.imm > 0; });

  std::int64_t lanes() const { return kernel.group[0]; }

  std::string result_type(const ir::Function& function) const {
    std::string fields;
    for (const DType type : function.results) fields += (fields.empty() ? "" : ", ") + Type::of(type, lanes()).text();
    return '{' + fields + '}';
  }
};

class Widener {
 public:
  Widener(Module& module, const ir::Function& function)
      : module_(module),
        function_(function),
        divergence_(module.kernel, function, ir::Divergence::Across::lanes),
        lanes_(module.lanes()),
        out_(module.declarations),
        values_(function, divergence_),
        accesses_(module.kernel, divergence_, module.processor, values_, out_),
        needs_vector_(find_needed_vectors()) {}

  std::string function_text(std::size_t index) {
    std::string parameters = Type::of(boolean, lanes_).text() + " %mask";
    for (std::size_t i = 0; i < function_.parameters.size(); ++i) {
      parameters += join(", ", Type::of(function_.parameters[i], lanes_).text(), " %a", i);
    }
    if (lanes_ > 1) mask_ = Operand{Type::of(boolean, lanes_), "%mask"};
    for (Id id = 0; id < function_.size(); ++id) write(id);
    return join("define internal fastcc ", module_.result_type(function_), " @f", index, '(', parameters,
                ") nounwind noinline alignstack(64) {\n", out_.entry_text(), out_.body_text(), "}\n\n");
  }

  std::string kernel_text() {
    module_.scratch_bytes = accesses_.begin();
    const std::string pieces = write_in_pieces();
    return pieces + entry_function(out_, accesses_.streams(), module_.has_rows);
  }

 private:
  struct Block {
    Mask outer;
    std::string other;  // an if_'s else_, or a loop's top
    std::string after;
    Operand state;  // an if_'s condition, or the slot of a divergent loop's mask
  };

  Type type_of(Id id) const { return Type::of(function_[id].type, divergence_.uniform(id) ? 1 : lanes_); }
  bool has_stride(Id id) const { return divergence_.stride(id).value_or(0) != 0; }
  Operand vector(Id id) { return out_.splat(values_[id].value, lanes_); }

  /// Most indices are needed only for their first lane. LLVM would drop the rest, but takes time to read it.
  std::vector<bool> find_needed_vectors() const {
    std::vector<bool> needed(function_.size());
    for (Id id = function_.size(); id-- > 0;) {
      const ir::Inst& inst = function_[id];
      if (ir::is_pure(inst.op) && has_stride(id) && !needed[id]) continue;
      const bool starts_run = ir::class_of(inst.op) == ir::OpClass::memory && has_stride(inst.args[0]) &&
                              module_.kernel.memories[inst.memory].space != ir::Space::private_;
      for (std::size_t i = starts_run ? 1 : 0; i < inst.args.size(); ++i) needed[inst.args[i]] = true;
    }
    return needed;
  }

  void write(Id id) {
    switch (ir::class_of(function_[id].op)) {
        // clang-format off
      case ir::OpClass::source: source(id); break;
      case ir::OpClass::state: state(id); break;
      case ir::OpClass::memory: accesses_.write(id, mask_); break;
      case ir::OpClass::group: if (function_[id].op == Op::shuffle) shuffle(id); break;
      case ir::OpClass::control: control(id); break;
      case ir::OpClass::function: call(id); break;
      default: arithmetic(id);
        // clang-format on
    }
  }

  /// Writes the kernel's body, and returns the functions that a huge one is cut into.
  std::string write_in_pieces() {
    const std::vector<Id> last_use = ir::last_uses(function_);
    std::string text;
    Id id = 0;
    const auto pieces = passes::choose_pieces(module_.kernel);
    if (pieces.empty()) accesses_.merge_records();
    for (const passes::Piece& piece : pieces) {
      for (; id < piece.first; ++id) write(id);
      std::vector<Operand> inputs = accesses_.bases(), outputs;
      inputs.insert(inputs.end(), {mask_.value_or(Operand{}), {{"ptr"}, "%numbers"}});
      for (int axis = 0; axis < (module_.has_rows ? 3 : 1); ++axis) inputs.push_back({{"i64"}, join("%g", axis)});
      const auto pass = [&](std::vector<Operand>& to, Id value) {
        to.insert(to.end(), {values_[value].value, values_[value].first});
      };
      for (Id each = piece.first; each < piece.end; ++each) {
        if (function_[each].op == Op::variable && last_use[each] >= piece.end) make_slots(each);
        pass(inputs, each);  // what is not yet written has no name, and is left out
        for (const Id arg : function_[each].args) pass(inputs, arg);
      }
      text += out_.apart(inputs, [&] {
        accesses_.cut_at(id);
        for (; id < piece.end; ++id) {
          write(id);
          if (last_use[id] >= piece.end) pass(outputs, id);
        }
        return outputs;
      });
      accesses_.cut_at(id);
    }
    for (; id < function_.size(); ++id) write(id);
    return text;
  }

  void set_known(Id id, std::vector<Bits> lanes) {
    const DType type = function_[id].type;
    const Operand head = constant(lanes[0], type);
    values_[id] = {lanes.size() == 1 ? head : constant(lanes, type), head, std::move(lanes)};
  }

  void source(Id id) {
    const ir::Inst& inst = function_[id];
    const Type scalar = Type::of(inst.type);
    if (inst.op == Op::number) {
      const Operand place = out_.value({"ptr"}, join("getelementptr i8, ptr %numbers, i64 ", inst.imm), true);
      values_[id].value = out_.value(scalar, join("load ", scalar.text(), ", ", place.typed()), true);
    } else if (inst.op == Op::argument) {
      values_[id].value = {type_of(id), join("%a", inst.imm)};
    } else if (inst.op == Op::group_id) {
      values_[id].value = out_.convert("trunc", {{"i64"}, join("%g", inst.imm)}, scalar);
    } else {
      std::vector<Bits> lanes(static_cast<std::size_t>(type_of(id).lanes));
      std::iota(lanes.begin(), lanes.end(), inst.op == Op::constant ? inst.imm : 0);
      set_known(id, std::move(lanes));
    }
  }

  void arithmetic(Id id) {
    const ir::Inst& inst = function_[id];
    const DType from = function_[inst.args[0]].type;
    if (std::ranges::none_of(inst.args, [&](Id arg) { return values_[arg].known.empty(); })) {
      std::vector<Bits> lanes(static_cast<std::size_t>(type_of(id).lanes));
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        const auto at = [&](std::size_t i) {
          const std::vector<Bits>& known = values_[inst.args[std::min(i, inst.args.size() - 1)]].known;
          return known[lane % known.size()];
        };
        lanes[lane] = ir::evaluate(inst.op, inst.type, from, at(0), at(1), at(2));
      }
      set_known(id, std::move(lanes));
      return;
    }
    std::vector<Operand> operands;
    if (has_stride(id)) {
      for (const Id arg : inst.args) operands.push_back(values_.first(arg));
      values_[id].first = write_arithmetic(out_, module_.processor, inst, from, operands);
      if (!needs_vector_[id]) return;
      operands.clear();
    }
    for (const Id arg : inst.args) {
      const bool stays = divergence_.uniform(id) || (inst.op == Op::select && operands.empty());
      operands.push_back(stays ? values_[arg].value : vector(arg));
    }
    const bool divides = (inst.op == Op::div || inst.op == Op::rem) && is_integer(from);
    if (divides && mask_ && !divergence_.uniform(inst.args[1]))
      operands[1] = out_.select(*mask_, operands[1], constant(1, from, lanes_));
    const std::int64_t mask_lanes = values_[id].mask_lanes = mask_lanes_of(id);
    // Across four registers LLVM would not see through the cuts.
    const bool is_split = from == boolean && 2 * mask_lanes == lanes_ && !inverts_comparison(inst);
    values_[id].value = inst.op == Op::dot_bf16 ? write_dot(out_, module_.processor, operands)
                        : is_split              ? write_mask_logic(out_, inst.op, operands, mask_lanes)
                                                : write_arithmetic(out_, module_.processor, inst, from, operands);
  }

  /// LLVM makes one comparison of the two.
  bool inverts_comparison(const ir::Inst& inst) const {
    return inst.op == Op::bit_xor && function_[inst.args[1]].op == Op::constant &&
           std::ranges::any_of(function_[inst.args[0]].args, [&](Id arg) { return function_[arg].type != boolean; });
  }

  std::int64_t mask_lanes_of(Id id) {
    constexpr std::int64_t register_bytes = 64;
    const ir::Inst& inst = function_[id];
    if (inst.type != boolean || divergence_.uniform(id) || !module_.has_mask_registers) return 0;
    const DType from = function_[inst.args[0]].type;
    if (inst.op == Op::bit_and || inst.op == Op::bit_or || inst.op == Op::bit_xor)
      return std::max(values_[inst.args[0]].mask_lanes, values_[inst.args[1]].mask_lanes);
    return from == boolean ? 0 : register_bytes / itemsize(from);
  }

  void make_slots(Id variable) {
    values_[variable].value = out_.stack_slot(type_of(variable));
    if (has_stride(variable)) values_[variable].first = out_.stack_slot({type_of(variable).element});
  }

  void state(Id id) {
    const ir::Inst& inst = function_[id];
    const Id variable = inst.op == Op::variable ? id : inst.args[0];
    const Type type = type_of(variable);
    Widened& slots = values_[variable];
    if (inst.op == Op::read) {
      values_[id].value = out_.load(type, slots.value);
      if (has_stride(variable)) values_[id].first = out_.load({type.element}, slots.first);
      return;
    }
    if (slots.value.name.empty()) make_slots(variable);
    Operand value = out_.splat(values_[inst.args.back()].value, type.lanes);
    if (inst.op == Op::write && divergence_.partial_write(id))
      value = out_.select(*mask_, value, out_.load(type, slots.value));
    out_.store(value, slots.value);
    if (has_stride(variable)) out_.store(values_.first(inst.args.back()), slots.first);
  }

  void shuffle(Id id) {
    const Widened &from = values_[function_[id].args[0]], &lane = values_[function_[id].args[1]];
    Operand& result = values_[id].value;
    if (divergence_.uniform(id)) {
      result = out_.extract(from.value, lane.value);
    } else if (!lane.known.empty()) {
      result = out_.permute(from.value, lanes_,
                            [&](std::int64_t i) { return static_cast<std::int64_t>(lane.known[i]) % lanes_; });
    } else {  // LLVM knows this pattern as a variable permutation
      result = {from.value.type, "poison"};
      const Operand picks = out_.binary("and", lane.value, constant(static_cast<Bits>(lanes_ - 1), i32, lanes_));
      for (std::int64_t i = 0; i < lanes_; ++i) {
        const Operand element = out_.extract(from.value, out_.extract(picks, integer(i)));
        result = out_.value(result.type, join("insertelement ", result.typed(), ", ", element.typed(), ", i64 ", i));
      }
    }
  }

  /// Goes on if any lane for which the condition holds is left, and else to `otherwise`.
  void proceed(const Operand& condition, const std::string& otherwise, std::string_view suffix = "") {
    const std::string inside = out_.new_label();
    if (condition.type.lanes > 1) mask_ = narrowed(out_, mask_, condition);
    out_.branch(condition.type.lanes > 1 ? out_.any(*mask_) : condition, inside, otherwise, suffix);
    out_.place(inside);
  }

  void control(Id id) {
    const ir::Inst& inst = function_[id];
    if (inst.op == Op::if_ || inst.op == Op::loop) blocks_.push_back({mask_, out_.new_label(), out_.new_label(), {}});
    Block& block = blocks_.back();
    const Id opener = inst.op == Op::if_ || inst.op == Op::loop ? id : divergence_.structure().parent[id];
    const bool diverges = divergence_.diverges(opener);
    const Type mask_type = Type::of(boolean, lanes_);
    if (inst.op == Op::if_) {
      block.state = values_[inst.args[0]].value;
      proceed(block.state, divergence_.structure().otherwise[id] != no_id ? block.other : block.after);
    } else if (inst.op == Op::else_) {
      out_.jump(diverges ? block.other : block.after);
      out_.place(block.other);
      mask_ = block.outer;
      if (diverges) proceed(out_.binary("xor", block.state, constant(1, boolean, lanes_)), block.after);
    } else if (inst.op == Op::loop) {
      if (diverges) out_.store(mask_.value_or(constant(1, boolean, lanes_)), block.state = out_.stack_slot(mask_type));
      out_.jump(block.other);
      out_.place(block.other);
      if (diverges) mask_ = out_.load(mask_type, block.state);
    } else if (inst.op == Op::test) {
      // LLVM would guess 32 rounds for each loop. In a schedule's deep nest it then keeps other loops' constants in
      // registers, and spills the sums of the innermost. Divergent loops, such as a solver's, do better with its guess.
      proceed(values_[inst.args[0]].value, block.after,
              diverges ? "" : R"(, !prof !{!"branch_weights", i32 7, i32 1})");
    } else {
      const bool repeats = function_[opener].op == Op::loop;
      if (repeats && diverges) out_.store(*mask_, block.state);
      out_.jump(repeats ? block.other : block.after);
      out_.place(block.after);
      mask_ = block.outer;
      blocks_.pop_back();
    }
  }

  void call(Id id) {
    const ir::Inst& inst = function_[id];
    if (inst.op == Op::call) {
      std::string arguments = (mask_ && !divergence_.uniform(id) ? *mask_ : constant(1, boolean, lanes_)).typed();
      for (const Id arg : inst.args) arguments += ", " + vector(arg).typed();
      const std::string results = module_.result_type(module_.kernel.functions[inst.imm]);
      values_[id].value = out_.value({results}, join("call fastcc ", results, " @f", inst.imm, '(', arguments, ')'));
    } else if (inst.op == Op::result) {
      const Operand field = out_.value(Type::of(inst.type, lanes_),
                                       join("extractvalue ", values_[inst.args[0]].value.typed(), ", ", inst.imm));
      values_[id].value = divergence_.uniform(id) ? out_.extract(field, integer(0)) : field;
    } else {
      Operand results{{module_.result_type(function_)}, "zeroinitializer"};
      for (std::size_t i = 0; i < inst.args.size(); ++i) {
        results = out_.value(results.type,
                             join("insertvalue ", results.typed(), ", ", vector(inst.args[i]).typed(), ", ", i));
      }
      out_.line("ret " + results.typed());
    }
  }

  Module& module_;
  const ir::Function& function_;
  ir::Divergence divergence_;
  std::int64_t lanes_;
  Writer out_;
  WidenedValues values_;
  Accesses accesses_;  // which only the kernel's body has
  std::vector<bool> needs_vector_;
  std::vector<Block> blocks_;
  Mask mask_;
};

}  // namespace

std::string widen(const ir::Kernel& kernel, const Processor& processor) {
  Module module{kernel, processor};
  std::string text = join("; ", identifier(kernel.name), ", in packets of ", module.lanes(), " lanes\n\n");
  for (std::size_t i = 0; i < kernel.functions.size(); ++i)
    text += Widener(module, kernel.functions[i]).function_text(i);
  text += Widener(module, kernel.main).kernel_text();
  for (const std::string& declaration : module.declarations) text += declaration;
  return text + entry_symbol(module.scratch_bytes, module.has_rows);
}

}  // namespace weft::backends::cpu
