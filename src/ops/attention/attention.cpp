// Attention and its gradient as primitives.
#include "ops/attention/attention.hpp"

#include <bit>
#include <cmath>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "base/types.hpp"
#include "graph/primitive.hpp"
#include "ops/attention/matrix_units.hpp"
#include "ops/linalg/operands.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

using graph::Arrays;
using graph::Attributes;

bool is_causal(const Attributes& attributes) { return attributes.numbers[0] != 0; }
double scale_of(const Attributes& attributes) { return std::bit_cast<double>(attributes.numbers[1]); }

/// The mask is the last input, if there is one.
Array mask_among(const Arrays& inputs, std::size_t others) { return inputs.size() > others ? inputs.back() : Array(); }

/// The same from plain operations, which hold all the scores. Forward and higher derivatives go through these.
struct Softmax {
  Softmax(const Attributes& attributes, const Array& q, const Array& k, const Array& mask) {
    Array scores = matmul(widened(q) * scale_of(attributes), widened(k).T());
    if (mask.has_value()) {
      scores = mask.dtype() == boolean ? where(mask, scores, -HUGE_VAL)
                                       : where(mask == -HUGE_VAL, -HUGE_VAL, scores + mask.astype(scores.dtype()));
    }
    if (is_causal(attributes)) {
      const std::int64_t queries = q.shape()[-2], keys = k.shape()[-2];
      scores = where(depth_below_diagonal(scores) >= queries - keys, scores, -HUGE_VAL);
    }
    const Array largest = stop_gradient(max(scores, -1, true)), origin = where(largest == -HUGE_VAL, 0, largest);
    const Array raw = exp(scores - origin), total = sum(raw, -1, true);
    const Array factor = where(total == 0, 0, 1 / where(total == 0, 1, total));
    weights = raw * factor;
    norms = stop_gradient(concat({origin, factor}, -1));
  }

  /// The scores' cotangents.
  Array slopes(const Array& v, const Array& cotangent, const Array& dots) const {
    return weights * where(weights == 0, 0, matmul(widened(cotangent), widened(v).T()) - dots);
  }

  Array weights, norms;
};

Arrays expand(const graph::Call& call) {
  const Softmax softmax(call.attributes, call.inputs[0], call.inputs[1], mask_among(call.inputs, 3));
  return {matmul(softmax.weights, widened(call.inputs[2])), softmax.norms};
}

Arrays expand_gradient(const graph::Call& call) {
  const Arrays& in = call.inputs;
  const Softmax softmax(call.attributes, in[0], in[1], mask_among(in, 6));
  const Array slopes = softmax.slopes(in[2], in[4], in[5]) * scale_of(call.attributes);
  return {matmul(slopes, widened(in[1])), matmul(slopes.T(), widened(in[0])),
          matmul(softmax.weights.T(), widened(in[4]))};
}

/// A CPU's tiles read each element many times, one at a time. So they want it in the type of the sums, and in rows that
/// follow one another: those of one head among many would fall in the same few sets of the cache.
Matrices operand(const Array& x, bool in_tiles) {
  const Matrices given = Matrices::of(x);
  const bool is_packed = given.has_dense_rows() && (given.rows() == 1 || given.row_stride() == given.columns());
  if (!in_tiles || !given.device().target.is_cpu || (is_packed && !is_half(x.dtype()))) return Matrices::of(x.eval());
  array::Layout once = given.view.layout;
  for (std::size_t axis = 0; axis < given.batch_axes(); ++axis)
    once.shape[axis] = once.strides[axis] == 0 ? 1 : once.shape[axis];
  const Array packed = array::with_layout(given.view, once).astype(accumulator_type(x.dtype())).eval();
  return Matrices::of(broadcast_to(packed, x.shape()));
}

Attention operands(const graph::Call& call, const Array& mask, const Array& norms, bool in_tiles) {
  return {operand(call.inputs[0], in_tiles),
          operand(call.inputs[1], in_tiles),
          operand(call.inputs[2], in_tiles),
          mask.has_value() ? std::optional(operand(mask, false)) : none,
          is_causal(call.attributes),
          scale_of(call.attributes),
          operand(norms, false)};
}

bool fits(const graph::Call& call) {
  return fits_attention(call.results[0].device->target, call.results[0].type, call.view(1).shape().back(),
                        call.view(2).shape().back());
}

std::optional<DType> unit_type(const graph::Call& call) {
  const array::View& q = call.view(0);
  return attention_unit_type(q.device().target, q.type, q.shape()[-2], q.shape().back(), call.view(2).shape().back());
}

