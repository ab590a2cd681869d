// A plain host model of an array, which shares no idea with the real one: it has no strides and nothing is pending.
#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>
#include <weft/dtype.hpp>
#include <weft/shape.hpp>

namespace weft::test {

using Element = std::complex<double>;
using Elements = std::vector<Element>;

/// A list of places in some bytes, one for each element in row-major order.
struct Model {
  /// New storage. With `wraps` the values are integers, which wrap to fit an integer type and do not saturate.
  Model(const Elements& values, const Shape& shape, DType type, bool wraps = false);

  std::int64_t size() const { return std::ssize(places); }
  int ndim() const { return static_cast<int>(shape.size()); }
  Elements values() const;
  std::string bytes() const;

  /// Writes the elements of a model of the same shape and type.
  void write(const Model& source) const;

  /// The view whose element at each index is this one's at `source(index)`.
  Model view(const Shape& view_shape, const std::function<Shape(Shape)>& source) const;
  Model permuted(const Axes& order) const;
  Model broadcast(const Shape& target) const;
  /// A view if strides could describe it, else a copy.
  Model reshaped(const Shape& target) const;
  Model converted(DType target) const;

  /// `f` of each line along `axis`, whose extent becomes `length`.
  Model along(int axis, std::int64_t length, DType result, const std::function<Elements(Elements)>& f) const;

  std::shared_ptr<std::string> storage;
  std::vector<std::int64_t> places;
  Shape shape;
  DType type;
  bool writable = true;
};

/// Calls `f` with each index of the shape, in row-major order.
void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& f);

bool share_a_byte(const Model& a, const Model& b);

}  // namespace weft::test
