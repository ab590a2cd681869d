// What the CUDA and HIP back ends give to the vendors' libraries, on stand-ins.
#include <map>
#include <weft/nn.hpp>
#include <weft/transforms.hpp>

#include "backends/stand_in.hpp"
#include "fft/direct_sum.hpp"
#include "linalg/libraries.hpp"
#include "runtime/device.hpp"

namespace weft {
namespace {

using test::array_of;
using test::counting;
using test::HasElements;
using test::IsIdenticalTo;
using test::StandIn;

TEST_P(StandIn, GivesTheVendorsLibraryTheProductsThatItTakes) {
  runtime::DeviceState& state = runtime::state_of(default_device());
  if (const auto lock = state.lock(); !state.driver().has_gemm())
    GTEST_SKIP() << "this stand-in has no library for products";
  const Device host = device("reference");
  for (const DType type : {f32, f64, c64, c128, f16, bf16}) {
    const Array a = counting({2, 9, 9}, type), b = counting({2, 9, 12}, type);
    const auto products = [](const Array& x, const Array& y) {
      return std::vector{matmul(x, y), matmul(x.T(), y(all(), all(), slice(2, 9))), matmul(y.T(), x.T()),
                         matmul(x(1), y)};
    };
    reset_stats();
    const std::vector<Array> got = products(a, b);
    EXPECT_EQ(stats().compiles, 0);
    const std::vector<Array> expected = products(a.to(host), b.to(host));
    for (std::size_t i = 0; i < got.size(); ++i) EXPECT_THAT(got[i].to(host), IsIdenticalTo(expected[i])) << type << i;
  }
}

TEST_P(StandIn, HasCublasLtAddTheBiasAndRectify) {
  runtime::DeviceState& state = runtime::state_of(default_device());
  if (const auto lock = state.lock(); !state.driver().has_gemm_epilogue())
    GTEST_SKIP() << "this stand-in has no cuBLASLt";
  const nn::Layer layer = nn::dense(5, 4, nn::relu);
  const auto run = [&](Device on, DType type) {
    const DeviceScope scope(on);
    const Array x = array_of({1, -2, 3, 0, 1, 2, 2, -1, 1, 0, -3, 1, 0, 0, 2}, {3, 5}, type);
    const Tree parameters{{"weight", (counting({4, 5}, type) % 5 - counting({4, 1}, type)).eval()},
                          {"bias", counting({5}, type)(slice(1, none))}};
    const auto loss = [&](const Tree& p) { return sum(square(nn::apply(layer, x, p, {}).y)); };
    const auto [value, gradients] = value_and_grad(loss, parameters);
    return concat({value, gradients.at("weight"), gradients.at("bias")}, none).to(cpu());
  };
  for (const DType type : {f32, f16}) EXPECT_THAT(run(default_device(), type), IsIdenticalTo(run(cpu(), type))) << type;

  const Tree parameters{{"weight", ones({4, 5}).eval()}, {"bias", ones({4}).eval()}};
  const Array x = full({3, 5}, NAN).eval();
  Array y;
  EXPECT_EQ(submissions_of([&] { y = nn::apply(layer, x, parameters, {}).y.eval(); }), 1);
  EXPECT_THAT(y(2, 3), HasElements(NAN));
  inject("plan");
  EXPECT_THAT(nn::apply(layer, ones({7, 5}), parameters, {}).y(6, 3), HasElements(6));
  lift();
  EXPECT_EQ(command("WEFT_STAND_IN_FAULT=drop_nans", "check --only dense " + GetParam()).status, 0);
}

TEST_P(StandIn, GivesTheVendorsLibraryLargeFactorisations) {
  runtime::DeviceState& state = runtime::state_of(default_device());
  if (const auto lock = state.lock(); state.driver().solvers() == nullptr)
    GTEST_SKIP() << "this stand-in has no library for factorisations";
  if (GetParam().ends_with(":1")) GTEST_SKIP() << "the first GPU has the same library";
  const DType type = vendor() == "cuda" ? c64 : f64;  // each type has kernels of its own to compile
  EXPECT_GE(test::counts_of([&] { test::expect_large_spectra(type); }).factorisations, 12);
  EXPECT_EQ(test::counts_of([&] { test::expect_large_factorisations(type); }).factorisations, 5);
}

bool has_fft_library() {
  runtime::DeviceState& state = runtime::state_of(default_device());
  const auto lock = state.lock();
  return std::ranges::any_of(state.driver().versions(), [](const auto& each) {
    return each.second.starts_with("cuFFT") || each.second.starts_with("rocFFT");
  });
}

TEST_P(StandIn, GivesTheVendorsLibraryTheTransformsThatItTakes) {
  if (vendor() == "hip") GTEST_SKIP() << "rocFFT is not given lines as short as these";
  if (!has_fft_library()) GTEST_SKIP() << "this stand-in has no library for transforms";
  reset_stats();
  for (std::int64_t n = 2; n < 80; ++n) {  // more plans than are kept
    const DType real = n % 2 == 0 ? f32 : f64;
    const Array x = test::noise({3, n}, real), z = test::noise({n, 3}, real == f32 ? c64 : c128);
    EXPECT_TRUE(test::is_transform(fft::rfft(x), {"rfft"}, x, n));
    const Array y = fft::fft(z, none, 0);
    EXPECT_TRUE(test::is_transform(y, {"fft"}, z, n, 0));
    fft::ifftn_into(y, y, 0, fft::Norm::forward);
    EXPECT_TRUE(test::is_transform(y, {"ifft"}, fft::fft(z, none, 0), n, 0, fft::Norm::forward));
  }
  EXPECT_EQ(stats().compiles, 0);

  // It scales nothing, takes no real line at an odd place, and may refuse a plan.
  const Array x = test::noise({3001}, c64), odd = test::noise({7}, f32)(slice(1, none));
  EXPECT_TRUE(test::is_transform(fft::ifft(x), {"ifft"}, x, 3001));
  EXPECT_TRUE(test::is_transform(fft::irfft(x), {"irfft"}, x, 6000));
  EXPECT_TRUE(test::is_transform(fft::rfft(odd), {"rfft"}, odd, 6));
  inject("plan");
  EXPECT_TRUE(test::is_transform(fft::fft(x, 5), {"fft"}, x, 5));
}

TEST_P(StandIn, GivesTheVendorsLibrarySeveralAxesInOnePlanAndKeepsTheInput) {
  if (!has_fft_library()) GTEST_SKIP() << "this stand-in has no library for transforms";
  const auto expect_as_on_cpu = [](const Array& x, const std::function<Array(const Array&)>& transform) {
    const Array given = x.to(default_device());
    Array got;
    EXPECT_EQ(test::counts_of([&] { got = transform(given).eval(); }).transforms, 1) << x.shape();
    EXPECT_LT(max(abs(got.to(cpu()) - transform(x))).item<double>(), 1e-3) << x.shape();
    EXPECT_THAT(given.to(cpu()), IsIdenticalTo(x));
  };
  Rng rng(1);
  const auto noise = [&](const Shape& shape, DType type) { return rng.normal(shape, f32, cpu()).astype(type); };
  expect_as_on_cpu(noise({3, 4, 66}, c64), [](const Array& x) { return fft::fftn(x); });
  expect_as_on_cpu(noise({2, 3, 5}, f64), [](const Array& x) { return fft::rfftn(x); });
  expect_as_on_cpu(noise({2, 5, 6}, f32), [](const Array& x) { return fft::rfftn(x, {1, 2}); });
  expect_as_on_cpu(noise({2, 3, 4}, c128), [](const Array& x) { return fft::ifftn(x); });  // and a kernel that scales
  expect_as_on_cpu(noise({4, 6}, c64), [](const Array& x) {
    const Array y = x.copy();
    fft::fftn_into(y, y, {0, 1});
    return y;
  });
}

}  // namespace
}  // namespace weft
