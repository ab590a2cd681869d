// Batcher, "Sorting networks and their applications" (1968).
#include "ops/sort/sorting_network.hpp"

namespace weft::ops {
namespace {

void compare(Value& low, Value& high) {
  const Value least = minimum(low, high);
  high = maximum(low, high);
  low = least;
}

/// Each lane is compared with the one whose number differs in the bits of `mask`.
Value compare_lanes(const Value& keys, std::int64_t mask) {
  const Value other = trace::shuffle(keys, local_id() ^ mask);
  return where((local_id() & floor_power_of_two(mask)) != 0, maximum(keys, other), minimum(keys, other));
}

/// Compares each vector with the one half their number away, then a quarter, and so on.
void compare_vectors(std::span<Value> vectors) {
  for (std::size_t distance = vectors.size() / 2; distance > 0; distance /= 2) {
    for (std::size_t i = 0; i < vectors.size(); ++i) {
      if ((i & distance) == 0) compare(vectors[i], vectors[i + distance]);
    }
  }
}

/// Of the two vectors laid end to end, the lanes that `source` names.
Value pick(const Value& a, const Value& b, const Value& source, std::int64_t lanes) {
  const Value lane = source & (lanes - 1);
  return where(source < lanes, trace::shuffle(a, lane), trace::shuffle(b, lane));
}

/// Within each `width` lanes, takes the lower or the upper halves of the two by turns.
Value zip(const Value& a, const Value& b, bool upper, std::int64_t width, std::int64_t lanes) {
  const Value lane = local_id(), within = lane & (width - 1);
  return pick(a, b, lane - within + (within >> 1) + (upper ? width / 2 : 0) + (lane & 1) * lanes, lanes);
}

/// Reorders keys that count by lane and then by vector into the usual order.
void interleave(std::span<Value> vectors, std::int64_t lanes) {
  for (std::size_t round = 1; round < vectors.size() && lanes > 1; round *= 2) {
    const std::vector<Value> before(vectors.begin(), vectors.end());
    for (std::size_t i = 0; i < vectors.size(); ++i)
      vectors[i] = zip(before[i / 2], before[(i + vectors.size()) / 2], i % 2 != 0, lanes, lanes);
  }
}

/// Sorts two vectors that each rise and then fall. Keys that meet are first moved to different vectors, so that no
/// comparison is made twice: across the registers' parts of 16 bytes, and then by the cheaper shuffles within those.
void sort_bitonic_lanes(std::span<Value, 2> pair, std::int64_t lanes) {
  const std::int64_t part = std::min<std::int64_t>(lanes, 16 / itemsize(pair[0].dtype()));
  for (std::int64_t distance = lanes / 2; distance > 0; distance /= 2) {
    const Value a = pair[0], b = pair[1], upper = (local_id() & distance) != 0, other = local_id() ^ distance;
    pair[0] = distance < part ? zip(a, b, false, part, lanes) : where(upper, trace::shuffle(b, other), a);
    pair[1] = distance < part ? zip(a, b, true, part, lanes) : where(upper, b, trace::shuffle(a, other));
    compare(pair[0], pair[1]);
  }
  interleave(pair, lanes);
}

}  // namespace

// Neighbours are compared most often, so until the end they lie in different vectors, where that takes no shuffle.
void sort_vectors(std::span<Value> vectors, std::int64_t lanes) {
  const std::size_t count = vectors.size();
  for (std::size_t run = 2; run <= count; run *= 2) {
    for (std::size_t first = 0; first < count; first += run) {
      for (std::size_t i = 0; i < run / 2; ++i) compare(vectors[first + i], vectors[first + run - 1 - i]);
      compare_vectors(vectors.subspan(first, run / 2));
      compare_vectors(vectors.subspan(first + run / 2, run / 2));
    }
  }
  for (std::int64_t run = 2; run <= lanes; run *= 2) {
    const Value mirror = local_id() ^ (run - 1), upper = (local_id() & (run / 2)) != 0;
    if (count == 1) vectors[0] = compare_lanes(vectors[0], run - 1);
    for (std::size_t i = 0; i < count / 2; ++i) {
      Value low = vectors[i], high = trace::shuffle(vectors[count - 1 - i], mirror);
      compare(low, high);
      vectors[i] = where(upper, high, low);
      vectors[count - 1 - i] = trace::shuffle(where(upper, low, high), mirror);
    }
    for (Value& keys : vectors) {
      for (std::int64_t distance = run / 4; distance > 0; distance /= 2) keys = compare_lanes(keys, distance);
    }
    compare_vectors(vectors);
  }
  interleave(vectors, lanes);
}

void sort_bitonic_vectors(std::span<Value> vectors, std::int64_t lanes) {
  compare_vectors(vectors);
  for (std::size_t i = 0; i < vectors.size(); i += 2) sort_bitonic_lanes(vectors.subspan(i).first<2>(), lanes);
}

}  // namespace weft::ops
