#include "ops/matmul/pairs.hpp"

#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>

#include "array/subscript.hpp"

namespace weft::ops {

array::View in_pairs(const array::View& view, std::size_t axis) {
  array::View once = view;
  for (std::size_t i = 0; i < once.layout.rank(); ++i) {
    if (i != axis && once.layout.strides[i] == 0) once.layout.shape[i] = 1;
  }
  Shape shape = view.shape();
  std::vector<PadWidth> widths(shape.size() - axis);
  widths[0].after = shape[axis] % 2;
  shape[axis] = ceil_div(shape[axis], 2);
  once.type = u16;
  Array bits = array::make_array(std::move(once));
  if (widths[0].after > 0) bits = pad(bits, widths);
  const auto every_other = [&](int first) { return array::along(bits, axis, slice(first, none, 2)).astype(u32); };
  return array::view_of(broadcast_to((every_other(0) | every_other(1) << 16).eval(), shape));
}

}  // namespace weft::ops
