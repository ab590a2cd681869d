// Shapes, axes and slices.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>
#include <weft/detail/small_vector.hpp>

namespace weft {

/// The most axes that an array may have.
inline constexpr int max_rank = 32;

namespace detail {

/// What may be an axis or an index. `bool` may not: in `sum(x, true)` it would be taken for axis 1.
template <class T>
concept Position = std::integral<T> && !std::same_as<T, bool>;

/// An integer of any type, so that a braced list may mix them. One too large for `T` becomes the nearest that fits.
template <std::signed_integral T>
struct AnyInteger {
  template <std::integral From>
  constexpr AnyInteger(From from) : value(static_cast<T>(from)) {
    constexpr auto top = static_cast<T>(~std::uint64_t{0} >> (65 - 8 * sizeof(T)));
    const bool negative = std::is_signed_v<From> && static_cast<std::int64_t>(from) < 0;
    if (static_cast<From>(value) != from || (value < 0) != negative) value = negative ? -top : top;
  }
  constexpr operator T() const { return value; }
  T value;
};

[[noreturn]] void fail_outside_list(std::uint64_t position, bool is_negative, std::size_t size);

[[noreturn]] void fail_to_unpack(std::size_t rank, std::size_t wanted);

/// It takes no room. Compilers name it, or its member, when they refuse `auto [rows, columns] = x.shape()`.
class CallUnpackWithTheRankAsItsTemplateArgument {
  struct Nothing {};
  [[maybe_unused, no_unique_address]] Nothing call_unpack_with_the_rank_as_its_template_argument_;
};

/// A short list of integers that converts to and from `std::vector`.
template <std::signed_integral T>
class IntegerList : public SmallVector<T, 5> {
  using Base = SmallVector<T, 5>;

 public:
  IntegerList() {}  // NOLINT(modernize-use-equals-default): see SmallVector
  IntegerList(std::initializer_list<AnyInteger<T>> values) : Base(values.begin(), values.end()) {}
  IntegerList(std::size_t count, T value) : Base(count, value) {}
  template <std::input_iterator Iterator>
  IntegerList(Iterator first, Iterator last) : Base(first, last) {}
  template <std::integral From>
  IntegerList(const std::vector<From>& values) {
    for (const From value : values) this->push_back(AnyInteger<T>(value));
  }
  operator std::vector<T>() const { return std::vector<T>(this->begin(), this->end()); }

  /// A negative position counts from the end. Throws IndexError for one outside the list.
  template <std::signed_integral Index>
  T& operator[](Index i) {
    return this->data()[place(i, i < 0)];
  }
  template <std::signed_integral Index>
  const T& operator[](Index i) const {
    return this->data()[place(i, i < 0)];
  }
  T& operator[](std::size_t i) { return this->data()[place(i, false)]; }
  const T& operator[](std::size_t i) const { return this->data()[place(i, false)]; }
  T& front() { return (*this)[0]; }
  const T& front() const { return (*this)[0]; }
  T& back() { return (*this)[-1]; }
  const T& back() const { return (*this)[-1]; }

 private:
  template <class Index>
  std::size_t place(Index i, bool from_end) const {
    const std::size_t position = static_cast<std::size_t>(i) + (from_end ? this->size() : 0);
    if (position >= this->size()) fail_outside_list(static_cast<std::uint64_t>(i), from_end, this->size());
    return position;
  }
};

}  // namespace detail

/// An array's extents, outermost first. It has the common members of `std::vector<std::int64_t>`, and `[-1]` is
/// the last extent.
class Shape : detail::CallUnpackWithTheRankAsItsTemplateArgument, public detail::IntegerList<std::int64_t> {
 public:
  using IntegerList::IntegerList;
  /// `rank` zeros, as `std::vector` gives.
  explicit Shape(std::size_t rank) : IntegerList(rank, 0) {}
  Shape() = default;

  /// For `auto [rows, columns] = x.shape().unpack<2>()`. Throws ShapeError for another rank.
  template <std::size_t Rank>
  std::array<std::int64_t, Rank> unpack() const {
    if (size() != Rank) detail::fail_to_unpack(size(), Rank);
    std::array<std::int64_t, Rank> extents{};
    for (std::size_t axis = 0; std::int64_t& extent : extents) extent = data()[axis++];
    return extents;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    return static_cast<const SmallVector&>(a) == static_cast<const SmallVector&>(b);
  }
};

/// One axis or a list of them. A negative axis counts from the end, and `{}` is no axis.
class Axes : public detail::IntegerList<int> {
 public:
  using IntegerList::IntegerList;
  template <detail::Position T>
  Axes(T axis) : IntegerList{axis} {}
  Axes() = default;
};

/// "[2, 3]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

/// Python's `None`: an open end of a slice, a new axis in a subscript, or an option that is left out.
inline constexpr std::nullopt_t none = std::nullopt;

/// Python's `start:stop:step`: negative ends count from the back, and ends past the axis are clipped.
struct Slice {
  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step = 1;
};

/// A whole axis.
inline Slice all() { return {}; }

/// `start:stop:step`. Indexing throws ValueError for a step of 0.
inline Slice slice(std::optional<std::int64_t> start, std::optional<std::int64_t> stop, std::int64_t step = 1) {
  return {start, stop, step};
}

}  // namespace weft
