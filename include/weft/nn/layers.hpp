// The basic layers. Those with a number of features act on the last axis of an input of any rank.
// A size that is not positive throws ValueError.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>
#include <weft/nn/activations.hpp>
#include <weft/nn/layer.hpp>

namespace weft::nn {

/// An initializer that is not given is PyTorch's: uniform within `1 / sqrt(in)`.
struct DenseOptions {
  bool bias = true;
  Initializer init_weight = {};
  Initializer init_bias = {};
};

/// `function(matmul(x, weight.T()) + bias)`, with "weight" of shape [out, in] and "bias" of shape [out].
Layer dense(std::int64_t in, std::int64_t out, Activation function = {}, const DenseOptions& options = {});

/// The rows of "weight", of shape [count, features], that integers choose. One outside [0, count) is an IndexError, as
/// for `checked_indices`.
Layer embedding(std::int64_t count, std::int64_t features, Initializer init_weight = init::normal());

/// In training, sets each element to 0 with this probability, and scales the rest to keep the mean. Its generator is
/// "key" in the state, so pass the new state on. Throws ValueError unless the probability is in [0, 1].
Layer dropout(double probability);

struct LayerNormOptions {
  double epsilon = 1e-5;  ///< added to the variance
  bool affine = true;     ///< scales by "weight" and adds "bias"
  bool bias = true;       ///< if not, it only scales
};

/// Brings each vector of features to mean 0 and variance 1: Ba, Kiros and Hinton (2016).
Layer layer_norm(std::int64_t features, const LayerNormOptions& options = {});

/// Divides each vector of features by the root of its mean square and `epsilon`, and scales it by "weight": Zhang and
/// Sennrich (2019).
Layer rms_norm(std::int64_t features, double epsilon = 1e-6);

/// Joins all axes but the first.
Layer flatten();

/// A function with no parameters.
Layer activation(Activation function);

/// The layers one after another. Their names are prefixed "0.", "1.", ...
Layer chain(std::vector<Layer> layers);

namespace detail {
struct LayerOrFunction {
  LayerOrFunction(Layer given) : layer(std::move(given)) {}
  LayerOrFunction(Array (*function)(const Array&)) : layer(activation(function)) {}
  template <std::convertible_to<Activation> F>
  LayerOrFunction(F function) : layer(activation(std::move(function))) {}

  Layer layer;
};
}  // namespace detail

/// In braces a function of one array may stand for its `activation`, as in `chain({dense(2, 8), relu, dense(8, 1)})`.
Layer chain(std::initializer_list<detail::LayerOrFunction> layers);

}  // namespace weft::nn
