// Several axes, views, given outputs, memory and errors.
#include <limits>
#include <weft/weft.hpp>

#include "fft/direct_sum.hpp"
#include "support/arrays.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

using fft::Norm;

WEFT_SUITE(Fft);

/// For what is settled above the back ends, and so is checked as well on `reference`.
#define SKIP_WHERE_KERNELS_COMPILE_SLOWLY() \
  if (GetParam().starts_with("opencl")) GTEST_SKIP() << "its many small kernels compile slowly here"

TEST_P(Fft, GivesThePublishedValues) {
  const Array x = array_of({4, 3, 5, 10}, f64);
  EXPECT_THAT(fft::fft(x).reinterpret(f64), HasElements(22, 0, -1, 7, -4, 0, -1, -7));
  EXPECT_TRUE(is_close(fft::dct(x, 1), array_of({30, -8, 6, -2}, f64)));
  EXPECT_TRUE(is_close(fft::idct(array_of({30, -8, 6, -2}, f64), 1), x));
}

TEST_P(Fft, SeveralAxesAreEachInTurn) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  const Array x = noise({3, 4, 5}, f64);
  EXPECT_TRUE(is_close(fft::fftn(x), fft::fft(fft::fft(fft::fft(x, none, 0), none, 1))));
  EXPECT_TRUE(is_close(fft::ifftn(x, {2, 0}, Norm::ortho),
                       fft::ifft(fft::ifft(x, none, 0, Norm::ortho), none, 2, Norm::ortho)));
  const Array half = fft::rfftn(x, {2, 1});
  EXPECT_TRUE(is_close(half, fft::fft(fft::rfft(x, none, 1))));
  EXPECT_TRUE(is_close(fft::irfftn(half, {2, 1}), x));
  EXPECT_TRUE(is_close(fft::irfftn(fft::rfftn(x), {3, 4, 5}, {0, 1, 2}), x));
  EXPECT_TRUE(is_close(fft::dstn(x, 3, {0, -1}), fft::dst(fft::dst(x, 3, none, 0), 3)));
  EXPECT_TRUE(is_close(fft::idctn(fft::dctn(x)), x));
  EXPECT_TRUE(is_close(fft::dctn(x(0), 2, Norm::ortho),
                       fft::dct(fft::dct(x(0), 2, none, 0, Norm::ortho), 2, none, 1, Norm::ortho)));
  EXPECT_TRUE(is_close(fft::fftn(x, {}), x.astype(c128)));
}

TEST_P(Fft, SizesCutAndPad) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  const Array x = noise({6, 5}, c128);
  for (const std::int64_t n : {3, 12}) {
    EXPECT_TRUE(is_transform(fft::fft(x, n, 0), {"fft"}, x, n, 0));
    EXPECT_TRUE(is_transform(fft::irfft(x, n), {"irfft"}, x, n));
  }
  EXPECT_TRUE(is_close(fft::irfftn(x, {8, -1}, {0, 1}), fft::irfft(fft::ifft(x, 8, 0))));
  EXPECT_THAT(fft::dct(zeros({0}), 2, 2), HasElements(0, 0));
}

TEST_P(Fft, OtherTypesBecomeSinglePrecision) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  EXPECT_EQ(fft::rfft(counting({4}, i64)).dtype(), c64);
  EXPECT_EQ(fft::dct(counting({4}, f16)).dtype(), f32);
  EXPECT_EQ(fft::irfft(counting({4}, f64)).dtype(), f64);
}

TEST_P(Fft, CosineTransformsTakeComplexNumbers) {
  const Array x = noise({5, 6}, c64);
  for (const int axis : {0, 1}) EXPECT_TRUE(is_transform(fft::dct(x, 2, none, axis), {"dct", 2}, x, 5 + axis, axis));
}

TEST_P(Fft, TheImaginaryPartsOfRealFrequenciesAreIgnored) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT(fft::irfft(array_of({4, nan, 0, 0, 4, nan}).reinterpret(c64)), HasElements(2, 0, 2, 0));
  EXPECT_THAT(fft::hfft(array_of({1, nan, 0, 0}).reinterpret(c64), 3), HasElements(1, 1, 1));
}

TEST_P(Fft, ReadsAndWritesAnyView) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  for (const std::int64_t lines : {3, 70}) {
    if (lines > 3 && GetParam() != "cpu") continue;
    const Array source = noise({2 * lines, 31}, c64), whole = zeros({32, lines + 2}, c64);
    const Array out = whole(slice(none, none, -2), slice(1, -1)).T();
    for (const Array& x : {source(slice(none, none, -2), slice(none, none, 2)), source(slice(0, lines), slice(3, 19)),
                           broadcast_to(source(0, slice(0, 16)), {lines, 16})}) {
      fft::ifftn_into(out, x, 1);
      EXPECT_TRUE(is_transform(out, {"ifft"}, x, 16));
    }
    EXPECT_FALSE(any(whole(slice(none, none, 2)) != 0).item<bool>() || any(whole(all(), 0) != 0).item<bool>());
  }
}

