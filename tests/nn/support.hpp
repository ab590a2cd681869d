// What the tests of networks share.
#pragma once

#include <weft/nn.hpp>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {

/// A case that one of the scripts in data/ has written, on the default device.
Tree from_generator(const std::string& name, const std::string& file = "pytorch");

/// Matches an array of the same shape whose `distance` from `expected` is within the tolerance.
testing::Matcher<const Array&> IsNear(const Array& expected, double tolerance = 1e-5);

/// Whether the trees have the same names, and arrays that are so near.
testing::AssertionResult are_near(const Tree& found, const Tree& expected, double tolerance = 1e-5);

/// The arrays of a model, from a fixed seed.
nn::Setup set_up(const nn::Layer& model, DType type = f32);

/// Normal numbers, which the default device has no part in making.
Array noise(const Shape& shape, DType type = f32, int seed = 1);

}  // namespace weft::test
