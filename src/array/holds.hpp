#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "array/node.hpp"

namespace weft::array {

/// What a planned kernel needs of the pending nodes that it has taken in.
///
/// While the kernel compiles, another thread may compute those nodes, and then free or overwrite their operands. A
/// storage that is held here stays alive, and a write to it waits. The device's lock guards every member.
class Holds {
 public:
  Holds() = default;
  Holds(const Holds& other) : definitions_(other.definitions_) {
    for (Storage* each : other.storages_) add(*each);
  }
  Holds& operator=(Holds other) noexcept {
    std::swap(storages_, other.storages_);
    std::swap(definitions_, other.definitions_);
    return *this;
  }
  ~Holds() {
    if (!empty()) release();
  }

  void add(Storage& storage) {
    storages_.push_back(&storage);
    if (storage.holds_++ == 0) storage.self_ = storage.shared_from_this();
  }

  /// Keeps the node's formula and its reducer alive.
  void add(const Node& node) {
    if (node.definition) definitions_.push_back(node.definition);
  }

  bool empty() const { return storages_.empty(); }
  int count(const Storage& storage) const { return static_cast<int>(std::ranges::count(storages_, &storage)); }

 private:
  void release() noexcept {
    storages_[0]->device.hardware.mutex.notify_all();
    for (Storage* each : storages_) {
      if (--each->holds_ == 0) std::exchange(each->self_, nullptr);
    }
  }

  SmallVector<Storage*, 8> storages_;
  std::vector<std::shared_ptr<const Definition>> definitions_;
};

}  // namespace weft::array
