#pragma once

#include <functional>
#include <string>
#include <vector>
#include <weft/array.hpp>

namespace weft::cli {

/// A small program that every device must agree on.
struct Case {
  std::string name;
  /// The difference allowed, relative to an element's size or the mean size if that is more. 0 asks for equal bits.
  double tolerance;
  /// Runs on the default device.
  std::function<Array()> compute;
};

/// Between them they use each of Weft's GPU schedules, each element type and each feature of the kernel language.
std::vector<Case> conformance_cases();

}  // namespace weft::cli
