#include "support/arrays.hpp"

#include <cmath>
#include <numeric>

#include "base/bits.hpp"
#include "base/shapes.hpp"

namespace weft::test {
namespace {

MATCHER_P(ElementsMatch, expected, "has the elements " + testing::PrintToString(expected)) {
  const std::vector<double> actual = arg.template to_vector<double>();
  if (actual.size() != expected.size()) return false;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const bool equal = actual[i] == expected[i] && std::signbit(actual[i]) == std::signbit(expected[i]);
    if (equal || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    *result_listener << "whose element " << i << " is " << actual[i] << " and not " << expected[i];
    return false;
  }
  return true;
}

MATCHER_P(BytesMatch, expected, "is identical to " + to_string(expected)) {
  *result_listener << "of shape " << arg.shape() << " and type " << arg.dtype();
  return arg.shape() == expected.shape() && arg.dtype() == expected.dtype() && bytes_of(arg) == bytes_of(expected);
}

}  // namespace

Array array_of(const std::vector<double>& values, const Shape& shape, DType type) {
  std::string bytes(values.size() * itemsize(type), '\0');
  convert_elements(values.data(), f64, bytes.data(), type, values.size());
  return from_bytes(bytes.data(), bytes.size(), shape, type);
}

Array counting(const Shape& shape, DType type) {
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return array_of(values, shape, type);
}

std::int64_t launches_of(const std::function<void()>& work) {
  work();
  const std::int64_t before = stats().launches;
  work();
  return stats().launches - before;
}

std::string bytes_of(const Array& array) {
  std::string bytes(array.size() * itemsize(array.dtype()), '\0');
  to_bytes(array, bytes.data(), bytes.size());
  return bytes;
}

testing::Matcher<const Array&> HasElements(const std::vector<double>& values) { return ElementsMatch(values); }

testing::Matcher<const Array&> IsIdenticalTo(const Array& expected) { return BytesMatch(expected); }

}  // namespace weft::test
