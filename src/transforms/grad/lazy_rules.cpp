#include "transforms/grad/lazy_rules.hpp"

#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "base/types.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/elementwise/partial.hpp"
#include "ops/reduce/moments.hpp"
#include "ops/reduce/reduce.hpp"

namespace weft::transforms {
namespace {

using array::Arrays;
using array::Backward;
using array::Deferred;
using array::Formula;
using array::Input;
using array::view_of;
using ops::Partial;
using ops::partial;

/// Of operands that have been copied out of a call, the types and the numbers are still good.
using Operands = SmallVector<Input, 3>;

Array apply_partial(std::string_view name, const Partial& partial, const Operands& operands, DType type,
                    const Backward& back) {
  const Array& g = back.cotangents[0];
  if (partial.form == Partial::Form::cotangent) return g;
  SmallVector<Input, 4> inputs{Input::of(g)};
  for (const std::size_t i : partial.uses)
    inputs.push_back(back.inputs[i].has_value() ? Input::of(back.inputs[i], operands[i].type) : operands[i]);
  return ops::elementwise(name, partial.formula, std::span(inputs.data(), inputs.size()), g.shape(), type,
                          view_of(g).device());
}

Rule elementwise_rule(const Deferred& what, const Operands& operands, DType result, const std::vector<bool>& tracked) {
  SmallVector<DType, 8> types;
  for (const Input& operand : operands) types.push_back(operand.type);
  Rule rule{{}, tracked, std::vector<bool>(operands.size())};
  std::vector<std::shared_ptr<const Partial>> partials(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!tracked[i]) continue;
    partials[i] = partial(what.formula, {types.data(), types.size()}, result, i);
    rule.moves[i] = partials[i]->form != Partial::Form::zero;
    for (const std::size_t used : partials[i]->uses) rule.keeps[used] = operands[used].array != nullptr;
  }
  rule.pullback = [name = what.name, operands, partials = std::move(partials)](const Backward& back) {
    Arrays gradients(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (back.wanted[i]) gradients[i] = apply_partial(name, *partials[i], operands, operands[i].type, back);
    }
    return gradients;
  };
  return rule;
}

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
Array pull_extreme(const Folded& folded, const Backward& back) {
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
Array pull_tree(const array::Reducer& reducer, DType type, const Folded& folded, const Backward& back) {
  const Formula formula = reducer.user.is_defined ? reducer.user : Formula{combined, &reducer, Formula::Cost::large};
  const auto combine = [&](const Array& a, const Array& b) {
    return ops::elementwise(reducer.name, formula, {Input::of(a, type), Input::of(b, type)}, a.shape(), type,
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
Array pull_total(const Deferred& what, const Operands& operands, const Folded& folded, const Backward& back) {
  const DType type = operands[1].type;
  Array g = back.cotangents[0].reshape(folded.kept_shape);
  if (operands.size() > 2)
    g = ops::elementwise(what.name, ops::division, {Input::of(g, type), operands[2]}, g.shape(), type,
                         view_of(g).device());
  if (what.reducer == &ops::mean_square_reducer) return back.inputs[0] * (2 * g);
  if (what.reducer != &ops::root_mean_square_reducer) return broadcast_to(g, folded.shape);
  const Array root = back.outputs[0].reshape(folded.kept_shape), is_zero = root == 0;
  return back.inputs[0] / where(is_zero, 1, root) * where(is_zero, 0, g);
}

Rule reduction_rule(const Deferred& what, const Operands& operands) {
  const array::Reducer& reducer = *what.reducer;
  const DType type = operands[0].type;
  const bool is_total = reducer.combine == ops::add_totals;
  const bool is_extreme = reducer.name == "max" || reducer.name == "min";
  Rule rule{{},
            std::vector<bool>(operands.size()),
            std::vector<bool>(operands.size()),
            is_extreme || &reducer == &ops::root_mean_square_reducer};
  rule.moves[0] = is_inexact(type);
  rule.keeps[0] = &reducer != &ops::sum_reducer && &reducer != &ops::mean_reducer;
  rule.pullback = [=, kept = reducer.user.definition(),
                   folded = Folded(operands[0].array->shape(), what.reduced)](const Backward& back) {
    Arrays gradients(operands.size());
    gradients[0] = is_total     ? pull_total(what, operands, folded, back)
                   : is_extreme ? pull_extreme(folded, back)
                                : pull_tree(*what.reducer, type, folded, back);
    return gradients;
  };
  return rule;
}

}  // namespace

Rule lazy_rule(const Deferred& what, std::span<const Input> inputs, const Array& result,
               const std::vector<bool>& tracked) {
  const Operands operands(inputs.begin(), inputs.end());
  return what.reducer != nullptr ? reduction_rule(what, operands)
                                 : elementwise_rule(what, operands, result.dtype(), tracked);
}

}  // namespace weft::transforms
