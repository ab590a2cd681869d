// A stable radix sort, least significant digit first. Each pass counts the digits of each tile of a row, takes the
// running total of those counts or keeps them in a DigitTree, and moves each element to its place. For the GPU's form
// see Satish, Harris and Garland, "Designing efficient sorting algorithms for manycore GPUs" (2009).
#include <weft/reduction.hpp>

#include "base/settings.hpp"
#include "ops/sort/digit_tree.hpp"
#include "ops/sort/tile_sort.hpp"

namespace weft::ops {
namespace {

/// Where a pass reads or writes a run of rows.
struct Side {
  runtime::Block block;
  std::int64_t offset;
};

class RadixSort {
 public:
  explicit RadixSort(const SortJob& job)
      : job_(job),
        target_(job.device.target),
        index_(job.index()),
        size_(job.rows * job.length),
        // A CPU moves one element at a time, and can fill more buckets at once the more it has to move.
        digit_bits_(target_.is_cpu && job.length >= 1 << 16 ? 11 : 8),
        buckets_(std::int64_t{1} << digit_bits_),
        shape_(target_.is_cpu ? TileShape{1, 1} : TileShape::choose(job, 0)),
        group_(shape_.items),
        tile_(target_.is_cpu ? std::max<std::int64_t>(1 << 15, ceil_div(job.length, 4 * target_.cores))
                             : shape_.size()),
        tiles_(ceil_div(job.length, tile_)) {}

  void sort() {
    SmallVector<std::array<int, 2>, 40> digits;  // the word and the shift
    const SmallVector<int, 5> words = sort_key_bits(job_.type);
    for (std::size_t word = 0; word < words.size(); ++word) {
      for (int shift = 0; shift < words[word]; shift += digit_bits_) digits.push_back({static_cast<int>(word), shift});
    }
    // Sorted elements alternate between the result and a spare buffer. For places, both alternate between halves.
    const auto spare = [&](std::int64_t copies, DType type) {
      return runtime::Buffer(job_.device, copies * size_ * itemsize(type), "sort");
    };
    const runtime::Buffer elements = spare(job_.places ? 2 : 1, job_.type), places = spare(job_.places ? 2 : 0, index_);
    const bool has_item_for_each_digit = !target_.is_cpu && group_ == DigitTree::digits;
    // A short row's tile has fewer elements than digits, and `index_` leaves room for the counts of long ones alone.
    const bool fits = index_ == i32 && array::index_type(job_.rows * (tiles_ + 1) * buckets_ * 4, i32) == i32;
    if (is_chosen({Schedule::counted_sort, has_item_for_each_digit && fits, is_enabled(Feature::counted_sorts)}))
      tree_.emplace(job_, tiles_, std::ssize(digits));
    Side from{job_.source, job_.offset};
    for (std::size_t pass = 0; pass < digits.size(); ++pass) {
      pass_ = static_cast<std::int64_t>(pass);
      word_ = digits[pass][0];
      shift_ = digits[pass][1];
      const std::size_t left = digits.size() - 1 - pass;
      const std::int64_t half = static_cast<std::int64_t>(left % 2) * size_;
      const Side to =
          job_.places ? Side{elements.block(), half} : Side{left % 2 == 0 ? job_.result : elements.block(), 0};
      const Array ends = count(from);
      if (!job_.places) {
        move(from, to, ends, std::nullopt, std::nullopt);
      } else {
        const std::optional<Side> origin = pass == 0 ? std::nullopt : std::optional(Side{places.block(), size_ - half});
        move(from, left == 0 ? std::nullopt : std::optional(to), ends, origin,
             left == 0 ? Side{job_.result, 0} : Side{places.block(), half});
      }
      from = to;
    }
  }

 private:
  struct Slots {
    BufferSlot buffer;
    NumberSlot offset;

    Value load(const Value& i, const Value& present = true) const { return (*buffer).load(*offset + i, present); }
    void store(const Value& i, const Value& value) const { (*buffer).store(*offset + i, value); }
    void prefetch_next_line(const Value& i) const { (*buffer).prefetch(*offset + i + 64 / itemsize(buffer.type), 1); }
  };

