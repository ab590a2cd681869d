// Launching and inspecting a user's kernel.
#include <algorithm>
#include <deque>
#include <iostream>
#include <map>
#include <weft/kernel.hpp>

#include "array/transfer.hpp"
#include "backends/reference/costs.hpp"
#include "base/text.hpp"
#include "graph/primitive.hpp"
#include "kernel/binding.hpp"
#include "kernel/body_scope.hpp"
#include "kernel/grid.hpp"
#include "runtime/compile.hpp"
#include "runtime/faults.hpp"
#include "runtime/inspect.hpp"

namespace weft {
namespace {

using array::view_of;
using kernel::Binding;
using kernel::Call;
using kernel::checks_indices;
using kernel::LayoutNumber;
using kernel::Variant;
using Slots = SmallVector<std::uint32_t, 16>;

runtime::DeviceState& device_of(const std::string& name, const Call& call) {
  if (call.arrays.empty()) return runtime::state_of(default_device());
  runtime::DeviceState& device = view_of(*call.arrays[0]).device();
  for (std::size_t i = 1; i < call.arrays.size(); ++i) {
    const runtime::DeviceState& other = view_of(*call.arrays[i]).device();
    if (&other == &device) continue;
    fail<DeviceError>("kernel ", quote(name), ": ", call.name_of_array(0), " is on ", device.spec(), " but ",
                      call.name_of_array(i), " is on ", other.spec(), "; move one with Array::to");
  }
  return device;
}

Scalar value_of(const Binding& binding, const trace::WeakNumber& wanted) {
  const Call& call = binding.call();
  const std::string& name = binding.variant().kernel.name;
  const std::optional<LayoutNumber> part = LayoutNumber::decode(wanted.argument);
  if (!part) {
    const Scalar& number = *call.numbers[wanted.argument];
    if (fits(number, wanted.type)) return number;
    fail<ValueError>("kernel ", quote(name), ": ", call.name_of_number(wanted.argument), " is ", spelling_of(number),
                     ", which does not fit ", wanted.type, ", the type that it meets");
  }
  const array::Layout& layout = view_of(*call.arrays[part->array]).layout;
  if (part->field == LayoutNumber::Field::offset) return layout.offset;
  if (part->field == LayoutNumber::Field::stride) return layout.strides[part->axis];
  if (fits(layout.shape[part->axis], wanted.type)) return layout.shape[part->axis];
  fail<ValueError>("kernel ", quote(name), ": axis ", part->axis, " of ", call.name_of_array(part->array), " has ",
                   layout.shape[part->axis], " elements, too many for i32; ask for extent(", part->axis, ", i64)");
}

/// The kernel with its buffers renumbered. Those that get one slot become one memory, since a back end may assume
/// that two memories never overlap.
ir::Kernel with_slots(ir::Kernel kernel, const Slots& slots) {
  std::vector<ir::Memory> memories;
  std::vector<std::uint32_t> new_ids;
  for (ir::Memory memory : kernel.memories) {
    auto same = memories.end();
    if (memory.space == ir::Space::global) {
      memory.slot = slots[memory.slot];
      same = std::ranges::find_if(
          memories, [&](const ir::Memory& each) { return each.space == memory.space && each.slot == memory.slot; });
    }
    new_ids.push_back(static_cast<std::uint32_t>(same - memories.begin()));
    if (same == memories.end()) memories.push_back(memory);
  }
  kernel.memories = std::move(memories);
  for (ir::Inst& inst : kernel.main.body) {
    if (ir::class_of(inst.op) == ir::OpClass::memory) inst.memory = new_ids[inst.memory];
  }
  return kernel;
}

/// A launch, but for where its arrays lie.
struct Prepared {
  Prepared(const Binding& binding, const runtime::Extent& items) : variant(&binding.variant()), extent(items) {
    for (const trace::WeakNumber& wanted : variant->numbers)
      numbers.push_back(encode(value_of(binding, wanted), wanted.type));
  }

