// Reductions: a part from each tile, and a tree of tasks over the parts.
#include <algorithm>
#include <cmath>
#include <limits>
#include <weft/creation.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/tiles/operations.hpp>

#include "tiles/text.hpp"
#include "tiles/tiles.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

using Reduce = std::function<Array(const Array&, const Axes&)>;

/// An array and some of its axes.
struct Domain {
  Domain(const char* operation, const TiledArray& array, const Axes& given)
      : name(operation), x(operand_of(operation, array)), axes(checked_axes(operation, given, array.ndim())) {
    for (const int axis : axes) count *= x.shape[axis];
  }

  bool reduces(int axis) const { return std::ranges::count(axes, axis) > 0; }

  /// `values` with those of the reduced axes replaced.
  Shape with(Shape values, std::int64_t value) const {
    for (const int axis : axes) values[axis] = value;
    return values;
  }

  void need_elements() const {
    if (count == 0) refuse<ShapeError>(name, "there are no elements to choose from in shape ", x.shape);
  }

  /// Throws unless `type` can hold the indices or counts up to `most`.
  void need_room_for(std::int64_t most, DType type) const {
    if (type == boolean || inexact(type) == type)
      refuse<TypeError>(name, "the type must be an integer one, not ", type);
    const int bits = 8 * itemsize(type) - (type < u8 ? 1 : 0);
    if (bits < 63 && most >> bits > 0) refuse<ValueError>(name, type, " is too narrow for ", count, " elements");
  }

  const char* name;
  const Tiles& x;
  Axes axes;
  std::int64_t count = 1;
};

/// Its functions keep the reduced axes.
struct Fold {
  /// The reduction of one array. It gives the result's type, its errors, and its value for no elements.
  Reduce whole;
  /// Of a tile, which is the first input; the second is the matching tile of `centre`.
  std::function<Array(const Arrays&, const Block&)> part;
  Combine combine;
  /// Of the total, which is then converted to the result's type.
  std::function<Array(const Array&)> finish = [](const Array& total) { return total; };
  /// The result of a first pass, if there is one.
  TiledArray centre = {};
};

TiledArray fold(const Domain& domain, bool keepdims, const Fold& how) {
  const Tiles& x = domain.x;
  const DType type = how.whole(stand_in(x.type, 1), 0).dtype();
  const Tiling tiling(domain.name, domain.with(x.shape, 1), domain.with(x.tile, 1));
  Shape reduced_grid(x.grid.size(), 1);
  for (const int axis : domain.axes) reduced_grid[axis] = x.grid[axis];
  // An empty array may have any number of tiles along its other axes.
  const std::vector<Shape> offsets = x.futures.empty() ? std::vector<Shape>() : indices_of(reduced_grid);
  const auto finish = [type, last = how.finish](const Array& total) { return converted(last(total), type); };

  const auto submit = [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    if (offsets.empty()) {
      Shape shape = tiling.block(index).shape;
      for (const int axis : domain.axes) shape[axis] = std::min<std::int64_t>(x.shape[axis], 1);
      Body of_nothing = [shape, whole = how.whole, axes = domain.axes, from = x.type](const Arrays&) {
        return whole(weft::zeros(shape, from), axes);
      };
      return engine.submit({domain.name, index, dealer.place(index), std::move(of_nothing)});
    }
    std::vector<Future> parts;
    for (Shape source : offsets) {
      for (std::size_t axis = 0; axis < source.size(); ++axis) source[axis] += index[axis];
      std::vector<Future> inputs{x.at(source)};
      if (how.centre.has_value()) inputs.push_back(how.centre.tile(index));
      Body body = [part = how.part, block = x.block(source)](const Arrays& in) { return part(in, block); };
      const Place place = dealer.place_beside(inputs[0], index);
      parts.push_back(engine.submit({domain.name, source, place, std::move(body), std::move(inputs)}));
    }
    return combine_all(engine, domain.name, index, std::move(parts), dealer.place(index), how.combine, finish);
  };
  TiledArray result = build(domain.name, tiling, type, submit);
  if (keepdims) return result;
  Axes kept;
  for (int axis = 0; axis < result.ndim(); ++axis) {
    if (!domain.reduces(axis)) kept.push_back(axis);
  }
  return rearranged(result, kept);
}