  /// What both kernels of a pass are given, and where a group is.
  struct Tile {
    Tile(Launch& launch, const RadixSort& sort, const Side& from)
        : index(sort.index_),
          word(sort.word_),
          buckets(sort.buckets_),
          source{launch.buffer(from.block, sort.job_.type), launch.integer(from.offset, index)},
          length(launch.integer(sort.job_.length, index)),
          size(launch.integer(sort.tile_, index)),
          tiles(launch.integer(sort.tiles_, index)),
          shift(launch.integer(sort.shift_, u32)) {
      launch.depends_on(word, buckets, sort.shape_, sort.tree_.has_value());
      if (sort.tree_) tree.emplace(launch, *sort.tree_, sort.pass_);
    }

    Value row_start() const { return group_id(1, index) * *length; }
    Value begin() const { return group_id(0, index) * *size; }
    Value end() const { return minimum(begin() + *size, *length); }
    Value digit(const Value& element) const {
      return (trace::emit(ir::Op::shr, u32, {sort_key(element)[static_cast<std::size_t>(word)], *shift}) &
              (buckets - 1))
          .astype(i32);
    }
    /// Within a row the counts go by digit, and then by tile.
    Value counter(const Value& digit) const {
      return (group_id(1, index) * buckets + digit) * *tiles + group_id(0, index);
    }

    DType index;
    int word;
    std::int64_t buckets;
    Slots source;
    NumberSlot length, size, tiles, shift;
    std::optional<DigitTree::Slots> tree;
  };

  Extent extent() const { return Extent::of_groups({tiles_, job_.rows, 1}, group_, 16 * size_); }

  void each_bucket(FunctionRef<void(const Value&)> body) const {
    loop(local_id(), trace::constant(buckets_, i32), group_, body);
  }

  /// Where in its row each tile's elements of each digit end, unless there is a tree.
  Array count(const Side& from) {
    const Array counts = tree_ ? Array() : array::allocate("sort", {job_.rows, buckets_ * tiles_}, index_, job_.device);
    Launch launch(job_.device, "radix_count");
    const Tile tile(launch, *this, from);
    const BufferSlot out = tree_ ? BufferSlot() : launch.buffer(array::for_reading(counts), index_);
    launch.run(extent(), [&] {
      const trace::Memory local = trace::Memory::local(buckets_, target_.is_cpu ? index_ : i32);
      each_bucket([&](const Value& digit) { local.store(digit, 0); });
      trace::group_barrier();
      // A GPU's item asks for all its elements before it waits for any.
      loop(tile.begin() + local_id(index_), tile.end(), shape_.size(), [&](const Value& first) {
        const auto present = [&](std::size_t k) { return k == 0 ? Value(true) : first + k * group_ < tile.end(); };
        Values digits;
        for (std::size_t k = 0; std::cmp_less(k, shape_.run); ++k)
          digits.push_back(tile.digit(tile.source.load(tile.row_start() + first + k * group_, present(k))));
        if (group_ == 1 && shape_.run == 1) return local.store(digits[0], local.load(digits[0]) + 1);
        for (std::size_t k = 0; k < digits.size(); ++k)
          if_(present(k), [&] { local.atomic(ir::Atomic::add, digits[k], 1); });
      });
      trace::group_barrier();
      if (tile.tree) return tile.tree->add(local_id(), local.load(local_id()));
      each_bucket([&](const Value& digit) { (*out).store(tile.counter(digit), local.load(digit)); });
    });
    return tree_ ? counts : cumulative_sum(counts, 1, index_);
  }

