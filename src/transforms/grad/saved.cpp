#include "transforms/grad/saved.hpp"

#include <weft/manipulation.hpp>

#include "ops/elementwise/elementwise.hpp"

namespace weft::transforms {

using array::view_of;

Saved::Saved(const Array& array) : shape_(view_of(array).shape()) {
  array::Layout once = view_of(array).layout;
  for (std::size_t axis = 0; axis < once.rank(); ++axis) {
    if (once.strides[axis] == 0) once.shape[axis] = std::min<std::int64_t>(once.shape[axis], 1);
  }
  copy_ = ops::snapshot(once.shape == shape_ ? array : array::with_layout(view_of(array), std::move(once)));
}

Array Saved::get() const {
  if (!copy_.has_value()) return {};
  const array::View& view = view_of(copy_);
  const runtime::Lock lock = view.device().lock();
  Array elements = view.storage->pending ? view.storage->pending->operands()[0].array : copy_;
  return view.shape() == shape_ ? elements : broadcast_to(elements, shape_);
}

}  // namespace weft::transforms
