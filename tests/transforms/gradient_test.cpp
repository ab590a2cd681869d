// What `value_and_grad`, `vjp` and `custom_vjp` promise, beyond the rules of single operations.
#include <thread>

#include "linalg/on_host.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

WEFT_SUITE(Gradients);

/// For what is the same on every device.
class GradientRules : public testing::Test {
  DeviceScope scope_{device("reference")};
};

Array gradient(const std::function<Array(const Array&)>& loss, const Array& x) {
  return value_and_grad([&](const Tree& p) { return loss(p.at("x")); }, {{"x", x}}).second.at("x");
}

Array cubed_by_kernel(const Array& x) {
  static const Kernel cube("cube",
                           [](Ref y, Ref in) { y(global_id()) = in(global_id())*in(global_id())*in(global_id()); });
  const Array y = empty_like(x);
  cube({{x.size()}}, y, x);
  return y;
}

TEST_P(Gradients, ComeUnderTheParametersNamesAndStayOnTheDevice) {
  const Tree parameters{{"w", array_of({1, 2, 3})}, {"b", array_of({4}, Shape{})}, {"unused", array_of({5, 6})}};
  reset_stats();
  const auto [value, gradients] =
      value_and_grad([](const Tree& p) { return sum(square(p.at("w")) * p.at("b")); }, parameters);
  for (const auto& [name, each] : gradients) EXPECT_EQ(each.eval().device(), default_device()) << name;
  EXPECT_EQ(stats().bytes_to_host + stats().bytes_to_device, 0);
  EXPECT_THAT(value, HasElements(56));
  EXPECT_THAT(gradients.at("w"), HasElements(8, 16, 24));
  EXPECT_THAT(gradients.at("b"), HasElements(14));
  EXPECT_THAT(gradients.at("unused"), HasElements(0, 0));
}

TEST_P(Gradients, AKernelGetsOneThroughCustomVjp) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Kernel slope(
      "slope", [](Ref dx, Ref x, Ref g) { dx(global_id()) = 3 * x(global_id()) * x(global_id()) * g(global_id()); });
  const ArrayFunction cube = custom_vjp([](const Arrays& in) { return Arrays{cubed_by_kernel(in[0])}; },
                                        [&](const Arrays& in, const Arrays&, const Arrays& g) {
                                          const Array dx = empty_like(in[0]);
                                          slope({{dx.size()}}, dx, in[0], g[0]);
                                          return Arrays{dx};
                                        });
  EXPECT_THAT(gradient([&](const Array& x) { return sum(cube({2 * x})[0]); }, array_of({1, 2})), HasElements(24, 96));
}

TEST_P(Gradients, TrainingHoldsFlatMemory) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Array x = strided({6, 3, 4}, 1, f32);
  Tree parameters{{"w", strided({4, 4}, 2, f32)}};
  Array state = zeros({3, 4});
  const auto loss = [&](const Tree& p) {
    const auto step = [&](const Arrays& h, const Arrays& in) {
      return ScanResult{{tanh(matmul(h[0], p.at("w")) + in[0])}};
    };
    const Array last = scan(step, {state}, {x}).carry[0];
    return std::pair(sum(square(last)), Tree{{"state", last}});
  };
  const auto peak_of_rounds = [&](int rounds) {
    reset_stats();
    for (int round = 0; round < rounds; ++round) {
      const auto [result, gradients] = value_and_grad(loss, parameters);
      parameters["w"] = parameters.at("w") - 0.01 * gradients.at("w");
      state = result.second.at("state");
    }
    return stats().peak_bytes;
  };
  peak_of_rounds(5);
  const std::int64_t early = peak_of_rounds(10);
  EXPECT_LE(peak_of_rounds(60), early);
}

TEST_F(GradientRules, ReadAnInputWhereItLies) {
  const Array w = ones({128, 128}).eval(), x = ones({128}).eval();
  const auto extra_bytes = [](const std::function<Array()>& call) {
    reset_stats();
    const std::int64_t held = stats().peak_bytes;
    call().eval();
    return stats().peak_bytes - held;
  };
  const auto product = [&](const Array& a) { return matmul(a.T(), x); };
  const std::int64_t bytes = w.size() * itemsize(f32);
  EXPECT_LT(extra_bytes([&] { return vjp(product, w).first; }), bytes / 4);
  const auto of_list = [&](const std::vector<Array>& in) { return std::vector{product(in[0])}; };
  EXPECT_LT(extra_bytes([&] { return jvp(of_list, std::vector{w}, {w}).second[0]; }), bytes / 4);
  EXPECT_LT(extra_bytes([&] { return product(stop_gradient(w)); }), bytes / 4);
}

