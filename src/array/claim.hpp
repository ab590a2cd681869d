// The part of a device's lock that work on a few arrays needs.
//
// Each storage belongs to a seat, whose share of the lock guards it. A pending node and its operands belong to the
// same. So threads that keep to their own arrays never meet, and one that uses another's takes it over.
#pragma once

#include "array/storage.hpp"

namespace weft::array {

/// While it lives, the caller "holds the device's lock" for new storages, for those that are added, and for all that
/// pending nodes join to them. Until the last has been added, other threads may come in between.
class Claim {
 public:
  explicit Claim(const DeviceState& device) : share_(device.hardware.mutex, device.is_shared) {}
  explicit Claim(Storage& storage) : Claim(storage.device) { add(storage); }

  /// The arrays are on one device, and there is at least one.
  Claim(std::initializer_list<const Array*> arrays) : Claim(view_of(**arrays.begin()).device()) {
    add_all([&](auto visit) {
      for (const Array* each : arrays) visit(*view_of(*each).storage);
    });
  }

  /// Calls `each` with a function to which it must give the storages.
  template <class Each>
  void add_all(Each each) const {
    bool are_own = true;
    each([&](const Storage& storage) { are_own = are_own && owns(storage); });
    if (are_own) return;
    share_.widen();
    each([&](Storage& storage) { take_over(storage); });
  }

  void add(Storage& storage) const {
    add_all([&](auto visit) { visit(storage); });
  }

  /// Memory that other code knows of may be another storage's too, and so needs the whole lock.
  bool owns(const Storage& storage) const {
    return storage.seat.load(std::memory_order_relaxed) == share_.seat() &&
           !storage.exposed.load(std::memory_order_relaxed);
  }

  /// Takes the whole lock.
  void widen() const { share_.widen(); }

 private:
  void take_over(Storage& storage) const;

  Mutex::Share share_;
};

}  // namespace weft::array
