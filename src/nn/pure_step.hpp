// The step of a built-in cell. It depends on nothing but its arguments, so a loop over it can be compiled.
#pragma once

#include <weft/nn/recurrent.hpp>

#include "nn/node.hpp"

namespace weft::nn {

struct PureStep {
  using Carry = std::vector<Array>;
  struct Parameters {
    std::function<const Array&(std::string_view name)> find;
    /// Set while the cell has masks.
    const Tree* masks = nullptr;

    const Array* mask(std::string_view name) const {
      return masks != nullptr && masks->contains(std::string(name)) ? &masks->at(std::string(name)) : nullptr;
    }
  };

  Carry operator()(const Context& context, const Array& x, const Carry& carry) const {
    const auto find = [&](std::string_view name) -> const Array& { return context.parameter(name); };
    return function({find, detail::Masks::of(context)}, x, carry);
  }

  std::function<Carry(const Parameters& parameter, const Array& x, const Carry& carry)> function;
};

}  // namespace weft::nn