TEST_F(GradientRules, SeeAnInputAsItWasBeforeAWrite) {
  const Array whole = counting({3, 2}).eval(), w = whole(slice(1, 3)), x = array_of({1, 10});
  const Array frozen = stop_gradient(w), product = matmul(frozen.T(), x);
  const auto [square_of_w, pullback] = vjp([](const Array& a) { return matmul(a, a); }, w);
  whole.assign(0);
  EXPECT_THAT(product, HasElements(42, 53));
  EXPECT_THAT(frozen, HasElements(2, 3, 4, 5));
  EXPECT_THAT(square_of_w, HasElements(16, 21, 28, 37));
  EXPECT_THAT(pullback(eye(2)), HasElements(4, 8, 6, 10));

  const Array changed = stop_gradient(x), before = matmul(changed, x);
  changed.assign(2);
  EXPECT_THAT(before, HasElements(101));
  EXPECT_THAT(matmul(changed, x), HasElements(22));
}

TEST_F(GradientRules, StopGradientAndCapturedArraysAreConstant) {
  const Array x = array_of({2, 3});
  EXPECT_THAT(gradient([](const Array& a) { return sum(a * stop_gradient(a)); }, x), HasElements(2, 3));
  EXPECT_THAT(gradient([&](const Array& a) { return sum(a * x); }, x), HasElements(2, 3));
  EXPECT_THAT(gradient([](const Array& a) { return sum(a * a(0).item<float>()); }, x), HasElements(2, 2));
  EXPECT_THAT(gradient([](const Array& a) { return sum(a * cubed_by_kernel(stop_gradient(a))); }, x),
              HasElements(8, 27));
}

TEST_F(GradientRules, HoldAtKinksAndInBranchesThatAreNotTaken) {
  const Array x = array_of({0, 4, 4});
  EXPECT_THAT(gradient([](const Array& a) { return max(a); }, x), HasElements(0, 0.5, 0.5));
  EXPECT_THAT(gradient([](const Array& a) { return sum(abs(a)); }, x), HasElements(0, 1, 1));
  EXPECT_THAT(gradient([](const Array& a) { return sum(where(a > 0, sqrt(a), 0)); }, x), HasElements(0, 0.25, 0.25));
  EXPECT_THAT(gradient([](const Array& a) { return sum(where(a > 0, log(a), 0)); }, x), HasElements(0, 0.25, 0.25));
  EXPECT_THAT(gradient([](const Array& a) { return sum(where(a > 0, 16 / a, 0)) * -1; }, x), HasElements(0, 1, 1));
}

TEST_F(GradientRules, ACotangentOfZeroStillHasASecondDerivative) {
  for (const DType type : {f32, c64}) {
    const auto loss = [&](const Array& a) { return sum(square(real(a.astype(type) * 3))); };
    EXPECT_THAT(gradient([&](const Array& a) { return sum(gradient(loss, a)); }, array_of({0, 1})),
                HasElements(18, 18));
  }
}

TEST_F(GradientRules, WritesAfterTheForwardPassChangeNothing) {
  Array x = array_of({1, 2}), scale = array_of({3, 5}), matrix = array_of({1, 2, 3, 4}, {2, 2});
  const auto f = [&](const Array& a) {
    const auto step = [&](const Arrays& h, const Arrays&) { return ScanResult{{matmul(h[0], matrix) * scale}}; };
    return max(scan(step, {a * a}, {arange(2)}).carry[0], 0, true);
  };
  auto [y, pullback] = vjp(f, x);
  Array cotangent = ones({1});
  const Array before = pullback(cotangent), kept = before.copy();
  for (Array* each : {&x, &scale, &matrix, &y}) *each *= -2;
  EXPECT_THAT(pullback(cotangent), IsIdenticalTo(kept));
  cotangent *= 3;
  EXPECT_THAT(before, HasElements(460, 1960));
}

