// Kernels that fold rows along the way, against the same operations stored one by one.
#include <random>
#include <weft/nn.hpp>

#include "schedule/choice.hpp"
#include "support/quick_devices.hpp"

namespace weft::test {
namespace {

using Arrays = std::vector<Array>;

WEFT_QUICK_SUITE(FusedRows);

std::int64_t launches_to_compute(const Array& pending) {
  reset_stats();
  pending.eval();
  return stats().launches;
}

/// Three results of a random graph in which each row's reductions feed later work.
Arrays random_results(std::uint32_t seed, const Array& x, const Array& y, bool stores_each) {
  std::mt19937 random(seed);
  Arrays made{x, y};
  const auto recent = [&] { return made[made.size() - 1 - random() % std::min<std::size_t>(made.size(), 3)]; };
  const auto kept = [&](const Array& each) { return stores_each ? each.eval() : each; };
  for (int i = 0; i < 9; ++i) {
    const Array a = made.back(), b = recent();
    const std::array<std::function<Array()>, 6> steps{[&] { return kept(a * b) + y; },
                                                      [&] { return tanh(kept(a - b)); },
                                                      [&] { return where(kept(a > b), a, y); },
                                                      [&] { return a - kept(mean(b, -1, true)); },
                                                      [&] { return b + kept(sum(kept(a * y), -1, true)); },
                                                      [&] { return exp(kept(a - kept(max(a, -1, true)))); }};
    made.push_back(kept(steps[random() % steps.size()]()));
  }
  return {made.back() + x, recent().astype(f16), recent() > y};
}

TEST_P(FusedRows, GiveSeveralResultsTheBitsOfStoredSteps) {
  std::uint32_t seed = 0;
  for (int round = 0; round < effort(); ++round) {
    for (const std::int64_t width : {2, 3, 7, 10, 15, 33, 64, 517}) {
      SCOPED_TRACE(testing::Message() << "width " << width << ", seed " << ++seed);
      const Array x = Rng(seed).normal({19, width}).eval(), y = Rng(seed + 1).normal({width}).eval();
      const Arrays expected = random_results(seed, x, y, true);
      for (const ops::Schedule schedule : {ops::Schedule::rows, ops::Schedule::short_rows}) {
        const ops::ForcedSchedule forced(schedule);
        const Arrays found = random_results(seed, x, y, false);
        eval_together(found);
        for (std::size_t i = 0; i < found.size(); ++i) EXPECT_THAT(found[i], IsIdenticalTo(expected[i]));
      }
    }
  }
}

TEST_P(FusedRows, StoreTheTotalsAndStepsThatOtherPendingWorkReads) {
  const auto results = [](const Array& x, bool stores_each) {
    const auto kept = [&](const Array& each) { return stores_each ? each.eval() : each; };
    const Array largest = kept(max(x, -1, true)), weights = kept(exp(kept(x - largest)));
    const Array total = kept(sum(weights, -1, true)), level = kept(mean(x, -1, true));
    return Arrays{weights / total + level, log(total) + largest, 2 * weights};
  };
  for (const Shape& shape : {Shape{19, 3}, Shape{2, 35, 10}, Shape{5, 1, 70}}) {
    const Array x = Rng(1).normal(shape).eval();
    const Arrays expected = results(x, true);
    for (const ops::Schedule schedule : {ops::Schedule::rows, ops::Schedule::short_rows}) {
      const ops::ForcedSchedule forced(schedule);
      const Arrays found = results(x, false);
      reset_stats();
      for (const Array& each : found) each.eval();
      EXPECT_EQ(stats().launches, 3);
      for (std::size_t i = 0; i < found.size(); ++i) EXPECT_THAT(found[i], IsIdenticalTo(expected[i]));
    }
  }
}

TEST_P(FusedRows, MayOverwriteTheArraysThatTheyFold) {
  const ArrayFunction step = [](const Arrays& in) {
    const Array shared = in[0] * in[1] - sum(in[0], -1, true), next = shared + max(in[1], -1, true);
    in[0].assign(shared);
    in[1].assign(next);
    return Arrays();
  };
  for (const std::int64_t width : {5, 40}) {
    const Arrays expected{counting({300, width}) / 8, counting({300, width}) / 16};
    const Arrays found{expected[0].copy(), expected[1].copy()};
    step(expected);
    compile(step)(found);
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_THAT(found[i], IsIdenticalTo(expected[i]));
  }
}

TEST_P(FusedRows, TakeOneKernelForTheGradientOfACrossEntropy) {
  const Array scores = Rng(1).normal({6, 10}).eval(), targets = nn::softmax(Rng(2).normal({6, 10})).eval();
  const auto [loss, gradient] = value_and_grad([&](const Array& x) { return nn::cross_entropy(x, targets); }, scores);
  loss.eval();
  reset_stats();
  gradient.eval();
  EXPECT_EQ(stats().launches, 1);
  EXPECT_LT(max(abs(gradient - (nn::softmax(scores) - targets) / 6)).item<double>(), 1e-6);
}

// A CPU sweeps a block of these rows at a time, up to a width of 256. The last block is short.
TEST(FusedRowsOnCpu, GiveTheBitsOfUnfusedReductionsInEachRowOfABlock) {
  const DeviceScope scope(cpu());
  for (const auto& [width, type] : {std::pair(9, f32), {33, f32}, {130, f32}, {256, f32}, {257, f32}, {20, f64}}) {
    SCOPED_TRACE(width);
    const Array x = (sin(arange(3 * 13 * width, type)) * 9).reshape({3, 13, width}).eval();
    const Array of_row = arange(13, type).reshape({13, 1}).eval();
    const auto results = [&](const auto& settle) {
      const auto weights = [&] { return settle(exp(x - settle(settle(max(x, -1, true)) + of_row))); };
      const auto shares = [&] {
        const Array each = weights();
        return settle(each / settle(sqrt(settle(sum(each, -1, true)))));
      };
      const Array is_positive = settle(settle(sum(x, -1, true)) > 0);
      return std::array{shares(), sum(shares(), -1), where(is_positive, x, -x)};
    };
    const auto fused = results([](Array each) { return each; });
    const auto apart = results([](const Array& each) { return each.eval(); });
    for (std::size_t i = 0; i < fused.size(); ++i) EXPECT_THAT(fused[i], IsIdenticalTo(apart[i])) << i;
  }
}

// Nothing may come of the spare items of a short block, whose totals would otherwise be 0.
TEST(FusedRowsOnCpu, GiveAFunctionOnlyTotalsThatSomeRowHas) {
  const DeviceScope scope(cpu());
  const auto doublings = [](Value total) {
    Value count = total * 0;
    while_([&] { return total < 1000; }, [&] { total *= 2, count += 1; });
    return count;
  };
  const Array x = ones({3, 40}).eval();
  EXPECT_THAT(x * map(doublings, sum(x, 1, true)), HasElements(std::vector<double>(120, 5)));
}

TEST(FusedRowsOnCpu, KeepAKernelOfTheirOwnUnderWorkOfAnotherShape) {
  const DeviceScope scope(cpu());
  const Array x = Rng(1).normal({6, 40}).eval(), factors = counting({2, 1}).eval();
  const auto scaled = [&](const auto& settle) {
    const Array each = exp(x - max(x, 1, true));
    return settle(each / sum(each, 1, true)).reshape({6, 2, 20}) * factors;
  };
  const Array fused = scaled([](Array each) { return each; });
  EXPECT_EQ(launches_to_compute(fused), 2);
  EXPECT_THAT(fused, IsIdenticalTo(scaled([](const Array& each) { return each.eval(); })));
}

// Apart, each of these reductions takes a kernel for its chunks, and another for their totals.
TEST(FusedRowsOnCpu, FoldLongRowsInTheOrderOfTwoKernels) {
  const DeviceScope scope(cpu());
  const std::int64_t rows = 4 * cpu().capabilities().cores;
  for (const auto& [width, type] : {std::pair(8193, f32), {28'000, f32}, {50'257, f32}, {65'536, f32}, {33'333, f64}}) {
    SCOPED_TRACE(width);
    const Array x = Rng(1).normal({rows, width}, type).eval();
    const Array weights = exp(x - max(x, 1, true).eval()).eval();
    const Array shares = (weights / sum(weights, 1, true).eval()).eval();
    const Array centred = (x - mean(x, 1, true).eval()).eval();
    const Array each = exp(x - max(x, 1, true)), fused = each / sum(each, 1, true);
    EXPECT_EQ(launches_to_compute(fused), 1);
    EXPECT_THAT(fused, IsIdenticalTo(shares));
    EXPECT_THAT(sum(x - mean(x, 1, true), 1), IsIdenticalTo(sum(centred, 1)));
    EXPECT_THAT(argmax(x - mean(x, 1, true), 1), IsIdenticalTo(argmax(centred, 1)));
  }
}

}  // namespace
}  // namespace weft::test
