// The members of Array, and the functions, that only look at a layout or make another.
#include <algorithm>
#include <weft/manipulation.hpp>

#include "array/subscript.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

using array::Layout;
using array::View;
using array::view_of;
using array::with_layout;
using detail::Subscript;

/// Narrows one axis of the layout as Python's slices do.
void apply_slice(Layout& layout, std::size_t axis, const Slice& range) {
  if (range.step == 0) fail<ValueError>("index: the step of the slice on axis ", axis, " is 0");
  const std::int64_t extent = layout.shape[axis];
  const std::int64_t step = std::clamp(range.step, -max_array_bytes, max_array_bytes);
  const std::int64_t least = step > 0 ? 0 : -1, most = extent + least;
  const auto resolve = [&](std::optional<std::int64_t> end, std::int64_t open) {
    return end ? std::clamp(*end < 0 ? *end + extent : *end, least, most) : open;
  };
  const std::int64_t start = resolve(range.start, step > 0 ? least : most),
                     stop = resolve(range.stop, step > 0 ? most : least);
  const std::int64_t count =
      ceil_div(std::max<std::int64_t>(step > 0 ? stop - start : start - stop, 0), std::abs(step));
  layout.shape[axis] = count;
  if (count > 0) layout.offset += start * layout.strides[axis];
  if (count > 1) layout.strides[axis] *= step;
}

void remove_axis(Layout& layout, std::size_t axis) {
  layout.shape.erase(layout.shape.begin() + axis);
  layout.strides.erase(layout.strides.begin() + axis);
}

Shape infer_extent(const Shape& asked, const View& view) {
  Shape shape = asked;
  const auto mismatch = [&] {
    fail<ShapeError>("reshape: the ", view.layout.size(), " elements of shape ", view.shape(), " do not make shape ",
                     asked);
  };
  std::int64_t* const open = std::ranges::find(shape, -1);
  if (std::ranges::count(shape, -1) > 1) fail<ShapeError>("reshape: the shape ", asked, " has more than one -1");
  if (open != shape.end()) {
    *open = 1;
    const std::int64_t rest = check_shape("reshape", shape, view.type);
    if (rest == 0) mismatch();
    *open = view.layout.size() / rest;
  }
  if (check_shape("reshape", shape, view.type) != view.layout.size()) mismatch();
  return shape;
}

}  // namespace

Shape Array::shape() const { return view_of(*this).shape(); }
Shape Array::strides() const { return view_of(*this).layout.strides; }
std::int64_t Array::size() const { return view_of(*this).layout.size(); }
int Array::ndim() const { return static_cast<int>(view_of(*this).layout.rank()); }
DType Array::dtype() const { return view_of(*this).type; }
Device Array::device() const { return detail::Access::device(view_of(*this).device()); }
bool Array::writable() const { return view_of(*this).writable; }

std::size_t array::axes_left(const Shape& shape, std::span<const Subscript> index) {
  std::size_t used = 0, ellipses = 0;
  for (const Subscript& each : index) {
    used += axes_used(each);
    ellipses += each.form == Subscript::Form::ellipsis ? 1 : 0;
  }
  if (used > shape.size()) fail<IndexError>("index: ", used, " indices are too many for shape ", shape);
  if (ellipses > 1) fail<IndexError>("index: a subscript may have only one ellipsis");
  return shape.size() - used;
}

Array array::subscripted(const View& view, std::span<const Subscript> index) {
  using Form = Subscript::Form;
  Layout layout = view.layout;
  const std::size_t left = axes_left(view.shape(), index);
  std::size_t axis = 0, original = 0;
  for (const Subscript& each : index) {
    if (each.form == Form::integer) {
      const std::int64_t extent = layout.shape[axis];
      if (each.index < -extent || each.index >= extent)
        fail<IndexError>("index: ", each.index, " is out of range for axis ", original, " of shape ", view.shape());
      layout.offset += (each.index < 0 ? each.index + extent : each.index) * layout.strides[axis];
      remove_axis(layout, axis);
      ++original;
    } else if (each.form == Form::new_axis) {
      layout.shape.insert(layout.shape.begin() + axis, 1);
      layout.strides.insert(layout.strides.begin() + axis++, 0);
    } else {
      if (each.form == Form::slice) apply_slice(layout, axis, each.slice);
      const std::size_t passed = each.form == Form::ellipsis ? left : axes_used(each);
      axis += passed;
      original += passed;
    }
  }
  if (layout.rank() > max_rank) check_shape("index", layout.shape, view.type);
  return with_layout(view, std::move(layout));
}

Array array::along(const Array& x, std::size_t axis, const Subscript& position) {
  std::vector<Subscript> index(axis, all());
  index.push_back(position);
  return subscripted(view_of(x), index);
}

