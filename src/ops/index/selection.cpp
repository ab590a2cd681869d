// Indexing with arrays, by NumPy's rules. The axes that they stand for are brought together and counted as one, so
// that reading is one `take` and writing one `put`.
#include "ops/index/selection.hpp"

#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/subscript.hpp>

#include "array/subscript.hpp"
#include "base/text.hpp"
#include "ops/index/counted.hpp"
#include "ops/index/places.hpp"
#include "ops/index/put.hpp"
#include "ops/index/take.hpp"

namespace weft {
namespace {

using array::Layout;
using array::View;
using array::view_of;
using detail::Subscript;
using Form = Subscript::Form;

/// A selection travels in the deleter of its result's view, so that no other array pays for it.
struct Carrier {
  void operator()(const View* view) const { delete view; }
  ops::Selection selection;
};

/// An array of a subscript, and the first axis that it stands for: of the indexed array, and of the subscript's view.
struct Pick {
  const Array* array;
  std::size_t axis_given, axis, axis_count;
};

struct Picks {
  SmallVector<Pick, 4> each;
  /// Where their shape goes in the result: at their place, or first if something stands between them.
  std::size_t place = 0;
};

Picks find_picks(const Shape& shape, std::span<const Subscript> index) {
  const std::size_t left = array::axes_left(shape, index);
  Picks picks;
  std::size_t given = 0, axis = 0, runs = 0;
  bool in_run = false;
  for (const Subscript& each : index) {
    const std::size_t used = each.form == Form::ellipsis ? left : array::axes_used(each);
    const bool picks_elements = each.form == Form::array || each.form == Form::integer;
    if (picks_elements && !in_run) picks.place = ++runs == 1 ? axis : 0;
    in_run = picks_elements;
    if (each.form == Form::array) picks.each.push_back({each.array, given, axis, used});
    given += used;
    if (each.form != Form::integer) axis += each.form == Form::new_axis ? 1 : used;
  }
  return picks;
}

Shape extents(const Shape& shape, std::size_t first, std::size_t count) {
  return Shape(shape.begin() + first, shape.begin() + first + count);
}

/// `x` with those axes as one.
Array merged(const Array& x, std::size_t first, std::size_t count) {
  Shape shape = x.shape();
  const std::int64_t extent = element_count(extents(shape, first, count));
  shape.erase(shape.begin() + first, shape.begin() + first + count);
  shape.insert(shape.begin() + first, extent);
  return x.reshape(shape);
}

/// The pick's row-major places along its axes, with one past the last for a bad index.
Array places_of(const Pick& pick, const View& base, DType index) {
  const View& given = view_of(*pick.array);
  const Shape covered = extents(base.shape(), pick.axis, pick.axis_count);
  if (given.type != boolean) {
    ops::check_indices("index", base.device(), given);
    return ops::checked_places("index: along axis " + std::to_string(pick.axis_given), *pick.array, covered[0], index,
                               covered[0]);
  }
  array::check_device("index", base.device(), given);
  if (!std::ranges::equal(given.shape(), covered, [](auto own, auto other) { return own == other || own == 0; })) {
    fail<IndexError>("index: a mask of shape ", given.shape(), " does not match the extents ", covered, " from axis ",
                     pick.axis_given);
  }
  const Array places = ops::true_places(*pick.array);
  return places.dtype() == index ? places : places.astype(index);
}

Array joint_places(const Picks& picks, const View& base) {
  const auto extent_of = [&](const Pick& pick) {
    return element_count(extents(base.shape(), pick.axis, pick.axis_count));
  };
  std::int64_t reach = 1;
  for (const Pick& pick : picks.each) reach *= std::max<std::int64_t>(extent_of(pick), 1);
  Array joint;
  std::int64_t count = 1;
  for (const Pick& pick : picks.each) {
    const Array places = places_of(pick, base, array::index_type(reach));
    const std::int64_t extent = extent_of(pick);
    if (joint.has_value()) broadcast_together("index", joint.shape(), places.shape());
    joint =
        !joint.has_value() ? places : where(joint < count && places < extent, joint * extent + places, count * extent);
    count *= extent;
  }
  return std::move(joint).eval();
}

Array selected(const Array& x, std::span<const Subscript> index) {
  const Array base = array::subscripted(view_of(x, "index"), index);
  const Picks picks = find_picks(x.shape(), index);
  const Array places = joint_places(picks, view_of(base));

  Axes chosen, destination;
  bool may_repeat = false;
  for (const Pick& pick : picks.each) {
    for (std::size_t i = 0; i < pick.axis_count; ++i) {
      destination.push_back(static_cast<int>(picks.place + chosen.size()));
      chosen.push_back(static_cast<int>(pick.axis + i));
    }
    may_repeat = may_repeat || pick.array->dtype() != boolean;
  }
  const Array together = moveaxis(base, chosen, destination);
  const Array read = ops::take_later(merged(together, picks.place, chosen.size()), places, picks.place);

  const View& from = view_of(together);
  Array result;
  detail::Access::view(result) = std::shared_ptr<const View>(
      new View(view_of(read)),
      Carrier{{from.storage, from.layout, from.type, from.writable, picks.place, chosen.size(), places, may_repeat}});
  return result;
}

}  // namespace

Array Array::select(std::initializer_list<Subscript> index) const {
  return selected(*this, {index.begin(), index.size()});
}

Array subscript(const Array& x, const std::vector<AxisIndex>& index) {
  const bool has_arrays = std::ranges::any_of(index, [](const AxisIndex& each) { return each.array != nullptr; });
  return has_arrays ? selected(x, index) : array::subscripted(view_of(x, "index"), index);
}

const ops::Selection* ops::selection_behind(const Array& array) {
  const std::shared_ptr<const View>& view = detail::Access::view(array);
  const Carrier* const carrier = std::get_deleter<Carrier>(view);
  return carrier != nullptr && view.use_count() == 1 ? &carrier->selection : nullptr;
}

void ops::Selection::write(const Array& values) const {
  if (storage.expired())
    fail<ValueError>("assign: the array that was indexed is a temporary, so the write would be lost; name it first");
  const Array target = array::make_array({storage.lock(), layout, type, writable});
  array::check_device("assign", view_of(target).device(), view_of(values));
  put(target, first_axis, axis_count, places, values,
      may_repeat && places.size() > 1 ? Places::may_repeat : Places::distinct);
}

Array take_along_axis(const Array& x, const Array& indices, int axis) {
  constexpr std::string_view name = "take_along_axis";
  const View &source = view_of(x, name), &picks = view_of(indices, name);
  ops::check_indices(name, source.device(), picks);
  const std::size_t along = check_axis(name, axis, source.layout.rank());
  Layout lines = Layout::row_major(source.shape());
  const std::int64_t extent = std::exchange(lines.shape[along], 1), size = source.layout.size();
  bool fits = picks.layout.rank() == lines.rank();
  for (std::size_t i = 0; fits && i < lines.rank(); ++i)
    fits = lines.shape[i] == 1 || picks.shape()[i] == 1 || lines.shape[i] == picks.shape()[i];
  if (!fits) {
    fail<ShapeError>(name, ": indices of shape ", picks.shape(), " do not fit shape ", source.shape(),
                     ": both need one rank, and the axes other than ", along, " must broadcast");
  }
  const Array places = ops::checked_places("take_along_axis: along axis " + std::to_string(along), indices, extent,
                                           array::index_type(size + extent), extent);
  const Array flat = array::positions(source.device(), lines) + places * lines.strides[along];
  return take(x, where(places < extent, flat, size));
}

}  // namespace weft
