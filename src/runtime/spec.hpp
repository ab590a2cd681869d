// Device specs, such as "opencl:0,no-f64,max-group=64".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "passes/target.hpp"

namespace weft::runtime {

struct Restrictions {
  bool no_f64 = false;
  bool no_i64 = false;
  bool strict = false;
  std::optional<std::int64_t> max_group;
  std::optional<std::int64_t> max_buffers;
  std::optional<std::int64_t> max_registers;
  std::optional<std::int64_t> memory;

  /// Each after a comma, in a fixed order.
  std::string text() const;
  Target applied_to(Target target) const;
};

struct Spec {
  std::string backend;
  std::string unit;  // what follows the colon, if anything
  Restrictions restrictions;
};

/// Spaces around the parts and the case of letters do not matter. Of a repeated limit the lowest holds.
/// Throws DeviceError.
Spec parse_spec(std::string_view text);

}  // namespace weft::runtime
