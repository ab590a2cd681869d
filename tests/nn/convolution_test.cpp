// Convolutions and their derivatives against sums on the host. The numbers are small and whole, so all is exact.
#include <numeric>
#include <random>

#include "nn/support.hpp"
#include "schedule/choice.hpp"

namespace weft::test {
namespace {

using ops::Schedule;
using Numbers = std::vector<double>;

std::int64_t size_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Numbers whole_numbers(const Shape& shape, int seed) {
  std::mt19937 random(seed);
  Numbers numbers(size_of(shape));
  for (double& each : numbers) each = static_cast<int>(random() % 7) - 3;
  return numbers;
}

struct Problem {
  Shape x, w;
  nn::ConvOptions options;
};

/// Goes through every product of the convolution, and adds it to each of the three results.
struct Sums {
  explicit Sums(const Problem& p) : shape{p.x[0], p.w[0]} {
    const std::size_t rank = p.x.size() - 2;
    const nn::ConvOptions& o = p.options;
    for (std::size_t i = 0; i < rank; ++i)
      shape.push_back((p.x[i + 2] + 2 * o.padding[i] - (p.w[i + 2] - 1) * o.dilation[i] - 1) / o.stride[i] + 1);
    x = whole_numbers(p.x, 1), w = whole_numbers(p.w, 2), g = whole_numbers(shape, 3);
    y.resize(g.size()), dx.resize(x.size()), dw.resize(w.size());
    const std::int64_t pixels = size_of({shape.begin() + 2, shape.end()}), taps = size_of({p.w.begin() + 2, p.w.end()});
    const std::int64_t plane = size_of({p.x.begin() + 2, p.x.end()}), inputs = p.w[1], outputs = p.w[0];
    for (std::int64_t pair = 0; pair < pixels * taps; ++pair) {
      std::int64_t place = 0, pixel = pair / taps, tap = pair % taps, step = 1;
      bool is_inside = true;
      for (std::size_t i = rank; i-- > 0; step *= p.x[i + 2], pixel /= shape[i + 2], tap /= p.w[i + 2]) {
        const std::int64_t at = pixel % shape[i + 2] * o.stride[i] + tap % p.w[i + 2] * o.dilation[i] - o.padding[i];
        is_inside = is_inside && at >= 0 && at < p.x[i + 2];
        place += at * step;
      }
      for (std::int64_t line = 0; is_inside && line < shape[0] * outputs * inputs; ++line) {
        const std::int64_t image = line / inputs / outputs, out = line / inputs % outputs;
        const std::int64_t i = (image * p.x[1] + out / (outputs / o.groups) * inputs + line % inputs) * plane + place;
        const std::int64_t j = line % (outputs * inputs) * taps + pair % taps, k = line / inputs * pixels + pair / taps;
        y[k] += x[i] * w[j], dx[i] += g[k] * w[j], dw[j] += g[k] * x[i];
      }
    }
  }

