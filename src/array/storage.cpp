#include "array/storage.hpp"

#include "array/node.hpp"
#include "base/text.hpp"

namespace weft::array {

Storage::Storage(DeviceState& owner) : device(owner) {}

Storage::~Storage() {
  const runtime::Lock lock = device.lock();
  pending.reset();
  buffer = {};
}

void Storage::compute() {
  if (!pending) return;
  try {
    pending->compute(*this);
  } catch (...) {
    buffer = {};
    throw;
  }
  pending.reset();
}

void Storage::prepare_write() {
  compute();
  while (readers != nullptr) readers->owner->compute();
}

void fail_no_array(std::string_view operation) {
  fail<ValueError>(operation, ": the Array holds nothing: it was default-constructed or moved from");
}

Array make_array(View view) {
  Array array;
  detail::Access::view(array) = std::make_shared<const View>(std::move(view));
  return array;
}

Array with_layout(const View& view, Layout layout) {
  return make_array({view.storage, std::move(layout), view.type, view.writable});
}

Array allocate(std::string_view operation, const Shape& shape, DType type, DeviceState& device) {
  const std::int64_t size = check_shape(operation, shape, type);
  const runtime::Lock lock = device.lock();
  auto storage = std::make_shared<Storage>(device);
  storage->buffer = runtime::Buffer(device, size * itemsize(type), operation);
  return make_array({std::move(storage), Layout::row_major(shape), type, true});
}

void check_device(std::string_view operation, DeviceState& device, const View& view) {
  if (&view.device() == &device) return;
  fail<DeviceError>(operation, ": one operand is on ", device.spec(), " and another on ", view.device().spec(),
                    "; move one with Array::to");
}

runtime::Block for_reading(const Array& array) {
  Storage& storage = *view_of(array).storage;
  storage.compute();
  return storage.buffer.block();
}

runtime::Block for_writing(std::string_view operation, const Array& array) {
  const View& view = view_of(array, operation);
  if (!view.writable) {
    fail<ValueError>(operation, ": the array of shape ", view.shape(),
                     " is a read-only view, as every broadcast one is; write to a copy()");
  }
  view.storage->prepare_write();
  return view.storage->buffer.block();
}

bool may_overlap(const Storage& a, const Layout& a_layout, DType a_type, const View& b) {
  return &a == b.storage.get() && may_overlap(Region{a_layout, itemsize(a_type)}, Region{b.layout, itemsize(b.type)});
}

}  // namespace weft::array

bool weft::shares_memory(const Array& a, const Array& b) {
  const array::View &first = array::view_of(a, "shares_memory"), &second = array::view_of(b, "shares_memory");
  return first.storage == second.storage &&
         array::overlaps({first.layout, itemsize(first.type)}, {second.layout, itemsize(second.type)});
}
