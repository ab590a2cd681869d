// Softmax, its logarithm, and the standardising of a layer norm. Each is a few pending reductions and formulas, which
// fuse like any others. They are primitives for their reverse derivatives, which need only their results.
#include <bit>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "ops/elementwise/elementwise.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/elementwise/partial.hpp"
#include "ops/reduce/reduce.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {
namespace {

using array::Arrays;
using array::Formula;
using array::Input;
using array::view_of;
using Cost = Formula::Cost;

/// The formula of operands that have the first one's type, and broadcast to its shape.
Array computed(std::string_view name, const Formula& how, const Array& first, std::initializer_list<Input> others) {
  const array::View& view = view_of(first);
  SmallVector<Input, 6> inputs{Input::of(first)};
  inputs.insert(inputs.end(), others.begin(), others.end());
  return elementwise(name, how, {inputs.data(), inputs.size()}, view.shape(), view.type, view.device());
}

Value times(const Value& cotangent, const Value& slope) { return zero_if_unreached(cotangent, cotangent * slope); }
Value product(const Values& in) { return times(in[0], in[1]); }

template <Arrays (*expand)(const graph::Call& call)>
Arrays run(graph::Call& call) {
  return expand(call);
}

Array constant(const Array& x) { return array::is_watched(x) ? stop_gradient(x) : x; }

/// `x` less its largest element, which changes no softmax, so no gradient need go through it.
Array shifted(const Array& x, int axis) { return x - constant(max(x, axis, true)); }

Array softmax(const Array& x, int axis) {
  const Array weights = exp(shifted(x, axis));
  return weights / sum(weights, axis, true);
}

// The largest scores' weights of 1 are counted apart, since the others' could be lost beside them.
Value whole_weight(const Values& in) { return (in[0] == 0).astype(in[0].dtype()); }
Value other_weight(const Values& in) { return exp(in[0]) - whole_weight(in); }
Value log_total(const Values& in) { return log1p(in[0] + (in[1] - 1)); }

Array log_softmax(const Array& x, int axis) {
  constexpr std::string_view name = "log_softmax";
  const Array scores = shifted(x, axis);
  const Array others = sum(computed(name, formula<other_weight, Cost::large>, scores, {}), axis, true);
  const Array wholes = sum(computed(name, formula<whole_weight>, scores, {}), axis, true);
  return scores - computed(name, formula<log_total, Cost::large>, others, {Input::of(wholes)});
}

template <Array (*function)(const Array& x, int axis)>
Arrays along_axis(const graph::Call& call) {
  return graph::only(function(call.inputs[0], call.attributes.axis()));
}

// Each of these takes the cotangent, a sum along the axis, and the result.
Value softmax_gradient(const Values& in) { return times(in[0] - in[1], in[2]); }
Value log_softmax_gradient(const Values& in) { return in[0] - times(in[1], exp(in[2])); }

Arrays pull_softmax(const graph::Backward& back) {
  const Array &g = back.cotangents[0], &y = back.outputs[0];
  const Array total = sum(computed("softmax", formula<product>, g, {Input::of(y)}), back.attributes.axis(), true);
  return graph::only(computed("softmax", formula<softmax_gradient>, g, {Input::of(total), Input::of(y)}));
}

Arrays pull_log_softmax(const graph::Backward& back) {
  const Array &g = back.cotangents[0], &y = back.outputs[0], total = sum(g, back.attributes.axis(), true);
  return graph::only(
      computed("log_softmax", formula<log_softmax_gradient, Cost::large>, g, {Input::of(total), Input::of(y)}));
}

/// The only number of these two is the axis.
const graph::Primitive softmax_primitive({.name = "softmax",
                                          .infer = graph::like_input,
                                          .run = run<along_axis<softmax>>,
                                          .vjp = pull_softmax,
                                          .keep = graph::Keep::outputs,
                                          .batch = graph::along_next_axis,
                                          .expand = along_axis<softmax>,
                                          .traits = {.replays = true, .is_shorthand = true}});

const graph::Primitive log_softmax_primitive({.name = "log_softmax",
                                              .infer = graph::like_input,
                                              .run = run<along_axis<log_softmax>>,
                                              .vjp = pull_log_softmax,
                                              .keep = graph::Keep::outputs,
                                              .batch = graph::along_next_axis,
                                              .expand = along_axis<log_softmax>,
                                              .traits = {.replays = true, .is_shorthand = true}});

/// Rows that have been standardised. They take only sums, so that `scan` can fuse them.
class Standardised {
 public:
  Standardised(const Array& x, double epsilon, bool centres) {
    const DType type = x.dtype();
    const double smallest = finfo(type).smallest_normal, floor = std::sqrt(epsilon) / 2;
    const Input count = Input::of(x.shape().back(), type);
    // A mean is rounded by as much as nearly equal elements differ, so it is taken twice. Halves cannot overflow.
    const Array half = centres ? detail::half_difference(x, constant(mean(x, -1, true))) : 0.5 * x;
    // Any constant factor cancels. This one keeps the squares in range.
    factor_ = computed(name, formula<inverse_size, Cost::small, &array::constant_marker>, sum(abs(half), -1, true),
                       {count, Input::of(std::max(floor, smallest), type), Input::of(1 / smallest, type)});
    const Array rest = centres ? mean(half, -1, true) : Array();
    const Input level = centres ? Input::of(rest) : Input::of(0, type), factor = Input::of(factor_);
    const Array squares = computed(name, formula<scaled_square>, half, {level, factor});
    inverse_root_ = computed(name, formula<inverse_root, Cost::large>, sum(squares, -1, true),
                             {count, Input::of(floor, type), factor});
    rows = computed(name, formula<standardised>, half, {level, factor, Input::of(inverse_root_)});
  }

