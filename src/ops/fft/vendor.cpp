// Transforms to real numbers are never handed over: cuFFT overwrites their input, and does not ignore the imaginary
// parts of the real frequencies.
#include "ops/fft/vendor.hpp"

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

}  // namespace

bool transform_by_vendor(const Lines& lines, const Transform& transform, std::int64_t most_bytes) {
  DeviceState& device = *lines.device;
  auto* const library = dynamic_cast<runtime::FftLibrary*>(&device.driver());
  if (library == nullptr || lines.axes.size() > 1 || transform.n == 1 || (lines.real == f64 && !device.target.f64))
    return false;
  const bool is_complex = transform.family == Family::complex;
  if (lines.conjugate_in != lines.conjugate_out) return false;
  if (!is_complex && (transform.family != Family::from_real || lines.in_place)) return false;

  const Axis& axis = lines.axes[0];
  const auto in = steps_of(lines.in, is_complex, transform.n, axis.extent, axis.in),
             out = steps_of(lines.out, true, transform.outputs() / 2, axis.extent, axis.out);
  const auto address = [&](const Side& side) {
    return static_cast<std::byte*>(side.block.handle) + side.offset * itemsize(lines.real);
  };
  const auto is_aligned = [&](const Side& side) {
    return reinterpret_cast<std::intptr_t>(address(side)) % (2 * itemsize(lines.real)) == 0;
  };
  if (!in || !out || !is_aligned(lines.in) || !is_aligned(lines.out)) return false;

  const runtime::FftPlan* const plan = cached_vendor_plan(
      device, *library, {is_complex ? complex_type(lines.real) : lines.real, transform.n, axis.extent, *in, *out});
  if (plan == nullptr || plan->workspace_bytes() > most_bytes) return false;
  const Array memory = workspace(device, Workspace::vendor, plan->workspace_bytes());
  plan->run(address(lines.in), address(lines.out), array::for_reading(memory).handle, lines.conjugate_in);
  runtime::counters.launches.add(1);
  return true;
}

}  // namespace weft::ops::fourier
