// Making arrays. A shape with a negative extent, too many axes or a size that overflows throws ShapeError.
#pragma once

#include <cstdint>
#include <vector>
#include <weft/array.hpp>

namespace weft {

/// An array copied from the host's memory, which holds its elements in row-major order. `bytes` must match the shape.
Array from_bytes(const void* host, std::size_t bytes, const Shape& shape, DType type, Device device = default_device());

/// Copies the elements to the host's memory in row-major order. `bytes` must match the array.
void to_bytes(const Array& array, void* host, std::size_t bytes);

/// An array copied from `values`, in row-major order.
template <detail::Number T>
Array asarray(const std::vector<T>& values, const Shape& shape, Device device = default_device()) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_bytes(bytes.data(), bytes.size(), shape, boolean, device);
  } else {
    return from_bytes(values.data(), values.size() * sizeof(T), shape, dtype_of<T>, device);
  }
}

/// A vector copied from `values`.
template <detail::Number T>
Array asarray(const std::vector<T>& values, Device device = default_device()) {
  return asarray(values, Shape{values.size()}, device);
}

/// An array whose elements are whatever the memory held.
Array empty(const Shape& shape, DType type = f32, Device device = default_device());
Array zeros(const Shape& shape, DType type = f32, Device device = default_device());
Array ones(const Shape& shape, DType type = f32, Device device = default_device());
/// Throws ValueError for an integer that `type` cannot hold.
Array full(const Shape& shape, Scalar value, DType type = f32, Device device = default_device());

// The same, with the shape, type and device of `like`.
Array empty_like(const Array& like);
Array zeros_like(const Array& like);
Array ones_like(const Array& like);
Array full_like(const Array& like, Scalar value);

/// 0, 1, ..., stop - 1.
Array arange(std::int64_t stop, DType type = i64, Device device = default_device());
/// start, start + step, ... up to but without `stop`. For fractional steps use `linspace`.
Array arange(std::int64_t start, std::int64_t stop, std::int64_t step = 1, DType type = i64,
             Device device = default_device());

/// `count` evenly spaced numbers, of which the first and the last are exactly those given.
Array linspace(double first, double last, std::int64_t count, DType type = f32, Device device = default_device());

/// The n by n identity matrix.
Array eye(std::int64_t n, DType type = f32, Device device = default_device());

}  // namespace weft
