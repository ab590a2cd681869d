// Kernels for GPUs that this machine need not have.
#include <cstring>

#include "support/arrays.hpp"

namespace weft {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(AbsentTargets, AreRefusedUnlessTheyNameAnArchitecture) {
  const Kernel kernel("k", [](Ref x) { x(0) = 1; });
  const Array x = empty({1}, f32, cpu());
  for (const char* unit :
       {"cuda:sm_", "cuda:sm_90x", "cuda:gfx90a", "hip:gfx9999", "hip:gfx90a gfx1010", "metal:apple0"}) {
    EXPECT_THAT([&] { kernel.inspect(unit, {{1}}, x); }, test::ThrowsWith<DeviceError>(std::strchr(unit, ':') + 1));
  }
}

TEST(AbsentTargets, HaveTheTypesOfTheirFamily) {
  const Kernel kernel("k", [](Ref x) { x(0) *= 3; });
  const Array x = empty({1}, i64, cpu());
  EXPECT_THAT(kernel.inspect("metal:apple7", {{1}}, x).emulated, testing::IsEmpty());
  EXPECT_THAT(kernel.inspect("metal:mac2", {{1}}, x).emulated, testing::ElementsAre(i64));
  EXPECT_THAT(kernel.inspect("metal:apple7,no-i64", {{1}}, x).emulated, testing::ElementsAre(i64));
}

TEST(AbsentTargets, FuseAProductThatOnlySumsUse) {
  const auto source = [](bool also_stored) {
    return Kernel("k",
                  [=](Ref x) {
                    const Value product = x(0) * x(1), other = x(2);
                    x(0) = other + product;
                    x(1) = other - product;
                    if (also_stored) x(2) = product;
                  })
        .inspect("metal:apple7", {{1}}, empty({3}, f32, cpu()))
        .source;
  };
  EXPECT_THAT(source(false), testing::ContainsRegex("fma.*fma"));
  EXPECT_THAT(source(true), Not(HasSubstr("fma")));
}

TEST(AbsentTargets, ShowTheSpillsOfAKernelWithTooManyValues) {
  const Kernel kernel("crowded", [](Ref x) {
    Values held;
    for (int i = 0; i < 200; ++i) held.push_back(x(global_id() + 1024 * i));
    for_(0, x.extent(0), [&](const Value& /*round*/) {
      for (std::size_t i = 0; i < held.size(); ++i) held[i] = held[i] * held[(i + 1) % held.size()] + 1;
    });
    for (int i = 0; i < 200; ++i) x(global_id() + 1024 * i) = held[static_cast<std::size_t>(i)];
  });
  std::string skipped;
  for (const std::string target : {"cuda:sm_90", "hip:gfx90a"}) {
    const KernelReport report = kernel.inspect(target, {{1024}, {1024}}, empty({200 * 1024}, f32, cpu()));
    if (!report.registers) {
      skipped += " " + target;
      continue;
    }
    EXPECT_LE(*report.registers, 128) << target;
    EXPECT_GT(report.spill_bytes.value_or(0), 0) << target;
  }
  if (!skipped.empty()) GTEST_SKIP() << "no compiler is installed for" << skipped;
}

}  // namespace
}  // namespace weft
