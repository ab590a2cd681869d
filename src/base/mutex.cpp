#include "base/mutex.hpp"

#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/system.hpp"

namespace weft {
namespace {

using Actions = std::vector<std::function<void()>>;

/// It has no destructor, so it is still there for arrays that are freed as the thread ends.
struct ThreadState {
  int held = 0;  // the mutexes that it holds, or is away from
  Actions* waiting = nullptr;
};
constinit thread_local ThreadState this_thread;

constinit std::atomic<int> forks_waiting = 0, forks_done = 0;

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

[[gnu::noinline]] void run_waiting(ThreadState& thread) noexcept {
  const std::unique_ptr<Actions> actions(std::exchange(thread.waiting, nullptr));
  for (const std::function<void()>& action : *actions) action();
}

}  // namespace

/// Knows every Mutex, and holds them all across a fork.
class ForkGuard {
 public:
  static ForkGuard& instance() {
    static auto* const once = new ForkGuard();
    return *once;
  }

  void add(Mutex& mutex) {
    const std::lock_guard lock(mutex_);
    all_.insert(&mutex);
  }

  void remove(Mutex& mutex) {
    const std::lock_guard lock(mutex_);
    all_.erase(&mutex);
  }

 private:
  ForkGuard() {
    os::at_fork([] { instance().before(); }, [] { instance().after(false); }, [] { instance().after(true); });
  }

  // A thread that forks from inside Weft is a driver's compiler starting a tool. It must not wait for itself.
  void before() {
    if (this_thread.held > 0) return;
    ++forks_waiting;
    while (!try_lock_all()) pause_briefly();
  }

  void after(bool in_child) {
    if (in_child) ++forks_done;
    if (this_thread.held > 0) return;
    forks_waiting -= in_child ? forks_waiting.load() : 1;
    for (Mutex* each : all_) each->mutex_.unlock();
    mutex_.unlock();
  }

  /// All or none, so that their order does not matter.
  bool try_lock_all() {
    mutex_.lock();
    const auto busy = std::ranges::find_if(all_, [](Mutex* each) {
      if (!each->mutex_.try_lock()) return true;
      if (each->away_ == 0) return false;
      each->mutex_.unlock();
      return true;
    });
    if (busy == all_.end()) return true;
    std::for_each(all_.begin(), busy, [](Mutex* each) { each->mutex_.unlock(); });
    mutex_.unlock();
    return false;
  }

  std::mutex mutex_;
  std::unordered_set<Mutex*> all_;
};

Mutex::Mutex() { ForkGuard::instance().add(*this); }

Mutex::~Mutex() { ForkGuard::instance().remove(*this); }

void Mutex::lock() {
  ThreadState& thread = this_thread;
  if (owner_.load(std::memory_order_relaxed) != &thread) {
    // A busy thread would otherwise take the mutex again and again, before a fork could.
    while (forks_waiting.load(std::memory_order_relaxed) > 0 && thread.held == 0) pause_briefly();
    mutex_.lock();
    owner_.store(&thread, std::memory_order_relaxed);
    ++thread.held;
  }
  ++depth_;
}

bool Mutex::try_lock() {
  ThreadState& thread = this_thread;
  if (owner_.load(std::memory_order_relaxed) != &thread) {
    if (!mutex_.try_lock()) return false;
    owner_.store(&thread, std::memory_order_relaxed);
    ++thread.held;
  }
  ++depth_;
  return true;
}

void Mutex::unlock() noexcept {
  if (--depth_ > 0) return;
  auto& thread = *static_cast<ThreadState*>(owner_.load(std::memory_order_relaxed));
  owner_.store(nullptr, std::memory_order_relaxed);
  mutex_.unlock();
  if (--thread.held == 0 && thread.waiting != nullptr) run_waiting(thread);
}

Mutex::Away::Away(Mutex& mutex) : mutex_(mutex), depth_(std::exchange(mutex.depth_, 0)) {
  ++mutex.away_;
  mutex.owner_.store(nullptr, std::memory_order_relaxed);
  mutex.mutex_.unlock();
}

Mutex::Away::~Away() {
  mutex_.mutex_.lock();
  mutex_.owner_.store(&this_thread, std::memory_order_relaxed);
  mutex_.depth_ = depth_;
  --mutex_.away_;
}

void Mutex::wait() {
  const std::uint32_t seen = notices_;
  const Away away(*this);
  notices_.wait(seen);
}

void when_unlocked(std::function<void()> action) {
  ThreadState& thread = this_thread;
  if (thread.held == 0) return action();
  if (thread.waiting == nullptr) thread.waiting = new Actions();
  thread.waiting->push_back(std::move(action));
}

int fork_count() { return forks_done.load(std::memory_order_relaxed); }

}  // namespace weft
