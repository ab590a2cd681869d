// The lock over all state that Weft's threads share.
//
// A process may fork at any time. `fork` waits until no other thread holds a Mutex or is away from one, so the child
// finds everything in order and unlocked.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

namespace weft {

/// A recursive mutex, which its holder can let go of for a while.
class Mutex {
 public:
  Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex();

  void lock();
  bool try_lock();
  void unlock() noexcept;

  /// While this lives, the holder has let go of the mutex, however often it had locked it.
  class Away {
   public:
    explicit Away(Mutex& mutex);
    Away(const Away&) = delete;
    Away& operator=(const Away&) = delete;
    ~Away();

   private:
    Mutex& mutex_;
    int depth_;
  };

  // For the holder.

  /// How many threads are away.
  int threads_away() const { return away_; }

  /// Is away until another thread calls `notify_all`.
  void wait();
  void notify_all() noexcept {
    if (away_ == 0) return;
    ++notices_;
    notices_.notify_all();
  }

 private:
  friend class ForkGuard;

  std::mutex mutex_;
  std::atomic<void*> owner_ = nullptr;
  int depth_ = 0;
  int away_ = 0;
  std::atomic<std::uint32_t> notices_ = 0;
};

using Lock = std::lock_guard<Mutex>;

/// Calls `action` as soon as this thread holds no Mutex. That is for users' code, which may block or call Weft.
void when_unlocked(std::function<void()> action);

/// How many forks lie between the process that loaded Weft and this one.
int fork_count();

}  // namespace weft
