// The real functions against the host's long double ones.
#include <iostream>
#include <numeric>
#include <weft/control.hpp>

#include "passes/passes.hpp"
#include "runtime/device.hpp"
#include "support/devices.hpp"
#include "support/lanes.hpp"
#include "support/ulps.hpp"
#include "trace/trace.hpp"

namespace weft::test {
namespace {

struct Function {
  std::string_view name;
  Value (*traced)(const Value&, const Value&);
  long double (*truth)(long double, long double);
  bool binary;
};

#define UNARY(f)                                                                                                       \
  Function {                                                                                                           \
    #f, [](const Value& x, const Value&) { return f(x); }, [](long double x, long double) { return std::f(x); }, false \
  }
#define BINARY(f)                                                          \
  Function {                                                               \
    #f, f, [](long double x, long double y) { return std::f(x, y); }, true \
  }
const std::array functions{UNARY(exp),    UNARY(exp2), UNARY(expm1), UNARY(log),  UNARY(log2),  UNARY(log10),
                           UNARY(log1p),  UNARY(sin),  UNARY(cos),   UNARY(tan),  UNARY(asin),  UNARY(acos),
                           UNARY(atan),   UNARY(sinh), UNARY(cosh),  UNARY(tanh), UNARY(asinh), UNARY(acosh),
                           UNARY(atanh),  UNARY(cbrt), UNARY(erf),   UNARY(erfc), BINARY(pow),  BINARY(atan2),
                           BINARY(hypot), BINARY(fmod)};
#undef UNARY
#undef BINARY

/// Calls of any of the functions, which one kernel makes.
template <class T>
struct Cases {
  std::vector<int> which;
  std::vector<T> x, y;
  std::vector<bool> exact;

  void add(std::string_view name, long double first, long double second = 0, bool is_exact = false) {
    which.push_back(static_cast<int>(std::ranges::find(functions, name, &Function::name) - functions.begin()));
    x.push_back(static_cast<T>(first));
    y.push_back(static_cast<T>(second));
    exact.push_back(is_exact || name == "fmod");
  }

