// What a trace of a user's kernel depends on, and how it asks for the rest at launch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/shapes.hpp"

namespace weft::kernel {

/// An array argument's type and layout, less its numbers.
struct ArrayForm {
  /// In place of a stride that is not 0, 1 or -1, and so is not fixed in the kernel.
  static constexpr std::int8_t any_stride = 2;

  DType type;
  DType index;  // i32, unless an extent or an offset needs i64
  SmallVector<std::int8_t, 8> strides;
};

/// A number that describes an array argument. The body reads it as a weak argument, counted after the user's own.
struct LayoutNumber {
  enum class Field : std::uint8_t { offset, extent, stride };
  static constexpr std::size_t first = std::size_t{1} << 31;

  std::size_t array;
  Field field;
  std::size_t axis = 0;

  std::size_t encode() const { return first + (array * 3 + static_cast<std::size_t>(field)) * max_rank + axis; }
  static std::optional<LayoutNumber> decode(std::size_t argument) {
    if (argument < first) return std::nullopt;
    const std::size_t rest = (argument - first) / max_rank;
    return LayoutNumber{rest / 3, static_cast<Field>(rest % 3), (argument - first) % max_rank};
  }
};

/// As traced, array `i` of a launch has slot `first_array_slot + i`.
inline constexpr std::uint32_t fault_slot = 0, print_slot = 1, first_array_slot = 2;

}  // namespace weft::kernel
