#include "transforms/grad/cotangent.hpp"

#include <algorithm>
#include <numeric>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "array/node.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft::transforms {
namespace {

using array::Layout;
using array::view_of;

Array converted(Array x, DType type) { return x.dtype() == type ? x : std::move(x).astype(type); }

/// Sums `gradient` over what broadcasting has repeated, in an operation or in the view, which loses its repeats.
Array sum_repeats(Array gradient, Layout& layout) {
  const Shape shape = gradient.shape();
  const std::size_t added = shape.size() - layout.rank();
  for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0) layout.shape[axis] = 1;
  }
  Axes repeated;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != (axis < added ? 1 : layout.shape[axis - added])) repeated.push_back(static_cast<int>(axis));
  }
  if (!repeated.empty()) gradient = sum(gradient, repeated, true, accumulator_type(gradient.dtype()));
  return added == 0 ? gradient : std::move(gradient).reshape(layout.shape);
}

/// The axes from the widest step to the narrowest.
Axes memory_order(const Layout& layout) {
  Axes order(layout.rank(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](int axis) { return std::pair(-std::abs(layout.strides[static_cast<std::size_t>(axis)]), axis); });
  return order;
}

/// The gradient of a view of all the elements, in the storage's order.
Array in_storage_order(Array gradient, const Layout& layout, const Shape& shape) {
  if (!layout.is_dense()) {
    Axes reversed;
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) {
      if (layout.strides[axis] < 0) reversed.push_back(static_cast<int>(axis));
    }
    gradient = flip(gradient, reversed).permute(memory_order(layout));
  }
  return view_of(gradient).shape() == shape ? gradient : std::move(gradient).reshape(shape);
}

}  // namespace

bool Cotangent::is_whole(const Layout& layout, DType type) const {
  return type == contents_->type && layout.size() == element_count(contents_->shape);
}

Array Cotangent::writable_part(const Layout& layout, DType type) {
  if (real_type(type) != real_type(contents_->type))
    fail<TypeError>("reinterpret: seeing ", contents_->type, " as ", type, " has no derivative; use astype");
  if (!is_own_) {
    total_ = total_.has_value() ? total_.astype(sum_type())
                                : zeros(contents_->shape, sum_type(), detail::Access::device(*contents_->device));
  }
  is_own_ = true;
  return array::make_array({view_of(total_).storage, layout, accumulator_type(type), true});
}

void Cotangent::add(const Layout& layout, DType type, Array gradient) {
  if (layout.size() == 0 || gradient.size() == 0) return;
  Layout once = layout;
  gradient = sum_repeats(std::move(gradient), once);
  if (gradient.dtype() != type && gradient.dtype() != accumulator_type(type))
    gradient = std::move(gradient).astype(accumulator_type(type));
  if (!is_whole(once, type)) {
    Array part = writable_part(once, type);
    part += std::move(gradient);
    return;
  }
  gradient = in_storage_order(std::move(gradient), once, contents_->shape);
  is_own_ = total_.has_value();
  total_ = is_own_ ? converted(std::move(total_), sum_type()) + std::move(gradient) : std::move(gradient);
}

void Cotangent::add(const Layout& layout, DType type, graph::Scattered gradient) {
  constexpr std::size_t most_views = 8;
  if (gradient.updates.size() == 0) return;
  auto same = std::ranges::find_if(look_ups_, [&](const LookUps& each) {
    return each.layout.offset == layout.offset && each.layout.shape == layout.shape &&
           each.layout.strides == layout.strides && each.type == type && each.axis == gradient.axis &&
           each.indices[0].dtype() == gradient.indices.dtype();
  });
  if (same == look_ups_.end()) {
    if (look_ups_.size() == most_views) scatter_all();
    same = look_ups_.insert(look_ups_.end(), {layout, type, gradient.axis});
  }
  Shape shape = layout.shape;
  same->count += shape[gradient.axis] = gradient.indices.size();
  same->indices.push_back(gradient.indices.reshape({-1}));
  same->updates.push_back(std::move(gradient.updates).reshape(shape).eval());
  // Once they are as large as the view, writing it out costs no more than they did.
  if (same->count < layout.shape[gradient.axis]) return;
  const LookUps due = std::move(*same);
  look_ups_.erase(same);
  scatter(due);
}

void Cotangent::scatter(const LookUps& look_ups) {
  const auto axis = static_cast<int>(look_ups.axis);
  const auto joined = [](const array::Arrays& parts, int along) {
    return parts.size() == 1 ? parts[0] : concat(parts, along);
  };
  const Array nothing = zeros(look_ups.layout.shape, accumulator_type(look_ups.type), look_ups.updates[0].device());
  add(look_ups.layout, look_ups.type,
      scatter_add(nothing, joined(look_ups.indices, 0), joined(look_ups.updates, axis), axis));
}

void Cotangent::scatter_all() {
  for (const LookUps& each : std::exchange(look_ups_, {})) scatter(each);
}

Array Cotangent::take() {
  scatter_all();
  is_own_ = false;
  return total_.has_value() ? converted(std::exchange(total_, Array()), contents_->type)
                            : zeros(contents_->shape, contents_->type, detail::Access::device(*contents_->device));
}

Array Cotangent::take(const Layout& layout, DType type) {
  scatter_all();
  Array part = writable_part(layout, type);
  if (is_whole(layout, type)) {
    total_ = Array();
    is_own_ = false;
    return part;
  }
  Array taken = part.copy();
  part.assign(0);
  return taken;
}

}  // namespace weft::transforms
