// For lists of arrays, and of a kernel's values.
#pragma once

#include <cstddef>
#include <type_traits>

namespace weft::ode {

template <class List>
List joined(List first, const std::type_identity_t<List>& second) {
  for (const auto& each : second) first.push_back(each);
  return first;
}

template <class List>
List part_of(const List& all, std::size_t first, std::size_t count) {
  const auto begin = all.begin() + static_cast<std::ptrdiff_t>(first);
  return {begin, begin + static_cast<std::ptrdiff_t>(count)};
}

}  // namespace weft::ode
