#include <weft/creation.hpp>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/nn/layers.hpp>
#include <weft/nn/normalization.hpp>
#include <weft/reduction.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"

namespace weft::nn {
namespace {

Array standardised(const Array& x, double epsilon, bool centres = true) {
  return x.size() == 0 ? x.copy() : weft::detail::standardised(x, epsilon, centres);
}

std::vector<Variable> weight_and_bias(std::int64_t size, bool affine) {
  return affine ? std::vector<Variable>{{"weight", {size}, init::constant(1)}, {"bias", {size}}}
                : std::vector<Variable>();
}

void check_channels(const Context& context, const Array& x, std::int64_t channels) {
  check_floating_input(context, x);
  if (x.ndim() < 2 || x.shape()[1] != channels)
    fail<ShapeError>("nn::apply: ", context.title(), " takes [batch, ", channels, ", ...], but its input has shape ",
                     x.shape());
}

Layer in_groups(std::string_view kind, std::string description, std::int64_t groups, std::int64_t channels,
                double epsilon, bool affine) {
  check_size(kind, "the number of channels", channels);
  check_size(kind, "the number of groups", groups);
  check_not_negative(kind, "epsilon", epsilon);
  if (channels % groups != 0) fail<ShapeError>(kind, ": ", groups, " groups do not divide ", channels, " channels");
  const auto forward = [=](Context& context, const Array& x) {
    check_channels(context, x, channels);
    if (x.size() == 0) return x;
    Array y = standardised(widened(x).reshape({x.shape()[0], groups, -1}), epsilon).reshape(x.shape());
    if (affine) y = y * for_channels(context.parameter("weight"), x) + for_channels(context.parameter("bias"), x);
    return converted(y, x.dtype());
  };
  return Layer(
      {.description = std::move(description), .parameters = weight_and_bias(channels, affine), .forward = forward});
}

Array running(const Context& context, std::string_view name, const Array& x) {
  Array entry = context.state(name);
  const Shape shape{x.shape()[1]};
  if (entry.shape() != shape || !is_real_floating(entry.dtype()))
    check_array("nn::apply", named("state", context.full_name(name)), entry, shape, working_type(x.dtype()),
                x.device());
  return entry;
}

/// The mean and the variance of each channel, which the running ones then move towards.
std::pair<Array, Array> batch_statistics(Context& context, const Array& x, const BatchNormOptions& options) {
  const std::int64_t count = x.size() / x.shape()[1];
  if (count == 1) {
    fail<ShapeError>("nn::apply: ", context.title(),
                     " needs more than one number for each channel, but its input has shape ", x.shape(),
                     "; use Mode::test or a larger batch");
  }
  Axes others{0};
  for (int axis = 2; axis < x.ndim(); ++axis) others.push_back(axis);
  const Array centre = mean(x, others), variance = mean(square(x - for_channels(centre, x)), others);
  const auto update = [&](std::string_view name, const Array& seen, double factor) {
    const Array old = running(context, name, x);
    const Array next = (1 - options.momentum) * widened(old) + options.momentum * factor * stop_gradient(seen);
    context.set_state(name, converted(next, old.dtype()).eval());
  };
  if (options.track_statistics) {
    update("running_mean", centre, 1);
    update("running_var", variance, static_cast<double>(count) / static_cast<double>(count - 1));
  }
  return {centre, variance};
}

}  // namespace

Layer layer_norm(std::int64_t features, const LayerNormOptions& options) {
  check_size("nn::layer_norm", "the number of features", features);
  check_not_negative("nn::layer_norm", "epsilon", options.epsilon);
  std::vector<Variable> parameters = weight_and_bias(features, options.affine);
  if (options.affine && !options.bias) parameters.pop_back();
  const auto forward = [options](Context& context, const Array& x) {
    check_real_floating("nn::layer_norm", "the input", x);
    Array y = standardised(widened(x), options.epsilon);
    if (options.affine) y = y * context.parameter("weight");
    if (options.affine && options.bias) y = y + context.parameter("bias");
    return converted(y, x.dtype());
  };
  return Layer({.description = cat("layer_norm(", features, ")"),
                .features = features,
                .parameters = std::move(parameters),
                .forward = forward});
}

Layer rms_norm(std::int64_t features, double epsilon) {
  check_size("nn::rms_norm", "the number of features", features);
  check_not_negative("nn::rms_norm", "epsilon", epsilon);
  const auto forward = [epsilon](Context& context, const Array& x) {
    return converted(standardised(widened(x), epsilon, false) * context.parameter("weight"), x.dtype());
  };
  return Layer({.description = cat("rms_norm(", features, ")"),
                .features = features,
                .parameters = {{"weight", {features}, init::constant(1)}},
                .forward = forward});
}

Layer batch_norm(std::int64_t channels, const BatchNormOptions& options) {
  check_size("nn::batch_norm", "the number of channels", channels);
  check_not_negative("nn::batch_norm", "epsilon", options.epsilon);
  check_range("nn::batch_norm", "the momentum", options.momentum, 0, 1);
  const auto forward = [=](Context& context, const Array& x) {
    check_channels(context, x, channels);
    if (x.size() == 0) return x;
    const Array wide = widened(x);
    const auto kept = [&](std::string_view name) { return converted(running(context, name, x), wide.dtype()); };
    const auto [centre, variance] = options.track_statistics && context.mode() == Mode::test
                                        ? std::pair(kept("running_mean"), kept("running_var"))
                                        : batch_statistics(context, wide, options);
    const Array deviation = sqrt(variance + options.epsilon);
    Array y = (wide - for_channels(centre, x)) *
              for_channels(options.affine ? context.parameter("weight") / deviation : 1 / deviation, x);
    if (options.affine) y = std::move(y) + for_channels(context.parameter("bias"), x);
    return converted(y, x.dtype());
  };
  LayerDefinition made{.description = cat("batch_norm(", channels, ")"),
                       .parameters = weight_and_bias(channels, options.affine),
                       .forward = forward,
                       .optional_state = {"num_batches_tracked"}};
  const auto filled = [](double value) {
    return [value](Rng& /*rng*/, const Shape& shape, DType type, Device device) {
      return full(shape, value, working_type(type), device);
    };
  };
  if (options.track_statistics)
    made.state = {{"running_mean", {channels}, filled(0)}, {"running_var", {channels}, filled(1)}};
  return Layer(std::move(made));
}

Layer group_norm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options) {
  return in_groups("nn::group_norm", cat("group_norm(", groups, ", ", channels, ")"), groups, channels, options.epsilon,
                   options.affine);
}

Layer instance_norm(std::int64_t channels, const InstanceNormOptions& options) {
  return in_groups("nn::instance_norm", cat("instance_norm(", channels, ")"), channels, channels, options.epsilon,
                   options.affine);
}

}  // namespace weft::nn
