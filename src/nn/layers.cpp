#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/indexing.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/layers.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"

namespace weft::nn {
namespace {

/// Each row less its mean, over the root of its variance and `epsilon`. It takes only sums, so `scan` can fuse it.
Array standardised(const Array& x, double epsilon) {
  // A mean is rounded by as much as nearly equal elements differ, so it is taken twice. Halves cannot overflow.
  const Array half = 0.5 * x, rough = half - stop_gradient(mean(half, -1, true));
  const Array centred = rough - mean(rough, -1, true);
  // Any constant factor cancels. This one keeps the squares in range.
  const double floor = std::sqrt(epsilon) / 2;
  const Array size = stop_gradient(mean(abs(rough), -1, true));
  const Array factor = 1 / maximum(size, std::max(floor, finfo(x.dtype()).smallest_normal)), scaled = centred * factor;
  const Array variance = sum(square(scaled), -1, true) / static_cast<double>(x.shape().back());
  return scaled * (1 / sqrt(variance + square(floor * factor)));
}

}  // namespace

Layer dense(std::int64_t in, std::int64_t out, Activation function, const DenseOptions& options) {
  check_size("nn::dense", "the number of inputs", in);
  check_size("nn::dense", "the number of outputs", out);
  std::vector<Variable> parameters{{"weight", {out, in}, or_uniform(options.init_weight, in)}};
  if (options.bias) parameters.push_back({"bias", {out}, or_uniform(options.init_bias, in)});
  std::string description = describe("dense", in, out, function.name(), options.bias);

  auto forward = [=, function = std::move(function), bias = options.bias](Context& context, const Array& x) {
    // All rows as one matrix, so that the weight's gradient is one product.
    Array y = matmul(x.ndim() == 2 ? x : x.reshape({x.size() / in, in}), context.parameter("weight").T());
    if (bias) y = std::move(y) + context.parameter("bias");
    if (x.ndim() == 2) return function(std::move(y));
    Shape shape = x.shape();
    shape.back() = out;
    return function(std::move(y).reshape(shape));
  };
  return Layer({.description = std::move(description),
                .features = in,
                .parameters = std::move(parameters),
                .forward = std::move(forward)});
}

Layer embedding(std::int64_t count, std::int64_t features, Initializer init_weight) {
  check_size("nn::embedding", "the number of rows", count);
  check_size("nn::embedding", "the number of features", features);
  const auto forward = [count](Context& context, const Array& x) {
    return take(context.parameter("weight"), checked_indices(x, count, "nn::embedding: in the input"), 0);
  };
  return Layer({.description = cat("embedding(", count, ", ", features, ")"),
                .parameters = {{"weight", {count, features}, std::move(init_weight)}},
                .forward = forward});
}

Layer dropout(double probability) {
  check_range("nn::dropout", "the probability", probability, 0, 1);
  const auto draw_key = [](Rng& rng, const Shape& shape, DType /*type*/, Device device) {
    return rng.integers(0, std::int64_t{1} << 32, shape, u32, device);
  };
  const auto forward = [probability](Context& context, const Array& x) {
    check_real_floating("nn::dropout", "the input", x);
    if (context.mode() == Mode::test || probability == 0) return x;
    const Array key = context.state("key");
    if (key.shape() != Shape{4} || key.dtype() != u32)
      check_array("nn::apply", cat("state ", std::quoted(context.full_name("key"))), key, {4}, u32, x.device());
    const Array kept = keyed_uniform(key, x.shape()) >= probability;
    context.set_state("key", (key + (arange(4, u32, x.device()) == 0)).eval());  // the next draw
    return where(kept, x * (probability < 1 ? 1 / (1 - probability) : 0), 0);
  };
  return Layer(
      {.description = cat("dropout(", probability, ")"), .state = {{"key", {4}, draw_key}}, .forward = forward});
}

Layer layer_norm(std::int64_t features, const LayerNormOptions& options) {
  check_size("nn::layer_norm", "the number of features", features);
  check_not_negative("nn::layer_norm", "epsilon", options.epsilon);
  std::vector<Variable> parameters;
  if (options.affine) parameters = {{"weight", {features}, init::constant(1)}, {"bias", {features}}};
  const auto forward = [options](Context& context, const Array& x) {
    check_real_floating("nn::layer_norm", "the input", x);
    Array y = standardised(widened(x), options.epsilon);
    if (options.affine) y = y * context.parameter("weight") + context.parameter("bias");
    return converted(y, x.dtype());
  };
  return Layer({.description = cat("layer_norm(", features, ")"),
                .features = features,
                .parameters = std::move(parameters),
                .forward = forward});
}

Layer activation(Activation function) {
  return Layer({.description = cat("activation(", function.name(), ")"),
                .forward = [function = std::move(function)](Context&, const Array& x) { return function(x); }});
}

Layer chain(std::vector<Layer> layers) {
  std::vector<std::pair<std::string, Layer>> children;
  children.reserve(layers.size());
  for (Layer& layer : layers) children.emplace_back(std::to_string(children.size()), std::move(layer));
  return in_turn("chain", std::move(children));
}

}  // namespace weft::nn
