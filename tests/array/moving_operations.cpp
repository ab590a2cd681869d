// Views, rearrangements and subscripts: each element of the result is one of the operand's.
#include <numeric>

#include "array/operations.hpp"
#include "base/shapes.hpp"

namespace weft::test::twin {
namespace {

Shape with(Shape shape, int axis, std::int64_t value) {
  shape[axis] = value;
  return shape;
}

Shape part(const Shape& shape, int first, std::size_t last) { return {shape.begin() + first, shape.begin() + last}; }

Shape joined_shapes(Shape a, const Shape& b, const Shape& c = {}) {
  a.insert(a.end(), b.begin(), b.end());
  a.insert(a.end(), c.begin(), c.end());
  return a;
}

/// Indices into an axis, from either end.
struct Indices {
  Indices(Dice& dice, const Shape& given_shape, std::int64_t extent) : shape(given_shape) {
    require(extent > 0);
    Elements values;
    for (std::int64_t i = 0; i < element_count(shape); ++i) {
      places.push_back(dice.between(0, extent - 1));
      values.emplace_back(static_cast<double>(places.back() - (dice.one_in(2) ? extent : 0)));
    }
    array = of(Model(values, shape, dice.pick(std::array{i16, i32, i64}))).array;
  }

  /// Counted from the front. `index` may be one of a shape that these broadcast to.
  std::int64_t at(const Shape& index) const {
    std::int64_t flat = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      flat = flat * shape[axis] + index[index.size() - shape.size() + axis] % shape[axis];
    return places[flat];
  }

