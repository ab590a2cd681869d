// A recorded function is the body of a kernel, with arguments and results.
#include <algorithm>
#include <weft/detail/recorded.hpp>

#include "base/float_mode.hpp"
#include "base/lru_cache.hpp"
#include "kernel/body_scope.hpp"
#include "runtime/device.hpp"
#include "trace/tracer.hpp"

namespace weft::detail {

using ir::Id;
using ir::Op;

struct RecordedFunction::Code {
  ir::Kernel kernel;
  std::vector<kernel::PrintFormat> formats;
  std::uint64_t derivatives;
  Identity identity;
};

namespace {

/// Gives the function's place among the kernel's own, to which it is added at its first use.
Id adopt(KernelContext& context, const Identity& identity, const ir::Function& function,
         const std::vector<Id>& earlier) {
  const auto [entry, is_new] = context.functions.try_emplace(
      {cat(identity[0], ' ', identity[1], ' ', earlier.size()), {}}, context.kernel.functions.size());
  if (!is_new) return entry->second;
  for (ir::Inst& inst : context.kernel.functions.emplace_back(function).body) {
    if (inst.op == Op::call) inst.imm = earlier[inst.imm];
  }
  return entry->second;
}

std::uint32_t adopt(ir::Kernel& host, const ir::Memory& memory) {
  if (memory.space == ir::Space::global) return trace::Memory::buffer(memory.slot, u32).id();
  host.memories.push_back(memory);
  return static_cast<std::uint32_t>(host.memories.size() - 1);
}

}  // namespace

std::shared_ptr<const void> remembered(std::span<const std::uint64_t> key,
                                       const std::function<std::shared_ptr<const void>()>& make) {
  static auto* const cache = new SharedCache<void>(128);
  return cache->get(hash_bytes(key.data(), key.size_bytes()), make);
}

RecordedFunction::RecordedFunction(const std::function<Values(const Values&)>& f, std::size_t count, DType type,
                                   const Device& device) {
  const DefaultFloatMode mode;  // in which literals are folded
  KernelContext context;
  context.kernel.name = "ode";
  context.literals = type;
  Tracer tracer(context, context.kernel.name, true);
  std::vector<kernel::PrintFormat> formats;
  trace::trace_body(tracer, [&] {
    kernel::BodyScope scope(kernel::checks_indices(runtime::state_of(device).target), true);
    Values arguments;
    arguments.reserve(count);
    for (std::size_t i = 0; i < count; ++i) arguments.push_back(tracer.wrap(tracer.add({Op::argument, type, {}, i})));
    ir::Inst ret{Op::ret};
    for (const Value& result : f(arguments)) ret.args.push_back(tracer.id_of(result));
    if (tracer.scope() != 0)
      tracer.fail<ValueError>("the function may not return_; give its results with C++'s return");
    scope.report_faults(1);
    tracer.add(std::move(ret));
    formats = std::move(scope.formats());
  });
  ir::Function& main = context.kernel.main = tracer.finish({});
  for (const Id result : main.body.back().args) main.results.push_back(main[result].type);

  Hash hash = ir::identity(context.kernel);
  for (const kernel::PrintFormat& format : formats) {
    for (const std::string& piece : format.pieces) hash = hash_text(cat(hash.hex(), piece));
  }
  code_ = std::make_shared<Code>(
      Code{std::move(context.kernel), std::move(formats), context.derivatives, {hash.low, hash.high}});
}

Value RecordedFunction::hole(std::size_t which, const Value& x) {
  Tracer::current().require_kernel("a Table");
  return trace::emit(Op::hole, x.dtype(), {x}, which);
}

Values RecordedFunction::operator()(const Values& arguments, const Fill& fill) const {
  Tracer& tracer = Tracer::current();
  KernelContext& context = tracer.context();
  const ir::Function& main = code_->kernel.main;
  std::vector<Id> functions, given, ids(main.size());
  std::vector<std::uint32_t> memories;
  for (const ir::Function& function : code_->kernel.functions)
    functions.push_back(adopt(context, identity(), function, functions));
  for (const ir::Memory& memory : code_->kernel.memories) memories.push_back(adopt(context.kernel, memory));
  for (std::size_t i = 0; i < arguments.size(); ++i) given.push_back(tracer.id_of(arguments[i]));
  const std::uint64_t first_derivative = std::exchange(context.derivatives, context.derivatives + code_->derivatives);
  std::vector<kernel::PrintFormat>& formats = kernel::BodyScope::current()->formats();
  const std::size_t first_format = formats.size();
  formats.insert(formats.end(), code_->formats.begin(), code_->formats.end());

  for (Id id = 0; id + 1 < main.size(); ++id) {
    ir::Inst inst = main[id];
    for (Id& arg : inst.args) arg = ids[arg];
    if (ir::class_of(inst.op) == ir::OpClass::memory) inst.memory = memories[inst.memory];
    if (inst.op == Op::call) inst.imm = functions[inst.imm];
    if (inst.op == Op::seed || inst.op == Op::tangent) inst.imm += first_derivative;
    // Blocks are opened in the tracer too, so that `fill` may assign to Values outside them.
    switch (inst.op) {
      case Op::argument:
        ids[id] = given.at(inst.imm);
        break;
      case Op::if_:
      case Op::loop:
        tracer.open(std::move(inst));
        break;
      case Op::else_:
        tracer.open_else();
        break;
      case Op::end:
        tracer.close();
        break;
      case Op::hole: {
        const ir::Inst& operand = main[main[id].args[0]];
        const Value x = tracer.wrap(inst.args[0]);
        const auto argument = operand.op == Op::argument ? std::optional<std::size_t>(operand.imm) : std::nullopt;
        ids[id] =
            tracer.as(inst.imm == kernel::format_hole ? x + first_format : fill(inst.imm, x, argument), inst.type);
        break;
      }
      default:
        ids[id] = tracer.add(std::move(inst));
    }
  }
  Values results;
  for (const Id result : main.body.back().args) results.push_back(tracer.wrap(ids[result]));
  return results;
}

const Identity& RecordedFunction::identity() const { return code_->identity; }

const std::vector<DType>& RecordedFunction::results() const { return code_->kernel.main.results; }

std::size_t RecordedFunction::instructions() const { return code_->kernel.main.size(); }

bool RecordedFunction::may_jump() const {
  const auto jumps = [](const ir::Function& function) {
    return std::ranges::any_of(function.body, [&](const ir::Inst& inst) {
      if (inst.args.empty() || !is_float(function[inst.args[0]].type)) return false;
      return ir::class_of(inst.op) == ir::OpClass::comparison || (inst.op >= Op::floor && inst.op <= Op::rint) ||
             inst.op == Op::abs || inst.op == Op::fmod || inst.op == Op::bitcast;
    });
  };
  return jumps(code_->kernel.main) || std::ranges::any_of(code_->kernel.functions, jumps);
}

}  // namespace weft::detail
