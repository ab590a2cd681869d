#include "runtime/compiler_call.hpp"

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

#include "base/float_mode.hpp"
#include "base/mutex.hpp"
#include "base/own_stack.hpp"
#include "base/system.hpp"

namespace weft::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// A detached thread is best kept still until the process has gone. One that `exit` joins must go on in the end.
constexpr std::chrono::seconds grace{2};

struct State {
  Mutex mutex;  // a thread that is in a compiler is away from it
  std::thread::id exiting;
  Clock::time_point held_until;
  std::uint64_t calls = 0;
  std::vector<void (*)()> actions;
};

State& state() {
  static auto* const once = new State();
  return *once;
}

constinit std::atomic<bool> gone = false;
constinit thread_local bool is_inside = false;

void sleep_away(Mutex& mutex) {
  mutex.unlock();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  mutex.lock();
}

void hold_back(State& all) {
  while (all.exiting != std::this_thread::get_id() && Clock::now() < all.held_until) sleep_away(all.mutex);
}

void begin_exit() {
  State& all = state();
  const Lock lock(all.mutex);
  all.exiting = std::this_thread::get_id();
  all.held_until = Clock::time_point::max();
  while (!is_inside && all.mutex.threads_away() > 0) sleep_away(all.mutex);
  for (const auto action : all.actions) action();
  all.held_until = Clock::now() + grace;
}

/// The main thread's own objects are destroyed before any static, even one that a compiler made a moment ago.
bool watch_main_thread() {
  struct Watch {
    ~Watch() { begin_exit(); }
  };
  if (!os::is_main_thread()) return false;
  static thread_local const Watch watch;
  return true;
}

[[maybe_unused]] const bool watched_from_the_start = (state(), watch_main_thread());

class Inside {
 public:
  explicit Inside(Mutex& mutex) : away_(mutex) { is_inside = true; }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside() { is_inside = false; }

 private:
  Mutex::Away away_;
  DefaultFloatMode mode_;
};

}  // namespace

void call_compiler(FunctionRef<void()> work) {
  if (is_inside) return work();
  watch_main_thread();
  State& all = state();
  const Lock lock(all.mutex);
  hold_back(all);
  {
    const Inside inside(all.mutex);
    on_own_stack(work);
  }
  // For an `exit` on another thread. Handlers run in reverse order, and a compiler makes most of its statics early on.
  if (std::has_single_bit(++all.calls)) static_cast<void>(std::atexit(begin_exit));
  hold_back(all);  // a driver may compile once more as it launches
}

bool is_exiting() {
  const Lock lock(state().mutex);
  return state().exiting != std::thread::id();
}

bool compilers_are_gone() {
  [[maybe_unused]] static const int registered = std::atexit([] {
    begin_exit();
    gone = true;
  });
  return gone;
}

void before_exit(void (*action)()) {
  const Lock lock(state().mutex);
  state().actions.push_back(action);
}

}  // namespace weft::runtime
