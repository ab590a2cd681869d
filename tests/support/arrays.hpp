// Making and matching arrays in tests.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "support/devices.hpp"

namespace weft::test {

/// An array with these elements, converted on the host, so that making it runs no kernel.
Array array_of(const std::vector<double>& values, const Shape& shape, DType type = f32);
inline Array array_of(const std::vector<double>& values, DType type = f32) {
  return array_of(values, {values.size()}, type);
}

/// 0, 1, 2, ... in row-major order, made on the host.
Array counting(const Shape& shape, DType type = f32);

/// The elements' bytes in row-major order.
std::string bytes_of(const Array& array);

/// The kernels that `work` launches when it runs a second time.
std::int64_t launches_of(const std::function<void()>& work);

/// Matches an array with exactly these elements in row-major order. NaN matches NaN, and -0 does not match 0.
testing::Matcher<const Array&> HasElements(const std::vector<double>& values);
template <class... Numbers>
  requires(std::is_arithmetic_v<Numbers> && ...)
testing::Matcher<const Array&> HasElements(Numbers... values) {
  return HasElements(std::vector<double>{static_cast<double>(values)...});
}

/// Matches an array with the shape, type and bytes of `expected`.
testing::Matcher<const Array&> IsIdenticalTo(const Array& expected);

}  // namespace weft::test
