#include "transforms/scan/products.hpp"

#include <weft/creation.hpp>
#include <weft/manipulation.hpp>

#include "ops/matmul/matmul.hpp"

namespace weft::transforms::fused {
namespace {

using Open = ops::Product::Open;

Array as_matrix(const Array& x) { return x.reshape({-1, x.shape().back()}); }

}  // namespace

Array columns_of(const Array& operand, const Term& source) {
  return operand(ellipsis, slice(source.column, source.column + source.width));
}

Array at_all_steps(const Array& x, const Array& matrix) {
  // The rows are taken in the order of their memory, so that a batch-major input needs no copy.
  const Axes order = x.strides()[1] > std::abs(x.strides()[0]) ? Axes{1, 0, 2} : Axes{0, 1, 2};
  const Array rows = x.permute(order);
  return ops::open_product(as_matrix(rows), matrix, Open::m)
      .reshape({rows.shape()[0], rows.shape()[1], -1})
      .permute(order);
}

Array over_all_steps(const Array& a, const Array& b) {
  return ops::open_product(as_matrix(a).T(), as_matrix(b), Open::k);
}

Array over_all_steps_by_row(const Array& a, const Array& b) {
  return expand_dims(ops::open_product(a.permute({1, 2, 0}), b.permute({1, 0, 2}), Open::k), 0);
}

Array sum_of_steps(const Array& x) {
  const Shape shape = x.shape();
  const Array each_once = broadcast_to(ones({}, x.dtype(), x.device()), {1, shape[0]});
  return ops::open_product(each_once, x.reshape({shape[0], -1}), Open::k).reshape({1, shape[1], shape[2]});
}

}  // namespace weft::transforms::fused
