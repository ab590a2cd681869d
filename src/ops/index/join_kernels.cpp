#include "ops/index/join_kernels.hpp"

#include "array/storage.hpp"
#include "schedule/choice.hpp"
#include "schedule/indexing.hpp"
#include "schedule/interleave.hpp"

namespace weft::ops {
namespace {

using array::View;
using array::view_of;

/// They must lie all in one storage or each in its own, since every other mixture would take a kernel of its own.
bool share_a_launch(std::span<const Array> parts, const View& result) {
  constexpr std::int64_t most_elements = 1 << 12;
  const View& first = view_of(parts[0]);
  if (first.layout.size() == 0 || first.layout.size() > most_elements ||
      std::cmp_less_equal(result.device().target.max_buffers, join_batch) || array::index_type(result) != i32)
    return false;
  SmallVector<const array::Storage*, join_batch> storages;
  for (const Array& each : parts) {
    const View& view = view_of(each);
    if (view.type != result.type || view.shape() != first.shape() || !view.layout.is_dense() || view.storage->pending ||
        view.storage->counts || array::index_type(view) != i32)
      return false;
    if (std::ranges::count(storages, view.storage.get()) == 0) storages.push_back(view.storage.get());
  }
  return storages.size() == 1 || storages.size() == join_batch;
}

/// A row is all that lies along `axis` and those after it. The parts have one shape, and their rows are dense and
/// `source_pitch` elements apart. The kernel depends on none of the extents.
void copy_rows(std::span<const Array> parts, std::int64_t source_pitch, const View& out, std::size_t axis,
               std::int64_t start) {
  const std::int64_t step = out.layout.strides[axis], run = parts[0].shape()[axis] * step;
  const DType index = std::max(array::index_type(out), array::index_type(view_of(parts[0])));
  Launch launch(out.device(), "concat");
  struct Source {
    BufferSlot buffer;
    NumberSlot offset;
  };
  SmallVector<Source, join_batch> sources;
  for (const Array& each : parts) {
    const View& view = view_of(each);
    sources.push_back(
        {launch.buffer(view.storage->buffer.block(), out.type), launch.integer(view.layout.offset, index)});
  }
  const BufferSlot target = launch.buffer(out.storage->buffer.block(), out.type);
  const NumberSlot first = launch.integer(start, index), width = launch.integer(run, index),
                   pitch_in = launch.integer(source_pitch, index),
                   pitch_out = launch.integer(out.shape()[axis] * step, index);
  const Target& device = launch.target();
  const std::int64_t group = device.is_cpu ? register_lanes(device, out.type) : group_size(device, 64);
  launch.run({{run, parts[0].size() / run, 1}, {group, 1, 1}}, [&] {
    const Value column = global_id(0, index), row = global_id(1, index);
    Value place = *first + row * *pitch_out + column;
    for (const auto& [buffer, offset] : sources) {
      (*target).store(place, (*buffer).load(*offset + row * *pitch_in + column));
      place += *width;
    }
  });
}

}  // namespace

bool copy_batch(std::span<const Array> parts, const Array& result, std::size_t axis, std::int64_t start) {
  const View& out = view_of(result);
  const runtime::Lock lock = out.device().lock();
  if (!share_a_launch(parts, out)) return false;
  copy_rows(parts, parts[0].shape()[axis] * out.layout.strides[axis], out, axis, start);
  return true;
}

void copy_first_part(const Array& part, const Array& result, std::size_t axis) {
  const View &given = view_of(part), &out = view_of(result);
  const runtime::Lock lock = out.device().lock();
  const std::int64_t step = out.layout.strides[axis];
  Shape room = given.shape();
  if (axis > 0) room[axis] = std::max(room[axis], given.layout.strides[axis - 1] / step);
  const bool suits = given.type == out.type && given.layout.strides == array::Layout::row_major(room).strides;
  const Array rows = suits ? part : part.astype(out.type);
  array::for_reading(rows);
  copy_rows({&rows, 1}, (suits ? room : given.shape())[axis] * step, out, axis, 0);
}

bool join_short_rows(std::span<const Array> parts, const Array& result, std::size_t axis) {
  const View& out = view_of(result);
  const Target& target = out.device().target;
  const std::int64_t step = out.layout.strides[axis], width = out.shape()[axis] * step,
                     lanes = std::min<std::int64_t>(register_lanes(target, out.type), 16);
  const auto suits = [&](const Array& each) {
    return each.dtype() == out.type && each.size() > 0 && view_of(each).layout.is_dense();
  };
  const bool is_legal = target.is_cpu && width <= most_interleaved && result.size() >= lanes * width &&
                        parts.size() > 1 && std::cmp_less(parts.size(), target.max_buffers) &&
                        std::ranges::all_of(parts, suits);
  if (!is_chosen({Schedule::join_by_rows, is_legal, result.size() >= 8 * least_for_special_kernel})) return false;

  const runtime::Lock lock = out.device().lock();
  DType index = array::index_type(out);
  SmallVector<runtime::Block, 4> blocks;
  for (const Array& each : parts) {
    index = std::max(index, array::index_type(view_of(each)));
    blocks.push_back(array::for_reading(each));
  }
  Launch launch(out.device(), "concat_rows");
  struct Source {
    BufferSlot buffer;
    NumberSlot offset;
    std::int64_t width;
  };
  SmallVector<Source, 4> sources;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const View& view = view_of(parts[i]);
    sources.push_back(
        {launch.buffer(blocks[i], out.type), launch.integer(view.layout.offset, index), view.shape()[axis] * step});
    launch.depends_on(sources.back().width);
  }
  const BufferSlot joined = launch.buffer(out.storage->buffer.block(), out.type);
  const std::int64_t rows = result.size() / width;
  const NumberSlot height = launch.integer(rows, index);
  launch.run(Extent::of_groups({ceil_div(rows, lanes), 1, 1}, lanes, result.size()), [&] {
    // The last group overlaps the one before it, so nothing is masked.
    const Value first = minimum(group_id(0, index) * lanes, *height - lanes);
    const auto place = [&](std::int64_t its_width, std::int64_t k) {
      return first * its_width + local_id(index) + k * lanes;
    };
    Values fields;
    for (const Source& source : sources) {
      Values vectors;
      for (std::int64_t k = 0; k < source.width; ++k)
        vectors.push_back((*source.buffer).load(*source.offset + place(source.width, k)));
      for (const Value& field : deinterleave(vectors, lanes)) fields.push_back(field);
    }
    const Values vectors = interleave(fields, lanes);
    for (std::int64_t k = 0; k < width; ++k) (*joined).store(place(width, k), vectors[k]);
  });
  return true;
}

}  // namespace weft::ops
