// Operations along the lines of one axis: sorts, running totals and Fourier transforms.
#include <algorithm>
#include <bit>
#include <weft/fft.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>
#include <weft/tiles/operations.hpp>

#include "tiles/tiles.hpp"

namespace weft::tiles {
namespace {

using namespace detail;

Array along(const Array& x, int axis, const Slice& part) { return moveaxis(moveaxis(x, axis, 0)(part), 0, axis); }

Shape first_tile(const Tiles& x) { return x.block(Shape(x.shape.size())).shape; }

/// `f` of each tile, which keeps its shape, in its place.
TiledArray each_tile(const char* name, const TiledArray& array, DType type,
                     const std::function<Array(const Array&)>& f) {
  const Tiles& x = tiles_of(name, array);
  return build(name, x, type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    return engine.submit({name,
                          index,
                          dealer.place_beside(x.at(index), index),
                          [f](const Arrays& in) { return f(in[0]); },
                          {x.at(index)}});
  });
}

/// `array` in tiles that hold whole lines, and are no larger than its own unless one line is.
TiledArray in_whole_lines(const TiledArray& array, int axis) {
  if (array.size() == 0) return array;
  Shape tile = first_tile(tiles_of("retile", array));
  const std::int64_t elements = product(tile), length = array.shape()[axis];
  tile[axis] = 1;
  while (product(tile) > std::max<std::int64_t>(elements / length, 1)) {
    std::int64_t& longest = *std::ranges::max_element(tile);
    longest = (longest + 1) / 2;
  }
  tile[axis] = length;
  return array.retile(tile);
}

/// Merges each tile with the one `distance` on, if its position has the bit `p` as `r` has, and splits them again.
TiledArray merge_pairs(const TiledArray& array, int axis, std::int64_t distance, std::int64_t p, std::int64_t r) {
  const Tiles& x = tiles_of("sort", array);
  const auto is_lower = [&](std::int64_t i) { return i >= 0 && i + distance < x.grid[axis] && (i & p) == r; };
  return build("sort", x, x.type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    const bool keeps_first = is_lower(index[axis]);
    if (!keeps_first && !is_lower(index[axis] - distance)) return x.at(index);
    Shape lower = index, upper = index;
    (keeps_first ? upper : lower)[axis] += keeps_first ? distance : -distance;
    const Slice part = keeps_first ? slice(0, x.tile[axis]) : slice(x.tile[axis], none);
    Body body = [=](const Arrays& in) { return along(weft::sort(weft::concat(in, axis), axis), axis, part).copy(); };
    return engine.submit(
        {"sort", index, dealer.place_beside(x.at(index), index), std::move(body), {x.at(lower), x.at(upper)}});
  });
}

using Transform = Array (*)(const Array&, int axis);

TiledArray transformed(const char* name, Transform transform, const TiledArray& x, const Axes& axes) {
  const Tiles& given = operand_of(name, x);
  const DType type = transform(stand_in(given.type, 1), 0).dtype();
  TiledArray result = x;
  for (const int axis : checked_axes(name, axes, x.ndim())) {
    if (given.shape[axis] == 0) transform(stand_in(given.type, 0), 0);  // for its error
    result =
        each_tile(name, in_whole_lines(result, axis), type, [=](const Array& tile) { return transform(tile, axis); });
  }
  return conformed(result, given.tile, type);
}

Array forward(const Array& x, int axis) { return fft::fft(x, none, axis); }
Array backward(const Array& x, int axis) { return fft::ifft(x, none, axis); }

}  // namespace

// Lines that no tile could hold go through Batcher's network, with tiles for its keys: Knuth, "The Art of Computer
// Programming", algorithm 5.2.2M and exercise 5.3.4-38. The last tile may be short, since it keeps the largest.
TiledArray sort(const TiledArray& x, int axis) {
  const Tiles& given = operand_of("sort", x);
  axis = checked_axes("sort", axis, x.ndim())[0];
  const auto in_order = [axis](const Array& tile) { return weft::sort(tile, axis); };
  if (x.size() == 0) return x;
  if (given.shape[axis] <= product(first_tile(given)))
    return each_tile("sort", in_whole_lines(x, axis), given.type, in_order).retile(given.tile);
  TiledArray result = each_tile("sort", x, given.type, in_order);
  const auto half = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(given.grid[axis] - 1)));
  for (std::int64_t p = half; p > 0; p /= 2) {
    result = merge_pairs(result, axis, p, p, 0);
    for (std::int64_t q = half; q > p; q /= 2) result = merge_pairs(result, axis, q - p, p, p);
  }
  return result;
}

// Only the totals of the tiles pass along an axis.
TiledArray cumulative_sum(const TiledArray& x, int axis) {
  const Tiles& given = operand_of("cumulative_sum", x);
  axis = checked_axes("cumulative_sum", axis, x.ndim())[0];
  const DType type = weft::cumulative_sum(stand_in(given.type, 1), 0).dtype(), wide = accumulator(type);
  std::vector<Future> carries(given.futures.size());
  return build("cumulative_sum", given, type, [&](Engine& engine, const Dealer& dealer, const Shape& index) {
    Task task{"cumulative_sum", index, dealer.place_beside(given.at(index), index), {}, {given.at(index)}};
    Shape before = index;
    if (before[axis]-- > 0) task.inputs.push_back(std::move(carries[position_in(given.grid, before)]));
    const auto carried = [](const Array& sums, const Arrays& in) { return in.size() > 1 ? sums + in[1] : sums; };
    if (index[axis] + 1 < given.grid[axis]) {
      task.body = [=](const Arrays& in) { return carried(weft::sum(in[0], axis, true, wide), in); };
      carries[position_in(given.grid, index)] = engine.submit(task);
    }
    task.body = [=](const Arrays& in) { return converted(carried(weft::cumulative_sum(in[0], axis, wide), in), type); };
    return engine.submit(std::move(task));
  });
}

TiledArray fftn(const TiledArray& x) { return fftn(x, every_axis(x)); }
TiledArray fftn(const TiledArray& x, const Axes& axes) { return transformed("fftn", forward, x, axes); }

TiledArray ifftn(const TiledArray& x) { return ifftn(x, every_axis(x)); }
TiledArray ifftn(const TiledArray& x, const Axes& axes) { return transformed("ifftn", backward, x, axes); }

}  // namespace weft::tiles
