#include "runtime/launch.hpp"

#include <algorithm>
#include <limits>

#include "base/float_mode.hpp"
#include "base/own_stack.hpp"
#include "base/text.hpp"
#include "runtime/compile.hpp"
#include "runtime/counters.hpp"
#include "runtime/profile.hpp"

namespace weft::runtime {
namespace {

std::int64_t saturated_product(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<std::int64_t>::max() : product;
}

}  // namespace

passes::Geometry Extent::geometry() const {
  passes::Geometry out{.group = group, .any_group = any_group};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    out.partial[axis] = !whole_groups && group[axis] > 1;
    out.wide = out.wide || items[axis] > std::numeric_limits<std::int32_t>::max();
  }
  return out;
}

void Launch::run(const Extent& extent, FunctionRef<void()> body, FunctionRef<void()> prepare) {
  const auto traced = [&] {
    ir::Kernel kernel = trace::trace_kernel(std::string(name_), body).kernel;
    kernel.contracts = contracts_;
    return kernel;
  };
  run_traced(extent, traced, prepare);
}

void Launch::run_traced(const Extent& extent, FunctionRef<ir::Kernel()> kernel, FunctionRef<void()> prepare) {
  if (extent.items[0] == 0 || extent.items[1] == 0 || extent.items[2] == 0) return;
  const bool wide = (extent.items[0] | extent.items[1] | extent.items[2]) > std::numeric_limits<std::int32_t>::max();
  depends_on(extent.group, arguments_);
  depends_on(extent.whole_groups, wide, extent.any_group);
  const DefaultFloatMode mode;
  static const bool retraces = settings().retrace;
  const Executable* found = device_.executables.find(key_);
  if (found == nullptr || retraces) prepare();
  if (found == nullptr) {
    profiled(device_, {Event::compile, name_, key_},
             [&] { found = &compile(device_, key_, kernel, extent.geometry()); });
  } else if (retraces) {
    on_own_stack([&] {
      if (ir::identity(kernel()) != found->traced)
        internal_error(cat("two kernels called ", quote(name_), " differ, but have one key"));
    });
  }
  const Executable& executable = *found;
  if (executable.lock_slot) {
    buffers_.resize(*executable.lock_slot);  // the kernel uses none of those that this may drop
    buffers_.push_back(device_.hardware.locks);
  }

  Arguments arguments{
      {}, {buffers_.data(), buffers_.size()}, std::as_bytes(std::span(numbers_.data(), numbers_.size())), 1};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t items = extent.items[axis], size = executable.group[axis];
    numbers_[axis] = static_cast<Bits>(items);
    arguments.groups[axis] = size == 1 ? items : items <= size ? 1 : ceil_div(items, size);  // division is slow
    arguments.work = saturated_product(arguments.work, items);
  }
  constexpr std::int64_t work_per_element = 8;
  arguments.work = extent.elements > 0 ? saturated_product(extent.elements, work_per_element)
                                       : saturated_product(arguments.work, executable.item_work);
  profiled(device_, {Event::launch, name_, key_}, [&] { device_.driver().launch(*executable.program, arguments); });
  ++counters.launches;
  if (executable.emulated) ++counters.emulated_launches;
}

}  // namespace weft::runtime
