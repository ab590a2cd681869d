// In a compiled function, a stack of a few arrays shares a kernel with the elementwise work on it.
#include <random>

#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

/// A seeded random program on stacks of square fields.
class Program {
 public:
  /// `stores_each` makes it the truth, in which nothing is fused.
  Program(int seed, bool stores_each) : random_(static_cast<std::uint32_t>(seed)), stores_each_(stores_each) {}

  Arrays run(Arrays live) && {
    live_ = std::move(live);
    for (Array& each : live_) each = each.copy();
    for (int steps = 0; steps < 9; ++steps) {
      live_.push_back(kept(step()));
      if (live_.size() > 4) live_.erase(live_.begin() + below(3));
    }
    return {live_.back(), whole(), field()};
  }

 private:
  int below(std::size_t count) { return static_cast<int>(random_() % count); }
  Array kept(const Array& x) const { return stores_each_ ? x.eval() : x; }

  Array whole() {
    const Array x = live_[live_.size() - 1 - static_cast<std::size_t>(below(below(live_.size()) + 1U))];
    const int kind = below(10);
    return kind == 0 ? x.T() : kind == 1 ? flip(x, below(3)) : x;
  }

  Array field() {
    const Array x = whole();
    return x(below(static_cast<std::size_t>(x.shape()[0])));
  }

  Array layer(const Array& shared) {
    const Array a = field();
    const int kind = below(6), axis = below(2);
    if (kind == 0) return a;
    if (kind == 1) return broadcast_to(a(0), a.shape());
    if (kind == 2) return kept(roll(a, 1, {axis})) + kept(roll(a, -2, {1})) - shared;
    return kind == 3 ? shared : a * 0.5 + shared;
  }

  Array step() {
    const Array a = whole(), b = whole();
    switch (below(10)) {
      case 0:
        return a - kept(max(a, -1, true));
      case 1:
        return roll(a, 1, {below(3)}) * 0.5;
      case 2:
        return where(a > b, a.astype(f64), 0.25).astype(f32) + field();
      case 3: {
        Array patched = kept(a.copy());
        patched(0) = field();
        return patched;
      }
      case 4:
      case 5:
        return a * 0.5 - b * 0.25;
      default: {
        const Array first = field(), shared = kept(first * field());
        Arrays layers;
        for (std::int64_t i = 0; i < a.shape()[0]; ++i) layers.push_back(kept(layer(shared)));
        return below(3) == 0 ? concat(layers).reshape(a.shape()) : stack(layers);
      }
    }
  }

  std::mt19937 random_;
  bool stores_each_;
  Arrays live_;
};

WEFT_QUICK_SUITE(Stacks);

TEST_P(Stacks, CompilingChangesNoBit) {
  for (int seed = 0; seed < 24 * effort(); ++seed) {
    const std::int64_t layers = 2 + seed % 3, side = seed % 8 == 7 && GetParam() == "cpu" ? 190 : seed % 2 * 32 + 3;
    const Array wave = sin(arange(2 * layers * side * side, f32)).reshape({2, layers, side, side}).eval();
    const Arrays inputs{wave(0), wave(1)};
    const Arrays got = compile([&](const Arrays& in) { return Program(seed, false).run(in); })(inputs);
    const Arrays wanted = Program(seed, true).run(inputs);
    for (std::size_t i = 0; i < got.size(); ++i) ASSERT_THAT(got[i], IsIdenticalTo(wanted[i])) << "seed " << seed;
  }
}

TEST(StacksOnCpu, AStageOfASystemOfPdesIsOneKernel) {
  const auto slope = [](const Array& state) {
    const Array u = state(0), v = state(1), reaction = u * v;
    return stack({roll(u, 1, {0}) + roll(u, -1, {1}) - reaction, roll(v, 1, {1}) + reaction});
  };
  const ArrayFunction step = [&](const Arrays& in) {
    const Array first = slope(in[0]), second = slope(in[0] + 0.5 * first);
    return Arrays{in[0] + 0.25 * (first + second), first};
  };
  const Array state = sin(arange(2 * 40 * 50, f32, device("cpu"))).reshape({2, 40, 50}).eval();
  const ArrayFunction compiled = compile(step);
  EXPECT_EQ(launches_of([&] { compiled({state}); }), 2);
  const Arrays got = compiled({state}), wanted = step({state});
  EXPECT_THAT(got[0], IsIdenticalTo(wanted[0]));
  EXPECT_THAT(got[1], IsIdenticalTo(wanted[1]));
}

TEST(StacksOnCpu, AFewProductsStillTakeInTheirBias) {
  const DeviceScope scope(cpu());
  const Array x = ones({2, 256, 16}).eval(), w = ones({16, 128}).eval();
  const ArrayFunction f = compile([&](const Arrays& in) { return Arrays{matmul(in[0], w) + 1}; });
  const ArrayFunction g = compile([&](const Arrays& in) { return Arrays{matmul(f(in)[0], w.T())}; });
  EXPECT_EQ(launches_of([&] { g({x}); }), 2);
  EXPECT_THAT(g({x})[0], IsIdenticalTo(full({2, 256, 16}, 17.0 * 128, f32)));
}

// Such kernels differ only in the strides and offsets that are compiled into them.
TEST(StencilsOnCpu, EachPlanHasItsOwnLayouts) {
  const DeviceScope scope(cpu());
  for (const auto& [width, reach] : {std::pair(70, 1), {71, 1}, {71, 2}}) {
    const auto smooth = [reach = reach](const Arrays& in) {
      const Array &a = in[0], inner = a(slice(reach, -reach));
      return Arrays{a(slice(0, -2 * reach)) + a(slice(2 * reach, none)) - inner * roll(inner, reach, {1})};
    };
    const Array x = sin(arange(40 * width, f32)).reshape({40, width}).eval();
    EXPECT_THAT(compile(ArrayFunction(smooth))({x})[0], IsIdenticalTo(smooth({x})[0])) << width << ' ' << reach;
  }
}

}  // namespace
}  // namespace weft::test
