#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/function_ref.hpp"

namespace weft::backends::cpu {

/// Threads that share out a range of numbers with the one that calls `run`. They start when first needed.
///
/// Each has its own part of the range, so that it meets the same data from one launch to the next, and then helps with
/// the others'. The caller never waits for a thread that has not begun, so a busy machine, or a child process that has
/// lost the threads in a fork, only runs with fewer.
class ThreadPool {
 public:
  /// Takes the thread's number, below `threads`, and a run of the range.
  using Task = FunctionRef<void(int thread, std::int64_t begin, std::int64_t end)>;

  explicit ThreadPool(int threads) : parts_(static_cast<std::size_t>(threads)) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(parts_.size()); }

  /// Covers 0 to `count` on at most `threads` threads. One thread at a time may call it, and `task` must not throw.
  /// Each part is taken in so many `pieces`.
  void run(std::int64_t count, int threads, Task task, std::int64_t pieces = most_pieces);

  /// Few enough to be long runs, and enough to even out the end.
  static constexpr std::int64_t most_pieces = 32;

 private:
  struct alignas(128) Part {
    std::atomic<std::int64_t> next{0};
    std::int64_t end = 0;
  };

  void start(int threads);
  bool was_forked() const;
  void serve(int thread);
  void work(int thread);

  std::vector<Part> parts_;
  std::vector<std::thread> workers_;
  int process_ = 0;  // in which the workers run
  const Task* task_ = nullptr;
  std::int64_t grain_ = 1;
  int threads_ = 0;
  alignas(128) std::atomic<std::uint32_t> round_{0};
  std::atomic<bool> open_{false};
  std::atomic<bool> stopping_{false};
  alignas(128) std::atomic<int> inside_{0};
};

}  // namespace weft::backends::cpu
