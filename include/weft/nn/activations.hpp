// Activation functions. Each is finite, with a finite derivative, for every finite input.
#pragma once

#include <concepts>
#include <functional>
#include <string_view>
#include <utility>
#include <weft/array.hpp>

namespace weft::nn {

/// A function of one array: an overloaded name such as `weft::tanh`, or any callable. The default changes nothing.
class Activation {
 public:
  Activation(Array (*function)(const Array&) = nullptr) : plain_(function) {}
  template <std::invocable<Array> F>
  Activation(F function) : callable_(std::move(function)) {}

  Array operator()(Array x) const;
  /// The name of one of Weft's, "custom" for any other, and nothing for the default.
  std::string_view name() const;

 private:
  Array (*plain_)(const Array&) = nullptr;
  std::function<Array(Array)> callable_;
};

Array relu(const Array& x);
/// `slope * x` below 0. The default slope is 0.01.
Array leaky_relu(const Array& x);
Array leaky_relu(const Array& x, double slope);
/// `expm1(x)` below 0.
Array elu(const Array& x);
/// `1 / (1 + exp(-x))`.
Array sigmoid(const Array& x);
/// `x * sigmoid(x)`.
Array silu(const Array& x);
/// `x` times the normal distribution function of `x`, with no approximation by tanh.
Array gelu(const Array& x);
/// The approximation of `gelu` by tanh, which GPT-2 and others were trained with: Hendrycks and Gimpel (2016).
Array gelu_tanh(const Array& x);
/// `log(1 + exp(x))`.
Array softplus(const Array& x);

/// `exp(x)` scaled to sum to 1 along the last axis or along `axis`, and its logarithm.
Array softmax(const Array& x);
Array softmax(const Array& x, int axis);
Array log_softmax(const Array& x);
Array log_softmax(const Array& x, int axis);

}  // namespace weft::nn
