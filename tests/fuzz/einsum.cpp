#include <algorithm>
#include <weft/creation.hpp>
#include <weft/matrices.hpp>

#include "fuzz.hpp"

void weft::test::fuzz(const std::string& input) {
  if (input.size() > 40) return;
  // Each operand has an axis of 1 or 2 for each letter of its own, so that most inputs get past the checks of shapes.
  std::vector<Shape> shapes(1);
  for (const char c : input.substr(0, input.find('-'))) {
    if (c == ',') shapes.emplace_back();
    if (c >= 'A') shapes.back().push_back(c % 4 == 0 ? 2 : 1);
  }
  std::vector<Array> operands;
  Array result;
  const bool is_good = accepts<Error>([&] {
    for (const Shape& shape : shapes) operands.push_back(ones(shape, i32, small_device()));
    result = einsum(input, operands);
  });
  require(!is_good || result.ndim() <= std::ranges::count_if(input, [](char c) { return c >= 'A'; }),
          "each axis has a letter");
}
