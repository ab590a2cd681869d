// Keeps a thread's last few freed objects of each kind for the next ones. Every array operation makes three and frees
// three, and for a small array the general allocator would take a sixth of the time.
#pragma once

#include <cstddef>
#include <new>

namespace weft {

template <std::size_t Bytes>
class Recycler {
 public:
  static void* take() {
    Shelf& shelf = shelf_;
    Spare* const spare = shelf.first;
    if (spare == nullptr) return ::operator new(Bytes);
    shelf.first = spare->next;
    ++shelf.room;
    return spare;
  }

  static void give_back(void* memory) noexcept {
    Shelf& shelf = shelf_;
    if (shelf.room == 0) return overflow(memory);
    shelf.first = new (memory) Spare{shelf.first};
    --shelf.room;
  }

 private:
  struct Spare {
    Spare* next;
  };

  /// It has no destructor, so it is still there for arrays that are freed as the thread ends.
  struct Shelf {
    Spare* first;
    int room;
    bool opened;
  };

  struct Clearer {
    ~Clearer() {
      while (shelf_.first != nullptr) ::operator delete(take());
      shelf_.room = 0;
    }
  };

  [[gnu::noinline]] static void overflow(void* memory) noexcept {
    ::operator delete(memory);
    if (shelf_.opened) return;
    shelf_ = {nullptr, capacity, true};
    static thread_local const Clearer clearer;
  }

#if defined(__SANITIZE_ADDRESS__)
  static constexpr int capacity = 0;  // or a use after free would go unseen
#elif defined(__has_feature)
  static constexpr int capacity = __has_feature(address_sanitizer) ? 0 : 32;
#else
  static constexpr int capacity = 32;
#endif
  static constinit inline thread_local Shelf shelf_{};
};

/// For std::allocate_shared and for maps, which mostly ask for one object at a time.
template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  // NOLINTBEGIN(bugprone-sizeof-expression): a map's buckets are pointers
  T* allocate(std::size_t count) {
    return static_cast<T*>(count == 1 ? Recycler<sizeof(T)>::take() : ::operator new(count * sizeof(T)));
  }
  void deallocate(T* memory, std::size_t count) noexcept {
    auto* const untyped = static_cast<void*>(memory);
    count == 1 ? Recycler<sizeof(T)>::give_back(untyped) : ::operator delete(untyped);
  }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const RecyclingAllocator&) const = default;
};

}  // namespace weft
