// The norm of many arrays together. On a GPU one launch takes chunks of as many arrays as it has buffers for, each in
// units of its own largest element, and one more puts the chunks together.
#include <algorithm>
#include <weft/creation.hpp>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/reduction.hpp>

#include "graph/primitive.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops {
namespace {

using graph::Arrays;

constexpr std::int64_t run = 16;  // of an item's elements

template <class T>
T unit_for(const T& largest) {
  return where(largest > 0 && isfinite(largest), largest, 1);
}

graph::Forms infer(const graph::Call& call) {
  const bool is_wide = std::ranges::any_of(call.inputs, [](const Array& each) { return each.dtype() == f64; });
  return graph::Forms(2, {{}, is_wide ? f64 : f32, &call.view(0).device()});
}

Arrays expand(const graph::Call& call) {
  Array largest = zeros({}, call.results[0].type, call.inputs[0].device());
  for (const Array& each : call.inputs) {
    if (each.size() > 0) largest = maximum(largest, max(abs(each.eval()))).eval();
  }
  const Array unit = unit_for(largest).eval();
  Array squares = zeros_like(unit);
  for (const Array& each : call.inputs) squares = (squares + sum(square(each / unit))).eval();
  return {unit, sqrt(squares)};
}

/// The same elements in any order, next to each other in memory.
Array flattened(const Array& x) {
  const Shape strides = x.strides();
  Axes order;
  for (int axis = 0; axis < x.ndim(); ++axis) order.push_back(axis);
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return strides[axis]; });
  const Array sorted = x.permute(order);
  return array::view_of(sorted).layout.is_dense() ? sorted : x.copy();
}

/// In a kernel: folds over the group.
struct Folds {
  Value largest(const Value& own) const {
    return fold_group(target, items, {own},
                      [](const Values& a, const Values& b) { return Values{maximum(a[0], b[0])}; })[0];
  }
  Value sum(const Value& own) const { return sum_group(target, items, own); }

  const Target& target;
  std::int64_t items;
};

/// Writes each chunk's largest element and its sum of squares to the two rows of `chunks`, from `first` on. Gives how
/// many there were.
std::int64_t measure_chunks(std::span<const Array> arrays, const Array& chunks, std::int64_t first,
                            std::int64_t items) {
  struct Slots {
    BufferSlot buffer;
    NumberSlot offset, size, first_group;
  };
  Launch launch(array::view_of(chunks).device(), "norm_chunks");
  const DType type = chunks.dtype();
  std::vector<Slots> members;
  std::int64_t groups = 0;
  for (const Array& each : arrays) {
    const array::View& view = array::view_of(each);
    const DType index = array::index_type(view.layout.highest() + items * run, view.type);
    members.push_back({launch.buffer(array::for_reading(each), view.type), launch.integer(view.layout.offset, index),
                       launch.integer(each.size(), index), launch.integer(groups, i32)});
    groups += ceil_div(each.size(), items * run);
  }
  const BufferSlot out = launch.buffer(array::for_reading(chunks), type);
  const NumberSlot first_chunk = launch.integer(first, i32), end = launch.integer(groups, i32),
                   count = launch.integer(chunks.shape()[1], i32);
  launch.run(Extent::of_groups({groups, 1, 1}, items, groups * items * run), [&] {
    Values elements(run, trace::constant(0, type));
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Slots& member = members[i];
      if_(group_id(0) >= *member.first_group &&
              group_id(0) < *(i + 1 < members.size() ? members[i + 1].first_group : end),
          [&] {
            const Value start =
                (group_id(0) - *member.first_group).astype((*member.size).dtype()) * (items * run) + local_id();
            for (std::size_t k = 0; k < elements.size(); ++k) {
              const Value place = start + static_cast<std::int64_t>(k) * items;
              elements[k] = (*member.buffer).load(*member.offset + place, place < *member.size).astype(type);
            }
          });
    }
    const Folds folds{launch.target(), items};
    Value own = trace::constant(0, type), squares = own;
    for (const Value& element : elements) own = maximum(own, abs(element));
    const Value largest = folds.largest(own), unit = unit_for(largest);
    for (const Value& element : elements) squares += square(element / unit);
    const Value total = folds.sum(squares);
    (*out).store(local_id() * *count + *first_chunk + group_id(0), where(local_id() == 0, largest, total),
                 local_id() < 2);
  });
  return groups;
}

void join_chunks(const Array& chunks, const Arrays& results, std::int64_t items) {
  Launch launch(array::view_of(chunks).device(), "norm");
  const DType type = chunks.dtype();
  const auto slot = [&](const Array& x) { return launch.buffer(array::for_reading(x), type); };
  const BufferSlot pairs = slot(chunks), unit_slot = slot(results[0]), norm_slot = slot(results[1]);
  const NumberSlot count = launch.integer(chunks.shape()[1], i32);
  launch.run(Extent::of_groups({1, 1, 1}, items, chunks.size()), [&] {
    const Folds folds{launch.target(), items};
    Value own = trace::constant(0, type), squares = own;
    loop(local_id(), *count, items, [&](const Value& i) { own = maximum(own, (*pairs).load(i)); });
    const Value unit = unit_for(folds.largest(own));
    loop(local_id(), *count, items,
         [&](const Value& i) { squares += (*pairs).load(*count + i) * square((*pairs).load(i) / unit); });
    const Value total = folds.sum(squares);
    (*unit_slot).store(0, unit, local_id() == 0);
    (*norm_slot).store(0, sqrt(total), local_id() == 0);
  });
}

Arrays compute(graph::Call& call) {
  runtime::DeviceState& device = *call.results[0].device;
  const Target& target = device.target;
  const std::int64_t items = group_size(target, 256);
  if (target.is_cpu || items < 2) return expand(call);
  Arrays arrays;
  std::int64_t count = 0;
  for (const Array& each : call.inputs) {
    if (each.size() > 0) arrays.push_back(flattened(each));
    count += ceil_div(each.size(), items * run);
  }
  eval_together(arrays);
  const DType type = call.results[0].type;
  const runtime::Lock lock = device.lock();
  const Array chunks = array::allocate("norm", {2, count}, type, device);
  // One buffer is for the chunks, and one is left for spills.
  const auto most = static_cast<std::size_t>(std::min<std::int64_t>(target.max_buffers - 2, 64));
  std::int64_t done = 0;
  for (std::size_t i = 0; i < arrays.size(); i += most)
    done += measure_chunks(std::span(arrays).subspan(i, std::min(most, arrays.size() - i)), chunks, done, items);
  Arrays results{array::allocate("norm", {}, type, device), array::allocate("norm", {}, type, device)};
  join_chunks(chunks, results, items);
  return results;
}

const graph::Primitive norm_primitive(
    {.name = "joint_norm", .infer = infer, .run = compute, .expand = expand, .traits = {.replays = true}});

}  // namespace
}  // namespace weft::ops

std::vector<weft::Array> weft::detail::joint_norm(const std::vector<Array>& arrays) {
  return graph::apply(ops::norm_primitive, {}, arrays);
}
