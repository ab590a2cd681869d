// When pending arrays are computed, and how many launches that takes.
#include <weft/nn.hpp>

#include "support/quick_devices.hpp"

namespace weft::test {
namespace {

WEFT_QUICK_SUITE(Pending);

TEST_P(Pending, ArraysThatShareWorkGetOneKernel) {
  const Array x = counting({2, 2}), shared = x * x + 1, a = shared * 2, b = shared - x;
  reset_stats();
  eval_together({a, b, a, x});
  EXPECT_EQ(stats().launches, 1);
  EXPECT_THAT(a, HasElements(2, 4, 10, 20));
  EXPECT_THAT(b, HasElements(1, 1, 3, 7));
  EXPECT_EQ(stats().launches, 1);
}

TEST_P(Pending, AdamUpdatesManyTensorsInOneLaunch) {
  Tree parameters, gradients;
  for (int i = 1; i <= 6; ++i) {
    parameters[std::to_string(i)] = counting({i, 2});
    gradients[std::to_string(i)] = full({i, 2}, i).eval();
  }
  nn::Adam adam(0.5);
  parameters = adam.step(parameters, gradients);
  reset_stats();
  parameters = adam.step(parameters, gradients);
  for (const auto& [name, array] : parameters) array.eval();
  EXPECT_EQ(stats().launches, 1);
  // Under a constant gradient each step is as long as the rate.
  for (const auto& [name, array] : parameters) EXPECT_NEAR(array(0, 1).item<double>(), 0, 1e-5) << name;
}

TEST_P(Pending, ALoopThatBranchesOnTheHostStopsCompiling) {
  Array x = counting({4}, i32);
  std::vector<double> expected{0, 1, 2, 3};
  std::uint32_t choices = 1;
  const auto go_on = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      choices = choices * 1664525 + 1013904223;
      const bool adds = choices >> 31 != 0;
      x = adds ? x + 3 : 5 - x;
      for (double& each : expected) each = adds ? each + 3 : 5 - each;
    }
  };
  go_on(4000);
  reset_stats();
  go_on(4000);
  EXPECT_EQ(stats().compiles, 0);
  EXPECT_THAT(x, HasElements(expected));
}

TEST_P(Pending, ASumOverALoopDoesNotKeepItsTerms) {
  const DeviceScope scope(device(GetParam() + ",memory=1000000"));
  const Array term = counting({10'000}, i32);
  Array total = zeros({10'000}, i32);
  for (int i = 0; i < 60; ++i) total = total + term.copy().eval();
  EXPECT_EQ(total(-1).item<int>(), 60 * 9999);
}

}  // namespace
}  // namespace weft::test
