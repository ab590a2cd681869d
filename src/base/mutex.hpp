// The lock over all state that Weft's threads share.
//
// A process may fork at any time. `fork` waits until no other thread holds a Mutex or is away from one, so the child
// finds everything in order and unlocked.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace weft {

/// Threads are dealt out to so many seats, and those of different seats can work side by side.
inline constexpr std::size_t seat_count = 16;

/// This thread's, which never changes.
std::size_t own_seat();

/// A recursive mutex, which its holder can let go of for a while.
///
/// It may have a share for each seat, which guards only what belongs to that seat. `lock` takes the whole, and so keeps
/// out all of them. A thread that has a share and then needs the whole is away in between, and keeps the whole from
/// then on.
class Mutex {
  struct Seat;

 public:
  enum class Shares : std::uint8_t { none, by_seat };

  explicit Mutex(Shares shares = Shares::none);
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex();

  void lock();
  bool try_lock();
  void unlock() noexcept;

  /// Holds the thread's share while it lives, or the whole if that is held already or is not to be shared.
  class Share {
   public:
    Share(Mutex& mutex, bool may_share);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    /// The thread's seat, or 0 if the mutex is not shared.
    std::size_t seat() const { return number_; }
    /// Takes the whole.
    void widen() const;

   private:
    Mutex& mutex_;
    Seat* seat_ = nullptr;
    std::size_t number_ = 0;
  };

  /// While this lives, the holder has let go of the mutex, however often it had locked it. It comes back to the whole.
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
    if (away_.load(std::memory_order_relaxed) == 0) return;
    ++notices_;
    notices_.notify_all();
  }

 private:
  friend class ForkGuard;

  /// Its thread needs no other mutex for as long as it `is_open`. Whoever takes the whole closes it.
  struct alignas(128) Seat {
    std::mutex mutex;
    std::atomic<void*> owner = nullptr;
    int depth = 0;
    bool is_open = false;
  };

  /// The seat whose share the thread holds, or null.
  Seat* held_seat() const;
  /// With `mutex_` locked. False if it may not wait, and would have to.
  bool close_seats(bool may_wait);

  std::unique_ptr<Seat[]> seats_;
  std::uint32_t open_seats_ = 0;  // a bit for each, which `mutex_` guards
  std::mutex mutex_;
  std::atomic<void*> owner_ = nullptr;
  int depth_ = 0;
  std::atomic<int> away_ = 0;
  std::atomic<std::uint32_t> notices_ = 0;
};

using Lock = std::lock_guard<Mutex>;

/// Calls `action` as soon as this thread holds no Mutex. That is for users' code, which may block or call Weft.
void when_unlocked(std::function<void()> action);

/// How many forks lie between the process that loaded Weft and this one.
int fork_count();

}  // namespace weft
