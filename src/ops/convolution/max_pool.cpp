// The largest element of each window, and the way back from windows to images.
#include <cmath>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>

#include "base/types.hpp"
#include "graph/primitive.hpp"
#include "ops/linalg/team.hpp"
#include "schedule/choice.hpp"
#include "schedule/map.hpp"

namespace weft::ops {
namespace {

using array::Layout;
using array::view_of;
using detail::WindowAxis;
using detail::Windows;
using graph::Arrays;
using Point = FusedCode::Point;

/// The axes before those of space.
Shape leading(const Shape& shape, const Windows& windows) { return {shape.begin(), shape.end() - windows.axes.size()}; }

/// What both kernels share: each point of a result visits a box of elements of one image.
class Boxes {
 public:
  Boxes(std::string_view name, const Array& result, const Windows& windows, DType index)
      : launch(view_of(result).device(), name), fusion_(result.shape()), windows_(windows), index_(index) {
    output = stream(view_of(result).layout.strides, &result);
    for (std::size_t i = 0; i < windows.axes.size(); ++i) {
      Shape strides(fusion_.rank());
      strides[fusion_.rank() - windows.axes.size() + i] = 1;
      // As a step, it tells the schedule how many lanes to take.
      const array::Walk walk = array::Walk::of({fusion_.shape(), strides}, fusion_.rank());
      coordinates_.push_back(fusion_.steps()[fusion_.add_load(walk, nullptr, result.dtype())].index);
    }
  }

  /// A walk over the result, which writes `target` if there is one.
  std::size_t stream(const Shape& strides, const Array* target = nullptr, std::int64_t offset = 0) {
    const array::Walk walk = array::Walk::of({fusion_.shape(), strides, offset}, fusion_.rank());
    return fusion_.add_stream(walk, target != nullptr ? view_of(*target).storage.get() : nullptr,
                              target != nullptr ? target->dtype() : u8);
  }

  std::vector<NumberSlot> numbers(std::int64_t WindowAxis::* number) {
    std::vector<NumberSlot> slots;
    slots.reserve(windows_.axes.size());
    for (const WindowAxis& axis : windows_.axes) slots.push_back(launch.stride(axis.*number, index_));
    return slots;
  }

  /// In the body: along the axes of space.
  Values coordinates(const Point& point) const {
    Values all;
    for (const std::size_t each : coordinates_) all.push_back(point.offset(each));
    return all;
  }

  /// `visit` is called for each point of a box of these extents. A small one is unrolled.
  using Visit = FunctionRef<void(const Values& steps)>;
  void run(const Shape& box, FunctionRef<Value(Point&, const Values& coordinates, FunctionRef<void(Visit)>)> value) {
    const bool unrolls = element_count(box) <= 9;
    std::vector<NumberSlot> extents;
    for (const std::int64_t extent : box)
      extents.push_back(unrolls ? launch.fixed(static_cast<std::int32_t>(extent), index_)
                                : launch.integer(extent, index_));
    const std::function<void(const Values&, Visit)> walk = [&](const Values& steps, Visit visit) {
      if (steps.size() == box.size()) return visit(steps);
      const auto deeper = [&](const Value& step) {
        Values more = steps;
        more.push_back(step);
        walk(more, visit);
      };
      if (!unrolls) return loop(0, *extents[steps.size()], 1, deeper);
      for (std::int64_t step = 0; step < box[steps.size()]; ++step) deeper(trace::constant(step, index_));
    };
    const auto at = [&](Point& point) {
      return value(point, coordinates(point), [&](Visit visit) { walk({}, visit); });
    };
    for (const std::size_t each : coordinates_) launch.depends_on(each);
    run_map(launch, fusion_, output, at, index_, element_count(box));
  }

  Launch launch;
  std::size_t output;

