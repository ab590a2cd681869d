// A CPU's sort, by vector minima and maxima. A network sorts as many keys as its registers hold, and runs are then
// merged in pairs within a block that fits a core's cache. From there on each launch merges several runs, a chunk at a
// time, so that the keys pass through memory once for several doublings.
//
// A network is not stable. Places are therefore sorted as the low half of their keys, and equal elements that can be
// told apart, zeros and NaNs, are put back in their order afterwards.
#include "ops/index/places.hpp"
#include "ops/sort/sort.hpp"
#include "ops/sort/sorted_runs.hpp"
#include "ops/sort/sorting_network.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops {
namespace {

using Load = SortedRuns::Load;
/// Where `present` is false it must leave the row alone.
using Store = FunctionRef<void(const Value& i, const Value& key, const Value& present)>;
using Prefetch = FunctionRef<void(const Value& i)>;

/// Signed, since more processors can compare those.
DType key_type(const SortJob& job) { return job.places || itemsize(job.type) == 8 ? i64 : i32; }

/// Turns the bits of a number of `type`, with their sign extended, into an integer in the same order, or back.
Value flipped(const Value& bits, DType type) {
  const DType same_size = signed_type(itemsize(type));
  if (is_float(type)) return bits ^ ((bits >> (bit_width(bits.dtype()) - 1)) & highest_integer(same_size));
  return is_unsigned(type) ? bits ^ lowest_integer(same_size) : bits;
}

/// All NaNs are last, and -0 comes before 0.
Value key_of(const Value& element, DType key) {
  const DType type = element.dtype();
  if (type == boolean) return element.astype(key);
  const Value bits = flipped(element.reinterpret(signed_type(itemsize(type))).astype(key), type);
  return is_float(type) ? where(isnan(element), highest_integer(key), bits) : bits;
}

Value element_of(const Value& key, DType type) {
  if (type == boolean) return key.astype(type);
  return flipped(key, type).astype(signed_type(itemsize(type))).reinterpret(type);
}

/// Whether this lane's place from `first` on is below `end`, which is within a block. It compares narrow numbers.
Value is_below(const Value& first, const Value& end) { return local_id() < (end - first).astype(i32); }

/// Traces `body` without masks for when all is `whole`, and with them.
void masked_unless(const Value& whole, FunctionRef<void(bool masked)> body) {
  if_(whole, [&] { body(false); }, [&] { body(true); });
}

class MergeSort {
 public:
  explicit MergeSort(const SortJob& job)
      : job_(job),
        target_(job.device.target),
        index_(target_.i64 ? i64 : job.index()),  // which an address takes as it is
        key_(key_type(job)),
        lanes_(register_lanes(target_, key_)),
        vectors_(std::min<std::int64_t>(8, floor_power_of_two(2 * ceil_div(job.length, lanes_) - 1))),
        batch_(vectors_ * lanes_),
        capacity_(floor_power_of_two(std::clamp<std::int64_t>(target_.cache_bytes[1], 128 << 10, 2 << 20) / 4 /
                                     itemsize(key_))) {
    const std::int64_t least_shared = std::min<std::int64_t>(capacity_, 1 << 13);
    while (ceil_div(job.length, blocks_) > (job.rows * blocks_ < target_.cores ? least_shared : capacity_))
      blocks_ *= 2;
    block_ = round_up(ceil_div(job.length, blocks_), batch_);
    blocks_ = ceil_div(job.length, block_);
  }

  void sort() const {
    if (blocks_ == 1) {
      sort_blocks(std::nullopt);
      return;
    }
    // The keys alternate between two buffers, of which the result can be one if it is as wide.
    const bool reuses = itemsize(job_.places.value_or(job_.type)) == itemsize(key_);
    const std::int64_t bytes = job_.rows * job_.length * itemsize(key_);
    // A lane follows each of the runs of a launch. With more than eight, each would give a chunk too few batches.
    std::int64_t doublings = std::bit_width(static_cast<std::uint64_t>(blocks_ - 1));
    std::int64_t left = ceil_div(doublings, std::min(std::countr_zero(static_cast<std::uint64_t>(lanes_)), 3));
    const runtime::Buffer odd(job_.device, bytes, "sort"), even(job_.device, reuses || left == 1 ? 0 : bytes, "sort");
    const auto keys = [&](std::int64_t passes_left) -> Keys {
      if (passes_left == 0) return std::nullopt;
      return passes_left % 2 != 0 ? odd.block() : reuses ? job_.result : even.block();
    };
    sort_blocks(keys(left));
    for (std::int64_t blocks = 1; left > 0; --left) {
      const std::int64_t now = ceil_div(doublings, left);
      merge_runs(*keys(left), keys(left - 1), blocks, std::int64_t{1} << now);
      blocks <<= now;
      doublings -= now;
    }
    if (!has_distinct_equals()) return;
    Launch launch(job_.device, "sort_equals");
    const Row row(launch, *this, std::nullopt);
    launch.run(extent(1), [&] { restore_equals(row); });
  }

