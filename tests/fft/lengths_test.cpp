// Every kind of transform against its definition, at the lengths and layouts that choose each schedule.
#include <weft/weft.hpp>

#include "fft/direct_sum.hpp"
#include "schedule/choice.hpp"

namespace weft::test {
namespace {

using fft::Norm;

WEFT_SUITE(FftLengths);

struct Job {
  FftKind kind;
  Shape shape;
  int axis;
  DType real = f32;
};

/// The shape's extent along the axis is the transform's length.
void expect_right(const std::vector<Job>& jobs, std::size_t every = 1) {
  for (std::size_t i = 0; i < jobs.size(); i += every) {
    auto [kind, shape, axis, real] = jobs[i];
    const std::int64_t n = shape[static_cast<std::size_t>(axis)];
    shape[static_cast<std::size_t>(axis)] = kind.input_length(n);
    const Array x = noise(shape, kind.input_type(real));
    EXPECT_TRUE(is_transform(kind(x, n, axis), kind, x, n, axis));
  }
}

TEST_P(FftLengths, EveryKindMatchesTheDirectSumUpTo64WithOneKernelForEachPrecision) {
  const std::int64_t compiles = stats().compiles;
  for (const FftKind& kind : fft_kinds()) {
    for (std::int64_t n = kind.shortest(); n <= 64; ++n) {
      const DType real = (n + kind.type) % 4 < 2 ? f64 : f32;
      const auto norm = static_cast<Norm>(n % 3);
      const Array x = noise({n < 8 ? 8 : 1, kind.input_length(n)}, kind.input_type(real));
      ASSERT_TRUE(is_transform(kind(x, n, -1, norm), kind, x, n, -1, norm));
    }
  }
  EXPECT_LE(stats().compiles - compiles, 4);  // Bluestein's filters are transformed in place, which is a variant
}

TEST_P(FftLengths, CompiledKernelsOfTheCpuMatchTheDirectSum) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "it chooses among the CPU's schedules";
  expect_right({{{"fft"}, {700, 2}, 1},
                {{"ifft"}, {3, 515}, 0, f64},
                {{"fft"}, {19, 256}, 1, f64},
                {{"fft"}, {19, 240}, 1, f64},
                {{"ifft"}, {1000, 21}, 0},
                {{"fft"}, {32, 7 * 11}, 1},
                {{"fft"}, {5, 17, 13}, 1, f64},
                {{"ifft"}, {18, 1009}, 1},
                {{"fft"}, {36 * 9, 4}, 0, f64},
                {{"rfft"}, {17, 128}, 1},
                {{"irfft"}, {9, 120}, 1, f64},
                {{"ihfft"}, {45, 33}, 0, f64},
                {{"hfft"}, {45, 33}, 0},
                {{"rfft"}, {1030, 1}, 1},
                {{"irfft"}, {2, 600}, 0},
                {{"dct", 2}, {40, 32}, 1},
                {{"dst", 3}, {27, 40}, 0, f64},
                {{"dct", 4}, {40, 74}, 1, f64},
                {{"dst", 1}, {31, 50}, 0}});
}

TEST_P(FftLengths, VectorsOfAnyWidthMatchTheDirectSum) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "only a CPU has vectors";
  for (const std::int64_t bytes : {16, 64}) {
    const DeviceScope scope(altered([&](Target& target) {
      target.vector_bytes = target.max_subgroup = bytes;
      target.vector_registers = 32;
      target.cache_bytes[1] = (128 << 10) / target.cores;  // so that these lines are prefetched
    }));
    expect_right({{{"fft"}, {37, 256}, 1},
                  {{"fft"}, {37, 240}, 1},
                  {{"ifft"}, {48, 150}, 0, f64},
                  {{"irfft"}, {70, 90}, 1, f64}});
  }
}

TEST_P(FftLengths, LanesAlongALineMatchTheDirectSum) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "it chooses among the CPU's schedules";
  // Whole vectors, ragged stages, a large prime factor, Bluestein's method, one stage, and each step around the stages.
  const std::vector<Job> jobs{{{"fft"}, {256}, 0},        {{"ifft"}, {300, 384}, 1, f64}, {{"fft"}, {2, 3, 100}, 2},
                              {{"ifft"}, {2, 31 * 3}, 1}, {{"fft"}, {3, 37}, 1, f64},     {{"fft"}, {5, 7}, 1},
                              {{"rfft"}, {3, 120}, 1},    {{"irfft"}, {2, 96}, 1, f64},   {{"ihfft"}, {2, 45}, 1, f64},
                              {{"hfft"}, {3, 75}, 1},     {{"dct", 2}, {2, 64}, 1},       {{"dst", 3}, {27}, 0, f64},
                              {{"dct", 4}, {2, 74}, 1},   {{"dst", 1}, {3, 50}, 1}};
  for (const std::int64_t bytes : {16, 32, 64}) {
    const DeviceScope scope(altered([&](Target& target) {
      target.vector_bytes = target.max_subgroup = bytes;
      target.vector_registers = bytes == 32 ? 16 : 32;
    }));
    const std::size_t every = bytes == 64 ? 1 : 3;
    const ops::ForcedSchedule forced(ops::Schedule::fft_along_lines);
    expect_right(jobs, every);
    EXPECT_GE(forced.uses(), jobs.size() / every);
  }
}

TEST_P(FftLengths, CompiledKernelsOfAGpuMatchTheDirectSum) {
  if (GetParam().starts_with("cpu")) GTEST_SKIP() << "it chooses among a GPU's schedules";
  expect_right({{{"fft"}, {131, 256}, 1},
                {{"rfft"}, {60, 555}, 0, f64},
                {{"ifft"}, {2800, 12}, 1},
                {{"irfft"}, {1001, 33}, 1},
                {{"dct", 2}, {3, 38, 300}, 1}},
               GetParam() == "reference" ? 1 : 2);
}

TEST_P(FftLengths, LongLinesMatchTheDirectSum) {
  expect_right({{{"fft"}, {4608}, 0}, {{"irfft"}, {2, 2 * 2003}, 1, f64}, {{"dct", 3}, {2205, 8}, 0, f64}});
  if (GetParam() == "reference") expect_right({{{"rfft"}, {1 << 15}, 0}});
  if (!GetParam().starts_with("cpu")) return;
  expect_right({{{"ifft"}, {3 << 19}, 0},
                {{"rfft"}, {3, 50'000}, 1, f64},
                {{"fft"}, {65'537}, 0, f64},
                {{"hfft"}, {16'384, 70}, 0},
                {{"dst", 4}, {10'001}, 0}});
}

TEST_P(FftLengths, EmulatedDoublesAreAsAccurate) {
  const DeviceScope scope(restricted("no-f64,no-i64"));
  expect_right({{{"fft"}, {2, 60}, 1, f64}, {{"irfft"}, {22, 3}, 0, f64}, {{"dct", 2}, {14}, 0, f64}});
}

TEST_P(FftLengths, SinglePrecisionNeedsNo64BitType) {
  const DeviceScope scope(restricted("no-f64,no-i64,strict"));
  expect_right({{{"rfft"}, {20, 64}, 1}, {{"dst", 2}, {11}, 0}});
  EXPECT_EQ(fft::fftfreq(4).to_vector<float>(), (std::vector{0.0F, 0.25F, -0.5F, -0.25F}));
}

}  // namespace
}  // namespace weft::test
