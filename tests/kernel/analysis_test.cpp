// What kernels would cost on a GPU: users' against counts made by hand, and the built-in ones against their limits.
#include <limits>
#include <map>
#include <weft/nn.hpp>

#include "backends/reference/costs.hpp"
#include "base/text.hpp"
#include "runtime/inspect.hpp"
#include "support/arrays.hpp"

namespace weft::test {
namespace {

using Kind = LineCost::Kind;
using Counts = std::pair<std::int64_t, std::int64_t>;

LineCost cost_at(const KernelAnalysis& analysis, int line, Kind kind) {
  const auto found = std::ranges::find_if(analysis.lines, [&](const LineCost& each) {
    return each.line == cat("analysis_test.cpp:", line) && each.kind == kind;
  });
  EXPECT_NE(found, analysis.lines.end()) << "line " << line << " is not in\n" << analysis;
  return found != analysis.lines.end() ? *found : LineCost();
}

Counts sectors(const LineCost& cost) { return {cost.sectors_used, cost.sectors_fetched}; }

TEST(Analysis, CountsTheSectorsOfEachLine) {
  constexpr int first = __LINE__;
  const Kernel turn("turn", [](Ref out, Ref x) {
    const Value element = x(global_id(0), global_id(1));
    out(global_id(1), global_id(0)) = element;
  });
  const Array x = zeros({64, 64}, f32, cpu()), out = ones({64, 64}, f32, cpu());
  const KernelAnalysis nvidia = turn.analyze("cuda:sm_90", {{64, 64}, {64, 2}}, out, x);
  EXPECT_EQ(sectors(cost_at(nvidia, first + 2, Kind::global_load)), Counts(512, 4096));
  EXPECT_EQ(sectors(cost_at(nvidia, first + 3, Kind::global_store)), Counts(512, 512));
  EXPECT_EQ(cost_at(nvidia, first + 3, Kind::global_store).requests, 128);
  EXPECT_DOUBLE_EQ(nvidia.sector_efficiency(), 1024.0 / 4608);
  EXPECT_THAT(cat(nvidia), testing::HasSubstr(cat(':', first + 2, "  global load   uses 512 of 4096 sectors (12%)")));

  const KernelAnalysis amd = turn.analyze("hip:gfx90a", {{64, 64}, {64, 2}}, out, x);
  EXPECT_EQ(sectors(cost_at(amd, first + 2, Kind::global_load)), Counts(256, 4096));
  EXPECT_EQ(turn.analyze("cuda:sm_90", {{64, 64}, {64, 2}}, out, x.T()).sector_efficiency(), 1);
  EXPECT_THAT(min(out), HasElements(1));  // it ran on copies
}

TEST(Analysis, KnowsBroadcastsNeighboursAndOffsets) {
  const auto efficiency = [](const Array& x, const std::function<Value(const Ref&)>& read) {
    const Kernel kernel("read", [=](Ref out, Ref in) { out(global_id()) = read(in); });
    return kernel.analyze("cuda:sm_80", {{32}}, zeros({32}, f32, cpu()), x).sector_efficiency();
  };
  const Array x = zeros({128}, f32, cpu());
  EXPECT_EQ(efficiency(x, [](const Ref& in) -> Value { return in(5); }), 1);
  EXPECT_EQ(efficiency(x, [](const Ref& in) { return in(2 * global_id()) + in(2 * global_id() + 1); }), 1);
  EXPECT_EQ(efficiency(x, [](const Ref& in) -> Value { return in(2 * global_id()); }), 8.0 / 12);
  EXPECT_EQ(efficiency(x(slice(1, none)), [](const Ref& in) -> Value { return in(global_id()); }), 8.0 / 9);
}

TEST(Analysis, CountsBankConflicts) {
  const auto ways = [](std::int64_t stride, DType type, int run = 1) {
    const Kernel kernel("strided", [=](Ref out) {
      const Ref near = local_array({32 * 33}, type);
      for_(local_id(), 32 * 33, 32, [&](const Value& i) { near(i) = 1; });
      barrier();
      Value total = 0;
      for (int k = 0; k < run; ++k) total += near(local_id() * stride + k);
      out(local_id()) = total;
    });
    return kernel.analyze("cuda:sm_90", {{32}, {32}}, zeros({32}, type, cpu())).worst_conflict();
  };
  for (const auto& [stride, expected] : {std::pair(0, 1), {1, 1}, {2, 2}, {8, 8}, {32, 32}, {33, 1}})
    EXPECT_EQ(ways(stride, f32), expected) << stride;
  EXPECT_EQ(ways(1, f64), 1);
  EXPECT_EQ(ways(2, f64), 2);
  EXPECT_EQ(ways(2, f16), 1);
  EXPECT_EQ(ways(4, f32, 4), 1);  // which is one load of 16 bytes
}

TEST(Analysis, CountsDivergenceInBranchesAndLoops) {
  constexpr int first = __LINE__;
  const Kernel kernel("forks", [](Ref x) {
    if_(global_id() % 2 == 0, [&] { x(global_id()) += 1; });
    if_(global_id() < 64, [&] { x(global_id()) += 2; });
    for_(0, global_id() % 4, [&](const Value& k) { x(global_id()) += k; });
  });
  const KernelAnalysis analysis = kernel.analyze("metal:apple7", {{128}, {64}}, zeros({128}, i32, cpu()));
  const auto split = [&](int line) {
    const LineCost cost = cost_at(analysis, first + line, Kind::branch);
    return std::pair(cost.divergent, cost.requests);
  };
  EXPECT_EQ(split(2), Counts(4, 4));
  EXPECT_EQ(split(3), Counts(0, 4));
  EXPECT_EQ(split(4), Counts(12, 16));
}

TEST(Analysis, RunsTheStartOfALargeGridAndRefusesACpu) {
  const Kernel kernel("fill", [](Ref x) { x(global_id()) = 1; });
  const Array x = zeros({1 << 22}, u8, cpu());
  EXPECT_EQ(kernel.analyze("cuda:sm_90", {{1 << 22}}, x).items, 1 << 16);
  EXPECT_THAT([&] { kernel.analyze("cpu", {{1}}, x); }, ThrowsWith<DeviceError>("name a GPU"));
  EXPECT_THAT([&] { kernel.analyze("cuda:sm_90", {{64}}, zeros({3}, u8, cpu())); }, ThrowsWith<IndexError>("fill"));
}

/// The parameter is a target.
class BuiltInKernels : public testing::TestWithParam<std::string> {
 protected:
  /// Each kernel that `work` launches uses that `share` of the sectors that it fetches, and has no worse conflicts.
  void expect_lean(const std::string& what, const std::function<Array()>& work, double share = 0.9,
                   int ways = 2) const {
    const backends::CostCounter counter(state_.target, std::numeric_limits<std::int64_t>::max());
    work().eval();
    const KernelAnalysis all = counter.analysis();
    std::map<std::string, KernelAnalysis> by_kernel;
    for (const LineCost& cost : all.lines) by_kernel[cost.line.substr(0, cost.line.find(" @"))].lines.push_back(cost);
    EXPECT_FALSE(by_kernel.empty()) << what;
    for (const auto& [name, analysis] : by_kernel) {
      EXPECT_GE(analysis.sector_efficiency(), share) << what << '\n' << analysis;
      EXPECT_LE(analysis.worst_conflict(), ways) << what << '\n' << analysis;
    }
  }

