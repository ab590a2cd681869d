#include "array/storage.hpp"

#include <map>
#include <set>
#include <vector>

#include "array/claim.hpp"
#include "array/holds.hpp"
#include "array/listener.hpp"
#include "array/node.hpp"
#include "array/saved.hpp"
#include "array/when_to_store.hpp"
#include "base/recycler.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace weft::array {
namespace {

/// The exposed storages of one piece of hardware, whose lock guards them.
std::set<Storage*>& exposed_storages(const DeviceState& device) {
  static auto* const mutex = new Mutex();
  static auto* const all = new std::map<const runtime::Hardware*, std::set<Storage*>>();
  const Lock lock(*mutex);
  return (*all)[&device.hardware];
}

/// How many bytes after the start of `a` that of `b` lies, if they may hold the same memory.
std::optional<std::int64_t> distance(const Storage& a, const Storage& b) {
  if (&a == &b) return 0;
  if (!a.exposed || !b.exposed) return std::nullopt;
  const runtime::Driver &here = a.device.driver(), &there = b.device.driver();
  if (&here != &there && !(here.is_host() && there.is_host())) return std::nullopt;
  const std::int64_t apart = reinterpret_cast<std::intptr_t>(b.buffer.block().handle) -
                             reinterpret_cast<std::intptr_t>(a.buffer.block().handle);
  const bool meet = here.has_addresses() ? apart < a.buffer.bytes() && -apart < b.buffer.bytes() : apart == 0;
  return meet ? std::optional(apart) : std::nullopt;
}

void compute_readers(const Storage& storage) {
  while (storage.readers != nullptr) {
    Storage& reader = *storage.readers->owner;
    if (const std::shared_ptr<Storage> held = reader.weak_from_this().lock()) {
      held->compute();
    } else {
      reader.pending.reset();  // another thread is about to destroy it
    }
  }
}

}  // namespace

Storage::Storage(DeviceState& owner) : device(owner) {}

Storage::~Storage() {
  const Claim claim(device);
  if (!claim.owns(*this)) claim.widen();
  if (exposed) exposed_storages(device).erase(this);
  pending.reset();
  if (buffer) buffer = {};
}

std::int64_t Storage::bytes() const { return pending ? pending->bytes : buffer.bytes(); }

void Storage::fill(runtime::Buffer elements) {
  if (!pending || is_being_computed_) return;
  buffer = std::move(elements);
  pending.reset();
}

void Storage::compute() {
  if (!pending) return;
  compute([&] {
    if (pending->depth > deepest_at_first_sight) split_unless_repaid(*pending);
    pending->compute(*this);
  });
}

void Storage::compute(FunctionRef<void()> how) {
  Mutex& mutex = device.hardware.mutex;
  while (is_being_computed_) mutex.wait();
  if (!pending) return;
  const auto finish = [&] {
    is_being_computed_ = false;
    mutex.notify_all();
  };
  is_being_computed_ = true;
  try {
    how();
  } catch (...) {
    buffer = {};
    finish();
    throw;
  }
  pending.reset();
  finish();
}

bool Storage::prepare_write(const Holds* own) {
  const auto settle = [&](Storage& storage) {
    if (storage.savers != nullptr) preserve_saved(storage);
    compute_readers(storage);
    if (own != nullptr && !own->empty()) return storage.holds_ == own->count(storage);
    while (storage.holds_ > 0) device.hardware.mutex.wait();
    return true;
  };
  compute();
  if (!settle(*this)) return false;
  if (upload && *upload) std::exchange(*upload, nullptr)->wait();
  if (!exposed) return true;
  std::vector<std::shared_ptr<Storage>> aliases;  // held, since computing a reader may drop the last handle to one
  for (Storage* other : exposed_storages(device)) {
    std::shared_ptr<Storage> alias = other->weak_from_this().lock();  // null while another thread is destroying it
    if (alias && (alias->readers != nullptr || alias->savers != nullptr || alias->holds_ > 0) &&
        distance(*this, *alias))
      aliases.push_back(std::move(alias));
  }
  return std::ranges::all_of(aliases, [&](const std::shared_ptr<Storage>& alias) { return settle(*alias); });
}

