#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "base/function_ref.hpp"

namespace weft::backends::cpu {

/// Threads that share out a range of numbers with the one that calls `run`. They start when first needed.
///
/// Each has its own part of the range, so that it meets the same data from one launch to the next, and then helps with
/// the others'. The caller never waits for a thread that has not begun, so a busy machine, or a child process that has
/// lost the threads in a fork, only runs with fewer.
class alignas(128) ThreadPool {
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
  /// All that a worker is told and all that it answers are in one cache line. Moving a line to another core can take a
  /// third of a microsecond, and a short run is mostly such moves.
  struct Part {
    alignas(128) std::atomic<int> left{0};  // the pieces that no thread has taken, if it is positive
    std::atomic<int> done{0};               // by this part's thread, of any part
    int pieces = 0, threads = 0;
    std::int64_t begin = 0, end = 0, grain = 1;
    std::optional<Task> task;
    alignas(128) std::atomic<bool> sleeps{false};
  };

  Part& part(int thread) { return parts_[static_cast<std::size_t>(thread)]; }

  void start(int threads);
  bool was_forked() const;
  void serve(int thread);
  /// These two run pieces until none is left, and say how many.
  static int take_from(Part& part, int thread);
  int help_others(int thread);
  void wake_all();

  std::vector<Part> parts_;
  std::vector<std::thread> workers_;
  int process_ = 0;  // in which the workers run
  std::atomic<std::uint32_t> alarm_{0};
  std::atomic<bool> stopping_{false};
};

}  // namespace weft::backends::cpu
