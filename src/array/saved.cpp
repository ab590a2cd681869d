#include "array/saved.hpp"

#include <algorithm>
#include <weft/manipulation.hpp>

#include "array/claim.hpp"
#include "array/listener.hpp"

namespace weft::array {

/// An entry in a storage's list of `savers`.
struct Saver {
  Array array;
  std::uint64_t capture;  // the start of the one that it was made in, or 0
  Saver* next = nullptr;
  Saver** previous = nullptr;

  void unlink() {
    if (previous == nullptr) return;
    *previous = next;
    if (next != nullptr) next->previous = previous;
    previous = nullptr;
  }
};

namespace {

std::uint64_t capture_start() { return is_capturing() ? capture()->start() : 0; }

/// A copy that repeats what the view repeats.
Array copy_of(const Array& array) {
  Layout once = view_of(array).layout;
  for (std::size_t axis = 0; axis < once.rank(); ++axis) {
    if (once.strides[axis] == 0) once.shape[axis] = std::min<std::int64_t>(once.shape[axis], 1);
  }
  return broadcast_to(with_layout(view_of(array), std::move(once)).copy(), array.shape());
}

}  // namespace

Saved::Saved(const Array& array) : saver_(new Saver{array, capture_start()}) {
  Storage& storage = *view_of(array).storage;
  const Claim claim(storage);
  if (storage.outside_writers > 0) {
    saver_->array = copy_of(array);
    return;
  }
  saver_->previous = &storage.savers;
  saver_->next = std::exchange(storage.savers, saver_.get());
  if (saver_->next != nullptr) saver_->next->previous = &saver_->next;
}

void Saved::Unlink::operator()(Saver* saver) const {
  const Claim claim(*view_of(saver->array).storage);
  saver->unlink();
  delete saver;
}

Array Saved::get() const { return saver_ ? saver_->array : Array(); }

void preserve_saved(Storage& storage) {
  const Claim claim(storage);
  const std::uint64_t start = capture_start();
  for (Saver* saver = storage.savers; saver != nullptr;) {
    if (start != 0 && saver->capture != start) {
      saver = saver->next;
      continue;
    }
    saver->array = copy_of(saver->array);
    saver->unlink();
    saver = storage.savers;  // making the copy may have changed the list
  }
}

}  // namespace weft::array
