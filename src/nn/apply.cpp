// Running a layer: finding and checking its arrays, and what it sees of them.
#include <weft/manipulation.hpp>
#include <weft/scan.hpp>

#include "nn/checks.hpp"
#include "nn/node.hpp"
#include "nn/padding.hpp"

namespace weft::nn {

using detail::LayerNode;
using Arrays = std::vector<Array>;

/// One call of `apply`.
struct detail::Call {
  Call(const LayerNode& model, const Tree& given_parameters, const Tree& given_state, Mode given_mode)
      : root(model),
        parameters(given_parameters),
        state(given_state),
        mode(given_mode),
        found(model.parameter_names.size()) {}

  /// Checks the first input, and finds the layer's own parameters.
  Context enter(const LayerNode& node, const Context* parent, std::size_t place, const Array& x) {
    const LayerDefinition& layer = node.definition;
    if (!x.has_value()) fail<ValueError>("nn::apply: the input of ", layer.description, " holds no array");
    const Context context(*this, node, parent, place, x.device());
    if (layer.features) check_features(context, x);
    for (std::size_t i = 0; i < layer.parameters.size(); ++i) find_parameter(layer, context.first_parameter_, i, x);
    return context;
  }

  Array run(const LayerNode& node, const Context* parent, std::size_t place, const Array& x) {
    Context context = enter(node, parent, place, x);
    if (node.definition.forward) return checked(context, node.definition.forward(context, x));
    Arrays ys = node.definition.forward_many(context, {x});
    if (ys.size() > 1) fail<ValueError>("nn::apply: ", context.title(), " gave ", ys.size(), " arrays; use apply_many");
    return checked(context, ys.empty() ? Array() : std::move(ys[0]));
  }

  Arrays run_many(const LayerNode& node, const Context* parent, std::size_t place, Arrays arrays) {
    if (arrays.empty()) arrays.emplace_back();
    if (node.definition.forward) {
      arrays[0] = run(node, parent, place, arrays[0]);
      return arrays;
    }
    Context context = enter(node, parent, place, arrays[0]);
    arrays = node.definition.forward_many(context, arrays);
    checked(context, arrays.empty() ? Array() : arrays[0]);
    return arrays;
  }

  static Array checked(const Context& context, Array y) {
    if (!y.has_value()) fail<ValueError>("nn::apply: ", context.title(), " gave no array");
    return y;
  }

  static const LayerNode& child_of(const Context& context, std::size_t child) {
    if (child >= context.node_.definition.children.size())
      fail<IndexError>("nn::apply: ", context.title(), " has no child at place ", child);
    return context.node_.child(child);
  }

  /// The tree that the root's parameter at this place is in.
  const Tree& home_of(std::size_t place) const { return heeds_frozen && root.is_frozen[place] ? state : parameters; }

  static void check_features(const Context& context, const Array& x) {
    const std::int64_t features = *context.node_.definition.features;
    const Shape shape = x.shape();
    if (shape.empty() || shape.back() != features) {
      fail<ShapeError>("nn::apply: ", context.title(), " takes ", features,
                       " features on the last axis, but its input has shape ", shape);
    }
  }

  void find_parameter(const LayerDefinition& layer, std::size_t first, std::size_t i, const Array& x) {
    const std::string& name = root.parameter_names[first + i];
    const Shape& shape = layer.parameters[i].shape;
    const auto what = [&] { return cat("nn::apply: parameter ", std::quoted(name)); };
    const Tree& home = home_of(first + i);
    const Array* const array = home.contains(name) ? &home.at(name) : nullptr;
    if (array == nullptr || !array->has_value())
      fail<ValueError>(what(), &home == &state ? " is frozen, and is missing from the state; " : " is missing; ",
                       layer.description, " expects one of shape ", shape);
    if (array->shape() != shape)
      fail<ShapeError>(what(), " has shape ", array->shape(), ", but ", layer.description, " expects ", shape);
    if (array->device() != x.device()) {
      fail<DeviceError>(what(), " is on ", array->device(), " but the input is on ", x.device(),
                        "; move the parameters with Tree::to, or the input with Array::to");
    }
    if (array->dtype() != x.dtype() && (layer.features || is_real_floating(x.dtype())))
      fail<TypeError>(what(), " is ", array->dtype(), " but the input is ", x.dtype(), "; convert one with astype");
    if (!is_real_floating(array->dtype()))
      fail<TypeError>(what(), " is ", array->dtype(), "; expected f16, bf16, f32 or f64");
    found[first + i] = array;
  }

  const LayerNode& root;
  const Tree& parameters;
  Tree state;
  Mode mode;
  Array lengths;
  bool heeds_frozen = true;
  /// In the order of the root's names, once their layer has been reached.
  std::vector<const Array*> found;
};

Context::Context(detail::Call& call, const LayerNode& node, const Context* parent, std::size_t place, Device device)
    : call_(call),
      node_(node),
      parent_(parent),
      place_(place),
      first_parameter_(parent == nullptr ? 0 : parent->first_parameter_ + parent->node_.first_parameters[place]),
      device_(device) {}

const Array& Context::parameter(std::string_view name) const {
  const std::vector<Variable>& declared = node_.definition.parameters;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    if (declared[i].name == name) return *call_.found[first_parameter_ + i];
  }
  fail<ValueError>("nn::apply: ", title(), " has declared no parameter ", std::quoted(name));
}

Array Context::find_state(std::string_view name) const {
  if (call_.state.empty()) return {};
  const std::string full = full_name(name);
  const Array entry = call_.state.contains(full) ? call_.state.at(full) : Array();
  if (entry.has_value() && entry.device() != device_) {
    fail<DeviceError>("nn::apply: state ", std::quoted(full), " is on ", entry.device(), " but the input is on ",
                      device_, "; move the state with Tree::to");
  }
  return entry;
}

