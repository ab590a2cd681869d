#include "nn/building.hpp"

#include <algorithm>
#include <cmath>
#include <weft/creation.hpp>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>

#include "nn/checks.hpp"
#include "nn/node.hpp"

namespace weft::nn {

Initializer or_uniform(const Initializer& given, std::int64_t size) {
  const double bound = 1 / std::sqrt(static_cast<double>(size));
  return given ? given : init::uniform(-bound, bound);
}

std::string describe(std::string_view kind, std::int64_t in, std::int64_t out, std::string_view extra, bool bias) {
  return cat(kind, "(", in, ", ", out, extra.empty() ? "" : ", ", extra, bias ? ")" : ", no bias)");
}

std::vector<std::pair<std::string, Layer>> numbered(std::vector<Layer> layers) {
  std::vector<std::pair<std::string, Layer>> children;
  children.reserve(layers.size());
  for (Layer& layer : layers) children.emplace_back(std::to_string(children.size()), std::move(layer));
  return children;
}

Layer in_turn(std::string description, std::vector<std::pair<std::string, Layer>> children) {
  const auto forward = [count = children.size()](Context& context, const Array& x) {
    Array y = x;
    for (std::size_t child = 0; child < count; ++child) y = context.apply(child, y);
    return y;
  };
  const auto forward_many = [count = children.size()](Context& context, std::vector<Array> arrays) {
    for (std::size_t child = 0; child < count; ++child) arrays = context.apply_many(child, arrays);
    return arrays;
  };
  // Several arrays may pass from one child to the next, even where one goes in and one comes out.
  const bool passes_many = std::ranges::any_of(children, [&](const auto& child) {
    return detail::LayerNode::of(child.second, description).definition.forward_many != nullptr;
  });
  LayerDefinition made{.description = std::move(description), .children = std::move(children), .forward = forward};
  if (passes_many) {
    made.forward = {};
    made.forward_many = forward_many;
  }
  return Layer(std::move(made));
}

Layer without_arrays(std::string description, std::function<Array(const Array&)> function) {
  return Layer({.description = std::move(description),
                .forward = [function = std::move(function)](Context& context, const Array& x) {
                  return naming_layer(context, [&] { return function(x); });
                }});
}

Array naming_layer(const Context& context, const std::function<Array()>& work) {
  try {
    return work();
  } catch (const ShapeError& error) {
    fail<ShapeError>("nn::apply: ", context.title(), " cannot take its input: ", error.what());
  }
}

void check_floating_input(const Context& context, const Array& x) {
  if (!is_real_floating(x.dtype()))
    fail<TypeError>("nn::apply: ", context.title(), " takes a real floating type, not ", x.dtype(),
                    "; convert the input with astype");
}

Array affine(const Array& x, const Array& weight, const Array& bias, const Activation& function) {
  // All rows as one matrix, so that the weight's gradient is one product.
  Shape shape = x.shape();
  const Array rows = x.ndim() == 2 ? x : x.reshape({x.size() / shape.back(), shape.back()});
  const bool rectifies = function.name() == "relu";
  Array y = bias.has_value() ? weft::detail::affine_in_one_call(rows, weight, bias, rectifies) : Array();
  const bool is_activated = rectifies && y.has_value();
  if (!y.has_value()) {
    y = matmul(rows, weight.T());
    if (bias.has_value()) y = std::move(y) + bias;
  }
  shape.back() = weight.shape()[0];
  if (x.ndim() != 2) y = std::move(y).reshape(shape);
  return is_activated ? std::move(y) : function(std::move(y));
}

Array for_channels(const Array& vector, const Array& images) {
  Shape shape = vector.shape();
  shape.resize(images.shape().size() - 1, 1);
  return vector.reshape(shape);
}

Variable generator() {
  return {"key", {4}, [](Rng& rng, const Shape& shape, DType /*type*/, Device device) {
            return rng.integers(0, std::int64_t{1} << 32, shape, u32, device);
          }};
}

Array draw_kept(Context& context, const Shape& shape, double probability) {
  const Array key = context.state("key");
  if (key.shape() != Shape{4} || key.dtype() != u32)
    check_array("nn::apply", named("state", context.full_name("key")), key, {4}, u32, key.device());
  Array kept = keyed_uniform(key, shape) >= probability;
  context.set_state("key", (key + (arange(4, u32, key.device()) == 0)).eval());  // the next draw
  return kept;
}

double dropout_factor(double probability) { return probability < 1 ? 1 / (1 - probability) : 0; }

}  // namespace weft::nn
