// The matrix product as an operation.
#pragma once

#include "graph/primitive.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::ops {

/// Its first number is a `Product::Open`. If it has a second, the result keeps the type of the sums.
extern const graph::Primitive matmul_primitive;

/// The pending array of an opaque node with these two operands.
Array defer_product(runtime::DeviceState& device, std::unique_ptr<array::Node> node, const Array& a, const Array& b);

/// `matmul`, where one extent varies from call to call.
Array open_product(const Array& a, const Array& b, Product::Open open);

/// Set while a step of `scan` is captured, whose loop can take in plain products alone.
extern constinit thread_local bool keeps_products_plain;

}  // namespace weft::ops
