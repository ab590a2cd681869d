#include "runtime/launch.hpp"

#include <algorithm>
#include <limits>

#include "base/float_mode.hpp"
#include "base/own_stack.hpp"
#include "base/text.hpp"
#include "runtime/compile.hpp"
#include "runtime/recording.hpp"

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

Arguments arguments_for(const Executable& executable, const Extent& extent) {
  Arguments arguments{{}, {}, {}, 1};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t items = extent.items[axis], size = executable.group[axis];
    arguments.groups[axis] = size == 1 ? items : items <= size ? 1 : ceil_div(items, size);  // division is slow
    arguments.work = saturated_product(arguments.work, items);
  }
  constexpr std::int64_t work_per_element = 8;
  arguments.work = extent.elements > 0 ? saturated_product(extent.elements, work_per_element)
                                       : saturated_product(arguments.work, executable.item_work);
  return arguments;
}

bool queue(DeviceState& device, const Gemm& product, const Event& event) {
  if (Recording* const recording = Recording::on(device)) return recording->multiply(product, event);
  if (!profiled_attempt(device, event, [&] { return device.driver().gemm(product); })) return false;
  count_launch(false);
  return true;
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
  const Executable* found = device_.executables.find_shared(key_);
  if (found == nullptr || retraces) prepare();
  Recording* const recording = Recording::on(device_);
  if (found == nullptr && recording == nullptr) {
    profiled(device_, {Event::compile, name_, key_, 0, detail_},
             [&] { found = &compile(device_, key_, kernel, extent.geometry()); });
  } else if (found != nullptr && retraces) {
    on_own_stack([&] {
      if (ir::identity(kernel()) != found->traced)
        internal_error(cat("two kernels called ", quote(name_), " differ, but have one key"));
    });
  }
  for (std::size_t axis = 0; axis < 3; ++axis) numbers_[axis] = static_cast<Bits>(extent.items[axis]);
  const std::span<const Bits> numbers(numbers_.data(), numbers_.size());
  const Event event{Event::launch, name_, key_, 0, detail_};
  if (recording != nullptr)
    return recording->launch(event, extent, kernel, {buffers_.data(), buffers_.size()}, numbers);
  Arguments arguments = arguments_for(*found, extent);
  arguments.numbers = std::as_bytes(numbers);
  send(device_, *found, arguments, buffers_, event);
  count_launch(found->emulated);
}

}  // namespace weft::runtime
