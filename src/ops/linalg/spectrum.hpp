// The iterations that find singular values and eigenvalues of square matrices, and what they share.
//
// Each takes f32, f64, c64 or c128, scaled so that the largest element is near 1. A matrix that is all NaN gives NaN
// and a LinAlgError, and so does one on which the iteration does not converge. A GPU is asked only now and then whether
// it is done, and the spare launches do nothing.
#pragma once

#include "ops/linalg/operands.hpp"
#include "ops/linalg/team_launch.hpp"

namespace weft::ops {

/// A value for each row of `vectors`, in no certain order.
struct Spectrum {
  Array values, vectors;
};

Spectrum sorted(const Spectrum& found, bool descending);

/// Matrices whose largest elements have been brought near 1, so that squares stay in range. One that was not finite is
/// all NaN.
struct Scaled {
  explicit Scaled(const Array& x);

  /// Singular values or eigenvalues of `matrices`, as those of the operand.
  Array unscaled(const Array& values) const;

  Array matrices;
  Array factor;  // a power of two, as a matrix of one element
};

/// The singular values, and the rows of `x` turned until they are orthogonal, when those are their lengths.
Spectrum orthogonalise_rows(std::string_view operation, const Array& x);

/// The eigenvalues and orthonormal eigenvectors of a Hermitian `x`.
Spectrum diagonalise(std::string_view operation, const Array& x);

/// The eigenvalues of any complex `x` and, if they are wanted, eigenvectors of any length.
Spectrum triangularise(std::string_view operation, const Array& x, bool wants_vectors);

/// The form of a real value for each column of a call's first input.
graph::Forms infer_real_values(const graph::Call& call);

/// Looks at the progress of an iteration: always on the host, and on a GPU once enough launches are worth the wait.
class Poll {
 public:
  /// Of matrices of one i32, with one batch axis at most. False if it has seen that none is `value`.
  bool may_equal(const Matrices& numbers, std::int64_t value);
  void count_launch() { ++launches_; }

 private:
  std::int64_t launches_ = 0;  // since it last looked
};

/// The two ways in which an iteration fails.
class SpectrumChecks {
 public:
  SpectrumChecks(Launch& launch, std::string_view operation);

  /// In the body, by one item. Returns `value`, or NaN if the iteration `is_unfinished`.
  Value checked(const TeamLaunch::Work& work, const Value& value, const Value& is_unfinished) const;

 private:
  Check finite_, converged_;
};

}  // namespace weft::ops
