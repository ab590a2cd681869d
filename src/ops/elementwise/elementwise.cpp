#include "ops/elementwise/elementwise.hpp"

#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>

#include "schedule/map.hpp"
#include "schedule/rows.hpp"
#include "schedule/small.hpp"
#include "trace/primitive.hpp"

namespace weft {
namespace {

using array::Formula;
using array::Input;
using array::view_of;
namespace primitives = trace::primitives;

void compute_elementwise(array::Storage& storage) {
  if (ops::compute_small(storage)) return;
  const array::Node& node = *storage.pending;
  const std::int64_t size = element_count(node.shape);
  ops::Fusion fusion(node.shape);
  ops::Fusion::StepId root = 0;
  if (size > 0) {
    const bool rows = node.reduces && ops::rows_may_fuse(storage.device.target, node.shape);
    fusion.plan(storage.device, {.rows = rows}, [&] { root = fusion.add_root(storage); });
  }
  storage.buffer = runtime::Buffer(storage.device, size * itemsize(node.type), node.name);
  if (size == 0) return;
  const std::size_t output = fusion.add_stream(array::Walk::row_major(node.shape), &storage, node.type);
  ops::Launch launch(storage.device, "elementwise");
  ops::run_map(launch, fusion, output, [&](ops::FusedCode::Point& point) { return point[root]; });
}

[[gnu::always_inline]] inline std::unique_ptr<array::Node> elementwise_node(std::string_view name,
                                                                            const Formula& formula, const Shape& shape,
                                                                            DType type) {
  auto node = std::make_unique_for_overwrite<array::Node>();
  node->name = name;
  node->compute = compute_elementwise;
  node->shape = shape;
  node->type = type;
  node->formula = formula;
  return node;
}

constexpr Formula copy_formula{[](const void*, const Values& in, DType) { return in[0]; }, nullptr,
                               Formula::Cost::small};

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
  const bool dear = primitive.rule.lowest == Kind::real || &primitive == &primitives::pow;
  return {expand_primitive, &primitive, dear ? Formula::Cost::large : Formula::Cost::small};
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
  runtime::DeviceState& device = ops::meet_inputs(primitive.name, inputs, shape);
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

runtime::DeviceState& ops::meet_inputs(std::string_view name, std::span<const Input> inputs, Shape& shape) {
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
  return array::defer(device, elementwise_node(name, formula, shape, type), inputs);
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
  return ops::elementwise("copy", copy_formula, {Input::of(*this)}, view.shape(), view.type, view.device());
}

Array stop_gradient(const Array& x) {
  const array::View& view = view_of(x, "stop_gradient");
  const Formula formula{array::identity.expression, &array::constant_marker,
                        view.layout.is_dense() ? Formula::Cost::none : Formula::Cost::small};
  return ops::elementwise("stop_gradient", formula, {Input::of(x)}, view.shape(), view.type, view.device());
}

Array ops::snapshot(const Array& x) {
  const array::View& view = view_of(x);
  std::unique_ptr<array::Node> node = elementwise_node("copy", copy_formula, view.shape(), view.type);
  node->is_snapshot = true;
  return array::defer(view.device(), std::move(node), std::array{Input::of(x)});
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