/// For a reduction whose parts are reductions of the same kind.
TiledArray fold_alike(const Domain& domain, bool keepdims, const Reduce& reduce, Combine combine) {
  const auto part = [reduce, axes = domain.axes](const Arrays& in, const Block&) { return reduce(in[0], axes); };
  return fold(domain, keepdims, {reduce, part, combine});
}

using Total = Array (*)(const Array&, const Axes&, bool, DType);

TiledArray total(const Domain& domain, bool keepdims, DType type, Total reduce, Combine combine) {
  const auto whole = [=](const Array& x, const Axes& axes) { return reduce(x, axes, true, type); };
  const auto part = [=, axes = domain.axes](const Arrays& in, const Block&) {
    return reduce(is_half(type) ? converted(in[0], type) : in[0], axes, true, accumulator(type));
  };
  return fold(domain, keepdims, {whole, part, combine});
}

DType total_type(const TiledArray& x) { return weft::sum(stand_in(x.dtype(), 1)).dtype(); }

TiledArray average(const Domain& domain, bool keepdims) {
  const auto whole = [](const Array& x, const Axes& axes) { return weft::mean(x, axes, true); };
  const auto part = [axes = domain.axes](const Arrays& in, const Block&) {
    return weft::detail::sums_for_mean(in[0], axes);
  };
  const auto finish = [count = domain.count, type = domain.x.type](const Array& sums) {
    return weft::detail::mean_of_sums(sums, count, type);
  };
  return fold(domain, keepdims, {whole, part, weft::add, finish});
}

/// Some elements are described by their count, their mean and their standard deviation, stacked. This describes two
/// such sets together: Chan, Golub and LeVeque, "Algorithms for computing the sample variance" (1983).
Array pooled(const Array& a, const Array& b) {
  const Array count = a(0) + b(0), first = real(a(0)) / real(count), second = real(b(0)) / real(count);
  const Array within = hypot(real(a(2)) * sqrt(first), real(b(2)) * sqrt(second)), apart = b(1) - a(1);
  return weft::stack({count, a(1) + apart * second, hypot(within, abs(apart) * sqrt(first * second))});
}

/// The standard deviation, or its square. Means are rounded by as much as nearly equal elements differ, so they are
/// taken of the distances from the largest element.
TiledArray spread(const char* name, const TiledArray& x, const Axes& axes, bool keepdims, double correction,
                  bool squared) {
  const Domain domain(name, x, axes);
  const auto whole = [=](const Array& of, const Axes& over) { return weft::var(of, over, true, correction); };
  const auto part = [over = domain.axes](const Arrays& in, const Block&) {
    const Array halves = weft::detail::half_difference(in[0], in[1]), centre = weft::mean(halves, over, true);
    return weft::stack({weft::full_like(centre, halves.size() / centre.size()), centre, weft::std(halves, over, true)});
  };
  const auto count = static_cast<double>(domain.count);
  const auto finish = [=, factor = 2 * std::sqrt(count / std::max(count - correction, 0.0))](const Array& all) {
    const Array deviation = real(all(2)) * factor;
    return squared ? square(deviation) : deviation;
  };
  return fold(domain, keepdims, {whole, part, pooled, finish, domain.count > 0 ? max(x, axes, true) : TiledArray()});
}

using Extreme = TiledArray (*)(const TiledArray&, const Axes&, bool);

/// In two passes: the extreme, and then the least position that holds it. A NaN is the extreme wherever there is one.
TiledArray position(const char* name, Extreme extreme, const TiledArray& x, const Axes& axes, bool keepdims,
                    DType type) {
  const Domain domain(name, x, axes);
  domain.need_elements();
  const auto whole = [=](const Array& of, const Axes&) { return weft::argmax(of, type); };
  domain.need_room_for(domain.count - 1, type);

  const auto part = [axes = domain.axes, shape = x.shape(), count = domain.count](const Arrays& in,
                                                                                  const Block& block) {
    const DType index = count <= std::numeric_limits<std::int32_t>::max() ? i32 : i64;
    Array positions = weft::zeros({}, index);
    for (const int axis : axes) {
      Shape along(shape.size(), 1);
      along[axis] = block.shape[axis];
      const std::int64_t start = block.start[axis];
      positions = positions * shape[axis] + weft::arange(start, start + along[axis], 1, index).reshape(along);
    }
    return weft::min(weft::where(in[0] == in[1] || weft::isnan(in[0]), positions, count), axes, true);
  };
  Fold how{whole, part, weft::minimum};
  how.centre = extreme(x, axes, true);
  return fold(domain, keepdims, how);
}

}  // namespace

