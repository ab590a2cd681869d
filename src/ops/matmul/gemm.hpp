// The matrix product, on which the factorisations are built too.
#pragma once

#include "ops/linalg/matrices.hpp"
#include "ops/matmul/tile.hpp"
#include "schedule/epilogue.hpp"

namespace weft::ops {

/// c = alpha a b + beta c, summed in c's type, or on a GPU in f32 for a c of halves. All three have the same batch
/// axes, and c overlaps neither operand.
struct Product {
  Matrices c, a, b;
  Scalar alpha = 1, beta = 0;
  /// The operands are first converted to this.
  DType meeting = c.view.type;
  /// Set if what lies above c's diagonal is not wanted, and may be left in any state.
  bool lower = false;
  /// If positive, the first batch axis counts the parts of an inner axis this long, and the last part may be short.
  std::int64_t whole_k = 0;
  /// An extent that varies from call to call, such as a loop's steps. The kernels are those for a long one, so that
  /// none is compiled when it grows.
  enum class Open : std::uint8_t { none, m, k } open = Open::none;
  /// Work on c that the kernel may take in.
  Epilogue* epilogue = nullptr;

  /// The type in which a kernel holds the factors.
  DType factor_type() const { return holds_pairs(meeting, c.view.type) ? meeting : sum_type(); }
  DType sum_type() const { return is_half(c.view.type) ? f32 : c.view.type; }

  std::int64_t m() const { return c.rows(); }
  std::int64_t n() const { return c.columns(); }
  std::int64_t k() const { return a.columns(); }
  /// The extents that kernels are chosen for.
  std::int64_t planned_m() const { return open == Open::m ? 1 << 20 : m(); }
  std::int64_t planned_k() const { return open == Open::k ? 1 << 20 : k(); }

  /// The same product, written as c' = b' a'.
  void transpose();
};

/// Queues the product. `k` is positive unless c is empty, and the caller holds the device's lock.
void multiply(Product product);

/// The two ways that it chooses between, for a c with elements. False if no vendor's library takes the product.
bool multiply_by_vendor(const Product& product);
/// The same as it stands, with a dense `bias` for each row of c, and then perhaps `relu`.
bool multiply_by_vendor(const Product& product, const Array& bias, bool rectifies);
void multiply_by_kernels(Product product);

}  // namespace weft::ops