  static Array input(const Shape& shape, DType type = f32) {
    return Rng(1).normal(shape, f32, cpu()).astype(type).to(default_device());
  }

  runtime::DeviceState& state_ = runtime::simulated_device(GetParam());
  DeviceScope scope_{detail::Access::device(state_)};
};

INSTANTIATE_TEST_SUITE_P(For, BuiltInKernels, testing::Values("cuda:sm_90", "hip:gfx90a"), name_of_spec);

TEST_P(BuiltInKernels, MapAndReduceLeanly) {
  const Array a = input({256, 256}), row = input({256}), line = input({1 << 16});
  expect_lean("a chain", [&] { return tanh(a * a + row); });
  expect_lean("a transpose", [&] { return a + a.T(); });
  expect_lean("all", [&] { return sum(line); });
  expect_lean("rows", [&] { return sum(a, 1); });
  expect_lean("columns", [&] { return sum(a, 0); });
  expect_lean("softmax", [&] { return nn::softmax(a); });
  expect_lean("a running total", [&] { return cumulative_sum(line, 0); });
  expect_lean("running totals of columns", [&] { return cumulative_sum(a, 0); });
  expect_lean("a norm", [&] { return nn::global_norm({{"a", a}, {"b", line}}); });
}

TEST_P(BuiltInKernels, MultiplyLeanly) {
  for (const DType type : {f32, bf16}) {
    const Array a = input({64, 64}, type), q = input({1, 64, 32}, type);
    // Without matrix units a step takes 16 elements of a row, which for halves is half of a sector of 64 bytes.
    const double share = 16 * itemsize(type) < state_.target.sector_bytes ? 0.75 : 0.9;
    expect_lean(cat("a product of ", type), [&] { return matmul(a, a); }, share);
    expect_lean(cat("a transposed product of ", type), [&] { return matmul(a.T(), a.T()); }, share);
    expect_lean(cat("attention of ", type), [&] {
      return value_and_grad([](const Array& x) { return sum(nn::attention(x, x, x).astype(f32)); }, q).second;
    });
  }
  const Array x = input({1, 16, 18, 18}), weight = input({64, 16, 3, 3});
  expect_lean("a convolution", [&] { return nn::convolve(x, weight); });
}

// Where keys go depends on the keys, so random ones meet in the banks by chance, and leave in short runs.
TEST_P(BuiltInKernels, SortLeanlyButForWhereTheKeysGo) {
  const Array keys = input({1 << 14}), rows = input({16, 1024}), equal = ones({16, 1024}).eval();
  expect_lean("rows of equal keys", [&] { return sort(equal); });
  expect_lean("equal keys", [&] { return sort(equal.reshape({-1})); });
  expect_lean("rows", [&] { return sort(rows); }, 0.9, 8);
  expect_lean("a long line", [&] { return sort(keys); }, 0.6, 8);
}

TEST_P(BuiltInKernels, TransformAndRecurLeanly) {
  for (const std::int64_t n : {64, 256, 1024}) {
    const Array rows = input({(1 << 15) / n, n}, c64), columns = input({n, (1 << 15) / n}, c64);
    expect_lean(cat("transforms of rows of ", n), [&] { return fft::fft(rows); });
    // A long column takes two passes, and the second picks its roots from a table, which stays in the cache.
    const double share = n > 256 && state_.target.sector_bytes > 32 ? 0.85 : 0.9;
    expect_lean(cat("transforms of columns of ", n), [&] { return fft::fft(columns, none, 0); }, share);
  }
  const Array x = input({3, 4, 64}), w = input({64, 64});
  const auto step = [&](const std::vector<Array>& carry, const std::vector<Array>& slice) {
    const Array h = tanh(matmul(carry[0], w) + slice[0]);
    return ScanResult{{h}, {h}};
  };
  expect_lean("a recurrence", [&] { return scan(step, {x(0)}, {x}).outputs[0]; });
}

}  // namespace
}  // namespace weft::test
