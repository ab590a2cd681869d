// The cpu back end for processors that this machine need not have. LLVM compiles each kernel to machine code, and the
// interpreter runs what it was given, so the schedules for that vector width are checked too.
#include <weft/nn.hpp>
#include <weft/ode.hpp>

#include "backends/backends.hpp"
#include "backends/cpu/compiler.hpp"
#include "backends/host_driver.hpp"
#include "runtime/device.hpp"
#include "support/arrays.hpp"

namespace weft::test {
namespace {

class CrossDriver : public backends::HostDriver, runtime::Compiler {
 public:
  explicit CrossDriver(const std::string& kind) : kind_(backends::cpu_architecture(kind)) {}

  /// Of the kernels since it was last cleared.
  mutable std::string machine_code;

 private:
  std::string name() const override { return "another processor"; }
  Target target() const override { return kind_.target; }
  const Compiler& compiler() const override { return *this; }
  std::unique_ptr<runtime::Program> load(const ir::Kernel& kernel, const std::string&) override {
    return interpret(kernel);
  }
  void launch(const runtime::Program& program, const runtime::Arguments& arguments) override {
    static_cast<const backends::Interpreter&>(program).run(arguments);
  }

  std::string identity() const override { return name(); }
  std::string source(const ir::Kernel& kernel) const override { return kind_.compiler->source(kernel); }
  std::string compile(const ir::Kernel& kernel, const std::string& text) const override {
    machine_code += kind_.compiler->assembly(kernel, text);
    return "";  // so that no cache keeps it
  }