 private:
  /// Where a launch leaves its keys. The last has none, and writes the result.
  using Keys = std::optional<runtime::Block>;

  /// A group's row, as a kernel is given it.
  struct Row {
    Row(Launch& launch, const MergeSort& sort, const Keys& keys)
        : job(sort.job_),
          index(sort.index_),
          is_last(!keys),
          source(launch.buffer(job.source, job.type)),
          out(keys ? launch.buffer(*keys, sort.key_) : launch.buffer(job.result, job.places.value_or(job.type))),
          offset(launch.integer(job.offset, index)),
          length(launch.integer(job.length, index)),
          block(launch.integer(sort.block_, index)) {
      launch.depends_on(is_last, job.places.has_value(), static_cast<std::uint8_t>(sort.vectors_));
    }

    Value start() const { return group_id(1, index) * *length; }
    Value block_begin() const { return group_id(0, index) * *block; }
    Value block_size() const { return minimum(*length - block_begin(), *block); }
    Value element(const Value& i, const Value& present = true) const {
      return (*source).load(*offset + start() + i, present);
    }

    void prefetch(const Value& i) const { (*source).prefetch(*offset + start() + i + 2048 / itemsize(job.type), 2); }

    Value key(const Value& i, const Value& present) const {
      if (!job.places) return key_of(element(i, present), key_type(job));
      return (ordered_bits(element(i, present)) ^ sign_bit(i32)).astype(i64) << 32 | i;
    }

    void store(const Value& i, const Value& key, const Value& present) const {
      (*out).store(start() + i, !is_last ? key : job.places ? key.astype(u32) : element_of(key, job.type), present);
    }

    const SortJob& job;
    DType index;
    bool is_last;
    BufferSlot source, out;
    NumberSlot offset, length, block;
  };

  bool has_distinct_equals() const { return !job_.places && is_float(job_.type); }
  Value highest() const { return trace::constant(highest_integer(key_), key_); }
  Extent extent(std::int64_t blocks) const {
    return Extent::of_groups({blocks, job_.rows, 1}, lanes_, 4 * job_.rows * job_.length);
  }

  void sort_blocks(const Keys& to) const {
    Launch launch(job_.device, "sort_blocks");
    const Row row(launch, *this, to);
    const bool merges = job_.length > batch_;
    launch.depends_on(merges);
    launch.run(extent(blocks_), [&] {
      // With room to read a batch past the end, and so that like places of the halves fall in different sets.
      const std::int64_t half = capacity_ + 2048 / itemsize(key_);
      const trace::Memory keys = trace::Memory::local(merges ? 2 * half : batch_, key_);
      const Value lane = local_id(index_), begin = row.block_begin(), size = row.block_size();
      const Value padded = (size + (batch_ - 1)) & -batch_;
      // Each batch is sorted as soon as it is read, while the next ones are on their way.
      loop(0, padded, batch_, [&](const Value& first) {
        const Value whole = minimum(size & -lanes_, first + batch_);
        loop(first, whole, lanes_, [&](const Value& i) {
          row.prefetch(begin + i);
          keys.store(i + lane, row.key(begin + i + lane, true));
        });
        loop(whole, first + batch_, lanes_, [&](const Value& i) {
          const Value present = is_below(i, size);
          keys.store(i + lane, where(present, row.key(begin + i + lane, present), highest()));
        });
        std::vector<Value> batch;
        for (std::int64_t k = 0; k < batch_; k += lanes_) batch.push_back(keys.load(first + lane + k));
        sort_vectors(batch, lanes_);
        for (std::size_t k = 0; k < batch.size(); ++k) keys.store(first + lane + k * lanes_, batch[k]);
      });
      trace::group_barrier();
      const auto prefetch_output = [&](const Value& i) { (*row.out).prefetch(row.start() + begin + i, 2); };
      const Value sorted = merges ? merge_block(keys, half, padded, prefetch_output) : Value(0);
      loop(0, size, lanes_, [&](const Value& first) {
        row.store(begin + first + lane, keys.load(sorted + first + lane), is_below(first, size));
      });
      if (row.is_last && has_distinct_equals()) restore_equals(row);
    });
  }