  const Variant* variant;
  runtime::Extent extent;
  SmallVector<std::array<Bits, 2>, 16> numbers;
};

/// Queues the kernel, and prints what it prints. `array_at` is asked only for the arrays that it uses.
void run(runtime::DeviceState& device, const Prepared& prepared, FunctionRef<const Array&(std::size_t)> array_at) {
  const Variant& variant = *prepared.variant;
  std::string text;
  {
    const runtime::Lock lock = device.lock();
    runtime::Buffer printed;
    const auto block_of = [&](std::size_t slot) {
      if (slot == kernel::fault_slot) return runtime::fault_record(device);
      if (slot == kernel::print_slot) return (printed = kernel::make_print_buffer(device)).block();
      const Array& array = array_at(slot - kernel::first_array_slot);
      return variant.uses[slot] == Variant::Use::written ? array::for_writing("kernel", array)
                                                         : array::for_reading(array);
    };

    runtime::Launch launch(device, "kernel");
    launch.describe([&] { return quote(variant.kernel.name); });
    launch.depends_on(variant.identity);
    for (std::size_t i = 0; i < variant.numbers.size(); ++i) {
      const trace::WeakNumber& wanted = variant.numbers[i];
      const std::optional<LayoutNumber> part = LayoutNumber::decode(wanted.argument);
      const bool is_offset =
          part && part->field == LayoutNumber::Field::offset && variant.use_of_array(part->array) != Variant::Use::none;
      while (launch.number_offset() < wanted.offset) launch.integer(0, i32);
      launch.number(is_offset ? encode(view_of(array_at(part->array)).layout.offset, wanted.type) : prepared.numbers[i],
                    wanted.type);
    }
    Slots slots(variant.uses.size());
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      if (variant.uses[slot] != Variant::Use::none) slots[slot] = launch.buffer(block_of(slot), u8).slot;
    }
    launch.run_traced(prepared.extent, [&] { return with_slots(variant.kernel, slots); });
    if (printed) text = kernel::printed_text(printed, variant.formats);
  }
  if (!text.empty()) std::cout << text << std::flush;
}

/// A launch that a transformation may run later, on arrays with the same strides. The body is never traced again, since
/// what it captures may be gone by then.
struct Kept : array::Definition {
  Kept(std::shared_ptr<detail::KernelState> owner, Prepared launch)
      : state(std::move(owner)), prepared(std::move(launch)) {}

  std::shared_ptr<detail::KernelState> state;
  Prepared prepared;
};

array::Arrays run_kept(graph::Call& call) {
  const Kept& kept = call.attributes.as<Kept>();
  array::Arrays& arrays = call.inputs;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (!arrays[i].has_value()) continue;
    const array::View view = view_of(arrays[i]);
    if (array::index_type(view) > static_cast<DType>(call.attributes.numbers[i]))
      fail<Unsupported>("kernel ", quote(kept.state->name()),
                        ": its 32-bit indices do not reach all of a batch; use a smaller one");
    // Arrays that were apart when it was traced may overlap now.
    const runtime::Lock lock = view.device().lock();
    for (std::size_t other = 0; other < arrays.size() && !call.writes(i); ++other) {
      if (!call.writes(other) || !array::may_overlap(view, view_of(arrays[other]))) continue;
      arrays[i] = array::with_layout(view_of(array::whole_storage(view).copy().eval()), view.layout);
      break;
    }
  }
  run(*call.attributes.device, kept.prepared, [&](std::size_t i) -> const Array& { return arrays[i]; });
  return {};
}

/// Its inputs are the arrays that it uses, and its numbers their types of index. What it writes has no derivative.
const graph::Primitive kernel_primitive({
    .name = "kernel",
    .infer = [](const graph::Call& /*call*/) { return graph::Forms(); },
    .run = run_kept,
    .writes =
        [](const graph::Attributes& attributes, std::size_t input) {
          return attributes.as<Kept>().prepared.variant->use_of_array(input) == Variant::Use::written;
        },
    .label = [](const graph::Attributes& attributes) { return "kernel " + quote(attributes.as<Kept>().state->name()); },
    .traits = {.replays = true, .checks = true},
});

/// The slots that `run` would give, found without computing any array.
Slots planned_slots(const Binding& binding) {
  const Variant& variant = binding.variant();
  std::vector<const void*> buffers;
  Slots slots(variant.uses.size());
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    if (variant.uses[slot] == Variant::Use::none) continue;
    const void* identity = &slots[slot];
    if (slot >= kernel::first_array_slot)
      identity = view_of(*binding.call().arrays[slot - kernel::first_array_slot]).storage.get();
    slots[slot] = static_cast<std::uint32_t>(std::ranges::find(buffers, identity) - buffers.begin());
    if (slots[slot] == buffers.size()) buffers.push_back(identity);
  }
  return slots;
}

}  // namespace

