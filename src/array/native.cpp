#include <algorithm>
#include <exception>
#include <weft/creation.hpp>
#include <weft/native.hpp>

#include "array/listener.hpp"
#include "base/text.hpp"
#include "runtime/faults.hpp"

namespace weft {
namespace {

using array::Layout;
using array::view_of;

Layout wrapped_layout(const Shape& shape, DType type, const WrapOptions& options) {
  check_shape("wrap", shape, type);
  if (!options.strides) return Layout::row_major(shape);
  const Shape& strides = *options.strides;
  if (strides.size() != shape.size())
    fail<ShapeError>("wrap: the strides ", strides, " do not match the shape ", shape);
  SmallVector<std::array<std::int64_t, 2>, 8> axes;  // the step and the extent
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t most = max_array_bytes / max_rank / itemsize(type) / std::max<std::int64_t>(shape[axis], 1);
    if (strides[axis] > most || strides[axis] < -most)
      fail<ShapeError>("wrap: the strides ", strides, " reach too far for the shape ", shape);
    if (shape[axis] > 1) axes.push_back({std::abs(strides[axis]), shape[axis]});
  }
  std::ranges::sort(axes);
  std::int64_t reach = 0;
  for (const auto& [step, extent] : axes) {
    if (step <= reach && !options.read_only && element_count(shape) > 0) {
      fail<ValueError>("wrap: with the strides ", strides, " the elements of shape ", shape,
                       " may overlap; set read_only");
    }
    reach += step * (extent - 1);
  }
  return {shape, strides};
}

Array with_foreign_memory(runtime::DeviceState& device, const runtime::Block& block, Layout layout, DType type,
                          std::function<void()> release) {
  auto storage = std::make_shared<array::Storage>(device);
  storage->buffer = runtime::Buffer(device, block, std::move(release));
  return array::make_array({std::move(storage), std::move(layout), type, true});
}

}  // namespace

Array wrap(void* memory, const Shape& shape, DType type, Device device, WrapOptions options) {
  runtime::DeviceState& state = runtime::state_of(device);
  Layout layout = wrapped_layout(shape, type, options);
  const std::int64_t each = itemsize(type), size = layout.size();
  if (memory == nullptr && size > 0) fail<ValueError>("wrap: the pointer is null");
  if (options.offset_bytes > max_array_bytes || options.offset_bytes < -max_array_bytes) {
    fail<ValueError>("wrap: the offset of ", options.offset_bytes, " bytes is too large");
  }
  const std::int64_t lowest = size == 0 ? 0 : layout.lowest(), highest = size == 0 ? -1 : layout.highest();

  // The storage starts where kernels expect a buffer to: at the object's start, or on a multiple of 16 bytes.
  const bool by_address = state.driver().has_addresses();
  const std::int64_t first = (by_address ? reinterpret_cast<std::intptr_t>(memory) : 0) + options.offset_bytes;
  const std::int64_t alignment = state.driver().is_host() ? itemsize(real_type(type)) : each;
  if (first % alignment != 0) fail<ValueError>("wrap: memory for ", type, " must be aligned to ", alignment, " bytes");
  const std::int64_t start = by_address ? ((first + lowest * each) & -16) + first % each : 0;
  if (first + lowest * each < start)
    fail<ValueError>("wrap: the elements start before the buffer does; raise offset_bytes");
  layout.offset = (first - start) / each;
  const std::int64_t bytes = (layout.offset + highest + 1) * each;
  void* const handle =
      by_address ? static_cast<std::byte*>(memory) + (start - reinterpret_cast<std::intptr_t>(memory)) : memory;

  const runtime::Lock lock = state.lock();
  Array result = with_foreign_memory(state, {handle, static_cast<std::size_t>(bytes)}, std::move(layout), type,
                                     std::move(options.deleter));
  array::Storage& storage = *view_of(result).storage;
  storage.expose();
  storage.outside_writers = options.exclusive ? 0 : 1;
  return options.read_only ? result.read_only() : result;
}

Array empty_pinned(const Shape& shape, DType type, Device gpu) {
  const auto bytes = static_cast<std::size_t>(check_shape("empty_pinned", shape, type) * itemsize(type));
  runtime::DeviceState &owner = runtime::state_of(gpu), &host = runtime::state_of(cpu());
  void* memory = nullptr;
  if (bytes > 0) {
    const runtime::Lock lock = owner.lock();
    memory = owner.driver().allocate_pinned(static_cast<std::size_t>(round_up(static_cast<std::int64_t>(bytes), 64)));
  }
  if (memory == nullptr) return empty(shape, type, cpu());
  const runtime::Lock lock = host.lock();
  Array pinned = with_foreign_memory(host, {memory, bytes}, Layout::row_major(shape), type, [&owner, memory] {
    const runtime::Lock owner_lock = owner.lock();
    owner.driver().release_pinned(memory);
  });
  view_of(pinned).storage->upload = std::make_unique<runtime::FencePtr>();
  return pinned;
}

bool detail::is_unshared(const Array& array) { return array::is_sole_handle(array); }

NativeBuffer native_buffer(const Array& array) {
  const array::View& view = view_of(array, "native_buffer");
  const runtime::Lock lock = view.device().lock();
  if (array::is_watched(array)) array::note_overwrite("native_buffer", array);
  view.storage->prepare_write();
  view.storage->expose();
  view.storage->upload.reset();
  return {view.storage->buffer.block().handle, view.layout.offset * itemsize(view.type)};
}

void* native_queue(Device device) {
  runtime::DeviceState& state = runtime::state_of(device);
  const runtime::Lock lock = state.lock();
  return state.driver().native_queue();
}

NativeContext::NativeContext(Device device) : current_(runtime::state_of(device).driver().make_current()) {}

detail::HostMapping::HostMapping(const Array& array, DType type, bool writes)
    : array_(array), writes_(writes), exceptions_(std::uncaught_exceptions()) {
  const array::View& view = view_of(array, "HostAccess");
  if (view.type != type) fail<TypeError>("HostAccess: the array holds ", view.type, ", not ", type);
  size_ = static_cast<std::size_t>(view.layout.size());
  if (writes) {
    const runtime::Lock lock = view.device().lock();
    array::for_writing("HostAccess", array);
  }
  array::note_host_read(array);
  const array::Pause pause;
  if (!view.device().driver().is_host() || !view.layout.is_dense()) {
    const std::size_t bytes = array::size_on_host("HostAccess", view, type) * static_cast<std::size_t>(itemsize(type));
    copy_ = std::make_unique<std::complex<double>[]>(bytes / sizeof(std::complex<double>) + 1);
    to_bytes(array, data_ = copy_.get(), bytes);
    return;
  }
  array.eval();
  runtime::throw_pending_faults();
  const runtime::Lock lock = view.device().lock();
  data_ = static_cast<std::byte*>(array::for_reading(array).handle) + view.layout.offset * itemsize(type);
  view.storage->expose();
  if (writes) ++view.storage->outside_writers;
}

// NOLINTNEXTLINE(bugprone-exception-escape): a write that fails must not be lost silently
detail::HostMapping::~HostMapping() noexcept(false) {
  if (!writes_) return;
  const array::View& view = view_of(array_);
  if (!copy_) {
    const runtime::Lock lock = view.device().lock();
    --view.storage->outside_writers;
    return;
  }
  try {
    array_.assign(from_bytes(data_, size_ * static_cast<std::size_t>(itemsize(view.type)), view.shape(), view.type,
                             array_.device()));
  } catch (...) {
    if (std::uncaught_exceptions() == exceptions_) throw;  // else the exception already on its way tells of the failure
  }
}

}  // namespace weft
