// The schedules that only a GPU has, against the host. The numbers are whole, so all is exact.
#include <algorithm>
#include <numeric>
#include <weft/nn.hpp>

#include "base/shapes.hpp"
#include "runtime/device.hpp"
#include "schedule/choice.hpp"
#include "support/quick_devices.hpp"

namespace weft::test {
namespace {

using ops::ForcedSchedule;
using ops::Schedule;
using Numbers = std::vector<double>;

class GpuSchedules : public OnQuickDevices {
 protected:
  void SetUp() override {
    OnQuickDevices::SetUp();
    if (!IsSkipped() && target().is_cpu) GTEST_SKIP() << "this is no GPU";
  }

  static const Target& target() { return runtime::state_of(default_device()).target; }

  /// From `-reach` to `reach`.
  static Numbers whole_numbers(std::int64_t count, std::int64_t reach, std::int64_t seed = 1) {
    Numbers all(static_cast<std::size_t>(count));
    for (std::int64_t i = 0; i < count; ++i)
      all[i] = static_cast<double>((i * i * 7919 + i * seed) % (2 * reach + 1) - reach);
    return all;
  }

  static Array whole_array(const Shape& shape, DType type, std::int64_t seed) {
    return array_of(whole_numbers(element_count(shape), 3, seed), shape, type);
  }
  static Array exact(const Array& x) { return x.to(cpu()).astype(f64); }
};

INSTANTIATE_TEST_SUITE_P(On, GpuSchedules, testing::ValuesIn(device_specs()), name_of_spec);

// The longer rows have more than 16 tiles, and so a second level of counts.
TEST_P(GpuSchedules, ATreeOfCountsSortsStably) {
  const DeviceScope scope(altered([](Target& changed) { changed.cores = 64; }));
  const ForcedSchedule forced(Schedule::counted_sort);
  for (const std::int64_t length : {5000, 21'001}) {
    const Numbers keys = whole_numbers(2 * length, 20'000);
    Numbers order(keys.size());
    for (std::int64_t row = 0; row < 2; ++row) {
      const auto first = order.begin() + row * length;
      std::iota(first, first + length, 0);
      std::stable_sort(first, first + length, [&](double i, double j) {
        return keys[row * length + static_cast<std::int64_t>(i)] < keys[row * length + static_cast<std::int64_t>(j)];
      });
    }
    EXPECT_THAT(argsort(array_of(keys, {2, length}, i16), -1, i32), HasElements(order)) << length;
  }
  EXPECT_EQ(forced.uses(), 2);
}

// With subgroups of 4, a node has four children, and the longest rows have three levels.
TEST_P(GpuSchedules, ARunningTotalInOnePassWaitsForEachLevel) {
  if (!target().atomics_64) GTEST_SKIP() << "this device has no 64-bit atomics";
  const DeviceScope scope(altered([](Target& changed) { changed.max_subgroup = 4; }));
  const ForcedSchedule forced(Schedule::single_pass_scan);
  for (const auto& [length, type] : {std::pair(1, f32), {3841, f32}, {17 * 2304 + 5, i64}}) {
    Numbers totals = whole_numbers(2 * length, 100);
    const Array x = array_of(totals, {2, length}, type);
    for (const int row : {0, 1})
      std::partial_sum(totals.begin() + row * length, totals.begin() + (row + 1) * length,
                       totals.begin() + row * length);
    EXPECT_THAT(cumulative_sum(x, 1), HasElements(totals)) << length;
  }
  const Array signs = where(whole_array({5000}, f32, 2) > 0, 1.0, -1.0);
  EXPECT_THAT(exact(cumulative_prod(signs, 0)), IsIdenticalTo(cumulative_prod(exact(signs), 0)));
  EXPECT_GE(forced.uses(), 3);
}

TEST_P(GpuSchedules, ARunningTotalInOnePassHasTheSameBitsWhateverIsFused) {
  if (!target().atomics_64) GTEST_SKIP() << "this device has no 64-bit atomics";
  const ForcedSchedule forced(Schedule::single_pass_scan);
  const Array x = whole_array({9000}, f32, 1);
  EXPECT_THAT(cumulative_sum(exp(x), 0), IsIdenticalTo(cumulative_sum(exp(x).eval(), 0)));
}

TEST_P(GpuSchedules, MatrixTilesMultiplyEachLayoutAndType) {
  const ForcedSchedule forced(Schedule::matrix_tiles);
  for (const auto& [layouts, type] : {std::pair(0, f16), {1, bf16}, {2, f32}, {3, bf16}}) {
    const Array a = (layouts & 1) != 0 ? whole_array({35, 67}, type, 1).T() : whole_array({67, 35}, type, 1);
    const Array b = (layouts & 2) != 0 ? whole_array({19, 35}, type, 2).T() : whole_array({35, 19}, type, 2);
    const Array c = ones({67, 38})(all(), slice(none, none, 2));  // which no vendor's library takes
    matmul_into(c, a, b, 2, -1);
    EXPECT_THAT(exact(c), IsIdenticalTo(2 * matmul(exact(a), exact(b)) - 1)) << layouts;
  }
  EXPECT_EQ(forced.uses(), 4);
}

TEST_P(GpuSchedules, MatrixTilesConvolve) {
  const ForcedSchedule forced(Schedule::matrix_tiles);
  const Array x = whole_array({2, 3, 6, 7}, f16, 1), weight = whole_array({9, 3, 3, 3}, f16, 2);
  EXPECT_THAT(exact(nn::convolve(x, weight, {.padding = {1}})),
              IsIdenticalTo(nn::convolve(exact(x), exact(weight), {.padding = {1}})));
  EXPECT_GT(forced.uses(), 0);
}

// 257 rounds to 256 in bf16, and so does the sum with 1 then. Were the sum not rounded first, that would be 258.
TEST_P(GpuSchedules, AProductOfHalvesIsRoundedBeforeTheWorkThatJoinsIt) {
  const Array a = ones({200, 257}, bf16).eval(), b = ones({257, 170}, bf16).eval();
  EXPECT_THAT((matmul(a, b).astype(f32) + 1).eval()(-1, -1), HasElements(257));
}

TEST_P(GpuSchedules, TheNormOfManyArraysTakesAnyLayoutAndRange) {
  const DeviceScope scope(restricted("max-buffers=4"));
  for (const double unit : {1.0, 1e-30, 1e30}) {
    const Tree arrays{{"long", full({4999}, 2 * unit)},
                      {"turned", full({3, 7}, -2 * unit).eval().T()},
                      {"stepped", full({200}, 2 * unit).eval()(slice(3, 161, 2))},
                      {"zeros", zeros({4100}, f16)},
                      {"empty", zeros({0})}};
    EXPECT_NEAR(nn::global_norm(arrays).item<double>() / unit, 2 * std::sqrt(4999 + 21 + 79), 1e-4) << unit;
  }
  EXPECT_THAT(nn::global_norm({{"a", ones({5})}, {"b", full({2}, HUGE_VAL)}}), HasElements(HUGE_VAL));
  EXPECT_THAT(nn::global_norm({{"a", full({2}, NAN)}, {"b", ones({5})}}), HasElements(NAN));
  EXPECT_THAT(nn::global_norm({{"a", zeros({0})}}), HasElements(0));
}

TEST_P(GpuSchedules, LargeArraysShareALaunch) {
  const Array a = counting({(1 << 18) + 5}), b = counting({3000});
  const std::vector results{a + 1, 2 * b};
  reset_stats();
  eval_together(results);
  EXPECT_EQ(stats().launches, target().loops_over_items ? 2 : 1);
  EXPECT_THAT(exact(results[0]), IsIdenticalTo(exact(a) + 1));
  EXPECT_THAT(exact(results[1]), IsIdenticalTo(2 * exact(b)));
}

}  // namespace
}  // namespace weft::test
