#include "ops/elementwise/elementwise.hpp"

#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>

#include "base/types.hpp"
#include "ops/elementwise/partial.hpp"
#include "trace/primitive.hpp"

namespace weft {
namespace {

using array::Formula;
using array::Input;
using array::view_of;
namespace primitives = trace::primitives;

[[gnu::always_inline]] inline std::unique_ptr<array::Node> elementwise_node(std::string_view name,
                                                                            const Formula& formula, const Shape& shape,
                                                                            DType type) {
  auto node = std::make_unique_for_overwrite<array::Node>();
  node->name = name;
  node->compute = ops::compute_elementwise;
  node->shape = shape;
  node->type = type;
  node->formula = formula;
  return node;
}

graph::Forms infer(const graph::Call& call) {
  const graph::Attributes& attributes = call.attributes;
  check_shape(call.name(), attributes.numbers, attributes.type);
  return graph::only(graph::Form{attributes.numbers, attributes.type, attributes.device});
}

array::Arrays run(graph::Call& call) {
  const graph::Attributes& attributes = call.attributes;
  const SmallVector<Input, 4> operands = ops::operands_of(attributes, call.inputs);
  return graph::only(array::defer(
      *attributes.device, elementwise_node(attributes.name, attributes.formula, call.results[0].shape, attributes.type),
      {operands.data(), operands.size()}));
}

std::shared_ptr<const ops::Partial> partial_of(const graph::Attributes& attributes, std::size_t input) {
  SmallVector<DType, 8> types;
  for (const graph::Attributes::Term& term : attributes.terms) types.push_back(term.type);
  return ops::partial(attributes.formula, {types.data(), types.size()}, attributes.type, input);
}

graph::Needs needs(const graph::Call& call, const std::vector<bool>& wanted) {
  graph::Needs found{wanted, std::vector<bool>(wanted.size()), false};
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    const std::shared_ptr<const ops::Partial> slope = partial_of(call.attributes, i);
    found.moves[i] = slope->form != ops::Partial::Form::zero;
    for (const std::size_t used : slope->uses) found.keeps[used] = true;
    found.keeps_outputs = found.keeps_outputs || slope->uses_result;
  }
  return found;
}

/// `factor` times the slope for one input, or for complex numbers times its conjugate.
Array times_slope(const graph::Attributes& attributes, const array::Arrays& inputs, const array::Arrays& outputs,
                  std::size_t input, const Array& factor) {
  const std::shared_ptr<const ops::Partial> slope = partial_of(attributes, input);
  if (slope->form != ops::Partial::Form::formula) return slope->form == ops::Partial::Form::zero ? Array() : factor;
  const SmallVector<Input, 4> all = ops::operands_of(attributes, inputs);
  SmallVector<Input, 4> operands{Input::of(factor, attributes.type)};
  for (const std::size_t i : slope->uses) operands.push_back(all[i]);
  if (slope->uses_result) operands.push_back(Input::of(outputs[0], attributes.type));
  return ops::elementwise(attributes.name, slope->formula, {operands.data(), operands.size()}, attributes.numbers,
                          attributes.terms[input].type, *attributes.device);
}

array::Arrays pull(const graph::Backward& back) {
  array::Arrays gradients(back.wanted.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (back.wanted[i]) gradients[i] = times_slope(back.attributes, back.inputs, back.outputs, i, back.cotangents[0]);
  }
  return gradients;
}

array::Arrays push(const graph::Forward& forward) {
  const graph::Attributes& attributes = forward.call.attributes;
  const auto is_complex_term = [](const graph::Attributes::Term& term) { return is_complex(term.type); };
  if (is_complex(attributes.type) || std::ranges::any_of(attributes.terms, is_complex_term))
    return graph::transposed(forward);
  Array total;
  for (std::size_t i = 0; i < forward.tangents.size(); ++i) {
    if (!forward.tangents[i].has_value()) continue;
    Array part = times_slope(attributes, forward.call.inputs, forward.outputs, i, forward.tangents[i]);
    if (part.dtype() != attributes.type) part = std::move(part).astype(attributes.type);
    total = total.has_value() ? std::move(total) + std::move(part) : std::move(part);
  }
  return graph::only(std::move(total));
}

array::Arrays batch(const graph::Batched& batch) {
  graph::Attributes attributes = batch.call.attributes;
  array::Arrays inputs;
  for (std::size_t i = 0; i < batch.inputs.size(); ++i) inputs.push_back(batch.aligned(i, attributes.numbers.size()));
  attributes.numbers.insert(attributes.numbers.begin(), batch.size);
  return graph::apply(ops::elementwise_primitive, std::move(attributes), std::move(inputs));
}

[[gnu::noinline]] Array apply_watched(std::string_view name, const Formula& formula, std::span<const Input> inputs,
                                      const Shape& shape, DType type, runtime::DeviceState& device) {
  graph::Call call{&ops::elementwise_primitive,
                   {.numbers = shape,
                    .type = type,
                    .name = name,
                    .device = &device,
                    .formula = formula,
                    .definition = formula.definition()},
                   {}};
  ops::add_operands(call, inputs);
  call.results = infer(call);
  return std::move(graph::dispatch(call)[0]);
}

/// An operand as the user gave it.
struct Given {
  Given(const Array& given) : array(&given) {}
  Given(const Scalar& given) : number(&given) {}
  Given(const detail::ArrayOrNumber& given) : array(given.array), number(array == nullptr ? &given.number : nullptr) {}