  /// What each row has been multiplied by.
  Array scales() const { return computed(name, formula<half_product>, factor_, {Input::of(inverse_root_)}); }

  static constexpr std::string_view name = "standardise";
  Array rows;

 private:
  static Value inverse_size(const Values& in) { return 1 / minimum(maximum(in[0] / in[1], in[2]), in[3]); }
  static Value scaled_difference(const Values& in) { return (in[0] - in[1]) * in[2]; }
  static Value scaled_square(const Values& in) { return square(scaled_difference(in)); }
  static Value standardised(const Values& in) { return scaled_difference(in) * in[3]; }
  /// In a row of huge elements that are all equal, only epsilon is left, and its scaled square may underflow.
  static Value inverse_root(const Values& in) {
    const Value floor = in[2] * in[3];
    return where(in[0] == 0 && floor < 0x1p-50, 1 / floor, rsqrt(in[0] / in[1] + square(floor)));
  }
  static Value half_product(const Values& in) { return in[0] * (0.5 * in[1]); }

  Array factor_, inverse_root_;
};

bool centres(const graph::Attributes& attributes) { return attributes.numbers[0] != 0; }

graph::Forms infer_standardised(const graph::Call& call) {
  graph::Forms forms(2, graph::Form::of(call.view(0)));
  forms[1].shape.back() = 1;
  return forms;
}

Arrays standardise(const graph::Call& call) {
  const Standardised made(call.inputs[0], std::bit_cast<double>(call.attributes.numbers[1]), centres(call.attributes));
  return {made.rows, made.scales()};
}

/// From the cotangent, its mean, the mean of its products with the results, the result, and the row's scale.
Value standardised_gradient(const Values& in) { return times(in[0] - in[1] - times(in[2], in[3]), in[4]); }

Arrays pull_standardised(const graph::Backward& back) {
  const Array &g = back.cotangents[0], &y = back.outputs[0], &scales = back.outputs[1];
  const DType type = g.dtype();
  const auto count = static_cast<double>(g.shape().back());
  const auto average = [&](const Array& x) {
    return reduce({"mean", sum_reducer, 0, type, type, count}, x, only_axis(g.shape().size() - 1), true);
  };
  const auto weighted = [](const Array& cotangent, const Array& slope) {
    return computed(Standardised::name, formula<product>, cotangent, {Input::of(slope)});
  };
  const Array level = centres(back.attributes) ? average(g) : Array();
  Array along = average(weighted(g, y));
  if (back.reached[1]) along = along + weighted(back.cotangents[1], scales) / count;
  return graph::only(computed(
      Standardised::name, formula<standardised_gradient>, g,
      {level.has_value() ? Input::of(level) : Input::of(0, type), Input::of(along), Input::of(y), Input::of(scales)}));
}

/// It gives the rows and their scales. Its numbers are whether it takes off the mean, and the bits of epsilon.
const graph::Primitive standardise_primitive({.name = Standardised::name,
                                              .infer = infer_standardised,
                                              .run = run<standardise>,
                                              .vjp = pull_standardised,
                                              .keep = graph::Keep::outputs,
                                              .batch = graph::over_leading_axes,
                                              .expand = standardise,
                                              .traits = {.replays = true, .is_shorthand = true}});

}  // namespace
}  // namespace weft::ops

namespace weft {

Array detail::softmax(const Array& x, int axis, bool logarithm) {
  if (!array::is_watched(x)) return logarithm ? ops::log_softmax(x, axis) : ops::softmax(x, axis);
  return graph::apply_one(logarithm ? ops::log_softmax_primitive : ops::softmax_primitive, {{axis}}, graph::only(x));
}

Array detail::standardised(const Array& x, double epsilon, bool centres) {
  if (!array::is_watched(x)) return ops::Standardised(x, epsilon, centres).rows;
  return graph::apply_one(ops::standardise_primitive, {{centres ? 1 : 0, std::bit_cast<std::int64_t>(epsilon)}},
                          graph::only(x));
}

}  // namespace weft
