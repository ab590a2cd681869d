// Running totals. Where lines are few and long, each chunk is first folded, and starts from the running total of the
// chunks before it, unless the device can do that in a single pass.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "array/claim.hpp"
#include "array/subscript.hpp"
#include "graph/primitive.hpp"
#include "ops/reduce/reduce.hpp"
#include "ops/reduce/single_pass.hpp"
#include "schedule/short_rows.hpp"
#include "schedule/subgroup.hpp"
#include "schedule/sweep.hpp"

namespace weft {
namespace {

using array::view_of;
using array::Walk;
using ops::Fusion;
using ops::Sweep;
using ops::SweepCode;
using Point = ops::FusedCode::Point;

struct Scan {
  std::string_view name;
  const array::Reducer& reducer;
  Scalar neutral;
};

/// `width` is the product of the extents after the axis.
Sweep choose_sweep(const Target& target, const Fusion& fusion, std::size_t axis, std::int64_t width, DType type) {
  Sweep sweep = Sweep::choose(target, fusion, axis, width, type, is_inexact(type));
  const std::int64_t lines = element_count(fusion.shape()) / fusion.shape()[axis];
  if (axis + 1 == fusion.rank() && fusion.shape()[axis] < 32) {
    // A processor overlaps short lines by itself, sooner than vectors could be filled with them.
    const std::int64_t together = !target.is_cpu       ? ops::group_size(target, 128)
                                  : fusion.is_costly() ? ops::fusion_lanes(target, fusion)
                                                       : 1;
    sweep = {Sweep::Style::flat, axis, {1, together}, fusion.shape()[axis]};
  } else if (sweep.style == Sweep::Style::along) {
    sweep.team = {target.is_cpu ? std::min<std::int64_t>(ops::register_lanes(target, type), 16)
                                : ops::group_size(target, target.max_subgroup)};
    sweep.chunk = target.is_cpu ? 8192 : 2048;
  }
  const std::int64_t enough = (sweep.style == Sweep::Style::along ? 64 : 4096) * (target.is_cpu ? 1 : 16);
  if (lines >= enough) sweep.chunk = fusion.shape()[axis];
  return sweep;
}

void scan_chunks(runtime::DeviceState& device, const Scan& scan, const Fusion& fusion, const Sweep& sweep,
                 Fusion::Use element, std::size_t output, std::optional<std::size_t> before) {
  ops::Launch launch(device, "scan");
  const DType type = element.type;
  const ir::StoreHint hint = ops::store_hint_by_lines(device.target, fusion, output);
  launch.depends_on(&scan.reducer, element.step, type, output, before.has_value(), hint);
  SweepCode kernel(launch, fusion, sweep);
  const auto combine = [&](const Values& a, const Values& b) { return scan.reducer.combine(scan.reducer, a, b); };
  kernel.run([&](const SweepCode::Share& share) {
    const Value neutral = trace::constant(scan.neutral, type);
    const auto carried_to = [&](const Point& line) {
      return before ? where(share.chunk > 0, line.moved(sweep.axis, share.chunk - 1).load(*before, share.chunk > 0),
                            neutral)
                    : neutral;
    };
    const auto advance = [&](const Point& line, const Value& position, const Value& total) {
      Point point = line.moved(sweep.axis, position);
      Value next = combine({total}, {point[element]})[0];
      point.store(output, next, hint);
      return next;
    };

    if (sweep.style == Sweep::Style::flat) {
      Value total = carried_to(share.start);
      ops::loop(share.begin, share.end, 1,
                [&](const Value& position) { total = advance(share.start, position, total); });
    } else if (sweep.style == Sweep::Style::strips) {
      const trace::Memory totals = trace::Memory::local(SweepCode::strip_width, type);
      kernel.for_each_line(share,
                           [&](const Value& line, const Point& point) { totals.store(line, carried_to(point)); });
      ops::loop(share.begin, share.end, 1, [&](const Value& position) {
        kernel.for_each_line(share, [&](const Value& line, const Point& point) {
          totals.store(line, advance(point, position, totals.load(line)));
        });
      });
    } else {
      // A GPU needs several loads in flight, and cannot move one past the store before it.
      const std::int64_t lanes = sweep.team.items,
                         batch = device.target.is_cpu || fusion.is_costly() || !device.target.shuffles ? 1 : 8;
      const auto at = [&](const Value& place) { return share.start.moved(sweep.axis, place); };
      ops::scan_line(device.target, lanes, batch,
                     {[&](const Value& place) { return at(place)[element]; },
                      [&](const Value& place, const Value& total) { at(place).store(output, total, hint); },
                      [&](const Value& first) { at(first + ops::local_id(kernel.code().index())).prefetch(lanes); },
                      share.begin, share.end, neutral},
                     carried_to(share.start), combine);
    }
  });
}

void scan_short_rows(runtime::DeviceState& device, const Scan& scan, const Fusion& fusion, Fusion::Use element,
                     std::size_t output) {
  ops::Launch launch(device, "scan_rows");
  launch.depends_on(&scan.reducer, element.step, element.type, output);
  const ops::FusedCode code(launch, fusion);
  Values total;
  ops::ShortRows(launch, code).fill(output, ir::StoreHint::none, [&](Point& column) {
    if (total.empty()) total.push_back(trace::constant(scan.neutral, element.type));
    total = scan.reducer.combine(scan.reducer, total, {column[element]});
    return total[0];
  });
}

Array run_scan(const Scan& scan, const Array& x, std::size_t axis, DType type) {
  const array::View& view = view_of(x);
  runtime::DeviceState& device = view.device();
  const array::Claim claim(*view.storage);
  Array result = array::allocate(scan.name, view.shape(), type, device);
  if (result.size() == 0) return result;
  Fusion fusion(view.shape());
  Fusion::Use element{0, accumulator_type(type)};
  fusion.plan(device, {.reserved_buffers = 2}, [&] { element.step = fusion.add(view); });

  // A stream that moves along the axis alone keeps it from being merged, and shows where it has gone.
  Walk marker{};
  marker.strides[axis] = 1;
  const std::size_t marked = fusion.add_stream(marker, nullptr, u8);
  const std::size_t output = fusion.add_stream(Walk::row_major(view.shape()), view_of(result).storage.get(), type);
  fusion.simplify_axes(output);
  std::size_t along = 0;
  while (fusion.walk(marked).strides[along] == 0) ++along;

  if (along + 1 == fusion.rank() && ops::is_chosen(ops::ShortRows::scan_candidate(device.target, fusion))) {
    scan_short_rows(device, scan, fusion, element, output);
    return result;
  }
  const std::int64_t width = element_count(Shape(view.shape().begin() + axis + 1, view.shape().end()));
  const Sweep sweep = choose_sweep(device.target, fusion, along, width, element.type);
  const Shape chunks = ops::chunked_shape(fusion, sweep);
  if (ops::is_chosen(ops::single_pass_candidate(device.target, fusion, along, element.type, chunks[along] > 1))) {
    (device.target.is_cpu ? ops::scan_once_on_cpu : ops::scan_once_on_gpu)(device, scan.reducer, scan.neutral, fusion,
                                                                           element, output);
    return result;
  }
  if (chunks[along] == 1) {
    scan_chunks(device, scan, fusion, sweep, element, output, std::nullopt);
    return result;
  }
  Array totals = array::allocate(scan.name, chunks, element.type, device);
  Fusion folding = fusion;
  const std::size_t total = folding.add_stream(Walk::row_major(chunks), view_of(totals).storage.get(), element.type);
  const Fusion::Use neutral{folding.add_number(encode(scan.neutral, element.type), element.type), element.type};
  ops::Launch launch(device, "scan_totals");
  ops::fold_chunks(launch, folding, sweep, {scan.reducer, {element}, {neutral}, [&](Point& point, const Values& sum) {
                                              point.store(total, sum[0]);
                                            }});
  totals = run_scan(scan, totals, along, element.type);
  const std::size_t before = fusion.add_stream(Walk::row_major(chunks), view_of(totals).storage.get(), element.type);
  scan_chunks(device, scan, fusion, sweep, element, output, before);
  return result;
}

Array part(const Array& x, std::size_t axis, std::int64_t start, std::int64_t stop) {
  return array::along(x, axis, slice(start, stop));
}

Array conjugated(const Array& x) { return is_complex(x.dtype()) ? conj(x) : x; }

// Each element's gradient is the product of those before it, times r[i] = g[i] + x[i + 1] r[i + 1]. That recurrence is
// solved by doubling (Kogge and Stone, 1973), which needs no division by elements that may be 0.
Array pull_cumulative_prod(const Array& x, const Array& y, Array g, std::size_t axis) {
  const std::int64_t n = x.shape()[axis];
  if (n == 0) return g;
  const int along = static_cast<int>(axis);
  Array factors = conjugated(part(x, axis, 1, n));
  for (std::int64_t reach = 1; reach < n; reach *= 2) {
    g = concat({part(g, axis, 0, n - reach) + factors * part(g, axis, reach, n), part(g, axis, n - reach, n)}, along);
    if (2 * reach < n) factors = part(factors, axis, 0, n - 2 * reach) * part(factors, axis, reach, n - reach);
  }
  return g * concat({ones_like(part(y, axis, 0, 1)), conjugated(part(y, axis, 0, n - 1))}, along);
}

// The number of both primitives is the axis.
graph::Forms infer(const graph::Call& call) {
  check_shape(call.name(), call.view(0).shape(), call.attributes.type);
  return {{call.view(0).shape(), call.attributes.type, &call.view(0).device()}};
}

array::Arrays run(const Scan& scan, const graph::Call& call) {
  const Array& x = call.inputs[0];
  const DType type = call.attributes.type;
  const auto axis = static_cast<std::size_t>(call.attributes.axis());
  if (x.shape()[axis] == 1) return graph::only(x.astype(type));
  return graph::only(run_scan(scan, is_half(type) && type != x.dtype() ? x.astype(type) : x, axis, type));
}

const graph::Primitive sum_primitive({
    .name = "cumulative_sum",
    .infer = infer,
    .run =
        [](graph::Call& call) {
          return run({"cumulative_sum", ops::sum_reducer, std::complex(-0.0, -0.0)}, call);
        },  // x + -0 is x
    .jvp = graph::linear,
    .vjp =
        [](const graph::Backward& back) {
          const int axis = back.attributes.axis();
          return array::Arrays{flip(cumulative_sum(flip(back.cotangents[0], axis), axis), axis)};
        },
    .keep = graph::Keep::nothing,
    .batch = graph::along_next_axis,
    .traits = {.replays = true},
});

const graph::Primitive product_primitive({
    .name = "cumulative_prod",
    .infer = infer,
    .run = [](graph::Call& call) { return run({"cumulative_prod", ops::product_reducer, 1}, call); },
    .vjp =
        [](const graph::Backward& back) {
          const Array& y = back.outputs[0];
          const auto axis = static_cast<std::size_t>(back.attributes.axis());
          return array::Arrays{pull_cumulative_prod(back.inputs[0].astype(y.dtype()), y, back.cotangents[0], axis)};
        },
    .batch = graph::along_next_axis,
    .traits = {.replays = true},
});

Array cumulative(const graph::Primitive& primitive, const Array& x, int axis, std::optional<DType> asked) {
  const auto along =
      static_cast<std::int64_t>(check_axis(primitive.name, axis, view_of(x, primitive.name).layout.rank()));
  return graph::apply_one(primitive, {{along}, asked.value_or(ops::total_type(x.dtype()))}, {x});
}

}  // namespace

Array cumulative_sum(const Array& x, int axis, std::optional<DType> type) {
  return cumulative(sum_primitive, x, axis, type);
}

Array cumulative_prod(const Array& x, int axis, std::optional<DType> type) {
  return cumulative(product_primitive, x, axis, type);
}

}  // namespace weft
