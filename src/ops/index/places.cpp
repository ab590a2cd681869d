#include "ops/index/places.hpp"

#include <weft/indexing.hpp>

#include "array/record.hpp"
#include "base/text.hpp"
#include "runtime/faults.hpp"
#include "schedule/map.hpp"

namespace weft::ops {

IndexCheck::IndexCheck(Launch& launch, const std::string& site, std::int64_t extent, DType index, Negative negative)
    : index_(index),
      record_(launch.buffer(runtime::fault_record(launch.device()), u32)),
      extent_(launch.integer(extent, index)),
      wrap_(launch.integer(negative == Negative::from_end ? extent : 0, index)),
      site_(launch.integer(runtime::fault_site(site), u32)) {}

IndexCheck::Place IndexCheck::operator()(const Value& given) const {
  const DType wide = unsigned_type(std::max(itemsize(given.dtype()), itemsize(index_)));
  const Value place = given.astype(wide) + where(given < 0, (*wrap_).astype(wide), 0);
  const Value valid = place < (*extent_).astype(wide);
  if_(!valid, [&] { runtime::report_fault(*record_, *site_, given, *extent_); });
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

Array checked_places(const std::string& site, const Array& indices, std::int64_t extent, DType type,
                     std::int64_t otherwise, Negative negative) {
  if (array::is_recorded(indices)) {
    return array::record({"index", {indices}},
                         [&] { return checked_places(site, indices, extent, type, otherwise, negative); });
  }
  const array::View& given = array::view_of(indices);
  runtime::DeviceState& device = given.device();
  Array result = array::allocate("index", given.shape(), type, device);
  if (result.size() == 0) return result;

  const runtime::Lock lock = device.lock();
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

Value partition_point(const Value& begin, const Value& end, FunctionRef<Value(const Value&)> is_before) {
  Value low = begin, high = end;
  while_([&] { return low < high; },
         [&] {
           const Value middle = low + ((high - low) >> 1), before = is_before(middle);
           low = where(before, middle + 1, low);
           high = where(before, high, middle);
         });
  return low;
}

}  // namespace weft::ops

weft::Array weft::checked_indices(const Array& indices, std::int64_t extent, std::string_view what) {
  const array::View& view = array::view_of(indices, what);
  ops::check_indices(what, view.device(), view);
  if (extent < 0) fail<ValueError>("checked_indices: the extent ", extent, " is negative");
  Array places =
      ops::checked_places(std::string(what), indices, extent, array::index_type(extent), 0, ops::Negative::refused);
  if (view.device().driver().is_host()) runtime::throw_pending_faults();
  return places;
}
