// What work of full size asks of a large GPU, on the counting driver of tests/stand_ins. It runs nothing, so these
// tests hold what decides speed there: launches, waits, groups in a launch, and calls of the vendor's libraries.
#include <weft/nn.hpp>
#include <weft/ode.hpp>
#include <weft/transforms.hpp>

#include "base/settings.hpp"
#include "runtime/device.hpp"
#include "support/arrays.hpp"
#include "support/stand_ins.hpp"

namespace weft {
namespace {

using Arrays = std::vector<Array>;
using stand_in::Counts;

constexpr std::int64_t n = 4096;

class Budgets : public test::OnEveryDevice {
 protected:
  /// Of a call after the first ones, which compile, allocate and plan.
  static Counts of(const std::function<Array()>& work, int warm_ups = 1) {
    for (int i = 0; i < warm_ups; ++i) work().eval();
    return test::counts_of([&] { work().eval(); });
  }

  /// At most so many launches, of which the largest gives each core a group, and no wait.
  static testing::AssertionResult fills_the_gpu_in(std::int64_t launches, const Counts& got) {
    if (got.launches <= launches && got.most_groups >= default_device().capabilities().cores && got.waits == 0)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << got.launches << " launches of " << got.fewest_groups << " to "
                                       << got.most_groups << " groups, and " << got.waits << " waits";
  }

  static Array input(const Shape& shape, DType type = f32) { return empty(shape, type).eval(); }
};

INSTANTIATE_TEST_SUITE_P(On, Budgets, testing::ValuesIn(test::stand_in_specs(true)), test::name_of_spec);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Budgets);

TEST_P(Budgets, ReadingAnArrayIsOneWait) {
  const Array x = input({n});
  EXPECT_EQ(test::counts_of([&] { (x + 1).to_vector<float>(); }).waits, 1);
}

TEST_P(Budgets, ElementwiseWorkIsOneLaunch) {
  const Array a = input({n, n}), b = input({n, n});
  const Slice low = slice(0, -2), mid = slice(1, -1), high = slice(2, none);
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return tanh(a * b + 1) * exp(-a * a); })));
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return a + b.T(); })));
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return a(low, mid) + a(high, mid) + a(mid, low) + a(mid, high); })));
}

TEST_P(Budgets, ReductionsOfAnyAxisFillTheGpu) {
  const Array a = input({n, n});
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return sum(a * a, 1); })));
  EXPECT_TRUE(fills_the_gpu_in(2, of([&] { return sum(a * a, 0); })));
  EXPECT_TRUE(fills_the_gpu_in(2, of([&] { return sum(a); })));
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return nn::softmax(a); })));
}

TEST_P(Budgets, RunningTotalsAndSorts) {
  const Array a = input({n * n}), keys = input({1 << 20});
  EXPECT_TRUE(fills_the_gpu_in(5, of([&] { return cumulative_sum(a, 0); })));
  EXPECT_TRUE(fills_the_gpu_in(20, of([&] { return sort(keys); })));
}

TEST_P(Budgets, LargeProductsGoToTheVendorsLibrary) {
  runtime::DeviceState& state = runtime::state_of(default_device());
  if (const auto lock = state.lock(); !state.driver().has_gemm()) GTEST_SKIP() << "there is no library for products";
  for (const DType type : {f32, f64, c64}) {
    const Array a = input({n, n}, type);
    const Counts got = of([&] { return matmul(a, a.T()); });
    EXPECT_EQ(std::tuple(got.products, got.launches, got.waits), std::tuple(1, 0, 0)) << type;
  }
  const Array whole = input({2048, 2048}, i32);
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return matmul(whole, whole); })));
}

TEST_P(Budgets, TransformsTakeOnePassForEachAxis) {
  const Array rows = input({n, 1024}, c64), cube = input({256, 256, 256});
  const Counts of_rows = of([&] { return fft::fft(rows); }), of_cube = of([&] { return fft::rfftn(cube); });
  EXPECT_EQ(std::tuple(of_rows.submissions, of_rows.waits), std::tuple(1, 0));
  EXPECT_EQ(std::tuple(of_cube.submissions, of_cube.waits), std::tuple(3, 0));
}

TEST_P(Budgets, AFactorisationWaitsForNothing) {
  const Array a = input({2048, 2048});
  const Counts got = of([&] { return cholesky(a); });
  EXPECT_LE(got.submissions, got.factorisations > 0 ? 6 : 3 * 2048 / 32);  // or three for each panel
  EXPECT_EQ(got.waits, 0);
}

TEST_P(Budgets, ALargeSvdIsOneCallOfTheVendorsLibrary) {
  const Array a = input({512, 512});
  const Counts got = of([&] { return svd(a).u; });
  if (got.factorisations == 0) GTEST_SKIP() << "this stand-in has no library for factorisations";
  EXPECT_LE(got.submissions, 20);
}

TEST_P(Budgets, ACompiledTrainingStepIsOneGraph) {
  Arrays weights{input({784, 128}), input({128}), input({128, 10})};
  const Array x = input({128, 784});
  const ArrayFunction step = compile([&](const Arrays& w) {
    const auto loss = [&](const Arrays& v) { return Arrays{mean(square(matmul(tanh(matmul(x, v[0]) + v[1]), v[2])))}; };
    Arrays next = vjp(loss, w).second({ones({})});
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = w[i] - 0.01 * next[i];
    return next;
  });
  const Counts got = of([&] { return (weights = step(weights))[0]; }, 30);
  EXPECT_LE(got.submissions,
            GetParam().starts_with("hip") ? 2 * got.products + 1 : 1);  // rocBLAS's products stand between graphs
  EXPECT_EQ(got.waits, 0);
}

TEST_P(Budgets, ARecurrenceTakesAtMostTwoLaunchesAStep) {
  const Array x = input({100, 64, 256}), w = input({256, 256}), start = input({64, 256});
  const auto step = [&](const Arrays& carry, const Arrays& slice) {
    const Array h = tanh(matmul(carry[0], w) + slice[0]);
    return ScanResult{{h}, {h}};
  };
  const Counts got = of([&] { return scan(step, {start}, {x}).outputs[0]; });
  EXPECT_LE(got.submissions, 200);
  EXPECT_EQ(got.waits, 0);
}

TEST_P(Budgets, AnEnsembleOfLongTrajectoriesIsOneLaunch) {
  const auto lorenz = [](const Values& u, const Values& p, const Value&) {
    return Values{10 * (u[1] - u[0]), u[0] * (p[0] - u[2]) - u[1], u[0] * u[1] - u[2]};
  };
  const ode::Problem problem{lorenz, input({3}), input({65536, 1}), 0, 1000};
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return ode::solve(problem, ode::Method::tsit5).u; })));
}

TEST(LazyDriver, FindsRoomInTheCacheOfFreedMemory) {
  if (environment("WEFT_OPENCL_LIBRARY").find("as_gpu") == std::string::npos)
    GTEST_SKIP() << "the entry lazy_allocation runs this, on a driver that allocates at a buffer's first use";
  const Device gpu = device("opencl:0");
  for (const std::int64_t mebibytes : {40, 30, 50})
    EXPECT_EQ(ones({mebibytes << 20}, u8, gpu).eval()(-1).item<int>(), 1);
  EXPECT_THROW(empty({70 << 20}, u8, gpu).eval(), OutOfMemory);
}

}  // namespace
}  // namespace weft
