#include "transforms/grad/tape.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/types.hpp"

namespace weft::transforms {
namespace {

using array::Arrays;
using array::Saved;
using array::view_of;

Arrays restored(const std::vector<Saved>& saved) {
  Arrays arrays;
  arrays.reserve(saved.size());
  for (const Saved& each : saved) arrays.push_back(each.get());
  return arrays;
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
  slots_.push_back(array::Form::of_storage(view_of(array)));
  return slots_.size() - 1;
}

std::optional<Tape::Place> Tape::place_of(const Array& array) const {
  const array::View& view = view_of(array);
  const std::optional<std::size_t> slot = find(array);
  if (!slot || !is_inexact(view.type)) return std::nullopt;
  return Place{*slot, view.layout, view.type};
}

Arrays Tape::process(graph::Call& call) {
  const std::size_t count = call.inputs.size();
  const bool is_write = call.primitive->writes != nullptr;
  if (!is_write && !call.results.empty() && std::ranges::none_of(call.results, is_inexact, &array::Form::type))
    return graph::dispatch(call);

  Entry entry{call.primitive, call.attributes, {}, Places(count), graph::Forms(count)};
  std::vector<bool> wanted(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (!call.inputs[i].has_value()) continue;
    entry.forms[i] = array::Form::of(call.view(i));
    if (!call.writes(i)) wanted[i] = (entry.inputs[i] = place_of(call.inputs[i])).has_value();
  }
  const graph::Needs needs = call.primitive->needs_of(call, wanted);
  for (std::size_t i = 0; i < count; ++i) {
    if (!needs.moves[i]) entry.inputs[i].reset();
  }
  if (is_write) {
    for (std::size_t i = 0; i < count; ++i) {
      if (call.writes(i)) add_write({call.primitive, call.attributes, {}, entry.inputs, entry.forms}, call.inputs[i]);
    }
    return graph::dispatch(call);
  }
  if (std::ranges::count(needs.moves, true) == 0) return graph::dispatch(call);

  entry.saved_inputs.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    entry.saved_inputs.push_back(needs.keeps[i] && call.inputs[i].has_value() ? Saved(call.inputs[i]) : Saved());
  Arrays outputs = graph::dispatch(call);
  entry.first_output = slots_.size();
  entry.outputs = outputs.size();
  for (const Array& output : outputs) {
    add_slot(output);
    if (needs.keeps_outputs) entry.saved_outputs.emplace_back(output);
  }
  entries_.push_back(std::move(entry));
  return outputs;
}

void Tape::add_write(Entry entry, const Array& target) {
  const array::View& view = view_of(target);
  const std::optional<std::size_t> slot = find(target);
  if (view.layout.size() == 0 || (!slot && !is_inexact(view.type))) return;
  if (!is_inexact(view.type)) {  // its bytes are written as those of another type
    entry.writer = entry.primitive != nullptr ? entry.primitive->label_of(entry.attributes) : entry.writer;
    entry.primitive = nullptr;
  }
  entry.target = {slot ? *slot : add_slot(target), view.layout, view.type};
  entries_.push_back(std::move(entry));
}

void Tape::overwritten(std::string_view writer, const Array& target) {
  if (find(target)) add_write({nullptr, {}, std::string(writer)}, target);
}

void Tape::undo(const Entry& entry, std::vector<Cotangent>& cotangents) {
  const std::span outputs =
      std::span(cotangents)
          .subspan(entry.target ? entry.target->slot : entry.first_output, entry.target ? 1 : entry.outputs);
  if (std::ranges::all_of(outputs, &Cotangent::is_zero)) return;
  if (entry.primitive == nullptr || entry.primitive->vjp == nullptr) {
    graph::fail_no_derivative(cat(entry.target ? "the write by " : "", entry.primitive != nullptr
                                                                           ? entry.primitive->label_of(entry.attributes)
                                                                           : entry.writer));
  }
  Arrays gradients;
  {
    graph::Backward back{
        entry.attributes, entry.forms, restored(entry.saved_inputs), restored(entry.saved_outputs), {}, {}, {}};
    for (Cotangent& output : outputs) {
      back.reached.push_back(!output.is_zero());
      back.cotangents.push_back(entry.target ? output.take(entry.target->layout, entry.target->type) : output.take());
    }
    for (const std::optional<Place>& input : entry.inputs) back.wanted.push_back(input.has_value());
    back.scatter = [&](graph::Scattered gradient) {
      if (const std::optional<Place>& place = entry.inputs[0])
        cotangents[place->slot].add(place->layout, place->type, std::move(gradient));
    };
    gradients = entry.primitive->vjp(back);
  }
  for (std::size_t i = 0; i < entry.inputs.size(); ++i) add_at(cotangents, entry.inputs[i], std::move(gradients.at(i)));
}

Arrays Tape::pull_back(const Places& outputs, const Arrays& cotangents, bool last) {
  std::vector<Cotangent> gathered(slots_.begin(), slots_.end());
  for (std::size_t i = 0; i < outputs.size(); ++i) add_at(gathered, outputs[i], cotangents[i]);
  for (std::size_t i = entries_.size(); i-- > 0;) {
    undo(entries_[i], gathered);
    if (last) entries_.pop_back();
  }
  Arrays gradients;
  gradients.reserve(inputs_);
  for (std::size_t i = 0; i < inputs_; ++i) gradients.push_back(array::owned(gathered[i].take()));
  return gradients;
}

}  // namespace weft::transforms
