// What other threads may do while one compiles. The device here has a compiler that the test can hold up.
#include <future>
#include <semaphore>
#include <thread>

#include "backends/host_driver.hpp"
#include "runtime/device.hpp"
#include "support/arrays.hpp"

namespace weft::test {
namespace {

class HeldDriver : public backends::HostDriver, runtime::Compiler {
 public:
  explicit HeldDriver(bool is_cpu) : is_cpu_(is_cpu) {}

  std::string name() const override { return "held"; }
  Target target() const override { return {.name = {}, .is_cpu = is_cpu_, .math = true, .shuffles = true}; }
  const Compiler& compiler() const override { return *this; }

  std::unique_ptr<runtime::Program> load(const ir::Kernel& kernel, const std::string& /*binary*/) override {
    if (holds_next.exchange(false)) {
      entered.release();
      may_leave.acquire();
    }
    return interpret(kernel);
  }

  void launch(const runtime::Program& program, const runtime::Arguments& arguments) override {
    static_cast<const backends::Interpreter&>(program).run(arguments);
  }

  std::atomic<bool> holds_next = false;
  std::binary_semaphore entered{0}, may_leave{0};

 private:
  std::string identity() const override { return "held"; }
  std::string source(const ir::Kernel& kernel) const override { return ir::to_string(kernel); }
  std::string compile(const ir::Kernel& /*kernel*/, const std::string& /*source*/) const override { return ""; }

  bool is_cpu_;
};

/// With a CPU's schedules, and with a GPU's.
class Compiling : public testing::TestWithParam<bool> {
 protected:
  Compiling() : state_(make_state(GetParam())), scope_(detail::Access::device(state_)) {}

  /// Starts `work` on another thread, and returns once that is inside the compiler.
  std::future<void> hold(const std::function<void()>& work) {
    driver().holds_next = true;
    std::future<void> done = start(work);
    driver().entered.acquire();
    return done;
  }

  std::future<void> start(const std::function<void()>& work) {
    return std::async(std::launch::async, [work, on = default_device()] {
      const DeviceScope scope(on);
      work();
    });
  }

  /// Lets the compiler go on once so many threads, with its own, are away from the lock.
  void release_when_away(int threads) {
    for (;; std::this_thread::yield()) {
      const runtime::Lock lock = state_.lock();
      if (state_.hardware.mutex.threads_away() >= threads) break;
    }
    driver().may_leave.release();
  }

 private:
  static runtime::DeviceState& make_state(bool is_cpu) {
    static auto& kept = *new std::vector<runtime::DeviceState*>();
    auto& hardware = *new runtime::Hardware(std::make_unique<HeldDriver>(is_cpu));
    return *kept.emplace_back(new runtime::DeviceState(hardware, "held", {}));
  }

  HeldDriver& driver() { return static_cast<HeldDriver&>(state_.driver()); }

  runtime::DeviceState& state_;
  DeviceScope scope_;
};
INSTANTIATE_TEST_SUITE_P(With, Compiling, testing::Bool());

TEST_P(Compiling, AWarmOperationDoesNotWait) {
  const Array x = array_of({1, 2});
  (x + 1).eval();
  const std::future<void> other = hold([&] { EXPECT_THAT(x * 3, HasElements(3, 6)); });
  EXPECT_THAT(x + 1, HasElements(2, 3));
  release_when_away(1);
  other.wait();
}

TEST_P(Compiling, TwoThreadsThatNeedOneArrayOrOneKernelMakeItOnce) {
  const Array x = array_of({1, 2}), shared = x * 3;
  reset_stats();
  const auto read = [&] { EXPECT_THAT(shared, HasElements(3, 6)); };
  const std::array threads{hold(read), start(read), start([&] { EXPECT_THAT(x * 4, HasElements(4, 8)); })};
  release_when_away(3);
  for (const std::future<void>& each : threads) each.wait();
  EXPECT_EQ(stats().compiles, 1);
  EXPECT_EQ(stats().launches, 2);
}

TEST_P(Compiling, AKernelKeepsTheOperandsOfWhatItHasFused) {
  const Array inner = array_of({1, 2}) + 1, outer = inner * 3;
  const std::future<void> other = hold([&] { EXPECT_THAT(outer, HasElements(6, 9)); });
  inner.eval();
  const Array in_its_place = array_of({7, 7});
  release_when_away(1);
  other.wait();
}

TEST_P(Compiling, AWriteWaitsForAKernelThatIsPlannedToReadItsTarget) {
  const Array x = array_of({1, 2}), outer = (x + 1) * 3;
  const std::future<void> reader = hold([&] { EXPECT_THAT(outer, HasElements(6, 9)); });
  const std::future<void> writer = start([&] {
    const std::array<float, 2> zeros{};
    from_bytes_into(x, zeros.data(), sizeof zeros);
  });
  // The writer is away too while it compiles `x + 1`.
  writer.wait_for(std::chrono::milliseconds(200));
  release_when_away(2);
  reader.wait();
}

TEST_P(Compiling, TwoWritesThatReadEachOthersTargetsBothEnd) {
  const Array p = array_of({1, 2}), q = array_of({10, 20}), from_p = p + 1, from_q = q * 2;
  const std::future<void> first = hold([&] { q.assign(from_p); }), second = start([&] { p.assign(from_q); });
  second.wait_for(std::chrono::milliseconds(200));
  release_when_away(2);
  first.wait();
  second.wait();
  EXPECT_THAT(q, HasElements(2, 3));
  EXPECT_THAT(p, HasElements(20, 40));
}

}  // namespace
}  // namespace weft::test
