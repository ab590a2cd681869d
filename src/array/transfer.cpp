// Moving elements between the host and a device, and between devices.
#include "array/transfer.hpp"

#include <memory>
#include <weft/creation.hpp>
#include <weft/native.hpp>

#include "array/claim.hpp"
#include "array/listener.hpp"
#include "base/bits.hpp"
#include "base/text.hpp"
#include "runtime/faults.hpp"
#include "runtime/profile.hpp"

namespace weft {
namespace {

using array::View;
using array::view_of;

/// The array itself if its elements follow one another, else a copy in which they do.
Array dense(const Array& array) { return view_of(array).layout.is_dense() ? array.eval() : array.copy().eval(); }

std::int64_t byte_count(const View& view) { return view.layout.size() * itemsize(view.type); }

void read_bytes(const Array& source, std::int64_t first, void* host, std::int64_t bytes) {
  const View& view = view_of(source);
  const array::Claim claim(*view.storage);
  view.storage->buffer.read(host, view.layout.offset * itemsize(view.type) + first, bytes);
}

/// Calls `use(first, piece, bytes)` for each piece of a dense array's bytes, so that no second copy of it is ever
/// whole.
template <class Use>
void in_pieces(const Array& source, Use use) {
  const std::int64_t total = byte_count(view_of(source)), piece = std::min(total, std::int64_t{16} << 20);
  const auto staging = std::make_unique_for_overwrite<std::byte[]>(static_cast<std::size_t>(piece));
  for (std::int64_t first = 0; first < total; first += piece) {
    const std::int64_t bytes = std::min(piece, total - first);
    read_bytes(source, first, staging.get(), bytes);
    use(first, staging.get(), bytes);
  }
}

/// Copies between dense arrays with no stop on the way, if one is the host's or the drivers can.
bool copy_directly(const View& to, const View& from) {
  if (byte_count(from) == 0) return false;
  // Both locks in one step: another thread may be copying the other way.
  const std::scoped_lock locks(to.device().hardware.mutex, from.device().hardware.mutex);
  const std::int64_t offset = from.layout.offset * itemsize(from.type);
  const runtime::Buffer &source = from.storage->buffer, &target = to.storage->buffer;
  // Between two devices in the host's memory, the counters take the one called "cpu" for the host.
  if (from.device().driver().is_host() && to.device().spec() != "cpu") {
    const std::byte* const host = static_cast<const std::byte*>(source.block().handle) + offset;
    if (!from.storage->upload || from.storage->outside_writers > 0) {
      target.write(0, host, byte_count(from));
    } else if (runtime::FencePtr end = target.queue_write(0, host, byte_count(from))) {
      *from.storage->upload = std::move(end);  // only one driver knows the memory, and its uploads end in order
    }
    return true;
  }
  if (to.device().driver().is_host()) {
    source.read(target.block().handle, offset, byte_count(from));
    return true;
  }
  return runtime::profiled_attempt(to.device(), runtime::Event::of_transfer("from a peer", byte_count(from)), [&] {
    return to.device().driver().copy_from_peer(target.block(), 0, from.device().driver(), source.block(),
                                               static_cast<std::size_t>(offset),
                                               static_cast<std::size_t>(byte_count(from)));
  });
}

void check_bytes(std::string_view operation, std::size_t bytes, const void* host, const Shape& shape, DType type) {
  const auto size = static_cast<std::size_t>(check_shape(operation, shape, type)),
             each = static_cast<std::size_t>(itemsize(type));
  if (bytes != size * each) {
    fail<ShapeError>(operation, ": shape ", shape, " has ", size, " elements, but ",
                     bytes % each == 0 ? cat(bytes / each) : cat(bytes, " bytes"), " were given");
  }
  if (host == nullptr && bytes > 0) fail<ValueError>(operation, ": the pointer is null");
}

}  // namespace

Array from_bytes(const void* host, std::size_t bytes, const Shape& shape, DType type, Device device) {
  check_bytes("asarray", bytes, host, shape, type);
  runtime::DeviceState& state = runtime::state_of(device);
  const array::Claim claim(state);
  Array result = array::allocate("asarray", shape, type, state);
  view_of(result).storage->buffer.write(0, host, static_cast<std::int64_t>(bytes));
  return result;
}

void from_bytes_into(const Array& out, const void* host, std::size_t bytes) {
  const View& view = view_of(out, "from_bytes_into");
  check_bytes("from_bytes_into", bytes, host, view.shape(), view.type);
  // On the host the bytes might be the array's own.
  const bool may_overlap = view.device().driver().is_host() && view.storage->exposed;
  if (!view.layout.is_dense() || may_overlap || array::is_hidden(out))
    return out.assign(from_bytes(host, bytes, view.shape(), view.type, out.device()));
  const runtime::Lock lock = view.device().lock();
  array::for_writing("from_bytes_into", out);
  view.storage->buffer.write(view.layout.offset * itemsize(view.type), host, static_cast<std::int64_t>(bytes));
}

void to_bytes(const Array& array, void* host, std::size_t bytes) {
  const View& view = view_of(array, "to_bytes");
  check_bytes("to_bytes", bytes, host, view.shape(), view.type);
  array::note_host_read(array);
  const array::Pause pause;
  if (bytes > 0) read_bytes(dense(array), 0, host, static_cast<std::int64_t>(bytes));
  runtime::throw_pending_faults();
}

void detail::Fence::wait() const {
  if (end_) static_cast<const runtime::Fence*>(end_.get())->wait();
  runtime::throw_pending_faults();
}

detail::Fence detail::Fence::after_work_on(Device device) {
  runtime::DeviceState& state = runtime::state_of(device);
  const runtime::Lock lock = state.lock();
  return Fence(state.driver().mark());
}

detail::Fence detail::Fence::after_download(const Array& source, void* host) {
  const View& view = view_of(source);
  const runtime::Lock lock = view.device().lock();
  array::for_reading(source);
  return Fence(view.storage->buffer.queue_read(host, view.layout.offset * itemsize(view.type), byte_count(view)));
}

detail::Fence detail::Fence::after_upload(const Array& out, const void* host) {
  const View& view = view_of(out);
  const runtime::Lock lock = view.device().lock();
  array::for_writing("upload", out);
  return Fence(view.storage->buffer.queue_write(view.layout.offset * itemsize(view.type), host, byte_count(view)));
}

Array Array::eval() const& {
  const View& view = view_of(*this, "eval");
  if (view.storage->is_placeholder && array::has_listener(*this)) return *this;
  const array::Claim claim(*view.storage);
  view.storage->compute();
  return *this;
}

std::size_t Array::readable_size(DType type) const {
  return array::size_on_host("to_vector", view_of(*this, "to_vector"), type);
}

void Array::read(void* host, DType type) const {
  const View& view = view_of(*this);
  if (type == view.type && type != boolean) {
    to_bytes(*this, host, static_cast<std::size_t>(byte_count(view)));
    return;
  }
  array::note_host_read(*this);
  const array::Pause pause;
  const int each = itemsize(view.type);
  in_pieces(dense(*this), [&](std::int64_t first, const std::byte* piece, std::int64_t bytes) {
    convert_elements(piece, view.type, static_cast<std::byte*>(host) + first / each * itemsize(type), type,
                     static_cast<std::size_t>(bytes / each));
  });
  runtime::throw_pending_faults();
}

void Array::read_item(void* host, DType type) const {
  const View& view = view_of(*this, "item");
  if (view.layout.size() != 1)
    fail<ShapeError>("item: shape ", view.shape(), " has ", view.layout.size(), " elements, not 1");
  read(host, type);
}

Array array::copy_to(const Array& x, DeviceState& destination) {
  Array result = allocate("to", x.shape(), x.dtype(), destination);
  const Array source = dense(x);
  runtime::throw_pending_faults();
  if (copy_directly(view_of(result), view_of(source))) return result;
  in_pieces(source, [&](std::int64_t first, const std::byte* piece, std::int64_t bytes) {
    const runtime::Lock lock = destination.lock();
    view_of(result).storage->buffer.write(first, piece, bytes);
  });
  return result;
}

}  // namespace weft
