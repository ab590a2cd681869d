// Finds the derivatives that the tracer has marked, and has them written, the innermost first.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "passes/modes.hpp"
#include "passes/passes.hpp"

namespace weft::passes {
namespace {

using ir::Id;
using ir::Op;

bool is_forward(const ir::Inst& inst) { return inst.op == Op::seed || inst.op == Op::tangent; }
bool is_marker(const ir::Inst& inst) { return is_forward(inst) || inst.op == Op::track || inst.op == Op::pull; }

struct Range {
  Id first, end;
  std::ptrdiff_t markers = 0;
  bool is_reverse = false;

  std::span<const ir::Inst> of(const ir::Function& function) const {
    return std::span(function.body).subspan(first, end - first);
  }
};

/// The derivatives that hold no other, by where they begin. `unfinished` says which functions hold any.
std::map<Id, Range> innermost_ranges(const ir::Function& function, const std::vector<bool>& unfinished) {
  std::map<std::uint64_t, Range> forward;
  std::vector<Range> all;
  for (Id id = 0; id < function.size(); ++id) {
    const ir::Inst& inst = function[id];
    if (inst.op == Op::pull) all.push_back({inst.args[0], id + 1, static_cast<std::ptrdiff_t>(inst.imm) + 1, true});
    if (!is_forward(inst)) continue;
    const bool is_whole = (inst.imm & ir::whole_function) != 0;
    Range& range = forward.try_emplace(inst.imm, Range{is_whole ? 0 : id, 0}).first->second;
    range.end = is_whole ? function.size() : id + 1;
    ++range.markers;
  }
  for (const auto& [number, range] : forward) all.push_back(range);
  const auto is_derivative = [&](const ir::Inst& inst) {
    return is_marker(inst) || (inst.op == Op::call && unfinished[inst.imm]);
  };
  std::map<Id, Range> innermost;
  for (const Range& range : all) {
    if (std::ranges::count_if(range.of(function), is_derivative) == range.markers)
      innermost.emplace(range.first, range);
  }
  return innermost;
}

bool reverses_a_call(const ir::Function& function, const Range& range) {
  return range.is_reverse && std::ranges::count(range.of(function), Op::call, &ir::Inst::op) > 0;
}

/// Gives how many it has written.
int write_innermost(const ir::Kernel& kernel, Rewriter& rewriter, const std::vector<bool>& unfinished) {
  const ir::Function& source = rewriter.source();
  std::map<Id, Range> ranges = innermost_ranges(source, unfinished);
  std::erase_if(ranges, [&](const auto& each) { return reverses_a_call(source, each.second); });
  std::map<Id, std::vector<Id>> gradients;  // by the pull
  for (Id id = 0; id < source.size(); ++id) {
    if (const auto found = ranges.find(id); found != ranges.end()) {
      const Range& range = found->second;
      id = range.end - 1;
      if (range.is_reverse) {
        gradients[id] = write_reverse(kernel, rewriter, range.first, id);
      } else {
        write_forward(kernel, rewriter, range.first, range.end);
      }
    } else if (source[id].op == Op::gradient && gradients.contains(source[id].args[0])) {
      rewriter.set(id, gradients[source[id].args[0]][source[id].imm]);
    } else {
      rewriter.copy(id);
    }
  }
  return static_cast<int>(ranges.size());
}

}  // namespace

ir::Kernel differentiate(ir::Kernel kernel) {
  while (ir::any_inst(kernel, is_marker)) {
    std::vector<bool> unfinished;
    unfinished.reserve(kernel.functions.size());
    for (const ir::Function& function : kernel.functions) {
      unfinished.push_back(std::ranges::any_of(function.body, [&](const ir::Inst& inst) {
        return is_marker(inst) || (inst.op == Op::call && unfinished[inst.imm]);
      }));
    }
    int written = 0;
    kernel = simplify(rewrite_functions(
        kernel, [&](Rewriter& rewriter) { written += write_innermost(kernel, rewriter, unfinished); }));
    if (written > 0) continue;
    // Only reverse derivatives with calls are left to write, and no function holds a derivative.
    if (kernel.functions.empty()) internal_error("two derivatives overlap");
    kernel = simplify(inline_where(kernel, [](std::size_t /*function*/) { return true; }));
  }
  return kernel;
}

}  // namespace weft::passes
