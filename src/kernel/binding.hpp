// Which array stands for each argument in a launch: the user's own, or a copy.
#pragma once

#include <list>
#include <utility>
#include <vector>

#include "kernel/variant.hpp"

namespace weft::kernel {

class Binding {
 public:
  /// Traces the kernel if need be. Unless `fill` is set the copies are only laid out. The caller holds no lock.
  Binding(detail::KernelState& state, Call call, const Target& target, bool fill);

  const Call& call() const { return call_; }
  const Variant& variant() const { return *variant_; }

  /// After the launch: gives the user's arrays what was written to their copies.
  void write_back() const;

 private:
  bool overlaps_written(std::size_t array) const;
  bool copy_overlapping_inputs();
  bool pool_excess_buffers(std::int64_t most);
  void replace(std::size_t array, Array copy);

  Call call_;
  const Variant* variant_ = nullptr;
  bool fill_;
  std::list<Array> copies_;
  std::vector<std::pair<const Array*, const Array*>> written_copies_;  // the user's, and the copy
};

}  // namespace weft::kernel
