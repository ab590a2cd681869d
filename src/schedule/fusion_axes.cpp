// Orders and merges the axes of a fusion that has been planned.
#include <algorithm>

#include "schedule/fusion.hpp"

namespace weft::ops {

void Fusion::add_axis() {
  for (Stream& stream : streams_) stream.walk.strides[rank()] = 0;
  shape_.push_back(1);
}

void Fusion::remove_axis(std::size_t axis) {
  for (Stream& stream : streams_) {
    for (std::size_t later = axis + 1; later < rank(); ++later)
      stream.walk.strides[later - 1] = stream.walk.strides[later];
  }
  for (Carry& carry : carries_) carry.axis -= carry.axis > axis ? 1 : 0;
  shape_.erase(shape_.begin() + axis);
}

void Fusion::order_axes(std::size_t leading_stream) {
  for (std::size_t axis = rank(); axis-- > 0 && rank() > 1;) {
    if (shape_[axis] == 1) remove_axis(axis);
  }
  if (rank() == 0) add_axis();
  // An axis along which the stream stands still goes outermost.
  const auto spacing = [&](std::size_t axis) {
    return static_cast<std::uint64_t>(std::abs(streams_[leading_stream].walk.strides[axis]) - 1);
  };
  for (std::size_t axis = 1; axis < rank() - (has_rows() ? 1 : 0); ++axis) {
    for (std::size_t at = axis; at > 0 && spacing(at - 1) < spacing(at); --at) {
      std::swap(shape_[at - 1], shape_[at]);
      for (Stream& stream : streams_) std::swap(stream.walk.strides[at - 1], stream.walk.strides[at]);
    }
  }
}

/// How far the stream would have moved at one step past the end of the axis.
std::int64_t Fusion::span(std::size_t stream, std::size_t axis) const {
  std::int64_t moved = streams_[stream].walk.strides[axis] * shape_[axis];
  for (const Carry& carry : carries_)
    moved += carry.stream == stream && carry.axis == axis ? shape_[axis] / carry.period * carry.step : 0;
  return moved;
}

bool Fusion::runs_on(std::size_t stream, std::size_t axis) const {
  return streams_[stream].walk.strides[axis - 1] == span(stream, axis);
}

bool Fusion::all_run_on(std::size_t axis) const {
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    if (!runs_on(stream, axis)) return false;
  }
  return true;
}

bool Fusion::moves_along(std::size_t stream, std::size_t axis) const {
  return streams_[stream].walk.strides[axis] != 0 || std::ranges::any_of(carries_, [&](const Carry& carry) {
           return carry.stream == stream && carry.axis == axis;
         });
}

// Axes are merged from the last to the first, so the earlier one has no carries.
void Fusion::merge_axes(std::size_t axis) {
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    const std::int64_t step = streams_[stream].walk.strides[axis - 1] - span(stream, axis);
    if (step != 0) carries_.push_back({stream, axis, shape_[axis], step});
  }
  shape_[axis] *= shape_[axis - 1];
  remove_axis(axis - 1);
}

void Fusion::simplify_axes(std::size_t leading_stream) {
  if (rank() == 1) return;
  order_axes(leading_stream);
  for (std::size_t axis = rank() - (has_rows() ? 1 : 0); axis-- > 1;) {
    if (all_run_on(axis)) merge_axes(axis);
  }
}

}  // namespace weft::ops
