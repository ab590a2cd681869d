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

TEST_P(Pending, ArraysThatShareARowsReductionsGetOneKernel) {
  const Array x = array_of({1, 3, 2, 6}, {2, 2}), shares = x / sum(x, 1, true), a = 4 * shares;
  const Array b = shares == max(shares, 1, true);
  reset_stats();
  eval_together({a, b});
  EXPECT_THAT(a, HasElements(1, 3, 1, 3));
  EXPECT_THAT(b, HasElements(0, 1, 0, 1));
  EXPECT_EQ(stats().launches, 1);
}

TEST_P(Pending, WorkThatIsNeededASecondTimeIsStoredOnlyIfAThirdMayFollow) {
  const Array x = counting({2, 2});
  const auto launches = [&](bool is_kept) {
    Array y = x + 1, z = y * y + y;
    const Array first = sum(z), second = 2 * z - y;
    if (!is_kept) y = z = Array();
    reset_stats();
    EXPECT_THAT(first, HasElements(40));
    EXPECT_THAT(second, HasElements(3, 10, 21, 36));
    return stats().launches;
  };
  EXPECT_EQ(launches(false), 2);
  EXPECT_EQ(launches(true), 4);
}

TEST(PendingOnCpu, LightWorkOnOneLargeArrayIsComputedAgainAndNotStored) {
  const DeviceScope scope(cpu());
  const Array x = ones({512, 512}).eval(), y = ones({512, 512}).eval(), row = counting({512}).eval();
  const auto launches_of_second_use = [&](const Array& shared) {
    const Array first = (shared * 2).eval(), second = shared + shared;
    reset_stats();
    second.eval();
    const std::int64_t count = stats().launches;
    EXPECT_THAT(second, IsIdenticalTo(first));
    return count;
  };
  EXPECT_EQ(launches_of_second_use(square(x - row)), 1);
  EXPECT_EQ(launches_of_second_use(x - y), 2);
  EXPECT_EQ(launches_of_second_use(x.T() - row), 2);
  EXPECT_EQ(launches_of_second_use(exp(x)), 2);
}

TEST_P(Pending, ALoopThatReadsEachStateDoesNotRepeatItsEarlierSteps) {
  Array x = zeros({2, 2}).eval();
  const auto step = [&] {
    x = x + 1;
    return sum(x).item<double>();
  };
  for (int i = 0; i < 4; ++i) step();
  reset_stats();
  for (int i = 5; i < 20; ++i) EXPECT_EQ(step(), 4 * i);
  EXPECT_GE(stats().launches, 15 + 15 / 2);  // the sums, and at least every other state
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
