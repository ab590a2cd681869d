// What the kernels of the matrix product share, and the list of them.
#pragma once

#include "ops/matmul/gemm.hpp"
#include "ops/matmul/tile.hpp"

namespace weft::ops {

/// A product's operands as a kernel is given them.
class ProductCode {
 public:
  ProductCode(Launch& launch, const Product& product);

  /// In the body: one product of the batch. Loads of `a` and `b` give the type of the factors.
  struct Operands {
    Matrix c, a, b;
    Value k;
  };
  Operands operands(const Value& which) const;

  Value multiply_add(const Value& x, const Value& y, const Value& sum) const {
    return ops::multiply_add(target, x, y, sum);
  }
  Value times_alpha(const Value& sum) const { return scales_ ? sum * *alpha_ : sum; }
  Value beta() const { return reads_c ? *beta_ : trace::constant(0, type); }
  /// Leaves the result of a whole sum in c.
  void finish(const Matrix& c, const Value& place, const Value& sum, const Value& present = true) const;

  const Target& target;
  const DType index, type, factor_type;
  const NumberSlot m, n;
  const bool reads_c;

 private:
  DType meeting_;
  bool scales_, has_parts_;
  NumberSlot k_, whole_k_, alpha_, beta_;
  BatchSlots batch_;
  MatrixSlots c_, a_, b_;
};

/// Has the product's epilogue join the launch, and gives it. Null if there is none, or it does not suit.
const Epilogue* join_epilogue(Launch& launch, const Product& product);

/// The shapes, for the profile.
std::string describe(const Product& product);

/// For Extent::elements, if each multiplication handles `lanes` elements.
std::int64_t work_of(const Product& product, std::int64_t lanes);

/// The fewest lanes that hold `count` elements of `type`, up to a CPU's register.
std::int64_t lanes_for(const Target& target, DType type, std::int64_t count);

/// For any product on a GPU.
void gemm_on_gpu(const Product& product);
/// For any on a CPU: lanes run along the rows of c.
void gemm_in_tiles(const Product& product);
/// On a CPU, for few columns and operands that are dense along k: lanes run along k.
void gemm_by_dots(const Product& product);
/// On a CPU, for a b that fits in registers.
void gemm_by_rows(const Product& product);
/// For interleaved matrices: lanes run along the batch.
void gemm_interleaved(const Product& product);
/// c = alpha (the sum of `parts` over its first axis) + beta c.
void add_parts(const Product& product, const Matrices& parts);

}  // namespace weft::ops
