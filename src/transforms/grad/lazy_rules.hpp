// The derivatives of the lazy operations: elementwise formulas and reductions.
#pragma once

#include "array/record.hpp"

namespace weft::transforms {

/// An operation's pullback, and what it needs.
struct Rule {
  array::Pullback pullback;
  /// For each input: whether it has a gradient, and whether the pullback reads it.
  std::vector<bool> moves, keeps;
  bool keeps_outputs = false;
};

/// The rule for the inputs that are `tracked`. The result is of an inexact type.
Rule lazy_rule(const array::Deferred& what, std::span<const array::Input> inputs, const Array& result,
               const std::vector<bool>& tracked);

}  // namespace weft::transforms