TEST_F(GradientRules, WhatCannotBeDifferentiatedIsRefused) {
  const Array x = array_of({1, 2});
  const auto of = [&](const std::function<Array(const Array&)>& loss) { return [=] { gradient(loss, x); }; };
  EXPECT_THAT(of([](const Array& a) { return sum(cubed_by_kernel(a)); }), ThrowsWith<ValueError>("cube", "custom_vjp"));
  EXPECT_THAT(of([](const Array& a) { return a.assign(0), sum(a); }), ThrowsWith<ValueError>("read-only"));
  EXPECT_THAT(of([](const Array& a) { return sum(a.copy().reinterpret(f16)); }), ThrowsWith<TypeError>("reinterpret"));
  const auto through_host = [](const Array& a) {
    const Array y = a * 2;
    {
      const HostAccess<float> elements(y);
      elements.span()[0] = 1;
    }
    return sum(y);
  };
  EXPECT_THAT(of(through_host), ThrowsWith<ValueError>("HostAccess"));
  EXPECT_THAT(of([](const Array& a) { return a; }), ThrowsWith<ShapeError>("[2]", "one element"));
  EXPECT_THAT(of([](const Array& a) { return argmax(a); }), ThrowsWith<TypeError>("i64"));
  EXPECT_THAT([] { gradient({}, Array()); }, ThrowsWith<ValueError>("\"x\""));
  const auto pullback = vjp([](const Array& a) { return a * 2; }, x).second;
  EXPECT_THAT([&] { pullback(ones({3})); }, ThrowsWith<ShapeError>("[3]", "[2]"));
  EXPECT_THAT(pullback(x), HasElements(2, 4));
}

TEST_F(GradientRules, CodeThatNoneCanFollowMayRefuseOne) {
  const auto sent = [](const Array& a) { return check_no_gradient(a, "send"), a.copy(); };
  const auto scanned = [&](const Array& a) {
    const auto step = [&](const Arrays& c, const Arrays& x) { return ScanResult{{sent(c[0]) + x[0]}}; };
    return scan(step, {zeros({})}, {a}).carry[0];
  };
  const Array x = array_of({1, 2});
  EXPECT_THAT(scanned(x), HasElements(3));
  EXPECT_THAT([&] { gradient(scanned, x); }, ThrowsWith<ValueError>("send", "no gradient"));
  EXPECT_THAT(gradient([&](const Array& a) { return sum(a * sent(stop_gradient(a))); }, x), HasElements(1, 2));
}

TEST_F(GradientRules, CustomVjpChecksWhatItIsGiven) {
  const Array x = array_of({1, 2});
  const auto with = [&](const Arrays& gradients) {
    return [=] {
      const ArrayFunction f = custom_vjp([](const Arrays& in) { return in; },
                                         [=](const Arrays&, const Arrays&, const Arrays&) { return gradients; });
      return gradient([&](const Array& a) { return sum(f({a})[0]); }, x);
    };
  };
  EXPECT_THAT(with({Array()})(), HasElements(0, 0));
  EXPECT_THAT(with({}), ThrowsWith<ValueError>("1 inputs", "0 gradients"));
  EXPECT_THAT(with({ones({3})}), ThrowsWith<ShapeError>("input 0", "[3]"));
  const auto captures = [](const Array& a) {
    const auto back = [](const Arrays&, const Arrays&, const Arrays& g) { return g; };
    return sum(custom_vjp([&](const Arrays& in) { return Arrays{in[0] * a}; }, back)({a * 2})[0]);
  };
  EXPECT_THAT([&] { gradient(captures, x); }, ThrowsWith<ValueError>("captures"));
}

TEST_F(GradientRules, ThreadsShareParameters) {
  const Array x = array_of({1, 2, 3});
  Arrays found(4);
  std::vector<std::thread> threads;
  threads.reserve(found.size());
  for (Array& each : found) {
    threads.emplace_back([&] {
      const auto step = [](const Arrays& c, const Arrays& in) { return ScanResult{{c[0] * in[0]}}; };
      for (int round = 0; round < 20; ++round)
        each = gradient([&](const Array& a) { return scan(step, {ones_like(a(0))}, {a}).carry[0]; }, x);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(found, testing::Each(HasElements(6, 3, 2)));
}

}  // namespace
}  // namespace weft::test