std::shared_ptr<detail::KernelState> Kernel::make_state(std::string name, detail::KernelBody body) {
  return std::make_shared<detail::KernelState>(std::move(name), std::move(body));
}

const std::string& Kernel::name() const { return state_->name(); }

void Kernel::launch(const Grid& grid, Arguments arguments) const {
  Call call = state_->accept(grid, arguments);
  runtime::DeviceState& device = device_of(name(), call);
  call.checks = checks_indices(device.target);
  const Binding binding(*state_, std::move(call), device.target, true);
  const Prepared prepared(binding, kernel::extent_of(grid, binding.variant(), device.target));
  const auto& arrays = binding.call().arrays;
  if (array::listener() == nullptr) {
    run(device, prepared, [&](std::size_t i) -> const Array& { return *arrays[i]; });
  } else {
    graph::Attributes attributes{.device = &device, .definition = std::make_shared<Kept>(state_, prepared)};
    array::Arrays used;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      used.push_back(binding.variant().use_of_array(i) != Variant::Use::none ? *arrays[i] : Array());
      attributes.numbers.push_back(static_cast<std::int64_t>(array::index_type(view_of(*arrays[i]))));
    }
    graph::apply(kernel_primitive, std::move(attributes), std::move(used));
  }
  binding.write_back();
}

KernelAnalysis Kernel::count_costs(std::string_view target, const Grid& grid, Arguments arguments) const {
  constexpr std::int64_t most_items = 1 << 16;
  runtime::DeviceState& device = runtime::simulated_device(target);
  Call call = state_->accept(grid, arguments);
  for (const Array* each : call.arrays) array::note_host_read(*each);
  const array::Pause pause;
  // Whole storages are copied, so that each view keeps its strides, its alignment and what it overlaps.
  std::map<const array::Storage*, Array> storages;
  std::deque<Array> copies;
  for (const Array*& each : call.arrays) {
    array::View view = view_of(*each);
    Array& whole = storages[view.storage.get()];
    if (!whole.has_value()) whole = array::copy_to(array::whole_storage({view.storage, {}, u8, true}), device);
    view.storage = view_of(whole).storage;
    each = &copies.emplace_back(array::make_array(std::move(view)));
  }
  call.checks = false;
  const Binding binding(*state_, std::move(call), device.target, true);
  const backends::CostCounter counter(device.target, most_items);
  run(device, {binding, kernel::extent_of(grid, binding.variant(), device.target)},
      [&](std::size_t i) -> const Array& { return *binding.call().arrays[i]; });
  return counter.analysis();
}

KernelReport Kernel::report(std::string_view target_name, const Grid& grid, Arguments arguments) const {
  const runtime::FoundTarget found = runtime::find_target(target_name);
  const Target& target = found.target;
  Call call = state_->accept(grid, arguments);
  call.checks = checks_indices(target);
  const Binding binding(*state_, std::move(call), target, false);
  const ir::Kernel traced = with_slots(binding.variant().kernel, planned_slots(binding));
  const passes::Geometry geometry = kernel::extent_of(grid, binding.variant(), target).geometry();

  const auto measure = [&](const ir::Kernel& lowered, const std::string& source) {
    auto measured = std::make_shared<runtime::Program>();
    static_cast<runtime::Resources&>(*measured) = found.compiler->measure(lowered, source);
    return measured;
  };
  runtime::Compiled compiled = found.device != nullptr
                                   ? runtime::compile_for(*found.device, traced, geometry)
                                   : runtime::compile_for(target, *found.compiler, measure, traced, geometry);
  const ir::Kernel& lowered = compiled.lowered.kernel;
  const runtime::Resources& resources = *compiled.program;
  const std::int64_t private_bytes = std::max<std::int64_t>(ir::memory_bytes(lowered, ir::Space::private_), 1);
  return {std::move(compiled.source),
          resources.registers,
          resources.spill_bytes,
          std::min(
              {resources.max_group.value_or(target.max_group), target.max_group, target.private_bytes / private_bytes}),
          passes::live_values(lowered),
          std::move(compiled.lowered.emulated)};
}

}  // namespace weft
