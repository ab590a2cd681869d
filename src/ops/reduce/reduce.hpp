// Reductions.
#pragma once

#include <optional>

#include "graph/primitive.hpp"

namespace weft::ops {

extern const array::Reducer sum_reducer, product_reducer, max_reducer;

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

/// Its numbers are the set of the reduced axes, and whether they are kept. Its operands are those of a reduction's
/// node.
extern const graph::Primitive reduce_primitive;

/// Its reverse derivative.
array::Arrays pull_reduction(const graph::Backward& back);
graph::Needs needs_of_reduction(const graph::Call& call, const std::vector<bool>& wanted);

/// The type in which `type` is summed unless the user says otherwise.
DType total_type(DType type);

}  // namespace weft::ops
