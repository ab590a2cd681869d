// What a convolution and both its derivatives come to: products with the windows of an array, which stay where they
// lie.
#pragma once

#include "ops/linalg/team.hpp"
#include "schedule/choice.hpp"
#include "schedule/epilogue.hpp"

namespace weft::ops {

/// `out[group, channel, place]` is the sum over the terms of `weights[group, channel, term]` times the element of
/// `input` that is as far from the group's first as the place and the term are together.
///
/// In a convolution a place is an image and a pixel, and a term is an input channel and a position in the window. In
/// the derivative for the weights they change roles.
struct Correlation {
  /// [groups, places..., terms...], with strides that overlap.
  array::View input;
  /// [groups, channels, terms...], of any type that converts to the sums'.
  array::View weights;
  /// [groups, channels, places...], in the type of the sums.
  array::View out;
  /// Work on `out` that the kernel may take in. The first axis of the places is then outermost in its storage.
  Epilogue* epilogue = nullptr;
  /// If it is positive, each part of so many terms has its own sums, and those of the next part are `part_stride` on.
  std::int64_t part = 0, part_stride = 0;

  runtime::DeviceState& device() const { return out.device(); }
  std::int64_t groups() const { return out.shape()[0]; }
  std::int64_t channels() const { return out.shape()[1]; }
  std::int64_t places() const { return out.layout.size() / groups() / channels(); }
  std::int64_t terms() const { return weights.layout.size() / groups() / channels(); }
  std::int64_t parts() const { return part > 0 ? ceil_div(terms(), part) : 1; }

  array::Layout places_in_input() const;
  array::Layout places_in_out() const;
  array::Layout terms_in_input() const;
  array::Layout terms_in_weights() const;

  /// For Extent::elements, if each multiplication handles `lanes` elements.
  std::int64_t work(std::int64_t lanes) const;
};

/// Queues it. No extent is 0, the operands are computed, and the caller holds the device's lock.
void correlate(const Correlation& correlation);

/// Fills a part of a pending array that this thread is computing, for which `assign` would wait.
void copy_into(const array::View& target, const Array& source);

/// Layouts of one shape, with as few axes as all of them allow.
std::vector<array::Layout> merged_together(std::vector<array::Layout> layouts);

/// Such layouts as a kernel is given them, counted through in row-major order.
class Offsets {
 public:
  Offsets(Launch& launch, const std::vector<array::Layout>& layouts, DType index);

  struct Point {
    /// In each layout.
    Values offsets;
    /// How many points, from this one on, differ on the last axis alone.
    Value run;
  };

  // In the body.
  Point at(const Value& flat) const;
  /// Along the last axis.
  Value step(std::size_t layout) const { return *strides_[(layout + 1) * rank_ - 1]; }
  bool is_dense(std::size_t layout) const { return strides_[(layout + 1) * rank_ - 1].is_fixed(1); }
  /// Cuts a range into runs along the last axis.
  void for_each_run(const Value& begin, const Value& end,
                    FunctionRef<void(const Value& first, const Point& point)> body) const;

 private:
  std::size_t rank_;
  FlatAxes axes_;
  NumberSlot width_;
  SmallVector<NumberSlot, 8> strides_;
};

/// A correlation's operands as a kernel is given them. The last axis of its grid counts the parts of each group.
class CorrelationCode {
 public:
  CorrelationCode(Launch& launch, const Correlation& correlation);

  /// In the body. A row is a channel, and a column is an offset from `Offsets`. Loads of the factors give their type.
  struct Operands {
    Matrix input, weights, out;
    /// The terms of this part.
    Value begin, end;
  };
  Operands operands() const;

  bool has_epilogue() const { return epilogue_ != nullptr; }
  /// In the body: where the epilogue has the element that lies at `position` of `out`'s storage. The next `column`s
  /// follow it there, to the end of its image.
  struct Cell {
    Value row, column;
  };
  Cell cell(const Value& position) const;
  void finish(const Value& row, const Value& column, const Value& sum) const { epilogue_->finish(row, column, sum); }
  /// The same for the stored sums of a run of places within an image, in so many `rows` of `out`.
  void finish_run(const Team& team, const Matrix& out, const Value& rows, const Value& run) const;

  const Target& target;
  /// Of offsets, and of addresses, which on a CPU are as wide as pointers.
  const DType index, address;
  /// Of the sums, and of the factors, which differ only if those are pairs.
  const DType type, factor_type;
  const NumberSlot channels, places;

 private:
  MatrixSlots input_, weights_, out_;
  NumberSlot terms_, part_, part_stride_;
  Divisor parts_, pixels_;
  const Epilogue* epilogue_;
};

/// For many channels. On a CPU lanes run along them, and on a GPU a group takes a square of channels and places.
void correlate_in_cpu_tiles(const Correlation& correlation);
void correlate_in_gpu_tiles(const Correlation& correlation);
/// On a CPU, for windows of 3 x 3 in f32.
Candidate winograd_candidate(const Correlation& correlation);
void correlate_by_winograd(const Correlation& correlation);
/// For few channels, as a depthwise convolution has: lanes run along the places.
void correlate_by_pixels(const Correlation& correlation);

}  // namespace weft::ops
