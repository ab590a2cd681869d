#include "ops/sort/sorted_runs.hpp"

#include "base/types.hpp"
#include "ops/index/places.hpp"

namespace weft::ops {
namespace {

constexpr auto added = [](const Values& a, const Values& b) { return Values{a[0] + b[0]}; };
constexpr auto lesser = [](const Values& a, const Values& b) { return Values{minimum(a[0], b[0])}; };

}  // namespace

Value SortedRuns::end_of(const Run& run, const Value& limit) const {
  return partition_point(run.next, run.end, [&](const Value& i) { return load_(i, true) <= limit; });
}

// It bisects the range of the keys, and narrows each run to those that are still in doubt.
void SortedRuns::skip(Value count) {
  Value least = trace::constant(lowest_integer(key_), key_), most = trace::constant(highest_integer(key_), key_);
  Run doubtful = own_;
  while_([&] { return count > 0 && least < most; },
         [&] {
           const Value middle = (least & most) + ((least ^ most) >> 1), cut = end_of(doubtful, middle);
           const Value below = sum_group(target_, lanes_, cut - doubtful.next), are_passed = below <= count;
           doubtful.next = where(are_passed, cut, doubtful.next);
           doubtful.end = where(are_passed, doubtful.end, cut);
           least = where(are_passed, middle + 1, least);
           most = where(are_passed, most, middle);
           count -= where(are_passed, below, 0);
         });
  // Any that are still to be passed are equal, and come from the first lanes.
  const Value equals = doubtful.end - doubtful.next, before = scan_subgroup(lanes_, equals, added) - equals;
  own_.next = doubtful.next + minimum(maximum(count - before, 0), equals);
}

SortedRuns::Chunk SortedRuns::take(std::int64_t most) {
  const Value next = own_.next, end = minimum(next + most, own_.end), goes_on = end < own_.end;
  const Value last = where(goes_on, load_(end - 1, goes_on), highest_integer(key_));
  own_.next = end_of({next, end}, fold_group(target_, lanes_, {last}, lesser)[0]);
  return {{next, own_.next}, sum_group(target_, lanes_, own_.next - next)};
}

}  // namespace weft::ops