  /// Merges sorted batches from one half of `keys` to the other and back, and returns where they end up. The last
  /// round asks for the memory to which they will be copied.
  Value merge_block(const trace::Memory& keys, std::int64_t half, const Value& size, Prefetch prefetch_output) const {
    Value from = trace::constant(0, index_), run = trace::constant(batch_, index_);
    while_([&] { return run < size; },
           [&] {
             const Value to = half - from;
             const auto prefetch = [&](const Value& i) { if_(2 * run >= size, [&] { prefetch_output(i - from); }); };
             Value begin = trace::constant(0, index_);
             while_([&] { return begin < size; },
                    [&] {
                      const Value middle = minimum(begin + run, size), end = minimum(middle + run, size);
                      merge([&](const Value& i, const Value&) { return keys.load(i); }, {from + begin, from + middle},
                            {from + middle, from + end}, to + begin, to + end, true,
                            [&](const Value& i, const Value& key, const Value&) { keys.store(i, key); }, prefetch);
                      begin = end;
                    });
             trace::group_barrier();
             from = to;
             run *= 2;
           });
    return from;
  }

  /// Merges every `ways` runs of so many `blocks`. Each group writes some of the blocks of one such merger.
  void merge_runs(const runtime::Block& from, const Keys& to, std::int64_t blocks, std::int64_t ways) const {
    Launch launch(job_.device, "merge_runs");
    const Row row(launch, *this, to);
    const BufferSlot keys = launch.buffer(from, key_);
    // Four groups for each core even out the end, but finding where a group starts costs a good part of a block's time.
    const std::int64_t for_each_core = std::max<std::int64_t>(job_.rows * blocks_ / target_.cores, 1);
    const std::int64_t share =
        std::min(floor_power_of_two(for_each_core / (for_each_core >= 32 ? 4 : 1)), ways * blocks);
    const NumberSlot run_blocks = launch.integer(blocks, index_), group_blocks = launch.integer(share, index_);
    launch.depends_on(ways);
    launch.run(extent(ceil_div(blocks_, share)), [&] {
      const auto load = [&](const Value& i, const Value& present) { return (*keys).load(row.start() + i, present); };
      // Each batch's addresses follow from the last batch, so a load that misses the cache would hold up all the rest.
      const auto prefetch = [&](const Value& i) { (*keys).prefetch(row.start() + i + 2048 / itemsize(key_), 1); };
      const Value lane = local_id(index_), first_block = group_id(0, index_) * *group_blocks;
      const Value begin = (first_block & -(ways * *run_blocks)) * *row.block, size = *run_blocks * *row.block;
      const auto start_of = [&](const Value& run) { return minimum(begin + minimum(run, ways) * size, *row.length); };
      Value first = first_block * *row.block;
      const Value end = minimum(first + *group_blocks * *row.block, *row.length);
      SortedRuns runs(target_, lanes_, key_, load, {start_of(lane), start_of(lane + 1)});
      runs.skip(first - begin);
      while_([&] { return first < end; },
             [&] {
               const SortedRuns::Chunk chunk = runs.take(capacity_ / ways);
               const Value last = minimum(first + chunk.size, end);
               merge_chunk(load, prefetch, chunk.own, ways, row, {first, last});
               first = last;
             });
    });
  }

  /// Merges the first lanes' `parts` in pairs, and those in pairs again in local memory, and at last into `out`.
  void merge_chunk(Load load, Prefetch prefetch, const Run& parts, std::int64_t ways, const Row& row,
                   const Run& out) const {
    const std::int64_t half = capacity_ + 2048 / itemsize(key_);
    const trace::Memory keys = trace::Memory::local(ways > 2 ? 2 * half : 1, key_);
    const auto load_local = [&](const Value& i, const Value& /*present*/) { return keys.load(i); };
    const auto store_local = [&](const Value& i, const Value& key, const Value& /*present*/) { keys.store(i, key); };
    const auto store = [&](const Value& i, const Value& key, const Value& present) { row.store(i, key, present); };
    const auto nothing = [](const Value& /*i*/) {};
    Value starts = parts.next, sizes = parts.end - parts.next;
    const auto part = [&](const Value& lane) {
      const Value start = trace::shuffle(starts, lane);
      return Run{start, start + trace::shuffle(sizes, lane)};
    };
    for (std::int64_t width = 1, side = 0; width < ways; width *= 2, side = half - side) {
      const Load source = width == 1 ? load : Load(load_local);
      const Prefetch ahead = width == 1 ? prefetch : Prefetch(nothing);
      if (2 * width == ways) {
        merge(source, part(0), part(width), out.next, out.end, false, store, ahead);
      } else {
        loop(0, ways, 2 * width, [&](const Value& lane) {
          const Run a = part(lane), b = part(lane + width);
          const Value start = (side + lane * (capacity_ / ways)).astype(index_);
          merge(source, a, b, start, start + (a.end - a.next) + (b.end - b.next), true, store_local, ahead);
        });
        starts = side + local_id(index_) * (capacity_ / ways);
        sizes += trace::shuffle(sizes, local_id() ^ width);
      }
      trace::group_barrier();
    }
  }

