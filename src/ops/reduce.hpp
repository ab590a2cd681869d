// Making reduction nodes.
#pragma once

#include <optional>

#include "array/node.hpp"

namespace weft::ops {

extern const array::Reducer sum_reducer, product_reducer;

struct Reduction {
  std::string_view name;
  const array::Reducer& reducer;
  Scalar neutral;
  DType accumulator;
  DType result;
  /// The total is divided by this, if there is one.
  std::optional<double> divisor = std::nullopt;
};

/// The pending reduction of `x` over `axes`.
Array reduce(const Reduction& reduction, const Array& x, AxisSet axes, bool keepdims);

/// The type in which `type` is summed unless the user says otherwise.
DType total_type(DType type);

}  // namespace weft::ops
