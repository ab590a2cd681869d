// `sliding_windows`. Its strides overlap, which a view's may not, so it is a pending copy.
#include <weft/creation.hpp>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>

#include "base/text.hpp"
#include "graph/primitive.hpp"

namespace weft {
namespace {

detail::WindowAxis window_of(const graph::Attributes& attributes) {
  return detail::Windows::from(attributes.numbers, 1).axes[0];
}

array::Layout slid(const graph::Call& call) {
  const auto axis = static_cast<std::size_t>(call.attributes.axis());
  const detail::WindowAxis window = window_of(call.attributes);
  array::Layout layout = call.view(0).layout;
  layout.shape.push_back(window.size);
  layout.strides.push_back(window.size > 1 ? layout.strides[axis] * window.dilation : 0);
  layout.shape[axis] = window.count;
  layout.strides[axis] *= window.count > 1 ? window.stride : 0;
  return layout;
}

graph::Forms infer(const graph::Call& call) {
  graph::Form form{slid(call).shape, call.view(0).type, &call.view(0).device()};
  check_shape("sliding_windows", form.shape, form.type);
  return graph::only(std::move(form));
}

graph::Arrays pull(const graph::Backward& back) {
  const detail::WindowAxis window = window_of(back.attributes);
  const Array& g = back.cotangents[0];
  const auto multiples = [&](std::int64_t count, std::int64_t step) {
    return arange(count, array::index_type(window.input), g.device()) * step;
  };
  const int axis = back.attributes.axis();
  back.scatter({expand_dims(multiples(window.count, window.stride), 1) + multiples(window.size, window.dilation),
                moveaxis(g, -1, axis + 1), static_cast<std::size_t>(axis)});
  return graph::Arrays(1);
}

/// Its numbers are an axis, and Windows along that one.
const graph::Primitive windows_primitive({
    .name = "sliding_windows",
    .infer = infer,
    .run = [](graph::Call& call) { return graph::only(array::with_layout(call.view(0), slid(call)).copy()); },
    .jvp = graph::linear,
    .vjp = pull,
    .keep = graph::Keep::nothing,
    .batch = graph::along_next_axis,
    .traits = {.replays = true},
});

}  // namespace

Array sliding_windows(const Array& x, const Shape& window, const WindowOptions& options) {
  constexpr std::string_view name = "sliding_windows";
  const Shape& shape = array::view_of(x, name).shape();
  Axes axes = options.axes;
  for (int i = -static_cast<int>(window.size()); options.axes.empty() && i < 0; ++i) axes.push_back(i);
  if (axes.size() != window.size() || window.size() > shape.size())
    fail<ShapeError>(name, ": a window of ", window, " does not fit ", std::min(axes.size(), shape.size()),
                     " axes of shape ", shape);
  check_axes(name, axes, shape.size());
  Shape extents;
  for (const int axis : axes) extents.push_back(shape[axis]);
  detail::Windows windows = detail::Windows::of(name, window, options.stride, {}, options.dilation);
  windows.fit(name, extents);
  Array result = window.empty() ? x.copy() : x;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    graph::Attributes attributes{{static_cast<std::int64_t>(check_axis(name, axes[i], shape.size()))}};
    detail::Windows{{windows.axes[i]}}.append_to(attributes.numbers);
    result = graph::apply_one(windows_primitive, std::move(attributes), {result});
  }
  return result;
}

}  // namespace weft
