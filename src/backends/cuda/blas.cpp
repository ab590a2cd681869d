// Strided products in the terms of BLAS, whose matrices are columns with a leading dimension.
#include <algorithm>
#include <climits>
#include <utility>

#include "backends/cuda/vendor.hpp"

namespace weft::backends::cuda {
namespace {

using Matrices = runtime::Gemm::Matrices;

Matrices flipped(Matrices x) {
  std::swap(x.row_stride, x.column_stride);
  return x;
}

/// Nothing unless the matrices are stored by columns. The stride of an axis of one element may be anything.
std::optional<int> leading_dimension(const Matrices& x, std::int64_t rows, std::int64_t columns) {
  const std::int64_t leading = columns == 1 ? rows : x.column_stride;
  if ((rows > 1 && x.row_stride != 1) || leading < rows || leading > INT_MAX) return std::nullopt;
  return static_cast<int>(leading);
}

}  // namespace

std::optional<BlasCall> BlasCall::of(const runtime::Gemm& product) {
  auto [type, result, batch, m, n, k, a, b, c, alpha, beta, bias, rectifies] = product;
  if (batch == 1) a.batch_stride = b.batch_stride = c.batch_stride = 0;
  if (!is_inexact(type) || std::max({batch, m, n, k}) > INT_MAX ||
      std::min({a.batch_stride, b.batch_stride, c.batch_stride}) < 0) {
    return std::nullopt;
  }
  if (bias || !leading_dimension(c, m, n)) {  // then compute the transpose: c' = b' a'
    c = flipped(c);
    a = flipped(std::exchange(b, flipped(a)));
    std::swap(m, n);
  }
  const auto matrix = [](const Matrices& x, DType element, std::int64_t rows, std::int64_t columns) {
    const std::optional<int> as_is = leading_dimension(x, rows, columns);
    const std::optional<int> leading = as_is ? as_is : leading_dimension(flipped(x), columns, rows);
    return Matrix{static_cast<std::byte*>(x.block.handle) + x.offset * itemsize(element), leading.value_or(0),
                  x.batch_stride, !as_is};
  };
  const BlasCall call{type,
                      result,
                      int(batch),
                      int(m),
                      int(n),
                      int(k),
                      matrix(a, type, m, k),
                      matrix(b, type, k, n),
                      matrix(c, result, m, n),
                      {alpha[0], alpha[1], beta[0], beta[1]},
                      {float(alpha[0]), float(alpha[1]), float(beta[0]), float(beta[1])}};
  return call.a.leading > 0 && call.b.leading > 0 && !call.c.is_transposed ? std::optional(call) : std::nullopt;
}

bool Blas::multiply(const BlasCall& call) const {
  const BlasCall::Matrix &a = call.a, &b = call.b, &c = call.c;
  const int a_operation = a.is_transposed ? transposed : plain, b_operation = b.is_transposed ? transposed : plain;
  const DType type = call.type;
  if (is_half(type)) return for_halves(handle.get(), a_operation, b_operation, call) == 0;
  const Multiply function = is_complex(type) ? (type == c64 ? for_c64 : for_c128) : (type == f32 ? for_f32 : for_f64);
  return function(handle.get(), a_operation, b_operation, call.m, call.n, call.k, call.factor(0), a.start, a.leading,
                  a.stride, b.start, b.leading, b.stride, call.factor(1), c.start, c.leading, c.stride,
                  call.batch) == 0;
}

}  // namespace weft::backends::cuda
