// The convolution as a primitive, and the correlations that each of its three forms comes to.
#include <numeric>
#include <weft/creation.hpp>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>

#include "array/when_to_store.hpp"
#include "base/own_stack.hpp"
#include "base/types.hpp"
#include "graph/primitive.hpp"
#include "ops/convolution/correlation.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/matmul/pairs.hpp"

namespace weft::ops {
namespace {

using array::Layout;
using array::View;
using array::view_of;
using detail::Convolution;
using detail::WindowAxis;
using detail::Windows;
using graph::Arrays;
using Role = Convolution::Role;

Convolution from(const Shape& numbers) {
  return {static_cast<Role>(numbers[0]), numbers[1], numbers[2], numbers[3], numbers[4], Windows::from(numbers, 5)};
}

std::array<Role, 2> operands_of(Role result) {
  return {result == Role::input ? Role::weights : Role::input, result == Role::output ? Role::weights : Role::output};
}

/// With a first axis for the groups, which are taken out of `axis`.
View in_groups(const Array& x, std::size_t axis, std::int64_t groups) {
  View view = view_of(x);
  view.layout.shape[axis] /= groups;
  view.layout.strides.insert(view.layout.strides.begin(), view.layout.shape[axis] * view.layout.strides[axis]);
  view.layout.shape.insert(view.layout.shape.begin(), groups);
  return view;
}

/// With the two axes after the groups' exchanged.
View swapped(View view) {
  std::swap(view.layout.shape[1], view.layout.shape[2]);
  std::swap(view.layout.strides[1], view.layout.strides[2]);
  return view;
}

/// Whether bf16 is summed two channels at a time.
bool takes_pairs(const Target& target, std::int64_t channels) { return target.bf16_dots && channels >= 8; }

/// `input` is [groups, images, channels, space...], with its padding, and the others are as a Correlation has them.
void slide(const View& input, const Shape& strides, const Shape& dilations, const View& weights, const View& out,
           Epilogue* epilogue) {
  if (input.type == bf16 && takes_pairs(input.device().target, input.shape()[2]))
    return slide(in_pairs(input, 2), strides, dilations, in_pairs(weights, 2), out, epilogue);
  const Layout& given = input.layout;
  Correlation correlation{input, weights, out, epilogue};
  Layout& layout = correlation.input.layout = {{given.shape[0]}, {given.strides[0]}, given.offset};
  for (const std::size_t axis : {1U, 2U}) {
    layout.shape.push_back(given.shape[axis]);
    layout.strides.push_back(given.strides[axis]);
    for (std::size_t i = 0; i < strides.size(); ++i) {
      layout.shape.push_back((axis == 1 ? out : weights).shape()[i + 3]);
      layout.strides.push_back(given.strides[i + 3] * (axis == 1 ? strides : dilations)[i]);
    }
  }
  correlate(correlation);
}

/// With these zeros around its images, if any are positive. A CPU takes its elements one at a time, and so needs them
/// in the type of the sums.
Array prepared(Array x, const std::vector<PadWidth>& widths, std::int64_t summed_channels) {
  const Target& target = view_of(x).device().target;
  if (target.is_cpu && is_half(x.dtype()) && !(x.dtype() == bf16 && takes_pairs(target, summed_channels)))
    x = std::move(x).astype(f32);
  std::vector<PadWidth> all(2);
  for (const auto& [before, after] : widths)
    all.push_back({std::max<std::int64_t>(before, 0), std::max<std::int64_t>(after, 0)});
  const bool pads = std::ranges::any_of(all, [](const PadWidth& each) { return each.before + each.after > 0; });
  return pads ? pad(x, all) : std::move(x);
}

/// The windows that reach each element of the input run from here to there.
PadWidth reach_back(const WindowAxis& axis) {
  return {std::max<std::int64_t>((axis.span() - 1 - axis.before) / axis.stride, 0),
          (axis.input - 1 + axis.before) / axis.stride + 1 - axis.count};
}

/// The elements of the input that lie a stride apart meet the same positions of the window, so each such phase is a
/// convolution with a part of the window, reversed. `weights` is [groups, inputs, outputs, window...].
void slide_back(const Convolution& c, const View& output, const View& weights, const View& input, Epilogue* epilogue) {
  const std::size_t rank = c.windows.axes.size();
  Shape phases;
  for (const WindowAxis& axis : c.windows.axes) phases.push_back(std::min(axis.stride, axis.input));
  for (std::int64_t phase = 0; phase < element_count(phases); ++phase) {
    View from = output, part = weights, to = swapped(input);
    Shape dilations(rank);
    for (std::int64_t rest = phase, i = static_cast<std::int64_t>(rank); i-- > 0; rest /= phases[i]) {
      const WindowAxis& axis = c.windows.axes[static_cast<std::size_t>(i)];
      const std::int64_t first = rest % phases[i], apart = axis.stride / std::gcd(axis.stride, axis.dilation);
      std::int64_t last = axis.size - 1;
      while (last >= 0 && (first + axis.before - last * axis.dilation) % axis.stride != 0) --last;
      const auto take = [&](View& view, std::int64_t start, std::int64_t step, std::int64_t count) {
        view.layout.offset += start * view.layout.strides[i + 3];
        view.layout.strides[i + 3] *= step;
        view.layout.shape[i + 3] = count;
      };
      take(to, first, axis.stride, ceil_div(axis.input - first, axis.stride));
      take(part, last, -apart, last < 0 ? 0 : last / apart + 1);
      const std::int64_t start = (first + axis.before - last * axis.dilation) / axis.stride + reach_back(axis).before;
      take(from, start, 1, output.shape()[i + 3] - start);
      dilations[i] = apart * axis.dilation / axis.stride;
    }
    if (part.layout.size() == 0) {
      copy_into(to, zeros({}, to.type, detail::Access::device(to.device())));
      continue;
    }
    const Array packed = array::make_array(std::move(part)).copy().eval();
    slide(from, Shape(rank, 1), dilations, view_of(packed), to, element_count(phases) == 1 ? epilogue : nullptr);
  }
}

/// What a pending convolution keeps beside its operands.
struct Pending : array::Definition {
  explicit Pending(Convolution given) : convolution(std::move(given)) {}
  Convolution convolution;
};

void compute(array::Storage& storage, Epilogue* epilogue) {
  const array::Pause pause;
  const array::Unwatched unwatched;
  const array::Node& node = *storage.pending;
  const Convolution& c = static_cast<const Pending&>(*node.definition).convolution;
  for (const array::Operand& operand : node.operands()) recurse([&] { operand.view().storage->compute(); });
  const Array &first = node.operands()[0].array, &second = node.operands()[1].array;
  std::vector<PadWidth> widths;
  widths.reserve(c.windows.axes.size());
  for (const WindowAxis& axis : c.windows.axes)
    widths.push_back(c.result == Role::input ? reach_back(axis) : PadWidth{axis.before, axis.after()});
  const std::int64_t summed = std::array{c.outputs, c.images, c.inputs}[c.result];
  const Array slid = prepared(c.result == Role::input ? second : first, widths, summed).eval();

  storage.buffer = runtime::Buffer(storage.device, node.bytes, node.name);
  const Array result = array::make_array({storage.shared_from_this(), Layout::row_major(node.shape), node.type, true});
  const Shape strides = c.windows.shape({}, &WindowAxis::stride),
              dilations = c.windows.shape({}, &WindowAxis::dilation);
  const View images = in_groups(slid, 1, c.groups);
  if (c.result == Role::input)
    return slide_back(c, images, swapped(in_groups(first, 0, c.groups)), in_groups(result, 1, c.groups), epilogue);
  if (c.result == Role::output)
    return slide(images, strides, dilations, in_groups(second, 0, c.groups), swapped(in_groups(result, 1, c.groups)),
                 epilogue);
  // NOLINTNEXTLINE(readability-suspicious-call-argument): the output is the window here
  slide(swapped(images), dilations, strides, swapped(in_groups(second, 1, c.groups)), in_groups(result, 0, c.groups),
        nullptr);
}

graph::Forms infer(const graph::Call& call) {
  const Convolution c = from(call.attributes.numbers);
  graph::Form form{c.shape_of(c.result), call.view(0).type, &call.view(0).device()};
  check_shape("convolve", form.shape, accumulator_type(form.type));
  return graph::only(std::move(form));
}

Arrays run(graph::Call& call) {
  const graph::Form& form = call.results[0];
  if (element_count(form.shape) == 0 || call.inputs[0].size() == 0 || call.inputs[1].size() == 0)
    return graph::only(zeros(form.shape, form.type, call.inputs[0].device()));
  auto node = std::make_unique<array::Node>();
  node->name = "convolve";
  node->compute = [](array::Storage& storage) { compute(storage, nullptr); };
  node->compute_with = [](array::Storage& storage, Epilogue& epilogue) { compute(storage, &epilogue); };
  node->shape = form.shape;
  node->type = accumulator_type(form.type);
  node->definition = std::make_shared<Pending>(from(call.attributes.numbers));
  node->is_opaque = true;
  Array sums = defer_product(*form.device, std::move(node), call.inputs[0], call.inputs[1]);
  return graph::only(sums.dtype() == form.type ? std::move(sums) : std::move(sums).astype(form.type));
}

Arrays push(const graph::Forward& forward) {
  const Convolution c = from(forward.call.attributes.numbers);
  const Array &a = forward.call.inputs[0], &b = forward.call.inputs[1], &da = forward.tangents[0],
              &db = forward.tangents[1];
  if (!da.has_value() || !db.has_value()) return {da.has_value() ? c(da, b) : c(a, db)};
  return {c(da, b) + c(a, db)};
}

Arrays pull(const graph::Backward& back) {
  Convolution c = from(back.attributes.numbers);
  const std::array<Role, 2> roles = operands_of(c.result);
  const Role result = c.result;
  Arrays gradients(2);
  for (std::size_t i = 0; i < 2; ++i) {
    if (!back.wanted[i]) continue;
    const Array &kept = back.inputs[1 - i], other = is_complex(kept.dtype()) ? conj(kept) : kept;
    c.result = roles[i];
    gradients[i] = result < roles[1 - i] ? c(back.cotangents[0], other) : c(other, back.cotangents[0]);
    if (c.result == Role::weights) gradients[i].eval();  // pending, it would keep its operands until the pass is over
  }
  return gradients;
}

graph::Needs needs(const graph::Call& /*call*/, const std::vector<bool>& wanted) {
  return {wanted, {wanted[1], wanted[0]}, false};
}

/// If the weights are shared, the batch is more images. Otherwise it is more groups.
Arrays batch(const graph::Batched& batch) {
  Convolution c = from(batch.call.attributes.numbers);
  const std::array<Role, 2> roles = operands_of(c.result);
  const bool shares_weights = c.result != Role::weights && !batch.is_batched[roles[0] == Role::weights ? 0 : 1];
  (shares_weights ? c.images : c.groups) *= batch.size;
  const auto axis_of = [&](Role role) { return shares_weights || role == Role::weights ? 0 : 1; };
  const auto operand = [&](std::size_t i) {
    if (shares_weights && roles[i] == Role::weights) return batch.inputs[i];
    return moveaxis(batch.spread(i), 0, axis_of(roles[i])).reshape(c.shape_of(roles[i]));
  };
  Shape shape = batch.call.results[0].shape;
  shape.insert(shape.begin() + axis_of(c.result), batch.size);
  return {moveaxis(c(operand(0), operand(1)).reshape(shape), axis_of(c.result), 0)};
}

/// Its numbers are a Convolution's.
const graph::Primitive convolution_primitive({.name = "convolve",
                                              .infer = infer,
                                              .run = run,
                                              .jvp = push,
                                              .vjp = pull,
                                              .batch = batch,
                                              .needs = needs,
                                              .traits = {.replays = true}});

}  // namespace
}  // namespace weft::ops

namespace weft::detail {

Shape Convolution::shape_of(Role role) const {
  if (role == weights) return windows.shape({groups * outputs, inputs}, &WindowAxis::size);
  return role == input ? windows.shape({images, groups * inputs}, &WindowAxis::input)
                       : windows.shape({images, groups * outputs}, &WindowAxis::count);
}

Array Convolution::operator()(const Array& first, const Array& second) const {
  Shape numbers{std::int64_t{result}, images, groups, inputs, outputs};
  windows.append_to(numbers);
  return graph::apply_one(ops::convolution_primitive, {.numbers = std::move(numbers)}, {first, second});
}

}  // namespace weft::detail
