// How a fused `scan` runs: its tiles and threads, and what it costs in launches, memory and compilations.
#include "linalg/on_host.hpp"
#include "runtime/device.hpp"
#include "schedule/choice.hpp"
#include "support/arrays.hpp"
#include "transforms/recurrences.hpp"

namespace weft::test {
namespace {

WEFT_SUITE(ScanLoop);

bool is_cpu() { return runtime::state_of(default_device()).target.is_cpu; }

bool launches_each_step() { return runtime::state_of(default_device()).target.loops_over_items; }

/// What a call does once its arguments are made. Kernels from the disk's cache count as compiled.
Stats cost_of(const ArrayFunction& f, const Arrays& arguments) {
  const std::int64_t& kernels = runtime::state_of(default_device()).executables_made;
  const std::int64_t before = kernels;
  reset_stats();
  for (const Array& each : f(arguments)) each.eval();
  Stats cost = stats();
  cost.compiles = kernels - before;
  return cost;
}

TEST_P(ScanLoop, TakesAnyNumberOfRows) {
  for (const std::int64_t rows : {1, 2, 3, 7, 9, 13, 101}) {
    if (gets_a_sample(GetParam()) && rows != 13) continue;
    const Recurrence cell = elman(rows, 3, 37);
    EXPECT_TRUE(
        are_close(cell.function(true)(cell.arguments(2, f32)), on_reference(cell.function(false), cell, 2), 1e-5))
        << rows;
  }
}

TEST_P(ScanLoop, TakesEachScheduleOfAGpu) {
  using ops::Schedule;
  if (is_cpu()) GTEST_SKIP() << "this is no GPU";
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  for (const Schedule schedule : {Schedule::loop_in_bands, Schedule::loop_by_products, Schedule::loop_by_stages}) {
    for (const Recurrence& cell : {lstm(9, 3, 6), two_stages(3, 70, 5)}) {
      const Arrays expected = on_reference(with_gradients(cell.function(false, true)), cell, 3);
      const ops::ForcedSchedule forced(schedule);
      EXPECT_TRUE(are_close(with_gradients(cell.function(true, true))(cell.arguments(3, f32)), expected, 1e-4))
          << cell.name << " by schedule " << static_cast<int>(schedule);
      EXPECT_GT(forced.uses(), 0);
    }
  }
}

TEST_P(ScanLoop, BandsKeepWhatFitsInLocalMemoryAndEndInTimeForAWatchdog) {
  if (GetParam() != "reference") GTEST_SKIP() << left_to_reference;
  const Recurrence cell = lstm(8, 2, 24);
  const Arrays expected = on_reference(cell.function(false), cell, 3);
  const DeviceScope scope(altered([](Target& target) {
    target.local_bytes = 12 << 10;
    target.has_watchdog = true;
  }));
  EXPECT_TRUE(are_close(cell.function(true)(cell.arguments(3, f32)), expected, 1e-5));

  const auto count = [](const Arrays& carry, const Arrays& x) { return ScanResult{{carry[0] + x[0]}, {}}; };
  const Array start = zeros({4096, 1}).eval(), steps = ones({40, 4096, 1}).eval();
  reset_stats();
  EXPECT_THAT(scan(count, {start}, {steps}).carry[0], IsIdenticalTo(full({4096, 1}, 40)));
  EXPECT_GE(stats().launches, 3);
}

TEST_P(ScanLoop, TakesTheTilesOfOtherProcessors) {
  if (!is_cpu()) GTEST_SKIP() << "only a CPU's schedule depends on its registers";
  const Recurrence cell = lstm(15, 3, 45);
  const Arrays expected = on_reference(cell.function(false), cell, 2);
  for (const std::int64_t bytes : {16, 64}) {
    const DeviceScope scope(altered([&](Target& target) {
      target.vector_bytes = bytes;
      target.vector_registers = 32;
      target.cores = 1;
    }));
    EXPECT_TRUE(are_close(cell.function(true)(cell.arguments(2, f32)), expected, 1e-5)) << bytes;
  }
}

// Wide enough for a CPU's threads to share the columns, and to take the inputs' product out of the loop.
TEST_P(ScanLoop, ThreadsThatShareARowGiveTheSameBits) {
  if (!is_cpu()) GTEST_SKIP() << "only a CPU's schedule shares rows among threads";
  const Recurrence cell = lstm(1, 24, 136);
  const Arrays arguments = cell.arguments(40, f32);
  const Arrays found = with_gradients(cell.function(true))(arguments);
  EXPECT_TRUE(are_close(found, with_gradients(cell.function(false))(arguments), 1e-4));
  // With more cores than there are threads, most parts must be taken over.
  for (const std::int64_t cores : {1, 5}) {
    const Device other = altered([&](Target& target) { target.cores = cores; });
    EXPECT_EQ(bytes_of(cell.function(true)(to(arguments, other))[2]), bytes_of(found[2])) << cores;
  }
}

TEST_P(ScanLoop, TenTimesTheStepsCompileNothing) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Recurrence cell = is_cpu() ? elman(2, 70, 70) : elman(2, 2, 3);
  const auto compiles = [&](std::int64_t steps) {
    Arrays all = cell.arguments(steps, f32);
    for (Array& each : all) each = each.copy().eval();
    const auto of_weights = [&](const Arrays& w) { return cell.function(true)({all[0], all[1], w[0], w[1], w[2]}); };
    return cost_of(with_gradients(of_weights), {all[2], all[3], all[4]}).compiles;
  };
  compiles(5);
  EXPECT_EQ(compiles(50), 0);
  EXPECT_EQ(compiles(is_cpu() ? 5000 : 500), 0);
}

TEST_P(ScanLoop, ASmallStepCostsNoLaunchAndNoTransfer) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Recurrence cell = lstm(3, 2, 5);
  const ArrayFunction forward = cell.function(true), both = with_gradients(forward);
  const auto cost_of_ten_more = [&](const ArrayFunction& f) {
    const Stats fewer = cost_of(f, cell.arguments(20)), more = cost_of(f, cell.arguments(30));
    EXPECT_EQ(more.bytes_to_host + more.bytes_to_device, 0);
    return more.launches - fewer.launches;
  };
  EXPECT_EQ(cost_of_ten_more(forward), launches_each_step() ? 10 : 0);
  EXPECT_EQ(cost_of_ten_more(both), launches_each_step() ? 10 + 20 : 0);
}

