#include "runtime/inspect.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "runtime/compiler_call.hpp"

namespace weft::runtime {

Resources FoundTarget::measure(const ir::Kernel& kernel, const std::string& source) const {
  if (device == nullptr) return compiler->measure(kernel, source);
  Resources used;
  call_compiler([&] { used = *device->driver().load(kernel, compiler->compile(kernel, source)); });
  return used;
}

FoundTarget find_target(std::string_view spec) {
  const Spec parts = parse_spec(spec);
  const std::span<const BackendEntry> table = backend_table();
  const auto entry = std::ranges::find(table, parts.backend, &BackendEntry::name);
  if (entry == table.end() || entry->architecture == nullptr ||
      parts.unit.find_first_not_of("0123456789") == std::string::npos) {
    DeviceState& state = state_of(weft::device(spec));
    return {state.target, &state.driver().compiler(), &state};
  }

  static auto* const mutex = new Mutex();
  static auto* const known = new std::map<std::string, Architecture>();
  const Lock lock(*mutex);
  const std::string name = parts.backend + ":" + parts.unit;
  if (!known->contains(name)) call_compiler([&] { known->emplace(name, entry->architecture(parts.unit)); });
  const Architecture& architecture = known->at(name);
  Target target = parts.restrictions.applied_to(architecture.target);
  target.name = name + parts.restrictions.text();
  return {target, architecture.compiler.get(), nullptr};
}

DeviceState& simulated_device(std::string_view spec) {
  Target target = find_target(spec).target;
  if (target.is_cpu)
    fail<DeviceError>(quote(spec), " has no warps or banks to count for; name a GPU, such as cuda:sm_90");
  target.is_simulated = true;
  target.stack_bytes = Target().stack_bytes;
  const DeviceState& interpreter = state_of(device("reference"));

  static auto* const mutex = new Mutex();
  static auto* const known = new std::map<std::string, DeviceState>();
  const Lock lock(*mutex);
  return known->try_emplace(target.name, interpreter, target).first->second;
}

}  // namespace weft::runtime
