#include "ops/sort/digit_tree.hpp"

#include <weft/creation.hpp>

namespace weft::ops {
namespace {

constexpr int level_bits = 4, children = 1 << level_bits;

Value ancestor(std::size_t level) { return group_id(0) >> (level_bits * static_cast<int>(level)); }

}  // namespace

DigitTree::DigitTree(const SortJob& job, std::int64_t tiles, std::int64_t passes)
    : rows_(job.rows), nodes_{tiles}, leaves_(array::allocate("sort", {rows_ * tiles * digits}, i32, job.device)) {
  std::int64_t upper = 0;
  while (nodes_.back() > children) {
    nodes_.push_back(ceil_div(nodes_.back(), children));
    upper += nodes_.back();
  }
  if (upper > 0) sums_ = zeros({passes, rows_ * upper * digits}, i32, leaves_.device()).eval();
}

DigitTree::Slots::Slots(Launch& launch, const DigitTree& tree, std::int64_t pass) {
  std::int64_t start = 0;
  for (const std::int64_t nodes : tree.nodes_) {
    if (levels_.size() == 1) start = pass * tree.sums_.shape()[1];
    levels_.push_back({launch.buffer(array::for_reading(levels_.empty() ? tree.leaves_ : tree.sums_), i32),
                       launch.integer(start, i32), launch.integer(nodes, i32)});
    start += tree.rows_ * nodes * digits;
  }
}

void DigitTree::Slots::add(const Value& digit, const Value& count) const {
  (*levels_[0].counts).store(levels_[0].place(ancestor(0), digit), count);
  if_(count != 0, [&] {
    for (std::size_t i = 1; i < levels_.size(); ++i)
      (*levels_[i].counts).atomic(ir::Atomic::add, levels_[i].place(ancestor(i), digit), count);
  });
}

DigitTree::Slots::Counts DigitTree::Slots::of(const Value& digit) const {
  Counts counts{(*levels_[0].counts).load(levels_[0].place(ancestor(0), digit)), trace::constant(0, i32),
                trace::constant(0, i32)};
  for (std::size_t i = 0; i < levels_.size(); ++i) {
    const Level& level = levels_[i];
    const bool is_top = i + 1 == levels_.size();
    const Value own = ancestor(i), first = own & -children;
    for (int k = 0; k < children; ++k) {
      const Value count =
          (*level.counts).load(level.place(first + k, digit), first + k < (is_top ? *level.nodes : own));
      counts.in_earlier_tiles += is_top ? where(first + k < own, count, 0) : count;
      if (is_top) counts.in_row += count;
    }
  }
  return counts;
}

}  // namespace weft::ops