TEST_P(ScanLoop, AttentionIsFused) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Recurrence cell = attention(3, 5, 4);
  const ArrayFunction both = with_gradients(cell.function(true));
  const std::int64_t more = cost_of(both, cell.arguments(21)).launches - cost_of(both, cell.arguments(20)).launches;
  EXPECT_LE(more, launches_each_step() ? 16 : 0);
}

TEST(ScanGradients, TakeMemoryAndLaunchesInProportionToTheSteps) {
  const DeviceScope scope(device("reference"));
  for (const Recurrence& each : {elman(2, 2, 3), unfusable()[0]}) {
    const std::int64_t others = stats().live_bytes;
    const ArrayFunction both = with_gradients(each.function(true));
    const Stats few = cost_of(both, each.arguments(15)), many = cost_of(both, each.arguments(150));
    EXPECT_LE(many.launches, 11 * few.launches) << each.name;
    EXPECT_LE(many.peak_bytes - others, 11 * (few.peak_bytes - others)) << each.name;
  }
}

TEST(ScanLimits, FewBuffersMakeItGoStepByStep) {
  const Recurrence cell = lstm(2, 2, 3);
  const DeviceScope scope(device("reference,max-buffers=5"));
  EXPECT_TRUE(are_close(with_gradients(cell.function(true))(cell.arguments(3)),
                        on_reference(with_gradients(cell.function(false)), cell, 3), 1e-12));
}

}  // namespace
}  // namespace weft::test
