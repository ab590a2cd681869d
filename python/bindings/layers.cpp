// Weft's own layers, and the functions that they are made of.
#include <array>

#include "networks.hpp"

namespace weft::python {
namespace {

using namespace nn;
using std::int64_t;
using std::tuple;

struct Named {
  const char* name;
  Array (*function)(const Array&);
  const char* what;
};

constexpr std::array activations{Named{"relu", relu, "`maximum(x, 0)`."},
                                 Named{"elu", elu, "`expm1(x)` below 0."},
                                 Named{"sigmoid", sigmoid, "`1 / (1 + exp(-x))`."},
                                 Named{"silu", silu, "`x * sigmoid(x)`."},
                                 Named{"gelu", gelu, "`x` times the normal distribution function of `x`."},
                                 Named{"gelu_tanh", gelu_tanh, "The approximation of `gelu` by tanh."},
                                 Named{"softplus", softplus, "`log(1 + exp(x))`."}};

std::vector<Layer> layers_of(const nb::args& given) {
  std::vector<Layer> layers;
  layers.reserve(given.size());
  for (const nb::handle each : given) {
    if (!nb::isinstance<Layer>(each) && PyCallable_Check(each.ptr()) == 0)
      throw TypeError(std::string("a ") + nb::inst_name(each).c_str() +
                      " is neither a layer nor a function of an array");
    layers.push_back(nb::isinstance<Layer>(each) ? nb::cast<Layer>(each) : activation(activation_of(each)));
  }
  return layers;
}

void bind_basics(nb::module_& module) {
  for (const auto& [name, function, what] : activations) module.def(name, function, what);
  module.def("leaky_relu", nb::overload_cast<const Array&, double>(leaky_relu), nb::arg(), "slope"_a = 0.01,
             "`slope * x` below 0.");
  module.def("softmax", nb::overload_cast<const Array&, int>(softmax), nb::arg(), "axis"_a = -1, WithoutGil(),
             "`exp(x)`, scaled to sum to 1 along an axis.");
  module.def("log_softmax", nb::overload_cast<const Array&, int>(log_softmax), nb::arg(), "axis"_a = -1, WithoutGil(),
             "The logarithm of `softmax`.");

  def_with_options(module, "dense", dense, tuple("inputs"_a, "outputs"_a, "activation"_a = nb::none()),
                   "`activation(x @ weight.T + bias)`.", keyword("bias", &DenseOptions::bias),
                   keyword("init_weight", &DenseOptions::init_weight), keyword("init_bias", &DenseOptions::init_bias));
  module.def(
      "embedding",
      [](int64_t count, int64_t features, const std::optional<Initializer>& given) {
        return embedding(count, features, given.value_or(init::normal()));
      },
      "count"_a, "features"_a, nb::kw_only(), "init_weight"_a = nb::none(),
      "The rows of a table that integers choose.");
  module.def("dropout", dropout, "probability"_a,
             "In training, sets elements to 0, and scales the rest to keep the mean.");
  module.def("flatten", nn::flatten, "Joins all axes but the first.");
  module.def("activation", activation, "function"_a, "A layer of a function that has no parameters.");

  module.def(
      "chain", [](const nb::args& layers) { return chain(layers_of(layers)); }, "layers"_a,
      "Layers and functions, one after another. Their names are prefixed '0.', '1.' and so on.");
  module.def(
      "parallel",
      [](const nb::args& layers, const std::optional<Merge>& merge) {
        return parallel(layers_of(layers), merge.value_or(Merge()));
      },
      "layers"_a, "merge"_a = nb::none(),
      "Runs each layer on the input, and gives their outputs, or `merge` of that list.");
  module.def(
      "skip_connection",
      [](const Layer& layer, const std::optional<Merge>& merge) {
        return skip_connection(layer, merge.value_or(merge_sum()));
      },
      "layer"_a, "merge"_a = nb::none(), "`merge([layer(x), x])`, which by default is their sum.");
  module.def("frozen", frozen, "layer"_a, "prefixes"_a = std::vector<std::string>{""},
             "The layer, with the parameters under these prefixes in its state, where they are not trained.");
  module.def("mixed_precision", mixed_precision, "layer"_a, "dtype"_a = bf16,
             "Runs the layer in a type of 16 bits, with parameters that stay in float32.");
  module.def("data_parallel", data_parallel, "layer"_a, "devices"_a, "Splits each batch among the devices.");
}

void bind_normalizations(nb::module_& module) {
  def_with_options(module, "layer_norm", layer_norm, tuple("features"_a),
                   "Brings each vector to mean 0 and variance 1.", keyword("epsilon", &LayerNormOptions::epsilon),
                   keyword("affine", &LayerNormOptions::affine), keyword("bias", &LayerNormOptions::bias));
  module.def("rms_norm", rms_norm, "features"_a, nb::kw_only(), "epsilon"_a = 1e-6,
             "Divides each vector by its root mean square.");
  def_with_options(module, "batch_norm", batch_norm, tuple("channels"_a), "Normalises each channel over the batch.",
                   keyword("epsilon", &BatchNormOptions::epsilon), keyword("momentum", &BatchNormOptions::momentum),
                   keyword("affine", &BatchNormOptions::affine),
                   keyword("track_statistics", &BatchNormOptions::track_statistics));
  def_with_options(module, "group_norm", group_norm, tuple("groups"_a, "channels"_a),
                   "Normalises each group of channels of each example.", keyword("epsilon", &GroupNormOptions::epsilon),
                   keyword("affine", &GroupNormOptions::affine));
  def_with_options(module, "instance_norm", instance_norm, tuple("channels"_a),
                   "Normalises each channel of each example.", keyword("epsilon", &InstanceNormOptions::epsilon),
                   keyword("affine", &InstanceNormOptions::affine));
}

void bind_images(nb::module_& module) {
  const auto convolution = [&](const char* name, auto f, const auto& leading, const char* what, auto... more) {
    def_with_options(module, name, f, leading, what, keyword("stride", &ConvOptions::stride),
                     keyword("padding", &ConvOptions::padding), keyword("dilation", &ConvOptions::dilation),
                     keyword("groups", &ConvOptions::groups), keyword("output_padding", &ConvOptions::output_padding),
                     keyword("same", &ConvOptions::same), keyword("padding_mode", &ConvOptions::padding_mode), more...);
  };
  convolution("convolve", convolve, tuple("x"_a, "weight"_a), "PyTorch's `conv1d` to `conv3d`.");
  convolution("convolve_transposed", convolve_transposed, tuple("x"_a, "weight"_a),
              "PyTorch's `conv_transpose1d` to `3d`.");
  for (const auto& [name, f] : {std::pair("conv", &conv), {"conv_transpose", &conv_transpose}}) {
    convolution(name, f, tuple("inputs"_a, "outputs"_a, "window"_a),
                "A layer for [batch, channels, space...]. The window has a number for each axis of space.",
                keyword("bias", &ConvOptions::bias), keyword("init_weight", &ConvOptions::init_weight),
                keyword("init_bias", &ConvOptions::init_bias));
  }

  const auto pooling = [&](const char* name, auto f, const auto& leading, const char* what) {
    def_with_options(module, name, f, leading, what, keyword("stride", &PoolOptions::stride),
                     keyword("padding", &PoolOptions::padding), keyword("dilation", &PoolOptions::dilation),
                     keyword("ceil_mode", &PoolOptions::ceil_mode),
                     keyword("count_padding", &PoolOptions::count_padding));
  };
  pooling("pool_max", pool_max, tuple("x"_a, "window"_a), "The largest element of each window.");
  pooling("pool_mean", pool_mean, tuple("x"_a, "window"_a), "The mean of each window.");
  pooling("max_pool", max_pool, tuple("window"_a), "A layer of `pool_max`.");
  pooling("mean_pool", mean_pool, tuple("window"_a), "A layer of `pool_mean`.");
  module.def("adaptive_max_pool", adaptive_max_pool, "size"_a, "Pools with the windows that give this size.");
  module.def("adaptive_mean_pool", adaptive_mean_pool, "size"_a, "Pools with the windows that give this size.");

  const auto mode = keyword("mode", &ResizeOptions::mode);
  const auto corners = keyword("align_corners", &ResizeOptions::align_corners);
  def_with_options(module, "resize", resize, tuple("x"_a, "size"_a), "The images at another size.", mode, corners);
  def_with_options(module, "upsample", upsample, tuple("factor"_a), "Makes each axis of space longer.", mode, corners);
  module.def("pixel_shuffle", pixel_shuffle, "factor"_a, "Moves channels into the axes of space.");
}

void bind_attention(nb::module_& module) {
  def_with_options(module, "attention", attention, tuple("q"_a, "k"_a, "v"_a),
                   "`softmax(scale * q @ k.mT) @ v` of [..., heads, length, features].",
                   keyword("causal", &AttentionOptions::causal), keyword("mask", &AttentionOptions::mask),
                   keyword("scale", &AttentionOptions::scale));
  def_with_options(module, "rotary", rotary, tuple("x"_a, "positions"_a),
                   "Turns each pair of features by its position.", keyword("base", &RotaryOptions::base),
                   keyword("interleaved", &RotaryOptions::interleaved));
  const auto heads_options = [](bool causal, bool bias, std::optional<int64_t> key_heads, std::optional<double> base,
                                int64_t cache) {
    return MultiHeadOptions{causal, bias, key_heads, base ? std::optional(RotaryOptions{*base}) : none, cache};
  };
  module.def(
      "multi_head_attention",
      [=](int64_t features, int64_t heads, bool causal, bool bias, std::optional<int64_t> key_heads,
          std::optional<double> base, int64_t cache) {
        return multi_head_attention(features, heads, heads_options(causal, bias, key_heads, base, cache));
      },
      "features"_a, "heads"_a, nb::kw_only(), "causal"_a = false, "bias"_a = true, "key_heads"_a = nb::none(),
      "rotary_base"_a = nb::none(), "cache"_a = 0, "PyTorch's `MultiheadAttention` of [batch, length, features].");
  module.def(
      "transformer_block",
      [=](int64_t features, int64_t heads, bool causal, bool bias, std::optional<int64_t> key_heads,
          std::optional<double> base, int64_t cache, std::optional<int64_t> hidden,
          const std::optional<Activation>& function, bool norm_first, double dropped, double epsilon, bool cross) {
        return transformer_block(features, heads,
                                 {heads_options(causal, bias, key_heads, base, cache), hidden, function.value_or(relu),
                                  norm_first, dropped, epsilon, cross});
      },
      "features"_a, "heads"_a, nb::kw_only(), "causal"_a = false, "bias"_a = true, "key_heads"_a = nb::none(),
      "rotary_base"_a = nb::none(), "cache"_a = 0, "hidden"_a = nb::none(), "activation"_a = nb::none(),
      "norm_first"_a = false, "dropout"_a = 0.0, "epsilon"_a = 1e-5, "cross_attention"_a = false,
      "PyTorch's `TransformerEncoderLayer`. The activation is `relu` by default.");
}

void bind_recurrences(nb::module_& module) {
  const auto cell = [&](const char* name, auto f, const auto& leading, const char* what) {
    def_with_options(module, name, f, leading, what, keyword("bias", &CellOptions::bias),
                     keyword("train_state", &CellOptions::train_state), keyword("init_state", &CellOptions::init_state),
                     keyword("init_weight_ih", &CellOptions::init_weight_ih),
                     keyword("init_weight_hh", &CellOptions::init_weight_hh),
                     keyword("init_bias", &CellOptions::init_bias), keyword("projection", &CellOptions::projection),
                     keyword("input_dropout", &CellOptions::input_dropout),
                     keyword("hidden_dropout", &CellOptions::hidden_dropout));
  };
  cell(
      "rnn_cell",
      +[](int64_t in, int64_t out, const std::optional<Activation>& function, const CellOptions& options) {
        return rnn_cell(in, out, function ? *function : Activation(weft::tanh), options);
      },
      tuple("inputs"_a, "outputs"_a, "activation"_a = nb::none()),
      "Elman's cell. The activation is `tanh` by default.");
  cell("lstm_cell", lstm_cell, tuple("inputs"_a, "outputs"_a), "A long short-term memory, with PyTorch's parameters.");
  cell("gru_cell", gru_cell, tuple("inputs"_a, "outputs"_a), "A gated recurrent unit, with PyTorch's parameters.");

  def_with_options(module, "recurrence", recurrence, tuple("cell"_a), "The cell, run over [batch, time, features].",
                   keyword("return_sequence", &RecurrenceOptions::return_sequence),
                   keyword("time_major", &RecurrenceOptions::time_major),
                   keyword("reverse", &RecurrenceOptions::reverse));
  def_with_options(module, "stateful", stateful, tuple("cell"_a),
                   "A recurrence that goes on from where its last call ended.",
                   keyword("time_major", &StatefulOptions::time_major));
  def_with_options(module, "bidirectional", nb::overload_cast<const Cell&, const BidirectionalOptions&>(bidirectional),
                   tuple("cell"_a), "A recurrence in each direction.",
                   keyword("return_sequence", &BidirectionalOptions::return_sequence),
                   keyword("time_major", &BidirectionalOptions::time_major),
                   keyword("merge", &BidirectionalOptions::merge));
  def_with_options(
      module, "stacked", stacked, tuple("cells"_a), "Recurrences, of which each reads the outputs of the last.",
      keyword("return_sequence", &StackedOptions::return_sequence), keyword("time_major", &StackedOptions::time_major),
      keyword("bidirectional", &StackedOptions::bidirectional), keyword("dropout", &StackedOptions::dropout));
}

}  // namespace

Activation activation_of(nb::handle function) {
  if (function.is_none()) return {};
  const nb::module_ package = nb::module_::import_("weft");
  if (function.is(package.attr("tanh"))) return weft::tanh;
  for (const Named& each : activations) {
    if (function.is(package.attr("nn").attr(each.name))) return each.function;
  }
  return nb::cast<std::function<Array(const Array&)>>(function);
}

void bind_layers(nb::module_& module) {
  bind_basics(module);
  bind_normalizations(module);
  bind_images(module);
  bind_attention(module);
  bind_recurrences(module);
}

}  // namespace weft::python
