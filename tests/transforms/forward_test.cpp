// jvp over arrays, jacobian, hessian and checkpoint.
#include "support/quick_devices.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

Arrays doubled_by_kernel(const Arrays& in) {
  const Array out = empty_like(in[0]);
  Kernel("twice", [](const Ref& y, const Ref& x) { y(global_id()) = 2 * x(global_id()); })({{out.size()}}, out, in[0]);
  return {out};
}

WEFT_QUICK_SUITE(Forward);

TEST_P(Forward, FollowsBranchesOnTheHostAndHoldsCapturesConstant) {
  const Array x = array_of({3});
  const auto f = [&](const Arrays& in) {
    return Arrays{in[0].item<float>() > 0 ? in[0] * x : -in[0], x, in[0] > 0, in[1] * 2};
  };
  const auto [values, slopes] = jvp(f, Arrays{x, x}, {array_of({2}), Array()});
  EXPECT_THAT(values[0], HasElements(9));
  EXPECT_THAT(concat(slopes), HasElements(6, 0, 0, 0));
}

TEST_P(Forward, NestsWithoutMixingItsLevels) {
  const auto slope = [](const std::function<Array(const Array&)>& f, const Array& x) {
    return jvp([&](const Arrays& in) { return Arrays{f(in[0])}; }, Arrays{x}, {ones_like(x)}).second[0];
  };
  const auto outer = [&](const Array& x) { return x * slope([&](const Array& y) { return x + y; }, ones({})); };
  EXPECT_THAT(slope(outer, ones({})), HasElements(1));
  EXPECT_THAT(slope([&](const Array& x) { return slope([](const Array& y) { return y * y * y; }, x); }, full({}, 2)),
              HasElements(12));
  EXPECT_THAT(slope([](const Array& x) { return where(x > 0, sqrt(x), 0); }, array_of({-1, 0, 4})),
              HasElements(0, 0, 0.25));
}

TEST_P(Forward, ThrowsOnlyWhereAMissingDerivativeIsNeeded) {
  const Arrays x{counting({2})};
  EXPECT_THAT([&] { jvp(doubled_by_kernel, x, x); }, ThrowsWith<ValueError>("Kernel", "custom_vjp"));
  const auto stopped = [](const Arrays& in) { return Arrays{in[0] * stop_gradient(doubled_by_kernel(in)[0])}; };
  EXPECT_THAT(jvp(stopped, x, x).second[0], HasElements(0, 2));
  EXPECT_THAT([&] { jvp(stopped, x, {}); }, ThrowsWith<ValueError>("0 tangents"));
  EXPECT_THAT([&] { jvp(stopped, x, {ones({3})}); }, ThrowsWith<ShapeError>("tangent 0"));
}

TEST_P(Forward, JacobiansHaveTheSameEntriesInBothModes) {
  const Array a = counting({3, 2}), x = array_of({1, 2}), y = array_of({1, 2, 3});
  int runs = 0;
  EXPECT_THAT(jacobian([&](const Array& u) { return ++runs, matmul(a, u * u); }, x), HasElements(0, 4, 4, 12, 8, 20));
  EXPECT_THAT(jacobian([&](const Array& u) { return ++runs, matmul(u * u, a); }, y), HasElements(0, 8, 24, 2, 12, 30));
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(jacobian([](const Array& u) { return sum(u, 0); }, ones({2, 3, 4})).shape(), (Shape{3, 4, 2, 3, 4}));
  EXPECT_THAT(jacobian([](const Array& u) { return broadcast_to(sqrt(u), {2}); }, zeros({})),
              HasElements(INFINITY, INFINITY));
  const Array turned = jacobian([](const Array& u) { return u * std::complex(0.0, 2.0); }, ones({}));
  EXPECT_EQ(turned.item<std::complex<float>>(), std::complex(0.0F, 2.0F));
  EXPECT_THAT([] { jacobian([](const Array& u) { return u; }, ones({2}, i32)); }, ThrowsWith<TypeError>("jacobian"));
}

TEST_P(Forward, AJacobianPassesThroughAPullbackThatHasNoDerivative) {
  const ArrayFunction twice =
      custom_vjp(doubled_by_kernel, [](const Arrays&, const Arrays&, const Arrays& g) { return doubled_by_kernel(g); });
  EXPECT_THAT(jacobian([&](const Array& u) { return twice({concat({u, u * u})})[0]; }, array_of({3})),
              HasElements(2, 12));
}

TEST_P(Forward, AHessianHasItsClosedForm) {
  const auto f = [](const Array& u) { return u(0) * u(0) * u(1) + prod(u); };
  EXPECT_THAT(hessian(f, array_of({2, 3})), HasElements(6, 5, 5, 0));
  EXPECT_THAT(value_and_grad(f, array_of({2, 3})).second, HasElements(15, 6));
  EXPECT_THAT([] { hessian([](const Array& u) { return u; }, ones({2})); }, ThrowsWith<ShapeError>("one number"));
}

WEFT_QUICK_SUITE(Checkpoint);

TEST_P(Checkpoint, DrawsOnceAndReachesCapturedArrays) {
  int runs = 0;
  Rng rng(5);
  const auto f = [&](const Arrays& in) {
    return checkpoint([&](const Arrays& x) { return ++runs, Arrays{x[0] * in[1](1) * rng.uniform({3})}; })({in[0]});
  };
  const Array draw = Rng(5).uniform({3});
  const Arrays gradients = vjp(f, {ones({3}), array_of({7, 2})}).second({ones({3})});
  EXPECT_THAT(gradients[0], IsIdenticalTo(2 * draw));
  EXPECT_THAT(gradients[1], IsIdenticalTo(stack({zeros({}), sum(draw)})));
  EXPECT_EQ(runs, 1);
}

TEST_P(Checkpoint, WritesOnceAndHasHigherDerivatives) {
  Array calls = zeros({});
  const ArrayFunction f = checkpoint([&](const Arrays& x) {
    calls += 1;
    return Arrays{sin(x[0] * x[0])};
  });
  gradient_of(f)({ones({2})})[0].eval();
  EXPECT_THAT(calls, HasElements(1));
  EXPECT_TRUE(matches_differences(gradient_of(f), {strided({2}, 1)}));
  EXPECT_THAT([] { checkpoint([](const Arrays& x) { return x[0].item<float>(), x; })({ones({})}); },
              ThrowsWith<ValueError>("checkpoint", "host"));
}

TEST_P(Checkpoint, SavesMemoryInsideCompileToo) {
  const Array x = counting({256, 16}) / 4096, w = counting({16, 16}) / 256;
  eval_together({x, w});
  const auto peak = [&](bool recomputes) {
    const ArrayFunction block = [&](Arrays h) {
      for (int layer = 0; layer < 6; ++layer) h[0] = tanh(matmul(h[0], w));
      return h;
    };
    const ArrayFunction f = compile(gradient_of([&](Arrays h) {
      for (int i = 0; i < 6; ++i) h = recomputes ? checkpoint(block)(h) : block(h);
      return h;
    }));
    const std::int64_t held = stats().live_bytes;
    reset_stats();
    f({x});
    return stats().peak_bytes - held;
  };
  EXPECT_LT(peak(true), peak(false) / 2);
}

}  // namespace
}  // namespace weft::test
