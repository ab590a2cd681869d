#include "transforms/scan/products.hpp"

#include <weft/creation.hpp>
#include <weft/manipulation.hpp>

#include "base/types.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::transforms::fused {
namespace {

using Open = ops::Product::Open;

/// Of two matrices of one inexact type, one of whose extents grows with the steps.
Array product(const Array& a, const Array& b, Open open) {
  runtime::DeviceState& device = array::view_of(a).device();
  const DType type = a.dtype();
  const runtime::Lock lock = device.lock();
  Array c = array::allocate("scan", {a.shape()[0], b.shape()[1]}, accumulator_type(type), device);
  ops::multiply({.c = ops::Matrices::of(c),
                 .a = ops::Matrices::of(a.eval()),
                 .b = ops::Matrices::of(b.eval()),
                 .meeting = type,
                 .open = open});
  return c.dtype() == type ? c : std::move(c).astype(type);
}

Array as_matrix(const Array& x) { return x.reshape({-1, x.shape().back()}); }

}  // namespace

Array columns_of(const Array& operand, const Term& source) {
  return operand(ellipsis, slice(source.column, source.column + source.width));
}

Array at_all_steps(const Array& x, const Array& matrix) {
  // The rows are taken in the order of their memory, so that a batch-major input needs no copy.
  const Axes order = x.strides()[1] > std::abs(x.strides()[0]) ? Axes{1, 0, 2} : Axes{0, 1, 2};
  const Array rows = x.permute(order);
  return product(as_matrix(rows), matrix, Open::m).reshape({rows.shape()[0], rows.shape()[1], -1}).permute(order);
}

Array over_all_steps(const Array& a, const Array& b) { return product(as_matrix(a).T(), as_matrix(b), Open::k); }

Array sum_of_steps(const Array& x) {
  const Shape shape = x.shape();
  const Array each_once = broadcast_to(ones({}, x.dtype(), x.device()), {1, shape[0]});
  return product(each_once, x.reshape({shape[0], -1}), Open::k).reshape({1, shape[1], shape[2]});
}

}  // namespace weft::transforms::fused