 private:
  Fusion fusion_;
  const Windows& windows_;
  DType index_;
  std::vector<std::size_t> coordinates_;
};

Value is_below(const Value& x, const Value& end) {
  const DType distance = unsigned_type(itemsize(x.dtype()));
  return x.astype(distance) < end.astype(distance);
}

DType place_type(const Windows& windows) {
  return array::index_type(element_count(windows.shape({}, &WindowAxis::input)));
}

/// Wide enough for the windows' reach into the padding too.
DType index_for(const array::View& images, const Windows& windows) {
  double reach = static_cast<double>(images.layout.highest());
  for (std::size_t i = 0; i < windows.axes.size(); ++i) {
    const WindowAxis& axis = windows.axes[i];
    const std::int64_t stride = images.layout.strides[images.layout.rank() - windows.axes.size() + i];
    reach += static_cast<double>(axis.span() + axis.stride) * static_cast<double>(std::abs(stride) + 1);
  }
  return std::max({array::index_type(static_cast<std::int64_t>(std::min(reach, 1e18)), images.type),
                   array::index_type(images), place_type(windows)});
}

Arrays find_largest(graph::Call& call) {
  const Windows windows = Windows::from(call.attributes.numbers, 0);
  const array::View& source = call.view(0);
  const graph::Form& form = call.results[0];
  const Array largest = array::allocate("max_pool", form.shape, form.type, *form.device);
  const Array places = array::allocate("max_pool", form.shape, call.results[1].type, *form.device);
  if (largest.size() == 0) return {largest, places};
  const runtime::Lock lock = form.device->lock();
  const runtime::Block elements = array::for_reading(call.inputs[0]);
  const DType index = index_for(source, windows);

  Boxes boxes("max_pool", largest, windows, index);
  const BufferSlot from = boxes.launch.buffer(elements, source.type);
  Layout corners = source.layout;
  std::vector<NumberSlot> steps;
  for (std::size_t i = 0, axis = corners.rank() - windows.axes.size(); i < windows.axes.size(); ++i, ++axis) {
    steps.push_back(boxes.launch.stride(corners.strides[axis] * windows.axes[i].dilation, index));
    corners.offset -= corners.strides[axis] * windows.axes[i].before;
    corners.strides[axis] *= windows.axes[i].stride;
  }
  const std::size_t corner = boxes.stream(corners.strides, nullptr, corners.offset);
  const std::size_t second = boxes.stream(view_of(places).layout.strides, &places);
  const auto inputs = boxes.numbers(&WindowAxis::input), strides = boxes.numbers(&WindowAxis::stride);
  const auto dilations = boxes.numbers(&WindowAxis::dilation), befores = boxes.numbers(&WindowAxis::before);
  const auto sizes = boxes.numbers(&WindowAxis::size);
  const bool pads =
      std::ranges::any_of(windows.axes, [](const WindowAxis& axis) { return axis.before > 0 || axis.after() > 0; });
  boxes.launch.depends_on(pads);
  boxes.run(windows.shape({}, &WindowAxis::size), [&](Point& point, const Values& window, auto for_each) {
    const DType type = accumulator_type(source.type);
    Value best = trace::constant(is_float(type) ? -HUGE_VAL : 0, type), place = trace::constant(-1, index);
    Value has_any(false, boolean);
    const Value first = point.offset(corner);
    const auto take_in = [&](const Values& step, bool checks) {
      Value position = first, here = trace::constant(0, index), present = true;
      for (std::size_t i = 0; i < step.size(); ++i) {
        const Value coordinate = window[i] * *strides[i] - *befores[i] + step[i] * *dilations[i];
        if (checks) present = present && is_below(coordinate, *inputs[i]);
        here = here * *inputs[i] + coordinate;
        position += step[i] * *steps[i];
      }
      const Value element = (*from).load(position, present).astype(type);
      const Value wins = present && (element > best || element != element || !has_any);
      has_any = has_any || present;
      best = where(wins, element, best);
      place = where(wins, here, place);
    };
    const auto search = [&](bool checks) { for_each([&](const Values& step) { take_in(step, checks); }); };
    if (pads && point.packet_ends) {  // most of a CPU's packets meet no padding, and need no masks
      Value is_inside = true;
      for (const Value& end : *point.packet_ends) {
        const Values at_end = boxes.coordinates(point.moved(point.coordinates.size() - 1, end));
        for (std::size_t i = 0; i < at_end.size(); ++i) {
          const Value low = at_end[i] * *strides[i] - *befores[i];
          is_inside = is_inside && low >= 0 && low + (*sizes[i] - 1) * *dilations[i] < *inputs[i];
        }
      }
      if_(is_inside, [&] { search(false); }, [&] { search(true); });
    } else {
      search(pads);
    }
    point.store(second, place);
    return best;
  });
  return {largest, places};
}

Array dense(const Array& x) { return view_of(x).layout.is_dense() && view_of(x).layout.offset == 0 ? x : x.copy(); }

/// On a CPU, where a gather is slow: a thread clears an image, and adds each window's number at its place.
void scatter_back(const Array& values, const Array& places, const Array& result, const Windows& windows) {
  const DType type = result.dtype();
  Launch launch(view_of(result).device(), "max_unpool");
  const std::int64_t lanes = register_lanes(launch.target(), type),
                     size = element_count(windows.shape({}, &WindowAxis::input));
  const DType index = std::max(array::index_type(view_of(result)), array::index_type(view_of(values)));
  const BufferSlot from = launch.buffer(array::for_reading(values), type),
                   to = launch.buffer(array::for_reading(result), type);
  const BufferSlot chosen = launch.buffer(array::for_reading(places), places.dtype());
  const NumberSlot pixels = launch.integer(size, index),
                   count = launch.integer(values.size() / (result.size() / size), index);
  launch.depends_on(Schedule::unpool_by_images);
  launch.run(Extent::of_groups({result.size() / size, 1, 1}, lanes, result.size()), [&] {
    const Team team(launch.target(), lanes, index);
    const Value image = group_id(0, index) * *pixels, first = group_id(0, index) * *count;
    team.share(0, *pixels, [&](const Value& i) { (*to).store(image + i, 0); });
    team.barrier();
    team.once([&] {
      loop(first, first + *count, 1, [&](const Value& i) {
        const Value place = (*chosen).load(i).astype(index);
        if_(place >= 0, [&] { (*to).store(image + place, (*to).load(image + place) + (*from).load(i)); });
      });
    });
  });
}

/// Each element of the result adds up what the windows that chose it have, so no two items write one place.
Arrays spread_back(graph::Call& call) {
  const Windows windows = Windows::from(call.attributes.numbers, 0);
  const graph::Form& form = call.results[0];
  const Array result = array::allocate("max_unpool", form.shape, form.type, *form.device);
  if (result.size() == 0) return {result};
  const runtime::Lock lock = form.device->lock();
  const Array values = dense(call.inputs[0]), places = dense(call.inputs[1]);
  const runtime::Block value_block = array::for_reading(values), place_block = array::for_reading(places);
  const bool scatters = form.device->target.is_cpu && !is_half(form.type);
  if (is_chosen({Schedule::unpool_by_images, scatters, true})) {
    scatter_back(values, places, result, windows);
    return {result};
  }
  const DType index = std::max(index_for(view_of(result), windows), array::index_type(view_of(values)));

  Boxes boxes("max_unpool", result, windows, index);
  const BufferSlot from = boxes.launch.buffer(value_block, form.type),
                   chosen = boxes.launch.buffer(place_block, places.dtype());
  Shape image_strides = view_of(values).layout.strides, box;
  std::vector<Divisor> strides;
  for (std::size_t i = 0; i < windows.axes.size(); ++i) {
    image_strides[image_strides.size() - 1 - i] = 0;
    box.push_back(ceil_div(windows.axes[i].span(), windows.axes[i].stride));
    strides.emplace_back(boxes.launch, windows.axes[i].stride, index);
  }
  const std::size_t image = boxes.stream(image_strides);
  const auto inputs = boxes.numbers(&WindowAxis::input), counts = boxes.numbers(&WindowAxis::count);
  const auto befores = boxes.numbers(&WindowAxis::before);
  boxes.run(box, [&](Point& point, const Values& coordinates, auto for_each) {
    Value total = trace::constant(0, accumulator_type(form.type)), here = trace::constant(0, index);
    Values lasts;
    for (std::size_t i = 0; i < coordinates.size(); ++i) {
      here = here * *inputs[i] + coordinates[i];
      lasts.push_back(coordinates[i] + *befores[i]);
      strides[i].take_from(lasts[i]);
    }
    for_each([&](const Values& step) {
      Value window = trace::constant(0, index), present = true;
      for (std::size_t i = 0; i < step.size(); ++i) {
        present = present && is_below(lasts[i] - step[i], *counts[i]);
        window = window * *counts[i] + (lasts[i] - step[i]);
      }
      const Value position = point.offset(image) + where(present, window, 0);
      total += where(present && (*chosen).load(position) == here, (*from).load(position), 0);
    });
    return total;
  });
  return {result};
}

/// The elements of each image that the windows have chosen. A window that lies wholly in the padding has chosen -1.
Array pick(const Array& images, const Array& places, const Windows& windows) {
  const auto flattened = [&](const Array& x, std::int64_t WindowAxis::* extent) {
    Shape shape = leading(x.shape(), windows);
    shape.push_back(element_count(windows.shape({}, extent)));
    return x.reshape(shape);
  };
  const Array picked = take_along_axis(flattened(images, &WindowAxis::input), flattened(places, &WindowAxis::count));
  return where(places < 0, 0, picked.reshape(places.shape()));
}

/// From a number for each window, and the places that they chose, to images. Its numbers are Windows.
const graph::Primitive unpool_primitive({
    .name = "max_unpool",
    .infer =
        [](const graph::Call& call) {
          const Windows windows = Windows::from(call.attributes.numbers, 0);
          graph::Form form = graph::Form::of(call.view(0));
          form.shape = windows.shape(leading(form.shape, windows), &WindowAxis::input);
          return graph::only(std::move(form));
        },
    .run = spread_back,
    .jvp = graph::linear,
    .vjp =
        [](const graph::Backward& back) {
          return Arrays{pick(back.cotangents[0], back.inputs[1], Windows::from(back.attributes.numbers, 0)), Array()};
        },
    .batch = graph::over_leading_axes,
    .needs = [](const graph::Call& /*call*/,
                const std::vector<bool>& wanted) { return graph::Needs{wanted, {false, true}, false}; },
    .traits = {.replays = true},
});

/// It gives the largest element of each window, and its place in its image. Its numbers are Windows.
const graph::Primitive pool_primitive({
    .name = "max_pool",
    .infer =
        [](const graph::Call& call) {
          const Windows windows = Windows::from(call.attributes.numbers, 0);
          graph::Form form = graph::Form::of(call.view(0));
          form.shape = windows.shape(leading(form.shape, windows), &WindowAxis::count);
          return graph::Forms{form, {form.shape, place_type(windows), form.device}};
        },
    .run = find_largest,
    .jvp =
        [](const graph::Forward& forward) {
          const Windows windows = Windows::from(forward.call.attributes.numbers, 0);
          return Arrays{pick(forward.tangents[0], forward.outputs[1], windows), Array()};
        },
    .vjp =
        [](const graph::Backward& back) {
          return graph::apply(unpool_primitive, back.attributes, {back.cotangents[0], back.outputs[1]});
        },
    .keep = graph::Keep::outputs,
    .batch = graph::over_leading_axes,
    .traits = {.replays = true},
});

}  // namespace
}  // namespace weft::ops

namespace weft {

Array detail::largest_in_windows(const Array& x, const Windows& windows) {
  graph::Attributes attributes;
  windows.append_to(attributes.numbers);
  return graph::apply_one(ops::pool_primitive, std::move(attributes), {x});
}

}  // namespace weft
