// One statement for each instruction, in the order of the IR. The vendor's compiler does the rest.
#include "backends/source/emit.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "backends/source/expressions.hpp"
#include "backends/source/signature.hpp"
#include "base/text.hpp"
#include "passes/passes.hpp"

namespace weft::backends::source {
namespace {

using ir::Id;
using ir::Op;
using std::to_string;

/// Vendors' compilers inline all that they may, and then take minutes over emulated arithmetic.
std::vector<bool> functions_to_keep_apart(const ir::Kernel& kernel) {
  constexpr std::size_t most_growth = 2000;
  const std::vector<int> calls = ir::count_calls(kernel);
  std::vector<std::size_t> sizes;
  std::vector<bool> apart;
  for (const ir::Function& function : kernel.functions) {
    std::size_t size = 0;
    for (const ir::Inst& inst : function.body) size += inst.op == Op::call && !apart[inst.imm] ? sizes[inst.imm] : 1;
    apart.push_back(size * calls[sizes.size()] > size + most_growth);
    sizes.push_back(size);
  }
  return apart;
}

/// The memories that a piece of a huge kernel accesses, and so takes after its arguments.
std::set<std::uint32_t> memories_of(const ir::Function& function) {
  std::set<std::uint32_t> memories;
  for (const ir::Inst& inst : function.body) {
    if (accesses_memory(inst)) memories.insert(inst.memory);
  }
  return memories;
}

class Emitter {
 public:
  Emitter(const ir::Kernel& kernel, const Dialect& dialect)
      : in_pieces_(passes::outline(kernel)),
        kernel_(in_pieces_ ? *in_pieces_ : kernel),
        first_piece_(kernel.functions.size()),
        dialect_(dialect),
        expressions_(dialect),
        signature_(kernel, !dialect.shuffling_item.empty()),
        written_(ir::written_memories(kernel)),
        elements_(kernel.memories.size()) {
    for (const ir::Inst& inst : kernel.main.body) {
      if (inst.op == Op::tile_clear) tiles_.emplace(ir::Tile::decode(inst.imm).number, ir::Tile::decode(inst.imm));
      has_shuffles_ = has_shuffles_ || inst.op == Op::shuffle;
      if (!accesses_memory(inst)) continue;
      std::optional<DType>& element = elements_[inst.memory];
      if (!element || itemsize(inst.type) > itemsize(*element)) element = inst.type;
    }
  }

  std::string run() && {
    prelude();
    const std::vector<bool> apart = functions_to_keep_apart(kernel_);
    for (std::size_t i = 0; i < apart.size(); ++i) function(i, apart[i] || i >= first_piece_);
    entry();
    return std::move(out_);
  }

 private:
  void line(const std::string& text) {
    constexpr std::size_t deepest_indent = 40;
    out_.append(2 * std::min(depth_, deepest_indent), ' ').append(text) += '\n';
  }

  void prelude() {
    std::set<DType> types{i32, u32, u16, f32}, stored;
    bool halves = false, wide_atomics = false;
    ir::for_each_inst(kernel_, [&](const ir::Inst& inst) {
      if (inst.type != boolean) types.insert({inst.type, unsigned_type(itemsize(inst.type))});
      if (accesses_memory(inst)) stored.insert(inst.type);
      halves = halves || inst.op == Op::pack_half || inst.op == Op::unpack_half;
      wide_atomics = wide_atomics || (inst.op == Op::atomic && itemsize(inst.type) == 8);
    });
    for (const ir::Function& function : kernel_.functions) {
      types.insert(function.parameters.begin(), function.parameters.end());
    }
    types.erase(boolean);
    out_ += dialect_.prelude;
    if (types.contains(f64)) out_ += dialect_.f64_prelude;
    if (wide_atomics) out_ += dialect_.atomic_64_prelude;
    for (const DType type : types) {
      const std::string_view real = type == f32 ? "float" : "double";
      line(cat("typedef ", is_float(type) ? real : dialect_.integers[static_cast<int>(type) - static_cast<int>(i8)],
               ' ', type_name(type), ';'));
    }
    // Memory has no type: what is stored as one may be loaded as another.
    for (const DType type : stored) line(spell("typedef $0 __attribute__((may_alias)) any_$0;", {type_name(type)}));
    line(cat("typedef struct { u32 words[", signature_.number_bytes / 4, "]; } Numbers;"));
    if (halves) out_ += dialect_.half_prelude;
    if (!tiles_.empty()) out_ += dialect_.tile_prelude;
    if (has_shuffles_) out_ += dialect_.shuffle_prelude;
  }

  std::string function_name(std::uint64_t index) const {
    return cat("fn", index, '_', identifier(kernel_.functions[index].name));
  }

