// What the stand-ins for every kernel language build on.
#pragma once

#include "item.h"

namespace stand_in {

/// The item that is running.
static const StandInItem* item;

struct Position {
  unsigned x, y, z;
};

inline Position position(const unsigned (&ids)[3]) { return {ids[0], ids[1], ids[2]}; }

static void barrier() {
  const StandInItem* const self = item;
  self->barrier();
  item = self;
}

static unsigned shuffle(unsigned value, unsigned lane) {
  const StandInItem* const self = item;
  value = self->shuffle(value, lane);
  item = self;
  return value;
}

/// Converts to a pointer into any address space.
struct Address {
  const void* at;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(reinterpret_cast<unsigned long>(at));
  }
};

/// Items take turns, so a plain update is indivisible.
template <class Place, class T>
T update(Place& place, T value) {
  const T old = place;
  place = value;
  return old;
}

/// What a matrix unit has loaded. It is read only when it is multiplied, so it need not pass between the lanes.
template <class Pointer>
struct Factor {
  Pointer start;
  unsigned pitch;
  bool is_by_columns;

  Pointer at(unsigned row, unsigned column) const {
    return start + (is_by_columns ? column * pitch + row : row * pitch + column);
  }
};

/// The element of a square of sums that is a lane's `k`-th, in an order that no kernel can have guessed.
static unsigned element_of_lane(unsigned k, unsigned side) {
  if (item->lanes != 32) __builtin_trap();
  return ((item->lane + 32 * k) * 5 + 3) % (side * side);
}

inline int leading_zeros(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int leading_zeros(unsigned long x) { return x == 0 ? 64 : __builtin_clzl(x); }
inline unsigned high_product(unsigned a, unsigned b) { return static_cast<unsigned>(1UL * a * b >> 32); }

}  // namespace stand_in
