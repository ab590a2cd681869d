#include "schedule/narrow_lines.hpp"

namespace weft::ops {

Candidate NarrowLines::candidate(const Target& target, const Fusion& fusion, std::int64_t longest) {
  const Shape& shape = fusion.shape();
  return {Schedule::narrow_lines, target.is_cpu && shape.size() >= 2 && !fusion.has_rows(),
          shape.back() < longest && element_count(shape) >= least_for_special_kernel};
}

NarrowLines::NarrowLines(Launch& launch, const FusedCode& code, std::int64_t most_lanes)
    : launch_(launch),
      code_(code),
      last_(code.fusion().rank() - 1),
      lanes_(std::min(most_lanes, floor_power_of_two(code.fusion().shape()[last_]))),
      outer_(launch, code.fusion().shape(), first_axes(last_ - 1), code.index()),
      height_(launch.integer(code.fusion().shape()[last_ - 1], code.index())),
      width_(launch.integer(code.fusion().shape()[last_], code.index())) {}

void NarrowLines::for_each(FunctionRef<void(Point&)> body) {
  constexpr std::int64_t block = 64;
  const Fusion& fusion = code_.fusion();
  const std::array<std::int64_t, 3> groups{ceil_div(fusion.shape()[last_ - 1], block), outer_.count(), 1};
  launch_.run(Extent::of_groups(groups, lanes_, fusion_work(fusion)), [&] {
    Point origin(code_);
    outer_.unravel(group_id(1, code_.index()), origin.coordinates);
    const Value top = group_id(0, code_.index()) * block;
    loop(top, minimum(top + block, *height_), 1, [&](const Value& line) {
      Point start = origin.moved(last_ - 1, line);
      body(start);
    });
  });
}

void NarrowLines::along(const Point& start, FunctionRef<void(Point&)> body) const {
  const auto visit = [&](const Value& first) {
    Point point = start.moved(last_, first + local_id(code_.index()));
    body(point);
  };
  loop(0, *width_ - lanes_, lanes_, visit);
  visit(*width_ - lanes_);
}

NarrowLines::Point NarrowLines::ahead(const Point& start, std::int64_t lines) const {
  Point later(code_);  // which knows nothing that was computed for this line
  later.coordinates = start.coordinates;
  return later.moved(last_ - 1, minimum(start.coordinates[last_ - 1] + lines, *height_ - 1));
}

}  // namespace weft::ops
