// The devices that tests run on.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>
#include <weft/device.hpp>

#include "passes/target.hpp"

namespace weft::test {

/// The specs in $WEFT_TEST_DEVICES, separated by spaces, else reference, cpu and opencl:0.
std::vector<std::string> device_specs();

/// A test that runs once for each of those, as the default device. It is skipped where the device is absent.
class OnEveryDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override { scope_.reset(); }

  /// The device under test with more restrictions, such as "no-f64,strict".
  static Device restricted(const std::string& restrictions) { return device(GetParam() + "," + restrictions); }

  /// The device under test, with kernels lowered for a changed target. It lasts until the program ends.
  static Device altered(const std::function<void(Target&)>& change);

 private:
  std::optional<DeviceScope> scope_;
};

std::string name_of_spec(const testing::TestParamInfo<std::string>& info);

/// Matches a callable that throws E with each of the words in its message.
template <class E, class... Words>
auto ThrowsWith(const Words&... words) {
  return testing::ThrowsMessage<E>(testing::AllOf(testing::_, testing::HasSubstr(words)...));
}

}  // namespace weft::test

/// Declares a suite whose TEST_Ps run on every device.
#define WEFT_SUITE(Name)                              \
  class Name : public ::weft::test::OnEveryDevice {}; \
  INSTANTIATE_TEST_SUITE_P(On, Name, testing::ValuesIn(::weft::test::device_specs()), ::weft::test::name_of_spec)
