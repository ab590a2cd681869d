// An even number of fields is halved: those at even places are records of their own. With an odd number, each lane has
// one element of each field, and so a rotation of the vectors that differs from lane to lane sorts them by field.
#include "schedule/interleave.hpp"

#include "schedule/indexing.hpp"

namespace weft::ops {
namespace {

Value modulo(const Value& x, std::int64_t divisor) { return x - trace::unguarded_quotient(x, divisor) * divisor; }

/// In each lane, vector k takes the element of vector k + `turns`.
Values rotated(Values vectors, const Value& turns) {
  const std::int64_t count = std::ssize(vectors);
  for (std::int64_t step = 1; step < count; step *= 2) {
    Values next;
    for (std::int64_t k = 0; k < count; ++k)
      next.push_back(where((turns & step) != 0, vectors[(k + step) % count], vectors[k]));
    vectors = std::move(next);
  }
  return vectors;
}

Value shuffle_either(const Value& takes_second, const Value& first, const Value& second, const Value& lane) {
  return where(takes_second, trace::shuffle(second, lane), trace::shuffle(first, lane));
}

}  // namespace

Values deinterleave(const Values& vectors, std::int64_t lanes) {
  const std::int64_t count = std::ssize(vectors);
  if (count == 1) return vectors;
  const Value lane = local_id();
  Values fields;
  if (count % 2 == 0) {
    std::array<Values, 2> halves;
    for (std::int64_t k = 0; k < count; ++k) {
      const Value place = 2 * lane + k % 2;
      halves[k % 2].push_back(shuffle_either(place >= lanes, vectors[k & ~1], vectors[k | 1], place & (lanes - 1)));
    }
    const std::array parts{deinterleave(halves[0], lanes), deinterleave(halves[1], lanes)};
    for (std::int64_t k = 0; k < count; ++k) fields.push_back(parts[k % 2][k / 2]);
    return fields;
  }
  Values by_first_field = vectors;
  for (std::int64_t k = 0; k < count; ++k) by_first_field[k * lanes % count] = vectors[k];
  const Values sorted = rotated(std::move(by_first_field), modulo(count * lanes - lane, count));
  for (std::int64_t k = 0; k < count; ++k)
    fields.push_back(trace::shuffle(sorted[k], (lane * count + k) & (lanes - 1)));
  return fields;
}

Values interleave(const Values& fields, std::int64_t lanes) {
  const std::int64_t count = std::ssize(fields);
  if (count == 1) return fields;
  const Value lane = local_id();
  Values vectors;
  if (count % 2 == 0) {
    std::array<Values, 2> halves;
    for (std::int64_t k = 0; k < count; ++k) halves[k % 2].push_back(fields[k]);
    const Values even = interleave(halves[0], lanes), odd = interleave(halves[1], lanes);
    for (std::int64_t k = 0; k < count; ++k)
      vectors.push_back(shuffle_either((lane & 1) != 0, even[k / 2], odd[k / 2], (lane + k % 2 * lanes) >> 1));
    return vectors;
  }
  std::int64_t inverse = 1;  // of the count, modulo the lanes
  while (inverse * count % lanes != 1 % lanes) inverse += 2;
  Values sorted;
  for (std::int64_t k = 0; k < count; ++k)
    sorted.push_back(trace::shuffle(fields[k], ((lane - k) * inverse) & (lanes - 1)));
  const Values by_first_field = rotated(std::move(sorted), modulo(lane, count));
  for (std::int64_t k = 0; k < count; ++k) vectors.push_back(by_first_field[k * lanes % count]);
  return vectors;
}

}  // namespace weft::ops
