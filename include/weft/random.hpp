// Random numbers.
#pragma once

#include <cstdint>
#include <weft/array.hpp>

namespace weft {

/// A stream of random arrays, from the counter-based generator Philox 4x32-10. One seed gives the same numbers on
/// every device and with any number of threads: uniform ones to the bit, normal ones within a few ulp.
/// A copy repeats the stream from where it was made.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : seed_(seed) {}

  /// Uniform in [0, 1). Throws TypeError unless `type` is a real floating type.
  Array uniform(const Shape& shape, DType type = f32, Device device = default_device());

  /// Normal with mean 0 and variance 1, and always finite. Throws TypeError unless `type` is a real floating type.
  Array normal(const Shape& shape, DType type = f32, Device device = default_device());

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace weft