  std::string result_type(std::uint64_t index) const {
    const std::vector<DType>& results = kernel_.functions[index].results;
    if (results.empty()) return "void";
    return results.size() == 1 ? type_name(results[0]) : cat("Results", index);
  }

  void function(std::size_t index, bool apart) {
    const ir::Function& source = kernel_.functions[index];
    std::string fields, parameters;
    for (std::size_t i = 0; i < source.results.size(); ++i) fields += cat(type_name(source.results[i]), " r", i, "; ");
    for (std::size_t i = 0; i < source.parameters.size(); ++i) {
      parameters += cat(i > 0 ? ", " : "", type_name(source.parameters[i]), " a", i);
    }
    for (const std::uint32_t memory : memories_of(source)) {
      parameters += cat(parameters.empty() ? "" : ", ", own_pointer_type(memory), " m", memory);
    }
    line("");
    if (source.results.size() > 1) line(cat("typedef struct { ", fields, "} ", result_type(index), ';'));
    line(cat(dialect_.function, apart ? dialect_.no_inline : "", result_type(index), ' ', function_name(index), '(',
             parameters.empty() ? "void" : parameters, ") {"));
    depth_ = 1;
    current_ = index;
    body(source);
  }

  bool follows_subgroups() const { return has_shuffles_ && !dialect_.shuffling_item.empty(); }
  bool has_pool() const { return signature_.pool_bytes > 0 && !dialect_.local_pool.empty(); }
  bool numbers_by_pointer() const { return signature_.number_bytes > dialect_.most_number_bytes; }

  std::string_view qualifier(std::uint32_t memory) const {
    if (kernel_.memories[memory].is_volatile) return "volatile ";
    return kernel_.memories[memory].space == ir::Space::global && !written_[memory] ? "const " : "";
  }

  std::string pointer_type(std::uint32_t memory, const std::string& pointee) const {
    const ir::Space space = kernel_.memories[memory].space;
    return cat(dialect_.pointer_spaces[static_cast<std::size_t>(space)], qualifier(memory), pointee, '*');
  }

  std::string own_pointer_type(std::uint32_t memory) const {
    return pointer_type(memory, "any_" + type_name(*elements_[memory]));
  }

  void entry() {
    const ir::GroupShape& group = signature_.group;
    line("");
    line(spell(follows_subgroups() ? dialect_.shuffling_kernel : dialect_.kernel,
               {signature_.entry, to_string(group[0]), to_string(group[1]), to_string(group[2]),
                to_string(kernel_.group_items())}) +
         "(");
    depth_ = 2;
    std::size_t position = 0;
    for (const std::uint32_t memory : signature_.memories) {
      line(spell(dialect_.buffer_parameter, {cat(own_pointer_type(memory), " m", memory), to_string(position++)}) +
           ",");
    }
    line(cat(spell(numbers_by_pointer() ? dialect_.numbers_pointer : dialect_.numbers_parameter, {to_string(position)}),
             dialect_.last_parameters, ") {"));
    depth_ = 1;
    if (has_pool()) line(std::string(dialect_.local_pool));
    for (const auto& [number, tile] : tiles_)
      line(cat("Tile<", +tile.rows, ", ", +tile.columns, ", ", tile.factors == bf16 ? "true" : "false", "> t", number,
               ';'));
    for (std::uint32_t memory = 0; memory < elements_.size(); ++memory) {
      if (elements_[memory]) declare(memory);
    }
    body(kernel_.main);
  }

  void declare(std::uint32_t memory) {
    const ir::Space space = kernel_.memories[memory].space;
    const DType type = *elements_[memory];
    if (space == ir::Space::global) {
      if (!dialect_.aligned_buffer.empty())
        line(spell(dialect_.aligned_buffer, {cat('m', memory), own_pointer_type(memory)}));
      return;
    }
    const bool local = space == ir::Space::local;
    if (local && has_pool()) {
      const std::string pointer = own_pointer_type(memory);
      line(cat(pointer, " const m", memory, " = ",
               spell(dialect_.pointer_cast, {pointer, cat("(pool + ", pooled_, ')')}), ';'));
      pooled_ += round_up(kernel_.memories[memory].bytes, ir::Tile::alignment);
      return;
    }
    line(cat(local ? dialect_.local_array : "", qualifier(memory), "any_", type_name(type), " m", memory, '[',
             std::max<std::int64_t>(ceil_div(kernel_.memories[memory].bytes, itemsize(type)), 1), ']',
             local ? cat(" __attribute__((aligned(", tiles_.empty() ? 16 : ir::Tile::alignment, ")));") : ";"));
  }

