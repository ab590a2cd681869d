// From a captured step to a program, and to the arrays that the program runs on.
#pragma once

#include "transforms/scan/step.hpp"

namespace weft::transforms::fused {

/// How to get one of a program's operands.
struct Recipe {
  enum class Form : std::uint8_t {
    start,         // carry `index`
    source,        // use `index` at all steps, broadcast to `shape`
    matrix,        // use `index`
    row_matrices,  // use `index`, as a matrix for each row
    ones           // a matrix of `shape`
  };
  Form form;
  DType type;
  std::size_t index;
  Shape shape;
};

struct Lowered {
  Program program;
  std::vector<Recipe> recipes;
  std::int64_t rows;
};

/// Nothing if there is no way to see the step's arrays as matrices whose rows are independent.
std::optional<Lowered> lower(const Step& step);

/// What one call has for a Step.
struct Given {
  const Arrays &carry, &inputs;
  Arrays constants;
  std::vector<Number> numbers;
};

/// The operands. What the program leaves out of its loop is computed here for all steps, by ordinary array code.
Arrays gather_operands(const Lowered& lowered, const Step& step, const Given& given);

}  // namespace weft::transforms::fused
