#include "ops/convolution/correlation.hpp"

#include <weft/reduction.hpp>

#include "base/text.hpp"
#include "ops/matmul/gemm.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

using array::Layout;
using array::View;

Layout axes_of(const View& view, std::size_t first, std::size_t count) {
  const auto part = [&](const Shape& all) { return Shape(all.begin() + first, all.begin() + first + count); };
  return {part(view.shape()), part(view.layout.strides)};
}

/// A matrix for each group, whose columns count elements of memory.
Matrices by_offsets(View view, bool has_channels) {
  const Layout& given = view.layout;
  view.layout = {
      {given.shape[0], has_channels ? given.shape[1] : 1, 1}, {given.strides[0], given.strides[1], 1}, given.offset};
  return {std::move(view)};
}

DType index_of(const Correlation& c) {
  return std::max({array::index_type(c.input.layout.highest(), c.input.type), array::index_type(c.weights),
                   array::index_type(c.out.layout.highest() + c.parts() * c.part_stride, c.out.type),
                   array::index_type(c.places())});
}

std::int64_t pixels_of(const Correlation& c) { return c.places() / c.out.shape()[2]; }

/// With a window of one element, each image is a matrix.
bool correlate_as_product(const Correlation& c) {
  const std::int64_t images = c.out.shape()[2], pixels = pixels_of(c);
  const auto input = c.input.layout.reshaped({c.groups(), images, pixels, c.terms()});
  const auto weights = c.weights.layout.reshaped({c.groups(), 1, c.channels(), c.terms()});
  const auto out = c.out.layout.reshaped({c.groups(), c.channels(), images, pixels});
  const bool is_legal = c.terms() == c.weights.shape()[2] && input && weights && out;
  if (!is_chosen({Schedule::convolution_as_product, is_legal, is_legal && input->strides[2] == 1 && pixels >= 64}))
    return false;
  const auto matrices = [](View view, const Layout& layout, const Axes& order) {
    view.layout = layout;
    return Matrices::of(array::make_array(std::move(view)).permute(order));
  };
  multiply({.c = matrices(c.out, *out, {2, 0, 1, 3}),
            .a = matrices(c.weights, weights->broadcast({c.groups(), images, c.channels(), c.terms()}), {1, 0, 2, 3}),
            .b = matrices(c.input, *input, {1, 0, 3, 2}),
            .meeting = c.input.type,
            .epilogue = c.epilogue});
  return true;
}

/// On a CPU, whichever fills more of the lanes.
bool is_better_by_pixels(const Correlation& c) {
  const Target& target = c.device().target;
  if (!target.is_cpu) return c.channels() <= 4;
  const std::int64_t lanes = register_lanes(target, c.out.type), width = c.out.shape().back();
  return c.channels() < lanes && width * lanes >= c.channels() * round_up(width, lanes);
}

void generate(const Correlation& c) {
  if (choose({{Schedule::convolution_by_pixels, true, is_better_by_pixels(c)},
              {Schedule::convolution_in_tiles, true, true}}) == Schedule::convolution_by_pixels) {
    correlate_by_pixels(c);
  } else if (c.device().target.is_cpu) {
    correlate_in_cpu_tiles(c);
  } else {
    correlate_in_gpu_tiles(c);
  }
}

/// Many terms under a small result are cut into parts, so that all threads have some, and sums stay short. Their number
/// does not depend on the threads, and so neither do the roundings.
std::int64_t parts_of(const Correlation& c) {
  constexpr std::int64_t most_elements = 1 << 20, most_parts = 1024, least_parts = 4;
  const std::int64_t least_part = c.device().target.is_cpu ? 2048 : 512;
  const std::int64_t parts = std::min({c.terms() / least_part, most_elements / c.out.layout.size(), most_parts});
  return is_chosen({Schedule::convolution_in_parts, c.terms() > 1, parts >= least_parts})
             ? std::max<std::int64_t>(parts, 2)
             : 1;
}

void correlate_in_parts(const Correlation& whole, std::int64_t parts) {
  constexpr std::int64_t multiple = 840;  // of every short window's width, so that no part ends within one
  Correlation each{whole.input, whole.weights, whole.out};
  const std::int64_t width = merged_together({each.terms_in_input(), each.terms_in_weights()})[0].shape.back();
  each.part = round_up(ceil_div(each.terms(), parts), multiple % width == 0 ? width : 1);
  each.part_stride = whole.out.layout.size();
  Shape shape = whole.out.shape();
  shape.insert(shape.begin(), each.parts());
  const Array sums = array::allocate("convolve", shape, whole.out.type, whole.device());
  each.out = array::view_of(sums(0));
  generate(each);
  copy_into(whole.out, sum(sums, 0, whole.out.type).eval());
}

}  // namespace

Layout Correlation::places_in_input() const { return axes_of(input, 1, out.layout.rank() - 2); }
Layout Correlation::places_in_out() const { return axes_of(out, 2, out.layout.rank() - 2); }
Layout Correlation::terms_in_input() const { return axes_of(input, out.layout.rank() - 1, weights.layout.rank() - 2); }
Layout Correlation::terms_in_weights() const { return axes_of(weights, 2, weights.layout.rank() - 2); }

std::int64_t Correlation::work(std::int64_t lanes) const {
  const double each = static_cast<double>(terms()) / static_cast<double>(lanes) + 1;
  return static_cast<std::int64_t>(std::min(each * static_cast<double>(out.layout.size()), 1e17));
}

