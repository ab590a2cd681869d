// Losses. Each gives one number unless it is asked for more, on its operands' device, and in f32 for 16-bit floats.
#pragma once

#include <cstdint>
#include <optional>
#include <weft/array.hpp>

namespace weft::nn {

/// The mean of the squared differences. Throws ShapeError unless the shapes are equal: broadcasting here is a mistake.
Array mean_squared_error(const Array& predictions, const Array& targets);

/// What becomes of the losses of the elements, or of the rows for `cross_entropy`.
enum class Reduction : std::uint8_t { mean, sum, none };

// With PyTorch's names: the squared differences, the absolute ones, and Huber's loss, which is half the square up to
// `delta` and goes on straight from there.
Array mse_loss(const Array& predictions, const Array& targets, Reduction reduction = Reduction::mean);
Array l1_loss(const Array& predictions, const Array& targets, Reduction reduction = Reduction::mean);
Array huber_loss(const Array& predictions, const Array& targets, Reduction reduction = Reduction::mean,
                 double delta = 1);

struct CrossEntropyOptions {
  /// The share of each label's weight that is spread evenly over all the classes.
  double smoothing = 0;
  /// Rows with this label, such as padding, do not count, whatever their logits hold. If none is left the loss is 0.
  std::optional<std::int64_t> ignored_label = {};
  /// [classes]. With labels, the mean is then over the sum of the rows' weights, as in PyTorch.
  Array class_weights = {};
  Reduction reduction = Reduction::mean;
};

/// The mean over rows of minus the logarithm of the label's probability. `logits` is [..., classes], and `labels` is
/// [...] integers, or probabilities of the logits' shape. A label outside [0, classes) is an IndexError, as for
/// `checked_indices`.
Array cross_entropy(const Array& logits, const Array& labels, const CrossEntropyOptions& options = {});

/// The mean cross-entropy between `sigmoid(logits)` and probabilities of the same shape. It takes logits, where
/// PyTorch's function of this name takes probabilities.
Array binary_cross_entropy(const Array& logits, const Array& targets);

struct BinaryCrossEntropyOptions {
  /// Multiplies the loss of the positive class. It broadcasts to the logits.
  Array positive_weights = {};
  Reduction reduction = Reduction::mean;
};

/// The same under PyTorch's name, and with its options.
Array binary_cross_entropy_with_logits(const Array& logits, const Array& targets,
                                       const BinaryCrossEntropyOptions& options = {});

}  // namespace weft::nn
