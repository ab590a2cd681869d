#include "kernel/binding.hpp"

#include <algorithm>
#include <map>
#include <weft/creation.hpp>

#include "array/storage.hpp"
#include "base/text.hpp"

namespace weft::kernel {

using array::view_of;
using Use = Variant::Use;

Binding::Binding(detail::KernelState& state, Call call, const Target& target, bool fill)
    : call_(std::move(call)), variant_(&state.variant(call_)), fill_(fill) {
  for (std::size_t i = 0; i < call_.arrays.size(); ++i) {
    if (variant_->use_of_array(i) != Use::written || call_.arrays[i]->writable()) continue;
    fail<ValueError>("kernel ", quote(state.name()), " writes to ", call_.name_of_array(i),
                     ", which is a read-only or broadcast view; give it a copy");
  }
  // A copy has a layout of its own, and so may need another trace.
  if (copy_overlapping_inputs()) variant_ = &state.variant(call_);
  if (pool_excess_buffers(target.max_buffers)) variant_ = &state.variant(call_);
}

bool Binding::overlaps_written(std::size_t array) const {
  const array::View& view = view_of(*call_.arrays[array]);
  const runtime::Lock lock = view.device().lock();
  for (std::size_t other = 0; other < call_.arrays.size(); ++other) {
    if (other == array || variant_->use_of_array(other) != Use::written) continue;
    if (array::may_overlap(view, view_of(*call_.arrays[other]))) return true;
  }
  return false;
}

void Binding::replace(std::size_t array, Array copy) {
  const Array& kept = copies_.emplace_back(std::move(copy));
  if (fill_) kept.assign(*call_.arrays[array]);
  if (variant_->use_of_array(array) == Use::written) written_copies_.emplace_back(call_.arrays[array], &kept);
  call_.arrays[array] = &kept;
}

bool Binding::copy_overlapping_inputs() {
  for (std::size_t i = 0; i < call_.arrays.size(); ++i) {
    if (variant_->use_of_array(i) == Use::read && overlaps_written(i)) replace(i, empty_like(*call_.arrays[i]));
  }
  return !copies_.empty();
}

/// Where the device takes too few buffers, the smallest arrays travel together in one.
bool Binding::pool_excess_buffers(std::int64_t most) {
  most -= int{variant_->uses[fault_slot] != Use::none} + int{variant_->uses[print_slot] != Use::none};
  if (std::ssize(call_.arrays) <= most) return false;

  struct Sharers {
    std::vector<std::size_t> arrays;
    std::int64_t bytes = 0;
    bool movable = true;
  };
  const auto bytes_of = [&](std::size_t i) { return call_.arrays[i]->size() * itemsize(call_.arrays[i]->dtype()); };
  constexpr std::int64_t alignment = 16;
  std::map<const array::Storage*, std::size_t> positions;
  std::vector<Sharers> storages;
  for (std::size_t i = 0; i < call_.arrays.size(); ++i) {
    if (variant_->use_of_array(i) == Use::none) continue;
    const auto [entry, is_new] = positions.try_emplace(view_of(*call_.arrays[i]).storage.get(), storages.size());
    Sharers& sharers = is_new ? storages.emplace_back() : storages[entry->second];
    sharers.arrays.push_back(i);
    sharers.bytes += round_up(bytes_of(i), alignment);
    sharers.movable = sharers.movable && !overlaps_written(i);
  }
  const std::int64_t excess = std::ssize(storages) - most;
  std::erase_if(storages, [](const Sharers& each) { return !each.movable; });
  if (excess <= 0 || std::ssize(storages) <= excess) return false;  // in the second case check_limits refuses
  std::ranges::stable_sort(storages, {}, &Sharers::bytes);
  storages.resize(static_cast<std::size_t>(excess) + 1);

  std::int64_t total = 0, at = 0;
  for (const Sharers& each : storages) total += each.bytes;
  const Array pool = empty({total}, u8, call_.arrays[0]->device());
  for (const Sharers& each : storages) {
    for (const std::size_t i : each.arrays) {
      const DType type = call_.arrays[i]->dtype();
      array::Layout layout = array::Layout::row_major(call_.arrays[i]->shape());
      layout.offset = at / itemsize(type);
      at += round_up(bytes_of(i), alignment);
      replace(i, array::make_array({view_of(pool).storage, std::move(layout), type, true}));
    }
  }
  return true;
}

void Binding::write_back() const {
  for (const auto& [original, copy] : written_copies_) original->assign(*copy);
}

}  // namespace weft::kernel
