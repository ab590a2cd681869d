// Describing data: counts, quantiles, covariances and interpolation. Integers and booleans give f32 where a result has
// fractions.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>
#include <weft/array.hpp>

namespace weft {

struct Histogram {
  Array counts;  ///< i64, or the sums of the weights
  Array edges;   ///< one more than there are bins
};

/// How many elements fall in each bin between rising `edges`. A bin holds its lower edge, and the last its upper too.
/// Elements outside them all, and NaN, are left out. `weights` has the shape of `x`. Edges that fall, or are NaN, are
/// an IndexError, as for `take`.
Histogram histogram(const Array& x, const Array& edges, const Array& weights = {});

/// The same for equal bins over `range`. Without that they span the elements, which waits for the device, and throws
/// ValueError unless all are finite.
Histogram histogram(const Array& x, std::int64_t bins = 10, std::optional<std::pair<double, double>> range = none,
                    const Array& weights = {});

/// How often each of 0, 1, 2... occurs among integers, as i64, or the sum of its `weights`. It waits for the device,
/// since the largest decides the length. Throws ValueError for a negative one.
Array bincount(const Array& x, std::int64_t minlength = 0, const Array& weights = {});

/// The number that the fraction `q` of the elements lie below, interpolated between the nearest two, over all axes or
/// over `axes`. It is NaN if any element is. Throws ValueError unless `q` is from 0 to 1, and ShapeError for no
/// elements.
Array quantile(const Array& x, double q, std::nullopt_t axes = none, bool keepdims = false);
Array quantile(const Array& x, double q, const Axes& axes, bool keepdims = false);
/// Several from one sort, along a new first axis.
Array quantile(const Array& x, const std::vector<double>& q, std::nullopt_t axes = none, bool keepdims = false);
Array quantile(const Array& x, const std::vector<double>& q, const Axes& axes, bool keepdims = false);

/// The quantile of a half.
Array median(const Array& x, std::nullopt_t axes = none, bool keepdims = false);
Array median(const Array& x, const Axes& axes, bool keepdims = false);

/// As `sum` and `mean`, of the elements that are not NaN. The mean of none is NaN.
Array nansum(const Array& x, std::nullopt_t axes = none, bool keepdims = false);
Array nansum(const Array& x, const Axes& axes, bool keepdims = false);
Array nanmean(const Array& x, std::nullopt_t axes = none, bool keepdims = false);
Array nanmean(const Array& x, const Axes& axes, bool keepdims = false);

/// The covariances of the rows of each matrix, whose columns are the observations, as in NumPy. The sums are divided by
/// their count less `correction`. A vector gives its variance.
Array cov(const Array& x, double correction = 1);

/// At each `x`, the line through the points `(xp, fp)` on either side, and beyond the ends the nearest `fp`. Both are
/// vectors. An `xp` that falls, or is NaN, is an IndexError, as for `take`.
Array interp(const Array& x, const Array& xp, const Array& fp);

}  // namespace weft
