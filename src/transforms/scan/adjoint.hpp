// A program's derivative: a second program that runs back through the steps, and products that follow it.
// See Werbos, "Backpropagation through time" (1990).
#pragma once

#include "transforms/scan/program.hpp"

namespace weft::transforms::fused {

struct Adjoint {
  /// One of `backward`'s outputs is the cotangent of a product. That gives the gradient for the product's matrix and,
  /// if its left side is a source, for that.
  struct Product {
    std::size_t output, matrix;
    std::int64_t row;  // of the matrix
    /// The left side at all steps, as a source of `backward`.
    Term left;
    /// Whether the left side's gradient is yet to be found.
    bool is_left_due;
  };

  /// One of `backward`'s outputs is a part of a source's gradient.
  struct Source {
    std::size_t output, operand;
  };

  /// The program, with more outputs: what is saved for `backward`.
  Program forward;
  /// Its operands are the program's, with the matrices transposed; a cotangent for each of the program's outputs; the
  /// saved outputs; and a start for each carry.
  Program backward;
  /// For each of `backward`'s carries, the one of the program whose cotangent it is part of. Where there are several,
  /// the first starts from that cotangent, and the others from zero.
  std::vector<std::size_t> carry_of;
  std::vector<Product> products;
  std::vector<Source> sources;
};

/// The derivative for the operands that are `wanted`. `widths` has the last extent of each. Nothing if it would have to
/// pass through a largest element, which a softmax's does not.
std::optional<Adjoint> differentiate(const Program& program, const std::vector<bool>& wanted,
                                     const std::vector<std::int64_t>& widths);

}  // namespace weft::transforms::fused
