// The orthogonal factor of a QR factorisation, kept as Householder reflections.
#pragma once

#include <optional>

#include "ops/linalg/factor.hpp"

namespace weft::ops {

/// All its operands come from one workspace, and none is empty. The caller holds the device's lock.
class Reflections {
 public:
  /// Factors `a`, which it keeps and overwrites, and sets the upper triangle of `r`.
  Reflections(const Workspace& space, Matrices a, Matrices r);

  /// Multiplies the first columns of the identity by q.
  void form(Matrices q) const;
  /// Multiplies `x` by q. It is zero below the rows that r has.
  void expand(Matrices x) const;
  /// Multiplies `x` by the adjoint of q, but may leave anything below those rows.
  void project(Matrices x) const;

 private:
  std::int64_t last_block() const;
  Matrices s(std::int64_t top, std::int64_t bottom, std::int64_t left, std::int64_t right) const;
  void factor(std::int64_t left, std::int64_t right) const;
  void factor_panel(std::int64_t left, std::int64_t right) const;
  void reflect(std::int64_t left, std::int64_t right, const Matrices& columns, bool adjoint,
               std::optional<std::int64_t> bottom = std::nullopt) const;

  Workspace space_;
  Matrices v_, r_, s_{};
  std::int64_t count_;
};

}  // namespace weft::ops
