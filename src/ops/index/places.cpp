#include "ops/index/places.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>

#include "array/claim.hpp"
#include "base/text.hpp"
#include "runtime/faults.hpp"
#include "schedule/map.hpp"

namespace weft::ops {

IndexCheck::IndexCheck(Launch& launch, std::uint32_t site, std::int64_t extent, DType index, Negative negative)
    : index_(index),
      record_(launch.buffer(runtime::fault_record(launch.device()), u32)),
      extent_(launch.integer(extent, index)),
      wrap_(launch.integer(negative == Negative::from_end ? extent : 0, index)),
      site_(launch.integer(site, u32)) {}

IndexCheck::Place IndexCheck::operator()(const Value& given) const {
  const DType wide = unsigned_type(std::max(itemsize(given.dtype()), itemsize(index_)));
  const Value place = given.astype(wide) + where(given < 0, (*wrap_).astype(wide), 0);
  const Value valid = place < (*extent_).astype(wide);
  if_(!valid && *site_ != silent, [&] { runtime::report_fault(*record_, *site_, given, *extent_); });
  return {place.astype(index_), valid};
}

void check_indices(std::string_view operation, runtime::DeviceState& device, const array::View& indices) {
  array::check_device(operation, device, indices);
  if (!is_integer(indices.type)) fail<TypeError>(operation, ": the indices must be integers, not ", indices.type);
}

void check_index_type(std::string_view operation, DType type, std::int64_t most) {
  if (!is_integer(type)) fail<TypeError>(operation, ": indices must be integers, not ", type);
  if (most > 0 && !fits(most, type)) fail<ValueError>(operation, ": ", type, " cannot hold indices up to ", most);
}

namespace {

Array check_each(const graph::Call& call) {
  const auto& numbers = call.attributes.numbers;
  const auto site = static_cast<std::uint32_t>(numbers[0]);
  const std::int64_t extent = numbers[1], otherwise = numbers[2];
  const auto negative = static_cast<Negative>(numbers[3]);
  const DType type = call.attributes.type;
  const array::View& given = call.view(0);
  runtime::DeviceState& device = given.device();
  Array result = array::allocate("index", given.shape(), type, device);
  if (result.size() == 0) return result;

  const array::Claim claim(*given.storage);
  Fusion fusion(given.shape());
  Fusion::StepId pick = 0;
  fusion.plan(device, {.reserved_buffers = 2}, [&] { pick = fusion.add(given); });
  const std::size_t output =
      fusion.add_stream(array::Walk::row_major(given.shape()), array::view_of(result).storage.get(), type);
  Launch launch(device, "check_indices");
  launch.depends_on(pick);
  const IndexCheck check(launch, site, extent, array::index_type(extent), negative);
  const NumberSlot instead = launch.integer(otherwise, type);
  run_map(launch, fusion, output, [&](FusedCode::Point& point) {
    const IndexCheck::Place place = check(point[pick]);
    return where(place.valid, place.position.astype(type), *instead);
  });
  return result;
}

/// Its numbers are the site, the extent, what a bad index gives, and a Negative.
const graph::Primitive check_primitive({
    .name = "checked_indices",
    .infer =
        [](const graph::Call& call) {
          return graph::Forms{{call.view(0).shape(), call.attributes.type, &call.view(0).device()}};
        },
    .run =
        [](graph::Call& call) {
          Array places = check_each(call);
          // Only `checked_indices` refuses negative ones, and it promises to throw at once.
          if (static_cast<Negative>(call.attributes.numbers[3]) == Negative::refused)
            runtime::throw_known_faults(call.view(0).device());
          return graph::only(std::move(places));
        },
    .batch = graph::over_leading_axes,
    .traits = {.replays = true, .checks = true},
});

}  // namespace

Array checked_places(const std::string& site, const Array& indices, std::int64_t extent, DType type,
                     std::int64_t otherwise, Negative negative) {
  return graph::apply_one(check_primitive,
                          {{runtime::fault_site(site), extent, otherwise, static_cast<std::int64_t>(negative)}, type},
                          {indices});
}

MergedBatch::MergedBatch(std::string_view operation, const graph::Batched& batch, std::size_t axis) {
  Shape shape = batch.call.view(0).shape(), examples(batch.call.view(1).layout.rank() + 1, 1);
  const std::int64_t extent = shape[axis], all = shape[axis] = batch.size * extent;
  const DType index = array::index_type(all);
  examples[0] = batch.size;
  table = moveaxis(batch.spread(0), 0, static_cast<int>(axis)).reshape(shape);
  const Array own = checked_places(cat(operation, ": along axis ", axis), batch.inputs[1], extent, index, extent);
  places = where(own < extent, own + arange(batch.size, index, own.device()).reshape(examples) * extent, all);
}

Value partition_point(const Value& begin, const Value& end, FunctionRef<Value(const Value&)> is_before) {
  // The answer is one of the `width` + 1 places from `low` on. The width shrinks alike for every item.
  Value low = begin, width = end - begin;
  while_([&] { return width > 0; },
         [&] {
           const Value step = width - (width >> 1);
           low += where(is_before(low + step - 1), step, 0);
           width >>= 1;
         });
  return low;
}

}  // namespace weft::ops

weft::Array weft::checked_indices(const Array& indices, std::int64_t extent, std::string_view what) {
  const array::View& view = array::view_of(indices, what);
  ops::check_indices(what, view.device(), view);
  if (extent < 0) fail<ValueError>("checked_indices: the extent ", extent, " is negative");
  return ops::checked_places(std::string(what), indices, extent, array::index_type(extent), 0, ops::Negative::refused);
}
