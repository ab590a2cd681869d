// The generated matrix product.
#pragma once

#include "array/storage.hpp"
#include "ops/indexing.hpp"

namespace weft::ops {

/// c = a b. The views have the same leading axes, no extent is 0, and c is dense along its last axis.
struct Product {
  const array::View &a, &b, &c;
  /// Operands are converted to `meeting`, and summed in c's type.
  DType meeting;

  std::size_t batch_axes() const { return c.layout.rank() - 2; }
  std::int64_t m() const { return c.shape()[batch_axes()]; }
  std::int64_t n() const { return c.shape().back(); }
  std::int64_t k() const { return a.shape().back(); }
  std::int64_t batches() const { return c.layout.size() / m() / n(); }
};

/// A product's operands as a kernel is given them.
class ProductCode {
 public:
  ProductCode(Launch& launch, const Product& product);

  /// In the body: one matrix of a batch.
  struct Matrix {
    trace::Memory memory;
    Value offset, row_stride, column_stride;
    DType meeting, sum;

    Value position(const Value& row, const Value& column) const {
      return offset + row * row_stride + column * column_stride;
    }
    /// The element in the type of the sums, or 0 where it is not `present`.
    Value load(const Value& row, const Value& column, const Value& present = true) const {
      return memory.load(position(row, column), present).astype(meeting).astype(sum);
    }
  };
  /// a, b and c of the batch that is the group's id on axis 2.
  std::array<Matrix, 3> matrices() const;

  /// Whether neighbours along a's or b's axis of k are neighbours in memory, and whether those along their other axis
  /// are.
  bool dense_along_k(std::size_t operand) const {
    return walks_[operand].stride(batch_axes_ + 1 - operand).is_fixed(1);
  }
  bool dense_across_k(std::size_t operand) const { return walks_[operand].stride(batch_axes_ + operand).is_fixed(1); }

  /// `x * y + sum`, fused where that is free.
  Value multiply_add(const Value& x, const Value& y, const Value& sum) const {
    return fuses_ ? fma(x, y, sum) : x * y + sum;
  }

  const DType index;
  const NumberSlot m, n, k;
  /// For Extent::elements.
  const std::int64_t work;

 private:
  std::size_t batch_axes_;
  DType meeting_;
  bool fuses_;
  FlatAxes batch_;
  std::array<BufferSlot, 3> buffers_;
  std::array<WalkSlots, 3> walks_;
};

void gemm_on_cpu(const Product& product);
void gemm_on_gpu(const Product& product);

}  // namespace weft::ops
