// What the sorting schedules share.
#pragma once

#include "array/storage.hpp"
#include "schedule/choice.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {

/// A real element as a u32 or a u64 in the same order. All NaNs are equal and last, and -0 equals 0.
Value ordered_bits(const Value& element);

/// An element's key is some u32 words, least significant first, which order it as an unsigned number does.
Values sort_key(const Value& element);

/// The bits that each word of the key has.
SmallVector<int, 5> sort_key_bits(DType type);

/// Dense rows to sort.
struct SortJob {
  runtime::DeviceState& device;
  runtime::Block source;
  std::int64_t offset;  // of the first element
  DType type;
  std::int64_t rows, length;
  /// Gets the sorted elements or, if `places` is set, where in its row each came from, as that type.
  runtime::Block result;
  std::optional<DType> places;

  /// With room for the counters of a radix sort, and for its passes to alternate between the halves of one buffer.
  DType index() const {
    return array::index_type(offset + 4 * rows * length, itemsize(type) > 4 ? type : places.value_or(type));
  }
};

/// On a CPU, a radix sort's many passes over its buckets pay only for longer rows than this.
constexpr std::int64_t longest_without_radix = 1 << 15;

void radix_sort(const SortJob& job);

/// For a CPU.
Candidate merge_sort_candidate(const SortJob& job);
void merge_sort(const SortJob& job);

/// For rows that fit the local memory of a GPU.
Candidate tile_sort_candidate(const SortJob& job);
void tile_sort(const SortJob& job);

}  // namespace weft::ops
