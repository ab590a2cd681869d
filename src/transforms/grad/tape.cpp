#include "transforms/grad/tape.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/types.hpp"

namespace weft::transforms {
namespace {

using array::Arrays;
using array::Keep;
using array::view_of;

[[noreturn]] void fail_no_derivative(const std::string& name) {
  fail<ValueError>(name,
                   " has no derivative, and a gradient has to pass through it; give it one with custom_vjp, or "
                   "pass its arrays through stop_gradient");
}

Arrays restored(const std::vector<Saved>& saved) {
  Arrays arrays;
  arrays.reserve(saved.size());
  for (const Saved& each : saved) arrays.push_back(each.get());
  return arrays;
}

bool is_constant(const Tape::Places& places) {
  return std::ranges::none_of(places, [](const std::optional<Tape::Place>& place) { return place.has_value(); });
}

void add_at(std::vector<Cotangent>& cotangents, const std::optional<Tape::Place>& place, Array gradient) {
  if (place && gradient.has_value()) cotangents[place->slot].add(place->layout, place->type, std::move(gradient));
}

}  // namespace

Tape::Tape(const Arrays& inputs) : inputs_(inputs.size()) {
  for (const Array& input : inputs) add_slot(input);
}

std::size_t Tape::add_slot(const Array& array) {
  if (is_inexact(array.dtype())) track(array, slots_.size());
  slots_.push_back(Contents::of(view_of(array)));
  return slots_.size() - 1;
}

std::optional<Tape::Place> Tape::place_of(const Array& array) const {
  const array::View& view = view_of(array);
  const std::optional<std::size_t> slot = find(array);
  if (!slot || !is_inexact(view.type)) return std::nullopt;
  return Place{*slot, view.layout, view.type};
}

void Tape::add_operation(Entry entry, std::span<const Array> outputs, bool keeps_outputs) {
  entry.first_output = slots_.size();
  entry.outputs = outputs.size();
  for (const Array& output : outputs) {
    add_slot(output);
    if (keeps_outputs) entry.saved_outputs.emplace_back(output);
  }
  entries_.push_back(std::move(entry));
}

void Tape::deferred(const array::Deferred& what, std::span<const array::Input> inputs, const Array& result) {
  if (!is_inexact(result.dtype())) return;
  Entry entry{{}, Places(inputs.size())};
  std::vector<bool> tracked(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].array != nullptr) entry.inputs[i] = place_of(*inputs[i].array);
    tracked[i] = entry.inputs[i].has_value();
  }
  Rule rule = lazy_rule(what, inputs, result, tracked);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!rule.moves[i]) entry.inputs[i].reset();
  }
  if (is_constant(entry.inputs)) return;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    entry.saved_inputs.push_back(rule.keeps[i] ? Saved(*inputs[i].array) : Saved());
  entry.pullback = std::move(rule.pullback);
  add_operation(std::move(entry), {&result, 1}, rule.keeps_outputs);
}

void Tape::ran(const array::Operation& operation, const Arrays& outputs) {
  if (std::ranges::none_of(outputs, is_inexact, &Array::dtype)) return;
  const auto keeps = [&](Keep which) {
    return operation.pullback && (operation.keep == which || operation.keep == Keep::both);
  };
  Entry entry{std::string(operation.name), {}};
  for (const Array& input : operation.inputs) entry.inputs.push_back(place_of(input));
  if (is_constant(entry.inputs)) return;
  if (keeps(Keep::inputs)) entry.saved_inputs = std::vector<Saved>(operation.inputs.begin(), operation.inputs.end());
  entry.pullback = operation.pullback;
  add_operation(std::move(entry), outputs, keeps(Keep::outputs));
}

void Tape::writes(std::string_view writer, const Array& target, const Array* source) {
  const array::View& view = view_of(target);
  std::optional<std::size_t> slot = find(target);
  if (view.layout.size() == 0 || (!slot && !is_inexact(view.type))) return;
  Entry entry{std::string(writer), {}};
  if (source != nullptr && is_inexact(view.type)) entry.inputs.push_back(place_of(*source));
  entry.target = {slot ? *slot : add_slot(target), view.layout, view.type};
  entries_.push_back(std::move(entry));
}

void Tape::loses(std::string_view why) { fail<ValueError>(why); }

void Tape::undo_write(const Entry& entry, std::vector<Cotangent>& cotangents) {
  const Place& target = *entry.target;
  if (cotangents[target.slot].is_zero()) return;
  if (entry.inputs.empty()) fail_no_derivative("the write by " + entry.name);
  add_at(cotangents, entry.inputs[0], cotangents[target.slot].take(target.layout, target.type));
}

void Tape::undo_operation(const Entry& entry, std::vector<Cotangent>& cotangents) {
  const std::span outputs = std::span(cotangents).subspan(entry.first_output, entry.outputs);
  if (std::ranges::all_of(outputs, &Cotangent::is_zero)) return;
  if (!entry.pullback) fail_no_derivative(entry.name);
  array::Backward back{restored(entry.saved_inputs), restored(entry.saved_outputs), {}, {}, {}};
  for (Cotangent& output : outputs) {
    back.reached.push_back(!output.is_zero());
    back.cotangents.push_back(output.take());
  }
  for (const std::optional<Place>& input : entry.inputs) back.wanted.push_back(input.has_value());
  back.scatter = [&](array::Scattered gradient) {
    if (const std::optional<Place>& place = entry.inputs[0])
      cotangents[place->slot].add(place->layout, place->type, std::move(gradient));
  };
  Arrays gradients = entry.pullback(back);
  back = {};
  for (std::size_t i = 0; i < entry.inputs.size(); ++i) add_at(cotangents, entry.inputs[i], std::move(gradients.at(i)));
}

Arrays Tape::pull_back(const Places& outputs, const Arrays& cotangents, bool last) {
  std::vector<Cotangent> gathered(slots_.begin(), slots_.end());
  for (std::size_t i = 0; i < outputs.size(); ++i) add_at(gathered, outputs[i], cotangents[i]);
  for (std::size_t i = entries_.size(); i-- > 0;) {
    (entries_[i].target ? undo_write : undo_operation)(entries_[i], gathered);
    if (last) entries_.pop_back();
  }
  Arrays gradients;
  gradients.reserve(inputs_);
  for (std::size_t i = 0; i < inputs_; ++i) gradients.push_back(array::owned(gathered[i].take()));
  return gradients;
}

}  // namespace weft::transforms
