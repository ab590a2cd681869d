#include "ops/sort/sort.hpp"

#include <numeric>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>

#include "array/subscript.hpp"
#include "graph/primitive.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/index/places.hpp"

namespace weft {
namespace ops {

Value ordered_bits(const Value& x) {
  const DType type = x.dtype(), bits_type = itemsize(type) == 8 ? u64 : u32;
  if (type == boolean || is_unsigned(type)) return x.astype(bits_type);
  const Value bits = x.reinterpret(unsigned_type(itemsize(type))).astype(bits_type), sign = sign_bit(type);
  if (is_signed(type)) return bits ^ sign;
  const Value magnitude = bits & (sign_bit(type) - 1);
  const Value infinity = encode_float(std::numeric_limits<double>::infinity(), type);
  return where(magnitude > infinity, bit_mask(type), where(bits != magnitude, sign - magnitude, sign + magnitude));
}

namespace {

/// Each element counts those that come before it. Quadratic, but with no passes, and so the quickest for short rows.
void rank_sort(const SortJob& job) {
  const Target& target = job.device.target;
  const DType index = job.index();
  Launch launch(job.device, "rank_sort");
  const BufferSlot source = launch.buffer(job.source, job.type),
                   result = launch.buffer(job.result, job.places.value_or(job.type));
  const NumberSlot offset = launch.integer(job.offset, index), length = launch.integer(job.length, index);
  const Divisor by_length(launch, job.length, index);
  // With a row to a group, a CPU reads each rival once for all lanes.
  const bool by_rows = target.is_cpu && job.length >= 8;
  launch.depends_on(job.places.has_value(), by_rows);
  Extent extent{{job.rows * job.length, 1, 1},
                {target.is_cpu ? register_lanes(target, f32) : group_size(target, 128), 1, 1}};
  if (by_rows) extent.items = {job.length, job.rows, 1};
  extent.elements = job.rows * job.length * job.length;
  launch.run(extent, [&] {
    Value row = by_rows ? group_id(1, index) : global_id(index);
    const Value place = by_rows ? global_id(index) : by_length.take_from(row), start = row * *length;
    const Value element = (*source).load(*offset + start + place);
    const Values key = sort_key(element);
    Value rank = trace::constant(0, i32);
    loop(0, *length, 1, [&](const Value& rival) {
      const Values other = sort_key((*source).load(*offset + start + rival));
      Value before = rival < place;
      for (std::size_t i = 0; i < key.size(); ++i) before = other[i] < key[i] || (other[i] == key[i] && before);
      rank += before.astype(i32);
    });
    (*result).store(start + rank, job.places ? place : element);
  });
}

Array sort_rows(std::string_view name, const Array& rows, std::optional<DType> places);

/// Keys too wide to be merged with their places are sorted a word at a time, from the least significant.
Array order_by_words(std::string_view name, const Array& rows) {
  static constexpr std::array<std::size_t, 5> numbers{0, 1, 2, 3, 4};
  const auto word_of = [](const void* number, const Values& in, DType) {
    return sort_key(in[0])[*static_cast<const std::size_t*>(number)];
  };
  const array::View& view = array::view_of(rows);
  Array order;
  for (const std::size_t& number : std::span(numbers).first(sort_key_bits(view.type).size())) {
    const Array word = elementwise(name, {word_of, &number, array::Formula::Cost::small}, {array::Input::of(rows)},
                                   view.shape(), u32, view.device());
    order = number == 0 ? sort_rows(name, word, i32)
                        : take_along_axis(order, sort_rows(name, take_along_axis(word, order, -1), i32), -1);
  }
  return order;
}

/// Of dense rows. The caller holds the device's lock.
Array sort_rows(std::string_view name, const Array& rows, std::optional<DType> places) {
  const array::View& view = array::view_of(rows);
  const Target& target = view.device().target;
  const std::int64_t length = view.shape().back(), longest_ranked = target.is_cpu ? 96 : 256;
  const bool has_wide_keys = is_complex(view.type) || (places && itemsize(view.type) == 8);
  if (is_chosen({Schedule::sort_by_words, target.is_cpu && target.i64 && has_wide_keys && view.layout.size() > 0,
                 length > longest_ranked && length <= longest_without_radix})) {
    const Array order = order_by_words(name, rows);
    return places ? order.astype(*places).eval() : take_along_axis(rows, order, -1);
  }
  Array result = array::allocate(name, view.shape(), places.value_or(view.type), view.device());
  if (result.size() == 0) return result;
  const SortJob job{view.device(),
                    array::for_reading(rows),
                    view.layout.offset,
                    view.type,
                    result.size() / length,
                    length,
                    array::for_reading(result),
                    places};
  const Schedule chosen = choose({merge_sort_candidate(job),
                                  tile_sort_candidate(job),
                                  {Schedule::rank_sort, true, length <= longest_ranked},
                                  {Schedule::radix_sort, true, true}});
  if (chosen == Schedule::merge_sort) merge_sort(job);
  if (chosen == Schedule::tile_sort) tile_sort(job);
  if (chosen == Schedule::rank_sort) rank_sort(job);
  if (chosen == Schedule::radix_sort) radix_sort(job);
  return result;
}

array::Arrays sort_along(const graph::Call& call, std::optional<DType> places) {
  const Array& x = call.inputs[0];
  const std::size_t rank = call.view(0).layout.rank(), along = static_cast<std::size_t>(call.attributes.axis());
  Axes swap(rank, 0);
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[along], swap.back());
  Array rows = x.permute(swap);
  if (!array::view_of(rows).layout.is_dense()) rows = rows.copy();

