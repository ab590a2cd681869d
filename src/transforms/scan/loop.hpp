// Running a schedule, and what its kernels for CPUs and for GPUs share.
#pragma once

#include <map>

#include "ops/matmul/tile.hpp"
#include "schedule/indexing.hpp"
#include "transforms/scan/schedule.hpp"

namespace weft::transforms::fused {

using runtime::Launch;

/// Whether the target can give each kernel its arguments and its local memory.
bool fits(const Schedule& schedule, const Target& target);

/// Gives what `interpret` gives. The schedule fits the device, and nothing is listening.
ScanResult run(const Schedule& schedule, const Arrays& operands, const RunSettings& settings);

/// Where a track's elements are. The steps are counted in the order in which they run.
struct Binding {
  runtime::Block block;
  DType type;
  std::int64_t offset, step_stride, row_stride, column_stride;
  const array::View* view;
};

/// A schedule with its memory.
struct Loop {
  const Schedule& schedule;
  const RunSettings& settings;
  SmallVector<Binding, 16> bindings;  // for each track that is used
  DType index;                        // which holds every position in them, and the steps
};

/// A loop's tracks and numbers as a kernel's arguments, and its stages as the kernel's code.
class LoopCode {
 public:
  /// For stages that use no other tracks than these.
  LoopCode(Launch& launch, const Loop& loop, std::span<const std::size_t> tracks, DType index);

  DType index() const { return index_; }
  const Target& target() const { return target_; }

  // The rest is for the kernel's body.

  struct Point {
    Value step, row, column;
    Value present = true;
  };

  /// From now on the group keeps so many rows of each relay in its local memory, from row `top` on.
  void hold_relays(const Value& top, std::int64_t rows);

  const Term& term(TermId id) const { return schedule_.program.terms[id]; }
  /// An element of a term that has a home: the point's, or one some rows and columns further on.
  Value load(TermId id, const Point& point, std::int64_t rows = 0, std::int64_t columns = 0) const;
  /// An element of a product's block of its matrix, in the type of the sums.
  Value weight(TermId product, const Value& row, const Value& column, const Value& present) const;
  /// Computes and stores one element of a stage. `products` has its element of each, bundle by bundle.
  void finish(const Stage& stage, const Point& point, const Values& products) const;

 private:
  struct Slots {
    runtime::BufferSlot buffer;
    runtime::NumberSlot offset, step_stride, row_stride, column_stride;
  };

  trace::Memory memory(std::size_t track) const {
    return held_.contains(track) ? held_.at(track) : *slots_[track].buffer;
  }
  /// An element of a term that mixes the columns of one row by itself.
  Value along_row(const Term& term, const Point& point) const;
  /// Asks for the line that holds the point in each of the stage's tracks that changes with the step.
  void prefetch(const Stage& stage, const Point& point) const;
  Value position(const Place& place, const Point& point, std::int64_t rows = 0, std::int64_t columns = 0) const;

  const Schedule& schedule_;
  const Target& target_;
  DType index_;
  SmallVector<Slots, 16> slots_;
  SmallVector<runtime::NumberSlot, 16> numbers_;
  std::map<std::size_t, trace::Memory> held_;
  std::optional<Value> first_held_;
};

/// The bytes of number arguments that a LoopCode takes for so many tracks, with room for a kernel's own.
std::int64_t number_bytes(const Schedule& schedule, std::size_t tracks);

/// One launch runs all the steps.
void run_on_cpu(const Loop& loop);
bool fits_cpu(const Schedule& schedule, const Target& target);

/// One launch for a small step, and else one or more for each stage of each step.
void run_on_gpu(const Loop& loop);
bool fits_gpu(const Schedule& schedule, const Target& target);

}  // namespace weft::transforms::fused
