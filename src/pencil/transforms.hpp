// The kinds of transform, and running several of them on one rank's data.
#pragma once

#include <string>
#include <vector>
#include <weft/pencil.hpp>

namespace weft::pencil {

/// "[fft, fft, rfft]". Throws ValueError for a number that names no transform.
std::string describe(const std::vector<Transform>& transforms);

/// The wavenumber of mode `k` of a transform of `n` points, on a domain of that length.
double wavenumber(Transform transform, std::int64_t k, std::int64_t n, double length);

/// A transform's adjoint is its inverse, with its operand and its result multiplied by a weight at each index.
struct AdjointWeights {
  double of_input, of_output;
};
/// For a transform of `n` points.
AdjointWeights adjoint_weights(Transform transform, std::int64_t index, std::int64_t n);

enum class Direction : std::uint8_t { forward, inverse };

/// The transforms along some axes, from one view into another. The two are the same or share no memory, but of a real
/// and a complex one never the same. The inverse overwrites a complex source if the target is real.
class LocalTransform {
 public:
  /// `transforms` has an entry for every axis of the array.
  LocalTransform(const std::vector<Transform>& transforms, const Axes& axes, Direction direction);

  void operator()(const Array& target, const Array& source) const;

 private:
  void fourier(const Array& target, const Array& source) const;

  Direction direction_;
  Axes fourier_axes_;
  bool halves_ = false;  // the last of those has the real transform
  std::vector<std::pair<Transform, Axes>> real_to_real_;
};

}  // namespace weft::pencil
