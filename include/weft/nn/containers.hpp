// Layers that are made of other layers.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>
#include <weft/nn/layer.hpp>

namespace weft::nn {

/// A `chain` whose layers have names of your own.
Layer named_chain(std::vector<std::pair<std::string, Layer>> layers);

/// Makes one array of several.
using Merge = std::function<Array(const std::vector<Array>&)>;

/// The sum of the arrays, and the arrays side by side along an axis.
Merge merge_sum();
Merge merge_concat(int axis);

/// Runs each layer on the one input, or each on an input of its own, and merges their outputs. With no `merge` it gives
/// them all. Their names are prefixed "0.", "1.", ...
Layer parallel(std::vector<Layer> layers, Merge merge = {});

/// `merge({layer(x), x})`, which by default is their sum. Further inputs go to the layer, and are handed on. It adds no
/// prefix to the layer's names, and neither do those below.
Layer skip_connection(const Layer& layer, Merge merge = merge_sum());

/// The layer, with its parameters in the state, where no gradient is taken and no optimizer reaches them: all of them,
/// or those under some prefixes. Throws ValueError for a prefix that has none.
Layer frozen(const Layer& layer, std::vector<std::string> prefixes = {""});

/// Runs the layer in f16 or bf16, with parameters that stay in f32, so that small updates are not lost. Floating inputs
/// are rounded to `type`, and floating outputs come back as f32. f16 also needs a `LossScale`.
Layer mixed_precision(const Layer& layer, DType type = bf16);

/// Splits the inputs' first axis among the devices, runs the layer on each, and joins its outputs where the first input
/// is. The parameters stay there, and their gradients are summed there. Each part has its own batch statistics and
/// dropout masks, and the first part's new state is kept. Throws ValueError for a layer that carries state between
/// calls, as a cache does.
Layer data_parallel(const Layer& layer, std::vector<Device> devices);

}  // namespace weft::nn
