// A transform of one line, as a list of simple steps and the tables that they read.
//
// A line is a run of real numbers, of which a step may take each two as a complex one. Each step reads one line and
// writes another, in rounds that do not depend on each other. All go forward: an inverse conjugates what it reads and
// what it writes.
#pragma once

#include <compare>
#include <memory>
#include <vector>

#include "array/storage.hpp"

namespace weft::ops::fourier {

using runtime::DeviceState;

/// An unscaled transform of length `n`.
struct Transform {
  enum class Family : std::uint8_t { complex, from_real, to_real, cosine, sine };

  Family family;
  std::int64_t n;
  int type = 0;             // of a cosine or sine transform
  bool orthogonal = false;  // its ends are weighted so
  /// If set, it is a later part of a longer transform. Each line has a `turn` below this, and its element j is first
  /// multiplied by exp(-2 pi i j turn / (n turns)).
  std::int64_t turns = 0;

  /// How many real numbers it reads, and writes.
  std::int64_t inputs() const { return reals(Family::to_real); }
  std::int64_t outputs() const { return reals(Family::from_real); }
  bool is_trigonometric() const { return family >= Family::cosine; }

  auto operator<=>(const Transform&) const = default;

 private:
  std::int64_t reals(Family halved) const {
    if (family == halved) return (n / 2 + 1) * 2;
    return family == Family::complex ? 2 * n : n;
  }
};

struct Step {
  enum class Form : std::int32_t {
    // These give each of `length` complex numbers by itself, and so can be done as the next step reads it.
    copy,
    modulate,            // times a table's; the input has `span` elements, and the table zeros after that many
    modulate_conjugate,  // the same for the input's conjugate
    twiddle,             // see Transform::turns; `span` turns share a row of the coarser of two tables
    widen,               // from a real number
    mirror,              // from the first half of a Hermitian line, reversed so that the transform runs backward

    narrow,       // the real parts
    mix,          // each of `length` real numbers is a weighted sum of two
    split,        // from the transform of `length` pairs of real numbers to that of the numbers
    join,         // the reverse, reversed likewise
    butterflies,  // a stage of `radix`, after stages whose radices multiply to `span`
    transform,    // a whole complex one, of a line that no group can hold
  };

  Form form;
  std::int32_t radix = 0;
  std::int64_t length = 0, span = 0;
  std::int64_t numbers = 0, indices = 0;  // where its tables start

  bool is_pointwise() const { return form <= Form::mirror; }
  std::int64_t rounds() const;
  /// How many real numbers it writes.
  std::int64_t outputs() const;
};

/// How a plan is run.
struct Style {
  /// By the one kernel that reads its steps from a table, and not by one that is compiled for them.
  bool general;
  /// Each step by launches of its own.
  bool spread = false;
  /// The lanes that take neighbouring rounds of one line, or 0 if each has a line of its own.
  std::uint8_t lanes = 0;

  auto operator<=>(const Style&) const = default;
};

/// The radices that the general kernel has.
inline constexpr std::array general_radices{2, 3, 4, 5, 7};

struct Plan {
  /// In `indices` from `listing` on, the general kernel finds each step as these words.
  enum Word : std::uint8_t { form, radix, length, span, numbers_start, indices_start, rounds, word_count };

  Transform transform;
  std::vector<Step> steps;
  Array numbers, indices;
  std::int64_t listing = 0;
  /// The most real numbers that a line has between two steps, or at either end.
  std::int64_t longest = 0;
};

/// The length of the complex transforms that a plan would be built on.
std::int64_t inner_length(const Target& target, const Transform& transform, bool general);

/// The fewest factors of `n`, but at least `least`, that are primes or at most `limit`: of like size, largest first.
Shape balanced_factors(std::int64_t n, std::int64_t limit, std::size_t least = 1);

/// `real` is f32 or f64. The caller holds the device's lock.
Plan make_plan(DeviceState& device, DType real, const Transform& transform, Style style);

}  // namespace weft::ops::fourier
