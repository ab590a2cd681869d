// Normalisations of the channels of [batch, channels, ...]. "weight" and "bias" have a number for each channel.
#pragma once

#include <cstdint>
#include <weft/nn/layer.hpp>

namespace weft::nn {

struct BatchNormOptions {
  double epsilon = 1e-5;  ///< added to the variance
  double momentum = 0.1;  ///< a new batch's share in the running statistics
  bool affine = true;     ///< scales by "weight" and adds "bias"
  /// If not, it has no state, and uses each batch's own statistics in `Mode::test` too.
  bool track_statistics = true;
};

/// Brings each channel to mean 0 and variance 1 over the batch and all other axes: Ioffe and Szegedy (2015). Its state
/// is "running_mean" and "running_var", which `Mode::train` updates and `Mode::test` uses. Training on one number for
/// each channel throws ShapeError.
Layer batch_norm(std::int64_t channels, const BatchNormOptions& options = {});

struct GroupNormOptions {
  double epsilon = 1e-5;
  bool affine = true;
};

/// The same over each group of channels of each example: Wu and He (2018). Throws ShapeError unless the groups divide
/// the channels.
Layer group_norm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options = {});

struct InstanceNormOptions {
  double epsilon = 1e-5;
  bool affine = false;
};

/// The same over each channel of each example: Ulyanov, Vedaldi and Lempitsky (2016).
Layer instance_norm(std::int64_t channels, const InstanceNormOptions& options = {});

}  // namespace weft::nn
