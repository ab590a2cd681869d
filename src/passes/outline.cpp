// Compilers take more than linear time over one function, so a huge kernel is handed to them in pieces.
#include <algorithm>
#include <unordered_map>

#include "passes/passes.hpp"

namespace weft::passes {
namespace {

using ir::Id;
using ir::no_id;
using ir::Op;

// In instructions other than constants. Calls cost little beside spills, so a kernel that spills is cut sooner.
constexpr int huge = 20'000, huge_with_spills = 1000, piece_size = 256, least_piece_size = 32;

Id append(ir::Function& function, ir::Inst inst) {
  function.body.push_back(std::move(inst));
  return function.size() - 1;
}

class Outliner {
 public:
  explicit Outliner(const ir::Kernel& kernel)
      : source_(kernel.main), out_(kernel), new_ids_(source_.size(), no_id), last_use_(ir::last_uses(source_)) {
    out_.main.body.clear();
  }

  ir::Kernel run(const std::vector<Piece>& pieces) {
    Id id = 0;
    for (const Piece& range : pieces) {
      for (; id < range.first; ++id) copy(id);
      call_piece(range);
      id = range.end;
    }
    for (; id < source_.size(); ++id) copy(id);
    return std::move(out_);
  }

 private:
  void copy(Id id) {
    ir::Inst inst = source_[id];
    for (Id& arg : inst.args) arg = new_ids_[arg];
    new_ids_[id] = append(out_.main, std::move(inst));
  }

  bool is_source(Id id) const { return ir::class_of(source_[id].op) == ir::OpClass::source; }

  /// What an instruction stands for in `function`, where it is `id`: for a variable, what it holds.
  Id content(ir::Function& function, Id old, Id id) const {
    return source_[old].op == Op::variable ? append(function, {Op::read, source_[old].type, {id}}) : id;
  }

  /// The piece works on its own copies of the variables, and returns those that it writes.
  void call_piece(const Piece& range) {
    ir::Function piece{"piece", {}, {}, {}};
    ir::Inst call{Op::call, boolean, {}, out_.functions.size()};
    std::unordered_map<Id, Id> inside;
    std::vector<Id> leaving;
    const auto take = [&](Id value) {
      const ir::Inst& inst = source_[value];
      if (inst.op == Op::constant) return append(piece, inst);
      call.args.push_back(content(out_.main, value, new_ids_[value]));
      const Id argument = append(piece, {Op::argument, inst.type, {}, piece.parameters.size()});
      piece.parameters.push_back(inst.type);
      return inst.op == Op::variable ? append(piece, {Op::variable, inst.type, {argument}}) : argument;
    };
    for (Id id = range.first; id < range.end; ++id) {
      const ir::Inst& inst = source_[id];
      if (is_source(id)) copy(id);
      for (const Id arg : inst.args) {
        if ((arg < range.first || is_source(arg)) && !inside.contains(arg)) inside[arg] = take(arg);
      }
      const bool writes_outside = inst.op == Op::write && inst.args[0] < range.first;
      if (writes_outside && std::ranges::count(leaving, inst.args[0]) == 0) leaving.push_back(inst.args[0]);
      if (!is_source(id) && last_use_[id] >= range.end) leaving.push_back(id);
    }
    for (Id id = range.first; id < range.end; ++id) {
      if (is_source(id)) continue;
      ir::Inst inst = source_[id];
      for (Id& arg : inst.args) arg = inside.at(arg);
      inside[id] = append(piece, std::move(inst));
    }

    ir::Inst ret{Op::ret};
    const Id called = append(out_.main, std::move(call));
    for (const Id value : leaving) {
      const DType type = source_[value].type;
      const Id result = append(out_.main, {Op::result, type, {called}, ret.args.size()});
      ret.args.push_back(content(piece, value, inside.at(value)));
      piece.results.push_back(type);
      if (value < range.first) {
        append(out_.main, {Op::write, type, {new_ids_[value], result}});
      } else {
        new_ids_[value] =
            source_[value].op == Op::variable ? append(out_.main, {Op::variable, type, {result}}) : result;
      }
    }
    append(piece, std::move(ret));
    out_.functions.push_back(std::move(piece));
  }

  const ir::Function& source_;
  ir::Kernel out_;
  std::vector<Id> new_ids_;
  std::vector<Id> last_use_;
};

}  // namespace

// A block that is too long for one piece has its own pieces inside.
std::vector<Piece> choose_pieces(const ir::Kernel& kernel) {
  const ir::Function& function = kernel.main;
  const auto length =
      std::ranges::count_if(function.body, [](const ir::Inst& inst) { return inst.op != Op::constant; });
  if (length < (std::ranges::any_of(kernel.memories, &ir::Memory::is_volatile) ? huge_with_spills : huge)) return {};
  const ir::Structure structure(function);
  std::vector<int> size{0}, meetings{0};  // before each instruction
  std::vector<Id> last_result(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    size.push_back(size.back() + int{function[id].op != Op::constant});
    meetings.push_back(meetings.back() +
                       int{ir::class_of(function[id].op) == ir::OpClass::group || ir::is_on_tile(function[id].op)});
    if (function[id].op == Op::result) last_result[function[id].args[0]] = id;
  }
  std::vector<Piece> pieces;
  Id first = 0;
  const auto cut = [&](Id end, Id resume) {
    if (size[end] - size[first] >= least_piece_size) pieces.push_back({first, end});
    first = resume;
  };
  for (Id id = 0, next = 0; id < function.size(); id = next) {
    const Op op = function[id].op;
    const bool opens = op == Op::if_ || op == Op::loop;
    next = std::max(opens ? structure.end[id] : id, last_result[id]) + 1;
    const bool whole = opens ? size[next] - size[id] <= piece_size : ir::class_of(op) != ir::OpClass::control;
    if (!whole || meetings[next] != meetings[id]) {
      next = id + 1;
      cut(id, next);
    } else if (size[next] - size[first] >= piece_size) {
      cut(next, next);
    }
  }
  cut(function.size(), function.size());
  return pieces;
}

std::optional<ir::Kernel> outline(const ir::Kernel& kernel) {
  const std::vector<Piece> pieces = choose_pieces(kernel);
  return pieces.empty() ? std::nullopt : std::optional(Outliner(kernel).run(pieces));
}

}  // namespace weft::passes
