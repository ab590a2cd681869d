#include <numeric>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/layers.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"

namespace weft::nn {
Layer dense(std::int64_t in, std::int64_t out, Activation function, const DenseOptions& options) {
  check_size("nn::dense", "the number of inputs", in);
  check_size("nn::dense", "the number of outputs", out);
  std::vector<Variable> parameters{{"weight", {out, in}, or_uniform(options.init_weight, in)}};
  if (options.bias) parameters.push_back({"bias", {out}, or_uniform(options.init_bias, in)});
  std::string description = describe("dense", in, out, function.name(), options.bias);

  auto forward = [function = std::move(function), bias = options.bias](Context& context, const Array& x) {
    return affine(x, context.parameter("weight"), bias ? context.parameter("bias") : Array(), function);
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
  const auto forward = [probability](Context& context, const Array& x) {
    check_real_floating("nn::dropout", "the input", x);
    if (context.mode() == Mode::test || probability == 0) return x;
    return where(draw_kept(context, x.shape(), probability), x * dropout_factor(probability), 0);
  };
  return Layer({.description = cat("dropout(", probability, ")"), .state = {generator()}, .forward = forward});
}

Layer flatten() {
  return without_arrays("flatten", [](const Array& x) {
    const Shape shape = x.shape();
    if (shape.empty()) fail<ShapeError>("nn::flatten: a single number has no batch");
    return x.reshape({shape[0], std::accumulate(shape.begin() + 1, shape.end(), std::int64_t{1}, std::multiplies())});
  });
}

Layer activation(Activation function) {
  return Layer({.description = cat("activation(", function.name(), ")"),
                .forward = [function = std::move(function)](Context&, const Array& x) { return function(x); }});
}

Layer chain(std::vector<Layer> layers) { return in_turn("chain", numbered(std::move(layers))); }

Layer chain(std::initializer_list<detail::LayerOrFunction> layers) {
  std::vector<Layer> each;
  each.reserve(layers.size());
  for (const detail::LayerOrFunction& given : layers) each.push_back(given.layer);
  return chain(std::move(each));
}

}  // namespace weft::nn
