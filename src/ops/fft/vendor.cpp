// Transforms to real numbers are never handed over: cuFFT overwrites their input, and does not ignore the imaginary
// parts of the real frequencies.
#include "ops/fft/vendor.hpp"

#include "base/settings.hpp"
#include "base/types.hpp"
#include "ops/fft/cache.hpp"
#include "runtime/counters.hpp"

namespace weft::ops::fourier {
namespace {

using Family = Transform::Family;
using runtime::FftLayout;

/// Nothing unless the side's `count` lines of `length` elements follow each other or lie side by side, going up.
std::optional<FftLayout::Steps> steps_of(const Side& side, bool is_complex, std::int64_t length, std::int64_t count,
                                         std::int64_t step) {
  if (count == 1) step = length * side.pair;
  if (side.part != 1 || (is_complex ? side.pair % 2 != 0 || step % 2 != 0 : side.pair != 2)) return std::nullopt;
  const FftLayout::Steps steps{side.pair / 2, is_complex ? step / 2 : step};
  const bool apart = steps.line >= length * steps.element || steps.element >= count * steps.line;
  return steps.element > 0 && steps.line > 0 && apart ? std::optional(steps) : std::nullopt;
}

runtime::FftLibrary* library_for(const DeviceState& device, DType real) {
  if (device.target.is_cpu || (real == f64 && !device.target.f64)) return nullptr;
  return dynamic_cast<runtime::FftLibrary*>(&device.driver());
}

void* address_of(const runtime::Block& block, std::int64_t offset, DType type) {
  return static_cast<std::byte*>(block.handle) + offset * itemsize(type);
}

bool run(DeviceState& device, runtime::FftLibrary& library, const FftLayout& layout, void* in, void* out,
         std::int64_t most_bytes) {
  for (const void* side : {in, out}) {
    if (reinterpret_cast<std::intptr_t>(side) % (2 * itemsize(real_type(layout.input))) != 0) return false;
  }
  const runtime::FftPlan* const plan = cached_vendor_plan(device, library, layout);
  if (plan == nullptr || plan->workspace_bytes() > most_bytes) return false;
  const Array memory = workspace(device, Workspace::vendor, plan->workspace_bytes());
  plan->run(in, out, array::for_reading(memory).handle);
  runtime::counters.launches.add(1);
  return true;
}

}  // namespace

bool transform_by_vendor(const Lines& lines, const Transform& transform, std::int64_t most_bytes) {
  runtime::FftLibrary* const library = library_for(*lines.device, lines.real);
  if (library == nullptr || lines.axes.size() > 1 || transform.n == 1) return false;
  const bool is_complex = transform.family == Family::complex;
  if (lines.conjugate_in != lines.conjugate_out) return false;
  if (!is_complex && (transform.family != Family::from_real || lines.in_place)) return false;

  const Axis& axis = lines.axes[0];
  const auto in = steps_of(lines.in, is_complex, transform.n, axis.extent, axis.in),
             out = steps_of(lines.out, true, transform.outputs() / 2, axis.extent, axis.out);
  if (!in || !out) return false;
  const FftLayout layout{is_complex ? complex_type(lines.real) : lines.real,
                         transform.n,
                         axis.extent,
                         *in,
                         *out,
                         lines.in_place,
                         lines.conjugate_in};
  return run(*lines.device, *library, layout, address_of(lines.in.block, lines.in.offset, lines.real),
             address_of(lines.out.block, lines.out.offset, lines.real), most_bytes);
}

std::size_t transform_axes_by_vendor(const array::View& out, const array::View& x, const Job& job) {
  constexpr std::size_t most_axes = 3;
  DeviceState& device = out.device();
  runtime::FftLibrary* const library = library_for(device, real_type(out.type));
  const bool is_real = !is_complex(x.type);
  if (library == nullptr || !is_enabled(Feature::fft_axes) || !x.layout.is_dense() || !out.layout.is_dense() ||
      out.type != complex_type(real_type(x.type)) || (is_real && job.backward)) {
    return 0;
  }
  // The library does not scale, so the last axis is left to a kernel that does.
  const std::size_t most = std::min(job.along.size() - (job.scale != 1 ? 1 : 0), most_axes);
  const auto suits = [&](std::size_t i) {
    const auto& [axis, transform] = job.along[i];
    return axis + i + 1 == x.layout.rank() && transform.n == x.shape()[axis] && transform.n > 1 &&
           transform.family == (is_real && i == 0 ? Family::from_real : Family::complex);
  };
  std::size_t count = 0;
  while (count < most && suits(count)) ++count;
  if (count < 2) return 0;

  void *const from = address_of(x.storage->buffer.block(), x.layout.offset, x.type), *const to = address_of(
                                                                                         out.storage->buffer.block(),
                                                                                         out.layout.offset, out.type);
  const bool in_place = from == to && !is_real;
  if (!in_place && array::may_overlap(x, out)) return 0;
  const std::array outer{count > 2 ? job.along[2].transform.n : 1, job.along[1].transform.n};
  const std::int64_t n = job.along[0].transform.n, lines = outer[0] * outer[1];
  const FftLayout layout{
      x.type,       n,    x.layout.size() / (lines * n), {1, lines * n}, {1, lines * out.shape().back()}, in_place,
      job.backward, outer};
  return run(device, *library, layout, from, to, (device.memory_bytes - device.live_bytes.total()) / 2) ? count : 0;
}

}  // namespace weft::ops::fourier
