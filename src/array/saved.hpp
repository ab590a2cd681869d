// Elements that a backward pass will need.
#pragma once

#include "array/storage.hpp"

namespace weft::array {

/// An array's elements as they are now. They are copied only if the array is written first. It takes the lock itself.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Array& array);
  Saved(Saved&&) noexcept = default;
  Saved& operator=(Saved&&) noexcept = default;
  ~Saved() = default;

  /// `Array()` if none was saved.
  Array get() const;

 private:
  struct Unlink {
    void operator()(Saver* saver) const;
  };

  std::unique_ptr<Saver, Unlink> saver_;
};

/// Before a write: gives each Saved of the storage a copy. Within a capture, where no write is real, that is only for
/// those that were made in it. It takes the lock itself.
void preserve_saved(Storage& storage);

}  // namespace weft::array
