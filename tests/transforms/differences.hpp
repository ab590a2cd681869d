// The truth that derivatives are tested against: central differences in f64.
#pragma once

#include <weft/gradient.hpp>

#include "support/arrays.hpp"

namespace weft::test {

using Arrays = std::vector<Array>;

/// Seeded numbers between `low` and `high`, made on the host, in a view that is offset, stepped and reversed.
Array strided(const Shape& shape, int seed, DType type = f64, double low = -1, double high = 1);

/// The largest difference between the elements, over the largest of `expected` or 1. NaN counts as infinite.
double distance(const Array& found, const Array& expected);

/// Whether `vjp` agrees with differences of `f` along a random direction in each input, for random cotangents.
testing::AssertionResult matches_differences(const ArrayFunction& f, const Arrays& inputs);

/// The same for `jvp`, along a random direction in all the inputs at once.
testing::AssertionResult matches_differences_forward(const ArrayFunction& f, const Arrays& inputs);

/// Whether `vmap` of `f` agrees with a loop over the examples, with the inputs that are not `batched` shared.
testing::AssertionResult matches_a_loop(const ArrayFunction& f, const std::vector<Arrays>& examples,
                                        const std::vector<bool>& batched);

/// The function from `f`'s inputs to their gradients, for cotangents that depend on the outputs.
ArrayFunction gradient_of(const ArrayFunction& f);

}  // namespace weft::test
