// What the tests of the solvers share.
#pragma once

#include <cmath>
#include <numbers>
#include <weft/ode.hpp>
#include <weft/process.hpp>

#include "support/arrays.hpp"

namespace weft::ode {

using test::ThrowsWith;
using testing::ElementsAre;
using Doubles = std::vector<double>;
using In = const Values&;
using At = const Value&;

inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array stiff_methods{Method::rosenbrock23, Method::rodas4, Method::rodas5p, Method::kvaerno3,
                                          Method::kvaerno5};
/// One of each kind of step.
inline constexpr std::array families{Method::tsit5, Method::vern7, Method::rodas4, Method::kvaerno5, Method::rkc};

inline Array wide(const Doubles& values) { return asarray(values); }
inline Array column(const Doubles& values) { return asarray(values, {values.size(), 1}); }
inline Doubles of(const Array& array) { return array.to_vector<double>(); }
inline auto Near(const Doubles& expected, double tolerance) {
  return testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), expected);
}
inline double code(Status status) { return static_cast<double>(status); }

inline Options tight(Options options = {}) {
  options.abstol = options.reltol = 1e-10;
  return options;
}

inline Values decay(In u, In p, At /*t*/) { return {-p[0] * u[0]}; }
inline Values fall(In u, In p, At /*t*/) { return {u[1], -p[0]}; }

inline Event bounce(int direction) {
  return {.condition = [](In u, In, At) { return u[0]; },
          .affect = [](In u, In, At) { return Values{u[0], -0.5 * u[1]}; },
          .direction = direction};
}

/// For what does not depend on the device, and takes too many steps for the interpreter.
class OnCpu : public testing::Test {
  DeviceScope scope_{cpu()};
};

}  // namespace weft::ode
