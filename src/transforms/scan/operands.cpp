// A program's operands, and with them all that a step computes without its carry, for all steps at once.
#include <weft/creation.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "ops/elementwise/elementwise.hpp"
#include "transforms/scan/lower.hpp"

namespace weft::transforms::fused {
namespace {

using array::Input;
using array::Layout;
using array::view_of;

Shape with_steps(std::int64_t steps, Shape shape) {
  shape.insert(shape.begin(), steps);
  return shape;
}

/// `x` broadcast to `shape`. If it `has_steps`, its first axis is kept, and else one of extent 1 is added.
Layout spread(Layout x, bool has_steps, const Shape& shape) {
  const std::int64_t steps = has_steps ? x.shape[0] : 1, stride = has_steps ? x.strides[0] : 0;
  if (has_steps) {
    x.shape.erase(x.shape.begin());
    x.strides.erase(x.strides.begin());
  }
  if (x.shape != shape) x = x.broadcast(shape);
  x.shape.insert(x.shape.begin(), steps);
  x.strides.insert(x.strides.begin(), stride);
  return x;
}

/// The same as [steps or 1, rows, columns].
Array as_source(const Array& x, bool has_steps, const Shape& shape, std::int64_t rows) {
  const array::View& view = view_of(x);
  Layout layout = spread(view.layout, has_steps, shape);
  const Shape wanted{layout.shape[0], rows, element_count(shape) / rows};
  if (layout.shape == wanted) return array::with_layout(view, std::move(layout));
  return array::with_layout(view, std::move(layout)).reshape(wanted);
}

class Hoister {
 public:
  Hoister(const Step& step, const Given& given)
      : step_(step), given_(given), inputs_(given.inputs), steps_(view_of(inputs_[0]).shape()[0]) {}

  /// What a use sees: a constant, or a node's view with a first axis for the steps.
  Array seen(const Use& use) {
    if (use.of == Use::Of::constant) return given_.constants[use.index];
    const Node& node = step_.nodes[use.index];
    const Array& whole = stacked(use.index);
    if (use.layout.shape == node.shape && use.layout.is_dense()) return whole;
    const Array flat = whole.reshape({steps_, element_count(node.shape)});
    const Layout& outer = view_of(flat).layout;
    Layout layout{
        with_steps(steps_, use.layout.shape), {outer.strides[0]}, outer.offset + use.layout.offset * outer.strides[1]};
    for (const std::int64_t stride : use.layout.strides) layout.strides.push_back(stride * outer.strides[1]);
    return array::with_layout(view_of(flat), std::move(layout));
  }

 private:
  const Array& stacked(std::size_t node) {
    if (step_.nodes[node].form == Node::Form::input) return inputs_[node - step_.carries];
    known_.resize(step_.nodes.size());
    if (!known_[node].has_value()) known_[node] = compute(step_.nodes[node]);
    return known_[node];
  }

  Array at_every_step(const Use& use, const Shape& shape) {
    const Array x = seen(use);
    const Layout layout = spread(view_of(x).layout, use.of == Use::Of::node, shape);
    return broadcast_to(array::with_layout(view_of(x), layout), with_steps(steps_, shape));
  }

  Array compute(const Node& node) {
    const std::span uses = std::span(step_.uses).subspan(node.first_use, node.use_count);
    const Shape shape = with_steps(steps_, node.shape);
    if (node.form == Node::Form::product)
      return matmul(seen(uses[0]).reshape({-1, uses[0].layout.shape.back()}), seen(uses[1])).reshape(shape);
    if (node.form == Node::Form::row_product) return matmul(seen(uses[0]), seen(uses[1])).reshape(shape);
    if (node.form == Node::Form::largest) return max(seen(uses[0]), -1).reshape(shape);
    Arrays arrays(uses.size());
    std::vector<Input> inputs;
    for (std::size_t i = 0; i < uses.size(); ++i) {
      const Use& use = uses[i];
      if (use.of == Use::Of::number) {
        inputs.push_back({nullptr, use.type, given_.numbers[use.index]});
        continue;
      }
      arrays[i] = node.form == Node::Form::sum
                      ? sum(seen(use), -1, false, use.type).reshape(shape)
                      : at_every_step(use, node.form == Node::Form::join ? use.layout.shape : node.shape);
      inputs.push_back(Input::of(arrays[i], use.type));
    }
    if (node.form == Node::Form::join) return concat(arrays, -1);
    return ops::elementwise("scan", node.formula, inputs, shape, node.type, view_of(inputs_[0]).device());
  }

  const Step& step_;
  const Given& given_;
  const Arrays& inputs_;
  std::int64_t steps_;
  Arrays known_;
};

}  // namespace

Arrays gather_operands(const Lowered& lowered, const Step& step, const Given& given) {
  Hoister hoister(step, given);
  const auto make = [&](const Recipe& recipe) {
    if (recipe.form == Recipe::Form::start)
      return as_source(given.carry[recipe.index], false, recipe.shape, lowered.rows);
    if (recipe.form == Recipe::Form::ones) return ones(recipe.shape, recipe.type, given.inputs[0].device());
    const Use& use = step.uses[recipe.index];
    if (recipe.form == Recipe::Form::matrix) return hoister.seen(use);
    if (recipe.form == Recipe::Form::row_matrices)
      return hoister.seen(use).reshape({1, lowered.rows, use.layout.shape[-2], use.layout.shape[-1]});
    return as_source(hoister.seen(use), use.of == Use::Of::node, recipe.shape, lowered.rows);
  };
  Arrays operands;
  operands.reserve(lowered.recipes.size());
  for (const Recipe& recipe : lowered.recipes) operands.push_back(make(recipe));
  return operands;
}

}  // namespace weft::transforms::fused
