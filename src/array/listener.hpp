// What watches a thread's use of arrays while a transformation runs a function.
//
// A listener follows storages, so views need no hook. Operations reach it through `graph::apply`. This file has what
// lies below that: which listeners a thread has, and how they hear of what is done to an array in any other way.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "array/storage.hpp"
#include "base/recycler.hpp"

namespace weft::array {

using Arrays = std::vector<Array>;

template <class T>
using ByStorage = std::unordered_map<const Storage*, T, std::hash<const Storage*>, std::equal_to<>,
                                     RecyclingAllocator<std::pair<const Storage* const, T>>>;

/// Listens from when it is made until `stop`. Those of a thread nest.
class Listener {
 public:
  enum class Hears : std::uint8_t { tracked, everything };

  explicit Listener(Hears hears = Hears::tracked);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() { stop(); }

  /// Must be called on the innermost.
  void stop();

  /// The number under which the array's storage is tracked.
  std::optional<std::size_t> find(const Array& array) const;
  bool hears_everything() const { return hears_ == Hears::everything; }
  bool hears(const Array& array) const { return hears_everything() || find(array).has_value(); }

  /// The `Storage::epoch` that began with this. No other listener has the same.
  std::uint64_t start() const { return start_; }
  bool is_newer(const Array& array) const { return view_of(array).storage->birth >= start_; }

  /// Whether the array's memory may not hold its elements for as long as this listens.
  virtual bool hides(const Array& /*array*/) const { return false; }
  /// The host is about to read an array that this hears of.
  virtual void read_on_host(const Array& /*array*/) {}
  /// Any array is about to be written by something that is no primitive.
  virtual void overwritten(std::string_view writer, const Array& target) = 0;
  /// An array that this hears of is used where its results will not be seen.
  virtual void loses(std::string_view why);
  /// The thread changes what is no array, or writes an array that this does not hear of.
  virtual void has_effect() {}
  /// It draws from a generator, which was made in the capture that began at `birth`, or in none if that is null.
  virtual void draws(const std::uint64_t* /*birth*/) { has_effect(); }

  Listener* outer() const { return outer_; }
  /// Like `outer`, but paused ones count too.
  Listener* below() const { return below_; }

  /// Of one that hears everything: its `start`, for a generator to keep.
  const std::shared_ptr<const std::uint64_t>& token() const { return token_; }

 protected:
  /// The storage keeps `companion` alive, until it goes or this stops.
  void track(const Array& array, std::size_t number, Array companion = {});
  /// Null unless the array is tracked.
  Array* companion_of(const Array& array) const;

 private:
  struct Tracked {
    std::weak_ptr<Storage> storage;  // which keeps its address from being used again
    std::size_t number;
    Array* companion;
  };

  ByStorage<Tracked> tracked_;
  Listener *outer_, *below_;
  Hears hears_;
  std::uint64_t start_;
  std::shared_ptr<const std::uint64_t> token_;
  bool listening_ = true;
};

/// While this lives, the listeners that exist on this thread are told nothing.
class Pause {
 public:
  Pause();
  /// For users' code, which may use no tracked array but those `given` and views of them. Each `is_argument`.
  explicit Pause(const Arrays& given);
  /// Leaves `listener` and those around it listening.
  explicit Pause(Listener* listener);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

 private:
  Listener* listener_;
  const Arrays* given_;
};

/// The innermost that is listening on this thread, or null.
Listener* listener();

/// The innermost of them that hears everything, or null.
Listener* capture();

/// How many of those all threads have.
extern constinit std::atomic<int> capture_count;

inline bool is_capturing() { return capture_count.load(std::memory_order_relaxed) > 0 && capture() != nullptr; }

/// Of an array that is tracked or is a placeholder. Throws ValueError if it is another thread's, or has been left over.
bool has_listener(const Array& array);

/// Whether a listener tracks the array. While nothing listens, this costs one load.
inline bool is_tracked(const Array& array) {
  const View* const view = detail::Access::view(array).get();
  return view != nullptr && view->storage->listeners.load(std::memory_order_relaxed) > 0 && has_listener(array);
}

/// Whether any listener must hear of an operation on the arrays.
template <class... Each>
bool is_watched(const Each&... arrays) {
  return (is_tracked(arrays) || ...) || is_capturing();
}

/// See Listener::hides.
bool is_hidden(const Array& array);

// These tell the listeners, each of which may throw.
void note_host_read(const Array& array);
void note_overwrite(std::string_view writer, const Array& target);
/// An operation that is no primitive reads `array`, which would make its gradient silently zero.
void note_loss(const Array& array);
// A Pause hides neither of these.
void note_effect();
void note_draw(const std::uint64_t* birth);

}  // namespace weft::array
