// The fixture for tests of the CUDA, HIP and Metal back ends on the stand-in drivers of tests/stand_ins. They exist
// only in a process whose WEFT_TEST_STAND_IN names that library, and whose WEFT_TEST_DEVICES names one vendor's two
// devices.
#pragma once

#include <cstdlib>

#include "base/text.hpp"
#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/scratch.hpp"
#include "support/stand_ins.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs while the environment changes
namespace weft::test {

class StandIn : public testing::TestWithParam<std::string> {
 protected:
  void TearDown() override { lift(); }

  static std::string vendor() { return GetParam().substr(0, GetParam().find(':')); }
  static Device other() { return device(vendor() + (GetParam().ends_with('0') ? ":1" : ":0")); }

  static void inject(const std::string& fault) {
    setenv("WEFT_STAND_IN_FAULT", cat(fault, ':', GetParam().back()).c_str(), 1);
  }
  static void lift() { unsetenv("WEFT_STAND_IN_FAULT"); }

  static void expect_to_work(Device on) { EXPECT_THAT(asarray(std::vector{1, 2, 3}, on) * 2, HasElements(2, 4, 6)); }

  template <class Function>
  static Function* entry(const std::string& name) {
    return reinterpret_cast<Function*>(stand_in_symbol(name));
  }

  static std::int64_t submissions_of(const std::function<void()>& work) { return counts_of(work).submissions; }

  static Outcome command(const std::string& variables, const std::string& arguments) {
    return run_command(cat(variables, ' ', program("weft"), ' ', arguments));
  }

  DeviceScope scope_{device(GetParam())};
};

}  // namespace weft::test
// NOLINTEND(concurrency-mt-unsafe)
