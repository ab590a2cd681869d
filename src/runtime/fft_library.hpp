// A vendor's library of Fourier transforms, which a Driver may also implement.
#pragma once

#include <compare>

#include "runtime/backend.hpp"

namespace weft::runtime {

/// Unscaled transforms of `batch` lines of `n` points. Real lines give the first n / 2 + 1 frequencies.
struct FftLayout {
  /// Both are positive, and count the side's own elements.
  struct Steps {
    std::int64_t element, line;
    auto operator<=>(const Steps&) const = default;
  };

  DType input;  // f32, f64, c64 or c128
  std::int64_t n, batch;
  Steps in, out;
  bool in_place = false;
  bool backward = false;  // with positive exponents; for complex lines only
  /// A "line" may be a dense block, with these extents before `n`, which is transformed along all its axes.
  std::array<std::int64_t, 2> outer{1, 1};

  /// Of the axes that are transformed, the outermost first.
  Shape extents() const {
    Shape all;
    for (const std::int64_t extent : outer) {
      if (extent > 1) all.push_back(extent);
    }
    all.push_back(n);
    return all;
  }
  /// The elements of the result along the last axis.
  std::int64_t frequencies() const { return is_complex(input) ? n : n / 2 + 1; }

  auto operator<=>(const FftLayout&) const = default;
};

/// The caller of each member, the destructor too, holds the device's lock.
class FftPlan {
 public:
  virtual ~FftPlan() = default;

  virtual std::int64_t workspace_bytes() const = 0;

  /// Queues the transforms. The sides are apart or, in place, the same. They are aligned as complex numbers are.
  virtual void run(void* in, void* out, void* workspace) const = 0;
};

class FftLibrary {
 public:
  /// Null if the library is absent, or does not take the layout.
  virtual std::unique_ptr<FftPlan> plan_fft(const FftLayout& layout) = 0;

 protected:
  ~FftLibrary() = default;
};

}  // namespace weft::runtime
