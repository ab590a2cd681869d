#include <atomic>
#include <latch>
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

// Workers then arrive late, for a run that has ended or that has fewer threads.
TEST(ThreadPool, ShortRunsInQuickSuccessionStayApart) {
  backends::cpu::ThreadPool pool(4);
  std::array<int, 24> visits{};
  for (int run = 0; run < 20'000; ++run) {
    const int threads = 2 + run % 3;
    const auto visit = [&](int thread, std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) visits[static_cast<std::size_t>(i)] += thread < threads ? 1 : 100;
    };
    pool.run(std::ssize(visits), threads, visit, 1 + run % 4);
    ASSERT_EQ(std::ranges::count(visits, run + 1), std::ssize(visits)) << run;
  }
}

TEST(ThreadPool, WakesAWorkerThatHasFallenAsleep) {
  backends::cpu::ThreadPool pool(2);
  for (int run = 0; run < 200; ++run) {
    std::this_thread::sleep_for(std::chrono::microseconds(2 * run));
    std::latch both(2);  // so the caller cannot do the worker's part
    std::atomic<int> threads = 0;
    pool.run(2, 2, [&](int thread, std::int64_t, std::int64_t) {
      threads |= 1 << thread;
      both.arrive_and_wait();
    });
    ASSERT_EQ(threads, 3);
  }
}

// Results that overflow the last cache are stored past it, in aligned vectors between ragged ends.
TEST(StreamingStores, WriteEachElementAndNoOther) {
  const DeviceScope scope(cpu());
  constexpr std::int32_t size = 6'000'011;
  const Array x = arange(size, i32).eval(), padded = full({size + 10}, -1, i32).eval();
  padded(slice(3, size + 3)).assign(x * 3);
  const auto tripled = padded.to_vector<std::int32_t>();
  const auto totals = cumulative_sum(x & 1, 0, i32).to_vector<std::int32_t>();
  for (std::int32_t i = -3; i < size + 7; ++i) ASSERT_EQ(tripled[i + 3], i >= 0 && i < size ? 3 * i : -1) << i;
  for (std::int32_t i = 0; i < size; ++i) ASSERT_EQ(totals[i], (i + 1) / 2) << i;
}

// Without a gather instruction, the lanes that take no part use a dummy record, which has room for 64 fields.
TEST(Widening, IdleLanesLeaveScatteredRecordsAlone) {
  const DeviceScope scope(cpu());
  constexpr std::int64_t rows = 29, width = 70;
  const Kernel move_fields("move_fields", [](Ref out, Ref in) {
    const Value i = global_id(0), from = i * 7 % rows, to = i * 11 % rows;
    if_(i % 3 != 0, [&] {
      for (const int field : {0, 1, 63, 64, 69}) out(to, field) = in(from, field) + in(from, width - 1 - field);
    });
  });
  const Array in = arange(rows * width, f64).reshape({rows, width}).eval(), out = zeros_like(in);
  move_fields({{rows}}, out, in);
  std::vector<double> wanted(rows * width);
  for (std::int64_t i = 0; i < rows; ++i) {
    for (const int field : {0, 1, 63, 64, 69})
      wanted[i * 11 % rows * width + field] =
          i % 3 != 0 ? static_cast<double>(2 * (i * 7 % rows) * width + width - 1) : 0;
  }
  EXPECT_EQ(out.to_vector<double>(), wanted);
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
