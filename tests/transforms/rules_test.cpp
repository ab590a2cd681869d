// Each derivative rule, against finite differences.
#include <weft/indexing.hpp>

#include "linalg/on_host.hpp"
#include "transforms/differences.hpp"

namespace weft::test {
namespace {

struct Case {
  std::string name;
  std::function<Array(const Array&, const Array&)> f;
};

#define CASE(...)                                                                                              \
  Case {                                                                                                       \
    #__VA_ARGS__, []([[maybe_unused]] const Array& x, [[maybe_unused]] const Array& y) { return __VA_ARGS__; } \
  }

class Rules : public OnEveryDevice {
 protected:
  void SetUp() override {
    OnEveryDevice::SetUp();
    if (!IsSkipped() && gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  }

  /// The rules are array code, the same on every device. So the interpreter checks all, and the others a sample.
  static void check(const std::vector<Case>& cases, const Array& x, const Array& y, bool twice = false) {
    const std::size_t every = GetParam().starts_with("reference") ? 1 : GetParam().starts_with("cpu") ? 6 : 100;
    for (std::size_t i = 0; i < cases.size(); i += every) {
      const ArrayFunction f = [&](const Arrays& in) { return Arrays{cases[i].f(in[0], in[1])}; };
      EXPECT_TRUE(matches_differences(f, {x, y})) << cases[i].name;
      if (twice && every == 1) {
        EXPECT_TRUE(matches_differences(gradient_of(f), {x, y})) << "twice: " << cases[i].name;
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(On, Rules, testing::ValuesIn(device_specs()), name_of_spec);

std::vector<Case> functions_of_any_number() {
  return {CASE(tanh(x * y)),
          CASE(-x),
          CASE(+x),
          CASE(abs(x - 0.5)),
          CASE(sign(x)),
          CASE(square(x)),
          CASE(1 / x),
          CASE(x + y),
          CASE(x - y),
          CASE(x / y),
          CASE(pow(x, y)),
          CASE(pow(x, 3)),
          CASE(pow(2, x)),
          CASE(real(x)),
          CASE(imag(x)),
          CASE(conj(x)),
          CASE(sqrt(x)),
          CASE(exp(x)),
          CASE(exp2(x)),
          CASE(expm1(x)),
          CASE(log(x)),
          CASE(log2(x)),
          CASE(log10(x)),
          CASE(log1p(x)),
          CASE(sin(x)),
          CASE(cos(x)),
          CASE(tan(x)),
          CASE(asin(x)),
          CASE(acos(x)),
          CASE(atan(x)),
          CASE(sinh(x)),
          CASE(cosh(x)),
          CASE(asinh(x)),
          CASE(acosh(x + 1)),
          CASE(atanh(x)),
          CASE(reciprocal(x)),
          CASE(x * round(y)),
          CASE(maximum(x, y)),
          CASE(minimum(x, y)),
          CASE(where(real(x) > 0.5, x, y * y)),
          CASE(x.copy()),
          CASE(x.astype(c128) * std::complex(1.0, 2.0)),
          CASE(x.astype(f64))};
}

TEST_P(Rules, ElementwiseFunctions) {
  const Array x = strided({2, 3}, 1, f64, 0.1, 0.9), y = strided({3}, 2, f64, 0.1, 0.9);
  check(functions_of_any_number(), x, y, true);
  check({CASE(erf(x)), CASE(erfc(x)), CASE(fma(x, y, x)), CASE(cbrt(x)), CASE(rsqrt(x * x + 1)), CASE(atan2(x, y)),
         CASE(hypot(x, y)), CASE(remainder(-3 * x, y)), CASE(fmod(3 * x, y)), CASE(copysign(x, y - 0.5)),
         CASE(floor_divide(x, y) + floor(x) + ceil(y) + trunc(x)), CASE(logaddexp(x, y)), CASE(logaddexp(x, x)),
         CASE(nextafter(x, y)), CASE(clip(x, 0.3, y)), CASE(x * (x > y)), CASE(x * (4 * y).astype(i32))},
        x, y, true);
}

TEST_P(Rules, ElementwiseFunctionsOfComplexNumbers) {
  check(functions_of_any_number(), strided({2, 3}, 1, c128, 0.1, 0.9), strided({3}, 2, c128, 0.1, 0.9));
  check({CASE(x * y), CASE(pow(x, y)), CASE(abs(x + y)), CASE(x.copy().reinterpret(f64)(all(), slice(0, 3)) * y)},
        strided({2, 3}, 1, c128, 0.1, 0.9), strided({3}, 2), true);
}

TEST_P(Rules, UsersFunctions) {
  const auto newton = [](Value a, Value b) {
    Value root = a;
    for_(0, 4, [&](Value) { root = (root + a / root) / 2; });
    if_(b > 0.5, [&] { root *= b; });
    return root;
  };
  const auto soft_maximum = [](const Value& a, const Value& b) { return log(exp(a) + exp(b)); };
  check({{"map", [&](const Array& x, const Array& y) { return map(newton, x, y); }},
         {"number", [&](const Array& x, const Array&) { return map(newton, x, 0.75); }},
         {"reduce", [&](const Array& x, const Array& y) { return reduce(soft_maximum, x * y, -1e9, {0, 2}); }}},
        strided({3, 2, 5}, 1, f64, 0.1, 0.9), strided({5}, 2, f64, 0.1, 0.9), true);
}

TEST_P(Rules, Views) {
  check(
      {CASE(x(slice(1, none)) * x(slice(none, -1))), CASE(x(1, slice(none, none, -2))), CASE(x.T()),
       CASE(x.permute({2, 0, 1}) * 2), CASE(flip(x, {0, 2}).T() + 1), CASE(x.reshape({4, 6})(2)),
       CASE(x.T().reshape({-1})), CASE(broadcast_to(y, {5, 3, 4})),
       CASE(broadcast_to(x(0, all(), slice(0, 1)), {3, 4}) * y), CASE(squeeze(expand_dims(x, 1), 1)),
       CASE(x(0, 1, 2) * y(3)), CASE(x(slice(0, 0)) + y), CASE(x.read_only()), CASE(x(0) * x(1) + sum(x, 0) + x(0, 0))},
      strided({2, 3, 4}, 1), strided({4}, 2), true);
}

TEST_P(Rules, Reductions) {
  const std::vector<Case> cases{CASE(var(x, {0, 2}, true, 1)),
                                CASE(sum(x)),
                                CASE(sum(x * y, 1)),
                                CASE(sum(x, {})),
                                CASE(mean(x, {0, -1})),
                                CASE(prod(x, 1)),
                                CASE(prod(x, {0, 2}, true)),
                                CASE(prod(x(slice(0, 1)), 0)),
                                CASE(max(x, 2)),
                                CASE(min(x)),
                                CASE(sum(x(slice(0, 0)), 0)),
                                CASE(sum(x, 0, c128)),
                                CASE(cumulative_prod(x, 2)),
                                CASE(cumulative_sum(x, 1)),
                                CASE(cumulative_prod(x(slice(0, 1)), 0)),
                                CASE(cumulative_prod(x * (arange(7, i32) % 3 != 1), -1)),
                                CASE(prod(x * (arange(7, i32) != 1), -1))};
  check(cases, strided({2, 3, 7}, 1), strided({7}, 2), true);
  check(cases, strided({2, 3, 7}, 1, c128), strided({7}, 2));
}

TEST_P(Rules, Products) {
  const std::vector<Case> cases{CASE(matmul(x, y)),
                                CASE(matmul(x(0), y)),
                                CASE(matmul(x, y.copy().T().copy().T())),
                                CASE(matmul(x, x.T())),
                                CASE(matmul(x(0, 0), y)),
                                CASE(matmul(x, y(all(), 0))),
                                CASE(matmul(x(0, 0), y(all(), 1))),
                                CASE(matmul(y.T(), x.T())),
                                CASE(matmul(x(0, 1), x.T())),
                                CASE(matmul(expand_dims(x, 1), x.T())),
                                CASE(matmul(x(all(), all(), slice(0, 0)), y(slice(0, 0)))),
                                CASE(matmul(x(slice(0, 0)), y))};
  check(cases, strided({2, 5, 3}, 1), strided({3, 6}, 2), true);
  check(cases, strided({2, 5, 3}, 1, c128), strided({3, 6}, 2, c128));
  check({cases[0]}, strided({2, 5, 3}, 1), strided({3, 6}, 2, c128));
}

TEST_P(Rules, GathersJoinsAndSorts) {
  static const auto indices = [] { return asarray(std::vector<int>{2, 0, 2, -1}, {2, 2}); };
  check({CASE(take(x, indices(), 1)), CASE(take(y, indices(), 0)), CASE(scatter_add(x.T(), indices()(0), y(0), 0)),
         CASE(scatter_add(x, indices()(1), y, 0)), CASE(concat({x, expand_dims(y, 0), x})),
         CASE(stack({y, x(1), zeros_like(y)}, 1)), CASE(sort(x)), CASE(sort(x, 0)), CASE(sort(x(slice(0, 0)), 0)),
         CASE(take(y, argsort(y), 0) * argmax(y)), CASE(x.to(cpu()).to(y.device()) * y)},
        strided({3, 4}, 1), strided({4}, 2), true);
}

TEST_P(Rules, Writes) {
  const auto filled = [](const Array& x, const Array& y) {
    Array out = zeros({4, 4}, f64);
    out(0) = y;
    for (int t = 1; t < 4; ++t) out(t) = sin(out(t - 1)) * x(t - 1);
    return out;
  };
  const auto overwritten = [](const Array& x, const Array& y) {
    Array a = exp(x);
    const Array before = a * a;
    a(1) = 0.5;
    a *= y;
    a(all(), slice(1, none)) += a(all(), slice(none, -1));
    a(slice(0, 3), slice(0, 3)) = a(all(), slice(0, 3)).T();
    return before + a * a;
  };
  const auto constant_changed = [](const Array& x, const Array& y) {
    Array scale = full({4}, 2, f64).eval(), indices = arange(4, i32);
    const Array scaled = take(x * scale, indices, 1) * y;
    scale += 1;
    indices.assign(0);
    return scaled;
  };
  check({{"filled", filled}, {"overwritten", overwritten}, {"constant", constant_changed}}, strided({3, 4}, 1),
        strided({4}, 2), true);
}

}  // namespace
}  // namespace weft::test
