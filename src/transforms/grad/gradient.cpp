#include <weft/creation.hpp>
#include <weft/gradient.hpp>

#include "base/text.hpp"
#include "base/types.hpp"
#include "transforms/grad/arguments.hpp"
#include "transforms/grad/tape.hpp"

namespace weft {

using array::Arrays;
using array::view_of;
using transforms::check_like;
using transforms::Tape;
using transforms::tracked_input;

std::pair<std::pair<Array, Tree>, Tree> value_and_grad(const std::function<std::pair<Array, Tree>(const Tree&)>& loss,
                                                       const Tree& parameters) {
  constexpr std::string_view name = "value_and_grad";
  if (!loss) fail<ValueError>(name, ": the loss is empty");
  Tree tree = parameters;
  Arrays inputs;
  for (auto& [key, array] : tree) {
    if (!array.has_value()) fail<ValueError>(name, ": parameter ", quote(key), " holds no array");
    inputs.push_back(array = tracked_input(name, array));
  }
  Tape tape(inputs);
  std::pair<Array, Tree> result = loss(tree);
  const array::View& value = view_of(result.first, name);
  if (value.layout.size() != 1)
    fail<ShapeError>(name, ": the loss has shape ", value.shape(), ", and must have one element; take its sum or mean");
  if (!is_float(value.type))
    fail<TypeError>(name, ": the loss is ", value.type, ", and must be of a real floating type");
  const Tape::Places output{tape.place_of(result.first)};
  tape.stop();

  Arrays gradients = tape.pull_back(output, {ones_like(result.first)}, true);
  auto next = gradients.begin();
  for (auto& [key, array] : tree) array = std::move(*next++);
  return {std::move(result), std::move(tree)};
}

std::pair<Array, Tree> value_and_grad(const std::function<Array(const Tree&)>& loss, const Tree& parameters) {
  if (!loss) fail<ValueError>("value_and_grad: the loss is empty");
  auto [result, gradients] = value_and_grad([&](const Tree& p) { return std::pair(loss(p), Tree()); }, parameters);
  return {std::move(result.first), std::move(gradients)};
}

std::pair<Arrays, ArrayFunction> detail::vjp_of_arrays(const ArrayFunction& f, const Arrays& inputs) {
  if (!f) fail<ValueError>("vjp: the function is empty");
  Arrays tracked;
  for (const Array& input : inputs) tracked.push_back(tracked_input("vjp", input));
  const auto tape = std::make_shared<Tape>(tracked);
  Arrays outputs = f(tracked);
  Tape::Places places;
  graph::Forms forms;
  for (const Array& output : outputs) {
    forms.push_back(array::Form::of(view_of(output, "vjp")));
    places.push_back(tape->place_of(output));
  }
  tape->stop();
  const auto pullback = [tape, places, forms](const Arrays& cotangents) {
    if (cotangents.size() != forms.size())
      fail<ValueError>("vjp: there are ", forms.size(), " outputs, but ", cotangents.size(), " cotangents were given");
    for (std::size_t i = 0; i < forms.size(); ++i) check_like(cat("vjp: cotangent ", i), cotangents[i], forms[i]);
    return tape->pull_back(places, cotangents, false);
  };
  return {std::move(outputs), pullback};
}

std::pair<Array, std::function<Array(const Array&)>> detail::vjp_of_array(const std::function<Array(const Array&)>& f,
                                                                          const Array& x) {
  if (!f) fail<ValueError>("vjp: the function is empty");
  auto [outputs, pullback] = vjp([&](const Arrays& inputs) { return Arrays{f(inputs[0])}; }, Arrays{x});
  return {std::move(outputs[0]), [pull = std::move(pullback)](const Array& g) { return pull({g})[0]; }};
}

void check_no_gradient(const Array& x, std::string_view what) {
  const bool has_derivative = is_inexact(view_of(x, what).type);
  if (!array::is_watched(x)) return;
  for (array::Listener* each = array::listener(); each != nullptr; each = each->outer()) {
    if (each->hears(x) && (has_derivative || each->hides(x))) {
      each->loses(cat(what, ": no gradient can pass through it; give it a derivative with custom_vjp, or pass the ",
                      "array through stop_gradient"));
    }
  }
}

}  // namespace weft
