// Recurrences, convolutions, pooling and attention, with their derivatives.
#include <cmath>
#include <weft/nn.hpp>

#include "base/text.hpp"
#include "cases.hpp"

namespace weft::cli {
namespace {

nn::Setup set_up(const nn::Layer& model) {
  Rng rng(1);
  return nn::setup(rng, model, f32, device("reference")).to(default_device());
}

Array flattened(const Tree& tree) {
  std::vector<Array> arrays;
  for (const auto& [name, array] : tree) arrays.push_back(array.to(device("reference")));
  return concat(arrays, none);
}

Array over_padded_rows() {
  const nn::Layer model = nn::bidirectional(nn::gru_cell(3, 5));
  const nn::Setup net = set_up(model);
  const nn::Sequences batch(sample({3, 6, 3}), asarray(std::vector{6, 0, 2}));
  return nn::apply(model, batch, net.parameters, net.state).y;
}

Array lstm_gradients(std::int64_t rows, std::int64_t width) {
  const nn::Layer model = nn::recurrence(nn::lstm_cell(7, width));
  const nn::Setup net = set_up(model);
  const Array x = sample({rows, 3, 7}), weights = sample({rows, width});
  const auto loss = [&](const Tree& p) { return sum(nn::apply(model, x, p, net.state).y * weights); };
  return flattened(value_and_grad(loss, net.parameters).second);
}

/// The output, and each input's gradient.
Array with_gradients(const ArrayFunction& f, const std::vector<Shape>& shapes, DType type = f32) {
  std::vector<Array> inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) inputs.push_back(sample(shape, type, inputs.size() + 1));
  const auto [outputs, pullback] = vjp(f, inputs);
  std::vector<Array> all = pullback({sample(outputs[0].shape(), type)});
  all.push_back(outputs[0]);
  return concat(to(all, device("reference")), none);
}

Case convolution(const std::string& kind, const Shape& x, const Shape& weight, const nn::ConvOptions& options) {
  const auto f = [options](const std::vector<Array>& in) { return std::vector{nn::convolve(in[0], in[1], options)}; };
  return {"convolution, " + kind, 2e-5, [=] { return with_gradients(f, {x, weight}); }};
}

Array pooled() {
  const auto f = [](const std::vector<Array>& in) {
    return std::vector{nn::pool_max(in[0], {3}, {.stride = {2}, .padding = {1}})};
  };
  return with_gradients(f, {{2, 3, 9, 11}});
}

Array attended() {
  const auto f = [](const std::vector<Array>& in) {
    return std::vector{nn::attention(in[0], in[1], in[2], {.causal = true, .mask = sample({41}) > -1})};
  };
  return with_gradients(f, {{2, 37, 12}, {1, 41, 12}, {1, 41, 20}});
}

Array attended_in_halves() {
  const auto f = [](const std::vector<Array>& in) {
    return std::vector{nn::attention(in[0], in[1], in[2], {.causal = true})};
  };
  return with_gradients(f, {{70, 128}, {70, 128}, {70, 128}}, f16);
}

/// One row holds a NaN, which the rectifier must let through.
Array through_dense_layers(DType type) {
  const Array x = sample({9, 24}, type);
  x(2, 3) = NAN;
  const Tree parameters{{"weight", sample({16, 24}, type, 2)}, {"bias", sample({16}, type, 3)}};
  const auto layer = [&](const nn::Activation& function) {
    return nn::apply(nn::dense(24, 16, function), x, parameters, {}).y;
  };
  return concat(to({layer({}), layer(nn::relu)}, device("reference")), 0);
}

Array normalised() {
  const auto f = [](const std::vector<Array>& in) {
    const Array y = nn::apply(nn::layer_norm(77), in[0], {{"weight", in[1]}, {"bias", in[1]}}, {}).y;
    return std::vector{nn::softmax(y) + nn::log_softmax(y, 0)};
  };
  return with_gradients(f, {{45, 77}, {77}});
}

Array decoded() {
  return nn::attention(sample({3, 1, 12}), sample({3, 150, 12}, f32, 2), sample({3, 150, 12}, f32, 3));
}

Array model_functions() {
  const Array x = sample({5, 7}), windows = sliding_windows(pad(x, {{2, 1}}, {PadMode::reflect}), {3});
  const Array products = widening_matmul(sample({5, 9}, i8), sample({9, 8}, i8)).astype(f32) / 4096;
  return logsumexp(windows, -1) + einsum("ijk,ik->ij", {windows, top_k(x, 3).values}) + products;
}

void add_networks(Cases& cases) {
  cases.push_back(convolution("many channels", {2, 9, 7, 8}, {20, 9, 3, 3}, {.padding = {1}}));
  cases.push_back(convolution("depthwise", {2, 3, 40, 60}, {3, 1, 2, 3}, {.stride = {1, 2}, .groups = 3}));
  cases.push_back({"max pooling", 1e-6, pooled});
  cases.push_back({"attention, with gradients", 5e-5, attended});
  cases.push_back({"attention, decoding", 2e-5, decoded});
  cases.push_back({"padding, windows and einsum", 2e-5, model_functions});
  cases.push_back({"recurrence, padded GRU", 2e-5, over_padded_rows});
  cases.push_back({"recurrence, LSTM's gradients", 1e-4, [] { return lstm_gradients(9, 20); }});
  cases.push_back({"recurrence, a wide LSTM's gradients", 1e-4, [] { return lstm_gradients(4, 130); }});
  cases.push_back({"convolution, f16", tolerance_of(f16),
                   [] { return nn::convolve(sample({2, 9, 7, 8}, f16), sample({20, 9, 3, 3}, f16, 2)); }});
  cases.push_back({"attention, f16 with gradients", 1e-2, attended_in_halves});
  for (const DType type : {f32, bf16})
    cases.push_back(
        {cat("dense layers, ", type), 2 * tolerance_of(type), [type] { return through_dense_layers(type); }});
  cases.push_back({"layer norm and softmax with gradients", 1e-4, normalised});
  cases.push_back({"norm of several arrays", 2e-5,
                   [] { return nn::global_norm({{"a", sample({70, 90}).T()}, {"b", sample({5}, f16)}}); }});
}

const Topics topics{add_networks};

}  // namespace
}  // namespace weft::cli
