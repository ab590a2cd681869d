// The matrix product as an operation.
#pragma once

#include "graph/primitive.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::ops {

/// Its number is a `Product::Open`.
extern const graph::Primitive matmul_primitive;

/// `matmul`, where one extent varies from call to call.
Array open_product(const Array& a, const Array& b, Product::Open open);

}  // namespace weft::ops
