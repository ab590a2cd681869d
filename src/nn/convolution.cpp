#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/convolution.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"

namespace weft::nn {
namespace {

using weft::detail::Convolution;
using weft::detail::WindowAxis;
using weft::detail::Windows;

/// Checks what both kinds of convolution need.
class Operands {
 public:
  Operands(std::string_view name, const Array& given, const Array& weights, const ConvOptions& options,
           bool is_transposed) {
    check_together(name, {&given, &weights});
    const Shape shape = weights.shape();
    const auto refuse = [&](const auto&... why) {
      fail<ShapeError>(name, ": an input of shape ", given.shape(), " does not fit a weight of shape ", shape, ": ",
                       why...);
    };
    if (shape.size() < 3 || shape.size() > 5) refuse("the weight needs two axes of channels, and 1 to 3 of space");
    if (given.shape().size() != shape.size())
      refuse("the input needs a batch, channels and ", shape.size() - 2, " of space as its axes");
    const std::int64_t groups = options.groups;
    if (groups < 1) fail<ValueError>(name, ": the number of groups must be positive, not ", groups);
    if (shape[0] % groups != 0) refuse(groups, " groups do not divide ", shape[0], " channels");
    const std::int64_t given_channels = given.shape()[1];
    if (is_transposed ? given_channels != shape[0]
                      : given_channels % groups != 0 || given_channels / groups != shape[1]) {
      refuse("it has ", given_channels, " channels, and the weight takes ", shape[is_transposed ? 0 : 1],
             is_transposed || groups == 1 ? "" : cat(" in each of ", groups, " groups"));
    }
    if (std::ranges::count(shape.begin() + 2, shape.end(), 0) > 0) refuse("the window is empty");
    const DType type = result_type(given.dtype(), weights.dtype());
    if (type == boolean) fail<TypeError>(name, ": the operands must be numbers, not booleans");
    x = converted(given, type);
    weight = converted(weights, type);
    convolution = {
        is_transposed ? Convolution::input : Convolution::output,
        given.shape()[0],
        groups,
        shape[1],
        shape[0] / groups,
        Windows::of(name, {shape.begin() + 2, shape.end()}, options.stride, options.padding, options.dilation)};
  }

  Array x, weight;
  Convolution convolution;
};

Layer convolution(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options,
                  bool is_transposed) {
  const std::string_view kind = is_transposed ? "conv_transpose" : "conv";
  const std::string name = cat("nn::", kind);
  check_size(name, "the number of inputs", in);
  check_size(name, "the number of outputs", out);
  check_size(name, "the number of groups", options.groups);
  if (window.empty() || window.size() > 3) fail<ValueError>(name, ": the window needs 1 to 3 axes, not ", window);
  Windows::of(name, window, options.stride, options.padding, options.dilation);
  if (in % options.groups != 0 || out % options.groups != 0)
    fail<ShapeError>(name, ": ", options.groups, " groups do not divide both ", in, " and ", out, " channels");

  Shape shape = is_transposed ? Shape{in, out / options.groups} : Shape{out, in / options.groups};
  auto terms = static_cast<double>(shape[1]);
  for (const std::int64_t extent : window) {
    shape.push_back(extent);
    terms *= static_cast<double>(extent);
  }
  const auto fan_in = static_cast<std::int64_t>(std::min(terms, 0x1p60));
  std::vector<Variable> parameters{{"weight", shape, or_uniform(options.init_weight, fan_in)}};
  if (options.bias) parameters.push_back({"bias", {out}, or_uniform(options.init_bias, fan_in)});
  const auto forward = [=](Context& context, const Array& x) {
    check_floating_input(context, x);
    const Array y = naming_layer(context, [&] {
      return (is_transposed ? convolve_transposed : convolve)(x, context.parameter("weight"), options);
    });
    return options.bias ? y + for_channels(context.parameter("bias"), y) : y;
  };
  const std::string extra = cat(window, options.groups > 1 ? cat(", ", options.groups, " groups") : "");
  return Layer({.description = describe(kind, in, out, extra, options.bias),
                .parameters = std::move(parameters),
                .forward = forward});
}

}  // namespace

Array convolve(const Array& x, const Array& weight, const ConvOptions& options) {
  constexpr std::string_view name = "nn::convolve";
  Operands in(name, x, weight, options, false);
  Windows& windows = in.convolution.windows;
  if (!options.output_padding.empty()) fail<ValueError>(name, ": only a transposed convolution has output padding");
  if (options.same && !options.padding.empty()) fail<ValueError>(name, ": give either padding or same, and not both");
  if (!options.same) windows.fit(name, x.shape());
  std::vector<PadWidth> widths(2);
  for (WindowAxis& axis : windows.axes) {
    if (options.same) {
      axis.input = x.shape()[widths.size()];
      axis.count = (axis.input + axis.stride - 1) / axis.stride;
      axis.before = std::max<std::int64_t>(axis.after(), 0) / 2;
    }
    widths.push_back({axis.before, std::max<std::int64_t>(axis.after(), 0)});
    if (options.padding_mode == PadMode::constant) continue;
    axis.input += std::exchange(axis.before, 0) + widths.back().after;
  }
  if (options.padding_mode != PadMode::constant) in.x = pad(in.x, widths, {.mode = options.padding_mode});
  return in.convolution(in.x, in.weight);
}

Array convolve_transposed(const Array& x, const Array& weight, const ConvOptions& options) {
  constexpr std::string_view name = "nn::convolve_transposed";
  Operands in(name, x, weight, options, true);
  if (options.same || options.padding_mode != PadMode::constant)
    fail<ValueError>(name, ": its padding must be given in numbers, and has no mode");
  std::vector<WindowAxis>& axes = in.convolution.windows.axes;
  const Shape extra = weft::detail::for_each_axis(name, "output padding", options.output_padding, axes.size(), 0, 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    WindowAxis& axis = axes[i];
    if (extra[i] >= std::max(axis.stride, axis.dilation))
      fail<ValueError>(name, ": the output padding ", extra, " must be less than the stride or the dilation");
    axis.count = x.shape()[i + 2];
    if (axis.count > (std::int64_t{1} << 60) / axis.stride)
      fail<ShapeError>(name, ": an input of shape ", x.shape(), " is too large for a stride of ", axis.stride);
    axis.input = (axis.count - 1) * axis.stride + axis.span() - 2 * axis.before + extra[i];
    if (axis.count == 0 || axis.input < 1) {
      fail<ShapeError>(name, ": an input of shape ", x.shape(), ", a weight of shape ", weight.shape(), " and padding ",
                       options.padding, " leave no output");
    }
  }
  return in.convolution(in.weight, in.x);
}

Layer conv(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options) {
  return convolution(in, out, window, options, false);
}

Layer conv_transpose(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options) {
  return convolution(in, out, window, options, true);
}

}  // namespace weft::nn