  /// Ends with the function's closing brace.
  void body(const ir::Function& function) {
    terms_.assign(function.size(), {});
    std::vector<Term> operands;
    for (Id id = 0; id < function.size(); ++id) {
      operands.clear();
      for (const Id arg : function[id].args) operands.push_back(terms_[arg]);
      terms_[id] = {"v" + to_string(id), function[id].type};
      statement(function, id, operands);
    }
    depth_ = 0;
    line("}");
  }

  void define(Id id, const std::string& value) {
    line("const " + type_name(terms_[id].type) + " " + terms_[id].text + " = " + value + ";");
  }

  void statement(const ir::Function& function, Id id, const std::vector<Term>& x) {
    const ir::Inst& inst = function[id];
    Term& self = terms_[id];
    switch (inst.op) {
        // clang-format off
      case Op::constant: self = expressions_.constant(inst.imm, inst.type); break;
      case Op::argument: self.text = "a" + to_string(inst.imm); break;
      case Op::number: define(id, number(Signature::header_bytes + inst.imm, inst.type).text); break;
      case Op::local_id: define(id, expressions_.cast(local_id(inst.imm), inst.type).text); break;
      case Op::group_id: define(id, group_id(inst.imm, inst.type).text); break;
      case Op::variable: line(type_name(inst.type) + " " + self.text + " = " + x[0].text + ";"); break;
      case Op::read: define(id, x[0].text); break;
      case Op::write: line(x[0].text + " = " + x[1].text + ";"); break;
      case Op::load: case Op::store: access(inst, id, x); break;
      case Op::atomic: define(id, atomic(inst, x).text); break;
      case Op::tile_clear: case Op::tile_multiply: case Op::tile_store: on_tile(inst, x); break;
      case Op::prefetch: break;  // a GPU hides latency with other work items
      case Op::barrier: line(std::string(dialect_.barrier) + ";"); break;
      case Op::shuffle: define(id, shuffle(x[0], x[1]).text); break;
      case Op::if_: line("if (" + x[0].text + ") {"); ++depth_; break;
      case Op::else_: --depth_; line("} else {"); ++depth_; break;
      case Op::loop: line("for (;;) {"); ++depth_; break;
      case Op::test: line("if (!" + x[0].text + ") break;"); break;
      case Op::end: --depth_; line("}"); break;
      case Op::call: call(inst, self, x); break;
      case Op::ret: leave(x); break;
      // clang-format on
      case Op::result: {
        const bool several = kernel_.functions[function[inst.args[0]].imm].results.size() > 1;
        self.text = several ? cat(x[0].text, ".r", inst.imm) : x[0].text;
        break;
      }
      default:
        define(id, expressions_.operation(inst.op, inst.type, x));
    }
  }

  Term number(std::uint64_t offset, DType type) const {
    const auto word = [&](std::uint64_t index) {
      return Term{(numbers_by_pointer() ? "numbers->words[" : "numbers.words[") + to_string(index) + "]", u32};
    };
    Term low = word(offset / 4);
    if (offset % 4 != 0) low.text = cat('(', low.text, " >> ", offset % 4 * 8, ')');
    return expressions_.from_words(low, word(offset / 4 + 1), type);
  }

  static std::string position(std::string_view spelling, std::uint64_t axis) {
    return spell(spelling, {to_string(axis), std::string_view("xyz").substr(axis, 1)});
  }

  Term local_id(std::uint64_t axis) const {
    const ir::GroupShape& size = kernel_.group;
    if (signature_.group == size && !follows_subgroups()) return {position(dialect_.local_id, axis), u32};
    const ir::GroupShape strides{1, size[0], size[0] * size[1]};
    const std::string item =
        follows_subgroups() ? std::string(dialect_.shuffling_item) : position(dialect_.local_id, 0);
    return {cat('(', item, " / ", strides[axis], "u % ", size[axis], "u)"), u32};
  }

  Term group_id(std::uint64_t axis, DType type) const {
    const DType bits = unsigned_type(itemsize(type));
    const Term own = expressions_.cast({position(dialect_.group_id, axis), u32}, bits);
    return expressions_.cast({"(" + number(8 * axis, bits).text + " + " + own.text + ")", bits}, type);
  }

  std::string as_pointer_to(const std::string& pointee, std::uint32_t memory) const {
    return spell(dialect_.pointer_cast, {pointer_type(memory, pointee), "m" + to_string(memory)});
  }

