// One merge of divide and conquer: the spectrum of a diagonal matrix that a vector has changed.
#pragma once

#include <optional>
#include <vector>
#include <weft/array.hpp>

namespace weft::ops {

/// The eigensystem of diag(d) + z z^T. With a `top`, the SVD of diag(d) whose row `top` has been replaced by z. Then no
/// element of d is negative, that at `top` is 0, and z may have one more, for a further column.
class Merge {
 public:
  /// The vectors will be of `type`, whose precision decides what is negligible.
  Merge(std::vector<double> d, std::vector<double> z, std::optional<std::size_t> top, DType type, Device device);

  /// Eigenvalues rise, and singular values fall.
  std::vector<double> values() const;
  /// As columns: the eigenvectors, or the right singular vectors and then any null vector.
  Array right_vectors() const;
  Array left_vectors() const;

 private:
  /// It moves the whole weight of the pole `from` to the pole `to`.
  struct Rotation {
    std::size_t from, to;
    double cosine, sine;
  };

  /// A root is held as its distance from the nearest pole, so that its distances from all are accurate. For singular
  /// values that is a difference of squares.
  struct Root {
    double pole, offset;
    /// Where deflation has left the pole itself as the root: the axis that is its vector.
    std::optional<std::size_t> axis;
  };

  double normalise();
  std::vector<std::size_t> deflate(double tolerance);
  Rotation rotation(std::size_t from, std::size_t to) const;
  void rotate(const Rotation& by);
  void solve(const std::vector<std::size_t>& kept);
  double value_of(const Root& root) const;
  Array vectors(const std::vector<double>& numerators, bool is_left) const;

  std::vector<double> d_, z_;  // at the end, z is 0 wherever a pole was deflated
  std::optional<std::size_t> top_;
  DType type_;
  Device device_;
  double scale_ = 0;
  std::vector<Rotation> rotations_;
  std::vector<Root> roots_;
};

}  // namespace weft::ops
