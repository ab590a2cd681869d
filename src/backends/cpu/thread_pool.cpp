#include "backends/cpu/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <span>
#include <system_error>

#include "base/shapes.hpp"
#include "base/system.hpp"

namespace weft::backends::cpu {
namespace {

/// Waits awake for about as long as going to sleep and being woken would take a few times. False if that was in vain.
template <class Done>
bool spin_until(Done done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  for (int turn = 1; !done(); ++turn) {
    os::relax();
    if (turn % 64 == 0 && std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

ThreadPool::~ThreadPool() {
  stopping_ = true;
  wake_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::start(int threads) {
  if (std::ssize(workers_) + 1 >= threads || was_forked()) return;
  process_ = os::process_id();
  try {
    for (int next = static_cast<int>(workers_.size()) + 1; next < threads; ++next)
      workers_.push_back(os::start_thread([this, next] { serve(next); }));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that did start take over
  }
}

bool ThreadPool::was_forked() const { return !workers_.empty() && process_ != os::process_id(); }

void ThreadPool::serve(int thread) {
  Part& own = part(thread);
  const auto is_called = [&] { return own.left > 0 || stopping_; };
  while (!stopping_) {
    if (!spin_until(is_called)) {
      const std::uint32_t seen = alarm_;
      own.sleeps = true;
      if (!is_called()) alarm_.wait(seen);
      own.sleeps = false;
    }
    // The run cannot end until this thread has reported its pieces. Before it has one, it must not read the run.
    int done = take_from(own, thread);
    if (done == 0) continue;
    if (own.pieces > 1) done += help_others(thread);
    own.done.store(done, std::memory_order_release);
  }
}

int ThreadPool::take_from(Part& part, int thread) {
  int taken = 0;
  for (; part.left.load(std::memory_order_relaxed) > 0; ++taken) {
    const int left = part.left.fetch_sub(1, std::memory_order_acquire);
    if (left <= 0) break;
    const std::int64_t begin = part.begin + (part.pieces - left) * part.grain;
    (*part.task)(thread, begin, begin + std::min(part.grain, part.end - begin));
  }
  return taken;
}

int ThreadPool::help_others(int thread) {
  const int threads = part(thread).threads;
  int taken = 0;
  for (int i = 1; i < threads; ++i) taken += take_from(part((thread + i) % threads), thread);
  return taken;
}

void ThreadPool::wake_all() {
  ++alarm_;
  alarm_.notify_all();
}

void ThreadPool::run(std::int64_t count, int threads, Task task, std::int64_t pieces) {
  start(threads);
  const std::int64_t grain = (count - 1) / (threads * pieces) + 1;
  const auto bound = [&](std::int64_t k) { return count / threads * k + std::min(k, count % threads); };
  int owed = 0;
  for (int i = 0; i < threads; ++i) {
    const std::int64_t begin = bound(i), end = bound(i + 1);
    const auto its_pieces = static_cast<int>(ceil_div(end - begin, grain));
    owed += its_pieces;
    Part& each = part(i);
    each.task = task;
    each.begin = begin;
    each.end = end;
    each.grain = grain;
    each.pieces = its_pieces;
    each.threads = threads;
    each.done.store(0, std::memory_order_relaxed);
    each.left.store(its_pieces, std::memory_order_release);
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);  // a worker that is falling asleep sees its part, or is seen
  const std::span<const Part> others = std::span(parts_).subspan(1, static_cast<std::size_t>(threads) - 1);
  if (std::ranges::any_of(others, [](const Part& each) { return each.sleeps.load(); })) wake_all();

  owed -= take_from(part(0), 0);
  owed -= help_others(0);
  const auto is_done = [&] {
    int done = 0;
    for (const Part& each : others) done += each.done.load(std::memory_order_acquire);
    return done == owed;
  };
  while (!spin_until(is_done)) std::this_thread::yield();
}

}  // namespace weft::backends::cpu
