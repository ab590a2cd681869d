// What work of full size asks of a large GPU, on the counting driver of tests/stand_ins. It runs nothing, so these
// tests hold what decides speed there: launches, waits, groups in a launch, and calls of the vendor's libraries.
#include <map>
#include <weft/nn.hpp>
#include <weft/ode.hpp>
#include <weft/transforms.hpp>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "runtime/device.hpp"
#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/scratch.hpp"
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

  static bool is_cuda() { return GetParam().starts_with("cuda"); }

  static bool has_gemm() {
    runtime::DeviceState& state = runtime::state_of(default_device());
    const auto lock = state.lock();
    return state.driver().has_gemm();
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
  // In a single pass, the other launch clears a few words.
  EXPECT_TRUE(fills_the_gpu_in(is_cuda() ? 2 : 5, of([&] { return cumulative_sum(a, 0); })));
  EXPECT_TRUE(fills_the_gpu_in(10, of([&] { return sort(keys); })));
  EXPECT_TRUE(fills_the_gpu_in(10, of([&] { return argsort(keys); })));
}

TEST_P(Budgets, LargeProductsGoToTheVendorsLibrary) {
  if (!has_gemm()) GTEST_SKIP() << "there is no library for products";
  for (const DType type : {f32, f64, c64, f16, bf16}) {
    const Array a = input({n, n}, type);
    const Counts got = of([&] { return matmul(a, a.T()); });
    EXPECT_EQ(std::tuple(got.products, got.launches, got.waits), std::tuple(1, 0, 0)) << type;
  }
  const Array whole = input({2048, 2048}, i32);
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return matmul(whole, whole); })));
}

TEST_P(Budgets, ProductsOfAttentionsLayoutAndOfMixedTypesGoThereAfterACopy) {
  if (!has_gemm()) GTEST_SKIP() << "there is no library for products";
  const Array heads = input({8, 1024, 12, 64}, bf16).permute({0, 2, 1, 3}), half = input({n, n}, f16),
              single = input({n, n});
  const Counts scores = of([&] { return matmul(heads, heads.T()); }), mixed = of([&] { return matmul(half, single); });
  EXPECT_EQ(std::tuple(scores.products, scores.launches), std::tuple(1, 2));
  EXPECT_EQ(std::tuple(mixed.products, mixed.launches), std::tuple(1, 1));
}

TEST_P(Budgets, ADenseLayerIsOneCallOfCublasLt) {
  if (!is_cuda() || !has_gemm()) GTEST_SKIP() << "there is no cuBLASLt";
  const nn::Layer layer = nn::dense(n, n);
  const Tree parameters{{"weight", input({n, n}, bf16)}, {"bias", input({n}, bf16)}};
  const Array x = input({8, 128, n}, bf16);
  const Counts got = of([&] { return nn::apply(layer, x, parameters, {}).y; });
  EXPECT_EQ(std::tuple(got.products, got.launches), std::tuple(1, 0));
}

TEST_P(Budgets, OwnKernelsOfHalvesHaveMatrixInstructions) {
  if (!is_cuda()) GTEST_SKIP() << "Weft's own kernels do not use this GPU's matrix units";
  const auto dumped = [](const std::string& variables) {
    return test::run_command(cat(variables, " WEFT_DEVICE=cuda:0 WEFT_DUMP=asm ", test::program("matrix_kernels")))
        .output;
  };
  const std::string code = dumped("");
  std::map<std::string, int> with_units;
  for (std::size_t at = code.find("---- assembly of \""); at != std::string::npos;) {
    const std::size_t name = code.find('"', at) + 1, next = code.find("---- assembly of \"", name);
    const std::string kernel = code.substr(name, next - name);
    if (kernel.find("wmma.mma.sync") != std::string::npos) {
      ++with_units[kernel.substr(0, kernel.find('"'))];
      EXPECT_THAT(kernel, testing::Not(testing::HasSubstr("__local_depot"))) << "its sums are not in registers";
    }
    at = next;
  }
  EXPECT_THAT(with_units, testing::ElementsAre(std::pair("attention", 1), std::pair("attention's gradient", 2),
                                               std::pair("convolve", 1), std::pair("matmul", 1)));
  EXPECT_THAT(dumped("WEFT_DISABLE=matrix-tiles"),
              testing::AllOf(testing::HasSubstr("attention"), testing::Not(testing::HasSubstr("wmma"))));
}

TEST_P(Budgets, AdamWithClippingTakesSixLaunches) {
  Tree parameters, gradients;
  for (int i = 0; i < 20; ++i) {
    const Shape shape = i % 2 == 0 ? Shape{1024, 512 + 64 * i} : Shape{1024};
    parameters[std::to_string(i)] = input(shape);
    gradients[std::to_string(i)] = input(shape);
  }
  nn::Adam adam(1e-3);
  const auto step = [&] { return (parameters = adam.step(parameters, nn::clip_by_norm(gradients, 1))).at("0"); };
  EXPECT_TRUE(fills_the_gpu_in(6, of(step)));
}