  void access(const ir::Inst& inst, Id id, const std::vector<Term>& x) {
    const std::string start = inst.type == elements_[inst.memory]
                                  ? "m" + to_string(inst.memory)
                                  : as_pointer_to("any_" + type_name(inst.type), inst.memory);
    const std::string element = start + "[" + x[0].text + "]";
    const bool always = inst.condition() == ir::no_id;
    if (inst.op == Op::store) {
      line((always ? "" : "if (" + x.back().text + ") ") + element + " = " + x[1].text + ";");
    } else {
      define(id, always ? element : x.back().text + " ? " + element + " : " + expressions_.constant(0, inst.type).text);
    }
  }

  void on_tile(const ir::Inst& inst, const std::vector<Term>& x) {
    const ir::Tile tile = ir::Tile::decode(inst.imm);
    const auto at = [&](std::size_t i) {
      return cat(as_pointer_to(type_name(inst.type), inst.memory), " + ", x[i].text);
    };
    std::string call = "clear()";
    if (inst.op == Op::tile_store) call = cat("store<", +tile.detail, ", ", tile.pitch(0), ">(", at(0), ')');
    if (inst.op == Op::tile_multiply) {
      call = cat("multiply<", +tile.is_by_columns(0), ", ", +tile.is_by_columns(1), ", ", tile.pitch(0), ", ",
                 tile.pitch(1), ">(", at(0), ", ", at(1), ')');
    }
    line(cat('t', +tile.number, '.', call, ';'));
  }

  /// Only min, max and a float's sum depend on more than the bits, and some languages have the rest for unsigned alone.
  Term atomic(const ir::Inst& inst, const std::vector<Term>& x) const {
    const auto kind = static_cast<ir::Atomic>(inst.imm);
    const bool typed =
        kind == ir::Atomic::min || kind == ir::Atomic::max || (kind == ir::Atomic::add && is_float(inst.type));
    const DType type = typed ? inst.type : unsigned_type(itemsize(inst.type));
    const std::string pointer =
        as_pointer_to(spell(dialect_.atomic_pointee, {type_name(type)}), inst.memory) + " + " + x[0].text;
    const std::string old =
        spell(dialect_.atomics[inst.imm][itemsize(type) == 8 ? 1 : 0],
              {pointer, expressions_.bitcast(x[1], type).text, expressions_.bitcast(x.back(), type).text});
    return expressions_.bitcast({old, type}, inst.type);
  }

  /// Each word in a statement of its own, so that all lanes shuffle them in one order.
  Term shuffle(const Term& value, const Term& lane) {
    std::array<Term, 2> words;
    for (int i = 0; i < (itemsize(value.type) == 8 ? 2 : 1); ++i) {
      words[i] = {"s" + to_string(shuffles_++), u32};
      line("const u32 " + words[i].text + " = " +
           spell(dialect_.shuffle, {expressions_.word(value, i).text, lane.text, to_string(kernel_.subgroup)}) + ";");
    }
    return expressions_.from_words(words[0], words[1], value.type);
  }

  static std::string list(const std::vector<Term>& x) {
    std::string out;
    for (const Term& each : x) out += (out.empty() ? "" : ", ") + each.text;
    return out;
  }

  void call(const ir::Inst& inst, const Term& self, std::vector<Term> x) {
    const ir::Function& callee = kernel_.functions[inst.imm];
    if (inst.imm >= first_piece_) {
      for (const std::uint32_t memory : memories_of(callee)) x.push_back({"m" + to_string(memory), u32});
    }
    const std::string target =
        callee.results.empty() ? "" : cat("const ", result_type(inst.imm), ' ', self.text, " = ");
    line(cat(target, function_name(inst.imm), '(', list(x), ");"));
  }

  void leave(const std::vector<Term>& x) {
    if (x.size() > 1) line(cat("const ", result_type(current_), " results = {", list(x), "};"));
    if (!x.empty()) line("return " + (x.size() > 1 ? "results" : x[0].text) + ";");
  }

  const std::optional<ir::Kernel> in_pieces_;
  const ir::Kernel& kernel_;
  const std::size_t first_piece_;
  const Dialect& dialect_;
  const Expressions expressions_;
  const Signature signature_;
  const std::vector<bool> written_;
  /// For each memory that is used, the type that it is declared with: the widest that it is accessed as.
  std::vector<std::optional<DType>> elements_;
  std::map<int, ir::Tile> tiles_;
  bool has_shuffles_ = false;
  std::int64_t pooled_ = 0;
  std::vector<Term> terms_;
  std::string out_;
  std::size_t depth_ = 0;
  std::size_t current_ = 0;
  std::size_t shuffles_ = 0;
};

}  // namespace

std::string emit(const ir::Kernel& kernel, const Dialect& dialect) { return Emitter(kernel, dialect).run(); }

}  // namespace weft::backends::source
