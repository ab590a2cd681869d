// The products before and after a loop, which take all its steps at once. Their kernels
// do not depend on the number of steps.
#pragma once

#include "transforms/scan/program.hpp"

namespace weft::transforms::fused {

/// The columns of an operand that a source term reads.
Array columns_of(const Array& operand, const Term& source);

/// [steps, rows, k] times [k, n].
Array at_all_steps(const Array& x, const Array& matrix);

/// The [m, n] that is the sum over all steps and rows of the outer products of [steps, rows, m] and [steps, rows, n].
Array over_all_steps(const Array& a, const Array& b);

/// The same for each row by itself: [1, rows, m, n].
Array over_all_steps_by_row(const Array& a, const Array& b);

/// [steps, rows, n] summed to [1, rows, n].
Array sum_of_steps(const Array& x);

}  // namespace weft::transforms::fused
