#pragma once

#include <utility>

namespace weft {

/// One `T` for each thread. Unlike a plain thread_local it can be used while the thread's other objects, or the
/// program's statics, are being destroyed. One that is made so late is never destroyed.
template <class T>
class PerThread {
 public:
  /// Null unless `get` has made it.
  static T* find() { return object_; }

  static T& get() {
    if (object_ != nullptr) return *object_;
    static thread_local const Owner owner;
    return *(object_ = new T());
  }

 private:
  struct Owner {
    ~Owner() { delete std::exchange(object_, nullptr); }
  };

  static constinit inline thread_local T* object_ = nullptr;
};

}  // namespace weft
