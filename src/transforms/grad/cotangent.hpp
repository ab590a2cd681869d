// The gradient of one storage, as a backward pass gathers it from the storage's views.
#pragma once

#include "base/types.hpp"
#include "graph/primitive.hpp"

namespace weft::transforms {

/// Gradients of all the storage are summed lazily, and those of parts are added in place, so that many slices of one
/// array cost no more than they did going forward. Those of look-ups wait, and are scattered together. Those of 16-bit
/// floats are summed in f32, and rounded when they are taken.
class Cotangent {
 public:
  /// `contents` is the form of the storage.
  explicit Cotangent(const array::Form& contents) : contents_(&contents) {}

  bool is_zero() const { return !total_.has_value() && look_ups_.empty(); }

  /// Adds the gradient of a view, in any inexact type and in any shape that the view's broadcasts to.
  void add(const array::Layout& layout, DType type, Array gradient);

  /// The same for a look-up in the view.
  void add(const array::Layout& layout, DType type, graph::Scattered gradient);

  /// Gives what has gathered, and leaves zero.
  Array take();
  /// The same for a view alone, in the type of the sums. It has no repeats, and the cotangent is not zero.
  Array take(const array::Layout& layout, DType type);

 private:
  /// Look-ups along one axis of one view, with one axis of indices each.
  struct LookUps {
    array::Layout layout;
    DType type;
    std::size_t axis;
    array::Arrays indices = {}, updates = {};
    std::int64_t count = 0;  // of the indices
  };

  void scatter(const LookUps& look_ups);
  void scatter_all();
  DType sum_type() const { return accumulator_type(contents_->type); }
  bool is_whole(const array::Layout& layout, DType type) const;
  Array writable_part(const array::Layout& layout, DType type);

  const array::Form* contents_;
  Array total_;
  bool is_own_ = false;  // nothing else sees `total_`, and it is row-major and of the type of the sums
  std::vector<LookUps> look_ups_;
};

}  // namespace weft::transforms
