#include "kernel/variant.hpp"

#include <algorithm>

#include "array/storage.hpp"
#include "base/float_mode.hpp"
#include "kernel/body_scope.hpp"
#include "kernel/grid.hpp"
#include "passes/passes.hpp"
#include "trace/tracer.hpp"

namespace weft::kernel {
namespace {

using detail::ArgumentKind;
using detail::KernelArgument;
using detail::KernelParameter;
using ir::Op;

template <class Count>
std::string name_among(std::span<const KernelArgument> arguments, std::size_t position, Count count_in) {
  std::size_t i = 0;
  for (; position >= count_in(arguments[i]); ++i) position -= count_in(arguments[i]);
  const bool is_list = arguments[i].kind == ArgumentKind::arrays || arguments[i].kind == ArgumentKind::numbers;
  return is_list ? cat("argument ", i, '[', position, ']') : cat("argument ", i);
}

/// How the array lies in its storage, as far as the code depends on it.
ArrayForm form_of(const Array& array) {
  const array::View& view = array::view_of(array);
  ArrayForm form{view.type, array::index_type(view), {}};
  for (const std::int64_t stride : view.layout.strides) {
    form.strides.push_back(stride >= -1 && stride <= 1 ? static_cast<std::int8_t>(stride) : ArrayForm::any_stride);
  }
  return form;
}

Hash signature_of(const Call& call) {
  SmallVector<std::uint32_t, 128> key{call.checks ? static_cast<std::uint32_t>(call.grid_axes) : 0};
  const auto add = [&](const auto&... parts) { (key.push_back(static_cast<std::uint32_t>(parts)), ...); };
  for (const KernelArgument& argument : call.arguments)
    add(argument.kind, argument.arrays.size() + argument.numbers().size());
  for (const Scalar* number : call.numbers) add(trace::literal_type(*number));
  for (const Array* array : call.arrays) {
    const ArrayForm form = form_of(*array);
    add(form.type, form.index, form.strides.size());
    for (const std::int8_t stride : form.strides) add(stride);
  }
  return hash_bytes(key.data(), key.size() * sizeof key[0]);
}

std::vector<KernelParameter> parameters_of(const Call& call) {
  std::vector<KernelParameter> parameters;
  std::size_t array = 0, number = 0;
  for (const KernelArgument& argument : call.arguments) {
    std::vector<Ref> refs;
    Values values;
    for (; refs.size() < argument.arrays.size(); ++array) {
      refs.push_back(argument_ref(array, form_of(*call.arrays[array]), call.name_of_array(array)));
    }
    for (const Scalar& each : argument.numbers())
      values.push_back(trace::weak_argument(number++, trace::literal_type(each)));
    KernelParameter& parameter = parameters.emplace_back(
        argument.kind == ArgumentKind::array ? refs[0] : number_in_place_of_array(),
        argument.kind == ArgumentKind::number ? values[0] : trace::Tracer::array_in_place_of_number(), argument.kind);
    parameter.refs = std::move(refs);
    parameter.values = std::move(values);
  }
  return parameters;
}

void survey(Variant& variant) {
  const ir::Kernel& kernel = variant.kernel;
  const std::vector<bool> written = ir::written_memories(kernel);
  for (std::size_t i = 0; i < written.size(); ++i) {
    const ir::Memory& memory = kernel.memories[i];
    if (memory.space == ir::Space::global)
      variant.uses[memory.slot] = written[i] ? Variant::Use::written : Variant::Use::read;
  }
  ir::for_each_inst(kernel, [&](const ir::Inst& inst) {
    variant.loops = variant.loops || inst.op == Op::loop;
    if ((inst.op == Op::global_id || inst.op == Op::global_size || inst.op == Op::group_id) && inst.type == i32) {
      variant.narrow_ids[inst.imm] = true;
    }
  });
  variant.live_values = passes::live_values(kernel);
  variant.identity = ir::identity(kernel);
}

}  // namespace

std::string Call::name_of_array(std::size_t position) const {
  return name_among(arguments, position, [](const KernelArgument& each) { return each.arrays.size(); });
}

std::string Call::name_of_number(std::size_t position) const {
  return name_among(arguments, position, [](const KernelArgument& each) { return each.numbers().size(); });
}

}  // namespace weft::kernel

namespace weft::detail {

kernel::Call KernelState::accept(const Grid& grid, std::span<const KernelArgument> arguments) const {
  if (arguments.size() != body_.parameters.size()) {
    fail<ValueError>("kernel ", quote(name_), " takes ", body_.parameters.size(),
                     " arguments after the grid, but was given ", arguments.size());
  }
  kernel::check_grid(name_, grid);
  kernel::Call call;
  call.arguments = arguments;
  call.grid_axes = static_cast<int>(grid.global.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    constexpr std::array<std::string_view, 4> kinds{"an array", "a number", "a list of arrays", "a list of numbers"};
    const ArgumentKind given = arguments[i].kind, wanted = body_.parameters[i].value_or(given);
    if (given != wanted) {
      fail<TypeError>("kernel ", quote(name_), ": argument ", i, " is ", kinds[static_cast<std::size_t>(given)],
                      ", but the body takes ", kinds[static_cast<std::size_t>(wanted)]);
    }
    for (const Scalar& number : arguments[i].numbers()) call.numbers.push_back(&number);
    for (const Array& array : arguments[i].arrays) {
      if (!array.has_value())
        fail<ValueError>("kernel ", quote(name_), ": ", call.name_of_array(call.arrays.size()),
                         " is an Array that holds nothing");
      call.arrays.push_back(&array);
    }
  }
  return call;
}

const kernel::Variant& KernelState::variant(const kernel::Call& call) {
  const Hash signature = kernel::signature_of(call);
  const Lock lock(mutex_);
  if (const auto found = variants_.find(signature); found != variants_.end()) return found->second;
  if (std::exchange(tracing_, true)) fail<ValueError>("kernel ", quote(name_), " is launched by its own body");
  const std::unique_ptr<bool, void (*)(bool*)> done(&tracing_, [](bool* flag) { *flag = false; });
  return variants_.emplace(signature, trace(call)).first->second;
}

kernel::Variant KernelState::trace(const kernel::Call& call) const {
  const DefaultFloatMode mode;  // in which constants are folded
  kernel::Variant variant;
  const auto body = [&] {
    kernel::BodyScope scope(call.checks);
    std::vector<KernelParameter> parameters = kernel::parameters_of(call);
    body_.run(parameters);
    scope.report_faults(call.grid_axes);
    variant.formats = std::move(scope.formats());
  };
  trace::Traced traced = trace::trace_kernel(name_, body, ir::grid_number_bytes);
  variant.kernel = passes::simplify(std::move(traced.kernel));
  variant.numbers = std::move(traced.weak_numbers);
  variant.uses.resize(kernel::first_array_slot + call.arrays.size());
  passes::check_convergence(variant.kernel);
  kernel::survey(variant);
  return variant;
}

}  // namespace weft::detail
