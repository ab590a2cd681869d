// For libraries that build a kernel around their users' functions, as the ODE solvers do.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>
#include <weft/device.hpp>
#include <weft/value.hpp>

namespace weft::detail {

/// Two things that have the same are the same.
using Identity = std::array<std::uint64_t, 2>;

/// What `make` gave for the key, or now gives. The last 128 are kept, for all threads.
std::shared_ptr<const void> remembered(std::span<const std::uint64_t> key,
                                       const std::function<std::shared_ptr<const void>()>& make);

/// A function of the kernel language that has been traced once, and that any kernel can take in later. It needs nothing
/// that the C++ function captured.
class RecordedFunction {
 public:
  /// Gives the value of the hole `which` at `x`. If that is just one of the arguments, `argument` says which.
  using Fill = std::function<Value(std::size_t which, const Value& x, std::optional<std::size_t> argument)>;

  /// Calls `f` with `count` values of `type`, which its weak numbers take too unless they meet another floating type.
  /// Its indices are checked if they would be on `device`.
  RecordedFunction(const std::function<Values(const Values&)>& f, std::size_t count, DType type, const Device& device);

  /// While a function is recorded: a value of `x`'s type that is left open.
  static Value hole(std::size_t which, const Value& x);

  /// In a kernel's body.
  Values operator()(const Values& arguments, const Fill& fill = {}) const;

  const Identity& identity() const;
  const std::vector<DType>& results() const;
  std::size_t instructions() const;
  /// Whether it compares or rounds floating-point numbers, and so may jump as its arguments move.
  bool may_jump() const;

 private:
  struct Code;
  std::shared_ptr<const Code> code_;
};

/// A forward derivative whose tangents a kernel can set and read at any place.
class Tangents {
 public:
  /// It runs from its first use to its last, or through the whole kernel. It may not be used within another.
  enum class Reach : std::uint8_t { uses, kernel };

  explicit Tangents(Reach reach);

  /// `x`, with this tangent in place of its own.
  Value with(const Value& x, const Value& tangent) const;
  Value of(const Value& x) const;

 private:
  std::uint64_t number_;
};

}  // namespace weft::detail
