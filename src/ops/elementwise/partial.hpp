// The reverse derivatives of elementwise formulas, made from the IR's forward ones, so that no operation needs a rule.
#pragma once

#include <vector>

#include "array/node.hpp"

namespace weft::ops {

/// The gradient for one operand of a formula.
struct Partial {
  enum class Form : std::uint8_t { zero, cotangent, formula };
  Form form;
  /// Takes the result's cotangent and then the operands that `uses` lists, or else the result if it `uses_result`. It
  /// gives the operand's type.
  array::Formula formula;
  std::vector<std::size_t> uses;
  bool uses_result = false;
};

/// That for operand `index`, where the operands have `types` and the result is converted to `result`.
/// Those that were used last are kept. Throws ValueError for a user's function that `jvp` would refuse.
std::shared_ptr<const Partial> partial(const array::Formula& formula, std::span<const DType> types, DType result,
                                       std::size_t index);

/// What does not reach the result, such as a branch that is not taken, has no gradient whatever its slope.
Value zero_if_unreached(const Value& cotangent, const Value& gradient);

}  // namespace weft::ops
