#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/searching.hpp>
#include <weft/sets.hpp>
#include <weft/sorting.hpp>

#include "ops/index/counted.hpp"
#include "ops/index/places.hpp"
#include "ops/index/put.hpp"

namespace weft {
namespace {

using array::view_of;

/// Whether each element of a sorted vector differs from the one before.
Array run_starts(const Array& sorted) {
  const Array first = ones({std::min<std::int64_t>(sorted.size(), 1)}, boolean, sorted.device());
  return concat({first, sorted(slice(1, none)) != sorted(slice(none, -1))});
}

/// The runs of equal elements in an array once it is flattened and sorted.
class Runs {
 public:
  /// Indices need the `order`, which takes longer to find than the sorted elements alone.
  Runs(std::string_view name, const Array& x, DType type, bool order) : shape_(view_of(x, name).shape()), type_(type) {
    ops::check_index_type(name, type, x.size());
    const Array flat = x.reshape({-1});
    if (order) order_ = argsort(flat, 0, array::index_type(flat.size()));
    sorted_ = order ? take(flat, order_) : sort(flat);
    starts_ = run_starts(sorted_);
    firsts_ = ops::true_places(starts_);
  }

  Array values() const { return take(sorted_, firsts_); }
  Array indices() const { return take(order_, firsts_).astype(type_); }
  Array counts() const {
    return diff(firsts_, 0, 1, {}, full({}, sorted_.size(), firsts_.dtype(), firsts_.device())).astype(type_);
  }
  Array inverse_indices() const {
    return ops::placed(order_.size(), order_, cumulative_sum(starts_, 0, type_) - 1).reshape(shape_);
  }

 private:
  Shape shape_;
  DType type_;
  Array order_, sorted_, starts_, firsts_;
};

}  // namespace

Array isin(const Array& x, const Array& set, bool invert) {
  const array::View &sought = view_of(x, "isin"), &members = view_of(set, "isin");
  array::check_device("isin", sought.device(), members);
  if (set.size() == 0) return full_like(x, invert, boolean);
  const Array sorted = sort(set.reshape({-1}));
  const Array places = searchsorted(sorted, x, Side::left, {}, array::index_type(set.size()));
  const Array nearest = take(sorted, minimum(places, set.size() - 1));
  return invert ? nearest != x : nearest == x;
}

Array isin(const Array& x, Scalar set, bool invert) { return invert ? x != set : x == set; }

Array isin(Scalar x, const Array& set, bool invert) { return invert ? all(set != x) : any(set == x); }

Array unique_values(const Array& x) { return Runs("unique_values", x, i64, false).values(); }

UniqueAllResult unique_all(const Array& x, DType type) {
  const Runs runs("unique_all", x, type, true);
  return {runs.values(), runs.indices(), runs.inverse_indices(), runs.counts()};
}

UniqueCountsResult unique_counts(const Array& x, DType type) {
  const Runs runs("unique_counts", x, type, false);
  return {runs.values(), runs.counts()};
}

UniqueInverseResult unique_inverse(const Array& x, DType type) {
  const Runs runs("unique_inverse", x, type, true);
  return {runs.values(), runs.inverse_indices()};
}

}  // namespace weft