TEST_P(Fft, ReadsAnOverlappingInputFirst) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  const Array start = noise({7, 6}, c64);
  const auto expect_safe = [&](const std::function<Array(const Array&)>& target) {
    const Array memory = start.copy(), x = memory(slice(0, 6)), pending = x * 1;
    fft::fftn_into(target(memory), x, {0, 1});
    EXPECT_TRUE(is_close(target(memory), fft::fftn(start(slice(0, 6)))));
    EXPECT_THAT(pending, IsIdenticalTo(start(slice(0, 6))));
  };
  expect_safe([](const Array& memory) { return memory(slice(0, 6)); });
  expect_safe([](const Array& memory) { return memory(slice(1, 7)); });
  expect_safe([](const Array& memory) { return memory(slice(0, 6)).T(); });
}

/// There and back in one buffer, which after the first time allocates nothing.
void expect_real_transforms_in_place(const Shape& shape) {
  const std::int64_t n = shape[2];
  const Array start = noise(shape, f64), wanted = fft::fft(fft::fft(fft::rfft(start), none, 1), none, 0);
  const Array spectrum = empty_like(wanted), signal = spectrum.reinterpret(f64)(all(), all(), slice(0, n));
  signal.assign(start);
  fft::rfftn_into(spectrum, signal, {0, 1, 2});
  EXPECT_TRUE(is_close(spectrum, wanted));
  fft::irfftn_into(signal, spectrum, {0, 1, 2}, Norm::backward, spectrum);
  reset_stats();
  fft::rfftn_into(spectrum, signal, {0, 1, 2});
  fft::irfftn_into(signal, spectrum, {0, 1, 2}, Norm::backward, spectrum);
  EXPECT_EQ(stats().peak_bytes, stats().live_bytes);
  EXPECT_EQ(stats().bytes_to_device, 0);
  EXPECT_TRUE(is_close(signal, start));
}

TEST_P(Fft, RealTransformsWorkInPlaceAndAllocateNothing) {
  expect_real_transforms_in_place({3, 4, 11});
  expect_real_transforms_in_place({1, 2, 2400});
}

TEST_P(Fft, AnArrayLargerThanTheCacheGoesBySlabs) {
  if (GetParam() != "cpu") GTEST_SKIP() << "only a CPU works by slabs";
  const DeviceScope scope(altered([](Target& target) { target.cache_bytes[1] = (64 << 10) / target.cores; }));
  expect_real_transforms_in_place({15, 16, 80});
  const Array x = noise({7, 8, 16, 16}, c64);
  EXPECT_TRUE(is_close(fft::ifftn(x, {1, 2, 3}), fft::ifft(fft::ifft(fft::ifft(x), none, 2), none, 1)));
}

TEST_P(Fft, AnInverseLeavesItsInputUnlessThatIsTheWorkspace) {
  const Array x = noise({4, 3}, c64), before = x.copy().eval(), out = empty({4, 5}), workspace = empty_like(x);
  fft::irfftn_into(out, x, {0, 1}, Norm::forward, workspace);
  EXPECT_TRUE(is_close(out, fft::irfftn(x, {4, 5}, {0, 1}, Norm::forward)));
  EXPECT_THAT(x, IsIdenticalTo(before));
}

TEST_P(Fft, PlansStayWithinTheirBound) {
  constexpr std::int64_t memory = 1 << 20;
  const DeviceScope scope(restricted("memory=" + std::to_string(memory)));
  const Array x = noise({1}, f32);
  const std::int64_t before = stats().live_bytes;
  for (std::int64_t n = 100; n < 140; ++n) fft::dct(broadcast_to(x, {n}));
  EXPECT_LE(stats().live_bytes - before, memory / 16);
}

TEST_P(Fft, EveryKindHasItsDerivative) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  int turn = 0;
  for (const FftKind& kind : fft_kinds()) {
    for (const std::int64_t n : {4, 5, 7}) {
      const auto norm = static_cast<Norm>(turn++ % 4 % 3);
      if (GetParam() != "cpu" && turn % 5 != 0) continue;
      const ArrayFunction f = [&](const Arrays& x) { return Arrays{kind(x[0], n, 0, norm)}; };
      EXPECT_TRUE(matches_differences(f, {strided({5, 2}, 1, kind.input_type(f64))})) << kind << " of " << n;
    }
  }
}

