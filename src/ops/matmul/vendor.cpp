// Handing a product to a vendor's library, which takes one type of factors and one batch axis.
#include <weft/elementwise.hpp>

#include "ops/matmul/gemm_code.hpp"

namespace weft::ops {
namespace {

runtime::Gemm::Matrices as_given(const Matrices& x) {
  const array::Layout& layout = x.view.layout;
  return {x.view.storage->buffer.block(), layout.offset, x.batch_axes() == 1 ? layout.strides[0] : 0, x.row_stride(),
          x.column_stride()};
}

runtime::Gemm as_given(const Product& product) {
  const auto number = [](const Scalar& x) { return std::array{x.detail_parts().real, x.detail_parts().imag}; };
  return {product.meeting,     product.c.view.type,   product.c.count(),   product.m(),
          product.n(),         product.k(),           as_given(product.a), as_given(product.b),
          as_given(product.c), number(product.alpha), number(product.beta)};
}

bool queue(const Product& product, const runtime::Gemm& call) {
  const std::string detail = runtime::is_profiling() ? describe(product) : "";
  return runtime::queue(product.c.device(), call, {runtime::Event::launch, "vendor's product", {}, 0, detail});
}

/// Whether it has one batch axis at most, and its matrices are dense rows or columns that follow each other.
bool has_layout_of_blas(Matrices x) {
  if (x.batch_axes() > 1) merge_batches({&x});
  const auto is_by_rows = [](const Matrices& y) {
    return y.has_dense_rows() && (y.rows() == 1 || y.row_stride() >= y.columns());
  };
  return x.batch_axes() <= 1 && (is_by_rows(x) || is_by_rows(x.T()));
}

/// Each element is used so often that a copy of it is a small part of the work, and there is room for that.
bool repays_copy(const Product& product, const Matrices& x) {
  constexpr std::int64_t least_extent = 32;
  const runtime::DeviceState& device = x.device();
  return std::min(product.m(), product.n()) >= least_extent &&
         x.view.layout.size() <= (device.memory_bytes - device.live_bytes.total()) / 4 / itemsize(product.meeting);
}

/// Dense, and of the product's type. It keeps its dense axis, and stays one matrix if the whole batch shares it.
Matrices packed(const Matrices& x, DType type) {
  if (!x.has_dense_rows() && x.has_dense_columns()) return packed(x.T(), type).T();
  array::Layout once = x.view.layout;
  if (std::all_of(once.strides.begin(), once.strides.end() - 2, [](std::int64_t stride) { return stride == 0; }))
    std::fill(once.shape.begin(), once.shape.end() - 2, 1);
  const Array given = array::with_layout(x.view, once);
  Matrices copy = Matrices::of((x.conjugated ? conj(given) : given).astype(type).eval());
  copy.view.layout = copy.view.layout.broadcast(x.view.shape());
  return copy;
}

}  // namespace

bool multiply_by_vendor(const Product& product) {
  const runtime::DeviceState& device = product.c.device();
  const DType type = product.meeting;
  if (!is_inexact(type) || (real_type(type) == f64 && !device.target.f64) || !device.driver().has_gemm() ||
      !has_layout_of_blas(product.c)) {
    return false;
  }
  const auto is_unfit = [&](const Matrices& x) { return x.view.type != type || !has_layout_of_blas(x); };
  for (const Matrices* x : {&product.a, &product.b}) {
    if (is_unfit(*x) && !repays_copy(product, *x)) return false;
  }
  Product plain = product;
  for (Matrices* x : {&plain.a, &plain.b}) {
    if (is_unfit(*x) || x->conjugated) *x = packed(*x, type);  // BLAS conjugates only what it also transposes
  }
  if (plain.c.batch_axes() > 1) merge_batches({&plain.c, &plain.a, &plain.b});
  return plain.c.batch_axes() <= 1 && queue(product, as_given(plain));
}

bool multiply_by_vendor(const Product& product, const Array& bias, bool rectifies) {
  runtime::Gemm call = as_given(product);
  call.bias = {array::for_reading(bias), array::view_of(bias).layout.offset, 0, 0, 1};
  call.rectifies = rectifies;
  return queue(product, call);
}

}  // namespace weft::ops
