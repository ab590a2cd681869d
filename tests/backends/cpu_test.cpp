#include <atomic>
#include <weft/weft.hpp>

#include "backends/cpu/compiler.hpp"
#include "backends/cpu/thread_pool.hpp"
#include "support/devices.hpp"

namespace weft::test {
namespace {

TEST(ThreadPool, CoversEachNumberOnceWithMoreThreadsThanCores) {
  backends::cpu::ThreadPool pool(7);
  for (const std::int64_t count : {1, 6, 7, 1000, 100'003}) {
    for (int threads = 1; threads <= 7; threads += 3) {
      std::vector<std::atomic<int>> visits(static_cast<std::size_t>(count));
      pool.run(count, threads, [&](int thread, std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) visits[static_cast<std::size_t>(i)] += thread < threads ? 1 : 100;
      });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count);
    }
  }
}

TEST(Widening, CompilesVectorCodeForEveryKindOfProcessor) {
  if (backends::cpu::llvm() == nullptr) GTEST_SKIP() << backends::cpu::llvm_absence();
  const Kernel kernel("mixed", [](Ref out, Ref x, Ref picks) {
    Value y = exp(x(picks(global_id())).astype(f32));
    while_([&] { return y < 100; }, [&] { y = y * y + 1; });
    atomic_add(out(local_id()), group_reduce(y));
  });
  const Array out = zeros({128}, f32, cpu()), x = zeros({8}, f16, cpu()), picks = zeros({200}, u8, cpu());
  for (const auto& [name, vector] : {std::pair("neon", "<16 x float>"), std::pair("x86-64-v2", "<16 x float>"),
                                     std::pair("x86-64-v3", "<32 x float>"), std::pair("x86-64-v4", "<64 x float>")}) {
    const KernelReport report = kernel.inspect(std::string("cpu:") + name, {{200}, {128}}, out, x, picks);
    EXPECT_THAT(report.source, testing::HasSubstr(vector)) << name;
  }
  EXPECT_THAT([&] { kernel.inspect("cpu:z80", {{200}, {128}}, out, x, picks); },
              ThrowsWith<DeviceError>("z80", "neon"));
}

}  // namespace
}  // namespace weft::test