void correlate(const Correlation& correlation) {
  if (correlate_as_product(correlation)) return;
  if (is_chosen(winograd_candidate(correlation))) return correlate_by_winograd(correlation);
  if (const std::int64_t parts = parts_of(correlation); parts > 1) {
    correlate_in_parts(correlation, parts);
  } else {
    generate(correlation);
  }
}

void copy_into(const View& target, const Array& source) {
  Fusion fusion(target.shape());
  Fusion::Output output{};
  fusion.plan(target.device(), {}, [&] { output.step = fusion.add(array::view_of(source)); });
  output.stream =
      fusion.add_stream(array::Walk::of(target.layout, target.layout.rank()), target.storage.get(), target.type);
  run_fusion(target.device(), fusion, {&output, 1});
}

std::vector<Layout> merged_together(std::vector<Layout> layouts) {
  const Shape& shape = layouts[0].shape;
  for (std::size_t axis = shape.size(); axis-- > 0 && shape.size() > 1;) {
    const auto runs_on = [&](const Layout& each) {
      return axis + 1 < shape.size() && each.strides[axis] == each.strides[axis + 1] * shape[axis + 1];
    };
    const std::int64_t extent = shape[axis];
    if (extent != 1 && !std::ranges::all_of(layouts, runs_on)) continue;
    for (Layout& each : layouts) {
      if (extent != 1) each.shape[axis + 1] *= extent;
      each.shape.erase(each.shape.begin() + axis);
      each.strides.erase(each.strides.begin() + axis);
    }
  }
  return layouts;
}

Offsets::Offsets(Launch& launch, const std::vector<Layout>& layouts, DType index)
    : rank_(layouts[0].rank()),
      axes_(launch, layouts[0].shape, first_axes(rank_), index),
      width_(launch.integer(layouts[0].shape.back(), index)) {
  for (const Layout& layout : layouts) {
    for (const std::int64_t stride : layout.strides) strides_.push_back(launch.stride(stride, index));
  }
}

Offsets::Point Offsets::at(const Value& flat) const {
  Values coordinates(rank_, flat), offsets;
  axes_.unravel(flat, coordinates);
  for (std::size_t first = 0; first < strides_.size(); first += rank_) {
    Value offset = coordinates[0] * *strides_[first];
    for (std::size_t axis = 1; axis < rank_; ++axis) offset += coordinates[axis] * *strides_[first + axis];
    offsets.push_back(offset);
  }
  return {offsets, *width_ - coordinates.back()};
}

void Offsets::for_each_run(const Value& begin, const Value& end,
                           FunctionRef<void(const Value&, const Point&)> body) const {
  Value first = begin;
  while_([&] { return first < end; },
         [&] {
           const Point start = at(first), point{start.offsets, minimum(start.run, end - first)};
           body(Value(first), point);
           first += point.run;
         });
}

CorrelationCode::CorrelationCode(Launch& launch, const Correlation& c)
    : target(launch.target()),
      index(index_of(c)),
      address(target.is_cpu && target.i64 ? i64 : index),
      type(c.out.type),
      factor_type(holds_pairs(c.input.type, type) ? u32 : type),
      channels(launch.integer(c.channels(), index)),
      places(launch.integer(c.places(), index)),
      input_(launch, by_offsets(c.input, false), address),
      weights_(launch, by_offsets(c.weights, true), address),
      out_(launch, by_offsets(c.out, true), address),
      terms_(launch.integer(c.terms(), index)),
      part_(launch.integer(c.part > 0 ? c.part : c.terms(), index)),
      part_stride_(launch.integer(c.part_stride, index)),
      parts_(launch, c.parts(), index),
      pixels_(launch, pixels_of(c), index),
      // With one channel or one pixel, a run of places would go on from one image to the next.
      epilogue_(join_epilogue(launch, std::min(c.groups() * c.channels(), pixels_of(c)) > 1 ? c.epilogue : nullptr,
                              type, pixels_of(c))) {
  launch.describe([&] { return cat(c.places_in_out().shape, " by ", c.weights.shape()); });
}

CorrelationCode::Operands CorrelationCode::operands() const {
  Value group = group_id(2, index);
  const Value part = parts_.take_from(group), begin = part * *part_;
  const auto of_group = [&](const MatrixSlots& slots, DType loaded) {
    Matrix matrix = slots.at({group});
    matrix.meeting = matrix.type = loaded;
    return matrix;
  };
  return {of_group(input_, factor_type), of_group(weights_, factor_type),
          of_group(out_, type).from(0, part * *part_stride_), begin, begin + minimum(*part_, *terms_ - begin)};
}

CorrelationCode::Cell CorrelationCode::cell(const Value& position) const {
  Value row = position.astype(index);
  const Value column = pixels_.take_from(row);
  return {row, column};
}

void CorrelationCode::finish_run(const Team& team, const Matrix& out, const Value& rows, const Value& run) const {
  constexpr std::int64_t ahead = 8;  // rows
  const Cell first = cell(out.offset);
  const Value whole = run & -team.size();
  loop(0, rows, 1, [&](const Value& row) {
    const auto at = [&](const Value& column) { finish(first.row + row, first.column + column, out.load(row, column)); };
    const auto prefetch = [&](const Value& column) {
      epilogue_->prefetch(first.row + row + ahead, first.column + column);
    };
    loop(0, whole, team.size(), [&](const Value& column) {
      prefetch(column);
      at(column + team.lane());
    });
    prefetch(run - 1);
    if_(team.is_among(run - whole), [&] { at(whole + team.lane()); });
  });
}

}  // namespace weft::ops
