// A pass is one launch over some lines.
#pragma once

#include <algorithm>

#include "ops/fft/lines.hpp"
#include "ops/fft/steps.hpp"

namespace weft::ops::fourier {

/// The axis whose neighbouring lines a group takes together, if it wants about `wanted` of them. `lines` is merged.
std::size_t group_axis(const Lines& lines, std::int64_t wanted);

/// The lines and a plan's tables as a kernel is given them. The group's id on axis 1 counts all axes but `axis`.
class PassCode {
 public:
  /// With `any_layout`, the kernel is the same for all layouts of a few axes.
  PassCode(Launch& launch, const Lines& lines, std::size_t axis, const Plan& plan, bool any_layout = false);

  /// In the body: the first line along the axis, and the steps to the next.
  struct Row {
    Place in, out;
    Value turn;
    Value count, in_step, out_step, turn_step;
    Tables tables;
  };
  Row row() const;

  /// For `items` items in each of `groups` groups along the axis.
  Extent extent(std::int64_t groups, std::int64_t items) const;

  const DType index;

 private:
  struct SideSlots {
    BufferSlot buffer;
    NumberSlot offset, pair, part, even_factor, odd_factor;
    bool dense, paired;  // `pair` and `part` are known, or `part` alone
  };
  struct AxisSlots {
    NumberSlot in, out, turn;
  };

  SideSlots side_slots(Launch& launch, const Side& side, double scale, bool conjugates) const;
  AxisSlots axis_slots(Launch& launch, const Axis& axis) const;
  Place place(const SideSlots& side, const Value& distance, const Complex& factors) const;

  DType real_;
  bool any_layout_, complex_input_;
  std::int64_t work_;
  SideSlots in_, out_;
  BufferSlot numbers_, indices_;
  NumberSlot count_;
  AxisSlots along_;
  SmallVector<AxisSlots, 4> others_;
  FlatAxes flat_;
};

/// The bytes of a core's second cache that a CPU's passes count on.
inline std::int64_t planned_cache(const Target& target) {
  return std::clamp<std::int64_t>(target.cache_bytes[1], 256 << 10, 2 << 20);
}

// Each of these runs a whole plan on lines that are merged, and that are no longer than its capacity in real numbers.

void pass_on_cpu(const Lines& lines, const Plan& plan);
std::int64_t cpu_capacity(const Target& target);

/// On a CPU, with a vector's lanes along one line. The lines are dense.
void pass_along_lines(const Lines& lines, const Plan& plan);
std::int64_t along_capacity(const Target& target, DType real);

void pass_on_gpu(const Lines& lines, const Plan& plan);
std::int64_t gpu_capacity(const Target& target, DType real);

void general_pass(const Lines& lines, const Plan& plan);
std::int64_t general_capacity(const Target& target, DType real);

/// Runs one step on lines of any length, from one place to another.
void spread_pass(const Lines& lines, const Plan& plan, const Step& step);

}  // namespace weft::ops::fourier
