// Sorts the keys in a few of a CPU's vector registers, whose number is a power of two. They count by vector, then lane.
#pragma once

#include "schedule/indexing.hpp"

namespace weft::ops {

void sort_vectors(std::span<Value> vectors, std::int64_t lanes);

/// The same, with less work, for two vectors or more whose keys rise and then fall.
void sort_bitonic_vectors(std::span<Value> vectors, std::int64_t lanes);

}  // namespace weft::ops
