// Making reduction nodes.
#pragma once

#include <optional>

#include "array/node.hpp"

namespace weft::ops {

extern const array::Reducer sum_reducer, product_reducer;

/// Adds each of one state's totals to the other's.
Values add_totals(const array::Reducer& self, const Values& a, const Values& b);

/// Its first operand over its second, which is real.
extern const array::Formula division;

struct Reduction {
  std::string_view name;
  const array::Reducer& reducer;
  Scalar neutral;
  DType accumulator;
  DType result;
  /// The total is divided by this, if there is one.
  std::optional<double> divisor = std::nullopt;
  /// For a reducer with parts: their type, and what makes the result of their totals and the divisor.
  DType state = accumulator;
  const array::Formula* finish = nullptr;
};

/// The pending reduction of `x` over `axes`.
Array reduce(const Reduction& reduction, const Array& x, AxisSet axes, bool keepdims);

/// The type in which `type` is summed unless the user says otherwise.
DType total_type(DType type);

}  // namespace weft::ops
