// Rows that fit a CPU's caches are sorted by a network of vector minima and maxima: Batcher, "Sorting networks and
// their applications" (1968). In the form used here every comparison puts the lesser first, so those with an element
// past the row's end are simply left out.
//
// A network is not stable. Places are therefore sorted as the low half of their keys, and equal elements that can be
// told apart, zeros and NaNs, are put back in their order afterwards.
#include "ops/sort.hpp"
#include "ops/subgroup.hpp"

namespace weft::ops {
namespace {

constexpr std::int64_t longest_row = 1 << 15;

/// Each lane is compared with the one whose number differs in the bits of `mask`.
Value compare_lanes(const Value& keys, std::int64_t mask) {
  const Value other = trace::shuffle(keys, local_id() ^ mask);
  return where((local_id() & floor_power_of_two(mask)) != 0, maximum(keys, other), minimum(keys, other));
}

/// Sorts each run of `2 * distance` lanes that rises and then falls.
Value finish_lanes(Value keys, std::int64_t distance) {
  for (; distance > 0; distance /= 2) keys = compare_lanes(keys, distance);
  return keys;
}

Value sort_lanes(Value keys, std::int64_t lanes) {
  for (std::int64_t run = 2; run <= lanes; run *= 2) keys = finish_lanes(compare_lanes(keys, run - 1), run / 4);
  return keys;
}

/// Sorts `count` vectors, each of which is sorted in itself.
void merge_vectors(const trace::Memory& keys, const Value& count, std::int64_t lanes) {
  const Value lane = local_id(), mirrored = lanes - 1 - lane;
  // Compares each vector that has the bit `distance` set with the one whose number differs in the bits of `mask`.
  const auto compare = [&](const Value& distance, const Value& mask, const Value& partner_lane) {
    Value upper = distance;
    while_([&] { return upper < count; },
           [&] {
             const Value low = (upper ^ mask) * lanes + lane, high = upper * lanes + partner_lane;
             const Value a = keys.load(low), b = keys.load(high);
             keys.store(low, minimum(a, b));
             keys.store(high, maximum(a, b));
             upper = (upper + 1) | distance;
           });
    trace::group_barrier();
  };
  Value run = trace::constant(1, i32);
  while_([&] { return run < count; },
         [&] {
           compare(run, 2 * run - 1, mirrored);
           Value distance = run >> 1;
           while_([&] { return distance > 0; },
                  [&] {
                    compare(distance, distance, lane);
                    distance >>= 1;
                  });
           loop(0, count * lanes, lanes, [&](const Value& first) {
             keys.store(first + lane, finish_lanes(keys.load(first + lane), lanes / 2));
           });
           trace::group_barrier();
           run *= 2;
         });
}

/// Overwrites the sorted row's zeros and NaNs with the source's own, if it has a -0 or a NaN.
void restore_equals(const Target& target, std::int64_t lanes, const Value& length,
                    FunctionRef<Value(const Value&, const Value&)> load,
                    FunctionRef<void(const Value&, const Value&)> store) {
  Values counts(3, trace::constant(0, i32));
  loop(0, length, lanes, [&](const Value& first) {
    const Value x = load(first + local_id(), first + local_id() < length);
    counts[0] += (x < 0).astype(i32);
    counts[1] += isnan(x).astype(i32);
    counts[2] += (x == 0 && signbit(x)).astype(i32);
  });
  counts = fold_group(target, lanes, counts,
                      [](const Values& a, const Values& b) { return Values{a[0] + b[0], a[1] + b[1], a[2] + b[2]}; });
  if_(counts[1] + counts[2] > 0, [&] {
    Value zero = counts[0], nan = length - counts[1];
    loop(0, length, 1, [&](const Value& i) {
      const Value x = load(i, true);
      if_(x == 0 || isnan(x), [&] { store(where(x == 0, zero, nan), x); });
      zero += (x == 0).astype(i32);
      nan += isnan(x).astype(i32);
    });
  });
}

DType key_type(const SortJob& job) { return job.places || itemsize(job.type) == 8 ? u64 : u32; }

}  // namespace

bool suits_bitonic_sort(const SortJob& job) {
  const Target& target = job.device.target;
  const bool has_key =
      !is_complex(job.type) && !(job.places && itemsize(job.type) == 8) && (key_type(job) == u32 || target.i64);
  return target.is_cpu && has_key && job.length > 16 && job.length <= longest_row;
}

void bitonic_sort(const SortJob& job) {
  const DType index = job.index(), type = key_type(job);
  const std::int64_t lanes = register_lanes(job.device.target, type);
  Launch launch(job.device, "bitonic_sort");
  const BufferSlot source = launch.buffer(job.source, job.type),
                   result = launch.buffer(job.result, job.places.value_or(job.type));
  const NumberSlot offset = launch.integer(job.offset, index), length = launch.integer(job.length, i32);
  launch.depends_on(job.places.has_value());
  launch.run(Extent::of_groups({job.rows, 1, 1}, lanes, 16 * job.rows * job.length), [&] {
    const trace::Memory keys = trace::Memory::local(longest_row, type);
    const Value start = group_id(0, index) * *length;
    const auto load = [&](const Value& i, const Value& present) {
      return (*source).load(*offset + start + i, present);
    };
    const auto store = [&](const Value& i, const Value& x) { (*result).store(start + i, x, i < *length); };
    loop(0, *length, lanes, [&](const Value& first) {
      const Value i = first + local_id(), bits = ordered_bits(load(i, i < *length)).astype(type);
      keys.store(i,
                 sort_lanes(where(i < *length, job.places ? bits << 32 | i.astype(type) : bits, highest_integer(type)),
                            lanes));
    });
    trace::group_barrier();
    merge_vectors(keys, trace::unguarded_quotient(*length + (lanes - 1), lanes), lanes);
    loop(0, *length, lanes, [&](const Value& first) {
      const Value i = first + local_id(), key = keys.load(i);
      store(i, job.places ? key.astype(u32) : from_ordered_bits(key, job.type));
    });
    if (!job.places && is_float(job.type)) restore_equals(launch.target(), lanes, *length, load, store);
  });
}

}  // namespace weft::ops
