#include <algorithm>
#include <sstream>

#include "base/text.hpp"
#include "ir/ir.hpp"

namespace weft::ir {
namespace {

void print_constant(std::ostream& out, const Inst& inst) {
  if (is_float(inst.type)) {
    out << ' ' << decode_float(inst.imm, inst.type) << " (0x" << std::hex << inst.imm << std::dec << ')';
  } else if (is_signed(inst.type)) {
    out << ' ' << sign_extend(inst.imm, inst.type);
  } else {
    out << ' ' << inst.imm;
  }
}

void print_body(std::ostream& out, const Function& function) {
  std::size_t depth = 1;
  for (Id id = 0; id < function.size(); ++id) {
    const Inst& inst = function[id];
    if (inst.op == Op::else_ || inst.op == Op::end) depth = std::max<std::size_t>(depth, 1) - 1;
    out << std::string(2 * std::min<std::size_t>(depth, 40), ' ');
    if (has_value(inst.op)) out << '%' << id << " = ";
    out << info(inst.op).name;
    if ((has_value(inst.op) && inst.op != Op::call) || class_of(inst.op) == OpClass::memory) out << '.' << inst.type;
    if (class_of(inst.op) == OpClass::memory) out << " @" << inst.memory;
    for (const Id arg : inst.args) out << " %" << arg;
    if (inst.op == Op::constant) {
      print_constant(out, inst);
    } else if (inst.imm != 0 || class_of(inst.op) == OpClass::source || inst.op == Op::call) {
      out << " #" << inst.imm;
    }
    out << '\n';
    if (inst.op == Op::if_ || inst.op == Op::else_ || inst.op == Op::loop) ++depth;
  }
}

}  // namespace

std::string to_string(const Kernel& kernel) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  for (std::size_t i = 0; i < kernel.functions.size(); ++i) {
    const Function& function = kernel.functions[i];
    out << "function #" << i << ' ' << quote(function.name);
    for (const DType type : function.parameters) out << ' ' << type;
    out << '\n';
    print_body(out, function);
  }
  out << "kernel " << quote(kernel.name) << " group " << kernel.group[0] << 'x' << kernel.group[1] << 'x'
      << kernel.group[2] << " subgroup " << kernel.subgroup << '\n';
  for (std::size_t i = 0; i < kernel.memories.size(); ++i) {
    const Memory& memory = kernel.memories[i];
    out << "  @" << i << " = ";
    if (memory.space == Space::global) {
      out << "buffer " << memory.slot << '\n';
    } else {
      out << (memory.is_volatile ? "volatile " : "") << (memory.space == Space::local ? "local " : "private ")
          << memory.bytes << " bytes\n";
    }
  }
  print_body(out, kernel.main);
  return out.str();
}

}  // namespace weft::ir
