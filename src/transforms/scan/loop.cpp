#include "transforms/scan/loop.hpp"

#include <cmath>

#include "array/claim.hpp"
#include "base/types.hpp"
#include "transforms/scan/products.hpp"

namespace weft::transforms::fused {
namespace {

using array::view_of;
using Kind = Track::Kind;

/// `x` is a matrix, or has one for each step or for all. Where it has one for each row, those stand in for steps.
Binding bind(const Array& x, bool reverse) {
  const array::View& view = view_of(x);
  const array::Walk walk = array::Walk::of(view.layout, 4);
  Binding binding{array::for_reading(x), view.type,       walk.offset, walk.strides[1],
                  walk.strides[2],       walk.strides[3], &view};
  if (reverse && view.layout.rank() == 3) {
    binding.offset += (view.shape()[0] - 1) * binding.step_stride;
    binding.step_stride = -binding.step_stride;
  }
  return binding;
}

/// Neighbouring items read along a matrix's rows, but for a shared one on a CPU, which is packed.
bool needs_copy(const Target& target, const array::Layout& layout) {
  return (layout.rank() == 4 || (layout.rank() == 2 && !target.is_cpu)) && layout.shape.back() > 1 &&
         layout.strides.back() != 1;
}

}  // namespace

bool fits(const Schedule& schedule, const Target& target) {
  return target.is_cpu ? fits_cpu(schedule, target) : fits_gpu(schedule, target);
}

ScanResult run(const Schedule& schedule, const Arrays& operands, const RunSettings& settings) {
  runtime::DeviceState& device = *settings.device;
  const array::Claim claim(device);
  claim.add_all([&](auto visit) {
    for (const Array& each : operands) visit(*view_of(each).storage);
  });
  Loop loop{schedule, settings, SmallVector<Binding, 16>(schedule.tracks.size()), array::index_type(settings.steps)};
  Arrays made(schedule.tracks.size());
  for (const std::size_t i : schedule.used) {
    const Track& track = schedule.tracks[i];
    if (track.kind == Kind::operand && i >= operands.size()) {
      const auto& [left, matrix, row] = schedule.hoisted[i - operands.size()];
      made[i] = at_all_steps(columns_of(operands[left.index], left), operands[matrix](slice(row, row + left.width)));
    } else if (track.kind != Kind::operand) {
      const std::int64_t count = track.kind == Kind::output ? settings.steps : track.kind == Kind::carry ? 2 : 1;
      made[i] = array::allocate("scan", {count, settings.rows, track.width}, track.type, device);
    } else if (needs_copy(device.target, view_of(operands[i]).layout)) {
      made[i] = operands[i].copy();
    }
    const Array& x = made[i].has_value() ? made[i] : operands[i];
    loop.bindings[i] = bind(x, settings.reverse && track.kind != Kind::carry);
    loop.index = std::max(loop.index, array::index_type(view_of(x)));
  }
  (device.target.is_cpu ? run_on_cpu : run_on_gpu)(loop);

  ScanResult results;
  for (std::size_t i = operands.size(); i < made.size(); ++i) {
    if (schedule.tracks[i].kind == Kind::carry) results.carry.push_back(made[i](settings.steps % 2));
    if (schedule.tracks[i].kind == Kind::output) results.outputs.push_back(std::move(made[i]));
  }
  return results;
}

LoopCode::LoopCode(Launch& launch, const Loop& loop, std::span<const std::size_t> tracks, DType index)
    : schedule_(loop.schedule), target_(launch.target()), index_(index), slots_(schedule_.tracks.size()) {
  launch.forbid_contraction();
  launch.depends_on(schedule_.key.low, schedule_.key.high);
  for (const std::size_t i : tracks) {
    const Binding& binding = loop.bindings[i];
    Slots& slots = slots_[i];
    slots.buffer = launch.buffer(binding.block, binding.type);
    slots.offset = launch.integer(binding.offset, index);
    slots.step_stride = binding.step_stride == 0 ? launch.stride(0, index) : launch.integer(binding.step_stride, index);
    if (schedule_.tracks[i].kind != Kind::operand) continue;
    slots.row_stride = launch.integer(binding.row_stride, index);
    slots.column_stride = launch.stride(binding.column_stride, index);
  }
  numbers_.resize(loop.settings.numbers.size());
  for (const auto& [number, type] : schedule_.numbers)
    numbers_[number] = launch.number(loop.settings.numbers[number], type);
}

std::int64_t number_bytes(const Schedule& schedule, std::size_t tracks) {
  return static_cast<std::int64_t>(sizeof(Bits) * (4 * tracks + 2 * schedule.numbers.size() + 16));
}

void LoopCode::hold_relays(const Value& top, std::int64_t rows) {
  first_held_.emplace(top);
  for (const std::size_t i : schedule_.used) {
    const Track& track = schedule_.tracks[i];
    if (track.kind == Kind::relay) held_.emplace(i, trace::Memory::local(rows * track.width, track.type));
  }
}

Value LoopCode::position(const Place& place, const Point& point, std::int64_t rows, std::int64_t columns) const {
  const Track& track = schedule_.tracks[place.track];
  const Slots& slots = slots_[place.track];
  const Value matrix = track.kind == Kind::carry ? (point.step + (place.is_next ? 1 : 0)) & 1 : point.step;
  const Value corner =
      held_.contains(place.track) ? -*first_held_ * track.width : *slots.offset + matrix * *slots.step_stride;
  // Constants come last, where a CPU adds them for nothing.
  if (track.kind != Kind::operand)
    return corner + point.row * track.width + point.column + (rows * track.width + place.column + columns);
  return corner + (point.row + rows) * *slots.row_stride + point.column * *slots.column_stride +
         (place.column + columns) * *slots.column_stride;
}

Value LoopCode::load(TermId id, const Point& point, std::int64_t rows, std::int64_t columns) const {
  const Place& home = *schedule_.homes[id];
  return memory(home.track).load(position(home, point, rows, columns), point.present);
}

Value LoopCode::weight(TermId product, const Value& row, const Value& column, const Value& present) const {
  const Term& block = term(product);
  const Value place = position({block.index, block.column}, {0, row + block.row, column});
  return (*slots_[block.index].buffer).load(place, present).astype(accumulator_type(block.type));
}

Value LoopCode::along_row(const Term& each, const Point& point) const {
  const TermId left = each.arguments[0].term;
  const std::int64_t depth = term(left).width, unroll = depth >= 8 ? 4 : 1;
  const bool is_largest = each.form == Term::Form::largest;
  // Each of a few totals takes every few columns, so that none waits for another.
  Values totals(static_cast<std::size_t>(unroll),
                trace::constant(is_largest ? -INFINITY : 0, accumulator_type(each.type)));
  const auto take_in = [&](const Value& k, Value& total) {
    const Value element = load(left, {point.step, point.row, k}).astype(total.dtype());
    if (is_largest) {
      total = maximum(total, element);
    } else {
      const Value place = position({each.index, each.column}, {point.row, k + each.row, point.column});
      total = ops::multiply_add(target_, element,
                                (*slots_[each.index].buffer).load(place, point.present).astype(total.dtype()), total);
    }
  };
  ops::loop(0, trace::constant(depth - depth % unroll, index_), unroll, [&](const Value& k) {
    for (std::size_t i = 0; i < totals.size(); ++i) take_in(k + i, totals[i]);
  });
  for (std::int64_t k = depth - depth % unroll; k < depth; ++k)
    take_in(trace::constant(k, index_), totals[static_cast<std::size_t>(k % unroll)]);
  for (std::size_t i = 1; i < totals.size(); ++i)
    totals[0] = is_largest ? maximum(totals[0], totals[i]) : totals[0] + totals[i];
  return totals[0].astype(each.type);
}

void LoopCode::finish(const Stage& stage, const Point& point, const Values& products) const {
  // A band's rows are a short run in each step's matrix, which a CPU's own prefetcher does not foresee.
  if (target_.is_cpu) prefetch(stage, {point.step + 1, point.row, point.column});
  std::map<TermId, Value> known;
  for (const Stage::Bundle& bundle : stage.bundles) {
    for (const TermId id : bundle.products) known.emplace(id, products[known.size()].astype(term(id).type));
  }
  for (const TermId id : stage.loads)
    known.emplace(id, term(id).form == Term::Form::number ? *numbers_[term(id).index] : load(id, point));
  for (const TermId id : stage.formulas) {
    const Term& each = term(id);
    if (each.mixes_columns()) {
      known.emplace(id, along_row(each, point));
      continue;
    }
    Values arguments;
    for (const Term::Argument& argument : each.arguments)
      arguments.push_back(known.at(argument.term).astype(argument.type));
    known.emplace(id, each.formula(arguments, each.type));
  }
  for (const auto& [id, place] : stage.stores)
    memory(place.track).store(position(place, point), known.at(id), point.present);
}

void LoopCode::prefetch(const Stage& stage, const Point& point) const {
  const auto ask = [&](const Place& place) {
    const Slots& slots = slots_[place.track];
    if (schedule_.tracks[place.track].kind != Kind::carry && !slots.step_stride.is_fixed(0))
      (*slots.buffer).prefetch(position(place, point), 2);
  };
  for (const TermId id : stage.loads) {
    if (term(id).form == Term::Form::source) ask(*schedule_.homes[id]);
  }
  for (const Stage::Store& each : stage.stores) ask(each.place);
}

}  // namespace weft::transforms::fused
