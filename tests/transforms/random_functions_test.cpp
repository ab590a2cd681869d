// Seeded random smooth functions of views, writes, look-ups, products and loops, under each transformation.
#include <random>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

/// Every array of it is a square matrix.
class Function {
 public:
  explicit Function(int seed) : random_(static_cast<std::uint32_t>(seed)), order_(std::array{2, 3, 8}[random_() % 3]) {}

  Arrays inputs(int seed) const {
    return {strided({order_, order_}, seed).copy().eval(), strided({order_, order_}, seed + 1).copy().eval()};
  }

  Arrays run(Arrays live) && {
    live_ = std::move(live);
    for (int steps = 0; steps < 8; ++steps) {
      live_.push_back(step());
      if (live_.size() > 4) live_.erase(live_.begin() + below(3));
    }
    return {live_.back(), sum(operand()), operand()};
  }

 private:
  int below(std::size_t count) { return static_cast<int>(random_() % count); }

  Array operand() {
    const Array x = live_[static_cast<std::size_t>(below(live_.size()))];
    const int kind = below(6);
    if (kind == 2) return broadcast_to(x(below(2)), x.shape());
    return kind == 0 ? x.T() : kind == 1 ? flip(x, below(2)) : x;
  }

  Array step() {
    const Array a = operand(), b = operand(), picks = (arange(order_, i32) * 2) % order_;
    const int axis = below(2);
    switch (below(10)) {
      case 0:
        return tanh(matmul(a, b) + b(0));
      case 1:
        return a - mean(a * b, axis, true);
      case 2:
        return sin(cumulative_sum(a, axis));
      case 3:
        return scatter_add(b, picks, take(a, picks, axis), 1 - axis);
      case 4:
        return concat({a(slice(1, none)), b(slice(0, 1))}, 0);
      case 5: {
        Array target = a.copy();
        live_.push_back(target * b);  // which must not see the write
        target(slice(1, none)) += sin(target(slice(0, -1)) * b(0));
        return target;
      }
      case 6: {
        Array target = zeros_like(a);
        target(picks) = b;
        target.assign(target.T() + a);
        return target;
      }
      case 7: {
        const bool fuses = axis == 0;
        const auto step = [&](const Arrays& carry, const Arrays& x) {
          const Array next = tanh(matmul(fuses ? carry[0] : cumulative_sum(carry[0], 0), b) + x[0]);
          return ScanResult{{next}, {next}};
        };
        return scan(step, {a(0)}, {a}).outputs[0];
      }
      case 8:
        return checkpoint([&](const Arrays& x) { return Arrays{sin(x[0]) * b}; })({a})[0];
      default:
        return a * b / (2 + square(a));
    }
  }

  std::mt19937 random_;
  int order_;
  Arrays live_;
};

WEFT_QUICK_SUITE(RandomFunctions);

TEST_P(RandomFunctions, AgreeUnderEveryTransformation) {
  const int first = first_seed(1), count = effort() * (GetParam() == "reference" ? 25 : 3);
  for (int seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("WEFT_TEST_SEED=" + std::to_string(seed));
    const ArrayFunction f = [seed](const Arrays& in) { return Function(seed).run(in); };
    const Arrays x = Function(seed).inputs(1), other = Function(seed).inputs(3);
    ASSERT_TRUE(matches_differences_forward(f, x));
    ASSERT_TRUE(matches_differences(compile(f), x));
    ASSERT_TRUE(matches_a_loop(gradient_of(f), {x, other}, {seed % 3 != 0, seed % 3 != 1}));
    const ArrayFunction compiled = compile(f), compiled_gradient = compile(gradient_of(f));
    for (const Arrays& inputs : {x, other}) {
      const Arrays found = compiled(inputs), expected = f(inputs);
      for (std::size_t i = 0; i < expected.size(); ++i) ASSERT_THAT(found[i], IsIdenticalTo(expected[i]));
      const Arrays gradients = compiled_gradient(inputs), plain = gradient_of(f)(inputs);
      for (std::size_t i = 0; i < plain.size(); ++i) ASSERT_LT(distance(gradients[i], plain[i]), 1e-12);
    }
  }
}

}  // namespace
}  // namespace weft::test
