// Kernels that fold rows along the way, against the same operations stored one by one.
#include <random>
#include <weft/nn.hpp>

#include "schedule/choice.hpp"
#include "support/quick_devices.hpp"

namespace weft::test {
namespace {

using Arrays = std::vector<Array>;

WEFT_QUICK_SUITE(FusedRows);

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

}  // namespace
}  // namespace weft::test
