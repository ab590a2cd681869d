// What the definitions of the built-in layers and cells share.
#pragma once

#include <weft/nn/activations.hpp>
#include <weft/nn/layer.hpp>

namespace weft::nn {

/// `given` if there is one, else PyTorch's default: uniform within `1 / sqrt(size)`.
Initializer or_uniform(const Initializer& given, std::int64_t size);

/// Such as "dense(3, 4, relu, no bias)". `extra` may be empty.
std::string describe(std::string_view kind, std::int64_t in, std::int64_t out, std::string_view extra, bool bias);

/// With the names "0", "1", ...
std::vector<std::pair<std::string, Layer>> numbered(std::vector<Layer> layers);

/// The layer that runs each child on the output of the one before.
Layer in_turn(std::string description, std::vector<std::pair<std::string, Layer>> children);

/// A layer with no parameters and no state, whose errors name it.
Layer without_arrays(std::string description, std::function<Array(const Array&)> function);

/// What `work` gives. If it throws a ShapeError, the message gains the layer's name.
Array naming_layer(const Context& context, const std::function<Array()>& work);

/// Throws a TypeError that names the layer unless `x` is of a real floating type.
void check_floating_input(const Context& context, const Array& x);

/// `function(matmul(x, weight.T()) + bias)`, where the bias may be `Array()`.
Array affine(const Array& x, const Array& weight, const Array& bias, const Activation& function = {});

/// A vector as it broadcasts along axis 1 of `images`.
Array for_channels(const Array& vector, const Array& images);

/// The state "key", a generator for `keyed_uniform`.
Variable generator();
/// Booleans that are false with this probability. It moves the layer's generator on.
Array draw_kept(Context& context, const Shape& shape, double probability);
/// What the elements that are kept are scaled by, so that the mean stays.
double dropout_factor(double probability);

}  // namespace weft::nn
