// Forward mode. Each storage that moves has a tangent of its own form, so a view's tangent is the same view of that.
#include <algorithm>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/transforms.hpp>

#include "graph/graph.hpp"
#include "graph/interpreter.hpp"
#include "transforms/grad/arguments.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;

/// A tangent of that form, which nothing else holds.
Array conformed(Array tangent, const array::Form& form) {
  if (is_complex(tangent.dtype()) && !is_complex(form.type)) tangent = real(tangent);
  if (tangent.shape() != form.shape) tangent = broadcast_to(tangent, form.shape);
  return tangent.dtype() == form.type ? array::owned(std::move(tangent)) : std::move(tangent).astype(form.type);
}

class Tangents final : public graph::Interpreter {
 public:
  /// The array is all of its storage.
  void set(const Array& array, Array tangent) { track(array, 0, std::move(tangent)); }

  /// `Array()` for zeros.
  Array of(const Array& array) const {
    const Array* const whole = companion_of(array);
    if (whole == nullptr || !is_inexact(array.dtype())) return {};
    const array::View& view = view_of(array);
    if (real_type(view.type) != real_type(whole->dtype()))
      fail<TypeError>("reinterpret: seeing ", whole->dtype(), " as ", view.type, " has no derivative; use astype");
    return graph::view_in(*whole, {0, view.type, view.layout});
  }

  Arrays process(graph::Call& call) override {
    const graph::Primitive& primitive = *call.primitive;
    if (primitive.writes != nullptr) return write(call);
    if (!call.results.empty() && std::ranges::none_of(call.results, is_inexact, &array::Form::type))
      return graph::dispatch(call);
    std::vector<bool> moving;
    for (const Array& input : call.inputs) moving.push_back(input.has_value() && moves(input));
    moving = primitive.needs_of(call, moving).moves;
    Arrays tangents(moving.size());
    for (std::size_t i = 0; i < moving.size(); ++i) tangents[i] = moving[i] ? of(call.inputs[i]) : Array();

    graph::Call passed = call;
    Arrays outputs = graph::dispatch(passed);
    if (std::ranges::count(moving, true) == 0) return outputs;
    const bool has_rule = primitive.jvp != nullptr || primitive.vjp != nullptr;
    Arrays found = !has_rule ? Arrays()
                             : (primitive.jvp != nullptr ? primitive.jvp
                                                         : graph::transposed)({call, outputs, std::move(tangents)});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!is_inexact(outputs[i].dtype())) continue;
      if (!has_rule) {
        spoil(outputs[i]);
      } else if (found[i].has_value()) {
        set(outputs[i], conformed(std::move(found[i]), array::Form::of(view_of(outputs[i]))));
      }
    }
    return outputs;
  }

  bool expands(const graph::Primitive& primitive) const override { return primitive.jvp == nullptr; }

  void overwritten(std::string_view /*writer*/, const Array& target) override {
    if (find(target)) spoil(target);
  }

 private:
  bool moves(const Array& array) const { return is_inexact(array.dtype()) && find(array); }

  /// From now on the storage's tangent throws if it is used.
  void spoil(const Array& array) {
    Array unknown = array::placeholder(
        array::Form::of_storage(view_of(array)),
        "jvp: a derivative has to pass through an operation that has none, such as a Kernel; give it one with "
        "custom_vjp, or pass its arrays through stop_gradient");
    if (Array* const tangent = companion_of(array)) {
      *tangent = std::move(unknown);
    } else {
      set(array, std::move(unknown));
    }
  }

  Arrays write(graph::Call& call) {
    const graph::Primitive& primitive = *call.primitive;
    bool has_rule = primitive.jvp != nullptr;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (!call.writes(i)) continue;
      const Array& target = call.inputs[i];
      has_rule = has_rule && is_inexact(target.dtype());
      if (!has_rule && (find(target) || is_inexact(target.dtype()))) spoil(target);
      if (has_rule && !find(target)) set(target, zeros_like(array::whole_storage(view_of(target))));
    }
    if (has_rule) {
      Arrays tangents;
      for (const Array& input : call.inputs) tangents.push_back(of(input));
      primitive.jvp({call, {}, std::move(tangents)});
    }
    return graph::dispatch(call);
  }
};

}  // namespace

std::pair<Arrays, Arrays> detail::jvp_of_arrays(const ArrayFunction& f, const Arrays& inputs, const Arrays& tangents) {
  if (!f) fail<ValueError>("jvp: the function is empty");
  if (tangents.size() != inputs.size())
    fail<ValueError>("jvp: there are ", inputs.size(), " inputs, but ", tangents.size(), " tangents were given");
  Arrays given, directions(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const array::Form form = array::Form::of(view_of(inputs[i], "jvp"));
    transforms::check_like(cat("jvp: tangent ", i), tangents[i], form);
    given.push_back(transforms::tracked_input("jvp", inputs[i]));
    if (tangents[i].has_value() && is_inexact(form.type)) directions[i] = tangents[i].astype(form.type);
  }
  Tangents follower;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (directions[i].has_value()) follower.set(given[i], std::move(directions[i]));
  }
  Arrays outputs = f(given), slopes;
  for (const Array& output : outputs) {
    view_of(output, "jvp");
    slopes.push_back(follower.of(output));
  }
  follower.stop();
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    array::is_tracked(slopes[i]);  // which refuses one that is spoilt
    slopes[i] = slopes[i].has_value() ? array::owned(std::move(slopes[i])) : zeros_like(outputs[i]);
  }
  return {std::move(outputs), std::move(slopes)};
}

}  // namespace weft