  std::vector<T> run() const {
    const auto chosen = [](const Values& in) {
      Value result = in[1];
      for (std::size_t k = 0; k < functions.size(); ++k)
        if_(in[0] == k, [&] { result = functions[k].traced(in[1], in[2]); });
      return result;
    };
    return lanes<T>(chosen, which, x, y);
  }
};

/// Results that the type can hold, and that people count on getting.
template <class T>
void add_exact_cases(Cases<T>& cases) {
  for (const char* name : {"exp", "cos", "cosh", "erfc"}) cases.add(name, 0, 0, true);
  for (const char* name : {"log", "acos", "acosh"}) cases.add(name, 1, 0, true);
  for (const char* name : {"tanh", "erf"}) cases.add(name, std::numeric_limits<T>::infinity(), 0, true);
  for (int n = -149; n < 128; ++n) cases.add("exp2", n, 0, true);
  for (int n = -149; n < 128; ++n) cases.add("log2", std::ldexp(1.0, n), 0, true);
  for (int n = 0; n <= (sizeof(T) == 4 ? 10 : 22); ++n) cases.add("log10", std::pow(10.0L, n), 0, true);
  for (int n = -255; n < 256; ++n) cases.add("cbrt", n * n * n, 0, true);
  for (int base = -40; base <= 40; ++base) {
    cases.add("pow", base * base, 0.5, true);
    for (int n = 0; n < 25 && std::abs(std::pow(base, n)) < 0x1p24; ++n) cases.add("pow", base, n, true);
  }
}

template <class T>
Cases<T> make_cases(int count) {
  using Limits = std::numeric_limits<T>;
  std::mt19937_64 random(1);
  Cases<T> cases;
  for (const Function& function : functions) {
    for (const T x : special_numbers<T>()) {
      for (const T y : function.binary ? special_numbers<T>() : std::vector<T>{0}) cases.add(function.name, x, y);
    }
    for (int i = 0; i < count; ++i) {
      const T x = draw_number<T>(random);
      cases.add(function.name, x, draw_number<T>(random));
    }
  }
  for (int i = 0; i < count; ++i) {  // powers that are spread over the whole range
    const T x = std::abs(draw_number<T>(random));
    const double exponent = std::uniform_real_distribution(-1.1, 1.0)(random) * Limits::max_exponent;
    cases.add("pow", x, exponent / std::log2(x));
  }
  for (const double exponent : {0.5, 3.0, 4.0}) {  // which have code of their own
    for (const T x : special_numbers<T>()) cases.add("pow", x, exponent);
    for (int i = 0; i < count; ++i) {
      const double bits = std::uniform_real_distribution(-1.2, 1.05)(random) * Limits::max_exponent;
      cases.add("pow", (i % 2 == 0 ? 1 : -1) * std::exp2(bits / std::max(exponent, 1.2)), exponent);
    }
  }
  for (int i = 0; i < count; ++i)
    cases.add("erfc", std::uniform_real_distribution(-3.0, sizeof(T) == 4 ? 11.0 : 28.0)(random));
  for (int step = -40; step < 40; ++step) {
    const long double edge = std::log(static_cast<long double>(Limits::max())) + step / 32.0L;
    for (const char* name : {"exp", "expm1", "sinh", "cosh"}) cases.add(name, edge);
  }
  // The numbers of each type that lie nearest a multiple of pi / 2 (Muller, "Elementary Functions").
  const long double hardest = sizeof(T) == 4 ? std::ldexp(16367173.0L, 72) : std::ldexp(6381956970095103.0L, 797);
  for (const char* name : {"sin", "cos", "tan"}) cases.add(name, hardest);
  add_exact_cases(cases);
  return cases;
}

/// The least error where any subnormal among the operands and the result may have become 0.
template <class T>
double ulps_if_flushed(T got, long double (*truth)(long double, long double), T x, T y) {
  const auto flushed = [](auto a) { return std::abs(a) < std::numeric_limits<T>::min() ? a * 0 : a; };
  double least = std::numeric_limits<double>::infinity();
  for (const T first : {x, flushed(x)}) {
    for (const T second : {y, flushed(y)})
      least = std::min({least, ulps(got, truth(first, second)), ulps(got, flushed(truth(first, second)))});
  }
  return least;
}

template <class T>
void expect_within_4_ulps(Device device, int count = 1500) {
  if (std::numeric_limits<long double>::digits <= std::numeric_limits<T>::digits) {
    GTEST_SKIP() << "the host's long double is no wider than the type under test";
  }
  const DeviceScope scope(device);
  const Cases<T> cases = make_cases<T>(draws(count));
  const std::vector<T> got = cases.run();
  std::array<std::pair<double, std::size_t>, functions.size()> worst{};
  for (std::size_t i = 0; i < got.size(); ++i) {
    const auto truth = functions[cases.which[i]].truth;
    double error = ulps(got[i], truth(cases.x[i], cases.y[i]));
    if (sizeof(T) == 4 && runtime::state_of(device).target.flushes_subnormals)
      error = std::min(error, ulps_if_flushed(got[i], truth, cases.x[i], cases.y[i]));
    if (cases.exact[i] && error > 0.1) error = std::numeric_limits<double>::infinity();
    worst[cases.which[i]] = std::max(worst[cases.which[i]], {error, i});
  }
  for (const auto& [error, i] : worst) {
    const std::string_view name = functions[cases.which[i]].name;
    EXPECT_LE(error, 4) << std::hexfloat << name << '(' << cases.x[i] << ", " << cases.y[i] << ") gave " << got[i];
    report_error(name, error);
  }
}

WEFT_SUITE(Math);

/// The reference device has the host's functions. Here it runs Weft's own too.
void own_functions(Target& target, bool fast_fma) {
  target.math = false;
  target.fast_fma = fast_fma;
}

TEST_P(Math, F32IsWithin4Ulps) {
  expect_within_4_ulps<float>(altered([](Target& t) { own_functions(t, true); }));
}
TEST_P(Math, F64IsWithin4Ulps) {
  expect_within_4_ulps<double>(altered([](Target& t) { own_functions(t, true); }));
}

TEST_P(Math, TheBoundHoldsWithoutAQuickFma) {
  const Device unfused = altered([](Target& t) { own_functions(t, false); });
  expect_within_4_ulps<float>(unfused);
  expect_within_4_ulps<double>(unfused);
}

TEST_P(Math, TheBoundHoldsOnEmulatedF64) { expect_within_4_ulps<double>(restricted("no-f64,no-i64"), 100); }

/// The worst error of a unary function over every 17th f32, against the f64 function that the tests above check.
double worst_over_f32(const Function& function) {
  constexpr int items = 1 << 14, stride = 17;
  std::vector<std::uint32_t> starts(items);
  std::iota(starts.begin(), starts.end(), 0);
  const auto sweep = [&](const Values& in) {
    Value worst(0, f64);
    for_(0, (std::int64_t{1} << 32) / stride / items + 1, [&](const Value& round) {
      const Value x = ((round.astype(u32) * items + in[0]) * stride).reinterpret(f32), wide = x.astype(f64);
      const Value got = function.traced(x, x), truth = function.traced(wide, wide);
      const Value binade = (truth.reinterpret(u64) & Bits{0x7FF} << 52).reinterpret(f64);
      const Value error = abs(clip(got.astype(f64), -0x1p128, 0x1p128) - clip(truth, -0x1p128, 0x1p128));
      const Value both_nan = isnan(got) && isnan(truth);
      worst = maximum(worst, where(both_nan, 0, error * 0x1p23 / clip(binade, 0x1p-126, 0x1p127)));
    });
    return where(isnan(worst), std::numeric_limits<double>::infinity(), worst);
  };
  return std::ranges::max(lanes<double>(sweep, starts));
}

/// Takes a minute, so it runs only when asked for.
class DenseF32 : public testing::TestWithParam<Function> {};
INSTANTIATE_TEST_SUITE_P(DISABLED_Sweep, DenseF32,
                         testing::ValuesIn(functions.begin(), std::ranges::find(functions, true, &Function::binary)),
                         [](const auto& each) { return std::string(each.param.name); });

TEST_P(DenseF32, IsWithin4Ulps) {
  const double worst = worst_over_f32(GetParam());
  std::cout << GetParam().name << " " << worst << "\n";
  EXPECT_LE(worst, 4);
}

/// A kernel that applies every function `times` over.
ir::Kernel lowered_chain(DType type, int times) {
  const auto body = [&] {
    const trace::Memory memory = trace::Memory::buffer(0, type);
    Value x = memory.load(0);
    for (int i = 0; i < times; ++i) {
      for (const Function& function : functions) x = function.traced(x, memory.load(1));
    }
    memory.store(0, x);
  };
  return passes::lower(trace::trace_kernel("chain", body).kernel, {}, {}).kernel;
}

TEST(LowerMath, F32NeedsNo64BitType) {
  EXPECT_FALSE(ir::any_inst(lowered_chain(f32, 1), [](const ir::Inst& inst) { return itemsize(inst.type) == 8; }));
}

TEST(LowerMath, ManyUsesShareOneBody) {
  constexpr int times = 100;
  EXPECT_LT(lowered_chain(f64, times).main.size(), 4 * times * functions.size());
}

}  // namespace
}  // namespace weft::test
