// One transform of many lines.
#pragma once

#include "ops/fft/plan.hpp"

namespace weft::ops::fourier {

/// The lines that are read, or those that are written. Everything counts real numbers: part `p` of element `j` of the
/// first line is at `offset + j * pair + p * part`.
struct Side {
  runtime::Block block;
  std::int64_t offset, pair, part;
  /// It is too large for a CPU core's cache, or a piece of something that is.
  bool far = false;

  bool is_dense() const { return pair == 2 && part == 1; }
  /// Whether the elements of lines that are `step` apart lie side by side.
  bool leaves_no_gaps(std::int64_t step) const { return step == 1 || (step == 2 && part == 1); }
};

inline constexpr std::int64_t cache_line = 64;  // bytes, on a CPU

/// Whether so many bytes, with as many beside them and a kernel's own, crowd the caches of a CPU's cores.
inline bool is_far(const Target& target, std::int64_t bytes) {
  return 3 * bytes > target.cores * target.cache_bytes[1];
}

/// An axis along which there are lines, with the steps from one to the next on each side and in their turns.
struct Axis {
  std::int64_t extent, in, out, turn = 0;
};

struct Lines {
  DeviceState* device;
  DType real;
  Side in, out;
  SmallVector<Axis, 4> axes;
  /// Each line is written over its own input. Otherwise the sides do not overlap.
  bool in_place = false;
  bool conjugate_in = false, conjugate_out = false;
  double scale = 1;

  std::int64_t count() const;
  /// With as few axes as will do, and the output's densest last.
  Lines merged() const;
};

/// Whether a transform is likely to be repeated, and so to repay a kernel of its own.
enum class Use : std::uint8_t { often, once };

/// The choices that decide how a transform of merged lines rounds.
struct Method {
  static Method choose(const Lines& lines, const Transform& transform, Use use = Use::often);

  enum class Way : std::uint8_t {
    whole,  // in one pass, in which a CPU's lanes run across several lines
    along,  // in one pass, in which they run along each line
    cut     // each line is cut into short ones
  };

  Way way;
  bool general;  // one kernel serves every length
};

/// The caller holds the device's lock. `method` is for lines that are a piece of others, and must round as those would.
void transform_lines(const Lines& lines, const Transform& transform, Use use = Use::often,
                     std::optional<Method> method = {});

}  // namespace weft::ops::fourier