TEST_P(Budgets, APinnedUploadWaitsForNothing) {
  const Array pinned = empty_pinned({100 << 20}, u8, default_device());
  const Counts got = of([&] { return pinned.to(default_device()); });
  EXPECT_EQ(std::tuple(got.waits, got.side_uploads), std::tuple(0, 100 << 20));
}

TEST_P(Budgets, TransformsAreOneLaunchOrOnePlan) {
  const Array rows = input({n, 1024}, c64), cube = input({256, 256, 256});
  const Counts of_rows = of([&] { return fft::fft(rows); }), of_cube = of([&] { return fft::rfftn(cube); });
  EXPECT_EQ(std::tuple(of_rows.submissions, of_rows.waits), std::tuple(1, 0));
  EXPECT_EQ(std::tuple(of_cube.submissions, of_cube.waits), std::tuple(of_cube.transforms > 0 ? 1 : 3, 0));
}

TEST_P(Budgets, AFactorisationWaitsForNothing) {
  const Array a = input({2048, 2048});
  const Counts got = of([&] { return cholesky(a); });
  EXPECT_LE(got.submissions, got.factorisations > 0 ? 6 : 3 * 2048 / 32);  // or three for each panel
  EXPECT_EQ(got.waits, 0);
}

TEST_P(Budgets, ALargeSvdIsOneCallOfTheVendorsLibrary) {
  runtime::DeviceState& state = runtime::state_of(default_device());
  if (const auto lock = state.lock(); state.driver().solvers() == nullptr)
    GTEST_SKIP() << "this stand-in has no library for factorisations";
  const Array a = input({512, 512});
  const Counts got = of([&] { return svd(a).u; });
  EXPECT_EQ(got.factorisations, 1);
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

Counts of_lstm(std::int64_t width, bool with_gradients) {
  const nn::Layer model = nn::recurrence(nn::lstm_cell(width, width));
  Rng rng(1);
  const nn::Setup net = nn::setup(rng, model, f32, cpu()).to(default_device());
  const Array x = empty({64, 100, width}).eval();
  const auto loss = [&](const Tree& p) { return sum(nn::apply(model, x, p, net.state).y); };
  const auto work = [&] {
    if (!with_gradients) return static_cast<void>(loss(net.parameters).eval());
    for (const auto& [name, gradient] : value_and_grad(loss, net.parameters).second) gradient.eval();
  };
  work();
  return test::counts_of(work);
}

TEST_P(Budgets, ASmallRecurrenceRunsAllItsStepsInOneLaunch) {
  const Counts got = of_lstm(64, true);
  EXPECT_LE(got.submissions, 30);
  EXPECT_EQ(got.waits, 0);
}

TEST_P(Budgets, ALargeRecurrenceTakesAProductAndAKernelAStep) {
  if (!has_gemm()) GTEST_SKIP() << "there is no library for products";
  const Counts forward = of_lstm(512, false), both = of_lstm(512, true);
  EXPECT_EQ(forward.products, 1 + 100);
  EXPECT_LE(forward.launches, 10 + 100);
  EXPECT_LE(both.products, 10 + 2 * 100);
  EXPECT_LE(both.launches, 20 + 3 * 100);
  EXPECT_EQ(both.waits, 0);
}

TEST_P(Budgets, AnEnsembleOfStiffTrajectoriesIsOneLaunch) {
  const auto robertson = [](const Values& u, const Values& p, const Value&) {
    const Value made = p[0] * u[0] - p[2] * u[1] * u[2], used = p[1] * u[1] * u[1];
    return Values{-made, made - used, used};
  };
  const ode::Problem problem{robertson, input({3}, f64), input({16384, 3}, f64), 0, 1e11};
  EXPECT_TRUE(fills_the_gpu_in(1, of([&] { return ode::solve(problem, ode::Method::rodas5p).u; })));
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

TEST(IntelSubgroups, ServeShufflesInGroupsOfAnyShape) {
  if (environment("WEFT_STAND_IN_SUBGROUPS").empty())
    GTEST_SKIP() << "the entry opencl_subgroups runs this, on a driver that is made to have them";
  const DeviceScope scope(device("opencl:0"));
  const Kernel kernel("neighbours", [](Ref out) {
    const Value own = global_id(1) * out.extent(1) + global_id(0);
    out(global_id(1), global_id(0)) = shuffle_xor(own, 1);
  });
  for (const Shape& group : {Shape{32, 2}, {4, 3}}) {
    const Array out = zeros({6, 32}, i32);
    EXPECT_THAT(kernel.inspect("opencl:0", {{32, 6}, group}, out).source,
                testing::HasSubstr("intel_sub_group_shuffle"));
    kernel({{32, 6}, group}, out);
    EXPECT_THAT(out, test::IsIdenticalTo(test::counting({6, 32}, i32) ^ 1)) << group;
  }
  EXPECT_THAT(sum(test::counting({2, 500}, i32), 1), test::HasElements(124750, 374750));
}

}  // namespace
}  // namespace weft
