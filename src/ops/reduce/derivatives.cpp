// The reverse derivatives of reductions.
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "base/types.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/reduce/moments.hpp"
#include "ops/reduce/reduce.hpp"

namespace weft::ops {
namespace {

using array::Formula;
using array::Input;
using array::view_of;

/// A reduction's operand, and how its axes divide.
struct Folded {
  Folded(const Shape& operand, AxisSet set) : shape(operand), kept_shape(operand) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      (contains(set, axis) ? reduced : kept).push_back(static_cast<int>(axis));
      if (contains(set, axis)) kept_shape[axis] = 1;
    }
  }

  Shape shape, kept_shape;
  Axes reduced, kept;
};

/// Elements that tie share the gradient equally.
Array pull_extreme(const Folded& folded, const graph::Backward& back) {
  const Array& x = back.inputs[0];
  const Array chosen = x == back.outputs[0].reshape(folded.kept_shape) || isnan(x);
  const Array ties = sum(chosen, folded.reduced, true, real_type(accumulator_type(x.dtype())));
  return where(chosen, back.cotangents[0].reshape(folded.kept_shape) / ties, 0);
}

Value combined(const void* context, const Values& in, DType /*type*/) {
  const auto& reducer = *static_cast<const array::Reducer*>(context);
  return reducer.combine(reducer, {in[0]}, {in[1]})[0];
}

/// Any operator that is associative and commutative gives the same in a tree of elementwise steps, which have
/// derivatives. For a product that needs no division, and so is right where elements are 0.
Array pull_tree(const array::Reducer& reducer, DType type, const Folded& folded, const graph::Backward& back) {
  const Formula formula = reducer.user.is_defined ? reducer.user : Formula{combined, &reducer, Formula::Cost::large};
  const auto combine = [&](const Array& a, const Array& b) {
    return elementwise(reducer.name, formula, {Input::of(a, type), Input::of(b, type)}, a.shape(), type,
                       view_of(a).device());
  };
  const Array& g = back.cotangents[0];
  const auto fold = [&](const Array& x) {
    Axes order = folded.reduced;
    order.insert(order.end(), folded.kept.begin(), folded.kept.end());
    Array rows = x.permute(order).reshape({-1, g.size()}), odd;
    for (std::int64_t count = rows.shape()[0]; count > 1; count /= 2) {
      if (count % 2 != 0) odd = odd.has_value() ? combine(odd, rows(-1)) : rows(-1);
      rows = combine(rows(slice(0, count / 2)), rows(slice(count / 2, count / 2 * 2)));
    }
    return (odd.has_value() ? combine(odd, rows(0)) : rows(0)).astype(g.dtype());
  };
  return vjp(fold, back.inputs[0]).second(g.reshape({g.size()}));
}

/// Of a sum, or of a mean of the elements or of their squares, or of the root of that.
Array pull_total(const Folded& folded, const graph::Backward& back) {
  const graph::Attributes& what = back.attributes;
  const DType type = what.terms[1].type;
  Array g = back.cotangents[0].reshape(folded.kept_shape);
  if (what.terms.size() > 2) {
    const Input divisor{nullptr, what.terms[2].type, what.terms[2].number};
    g = elementwise(what.name, division, {Input::of(g, type), divisor}, g.shape(), type, view_of(g).device());
  }
  if (what.reducer == &mean_square_reducer) return back.inputs[0] * (2 * g);
  if (what.reducer != &root_mean_square_reducer) return broadcast_to(g, folded.shape);
  const Array root = back.outputs[0].reshape(folded.kept_shape), is_zero = root == 0;
  return back.inputs[0] / where(is_zero, 1, root) * where(is_zero, 0, g);
}

}  // namespace

graph::Needs needs_of_reduction(const graph::Call& call, const std::vector<bool>& wanted) {
  const array::Reducer* const reducer = call.attributes.reducer;
  graph::Needs needs{wanted, std::vector<bool>(wanted.size()),
                     reducer->selects || reducer == &root_mean_square_reducer};
  needs.moves[0] = wanted[0] && is_inexact(call.attributes.terms[0].type);
  needs.keeps[0] = reducer != &sum_reducer && reducer != &mean_reducer;
  return needs;
}

array::Arrays pull_reduction(const graph::Backward& back) {
  const array::Reducer& reducer = *back.attributes.reducer;
  const Folded folded(back.forms[0].shape, static_cast<AxisSet>(back.attributes.numbers[0]));
  array::Arrays gradients(back.wanted.size());
  gradients[0] = reducer.combine == add_totals ? pull_total(folded, back)
                 : reducer.selects             ? pull_extreme(folded, back)
                                               : pull_tree(reducer, back.attributes.terms[0].type, folded, back);
  return gradients;
}

}  // namespace weft::ops
