// Each item counts the digits of its run, in 16-bit counters of its own. Their running total, by digit and then by
// item, gives the ranks: Merrill and Grimshaw, "High performance and scalable radix sorting" (2011).
#include "ops/sort/tile_sort.hpp"

namespace weft::ops {
namespace {

/// Of each item. A word counts one digit in its low half, and the digit that is 8 more in its high half.
constexpr std::int64_t counter_words = 8;

/// Moves a counter within its run of 8, so that items meet different banks whether they go down or across.
Value swizzled(const Value& i) { return i ^ ((i >> 5) & 7); }

}  // namespace

TileShape TileShape::choose(const SortJob& job, std::int64_t least) {
  const Target& target = job.device.target;
  constexpr std::int64_t for_others = 3 << 10;  // a radix pass's buckets, and the driver
  const auto fits = [&](const TileShape& shape) {
    const std::int64_t bytes = shape.size() * (itemsize(job.type) + 4) + shape.items * (counter_words + 1) * 4;
    return bytes + for_others <= target.usual_local_bytes();
  };
  TileShape shape{group_size(target, 256), 5};
  while (shape.items > 1 && !fits(shape)) shape.items /= 2;
  while (shape.size() < least || job.rows * job.length > 4 * target.cores * shape.size()) {
    const TileShape larger{shape.items, 2 * shape.run - 1};
    if (larger.run > (target.loops_over_items ? 5 : 17) || !fits(larger)) break;
    shape = larger;
  }
  return shape;
}

TileSort::TileSort(const TileShape& shape, DType type, const Value& count,
                   FunctionRef<Value(const Value&, const Value&)> load)
    : shape_(shape),
      count_(count),
      elements_(trace::Memory::local(shape.size(), type)),
      order_(trace::Memory::local(shape.size(), i32)),
      counters_(trace::Memory::local(counter_words * shape.items + 1, u32)) {
  Values loaded;
  for (std::int64_t k = 0; k < shape.size(); k += shape.items)
    loaded.push_back(load(local_id() + k, local_id() + k < count));
  for (std::size_t k = 0; k < loaded.size(); ++k) {
    const Value position = local_id() + static_cast<std::int64_t>(k) * shape.items;
    elements_.store(position, loaded[k]);
    order_.store(position, position);
  }
  trace::group_barrier();
}

void TileSort::by_key(const Value& begin, const Value& end) const {
  by_digits(begin, end, [&](const Value& position, const Value& bit) {
    const Values key = sort_key(elements_.load(position));
    Value word = key[0];
    for (std::size_t i = 1; i < key.size(); ++i) word = where(bit >= 32 * static_cast<int>(i), key[i], word);
    return trace::emit(ir::Op::shr, u32, {word, (bit & 31).astype(u32)});
  });
}

void TileSort::by_number(const Value& bits, FunctionRef<Value(const Value&)> number) const {
  by_digits(0, bits, [&](const Value& position, const Value& bit) {
    return trace::emit(ir::Op::shr, u32, {number(position).astype(u32), bit.astype(u32)});
  });
}

void TileSort::by_digits(const Value& begin, const Value& end, Digit digit) const {
  const Value item = local_id(), own = swizzled(item);
  const auto counter = [&](const Value& of) {
    const Value row = (of & 7).astype(i32) * shape_.items;
    return shape_.items % 256 == 0 ? row + own : swizzled(row + item);
  };
  const auto half = [](const Value& word, const Value& of) { return where((of & 8) != 0, word >> 16, word & 0xFFFF); };
  loop(begin, end, 4, [&](const Value& bit) {
    for (std::int64_t word = 0; word < counter_words; ++word) counters_.store(counter(trace::constant(word, u32)), 0);
    // To spare registers one word holds a digit, then how many like it came before in the run, then the position.
    Values tokens;
    for (std::int64_t k = 0; k < shape_.run; ++k) {
      const Value position = order_.load(item * shape_.run + k);
      tokens.push_back(where(position < count_, digit(position, bit) & 15, 15) | position.astype(u32) << 16);
    }
    for (Value& token : tokens) {
      const Value word = counters_.load(counter(token));
      counters_.store(counter(token), where((token & 8) != 0, word + (1 << 16), word + 1));
      token |= half(word, token) << 4;
    }
    add_up_counters();
    const Value low_digits = counters_.load(counter_words * shape_.items) << 16;
    for (const Value& token : tokens) {
      const Value rank = half(counters_.load(counter(token)) + low_digits, token) + (token >> 4 & 0xFFF);
      order_.store(rank.astype(i32), token >> 16);
    }
    trace::group_barrier();
  });
}

void TileSort::add_up_counters() const {
  const Value item = local_id();
  trace::group_barrier();
  Values before;
  Value own = trace::constant(0, u32);
  for (std::int64_t k = 0; k < counter_words; ++k) {
    before.push_back(own);
    own += counters_.load(swizzled(item * counter_words + k));
  }
  const Value start = group_exclusive_scan(own);
  for (std::size_t k = 0; k < before.size(); ++k)
    counters_.store(swizzled(item * counter_words + static_cast<std::int64_t>(k)), start + before[k]);
  counters_.store(counter_words * shape_.items, start + own, item == shape_.items - 1);
  trace::group_barrier();
}

void TileSort::for_each(FunctionRef<void(const Value&, const Value&, const Value&)> body) const {
  loop(local_id(), count_, shape_.items, [&](const Value& rank) {
    const Value position = order_.load(rank);
    body(rank, position, elements_.load(position));
  });
}

Candidate tile_sort_candidate(const SortJob& job) {
  const Target& target = job.device.target;
  // Counting ranks is quicker for shorter rows. A compiler that loops over items takes seconds for so many barriers.
  const std::int64_t shorter = target.loops_over_items ? 256 : 32;
  return {Schedule::tile_sort, !target.is_cpu && job.length <= TileShape::choose(job, job.length).size(),
          job.length > shorter};
}

// A tile holds as many whole rows as it can, and its last digits are their numbers.
void tile_sort(const SortJob& job) {
  const TileShape shape = TileShape::choose(job, job.length);
  const DType index = job.index();
  const std::int64_t rows = std::min(shape.size() / job.length, job.rows);
  const SmallVector<int, 5> words = sort_key_bits(job.type);
  Launch launch(job.device, "tile_sort");
  const BufferSlot source = launch.buffer(job.source, job.type),
                   result = launch.buffer(job.result, job.places.value_or(job.type));
  const NumberSlot offset = launch.integer(job.offset, index), each = launch.integer(rows * job.length, index),
                   size = launch.integer(job.rows * job.length, index),
                   row_bits = launch.integer(static_cast<int>(std::bit_width(static_cast<unsigned>(rows - 1))), i32);
  const Divisor by_length(launch, job.length, i32);
  launch.depends_on(shape, job.places.has_value());
  launch.run(Extent::of_groups({ceil_div(job.rows, rows), 1, 1}, shape.items, 32 * job.rows * job.length), [&] {
    const Value first = group_id(0, index) * *each;
    const TileSort tile(
        shape, job.type, minimum(*size - first, *each).astype(i32),
        [&](const Value& i, const Value& present) { return (*source).load(*offset + first + i, present); });
    tile.by_key(0, trace::constant(32 * (std::ssize(words) - 1) + words.back(), i32));
    tile.by_number(*row_bits, [&](const Value& position) {
      Value row = position;
      by_length.take_from(row);
      return row;
    });
    tile.for_each([&](const Value& rank, const Value& position, const Value& element) {
      Value row = position;
      (*result).store(first + rank, job.places ? by_length.take_from(row) : element);
    });
  });
}

}  // namespace weft::ops
