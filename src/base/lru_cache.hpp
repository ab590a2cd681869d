// Maps that drop the entries that have gone unused the longest.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "base/function_ref.hpp"
#include "base/hash.hpp"
#include "base/mutex.hpp"

namespace weft {

/// Finding an entry costs one store beside the look-up, and dropping one a walk over them all.
template <class Key, class Held>
class LruCache {
 public:
  std::size_t size() const { return entries_.size(); }

  Held* find(const Key& key) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.last_use.store(++clock_, std::memory_order_relaxed);
    return &found->second.held;
  }

  /// The same for several threads at once. Uses count as simultaneous unless an entry is added between them.
  const Held* find_shared(const Key& key) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    std::atomic<std::uint64_t>& last_use = found->second.last_use;
    if (last_use.load(std::memory_order_relaxed) != clock_) last_use.store(clock_, std::memory_order_relaxed);
    return &found->second.held;
  }

  /// Takes entries out until there are fewer than `most`, with at most `most_bytes` in all, and gives them.
  std::vector<Held> make_room(std::size_t most, std::int64_t most_bytes = 0) {
    std::vector<Held> dropped;
    while (!entries_.empty() && (entries_.size() >= most || bytes_ > most_bytes)) {
      const auto oldest = std::ranges::min_element(
          entries_, {}, [](const auto& each) { return each.second.last_use.load(std::memory_order_relaxed); });
      bytes_ -= oldest->second.bytes;
      dropped.push_back(std::move(oldest->second.held));
      entries_.erase(oldest);
    }
    return dropped;
  }

  /// An entry that is there already stays.
  Held& add(const Key& key, Held&& held, std::int64_t bytes = 0) {
    const auto [entry, is_new] = entries_.try_emplace(key, std::move(held), bytes, ++clock_);
    if (is_new) bytes_ += bytes;
    return entry->second.held;
  }

 private:
  struct Entry {
    Entry(Held what, std::int64_t size, std::uint64_t now) : held(std::move(what)), bytes(size), last_use(now) {}

    Held held;
    std::int64_t bytes;
    std::atomic<std::uint64_t> last_use;
  };

  std::conditional_t<std::is_same_v<Key, Hash>, std::unordered_map<Hash, Entry, Hash::Hasher>, std::map<Key, Entry>>
      entries_;
  std::int64_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

/// One that any thread may use.
template <class T>
class SharedCache {
 public:
  explicit SharedCache(std::size_t capacity) : capacity_(capacity) {}

  /// What `make` gave for the key, or now gives. It runs outside the lock.
  std::shared_ptr<const T> get(const Hash& key, FunctionRef<std::shared_ptr<const T>()> make) {
    {
      const Lock lock(mutex_);
      if (const auto* const found = entries_.find(key)) return *found;
    }
    std::shared_ptr<const T> made = make();
    const Lock lock(mutex_);
    entries_.make_room(capacity_);
    return entries_.add(key, std::move(made));
  }

 private:
  std::size_t capacity_;
  Mutex mutex_;
  LruCache<Hash, std::shared_ptr<const T>> entries_;
};

}  // namespace weft
