// Many lines of a few of a CPU's vectors each. A group walks a block of them, and a line's last packet overlaps the one
// before it, so nothing is masked. Some points are therefore visited twice.
#pragma once

#include "schedule/choice.hpp"
#include "schedule/fused_code.hpp"

namespace weft::ops {

class NarrowLines {
 public:
  using Point = FusedCode::Point;

  /// It pays if the array is large, and its lines are shorter than `longest`.
  static Candidate candidate(const Target& target, const Fusion& fusion, std::int64_t longest);

  /// A packet has `most_lanes` lanes, or as many as a line can fill.
  NarrowLines(Launch& launch, const FusedCode& code, std::int64_t most_lanes);

  /// Launches the kernel in which `body` is given the start of each line.
  void for_each(FunctionRef<void(Point&)> body);

  // In the body.
  void along(const Point& start, FunctionRef<void(Point&)> body) const;
  /// The start of a later line, or of the last.
  Point ahead(const Point& start, std::int64_t lines) const;
  Value width() const { return *width_; }

 private:
  Launch& launch_;
  const FusedCode& code_;
  std::size_t last_;
  std::int64_t lanes_;
  FlatAxes outer_;
  NumberSlot height_, width_;
};

}  // namespace weft::ops
