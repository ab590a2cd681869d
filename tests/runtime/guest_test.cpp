// Weft as a guest in a user's process: beside its threads, forks, exits and floating-point modes, and in its memory.
#include <future>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "runtime/launch.hpp"
#include "support/arrays.hpp"
#include "support/build.hpp"
#include "support/effort.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr bool is_sanitized = true;
#elif defined(__has_feature)
constexpr bool is_sanitized = __has_feature(thread_sanitizer) || __has_feature(address_sanitizer);
#else
constexpr bool is_sanitized = false;
#endif

/// Runs one of the programs of tests/programs/guest.cpp.
class Guest : public OnEveryDevice {
 protected:
  void SetUp() override {
    OnEveryDevice::SetUp();
    if (is_sanitized) GTEST_SKIP() << "a sanitizer has its own threads, stacks and heap";
  }

  static std::string run(const std::string& name, const std::string& settings = "WEFT_CACHE_BYTES=0") {
    const Outcome outcome =
        run_command(cat("WEFT_DEVICE=", GetParam(), ' ', settings, ' ', program("guest"), ' ', name));
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Guest, testing::ValuesIn(device_specs()), name_of_spec);

#define ONLY_ON(kind) \
  if (!GetParam().starts_with(kind)) GTEST_SKIP() << "this is a test of " kind

TEST_P(Guest, AChildComputesThoughOtherThreadsWereBusy) {
  ONLY_ON("cpu");
  run("fork");
}

TEST_P(Guest, AChildComputesOrSaysThatTheDriverIsGone) { run("fork_driver"); }

TEST_P(Guest, TheProcessEndsBesideAThreadThatCompiles) { run("exit"); }

TEST_P(Guest, AThreadThatExitJoinsGoesOn) {
  ONLY_ON("cpu");
  run("join");
}

TEST_P(Guest, TheCallersFloatingPointModeChangesNothing) {
  if (GetParam().starts_with("metal") || GetParam().starts_with("reference"))
    GTEST_SKIP() << "the device flushes subnormals, or is too slow";
  run("modes", "");
}

TEST_P(Guest, A64KiBStackIsEnough) {
  ONLY_ON("cpu");
  run("stack");
}

TEST_P(Guest, KernelsTakeBoundedMemory) {
  ONLY_ON("cpu");
  run(cat("kernels ", 1200 * effort()), "WEFT_CACHE_BYTES=0 WEFT_CACHE_KERNELS=20");
}

TEST_P(Guest, AnIdleDeviceGivesItsCacheBack) {
  ONLY_ON("cpu");
  run("idle");
}

TEST_P(Guest, TheNumberOfThreadsChangesNoBitOfProductsTransformsOrLoops) {
  ONLY_ON("cpu");
  const std::string alone = run("results", "WEFT_THREADS=1");
  EXPECT_THAT(alone, testing::HasSubstr("scan [13, 300]"));
  for (const int threads : {2, 5, 32}) EXPECT_EQ(run("results", cat("WEFT_THREADS=", threads)), alone) << threads;
}

WEFT_SUITE(Allocator);

TEST_P(Allocator, TheCacheCountsTowardsTheLimitAndCanBeEmptied) {
  const Device capped = restricted("memory=10000000");
  capped.empty_cache();
  for (const int megabytes : {9, 7, 5, 8, 3, 6}) {
    const Array x = empty({megabytes * 1'000'000}, u8, capped);
    EXPECT_LE(capped.cached_bytes(), 10'000'000 - x.size()) << megabytes;
  }
  EXPECT_GT(capped.cached_bytes(), 0);
  capped.empty_cache();
  EXPECT_EQ(capped.cached_bytes(), 0);
}

TEST(Deleters, RunOutsideTheLock) {
  std::vector<float> memory(4, 1);
  int seen = 0;
  const auto deleter = [&] { seen = std::async([] { return sum(ones({3}, f32, cpu())).item<int>(); }).get(); };
  // The last handle goes when the result is computed.
  const Array result = wrap(memory.data(), {4}, {.deleter = deleter, .exclusive = true}) + 1;
  EXPECT_THAT(result, HasElements(2, 2, 2, 2));
  EXPECT_EQ(seen, 3);
}

TEST(Retracing, FindsAKeyThatLacksSomething) {
  if (!settings().retrace) GTEST_SKIP() << "WEFT_RETRACE is not set";
  runtime::DeviceState& state = runtime::state_of(cpu());
  const auto run = [&](int forgotten) {
    const runtime::Lock lock = state.lock();
    const runtime::Buffer buffer(state, 4, "test");
    runtime::Launch launch(state, "forgetful");
    const runtime::BufferSlot out = launch.buffer(buffer.block(), i32);
    launch.run({}, [&] { (*out).store(0, forgotten); });
  };
  run(1);
  run(1);
  EXPECT_THAT([&] { run(2); }, ThrowsWith<std::logic_error>("forgetful", "one key"));
}

}  // namespace
}  // namespace weft::test
