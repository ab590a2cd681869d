// Many threads in every part of the library that keeps state between calls. ThreadSanitizer runs this.
#include <latch>
#include <mutex>
#include <thread>
#include <weft/ode.hpp>

#include "support/arrays.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

/// Runs `work(1)` to `work(4)` at once, on this thread's default device, and then again with the caches warm.
void together(const std::function<void(int)>& work) {
  constexpr int count = 4;
  std::latch start(count);
  std::vector<std::thread> threads;
  for (int number = 1; number <= count; ++number) {
    threads.emplace_back([&, number, on = default_device()] {
      const DeviceScope scope(on);
      start.arrive_and_wait();
      for (int round = 0; round < 3; ++round) work(number);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

WEFT_SUITE(Threads);

TEST_P(Threads, ShareAPendingArrayAndWriteTheirOwn) {
  const int size = GetParam().starts_with("cpu") ? 1 << 20 : 256;  // enough for the CPU's pool
  const Array shared = ones({size}, i32) * 2;
  together([&](int number) {
    Array own = shared * number;
    const Array before = own + 1;
    own(slice(0, none, 2)) += shared(slice(1, none, 2));
    EXPECT_EQ(sum(own - before).item<int>(), 0);
  });
}

TEST_P(Threads, ReadWriteAndFreeWhatAnotherMade) {
  std::mutex mutex;
  std::vector<std::pair<Array, Array>> handed(8);  // an array, and one that is pending on it
  const Array shared = counting({4}, i32);
  together([&](int number) {
    for (std::size_t i = 0; i < 100; ++i) {
      const Array own = (shared + number).eval();
      std::pair pair(own, own - number);
      {
        const std::lock_guard lock(mutex);
        std::swap(pair, handed[(i * number) % handed.size()]);
      }
      if (!pair.first.has_value()) continue;
      if (i % 2 == 0) pair.first += 1;
      ASSERT_EQ(sum(pair.second * shared).item<int>(), 14);
    }
  });
}

TEST_P(Threads, ShareKernelsPlansAndWorkspaces) {
  const Kernel scale("scale", [](Ref x, Value by) { x(global_id()) *= by; });
  const Array unit = eye(16).eval();
  together([&](int number) {
    const Array x = ones({16}).eval();
    scale({{16}}, x, number);
    EXPECT_EQ(real(fft::fft(x))(0).item<int>(), 16 * number);
    EXPECT_THAT(matmul(unit * number, unit)(3, slice(2, 4)), HasElements(0, number));
    EXPECT_THAT(sort(array_of({5, 0, 1.0 * number})), HasElements(0, number, 5));
  });
}

TEST_P(Threads, DifferentiateAndSolveApart) {
  const Array x = array_of({1, 2});
  const ode::Rhs steady = [](const Values&, const Values& p, const Value&) { return p; };
  together([&](int number) {
    const auto [y, pullback] = vjp([&](const Array& given) { return given * given * number; }, x);
    EXPECT_THAT(pullback(ones({2})), HasElements(2 * number, 4 * number));
    const Array slope = array_of({1.0 * number});
    EXPECT_NEAR(ode::solve({steady, zeros({1}), slope, 0, 2}, ode::Method::tsit5).u.item<double>(), 2 * number, 1e-4);
  });
}

TEST_P(Threads, CopyBothWaysAndKeepTheirFaultsApart) {
  const ScratchFolder folder;
  const Array here = counting({4}), there = here.to(device("reference,strict"));
  together([&](int number) {
    EXPECT_THAT(number % 2 == 0 ? here.to(there.device()) : there.to(here.device()), HasElements(0, 1, 2, 3));
    save(folder / "one.npy", here);
    EXPECT_THAT(load(folder / "one.npy"), HasElements(0, 1, 2, 3));
    const auto pick = [&] { return take(here, array_of({1.0 * number}, i32), 0).item<int>(); };
    if (number == 4) {
      EXPECT_THROW(pick(), IndexError);
    } else {
      EXPECT_EQ(pick(), number);
    }
  });
}

}  // namespace
}  // namespace weft::test
