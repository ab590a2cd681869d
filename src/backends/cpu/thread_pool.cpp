#include "backends/cpu/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>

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
  ++round_;
  round_.notify_all();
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
  for (std::uint32_t seen = 0; !stopping_;) {
    if (!spin_until([&] { return round_.load(std::memory_order_relaxed) != seen; })) round_.wait(seen);
    seen = round_;
    ++inside_;
    if (open_ && thread < threads_) work(thread);
    --inside_;
  }
}

void ThreadPool::work(int thread) {
  for (int i = 0; i < threads_; ++i) {
    Part& part = parts_[static_cast<std::size_t>((thread + i) % threads_)];
    while (part.next.load(std::memory_order_relaxed) < part.end) {
      const std::int64_t begin = part.next.fetch_add(grain_, std::memory_order_relaxed);
      if (begin < part.end) (*task_)(thread, begin, std::min(begin + grain_, part.end));
    }
  }
}

void ThreadPool::run(std::int64_t count, int threads, Task task, std::int64_t pieces) {
  start(threads);
  task_ = &task;
  threads_ = threads;
  grain_ = (count - 1) / (threads * pieces) + 1;
  for (int i = 0; i < threads; ++i) {
    const auto bound = [&](std::int64_t k) { return count / threads * k + std::min(k, count % threads); };
    parts_[static_cast<std::size_t>(i)].next.store(bound(i), std::memory_order_relaxed);
    parts_[static_cast<std::size_t>(i)].end = bound(i + 1);
  }
  open_ = true;
  ++round_;
  round_.notify_all();
  work(0);
  open_ = false;
  while (!spin_until([&] { return inside_ == 0; })) {
    if (was_forked()) inside_ = 0;  // a worker was just waking
    std::this_thread::yield();
  }
}

}  // namespace weft::backends::cpu
