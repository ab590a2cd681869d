#include <weft/creation.hpp>
#include <weft/gradient.hpp>

#include "base/text.hpp"
#include "base/types.hpp"
#include "transforms/grad/tape.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;
using transforms::Tape;

/// A pending copy, so that the tape has a storage of its own to follow, and a captured alias stays constant.
Array tracked_input(std::string_view operation, const Array& x) {
  return x.astype(view_of(x, operation).type).read_only();
}

/// Throws unless `given` can be the cotangent or the gradient of `of`.
void check_like(const std::string& what, const Array& given, const transforms::Contents& of) {
  if (!given.has_value() || !is_inexact(of.type)) return;
  if (given.shape() != of.shape) fail<ShapeError>(what, " has shape ", given.shape(), ", and must have ", of.shape);
  if (&view_of(given).device() != of.device)
    fail<DeviceError>(what, " is on ", given.device().spec(), ", and must be on ", of.device->spec());
  if (is_complex(given.dtype()) && !is_complex(of.type))
    fail<TypeError>(what, " is ", given.dtype(), ", and must be real like ", of.type);
}

transforms::Contents form_of(std::string_view operation, const Array& x) {
  const array::View& view = view_of(x, operation);
  return {view.shape(), view.type, &view.device()};
}

}  // namespace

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

std::pair<Arrays, ArrayFunction> vjp(const ArrayFunction& f, const Arrays& inputs) {
  if (!f) fail<ValueError>("vjp: the function is empty");
  Arrays tracked;
  for (const Array& input : inputs) tracked.push_back(tracked_input("vjp", input));
  const auto tape = std::make_shared<Tape>(tracked);
  Arrays outputs = f(tracked);
  Tape::Places places;
  std::vector<transforms::Contents> forms;
  for (const Array& output : outputs) {
    forms.push_back(form_of("vjp", output));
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

std::pair<Array, std::function<Array(const Array&)>> vjp(const std::function<Array(const Array&)>& f, const Array& x) {
  if (!f) fail<ValueError>("vjp: the function is empty");
  auto [outputs, pullback] = vjp([&](const Arrays& inputs) { return Arrays{f(inputs[0])}; }, Arrays{x});
  return {std::move(outputs[0]), [pull = std::move(pullback)](const Array& g) { return pull({g})[0]; }};
}

void check_no_gradient(const Array& x, std::string_view what) {
  if (!is_inexact(view_of(x, what).type) || !array::is_recorded(x)) return;
  for (array::Recorder* each = array::listener(); each != nullptr; each = each->outer()) {
    if (!each->find(x)) continue;
    each->loses(cat(what, ": no gradient can pass through it; give it a derivative with custom_vjp, or pass the ",
                    "array through stop_gradient"));
  }
}

ArrayFunction custom_vjp(ArrayFunction forward, CustomPullback backward) {
  if (!forward || !backward) fail<ValueError>("custom_vjp: a function is empty");
  const array::Pullback pullback = [backward = std::move(backward)](const array::Backward& back) {
    Arrays gradients = backward(back.inputs, back.outputs, back.cotangents);
    if (gradients.size() != back.inputs.size()) {
      fail<ValueError>("custom_vjp: there are ", back.inputs.size(), " inputs, but the pullback gave ",
                       gradients.size(), " gradients");
    }
    for (std::size_t i = 0; i < gradients.size(); ++i)
      check_like(cat("custom_vjp: the gradient for input ", i), gradients[i], form_of("custom_vjp", back.inputs[i]));
    return gradients;
  };
  return [forward = std::move(forward), pullback](const Arrays& inputs) {
    Arrays given;
    for (const Array& input : inputs) {
      array::View view = view_of(input, "custom_vjp");
      view.writable = false;
      view.is_argument = true;
      given.push_back(array::make_array(std::move(view)));
    }
    const auto compute = [&] {
      const array::Pause pause(given);
      Arrays outputs = forward(given);
      array::is_recorded(outputs);  // which refuses one that was captured
      return outputs;
    };
    return array::record({"custom_vjp", inputs, pullback}, compute);
  };
}

}  // namespace weft
