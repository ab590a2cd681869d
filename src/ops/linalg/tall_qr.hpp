// Reduces a tall matrix to a triangle, for work that needs only products with the orthogonal factor. Blocks of rows are
// factored side by side, each within a cache, and then the stack of their triangles in the same way: Demmel et al.,
// "Communication-optimal parallel and sequential QR and LU factorizations" (2012).
#pragma once

#include <memory>

#include "ops/linalg/reflections.hpp"

namespace weft::ops {

/// Arrays have the batch axes and the type of `x`, which is one that is computed in. It takes the device's lock itself.
class TallQR {
 public:
  /// `x` is not empty, and has at least as many rows as columns.
  TallQR(std::string_view operation, const Array& x);

  /// Square, with zeros below the diagonal.
  const Array& r() const { return rest_ ? rest_->r() : r_; }
  /// q times `z`, which has as many rows as r.
  Array expand(const Array& z) const;
  /// The adjoint of q times `b`, which has as many rows as `x`.
  Array project(const Array& b) const;

 private:
  /// Sets `blocks` to the rows of `x` and then zeros.
  void deal(const Array& x, const Matrices& blocks) const;
  /// The rows of all the blocks, as one matrix.
  Array joined(const Matrices& blocks) const;

  Shape batch_;
  std::int64_t rows_, columns_, blocks_, height_;
  Workspace space_;  // with a further batch axis, if there are several blocks
  std::optional<Reflections> reflections_;
  Array r_;
  std::unique_ptr<TallQR> rest_;
};

}  // namespace weft::ops