Array Context::state(std::string_view name) const {
  Array entry = find_state(name);
  if (!entry.has_value())
    fail<ValueError>("nn::apply: state ", std::quoted(full_name(name)), " is missing; nn::setup makes the state");
  return entry;
}

void Context::set_state(std::string_view name, Array value) {
  note_side_effect();
  call_.state[full_name(name)] = std::move(value);
}

Mode Context::mode() const { return call_.mode; }

const Array& Context::lengths() const { return call_.lengths; }

std::string Context::full_name(std::string_view name) const {
  return parent_ == nullptr ? std::string(name) : parent_->full_name(parent_->node_.prefix(place_).append(name));
}

std::string Context::title() const {
  std::string path = full_name("");
  if (path.empty()) return node_.definition.description;
  path.pop_back();
  return cat("layer ", std::quoted(path), ", ", node_.definition.description, ",");
}

const Array& Context::mask(std::string_view name) const {
  if (masks_ == nullptr || !masks_->contains(std::string(name)))
    fail<ValueError>("nn::apply: ", title(), " has declared no mask ", std::quoted(name));
  return masks_->at(std::string(name));
}

Array Context::apply(std::size_t child, const Array& x) {
  return call_.run(detail::Call::child_of(*this, child), this, child, x);
}

Arrays Context::apply_many(std::size_t child, const Arrays& inputs) {
  return call_.run_many(detail::Call::child_of(*this, child), this, child, inputs);
}

Setup Context::arrays_of(std::size_t child) const {
  const LayerNode& inner = detail::Call::child_of(*this, child);
  const std::string prefix = full_name(node_.prefix(child));
  Setup arrays;
  const auto copy = [&](const Tree& from, const std::string& name, Tree& to) {
    if (const Array entry = entry_or_none(from, prefix + name); entry.has_value()) to[name] = entry;
  };
  for (std::size_t i = 0; i < inner.parameter_names.size(); ++i)
    copy(call_.home_of(first_parameter_ + node_.first_parameters[child] + i), inner.parameter_names[i],
         arrays.parameters);
  for (const auto* names : {&inner.state_names, &inner.carried_names, &inner.optional_names}) {
    for (const std::string& name : *names) copy(call_.state, name, arrays.state);
  }
  return arrays;
}

Outputs Context::apply_with(std::size_t child, const Arrays& inputs, const Setup& arrays) const {
  const LayerNode& inner = detail::Call::child_of(*this, child);
  const std::string prefix = full_name(node_.prefix(child));
  const Tree parameters = arrays.parameters.with_prefix(prefix);
  detail::Call call(call_.root, parameters, arrays.state.with_prefix(prefix), call_.mode);
  call.lengths = call_.lengths;
  call.heeds_frozen = false;
  Arrays ys = call.run_many(inner, this, child, inputs);
  return {std::move(ys), call.state.under(prefix)};
}

Outputs apply_many(const Layer& layer, const Arrays& inputs, const Tree& parameters, const Tree& state, Mode mode) {
  detail::Call call(LayerNode::of(layer, "nn::apply_many"), parameters, state, mode);
  Arrays ys = call.run_many(call.root, nullptr, 0, inputs);
  return {std::move(ys), std::move(call.state)};
}

Output apply(const Layer& layer, const Array& x, const Tree& parameters, const Tree& state, Mode mode) {
  detail::Call call(LayerNode::of(layer, "nn::apply"), parameters, state, mode);
  Array y = call.run(call.root, nullptr, 0, x);
  return {std::move(y), std::move(call.state)};
}

Output apply(const Layer& layer, const std::vector<Array>& steps, const Tree& parameters, const Tree& state,
             Mode mode) {
  const bool time_major = LayerNode::of(layer, "nn::apply").time_major.value_or(false);
  if (steps.empty()) fail<ShapeError>("nn::apply: the sequence has no time steps");
  if (!steps[0].has_value()) fail<ValueError>("nn::apply: step 0 holds no array");
  if (steps[0].ndim() == 0) fail<ShapeError>("nn::apply: a step must be [batch, ...], not a single number");
  for (std::size_t t = 1; t < steps.size(); ++t) {
    if (is_like(steps[t], steps[0])) continue;
    check_array("nn::apply", "step " + std::to_string(t), steps[t], steps[0].shape(), steps[0].dtype(),
                steps[0].device());
  }
  return apply(layer, stack(steps, time_major ? 0 : 1), parameters, state, mode);
}

Output apply(const Layer& layer, std::initializer_list<Array> steps, const Tree& parameters, const Tree& state,
             Mode mode) {
  return nn::apply(layer, std::vector<Array>(steps), parameters, state, mode);
}

Output apply(const Layer& layer, const Sequences& batch, const Tree& parameters, const Tree& state, Mode mode) {
  detail::Call call(LayerNode::of(layer, "nn::apply"), parameters, state, mode);
  call.lengths = batch.lengths();
  const Array& x = batch.values();
  const Array within = steps_within(batch.lengths(), x.shape(), call.root.time_major.value_or(false));
  Array y = call.run(call.root, nullptr, 0, masked(within, x));
  const bool has_every_step =
      !call.root.ends_sequence && y.ndim() >= 3 && y.shape()[0] == x.shape()[0] && y.shape()[1] == x.shape()[1];
  if (has_every_step) y = masked(within, y);
  return {std::move(y), std::move(call.state)};
}

}  // namespace weft::nn