TEST_P(Fft, DerivativesPassThroughSeveralAxesAndGivenArrays) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  const ArrayFunction f = [](const Arrays& x) {
    const Array spectrum = fft::rfftn(x[0]), out = empty_like(x[0]);
    fft::irfftn_into(out, spectrum * fft::ifftn(x[0](all(), slice(0, 3))), {0, 1});
    fft::dctn_into(out, out, 1, {0, 1});
    return Arrays{out};
  };
  EXPECT_TRUE(matches_differences(f, {strided({3, 4}, 1)}));
  if (GetParam() != "cpu") return;
  EXPECT_TRUE(matches_differences(gradient_of(f), {strided({3, 4}, 1)}));
}

TEST_P(Fft, NoLinesGiveNone) {
  EXPECT_EQ(fft::rfft(zeros({0, 6})).shape(), Shape({0, 4}));
  EXPECT_EQ(fft::irfftn(zeros({3, 0, 4}, c64), {0, 2}).shape(), Shape({3, 0, 6}));
}

TEST_P(Fft, FrequenciesAndShifts) {
  SKIP_WHERE_KERNELS_COMPILE_SLOWLY();
  EXPECT_THAT(fft::fftfreq(5, 0.1), HasElements(0, 2, 4, -4, -2));
  EXPECT_THAT(fft::fftfreq(4, 0.25, f64), HasElements(0, 1, -2, -1));
  EXPECT_THAT(fft::rfftfreq(4, 0.25), HasElements(0, 1, 2));
  const Array x = counting({2, 3});
  EXPECT_THAT(fft::fftshift(x), HasElements(5, 3, 4, 2, 0, 1));
  EXPECT_THAT(fft::ifftshift(x, 1), HasElements(1, 2, 0, 4, 5, 3));
}

TEST_P(Fft, BadInputNamesItsCause) {
  const Array x = zeros({2, 4}), z = zeros({2, 4}, c64);
  EXPECT_THAT([&] { fft::fft(x, none, 2); }, ThrowsWith<IndexError>("fft", "2"));
  EXPECT_THAT([&] { fft::fftn(x, {1, -1}); }, ThrowsWith<IndexError>("fftn"));
  EXPECT_THAT([&] { fft::fft(x(0, 0)); }, ThrowsWith<IndexError>("fft"));
  EXPECT_THAT([&] { fft::ifft(x, -1); }, ThrowsWith<ValueError>("ifft", "length", "-1"));
  EXPECT_THAT([&] { fft::fft(zeros({0})); }, ThrowsWith<ValueError>("length", "at least 1"));
  EXPECT_THAT([&] { fft::irfft(z(all(), slice(0, 1))); }, ThrowsWith<ValueError>("irfft", "is 0"));
  EXPECT_THAT([&] { fft::fft(x, std::int64_t{1} << 62); }, ThrowsWith<ShapeError>("fft"));
  EXPECT_THAT([&] { fft::fftn(x, {4}, {0, 1}); }, ThrowsWith<ValueError>("1 sizes for 2 axes"));
  EXPECT_THAT([&] { fft::rfftn(x, {}); }, ThrowsWith<ValueError>("needs an axis"));
  EXPECT_THAT([&] { fft::rfft(z); }, ThrowsWith<TypeError>("rfft", "c64", "real"));
  EXPECT_THAT([&] { fft::dct(x, 5); }, ThrowsWith<ValueError>("type is 5"));
  EXPECT_THAT([&] { fft::dct(x, 1, 1); }, ThrowsWith<ValueError>("at least 2"));
  EXPECT_THAT([&] { fft::rfftn_into(z, x, 1); }, ThrowsWith<ShapeError>("output", "[2, 4]", "[2, 3]"));
  EXPECT_THAT([&] { fft::irfftn_into(x, z, 1); }, ThrowsWith<ShapeError>("input", "[2, 4]", "[2, 3]"));
  EXPECT_THAT([&] { fft::fftn_into(x, z, 1); }, ThrowsWith<TypeError>("output", "f32", "c64"));
  EXPECT_THAT([&] { fft::fftn_into(z.read_only(), z, 1); }, ThrowsWith<ValueError>("read-only"));
  EXPECT_THAT([&] { fft::fftn_into(z.to(restricted("no-f64")), z, 1); }, ThrowsWith<DeviceError>("fftn_into"));
  EXPECT_THAT([&] { fft::fft(Array()); }, ThrowsWith<ValueError>("fft", "holds nothing"));
  EXPECT_THAT([] { fft::fftfreq(0); }, ThrowsWith<ValueError>("fftfreq", "length"));
  EXPECT_THAT([] { fft::rfftfreq(4, 1, i32); }, ThrowsWith<TypeError>("rfftfreq", "i32"));
}

}  // namespace
}  // namespace weft::test