  runtime::Architecture kind_;
};

/// With the machine code of its kernels.
std::pair<Device, std::string&> cross_device(const std::string& kind) {
  static auto* const kept = new std::vector<runtime::DeviceState*>;  // a device is never destroyed
  auto& hardware = *new runtime::Hardware(std::make_unique<CrossDriver>(kind));
  return {detail::Access::device(*kept->emplace_back(new runtime::DeviceState(hardware, "other", {}))),
          static_cast<const CrossDriver&>(*hardware.driver).machine_code};
}

struct Kind {
  std::string name;
  std::string vector_of_floats;  // in assembly
};

class Processors : public testing::TestWithParam<Kind> {};

INSTANTIATE_TEST_SUITE_P(For, Processors,
                         testing::Values(Kind{"neon", ".4s"}, Kind{"x86-64-v3", "%ymm"}, Kind{"x86-64-v4", "%zmm"}),
                         [](const auto& each) { return name_of_spec({each.param.name, 0}); });

TEST_P(Processors, GetVectorCodeForTheBuiltInOperations) {
  if (backends::cpu::llvm() == nullptr) GTEST_SKIP() << backends::cpu::llvm_absence();
  const auto [other, machine_code] = cross_device(GetParam().name);

  const ode::Rhs decay = [](const Values& u, const Values&, const Value&) { return Values{-u[0]}; };
  const std::vector<std::pair<std::string, std::function<Array(const Array&)>>> operations{
      {"functions", [](const Array& x) { return exp(x) * sin(x) + x.T(); }},
      {"halves", [](const Array& x) { return x.astype(f16) * 2 + x.astype(i8); }},
      {"rows", [](const Array& x) { return sum(x, 1); }},
      {"columns", [](const Array& x) { return argmax(x, 0); }},
      {"running sums", [](const Array& x) { return cumulative_sum(x, 1); }},
      {"sort", [](const Array& x) { return sort(x(0)); }},
      {"product", [](const Array& x) { return matmul(x, x); }},
      {"convolution",
       [](const Array& x) {
         return nn::convolve(x(slice(0, 3)).reshape({1, 3, 67}), x(slice(0, 35), slice(0, 9)).reshape({35, 3, 3}));
       }},
      {"depthwise",
       [](const Array& x) { return nn::pool_mean(nn::pool_max(x(newaxis, newaxis), {2}), {3}, {.stride = {1}}); }},
      {"attention",
       [](const Array& x) {
         const auto loss = [](const Array& q) { return sum(square(nn::attention(q, q, q, {.causal = true}))); };
         return value_and_grad(loss, x(all(), slice(0, 19))).second;
       }},
      {"transform", [](const Array& x) { return abs(fft::fft(x(slice(0, 16), slice(0, 32)))); }},
      {"ensemble",
       [&](const Array& x) { return ode::solve({decay, x(all(), slice(0, 1)), {}, 0, 1}, ode::Method::tsit5).u; }}};
  const Array x = Rng(1).uniform({67, 67}, f32, cpu()).eval();
  for (const auto& [name, operation] : operations) {
    SCOPED_TRACE(name);
    machine_code.clear();
    const Array found = operation(x.to(other)).eval();
    EXPECT_NE(machine_code, "");
    if (name == "functions" || name == "product") {
      EXPECT_THAT(machine_code, testing::HasSubstr(GetParam().vector_of_floats));
    }
    EXPECT_THAT(found.to_vector<float>(),
                testing::Pointwise(testing::FloatNear(1e-3F), operation(x).to_vector<float>()));
  }
}

TEST(ProcessorsWithAvx512, ScaleExponentialsInOneInstructionToTheSameBits) {
  if (backends::cpu::llvm() == nullptr) GTEST_SKIP() << backends::cpu::llvm_absence();
  const auto functions = [](const Array& x) { return stack({exp(x), exp2(x), cosh(x), pow(1.9, x), erfc(x / 20)}); };
  const auto [wide, wide_code] = cross_device("x86-64-v4");
  const Device narrow = cross_device("x86-64-v3").first;
  for (const auto& [type, reach] : {std::pair(f32, 160), {f64, 1200}}) {  // past the subnormals and overflow
    const Array ends = asarray<double>({-HUGE_VAL, HUGE_VAL}, cpu()).astype(type);
    const Array x = concat({linspace(-reach, reach, 1001, type, cpu()), ends}), expected = functions(x.to(narrow));
    EXPECT_THAT(functions(x.to(wide)), IsIdenticalTo(expected));
    EXPECT_THAT(wide_code, testing::HasSubstr(type == f32 ? "vscalefps" : "vscalefpd"));
    if (runtime::state_of(cpu()).target.ldexp) {
      EXPECT_THAT(functions(x), IsIdenticalTo(expected));
    }
  }
}

TEST(ProcessorsWithBf16, MultiplyItInPairs) {
  if (backends::cpu::llvm() == nullptr) GTEST_SKIP() << backends::cpu::llvm_absence();
  const Array x = Rng(1).integers(-3, 4, {35, 45}, i8, cpu()).astype(bf16).eval();
  const auto products = [](const Array& a) {
    return concat({widening_matmul(a, a.T()), widening_matmul(a.T(), a)}, none);
  };
  const auto convolutions = [](const Array& a) {
    const auto convolve = [](const std::vector<Array>& in) {
      return std::vector{nn::convolve(in[0], in[1], {.padding = {1}})};
    };
    const auto [y, pullback] = vjp(convolve, {a.reshape({35, 9, 5}), a(slice(0, 9), slice(0, 18)).reshape({9, 9, 2})});
    const std::vector<Array> gradients = pullback({sign(y[0])});
    return concat({y[0], gradients[0], gradients[1]}, none);
  };
  const std::vector<std::function<Array(const Array&)>> operations{products, convolutions};
  for (const auto& [kind, instruction] : {std::pair("x86-64-v4+bf16", "vdpbf16ps"), {"neon+bf16", "bfdot"}}) {
    const auto [other, machine_code] = cross_device(kind);
    for (const auto& operation : operations) {
      machine_code.clear();
      EXPECT_THAT(operation(x.to(other)), IsIdenticalTo(operation(x.to(device("reference")))));
      EXPECT_THAT(machine_code, testing::HasSubstr(instruction));
    }
  }
}

}  // namespace
}  // namespace weft::test
