#include "base/mutex.hpp"

#include <algorithm>
#include <bit>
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
  std::size_t seat = seat_count;  // until it needs one
};
constinit thread_local ThreadState this_thread;

/// In a shared library each look-up is a call, which the compiler would repeat at every use.
ThreadState& state_of_thread() {
  ThreadState* state = &this_thread;
  asm("" : "+r"(state));
  return *state;
}

constinit std::atomic<int> forks_waiting = 0, forks_done = 0;

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

[[gnu::noinline]] void run_waiting(ThreadState& thread) noexcept {
  const std::unique_ptr<Actions> actions(std::exchange(thread.waiting, nullptr));
  for (const std::function<void()>& action : *actions) action();
}

std::size_t seat_of(ThreadState& thread) {
  static constinit std::atomic<std::size_t> seated = 0;
  if (thread.seat == seat_count) thread.seat = seated++ % seat_count;
  return thread.seat;
}

/// A busy thread would otherwise take a mutex again and again, before a fork could.
void give_way_to_forks(const ThreadState& thread) {
  while (forks_waiting.load(std::memory_order_relaxed) > 0 && thread.held == 0) pause_briefly();
}

void let_go(ThreadState& thread) noexcept {
  if (--thread.held == 0 && thread.waiting != nullptr) run_waiting(thread);
}

}  // namespace

std::size_t own_seat() { return seat_of(state_of_thread()); }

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
      if (each->close_seats(false) && each->away_ == 0) return false;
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

Mutex::Mutex(Shares shares) : seats_(shares == Shares::by_seat ? std::make_unique<Seat[]>(seat_count) : nullptr) {
  ForkGuard::instance().add(*this);
}

Mutex::~Mutex() { ForkGuard::instance().remove(*this); }

Mutex::Seat* Mutex::held_seat() const {
  const ThreadState& thread = this_thread;
  if (!seats_ || thread.seat == seat_count) return nullptr;
  Seat& seat = seats_[thread.seat];
  return seat.owner.load(std::memory_order_relaxed) == &thread ? &seat : nullptr;
}

bool Mutex::close_seats(bool may_wait) {
  for (; open_seats_ != 0; open_seats_ &= open_seats_ - 1) {
    Seat& seat = seats_[static_cast<std::size_t>(std::countr_zero(open_seats_))];
    if (may_wait) {
      seat.mutex.lock();
    } else if (!seat.mutex.try_lock()) {
      return false;
    }
    seat.is_open = false;
    seat.mutex.unlock();
  }
  return true;
}

void Mutex::lock() {
  ThreadState& thread = this_thread;
  if (owner_.load(std::memory_order_relaxed) == &thread) {
    ++depth_;
    return;
  }
  if (held_seat() != nullptr) {
    const Away to_the_whole(*this);
  } else {
    give_way_to_forks(thread);
    mutex_.lock();
    close_seats(true);
    owner_.store(&thread, std::memory_order_relaxed);
    ++thread.held;
  }
  ++depth_;
}

bool Mutex::try_lock() {
  ThreadState& thread = this_thread;
  if (owner_.load(std::memory_order_relaxed) != &thread) {
    if (held_seat() != nullptr || !mutex_.try_lock()) return false;
    if (!close_seats(false)) {
      mutex_.unlock();
      return false;
    }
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
  let_go(thread);
}

Mutex::Share::Share(Mutex& mutex, bool may_share) : mutex_(mutex) {
  ThreadState& thread = state_of_thread();
  if (may_share) number_ = seat_of(thread);
  if (!may_share || mutex.owner_.load(std::memory_order_relaxed) == &thread) {
    mutex.lock();
    return;
  }
  seat_ = &mutex.seats_[number_];
  if (seat_->owner.load(std::memory_order_relaxed) != &thread) {
    give_way_to_forks(thread);
    seat_->mutex.lock();
    if (!seat_->is_open) {
      seat_->mutex.unlock();
      const std::lock_guard whole(mutex.mutex_);
      seat_->mutex.lock();
      seat_->is_open = true;
      mutex.open_seats_ |= 1U << number_;
    }
    seat_->owner.store(&thread, std::memory_order_relaxed);
    ++thread.held;
  }
  ++seat_->depth;
}

// While a thread has the whole, no seat has an owner.
Mutex::Share::~Share() {
  void* const owner = seat_ != nullptr ? seat_->owner.load(std::memory_order_relaxed) : nullptr;
  if (owner == nullptr) {
    mutex_.unlock();
  } else if (--seat_->depth == 0) {
    seat_->owner.store(nullptr, std::memory_order_relaxed);
    seat_->mutex.unlock();
    let_go(*static_cast<ThreadState*>(owner));
  }
}

void Mutex::Share::widen() const { const Lock whole(mutex_); }

Mutex::Away::Away(Mutex& mutex) : mutex_(mutex) {
  Seat* const seat = mutex.held_seat();
  depth_ = std::exchange(seat != nullptr ? seat->depth : mutex.depth_, 0);
  ++mutex.away_;
  (seat != nullptr ? seat->owner : mutex.owner_).store(nullptr, std::memory_order_relaxed);
  (seat != nullptr ? seat->mutex : mutex.mutex_).unlock();
}

Mutex::Away::~Away() {
  mutex_.mutex_.lock();
  mutex_.close_seats(true);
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
