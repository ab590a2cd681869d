#include "graph/primitive.hpp"

#include <algorithm>

#include "array/node.hpp"
#include "array/saved.hpp"
#include "base/text.hpp"
#include "graph/interpreter.hpp"

namespace weft::graph {
namespace {

constinit const Primitive* newest = nullptr;

Arrays run(Call& call) {
  // Listeners follow whole storages, and so need each result to have its own.
  const bool is_followed = std::ranges::any_of(
      call.inputs, [](const Array& each) { return each.has_value() && view_of(each).storage->listeners > 0; });
  const array::Pause pause;
  // One that replays calls no user's code, which might write to an original before it is read.
  if (call.primitive->traits.replays && call.primitive->writes == nullptr) {
    for (Array& each : call.inputs) {
      if (each.has_value()) each = array::original_of(std::move(each));
    }
  }
  Arrays results = call.primitive->run(call);
  if (is_followed && !call.primitive->traits.has_effect) {
    for (Array& each : results) each = array::owned(std::move(each));
  }
  return results;
}

}  // namespace

void Attributes::identify(std::vector<Bits>& words) const {
  const auto address = [](auto pointer) { return static_cast<Bits>(reinterpret_cast<std::uintptr_t>(pointer)); };
  words.insert(words.end(),
               {numbers.size(), terms.size(), static_cast<Bits>(type), address(device), address(formula.expression),
                formula.identity(), reducer != nullptr ? reducer->identity() : 0, definition ? definition->serial : 0});
  for (const std::int64_t number : numbers) words.push_back(static_cast<Bits>(number));
  for (const Term& term : terms)
    words.insert(words.end(), {static_cast<Bits>(term.type), term.number[0], term.number[1]});
}

std::string_view Call::name() const { return attributes.name.empty() ? primitive->name : attributes.name; }

bool Call::writes(std::size_t input) const {
  return primitive->writes != nullptr && primitive->writes(attributes, input);
}

Primitive::Primitive(const Rules& rules) noexcept : Rules(rules), next(std::exchange(newest, this)) {}

const Primitive* Primitive::first() { return newest; }

std::string Primitive::label_of(const Attributes& attributes) const {
  return label != nullptr ? label(attributes) : std::string(attributes.name.empty() ? name : attributes.name);
}

Needs Primitive::needs_of(const Call& call, const std::vector<bool>& wanted) const {
  if (needs != nullptr) return needs(call, wanted);
  const auto keeps = [&](Keep which) { return vjp != nullptr && (keep == which || keep == Keep::both); };
  return {wanted, std::vector<bool>(wanted.size(), keeps(Keep::inputs)), keeps(Keep::outputs)};
}

Arrays apply(const Primitive& primitive, Attributes attributes, Arrays inputs) {
  Call call{&primitive, std::move(attributes), std::move(inputs)};
  call.results = primitive.infer(call);
  return dispatch(call);
}

Arrays dispatch(Call& call) {
  const Primitive& primitive = *call.primitive;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    array::is_tracked(call.inputs[i]);  // which refuses one that may not be used here
    if (array::listener() != nullptr && call.writes(i)) array::preserve_saved(*call.view(i).storage);
  }
  for (array::Listener* each = array::listener(); each != nullptr; each = each->outer()) {
    const auto is_tracked = [&](const Array& input) { return input.has_value() && each->find(input); };
    if (!each->hears_everything() && std::ranges::none_of(call.inputs, is_tracked)) {
      if (primitive.writes != nullptr || primitive.traits.has_effect) each->has_effect();
      continue;
    }
    auto& interpreter = static_cast<Interpreter&>(*each);
    const bool expands = primitive.expand != nullptr && interpreter.expands(primitive);
    const array::Pause pause(expands ? each : each->outer());
    Arrays results = expands ? primitive.expand(call) : interpreter.process(call);
    if (expands) {
      for (Array& result : results) result = array::owned(std::move(result));
    }
    return results;
  }
  return run(call);
}

bool is_differentiated(const Array& array) {
  for (const array::Listener* each = array::listener(); each != nullptr; each = each->outer()) {
    if (static_cast<const Interpreter*>(each)->differentiates(array)) return true;
    if (each->hears_everything()) break;
  }
  return false;
}

void fail_no_derivative(std::string_view what) {
  fail<ValueError>(what,
                   " has no derivative, and a gradient has to pass through it; give it one with custom_vjp, or "
                   "pass its arrays through stop_gradient");
}

}  // namespace weft::graph