  Shape shape;
  Numbers x, w, g, y, dx, dw;
};

Array reversed_in_memory(const Array& x) {
  Axes order;
  for (int axis = x.ndim(); axis-- > 0;) order.push_back(axis);
  return flip(flip(x).permute(order).copy().eval().permute(order));
}

void check(const Problem& p, DType type = f32, bool as_views = false) {
  SCOPED_TRACE(testing::Message() << p.x << " by " << p.w << ", stride " << p.options.stride << ", padding "
                                  << p.options.padding << ", dilation " << p.options.dilation);
  const Sums sums(p);
  Arrays given{array_of(sums.x, p.x, type), array_of(sums.w, p.w, type), array_of(sums.g, sums.shape, type)};
  if (as_views) std::ranges::transform(given, given.begin(), reversed_in_memory);
  const auto [y, pullback] =
      vjp([&](const Arrays& in) { return Arrays{nn::convolve(in[0], in[1], p.options)}; }, {given[0], given[1]});
  const Arrays gradients = pullback({given[2]});
  EXPECT_THAT(y[0], IsIdenticalTo(array_of(sums.y, sums.shape, type)));
  EXPECT_THAT(gradients[0], IsIdenticalTo(array_of(sums.dx, p.x, type)));
  EXPECT_THAT(gradients[1], IsIdenticalTo(array_of(sums.dw, p.w, type)));
}

Problem random_problem(int seed) {
  std::mt19937 random(seed);
  const auto up_to = [&](int most) { return static_cast<std::int64_t>(random() % most) + 1; };
  const std::int64_t rank = up_to(3), groups = up_to(3), inputs = up_to(3);
  Problem p{{up_to(2), groups * inputs}, {groups * up_to(rank == 1 ? 19 : 4), inputs}, {.groups = groups}};
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    p.w.push_back(up_to(rank == 1 ? 9 : 3));
    p.options.stride.push_back(up_to(rank == 3 ? 2 : 3));
    p.options.dilation.push_back(up_to(2));
    p.options.padding.push_back(up_to(4) - 1);
    const std::int64_t least =
        std::max<std::int64_t>((p.w.back() - 1) * p.options.dilation.back() - 2 * p.options.padding.back(), 0);
    p.x.push_back(least + up_to(axis + 1 < rank ? 3 : 20));
  }
  return p;
}

WEFT_SUITE(Convolutions);

TEST_P(Convolutions, OfManyChannelsAndOfOneInEachGroup) {
  check({{2, 5, 6, 7}, {18, 5, 3, 2}, {{1, 1}, {1, 0}, {1, 2}}});
  check({{2, 3, 5, 11}, {3, 1, 2, 3}, {{1, 2}, {0, 1}, {1, 1}, 3}});
}

TEST_P(Convolutions, PoolTheFirstOfEqualElementsAndAnyNaN) {
  const double nan = std::nan(""), low = -HUGE_VAL;
  const auto pool = [](const Array& x) { return nn::pool_max(x, {3}, {.stride = {2}, .padding = {1}}); };
  const auto [y, pullback] = vjp(pool, array_of({low, low, 2, 2, 1, 0, nan, -1, -3}, {1, 1, 9}));
  EXPECT_THAT(y, HasElements(low, 2, 2, nan, -1));
  EXPECT_THAT(pullback(array_of({1, 2, 4, 8, 16}, {1, 1, 5})), HasElements(1, 0, 2, 4, 0, 0, 8, 16, 0));
}

// A CPU tests for padding once for each packet of a long line. All elements are negative, so a stray 0 would win.
TEST_P(Convolutions, PoolWideImagesUpToTheirPadding) {
  const ops::ForcedSchedule forced(Schedule::long_lines);
  constexpr std::int64_t height = 7, width = 133;
  Numbers pixels = whole_numbers({height, width}, 1);
  for (double& each : pixels) each -= 4;
  for (const auto& [stride, dilation] : {std::pair<std::int64_t, std::int64_t>(2, 1), {1, 2}}) {
    const nn::PoolOptions options{.stride = {stride}, .padding = {1}, .dilation = {dilation}};
    const auto pool = [&](const Array& x) { return nn::pool_max(x, {3, 3}, options); };
    const auto [y, pullback] = vjp(pool, array_of(pixels, {1, 1, height, width}));
    Numbers largest, wins(pixels.size());
    for (std::int64_t window = 0; window < y.size(); ++window) {
      std::int64_t best = -1;
      for (std::int64_t k = 0; k < 9; ++k) {
        const std::int64_t row = window / y.shape()[3] * stride - 1 + k / 3 * dilation,
                           column = window % y.shape()[3] * stride - 1 + k % 3 * dilation;
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        if (best < 0 || pixels[row * width + column] > pixels[best]) best = row * width + column;
      }
      largest.push_back(pixels[best]);
      ++wins[best];
    }
    EXPECT_THAT(y, HasElements(largest)) << stride;
    EXPECT_THAT(pullback(ones_like(y)), HasElements(wins)) << stride;
  }
}

WEFT_QUICK_SUITE(ConvolutionSchedules);

TEST_P(ConvolutionSchedules, AreRightForRandomShapes) {
  int seed = 0;
  for (const Schedule schedule :
       {Schedule::convolution_by_pixels, Schedule::convolution_in_tiles, Schedule::convolution_in_parts}) {
    const ops::ForcedSchedule forced(schedule);
    for (int round = 0; round < 4 * effort(); ++round) check(random_problem(++seed), f32, round % 4 == 3);
    EXPECT_GT(forced.uses(), 0);
  }
}

TEST_P(ConvolutionSchedules, TakeWindowsOfOneElementAsProducts) {
  const ops::ForcedSchedule forced(Schedule::convolution_as_product);
  check({{2, 6, 3, 5}, {4, 3, 1, 1}, {{1, 1}, {0, 0}, {1, 1}, 2}});
  check({{2, 3, 9}, {5, 3, 1}, {{2}, {1}, {1}}});
  EXPECT_GE(forced.uses(), 3);
}

TEST(ConvolutionsOf3By3, AreRightInSquaresOfOutputs) {
  const DeviceScope scope(cpu());
  const ops::ForcedSchedule forced(Schedule::convolution_by_winograd);
  check({{2, 6, 7, 9}, {10, 3, 3, 3}, {{1, 1}, {1, 0}, {1, 1}, 2}});
  check({{1, 70, 4, 3}, {135, 70, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}});
  check({{3, 2, 3, 131}, {19, 2, 3, 3}, {{1, 1}, {0, 2}, {1, 1}}});
  check({{2, 2, 21, 13}, {3, 2, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}});  // blocks that end within a row, and within an image
  EXPECT_GE(forced.uses(), 8);

  const Array x = noise({1, 40, 9, 9}), w = noise({40, 40, 3, 3}, f32, 2), bias = counting({40, 1, 1});
  const auto layer = [&](const Arrays& in) { return Arrays{nn::relu(nn::convolve(in[0], in[1]) + bias)}; };
  EXPECT_THAT(compile(layer)({x, w})[0], IsNear(layer({x.astype(f64), w.astype(f64)})[0], 5e-7));
  x(0, 7, 4, 4) = std::nan("");
  EXPECT_THAT(sum(isnan(nn::convolve(x, w))), HasElements(40 * 9));
}

TEST_P(ConvolutionSchedules, SumOverSeveralStretchesBlocksAndParts) {
  check({{1, 70, 5}, {9, 70, 5}, {{1}, {2}, {1}}});
  check({{3, 1, 3001}, {9, 1, 2}, {{1}, {0}, {1}}});
}

TEST_P(ConvolutionSchedules, TakeEveryKindOfNumber) {
  const Problem p{{2, 2, 9}, {9, 2, 3}, {{2}, {1}, {1}}};
  for (const DType type : {f16, bf16, f64, c64}) check(p, type);
  const Sums sums(p);
  EXPECT_THAT(nn::convolve(array_of(sums.x, p.x, i16), array_of(sums.w, p.w, i8), p.options),
              IsIdenticalTo(array_of(sums.y, sums.shape, i16)));
}

TEST_P(ConvolutionSchedules, TakeInABiasAndAnActivation) {
  for (const auto& [schedule, window] : {std::pair(Schedule::convolution_by_pixels, 3),
                                         {Schedule::convolution_in_tiles, 3},
                                         {Schedule::convolution_as_product, 1}}) {
    const ops::ForcedSchedule forced(schedule);
    const Problem p{{2, 2, 4, 13}, {6, 1, window, window}, {{1, 1}, {0, 0}, {1, 1}, 2}};
    const Sums sums(p);
    const Arrays given{array_of(sums.x, p.x), array_of(sums.w, p.w), counting({6, 1, 1}), array_of(sums.g, sums.shape)};
    Numbers expected = sums.y;
    for (std::size_t i = 0; i < expected.size(); ++i)
      expected[i] = std::max(expected[i] + static_cast<double>(i * 12 / expected.size() % 6) + sums.g[i], 0.0);
    const ArrayFunction fused = compile(
        [&](const Arrays& in) { return Arrays{nn::relu(nn::convolve(in[0], in[1], p.options) + in[2] + in[3])}; });
    reset_stats();
    EXPECT_THAT(fused(given)[0], HasElements(expected));
    EXPECT_EQ(stats().launches, 1);
  }
}

TEST_P(ConvolutionSchedules, FinishEachPixelOfGroupsThatEndWithinALine) {
  const ops::ForcedSchedule forced(Schedule::convolution_by_pixels);
  for (const std::int64_t width : {7, 39}) {
    const Problem p{{3, 1, 45, width}, {5, 1, 3, 3}, {{1, 1}, {0, 0}, {1, 1}, 1}};
    const Sums sums(p);
    Numbers expected = sums.y;
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += sums.g[i];
    const ArrayFunction fused =
        compile([&](const Arrays& in) { return Arrays{nn::convolve(in[0], in[1], p.options) + in[2]}; });
    EXPECT_THAT(fused({array_of(sums.x, p.x), array_of(sums.w, p.w), array_of(sums.g, sums.shape)})[0],
                HasElements(expected));
  }
}

TEST(ConvolutionMemory, HoldsNoUnfoldedInput) {
  const DeviceScope scope(cpu());
  const Array x = ones({4, 16, 40, 40}).eval(), w = ones({16, 16, 5, 5}).eval();
  reset_stats();
  const std::int64_t before = stats().live_bytes;
  const auto loss = [](const Tree& p) { return sum(nn::convolve(p.at("x"), p.at("w"), {.same = true})); };
  EXPECT_THAT(value_and_grad(loss, {{"x", x}, {"w", w}}).second.at("x")(0, 0, 9, 9), HasElements(400));
  EXPECT_LT(stats().peak_bytes - before, 6 * 4 * x.size());  // unfolded, it would be 25 times as large
}

}  // namespace
}  // namespace weft::test
