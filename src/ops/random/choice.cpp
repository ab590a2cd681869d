// Drawing slices of an array.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/random.hpp>
#include <weft/reduction.hpp>
#include <weft/searching.hpp>
#include <weft/sorting.hpp>

#include "array/storage.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft {

// In f64, since a running total in f32 would lose the small weights among many.
Array Rng::choice(const Array& x, std::int64_t count, const ChoiceOptions& options) {
  const array::View& view = array::view_of(x, "choice");
  const std::int64_t extent = view.shape()[check_axis("choice", options.axis, view.layout.rank())];
  if (count < 0 || (count > extent && (!options.replace || extent == 0))) {
    fail<ValueError>("choice: ", count, " slices cannot be drawn from ", extent,
                     options.replace ? "" : " without replacement");
  }
  const Device device = x.device();
  const DType index = array::index_type(extent + 1);
  const auto at = [&](const Array& places) { return take(x, places, options.axis); };
  const Array& weights = options.weights;
  if (weights.has_value()) {
    array::check_device("choice", view.device(), array::view_of(weights));
    if (is_complex(weights.dtype())) fail<TypeError>("choice: the weights are ", weights.dtype());
    if (weights.shape() != Shape{extent})
      fail<ShapeError>("choice: weights of shape ", weights.shape(), " do not fit ", extent, " slices");
  }
  if (count == 0) return at(zeros({0}, index, device));
  if (!weights.has_value()) {
    return at(options.replace ? integers(0, extent, {count}, index, device)
                              : permutation(extent, index, device)(slice(0, count)));
  }
  const Array wide = stop_gradient(weights).astype(f64), shares = wide / max(wide);
  const Array is_valid =
      all(wide >= 0 && isfinite(wide)) && count_nonzero(wide, 0, false, index) >= (options.replace ? 1 : count);
  Array places;
  if (options.replace) {
    const Array totals = cumulative_sum(shares, 0);
    places =
        minimum(searchsorted(totals, uniform({count}, f64, device) * totals(-1), Side::right, {}, index), extent - 1);
  } else {
    // Efraimidis and Spirakis, "Weighted random sampling with a reservoir" (2006).
    places = argsort(log(exponential({extent}, f64, device)) - log(wide), 0, index)(slice(0, count));
  }
  return at(checked_indices(where(is_valid, places, -1), extent,
                            "choice: a weight is negative or not finite, or too few are positive"));
}

}  // namespace weft