  Shape shape;
  std::vector<std::int64_t> places;
  Array array;
};

Twin moved_axis(Choices& choose, const Twin& x) {
  const int from = choose.axis_of(x), to = choose.axis_of(x);
  Axes order(x.ndim(), 0);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return {x.model.permuted(order), moveaxis(x.array, from, to - x.ndim())};
}

Twin with_new_axes(Choices& choose, const Twin& x) {
  const Model model = x.model.reshaped(joined_shapes({1}, x.shape(), {1}));
  return {model, choose.dice.one_in(2) ? x.array(newaxis, ellipsis, newaxis) : expand_dims(x.array, {0, -1})};
}

Twin transposed(Choices& choose, const Twin& x) {
  require(x.ndim() >= 2);
  Axes order = detail::every_axis(x.array);
  std::swap(order.back(), order.end()[-2]);
  return {x.model.permuted(order), choose.dice.one_in(2) ? x.array.T() : matrix_transpose(x.array)};
}

Twin broadcast_together(Choices& choose, const Twin& x) {
  const Twin y = choose.fitting(x.shape());
  return {broadcast(y, x.shape()).model, broadcast_arrays({x.array, y.array})[1]};
}

Twin unstacked(Choices& choose, const Twin& x) {
  const int axis = choose.axis_of(x);
  require(x.shape()[axis] > 0);
  const int place = choose.dice.between(0, x.shape()[axis] - 1);
  const Twin layer = sliced(x, axis, slice(place, place + 1));
  return {layer.model.reshaped(joined_shapes(part(x.shape(), 0, axis), part(x.shape(), axis + 1, x.ndim()))),
          choose.dice.one_in(2) ? unstack(x.array, axis)[place] : squeeze(layer.array, axis)};
}

Twin diagonal_of(Choices& choose, const Twin& x) {
  require(x.ndim() >= 2);
  const int k = choose.dice.between(-3, 3), down = std::max(-k, 0), across = std::max(k, 0);
  Shape shape = part(x.shape(), 0, x.ndim() - 1);
  shape.back() = std::max<std::int64_t>(std::min(shape.back() - down, x.shape().back() - across), 0);
  const auto source = [&](const Shape& index) {
    return joined_shapes(part(index, 0, index.size() - 1), {index.back() + down, index.back() + across});
  };
  return {x.model.view(shape, source), diagonal(x.array, k)};
}

/// The copy whose slices along `axis` are those of `x` at these places.
Model slices(const Twin& x, int axis, const std::vector<std::int64_t>& places) {
  const auto source = [&](const Shape& index) { return with(index, axis, places[index[axis]]); };
  return copied(x.model.view(with(x.shape(), axis, std::ssize(places)), source));
}

Twin rolled(Choices& choose, const Twin& x) {
  const int axis = choose.axis_of(x);
  const std::int64_t extent = x.shape()[axis], shift = choose.dice.one_in(3) ? extent / 2 : choose.dice.between(-9, 9);
  std::vector<std::int64_t> places(extent);
  for (std::int64_t i = 0; i < extent; ++i) places[((i + shift) % extent + extent) % extent] = i;
  return {slices(x, axis, places), shift == extent / 2 ? fft::fftshift(x.array, axis) : roll(x.array, shift, axis)};
}

Twin repeated(Choices& choose, const Twin& x) {
  const int axis = choose.axis_of(x), usual = choose.dice.between(0, 2);
  const bool alike = choose.dice.one_in(2);
  std::vector<std::int64_t> places;
  std::vector<std::uint8_t> counts;
  for (std::int64_t i = 0; i < x.shape()[axis]; ++i) {
    counts.push_back(alike ? usual : choose.dice.between(0, 2));
    places.insert(places.end(), counts.back(), i);
  }
  return {slices(x, axis, places), alike ? repeat(x.array, usual, axis) : repeat(x.array, asarray(counts), axis)};
}

Twin tiled(Choices& choose, const Twin& x) {
  const Shape counts{choose.dice.between(1, 2), choose.dice.between(0, 3)};
  const Model padded = x.model.reshaped(joined_shapes(Shape(std::max(2 - x.ndim(), 0), 1), x.shape()));
  Shape shape = padded.shape;
  for (int i = 0; i < 2; ++i) shape.end()[i - 2] *= counts[i];
  const auto source = [&](Shape index) {
    for (int axis = 0; axis < padded.ndim(); ++axis) index[axis] %= padded.shape[axis];
    return index;
  };
  return {copied(padded.view(shape, source)), tile(x.array, counts)};
}

Twin stacked(Choices& choose, const Twin& x) {
  const Twin y = choose.shaped(x.shape());
  const int axis = choose.dice.between(0, x.ndim());
  const Shape layer = joined_shapes(part(x.shape(), 0, axis), {1}, part(x.shape(), axis, x.ndim()));
  return {joined(reshaped(x, layer), reshaped(y, layer), axis).model, stack({x.array, y.array}, axis)};
}

Twin grid(Choices& choose, const Twin& x) {
  require(x.ndim() == 1);
  const Array other = choose.shaped({3}).array;
  return {copied(x.model.broadcast({3, x.shape()[0]})), meshgrid({x.array, other})[0]};
}

Twin triangle(Choices& choose, const Twin& x) {
  require(x.ndim() >= 2);
  const int k = choose.dice.between(-3, 3);
  const bool upper = choose.dice.one_in(2);
  Elements values = exact(x.model.values());
  auto next = values.begin();
  for_each_index(x.shape(), [&](const Shape& index) {
    const std::int64_t above = index.back() - index.end()[-2];
    if (upper ? above < k : above > k) *next = 0;
    ++next;
  });
  return {Model(values, x.shape(), x.type()), upper ? triu(x.array, k) : tril(x.array, k)};
}

Twin taken_along_axis(Choices& choose, const Twin& x) {
  const int axis = choose.axis_of(x);
  const Shape shape = with(x.shape(), axis, choose.dice.between(0, 3));
  const Indices indices(choose.dice, with(shape, choose.axis_of(x), 1), x.shape()[axis]);
  const auto source = [&](const Shape& index) { return with(index, axis, indices.at(index)); };
  return {copied(x.model.view(with(shape, axis, indices.shape[axis]), source)),
          take_along_axis(x.array, indices.array, axis)};
}

Twin scattered(Choices& choose, const Twin& x) {
  const int axis = choose.axis_of(x), count = choose.dice.between(0, 6);
  const Indices indices(choose.dice, {count}, x.shape()[axis]);
  const Twin updates = choose.fitting(with(x.shape(), axis, count));
  const DType type = result_type(x.type(), updates.type());
  require(!is_half(type));
  Elements totals = exact(converted(x, type).model.values());
  const Elements added = exact(converted(updates, type).model.broadcast(with(x.shape(), axis, count)).values());
  const std::int64_t inner = element_count(part(x.shape(), axis + 1, x.ndim()));
  for (std::int64_t i = 0; i < std::ssize(added); ++i) {
    Element& target =
        totals[(i / inner / count * x.shape()[axis] + indices.at({i / inner % count})) * inner + i % inner];
    target = exact({target + added[i]})[0];
  }
  return {Model(totals, x.shape(), type, true), scatter_add(x.array, indices.array, updates.array, axis)};
}

/// The places of `x` that a subscript chooses, and that subscript.
struct Selection {
  Model chosen;
  std::function<Array(const Array&)> of;
};

Selection by_mask(Choices& choose, const Twin& x) {
  const int rank = choose.dice.between(0, x.ndim()), first = choose.dice.one_in(2) ? 0 : x.ndim() - rank;
  const Twin mask = converted(choose.shaped(part(x.shape(), first, first + rank)), boolean);
  const Elements truths = mask.model.values();
  std::vector<Shape> found;
  auto next = truths.begin();
  for_each_index(mask.shape(), [&](const Shape& index) {
    if (*next++ != 0.0) found.push_back(index);
  });
  const auto source = [&](const Shape& index) {
    return joined_shapes(part(index, 0, first), found[index[first]], part(index, first + 1, index.size()));
  };
  const Shape shape = joined_shapes(part(x.shape(), 0, first), {found.size()}, part(x.shape(), first + rank, x.ndim()));
  return {x.model.view(shape, source),
          [=](const Array& a) { return first == 0 ? a(mask.array) : a(ellipsis, mask.array); }};
}

/// Of the last axis and one before it. Only if those are neighbours do the indices keep their place.
Selection by_indices(Choices& choose, const Twin& x) {
  require(x.ndim() >= 2);
  const bool apart = choose.dice.one_in(2);
  const int rank = x.ndim();
  const Shape picks{choose.dice.between(1, 3), choose.dice.between(0, 9)};
  const Indices rows(choose.dice, {picks[0], 1}, x.shape()[apart ? 0 : rank - 2]);
  const Indices columns(choose.dice, {picks[1]}, x.shape().back());
  const auto source = [&](const Shape& index) {
    const Shape pick = apart ? part(index, 0, 2) : part(index, rank - 2, rank);
    if (apart) return joined_shapes({rows.at(pick)}, part(index, 2, rank), {columns.at(pick)});
    return joined_shapes(part(index, 0, rank - 2), {rows.at(pick), columns.at(pick)});
  };
  const Shape shape =
      apart ? joined_shapes(picks, part(x.shape(), 1, rank - 1)) : joined_shapes(part(x.shape(), 0, rank - 2), picks);
  const Array i = rows.array, j = columns.array;
  return {x.model.view(shape, source), [=](const Array& a) { return apart ? a(i, ellipsis, j) : a(ellipsis, i, j); }};
}

Selection by_rows(Choices& choose, const Twin& x) {
  require(x.ndim() >= 1);
  const Indices rows(choose.dice, {choose.dice.between(0, 5)}, x.shape()[0]);
  const auto source = [&](const Shape& index) { return with(index, 0, rows.at({index[0]})); };
  return {x.model.view(with(x.shape(), 0, rows.places.size()), source),
          [i = rows.array](const Array& a) { return a(i); }};
}

template <Selection (*select)(Choices&, const Twin&)>
Twin read(Choices& choose, const Twin& x) {
  const Selection selection = select(choose, x);
  return {copied(selection.chosen), selection.of(x.array)};
}

template <Selection (*select)(Choices&, const Twin&)>
Twin written(Choices& choose, const Twin& x) {
  require(x.model.writable);
  const Selection selection = select(choose, x);
  const Twin source = choose.fitting(selection.chosen.shape);
  const bool adds = choose.dice.one_in(2);
  const Twin result = adds ? binary("add", of(copied(selection.chosen)), source) : source;
  require(!adds || kind_of(result.type()) == kind_of(x.type()));
  // The model changes last, since a transformation may refuse the write.
  const auto elements = copied(converted(result, x.type()).model.broadcast(selection.chosen.shape));
  if (adds) {
    selection.of(x.array) += source.array;
  } else {
    selection.of(x.array) = source.array;
  }
  selection.chosen.write(elements);
  return x;
}

Twin sent_and_back(Choices& /*choose*/, const Twin& x) {
  return {copied(x.model), x.array.to(device("reference,max-group=2")).to(x.array.device())};
}

}  // namespace

Operations moving_operations() {
  return {{"moveaxis", moved_axis},
          {"newaxis", with_new_axes},
          {"T", transposed},
          {"broadcast_arrays", broadcast_together},
          {"copy", [](Choices&, const Twin& x) { return Twin{copied(x.model), x.array.copy()}; }},
          {"unstack", unstacked},
          {"diagonal", diagonal_of},
          {"roll", rolled},
          {"repeat", repeated},
          {"tile", tiled},
          {"stack", stacked},
          {"meshgrid", grid},
          {"tril or triu", triangle},
          {"take_along_axis", taken_along_axis},
          {"scatter_add", scattered},
          {"to", sent_and_back},
          {"a read through a mask", read<by_mask>},
          {"a read of rows", read<by_rows>},
          {"a read at pairs of indices", read<by_indices>},
          {"a write through a mask", written<by_mask>},
          {"a write of rows", written<by_rows>},
          {"a write at pairs of indices", written<by_indices>}};
}

}  // namespace weft::test::twin
