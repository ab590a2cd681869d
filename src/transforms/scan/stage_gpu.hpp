// How a GPU's group computes some rows of a stage, a run of columns at a time.
//
// Its items lie along the columns, in several layers. The layers share out the terms of each product, and add up their
// parts through local memory. Each row is then finished by one of them.
#pragma once

#include <map>

#include "schedule/choice.hpp"
#include "transforms/scan/loop.hpp"

namespace weft::transforms::fused {

struct StageTiling {
  std::int64_t items, columns, rows;
  std::int64_t keeps_lefts;  // 1 if the rows' left sides are first brought into local memory

  std::int64_t layers() const { return items / columns; }
  /// The layers that take terms.
  std::int64_t shares() const { return std::min<std::int64_t>(layers(), 8); }
  std::int64_t local_bytes(const Schedule& schedule, const Stage& stage) const;
};

/// The blocks of matrices that a kernel holds in local memory, by their products. Each is row-major.
using LocalWeights = std::map<TermId, trace::Memory>;

/// In a kernel. Axis 1 of its grid counts the runs of rows.
class StageTile {
 public:
  StageTile(const LoopCode& code, const Stage& stage, const StageTiling& tiling, const LocalWeights& weights,
            const Value& step, const Value& rows);

  /// Computes the run of columns from `first` on. The items must meet before they take another.
  void compute(const Value& first) const;

 private:
  void multiply(std::size_t bundle, const Value& column, std::span<const trace::Memory> parts) const;
  Value part_at(const Value& row, const Value& share) const;

  const LoopCode& code_;
  const Stage& stage_;
  StageTiling tiling_;
  const LocalWeights& weights_;
  Value step_, rows_, top_, x_, y_;
  std::vector<trace::Memory> lefts_;
};

/// The tiling for a stage with launches of its own, in which each group takes one run of columns.
StageTiling tiling_of_stage(const Target& target, const Schedule& schedule, const Stage& stage, std::int64_t rows);
/// `number` tells the stage from the schedule's others.
void launch_stage(const Loop& loop, const Stage& stage, std::size_t number, std::int64_t step);

/// A group runs all the steps of a band of rows, with as many of the weights in local memory as fit.
ops::Candidate bands_candidate(const Loop& loop);
void run_in_bands(const Loop& loop);

/// The products of each stage go to `ops::multiply`, and one kernel does the rest.
ops::Candidate products_candidate(const Loop& loop);
void run_by_products(const Loop& loop);

}  // namespace weft::transforms::fused