Arrays allocated(const graph::Call& call) {
  Arrays results;
  for (const graph::Form& form : call.results)
    results.push_back(array::allocate("attention", form.shape, form.type, *form.device));
  return results;
}

/// A few queries would leave a tile mostly empty.
bool goes_in_tiles(const graph::Call& call) {
  const std::int64_t queries = call.view(0).shape()[-2];
  return choose({{Schedule::attention_by_rows, true, queries <= (call.view(0).device().target.is_cpu ? 3 : 4)},
                 {Schedule::attention_in_tiles, true, true}}) == Schedule::attention_in_tiles;
}

Arrays run(graph::Call& call) {
  if (!fits(call)) return expand(call);
  Arrays results = allocated(call);
  if (results[0].size() == 0) return results;
  const bool in_tiles = goes_in_tiles(call);
  const Attention attention = operands(call, mask_among(call.inputs, 3), results[1], in_tiles);
  const runtime::Lock lock = call.results[0].device->lock();
  if (const std::optional<DType> factors = unit_type(call)) {
    attend_on_units(attention, *factors, Matrices::of(results[0]));
  } else {
    (in_tiles ? attend_in_tiles : attend_by_rows)(attention, Matrices::of(results[0]));
  }
  return results;
}

Arrays run_gradient(graph::Call& call) {
  if (!fits(call) || !goes_in_tiles(call)) return expand_gradient(call);
  Arrays results = allocated(call);
  if (results[0].size() == 0) return results;
  const std::optional<DType> factors = unit_type(call);
  for (std::size_t i = 1; i < 3 && !factors; ++i) results[i].assign(0);
  const Attention attention = operands(call, mask_among(call.inputs, 6), call.inputs[3], true);
  const AttentionGradients gradients{operand(call.inputs[4], true), operand(call.inputs[5], false),
                                     Matrices::of(results[0]), Matrices::of(results[1]), Matrices::of(results[2])};
  const runtime::Lock lock = call.results[0].device->lock();
  factors ? attend_back_on_units(attention, *factors, gradients) : attend_back(attention, gradients);
  return results;
}

graph::Form sums_like(const graph::Call& call, std::size_t input) {
  return {call.view(input).shape(), accumulator_type(call.view(input).type), &call.view(input).device()};
}

/// From q, k, v, the norms, the output's cotangent, their dot products and the mask, to the first three's gradients.
const graph::Primitive gradient_primitive({
    .name = "attention_gradient",
    .infer =
        [](const graph::Call& call) {
          return graph::Forms{sums_like(call, 0), sums_like(call, 1), sums_like(call, 2)};
        },
    .run = run_gradient,
    .batch = graph::over_leading_axes,
    .expand = expand_gradient,
    .traits = {.replays = true},
});

graph::Forms infer(const graph::Call& call) {
  graph::Forms forms(2, sums_like(call, 0));
  forms[0].shape.back() = call.view(2).shape().back();
  forms[1].shape.back() = 2;
  return forms;
}

Arrays pull(const graph::Backward& back) {
  const Array &cotangent = back.cotangents[0], mask = mask_among(back.inputs, 3);
  const Array dots = sum(cotangent * back.outputs[0], -1, true);
  Arrays inputs{back.inputs[0], back.inputs[1], back.inputs[2], stop_gradient(back.outputs[1]), cotangent, dots};
  if (mask.has_value()) inputs.push_back(mask);
  Arrays gradients = graph::apply(gradient_primitive, back.attributes, inputs);
  if (mask.has_value()) {
    gradients.push_back(back.wanted[3]
                            ? Softmax(back.attributes, inputs[0], inputs[1], mask).slopes(inputs[2], cotangent, dots)
                            : Array());
  }
  return gradients;
}

/// From q, k, v and the mask, to the output and the norms. Its numbers are whether it is causal, and the scale's bits.
const graph::Primitive attention_primitive({.name = "attention",
                                            .infer = infer,
                                            .run = run,
                                            .vjp = pull,
                                            .batch = graph::over_leading_axes,
                                            .expand = expand,
                                            .traits = {.replays = true}});

}  // namespace
}  // namespace weft::ops

namespace weft {

Array detail::attend(const Array& q, const Array& k, const Array& v, const Array& mask, bool causal, double scale) {
  graph::Arrays inputs{q, k, v};
  if (mask.has_value()) inputs.push_back(mask);
  return graph::apply_one(ops::attention_primitive, {{causal ? 1 : 0, std::bit_cast<std::int64_t>(scale)}},
                          std::move(inputs));
}

}  // namespace weft
