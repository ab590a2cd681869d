#include "schedule/epilogue.hpp"

#include "base/own_stack.hpp"
#include "base/types.hpp"
#include "runtime/recording.hpp"
#include "schedule/map.hpp"

namespace weft::ops {

bool may_be_epilogue(const DeviceState& device, const Shape& shape) {
  constexpr std::int64_t least_elements = 1 << 15;
  return element_count(shape) >= least_elements || runtime::Recording::on(device) != nullptr;
}

std::optional<std::size_t> Epilogue::first_in_row(std::int64_t width) const {
  std::int64_t length = 1;
  for (std::size_t axis = fusion_.rank(); axis-- > 0;) {
    length *= fusion_.shape()[axis];
    if (length == width) return axis;
    if (axis == 0 || !fusion_.all_run_on(axis)) break;
  }
  return std::nullopt;
}

bool Epilogue::suits(const Target& target, std::int64_t width) const {
  constexpr std::size_t most_steps = 48;  // a GPU's kernel has a copy for each of an item's sums
  constexpr std::int64_t host_number_bytes = 1024;
  const auto is_along_rows = [&](const Fusion::Stream& stream) {
    return std::abs(stream.walk.strides[fusion_.rank() - 1]) <= 1;
  };
  // A CPU's host has packets of one register, in which long formulas wait for their own results. Their own kernel's
  // wider ones gain more than its pass over memory costs.
  if (target.is_cpu && fusion_.is_costly()) return false;
  // It also takes a row at a time, and its own kernel takes several that fill so few lanes.
  if (target.is_cpu && 2 * width <= fusion_lanes(target, fusion_)) return false;
  return first_in_row(width) && !fusion_.has_rows() && fusion_.steps().size() <= most_steps &&
         std::ranges::all_of(fusion_.streams(), is_along_rows) && fusion_.buffer_count() + 2 <= target.max_buffers &&
         fusion_.number_bytes() + host_number_bytes <= target.number_bytes;
}

void Epilogue::join(Launch& launch, std::int64_t width) {
  code_.emplace(launch, fusion_);
  rows_.emplace(launch, fusion_.shape(), first_axes(first_in_row(width).value_or(0)), code_->index());
  for (const Fusion::Output& each : outputs_) launch.depends_on(each.step, static_cast<std::uint16_t>(each.stream));
}

FusedCode::Point Epilogue::point_at(const Value& row, const Value& column) const {
  FusedCode::Point point(*code_);
  rows_->unravel(row.astype(code_->index()), point.coordinates);
  point.coordinates.back() = column.astype(code_->index());
  return point;
}

void Epilogue::prefetch(const Value& row, const Value& column) const {
  const FusedCode::Point point = point_at(row, column);
  for (const Fusion::Step& step : fusion_.steps()) {
    if (step.form != Fusion::Step::Form::load || fusion_.streams()[step.index].storage == fusion_.host()) continue;
    const std::span<const std::int64_t> strides(fusion_.streams()[step.index].walk.strides.data(), fusion_.rank());
    if (std::ranges::count(strides, 0) == 0) point.prefetch_stream(step.index);
  }
}

void Epilogue::finish(const Value& row, const Value& column, const Value& element) const {
  FusedCode::Point point = point_at(row, column);
  for (const Fusion::Step& step : fusion_.steps()) {
    if (step.form == Fusion::Step::Form::load && fusion_.streams()[step.index].storage == fusion_.host())
      point.set(static_cast<Fusion::StepId>(&step - fusion_.steps().data()), element);
  }
  point.store(outputs_);
}

const Epilogue* join_epilogue(Launch& launch, Epilogue* epilogue, DType type, std::int64_t width) {
  // The epilogue forbids contraction, which would change the bits of a complex product.
  const bool joins = epilogue != nullptr && is_float(type) && epilogue->suits(launch.target(), width);
  launch.depends_on(joins);
  if (!joins) return nullptr;
  epilogue->join(launch, width);
  return epilogue;
}

void run_fusion(DeviceState& device, Fusion& fusion, std::span<const Fusion::Output> outputs) {
  if (Storage* const host = fusion.host()) {
    Epilogue epilogue(fusion, outputs);
    recurse([&] { host->compute([&] { host->pending->compute_with(*host, epilogue); }); });
    if (epilogue.has_joined()) return;
  }
  Launch launch(device, "elementwise");
  run_map(launch, fusion, outputs);
}

}  // namespace weft::ops
