// The step of a built-in cell. It depends on nothing but its arguments, so a loop over it can be compiled.
#pragma once

#include <weft/nn/recurrent.hpp>

namespace weft::nn {

struct PureStep {
  using Carry = std::vector<Array>;
  /// Gives the parameter of a name.
  using Parameters = std::function<const Array&(std::string_view name)>;

  Carry operator()(const Context& context, const Array& x, const Carry& carry) const {
    return function([&](std::string_view name) -> const Array& { return context.parameter(name); }, x, carry);
  }

  std::function<Carry(const Parameters& parameter, const Array& x, const Carry& carry)> function;
};

}  // namespace weft::nn