Array Array::subscript(std::initializer_list<Subscript> index) const {
  return array::subscripted(view_of(*this, "index"), {index.begin(), index.size()});
}

Array Array::T() const& {
  const View& view = view_of(*this, "T");
  Layout layout = view.layout;
  if (const std::size_t rank = layout.rank(); rank >= 2) {
    std::swap(layout.shape[rank - 2], layout.shape[rank - 1]);
    std::swap(layout.strides[rank - 2], layout.strides[rank - 1]);
  }
  return with_layout(view, std::move(layout));
}

Array Array::permute(const Axes& order) const& {
  const View& view = view_of(*this, "permute");
  Layout layout = view.layout;
  if (order.size() != layout.rank())
    fail<ShapeError>("permute: ", order.size(), " axes were given for shape ", view.shape());
  check_axes("permute", order, layout.rank());
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    const std::size_t from = check_axis("permute", order[axis], layout.rank());
    layout.shape[axis] = view.layout.shape[from];
    layout.strides[axis] = view.layout.strides[from];
  }
  return with_layout(view, std::move(layout));
}

Array Array::reshape(const Shape& shape) const& {
  const View& view = view_of(*this, "reshape");
  const Shape target = infer_extent(shape, view);
  std::optional<Layout> layout = view.layout.reshaped(target);
  return layout ? with_layout(view, *std::move(layout)) : copy().reshape(target);
}

Array Array::reinterpret(DType type) const& {
  View view = view_of(*this, "reinterpret");
  check_shape("reinterpret", {}, type);
  const std::int64_t from = itemsize(view.type), to = itemsize(type);
  Layout& layout = view.layout;
  const auto refuse = [&](std::string_view why) {
    fail<ShapeError>("reinterpret: ", view.type, " of shape ", shape(), " cannot be seen as ", type, ": ", why);
  };
  if (from != to) {
    if (layout.rank() == 0) refuse("it has no axis to rescale");
    if (layout.strides.back() != 1 && layout.shape.back() > 1 && layout.size() > 0)
      refuse("its last axis is not dense; copy() it");
    if (layout.shape.back() * from % to != 0) refuse("its last axis is no whole number of the new elements");
    const auto rescale = [&](std::int64_t& elements, bool matters) {
      if (matters && elements * from % to != 0) refuse("the new elements would not be aligned; copy() it");
      elements = elements * from / to;
    };
    rescale(layout.offset, layout.size() > 0);
    for (std::size_t axis = 0; axis + 1 < layout.rank(); ++axis)
      rescale(layout.strides[axis], layout.shape[axis] > 1 && size() > 0);
    rescale(layout.shape.back(), false);
    layout.strides.back() = 1;
  }
  view.type = type;
  return array::make_array(std::move(view));
}

Array Array::read_only() const {
  View view = view_of(*this, "read_only");
  view.writable = false;
  return array::make_array(std::move(view));
}

Array broadcast_to(const Array& x, const Shape& shape) {
  const View& view = view_of(x, "broadcast_to");
  check_shape("broadcast_to", shape, view.type);
  if (!broadcasts_to(view.shape(), shape))
    fail<ShapeError>("broadcast_to: shape ", view.shape(), " does not broadcast to ", shape);
  return array::make_array({view.storage, view.layout.broadcast(shape), view.type, false, view.is_argument});
}

Array expand_dims(const Array& x, int axis) {
  Shape shape = view_of(x, "expand_dims").shape();
  shape.insert(shape.begin() + check_axis("expand_dims", axis, shape.size() + 1), 1);
  check_shape("expand_dims", shape, x.dtype());
  return x.reshape(shape);
}

Array squeeze(const Array& x, const Axes& axes) {
  const View& view = view_of(x, "squeeze");
  Layout layout = view.layout;
  const AxisSet chosen = check_axes("squeeze", axes, layout.rank());
  for (std::size_t axis = layout.rank(); axis-- > 0;) {
    if (!contains(chosen, axis)) continue;
    if (layout.shape[axis] != 1)
      fail<ShapeError>("squeeze: axis ", axis, " of shape ", view.shape(), " is not of extent 1");
    remove_axis(layout, axis);
  }
  return with_layout(view, std::move(layout));
}

Array flip(const Array& x, const Axes& axes) {
  const View& view = view_of(x, "flip");
  Layout layout = view.layout;
  const AxisSet chosen = check_axes("flip", axes, layout.rank());
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    if (contains(chosen, axis)) apply_slice(layout, axis, slice(none, none, -1));
  }
  return with_layout(view, std::move(layout));
}

}  // namespace weft