  /// Moves the elements `to` their places, and with them where they first came from.
  void move(const Side& from, const std::optional<Side>& to, const Array& ends, const std::optional<Side>& origins,
            const std::optional<Side>& places) {
    Launch launch(job_.device, "radix_move");
    const Tile tile(launch, *this, from);
    const auto slots = [&](const std::optional<Side>& side, DType type) {
      launch.depends_on(side.has_value());
      return side ? std::optional(Slots{launch.buffer(side->block, type), launch.integer(side->offset, index_)})
                  : std::nullopt;
    };
    const std::optional<Slots> elements = slots(to, job_.type), old_places = slots(origins, index_);
    const std::optional<Slots> new_places = slots(places, to ? index_ : job_.places.value_or(index_));
    const BufferSlot totals = tree_ ? BufferSlot() : launch.buffer(array::for_reading(ends), index_);
    launch.run(extent(), [&] {
      const Value row = tile.row_start();
      const auto first_place = [&](const Value& digit) {
        return (*totals).load(tile.counter(digit) - 1, digit > 0 || group_id(0, index_) > 0);
      };
      const auto put = [&](const Value& i, const Value& element, const Value& place) {
        if (elements) elements->store(row + place, element);
        if (new_places) new_places->store(row + place, old_places ? old_places->load(row + i) : i);
      };
      const trace::Memory next = trace::Memory::local(buckets_, index_);
      if (tile.tree) {
        const auto [own, earlier, all] = tile.tree->of(local_id());
        next.store(local_id(), group_exclusive_scan(all - own) + earlier);
      } else if (!target_.is_cpu) {
        find_starts(next, first_place, [&](const Value& digit) { return (*totals).load(tile.counter(digit)); });
      }
      if (!target_.is_cpu) return move_sorted(tile, next, put);
      each_bucket([&](const Value& digit) { next.store(digit, first_place(digit)); });
      loop(tile.begin(), tile.end(), 1, [&](const Value& i) {
        const Value element = tile.source.load(row + i), digit = tile.digit(element), place = next.load(digit);
        next.store(digit, place + 1);
        put(i, element, place);
        // The processor cannot follow so many buckets.
        for (const std::optional<Slots>& each : {elements, new_places}) {
          if (each) each->prefetch_next_line(row + place);
        }
      });
    });
  }

  /// For each digit, what must be added to a rank within the sorted tile to give the place in the row.
  void find_starts(const trace::Memory& starts, FunctionRef<Value(const Value&)> first_place,
                   FunctionRef<Value(const Value&)> end_place) const {
    const std::int64_t each = buckets_ / group_;
    const Value first = local_id() * each;
    const auto count = [&](const Value& digit) { return (end_place(digit) - first_place(digit)).astype(i32); };
    Value own = trace::constant(0, i32);
    loop(first, first + each, 1, [&](const Value& digit) { own += count(digit); });
    Value rank = group_exclusive_scan(own);
    loop(first, first + each, 1, [&](const Value& digit) {
      starts.store(digit, first_place(digit) - rank);
      rank += count(digit);
    });
  }

  /// Sorts the tile in local memory first, so that neighbouring items write neighbouring places.
  void move_sorted(const Tile& tile, const trace::Memory& starts,
                   FunctionRef<void(const Value&, const Value&, const Value&)> put) const {
    const TileSort sorted(shape_, job_.type, (tile.end() - tile.begin()).astype(i32),
                          [&](const Value& i, const Value& present) {
                            return tile.source.load(tile.row_start() + tile.begin() + i, present);
                          });
    const Value bit = (*tile.shift).astype(i32) + 32 * word_;
    sorted.by_key(bit, bit + digit_bits_);
    sorted.for_each([&](const Value& rank, const Value& i, const Value& element) {
      put(tile.begin() + i, element, starts.load(tile.digit(element)) + rank);
    });
  }

  const SortJob& job_;
  const Target& target_;
  DType index_;
  std::int64_t size_;
  int digit_bits_;
  std::int64_t buckets_;
  TileShape shape_;
  std::int64_t group_, tile_, tiles_;
  std::optional<DigitTree> tree_;
  std::int64_t pass_ = 0;
  int word_ = 0, shift_ = 0;  // of the pass's digit
};

}  // namespace

void radix_sort(const SortJob& job) { RadixSort(job).sort(); }

}  // namespace weft::ops