  const Array* array = nullptr;
  const Scalar* number = nullptr;
};

Value expand_primitive(const void* primitive, const Values& operands, DType /*type*/) {
  return trace::expand(*static_cast<const trace::Primitive*>(primitive), operands);
}

Formula formula_of(const trace::Primitive& primitive) {
  const bool expensive = primitive.rule.lowest == Kind::real || &primitive == &primitives::pow;
  return {expand_primitive, &primitive, expensive ? Formula::Cost::large : Formula::Cost::small};
}

Array apply(const trace::Primitive& primitive, std::initializer_list<Given> list) {
  const std::span<const Given> given(list.begin(), list.size());
  std::array<trace::OperandType, trace::max_operands> types;
  for (std::size_t i = 0; i < given.size(); ++i) {
    types[i] = given[i].array != nullptr ? trace::OperandType::of(view_of(*given[i].array, primitive.name).type)
                                         : trace::OperandType{std::nullopt, kind_of(*given[i].number), given[i].number};
  }
  const trace::Signature signature = trace::signature(primitive, {types.data(), given.size()}, i64);
  std::array<Input, trace::max_operands> held;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const DType type = signature.operands[i];
    if (given[i].number != nullptr) check_fits(primitive.name, *given[i].number, type);
    held[i] = given[i].array != nullptr ? Input::of(*given[i].array, type) : Input::of(*given[i].number, type);
  }
  const std::span<const Input> inputs(held.data(), given.size());
  Shape shape;
  runtime::DeviceState& device = ops::broadcast_inputs(primitive.name, inputs, shape);
  return ops::elementwise(primitive.name, formula_of(primitive), inputs, shape, signature.result, device);
}

/// The commonest case, in which there is no type or shape to work out.
Array apply(const trace::Primitive& primitive, const Array& x, const Array& y) {
  const array::View &a = view_of(x, primitive.name), &b = view_of(y, primitive.name);
  const trace::Rule& rule = primitive.rule;
  const bool plain = a.type == b.type && is_float(a.type) && rule.highest >= Kind::real && rule.lowest <= Kind::real &&
                     rule.gives == trace::Rule::Gives::same && rule.conditions == 0;
  if (!plain || &a.device() != &b.device() || a.shape() != b.shape()) return apply(primitive, {x, y});
  const std::array<Input, 2> inputs{Input{&x, a.type}, Input{&y, a.type}};
  return ops::elementwise(primitive.name, formula_of(primitive), inputs, a.shape(), a.type, a.device());
}

/// Numbers reach a kernel as arguments, so the powers that need no logarithm are picked out here.
Array power(const Array& x, const Scalar& exponent) {
  const DType type = view_of(x, "pow").type;
  const bool keeps_type = type != boolean && kind_of(exponent) <= std::min(kind_of(type), Kind::real);
  if (keeps_type && exponent.detail_parts().real == 2) return square(x);
  if (keeps_type && is_float(type) && exponent.detail_parts().real == -1) return reciprocal(x);
  return apply(primitives::pow, {x, exponent});
}

}  // namespace

runtime::DeviceState& ops::broadcast_inputs(std::string_view name, std::span<const Input> inputs, Shape& shape) {
  runtime::DeviceState* device = nullptr;
  for (const Input& input : inputs) {
    if (input.array == nullptr) continue;
    const array::View& view = view_of(*input.array, name);
    if (device == nullptr) {
      device = &view.device();
      shape = view.shape();
      continue;
    }
    array::check_device(name, *device, view);
    if (shape != view.shape()) shape = broadcast_together(name, shape, view.shape());
  }
  return *device;
}

