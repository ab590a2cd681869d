// An array's bits do not depend on how it was fused, or on when or how often it was computed. Only a device with a
// fused multiply-add, such as `cpu` on most processors, could break all of that.
#include <random>
#include <weft/nn.hpp>

#include "base/text.hpp"
#include "support/arrays.hpp"
#include "support/effort.hpp"

namespace weft::test {
namespace {

using Arrays = std::vector<Array>;

/// Normal numbers that were made on the host.
Array noise(const Shape& shape, DType type, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<double> values(
      static_cast<std::size_t>(std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies())));
  for (double& value : values) value = std::normal_distribution()(random);
  return array_of(values, shape, type);
}

/// A random program of floats. The same seed gives the same one, whichever of its results `evaluates` has computed.
class Program {
 public:
  Program(int seed, std::int64_t most_elements, std::function<bool()> evaluates)
      : random_(static_cast<std::uint32_t>(seed)), evaluates_(std::move(evaluates)) {
    type_ = pick<DType>({f32, f32, f32, f64, f16, c64});
    std::int64_t size = 1;
    for (int axes = pick<int>({1, 2, 2, 3, 3}); axes > 0; --axes) {
      const auto extent = pick<std::int64_t>({2, 3, 5, 7, 8, 13, 31, 32, 40, 64, 100, 130, 257, 600, 2100, 9000});
      shape_.push_back(size * extent <= most_elements ? extent : size * 3 <= most_elements ? 3 : 1);
      size *= shape_.back();
    }
    std::shuffle(shape_.begin(), shape_.end(), random_);
  }