Axes detail::every_axis(const TiledArray& x) { return axes_up_to(x.ndim()); }

TiledArray sum(const TiledArray& x, const Axes& axes, bool keepdims) { return sum(x, axes, keepdims, total_type(x)); }

TiledArray sum(const TiledArray& x, const Axes& axes, bool keepdims, DType type) {
  return total({"sum", x, axes}, keepdims, type, weft::sum,
               type == boolean ? Combine(weft::logical_or) : Combine(weft::add));
}

TiledArray prod(const TiledArray& x, const Axes& axes, bool keepdims) { return prod(x, axes, keepdims, total_type(x)); }

TiledArray prod(const TiledArray& x, const Axes& axes, bool keepdims, DType type) {
  return total({"prod", x, axes}, keepdims, type, weft::prod, weft::multiply);
}

TiledArray max(const TiledArray& x, const Axes& axes, bool keepdims) {
  const Domain domain("max", x, axes);
  domain.need_elements();
  return fold_alike(
      domain, keepdims, [](const Array& a, const Axes& over) { return weft::max(a, over, true); }, weft::maximum);
}

TiledArray min(const TiledArray& x, const Axes& axes, bool keepdims) {
  const Domain domain("min", x, axes);
  domain.need_elements();
  return fold_alike(
      domain, keepdims, [](const Array& a, const Axes& over) { return weft::min(a, over, true); }, weft::minimum);
}

TiledArray all(const TiledArray& x, const Axes& axes, bool keepdims) {
  const auto reduce = [](const Array& a, const Axes& over) { return weft::all(a, over, true); };
  return fold_alike({"all", x, axes}, keepdims, reduce, weft::logical_and);
}

TiledArray any(const TiledArray& x, const Axes& axes, bool keepdims) {
  const auto reduce = [](const Array& a, const Axes& over) { return weft::any(a, over, true); };
  return fold_alike({"any", x, axes}, keepdims, reduce, weft::logical_or);
}

TiledArray mean(const TiledArray& x, const Axes& axes, bool keepdims) { return average({"mean", x, axes}, keepdims); }

TiledArray var(const TiledArray& x, const Axes& axes, bool keepdims, double correction) {
  return spread("var", x, axes, keepdims, correction, true);
}

TiledArray std(const TiledArray& x, const Axes& axes, bool keepdims, double correction) {
  return spread("std", x, axes, keepdims, correction, false);
}

TiledArray count_nonzero(const TiledArray& x, const Axes& axes, bool keepdims, DType type) {
  const Domain domain("count_nonzero", x, axes);
  domain.need_room_for(domain.count, type);
  const auto count = [type](const Array& a, const Axes& over) { return weft::count_nonzero(a, over, true, type); };
  return fold_alike(domain, keepdims, count, weft::add);
}

#define WEFT_POSITION(name, extreme)                                                                \
  TiledArray name(const TiledArray& x, DType type) { return name(x, none, false, type); }           \
  TiledArray name(const TiledArray& x, std::nullopt_t, bool keepdims, DType type) {                 \
    return position(#name, extreme, x, every_axis(x), keepdims, type);                              \
  }                                                                                                 \
  TiledArray name(const TiledArray& x, int axis, DType type) { return name(x, axis, false, type); } \
  TiledArray name(const TiledArray& x, int axis, bool keepdims, DType type) {                       \
    return position(#name, extreme, x, axis, keepdims, type);                                       \
  }
WEFT_POSITION(argmax, max)
WEFT_POSITION(argmin, min)
#undef WEFT_POSITION

}  // namespace weft::tiles
