#include "support/devices.hpp"

#include <deque>
#include <iterator>
#include <sstream>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "runtime/device.hpp"

namespace weft::test {

std::vector<std::string> device_specs() {
  const std::string chosen = environment("WEFT_TEST_DEVICES");
  std::istringstream words(chosen.empty() ? "reference cpu opencl:0" : chosen);
  return {std::istream_iterator<std::string>(words), {}};
}

void OnEveryDevice::SetUp() {
  try {
    scope_.emplace(device(GetParam()));
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
}

Device OnEveryDevice::altered(const std::function<void(Target&)>& change) {
  static auto& states = *new std::deque<runtime::DeviceState>;
  const runtime::DeviceState& state = runtime::state_of(device(GetParam()));
  Target target = state.target;
  change(target);
  return detail::Access::device(states.emplace_back(state, target));
}

std::string name_of_spec(const testing::TestParamInfo<std::string>& info) { return identifier(info.param); }

}  // namespace weft::test
