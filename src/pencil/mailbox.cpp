#include "pencil/mailbox.hpp"

#include <mpi.h>
#if defined(OPEN_MPI) && __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <weft/creation.hpp>
#include <weft/native.hpp>

namespace weft::pencil {
namespace {

/// By the extensions of Open MPI and of MPICH. Other libraries cannot be asked.
bool mpi_reports_support([[maybe_unused]] bool cuda) {
  int supported = 0;
#if defined(OMPI_HAVE_MPI_EXT_CUDA)
  if (cuda) supported = MPIX_Query_cuda_support();
#endif
#if defined(OMPI_HAVE_MPI_EXT_ROCM)
  if (!cuda) supported = MPIX_Query_rocm_support();
#endif
#if defined(MPIX_GPU_SUPPORT_CUDA) && defined(MPIX_GPU_SUPPORT_HIP)
  MPIX_GPU_query_support(cuda ? MPIX_GPU_SUPPORT_CUDA : MPIX_GPU_SUPPORT_HIP, &supported);
#endif
  return supported != 0;
}

bool mpi_accepts(Device device) {
  const char* const variable = std::getenv("WEFT_GPU_AWARE_MPI");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string setting = variable != nullptr ? variable : "";
  if (!setting.empty() && setting != "0" && setting != "1") throw ValueError("WEFT_GPU_AWARE_MPI must be 0 or 1");
  const bool cuda = device.spec().starts_with("cuda"), hip = device.spec().starts_with("hip");
  if (!cuda && !hip) return is_host(device);
  return setting.empty() ? mpi_reports_support(cuda) : setting == "1";
}

}  // namespace

std::byte* address_of(const Array& array) {
  const NativeBuffer buffer = native_buffer(array);
  return static_cast<std::byte*>(buffer.handle) + buffer.offset_bytes;
}

bool is_host(Device device) { return device.spec().starts_with("cpu") || device.spec().starts_with("reference"); }

Mailbox::Mailbox(std::int64_t size, std::int64_t rounds, DType type, Device device) {
  const bool direct = mpi_accepts(device);
  if (size == 0) return;
  for (std::int64_t round = 0; round < std::min<std::int64_t>(rounds, 2); ++round) {
    Slot& slot = slots_[round];
    slot.on_device = direct || round == 0 ? empty({size}, type, device) : slots_[0].on_device;
    if (!direct) slot.on_host = empty_pinned({size}, type, device);
    slot.address = address_of(direct ? slot.on_device : slot.on_host);
  }
}

weft::detail::Fence Mailbox::publish(std::int64_t round, std::int64_t count, Device device) const {
  const Slot& slot = slots_[round % 2];
  if (count == 0 || !slot.on_host.has_value()) return weft::detail::Fence::after_work_on(device);
  return weft::detail::Fence::after_download(slot.on_device(slice(0, count)), slot.address);
}

void Mailbox::collect(std::int64_t round, std::int64_t count) const {
  const Slot& slot = slots_[round % 2];
  if (count > 0 && slot.on_host.has_value())
    weft::detail::Fence::after_upload(slot.on_device(slice(0, count)), slot.address);
}

}  // namespace weft::pencil
