#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/activations.hpp>
#include <weft/nn/losses.hpp>
#include <weft/reduction.hpp>

#include "nn/checks.hpp"
#include "nn/padding.hpp"

namespace weft::nn {
namespace {

void check_targets(std::string_view where, const Array& outputs, const Array& targets, const Shape& shape) {
  if (!targets.has_value()) fail<ValueError>(where, ": the targets hold no array");
  if (targets.dtype() == c64 || targets.dtype() == c128)
    fail<TypeError>(where, ": the targets must be real, not ", targets.dtype());
  if (targets.shape() != shape) {
    fail<ShapeError>(where, ": an output of shape ", outputs.shape(), " needs targets of shape ", shape, ", not ",
                     targets.shape());
  }
  if (targets.device() != outputs.device()) {
    fail<DeviceError>(where, ": the output is on ", outputs.device(), " but the targets are on ", targets.device(),
                      "; move them with Array::to");
  }
}

Array reduced(const Array& losses, Reduction reduction) {
  return reduction == Reduction::none ? losses : reduction == Reduction::sum ? sum(losses) : mean(losses);
}

Array differences(std::string_view where, const Array& predictions, const Array& targets) {
  check_real_floating(where, "the output", predictions);
  check_targets(where, predictions, targets, predictions.shape());
  return widened(predictions) - targets;
}

/// `x` times the weights, if there are any. A weight of 0 hides an infinite logarithm.
Array weighted(const Array& x, const Array& weights) {
  return weights.has_value() ? weights * where(weights == 0, 0, x) : x;
}

/// Each row's loss, from the labels' own and the logarithms of all the probabilities.
Array smoothed(const Array& losses, const Array& logarithms, double smoothing) {
  return smoothing == 0 ? losses : (1 - smoothing) * losses - smoothing * mean(logarithms, -1);
}

// A comparison with every class fuses into the passes over the logits, and so does its derivative. A gather would not.
Array chosen_classes(const Array& labels, std::int64_t classes) {
  const Array places = checked_indices(labels, classes, "nn::cross_entropy: among the labels");
  return expand_dims(places, -1) == arange(classes, places.dtype(), labels.device());
}

Array label_loss(const Array& scores, const Array& labels, const Array& weights, const CrossEntropyOptions& options) {
  const Array counts = options.ignored_label ? labels != *options.ignored_label : Array();
  const auto counted = [&](const Array& x) { return counts.has_value() ? masked(counts, x) : x; };
  const Array chosen = chosen_classes(counted(labels), scores.shape().back());
  const Array logarithms = weighted(log_softmax(counted(scores)), weights);
  const Array losses = counted(smoothed(-sum(where(chosen, logarithms, 0), -1), logarithms, options.smoothing));
  if (options.reduction != Reduction::mean || (!counts.has_value() && !weights.has_value()))
    return reduced(losses, options.reduction);
  const Array total =
      weights.has_value() ? sum(counted(sum(where(chosen, weights, 0), -1))) : sum(counts, scores.dtype());
  return sum(losses) / where(total == 0, 1, total);
}

Array binary_losses(std::string_view where, const Array& logits, const Array& targets, const Array& positive_weights) {
  check_real_floating(where, "the logits", logits);
  check_targets(where, logits, targets, logits.shape());
  const Array scores = widened(logits), wanted = converted(targets, scores.dtype());
  Array positive = wanted;
  if (positive_weights.has_value()) {
    check_together(where, {&logits, &positive_weights});
    positive = wanted * converted(positive_weights, scores.dtype());
    if (positive.shape() != logits.shape())
      fail<ShapeError>(where, ": weights of shape ", positive_weights.shape(), " do not broadcast to the logits' ",
                       logits.shape());
  }
  return positive * softplus(-scores) + (1 - wanted) * softplus(scores);
}

}  // namespace

Array mean_squared_error(const Array& predictions, const Array& targets) {
  return mean(square(differences("nn::mean_squared_error", predictions, targets)));
}

Array mse_loss(const Array& predictions, const Array& targets, Reduction reduction) {
  return reduced(square(differences("nn::mse_loss", predictions, targets)), reduction);
}

Array l1_loss(const Array& predictions, const Array& targets, Reduction reduction) {
  return reduced(abs(differences("nn::l1_loss", predictions, targets)), reduction);
}

Array huber_loss(const Array& predictions, const Array& targets, Reduction reduction, double delta) {
  check_not_negative("nn::huber_loss", "delta", delta);
  const Array difference = differences("nn::huber_loss", predictions, targets), near = clip(difference, -delta, delta);
  return reduced(near * (difference - 0.5 * near), reduction);
}

Array cross_entropy(const Array& logits, const Array& labels, const CrossEntropyOptions& options) {
  constexpr std::string_view here = "nn::cross_entropy";
  check_real_floating(here, "the logits", logits);
  check_range(here, "the smoothing", options.smoothing, 0, 1);
  Shape rows = logits.shape();
  if (rows.empty() || rows.back() == 0) fail<ShapeError>(here, ": logits of shape ", rows, " have no classes");
  const Array scores = widened(logits);
  const Array weights = options.class_weights.has_value() ? converted(options.class_weights, scores.dtype()) : Array();
  if (weights.has_value())
    check_array(here, "the class weights", weights, {rows.back()}, scores.dtype(), scores.device());
  rows.pop_back();

  if (labels.has_value() && is_real_floating(labels.dtype())) {
    if (labels.shape() == rows) fail<TypeError>(here, ": labels must be integers, not ", labels.dtype());
    if (options.ignored_label) fail<ValueError>(here, ": only labels that are integers can be ignored");
    check_targets(here, logits, labels, logits.shape());
    const Array logarithms = weighted(log_softmax(scores), weights);
    return reduced(smoothed(-sum(weighted(logarithms, labels), -1), logarithms, options.smoothing), options.reduction);
  }
  check_targets(here, logits, labels, rows);
  return label_loss(scores, labels, weights, options);
}

Array binary_cross_entropy(const Array& logits, const Array& targets) {
  return mean(binary_losses("nn::binary_cross_entropy", logits, targets, {}));
}

Array binary_cross_entropy_with_logits(const Array& logits, const Array& targets,
                                       const BinaryCrossEntropyOptions& options) {
  return reduced(binary_losses("nn::binary_cross_entropy_with_logits", logits, targets, options.positive_weights),
                 options.reduction);
}

}  // namespace weft::nn