  Arrays run() {
    Array x = operand();
    Arrays results;
    for (int steps = pick<int>({2, 4, 7}); steps > 0; --steps) {
      x = step(x);
      if (pick<int>({0, 1, 2, 3}) == 0) results.push_back(x);
    }
    results.push_back(reduced(x, pick<bool>({false, true})));
    results.push_back(x);
    return results;
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  int axis() { return static_cast<int>(random_() % shape_.size()); }

  Array seen(const Array& x) { return evaluates_() ? x.eval() : x; }

  /// Dense, transposed, reversed, with gaps, or broadcast.
  Array operand() {
    Shape shape = shape_;
    const auto seed = static_cast<std::uint32_t>(random_());
    switch (random_() % 7) {
      case 0:
        if (shape.size() > 1) std::swap(shape[-1], shape[-2]);
        return noise(shape, type_, seed).T();
      case 1:
        return flip(noise(shape, type_, seed), axis());
      case 2:
        shape[-1] += 3;
        return noise(shape, type_, seed)(ellipsis, slice(1, -2));
      case 3:
        shape[axis()] = 1;
        return broadcast_to(noise(shape, type_, seed), shape_);
      default:
        return noise(shape, type_, seed);
    }
  }

  Array reduced(const Array& x, bool keepdims) {
    Axes axes;
    const auto chosen = pick<std::uint32_t>({1, 1, 1, 2, 3, 4, 5, 6, 7, 7});
    for (int i = 0; i < x.ndim(); ++i) {
      if ((chosen >> i & 1) != 0) axes.push_back(-1 - i);
    }
    switch (random_() % 8) {
      case 0:
        return mean(x, axes, keepdims);
      case 1:
        return var(x, axes, keepdims).astype(type_);
      case 2:
        return max(x, axes, keepdims);
      case 3:
        return vector_norm(x, axes, keepdims).astype(type_);
      case 4:
        return prod(seen(1 + x * 1e-3), axes, keepdims);
      default:
        return sum(x, axes, keepdims);
    }
  }

  Array step(const Array& x) {
    const Array a = operand(), b = operand();
    switch (random_() % 13) {
      case 7:
      case 8:
        return seen(roll(x, pick<int>({1, -2}), axis()));
      case 9:
        return seen(x * seen(roll(a, 1, axis())));
      case 0:
        return seen(tanh(seen(x * 0.3)) - a);
      case 1:
      case 2:
        return seen(x - seen(reduced(seen(x * a), true)) * 1e-3);
      case 3:
        return seen(seen(cumulative_sum(seen(seen(x * a) + b), axis())) * 0.01);
      case 4:
        return seen(map([](const Value& p, const Value& q, const Value& r) { return p * q + r; }, x, a, b) +
                    seen(x * a));
      case 5:
        return seen(seen(seen(x.T() * a.T()) + 0.1).T() - b);
      case 6:
        return seen(seen(seen(x.astype(type_ == c64 ? c128 : f64) * a) + b).astype(type_));
      default:
        return seen(seen(x * a) + b);
    }
  }

  std::mt19937 random_;
  std::function<bool()> evaluates_;
  DType type_;
  Shape shape_;
};

WEFT_SUITE(OneValue);

TEST_P(OneValue, RandomProgramsHaveTheSameBitsWhereverTheyAreEvaluated) {
  const bool is_cpu = GetParam().starts_with("cpu");
  const int first = first_seed(1), count = effort() * (is_cpu ? 80 : compiles_slowly() ? 2 : 40);
  for (int seed = first; seed < first + count; ++seed) {
    const std::int64_t most = is_cpu ? 150'000 : 2500;
    std::mt19937 coin(static_cast<std::uint32_t>(seed));
    const Arrays eager = Program(seed, most, [] { return true; }).run();
    const Arrays lazy = Program(seed, most, [] { return false; }).run();
    const Arrays mixed = Program(seed, most, [&] { return coin() % 3 == 0; }).run();
    // The last results come first for one, so that the others are computed a second time.
    for (std::size_t i = 0, back = eager.size() - 1; i < eager.size(); ++i, --back) {
      ASSERT_TRUE(bytes_of(lazy[back]) == bytes_of(eager[back])) << "seed " << seed << ", lazy result " << back;
      ASSERT_TRUE(bytes_of(mixed[i]) == bytes_of(eager[i])) << "seed " << seed << ", mixed result " << i;
    }
  }
}

TEST_P(OneValue, AProductAndASumRoundTwiceAndFmaOnce) {
  const Array a = noise({20000}, f32, 1), b = noise({20000}, f32, 2), c = noise({20000}, f32, 3);
  const std::vector<float> x = a.to_vector<float>(), y = b.to_vector<float>(), z = c.to_vector<float>();
  std::vector<float> twice, once, by_number;
  for (std::size_t i = 0; i < x.size(); ++i) {
    twice.push_back(x[i] * y[i] + z[i]);
    once.push_back(std::fma(x[i], y[i], z[i]));
    by_number.push_back(std::fma(0.1F, y[i], 2.0F));
  }
  ASSERT_NE(once, twice);
  EXPECT_EQ((a * b + c).to_vector<float>(), twice);
  EXPECT_EQ((a(slice(0, 99)) * b(slice(0, 99)) + c(slice(0, 99))).to_vector<float>(),
            std::vector(twice.begin(), twice.begin() + 99));
  EXPECT_EQ(fma(a, b, c).to_vector<float>(), once);
  EXPECT_EQ(fma(0.1, b, 2).to_vector<float>(), by_number);
  const auto step = [](const Arrays& carry, const Arrays& in) { return ScanResult{carry, {in[0] * in[1] + carry[0]}}; };
  EXPECT_EQ(scan(step, {c}, {stack({a, a}), stack({b, b})}).outputs[0](1).to_vector<float>(), twice);
}

TEST_P(OneValue, APendingArrayHoldsItsOwnMaximum) {
  const Array y = noise({200, 50}, f32, 1) * noise({200, 50}, f32, 2) + noise({50}, f32, 3);
  EXPECT_EQ(count_nonzero(any(y == max(y, 0), 0)).item<int>(), 50);
  const Array weights = nn::softmax(noise({8, 9000}, f32, 4) * 1e12);
  EXPECT_THAT(sum(weights, 1), HasElements(std::vector<double>(8, 1)));
}

TEST_P(OneValue, RolledRowsVaryAlongTheirLength) {
  const Array x = counting({4, 64}, i32), rolled = roll(x, 1, 0).eval(), table = 2 * counting({256}, i32);
  EXPECT_THAT(sum(roll(x, 1, 0), 1), HasElements(14304, 2016, 6112, 10208));
  const auto centered = [](const Array& a) { return a - max(a, 1, true); };
  EXPECT_THAT(centered(roll(x, 1, 0)), IsIdenticalTo(centered(rolled)));
  EXPECT_THAT(take(table, roll(x, 1, 0), 0), IsIdenticalTo(2 * rolled));
}

TEST_P(OneValue, ALargeRollIsRightWhereverItsCutFalls) {
  for (const std::int64_t width : {64, 131}) {
    const std::int64_t rows = 8192 / width + 1;
    const Array x = counting({rows, width}, i32).eval();
    for (const std::int64_t shift : {1, 8, 32, 37, 63}) {
      std::vector<std::int32_t> expected;
      expected.reserve(static_cast<std::size_t>(x.size()));
      const auto rolled = [&](std::int64_t column) { return (column + width - shift) % width; };
      for (std::int64_t i = 0; i < rows * width; ++i)
        expected.push_back(static_cast<std::int32_t>(i - i % width + rolled(i % width)));
      const Array model = asarray(expected, {rows, width});
      EXPECT_THAT(roll(x, shift, 1), IsIdenticalTo(model)) << width << ' ' << shift;
      EXPECT_THAT(flip(roll(x, shift, 1), 1) + 0, IsIdenticalTo(flip(model, 1))) << width << ' ' << shift;
    }
  }
}

TEST_P(OneValue, ASumOverMergedAxesFollowsBroadcastOperands) {
  for (const Shape& shape : {Shape{5, 3}, Shape{3, 4, 5}, Shape{900, 3, 4}, Shape{300, 40}}) {
    const Array x = counting(shape, f64), row = counting({shape[-1]}, f64), column = counting({shape[-2], 1}, f64);
    const Array terms = flip(x, -1) * row + column;
    const double found = sum(terms).item<double>();
    const std::vector<double> all = terms.to_vector<double>();
    EXPECT_EQ(found, std::accumulate(all.begin(), all.end(), 0.0)) << shape;
  }
}

}  // namespace
}  // namespace weft::test