Array ops::elementwise(std::string_view name, const Formula& formula, std::span<const Input> inputs, const Shape& shape,
                       DType type, runtime::DeviceState& device) {
  // Where nothing listens, a call would cost as much again as the node, and is not made.
  const auto is_tracked = [](const Input& each) { return each.array != nullptr && array::is_tracked(*each.array); };
  if (std::ranges::any_of(inputs, is_tracked) || array::is_capturing())
    return apply_watched(name, formula, inputs, shape, type, device);
  return array::defer(device, elementwise_node(name, formula, shape, type), inputs);
}

const graph::Primitive ops::elementwise_primitive({.name = "elementwise",
                                                   .infer = infer,
                                                   .run = run,
                                                   .jvp = push,
                                                   .vjp = pull,
                                                   .batch = batch,
                                                   .needs = needs,
                                                   .traits = {.replays = true}});

bool ops::is_copy(const graph::Call& call) {
  if (call.primitive != &elementwise_primitive || call.attributes.formula.expression != array::identity.expression ||
      !call.inputs[0].has_value()) {
    return false;
  }
  const array::View& view = call.view(0);
  return graph::Form::of(view) == call.results[0] && call.attributes.terms[0].type == view.type &&
         view.layout.is_dense() && !view.storage->counts;
}

void ops::add_operands(graph::Call& call, std::span<const Input> operands) {
  call.inputs.reserve(operands.size());
  for (const Input& each : operands) {
    call.attributes.terms.push_back({each.type, each.number});
    call.inputs.push_back(each.array != nullptr ? *each.array : Array());
  }
}

SmallVector<Input, 4> ops::operands_of(const graph::Attributes& attributes, const array::Arrays& inputs) {
  SmallVector<Input, 4> operands;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    operands.push_back(
        {inputs[i].has_value() ? &inputs[i] : nullptr, attributes.terms[i].type, attributes.terms[i].number});
  return operands;
}

Array Array::astype(DType type) const& {
  const array::View& view = view_of(*this, "astype");
  // Converting a dense array is as cheap as reading it. Of any other, a row-major copy is worth keeping.
  const Formula formula{array::identity.expression, nullptr,
                        view.layout.is_dense() ? Formula::Cost::none : Formula::Cost::small};
  return ops::elementwise("astype", formula, {Input::of(*this)}, view.shape(), type, view.device());
}

Array Array::copy() const {
  const array::View& view = view_of(*this, "copy");
  return ops::elementwise("copy", {array::identity.expression, nullptr, Formula::Cost::small}, {Input::of(*this)},
                          view.shape(), view.type, view.device());
}

Array stop_gradient(const Array& x) {
  const array::View& view = view_of(x, "stop_gradient");
  const Formula formula{array::identity.expression, &array::constant_marker,
                        view.layout.is_dense() ? Formula::Cost::none : Formula::Cost::small};
  return ops::elementwise("stop_gradient", formula, {Input::of(x)}, view.shape(), view.type, view.device());
}

Array detail::pointwise(const Pointwise& what, const Array& x) {
  const auto expression = [](const void* context, const Values& in, DType /*type*/) {
    return static_cast<const Pointwise*>(context)->function(in[0]);
  };
  const array::View& view = array::view_of(x, what.name);
  return ops::elementwise(what.name, {expression, &what, array::Formula::Cost::large}, {Input::of(x)}, view.shape(),
                          view.type, view.device());
}

Array detail::fused_multiply_add(const ArrayOrNumber& x, const ArrayOrNumber& y, const ArrayOrNumber& z) {
  return apply(primitives::fma, {x, y, z});
}

#define WEFT_UNARY(name) \
  Array name(const Array& x) { return apply(primitives::name, {x}); }
#define WEFT_BINARY(name)                                                                    \
  Array name(const Array& x, const Array& y) { return apply(primitives::name, x, y); }       \
  Array name(Scalar x, const Array& y) { return apply(primitives::name, {x, y}); }           \
  Array name(const Array& x, Scalar y) {                                                     \
    return std::string_view(#name) == "pow" ? power(x, y) : apply(primitives::name, {x, y}); \
  }
#include <weft/detail/elementwise_functions.inc>

Array where(const Array& condition, const Array& x, const Array& y) {
  return apply(primitives::where, {condition, x, y});
}
Array where(const Array& condition, const Array& x, Scalar y) { return apply(primitives::where, {condition, x, y}); }
Array where(const Array& condition, Scalar x, const Array& y) { return apply(primitives::where, {condition, x, y}); }
Array where(const Array& condition, Scalar x, Scalar y) { return apply(primitives::where, {condition, x, y}); }

}  // namespace weft