  /// Stores the least keys of two runs at [begin, end). The lesser of a batch of the one and a reversed batch of the
  /// other are the next of all, and rise and then fall; so where to go on is known before they are sorted.
  void merge(Load load, Run a, Run b, const Value& begin, const Value& end, bool whole_batches, Store store,
             Prefetch prefetch) const {
    const Value lane = local_id(index_);
    loop(begin, end, batch_, [&](const Value& first) {
      for (std::int64_t i = 0; i < batch_; i += 64 / itemsize(key_)) {
        prefetch(a.next + i);
        prefetch(b.next + i);
      }
      std::vector<Value> batch(static_cast<std::size_t>(vectors_), highest());
      Value taken = trace::constant(0, key_);
      masked_unless(a.next + batch_ <= a.end && b.next + batch_ <= b.end, [&](bool masked) {
        const auto key = [&](const Run& run, const Value& i) {
          const Value present = masked ? i.astype(i32) < minimum(run.end - run.next, batch_).astype(i32) : Value(true);
          return where(present, load(run.next + i, present), highest());
        };
        for (std::size_t k = 0; k < batch.size(); ++k) {
          const Value i = lane + static_cast<std::int64_t>(k) * lanes_, x = key(a, i), y = key(b, batch_ - 1 - i);
          batch[k] = minimum(x, y);
          taken += (y < x).astype(key_);
        }
      });
      const Value from_b = sum_group(target_, lanes_, taken).astype(index_);
      a.next = minimum(a.next + batch_ - from_b, a.end);
      b.next += from_b;
      sort_bitonic_vectors(batch, lanes_);
      masked_unless(whole_batches ? Value(true) : first + batch_ <= end, [&](bool masked) {
        for (std::size_t k = 0; k < batch.size(); ++k) {
          const Value start = first + static_cast<std::int64_t>(k) * lanes_;
          store(start + lane, batch[k], masked ? is_below(start, end) : Value(true));
        }
      });
    });
  }

  /// Overwrites the sorted row's zeros and NaNs with the source's own, if it has a -0 or a NaN.
  void restore_equals(const Row& row) const {
    trace::group_barrier();
    const Value origin = trace::constant(0, index_), last = *row.length - 1;
    const auto sorted = [&](const Value& i) { return (*row.out).load(row.start() + i); };
    Value zero = partition_point(origin, last, [&](const Value& i) { return sorted(i) < 0; });
    if_((sorted(zero) == 0 && signbit(sorted(zero))) || isnan(sorted(last)), [&] {
      Value nan = partition_point(origin, last, [&](const Value& i) { return !isnan(sorted(i)); });
      loop(0, *row.length, 1, [&](const Value& i) {
        const Value x = row.element(i);
        (*row.out).store(row.start() + where(x == 0, zero, nan), x, x == 0 || isnan(x));
        zero += (x == 0).astype(index_);
        nan += isnan(x).astype(index_);
      });
    });
  }

  const SortJob& job_;
  const Target& target_;
  DType index_, key_;
  std::int64_t lanes_, vectors_, batch_;  // the keys that a network takes
  std::int64_t capacity_, blocks_ = 1, block_ = 0;
};

}  // namespace

Candidate merge_sort_candidate(const SortJob& job) {
  const Target& target = job.device.target;
  const DType key = key_type(job);
  const bool has_key = !is_complex(job.type) && (key == i32 || target.i64) &&
                       !(job.places && (itemsize(job.type) == 8 || job.length >> 31 != 0));
  // A radix sort overtakes it on long rows where that has few digits, or this has few lanes.
  const bool is_quicker =
      job.length <= longest_without_radix || (itemsize(job.type) >= 4 && register_lanes(target, key) >= 4);
  constexpr std::int64_t least_length = 17;
  return {Schedule::merge_sort, target.is_cpu && has_key && register_lanes(target, key) > 1,
          job.length >= least_length && is_quicker};
}

void merge_sort(const SortJob& job) { MergeSort(job).sort(); }

}  // namespace weft::ops