void Storage::expose() {
  if (!exposed.exchange(true)) exposed_storages(device).insert(this);
}

void fail_no_array(std::string_view operation) {
  fail<ValueError>(operation, ": the Array holds nothing: it was default-constructed or moved from");
}

Array make_array(View view) {
  Array array;
  detail::Access::view(array) = std::allocate_shared<View>(RecyclingAllocator<View>(), std::move(view));
  return array;
}

Array with_layout(const View& view, Layout layout) {
  return make_array({view.storage, std::move(layout), view.type, view.writable, view.is_argument});
}

bool is_sole_handle(const Array& array) {
  return detail::Access::view(array).use_count() == 1 && view_of(array).storage.use_count() == 1;
}

Form Form::of_storage(const View& view) {
  const Claim claim(*view.storage);
  const std::int64_t count = view.storage->bytes() / itemsize(view.type);
  return {view.layout.size() == count && view.layout.is_dense() ? view.shape() : Shape{count}, view.type,
          &view.device()};
}

Array whole_storage(const View& view) {
  return make_array({view.storage, Layout::row_major(Form::of_storage(view).shape), view.type, true, view.is_argument});
}

Array owned(Array array) {
  const View& view = view_of(array);
  bool is_whole = false;
  {
    const Claim claim(*view.storage);
    is_whole = view.writable && !view.storage->exposed && is_sole_handle(array) && view.layout.offset == 0 &&
               view.layout.is_dense() && view.layout.size() * itemsize(view.type) == view.storage->bytes();
  }
  return is_whole ? std::move(array) : array.copy();
}

Array adopt(const Form& form, runtime::Buffer buffer) {
  auto storage = std::allocate_shared<Storage>(RecyclingAllocator<Storage>(), *form.device);
  storage->buffer = std::move(buffer);
  return make_array({std::move(storage), Layout::row_major(form.shape), form.type, true});
}

Array allocate(std::string_view operation, const Shape& shape, DType type, DeviceState& device) {
  const std::int64_t size = check_shape(operation, shape, type);
  const Claim claim(device);
  return adopt({shape, type, &device}, runtime::Buffer(device, size * itemsize(type), operation));
}

void check_device(std::string_view operation, DeviceState& device, const View& view) {
  if (&view.device() == &device) return;
  fail<DeviceError>(operation, ": one operand is on ", device.spec(), " and another on ", view.device().spec(),
                    "; move one with Array::to");
}

runtime::Block for_reading(const Array& array) {
  if (is_watched(array)) note_loss(array);
  Storage& storage = *view_of(array).storage;
  storage.compute();
  return storage.buffer.block();
}

void check_writable(std::string_view operation, const View& view) {
  if (view.writable) return;
  fail<ValueError>(operation, ": the array of shape ", view.shape(),
                   " is a read-only view, as every broadcast one is; write to a copy()");
}

runtime::Block for_writing(std::string_view operation, const Array& array) {
  const View& view = view_of(array, operation);
  check_writable(operation, view);
  note_overwrite(operation, array);
  view.storage->prepare_write();
  return view.storage->buffer.block();
}

std::size_t size_on_host(std::string_view operation, const View& view, DType type) {
  const std::int64_t count = view.layout.size();
  if (count > os::physical_memory() / itemsize(type))
    fail<OutOfMemory>(operation, ": ", count, " elements of ", type, " do not fit in the host's memory");
  return static_cast<std::size_t>(count);
}

bool may_overlap(const Storage& a, const Layout& a_layout, DType a_type, const View& b) {
  const std::optional<std::int64_t> apart = distance(a, *b.storage);
  return apart && may_overlap(Region{a_layout, itemsize(a_type)}, Region{b.layout, itemsize(b.type), *apart});
}

}  // namespace weft::array

bool weft::shares_memory(const Array& a, const Array& b) {
  const array::View &first = array::view_of(a, "shares_memory"), &second = array::view_of(b, "shares_memory");
  const std::optional<std::int64_t> apart = array::distance(*first.storage, *second.storage);
  return apart && array::overlaps({first.layout, itemsize(first.type)}, {second.layout, itemsize(second.type), *apart});
}