  const runtime::Lock lock = array::view_of(rows).device().lock();
  Array result = sort_rows(call.name(), rows, places);
  return graph::only(along + 1 == rank ? std::move(result) : result.permute(swap).copy().eval());
}

/// Each element's rank is where it went, and so where its gradient is.
array::Arrays pull_sort(const graph::Backward& back) {
  const Array& g = back.cotangents[0];
  const int axis = back.attributes.axis();
  const auto along = static_cast<std::size_t>(axis);
  const DType index = array::index_type(g.size());
  const Array ranks = argsort(argsort(back.inputs[0], axis, index), axis, index);
  const Array places = arange(g.size(), index, g.device()).reshape(g.shape());
  return {take(g.reshape({g.size()}), array::along(places, along, slice(0, 1)) + ranks * places.strides()[along], 0)};
}

// The number of both primitives is the axis.
const graph::Primitive sort_primitive({
    .name = "sort",
    .infer = graph::like_input,
    .run = [](graph::Call& call) { return sort_along(call, std::nullopt); },
    .jvp =
        [](const graph::Forward& forward) {
          const int axis = forward.call.attributes.axis();
          const Array& x = forward.call.inputs[0];
          return array::Arrays{
              take_along_axis(forward.tangents[0], argsort(x, axis, array::index_type(x.size())), axis)};
        },
    .vjp = pull_sort,
    .keep = graph::Keep::inputs,
    .batch = graph::along_next_axis,
    .traits = {.replays = true},
});

const graph::Primitive argsort_primitive({
    .name = "argsort",
    .infer =
        [](const graph::Call& call) {
          const array::View& view = call.view(0);
          check_index_type("argsort", call.attributes.type, view.shape()[call.attributes.axis()] - 1);
          return graph::Forms{{view.shape(), call.attributes.type, &view.device()}};
        },
    .run = [](graph::Call& call) { return sort_along(call, call.attributes.type); },
    .batch = graph::along_next_axis,
    .traits = {.replays = true},
});

Array apply_along(const graph::Primitive& primitive, const Array& x, int axis, DType type) {
  const std::size_t along = check_axis(primitive.name, axis, array::view_of(x, primitive.name).layout.rank());
  return graph::apply_one(primitive, {{static_cast<std::int64_t>(along)}, type}, {x});
}

}  // namespace

Values sort_key(const Value& element) {
  if (is_complex(element.dtype())) {  // NumPy puts a NaN in the imaginary part, then in the real one, last
    Values words = sort_key(imag(element));
    for (const Value& word : sort_key(real(element))) words.push_back(word);
    words.push_back(isnan(real(element)).astype(u32) * 2 + isnan(imag(element)).astype(u32));
    return words;
  }
  const Value bits = ordered_bits(element);
  return bits.dtype() == u32 ? Values{bits} : Values{bits.astype(u32), (bits >> 32).astype(u32)};
}

SmallVector<int, 5> sort_key_bits(DType type) {
  if (itemsize(type) < 4) return {type == boolean ? 1 : bit_width(type)};
  SmallVector<int, 5> bits(static_cast<std::size_t>(itemsize(type) / 4), 32);
  if (is_complex(type)) bits.push_back(2);
  return bits;
}

}  // namespace ops

Array sort(const Array& x, int axis) { return ops::apply_along(ops::sort_primitive, x, axis, {}); }

Array argsort(const Array& x, int axis, DType type) { return ops::apply_along(ops::argsort_primitive, x, axis, type); }

}  // namespace weft
