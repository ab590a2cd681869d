#include "runtime/compile.hpp"

#include <algorithm>
#include <cstdio>
#include <optional>

#include "base/own_stack.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "runtime/compiler_call.hpp"
#include "runtime/counters.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/locks.hpp"
#include "runtime/refusal.hpp"

namespace weft::runtime {
namespace {

void dump(const Target& target, const ir::Kernel& kernel, std::string_view what, const std::string& text) {
  const std::string all = cat("---- ", what, " of ", quote(kernel.name), " on ", target.name, '\n', text, '\n');
  static_cast<void>(std::fwrite(all.data(), 1, all.size(), stderr));
}

/// A loop's length is not known here, so it counts as a long one.
std::int64_t item_work(const ir::Kernel& kernel) {
  constexpr std::int64_t loop_rounds = 64;
  std::int64_t instructions = 0;
  bool loops = false;
  ir::for_each_inst(kernel, [&](const ir::Inst& inst) {
    instructions += ir::class_of(inst.op) == ir::OpClass::source ? 0 : 1;
    loops = loops || inst.op == ir::Op::loop;
  });
  return std::max<std::int64_t>(instructions, 1) * (loops ? loop_rounds : 1);
}

std::unique_ptr<Program> load_or_compile(Driver& driver, const ir::Kernel& kernel, const std::string& source,
                                         const Hash& key) {
  if (compilers_are_gone()) {
    if (std::unique_ptr<Program> program = driver.interpret(kernel)) return program;
    fail<DeviceError>("kernel ", quote(kernel.name), " is new, and none can be compiled once main has returned");
  }
  if (const std::optional<std::string> binary = DiskCache::instance().find(key)) {
    try {
      return driver.load(kernel, *binary);
    } catch (const CompileError&) {  // NOLINT(bugprone-empty-catch): an entry that the driver refuses is a miss
    }
  }
  ++counters.compiles;
  const std::string binary = driver.compiler().compile(kernel, source);
  std::unique_ptr<Program> program = driver.load(kernel, binary);
  if (!binary.empty()) DiskCache::instance().store(key, binary);
  return program;
}

/// The program, to be unloaded once nobody has it and its launches have ended.
std::shared_ptr<const Program> shared(std::unique_ptr<Program> program, Hardware& hardware, const Hash& key) {
  const auto unload = [&hardware, key](const Program* unused) {
    try {
      {
        const Lock lock(hardware.mutex);
        if (hardware.programs[key].expired()) hardware.programs.erase(key);
        if (hardware.driver->is_lost()) return;
        hardware.driver->wait();
      }
      call_compiler([&] {
        if (!compilers_are_gone()) delete unused;
      });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a lost device says so when next used
    }
  };
  return {program.release(), unload};
}

Compiled prepare(const Target& target, const Compiler& compiler, const ir::Kernel& kernel,
                 const passes::Geometry& geometry) {
  passes::Lowered lowered = passes::lower(kernel, target, geometry);
  if (settings().dump_lowered) dump(target, kernel, "lowered IR", ir::to_string(lowered.kernel));
  std::string source = compiler.source(lowered.kernel);
  if (settings().dump_source) dump(target, kernel, "source", source);
  return {std::move(lowered), std::move(source)};
}

/// What is asked of the device. Each step down returns false if there is nothing left to give up.
struct Demand {
  Target target;
  passes::Geometry geometry;

  bool shrink_group(std::int64_t most_items) {
    ir::GroupShape& group = geometry.group;
    if (!geometry.any_group || most_items < 1) return false;
    while (group[0] * group[1] * group[2] > most_items) {
      const std::size_t axis = group[2] > 1 ? 2 : std::size_t{group[1] > 1};  // the first axis keeps accesses together
      geometry.partial[axis] = geometry.partial[axis] || group[axis] % 2 != 0;
      group[axis] /= 2;
    }
    return true;
  }

  bool shrink_registers(const ir::Kernel& lowered) {
    constexpr std::int64_t first_retry = 128;  // every GPU has that many
    const std::int64_t live = passes::live_values(lowered);
    if (live <= least_registers) return false;
    target.max_registers = std::clamp(live / 2, least_registers, first_retry);
    return true;
  }
};

Compiled build_with_retries(const Target& target, const Compiler& compiler, Build build, const ir::Kernel& kernel,
                            const passes::Geometry& geometry) {
  if (settings().dump_ir) dump(target, kernel, "IR", ir::to_string(passes::simplify(kernel)));
  Demand demand{target, geometry};
  std::optional<Refusal> first;  // the others are of Weft's own making, and would tell the user less
  for (int attempts = 0;;) {
    Compiled compiled;
    try {
      compiled = prepare(demand.target, compiler, kernel, demand.geometry);
    } catch (const passes::GroupTooLarge& error) {
      if (demand.shrink_group(error.most_items)) continue;
      if (!first) throw;
      report(*first, target, attempts);
    } catch (const Unsupported&) {
      if (!first) throw;
      report(*first, target, attempts);
    }
    ++attempts;
    const ir::Kernel& lowered = compiled.lowered.kernel;
    std::string log;
    std::optional<std::int64_t> max_group;
    try {
      compiled.program = build(lowered, compiled.source);
      if (compiled.program != nullptr) max_group = compiled.program->max_group;
      if (max_group.value_or(lowered.group_items()) >= lowered.group_items()) {
        const auto better = compiled.program != nullptr ? compiled.program->better_group : std::nullopt;
        if (attempts == 1 && better && demand.shrink_group(*better)) continue;
        if (settings().dump_assembly && !compilers_are_gone())
          dump(target, kernel, "assembly", compiler.assembly(lowered, compiled.source));
        return compiled;
      }
    } catch (const CompileError& error) {
      log = error.what();
      max_group.reset();
    }
    if (!first) first = Refusal{lowered, compiled.source, log, max_group};
    const bool less = (max_group && demand.shrink_group(*max_group)) || demand.shrink_registers(lowered) ||
                      (lowered.group_items() > 1 && demand.shrink_group(ceil_div(lowered.group_items(), 4)));
    if (!less) report(*first, target, attempts);
  }
}

/// Tells other threads, while it lives, that this one is compiling for a key.
class Claim {
 public:
  Claim(DeviceState& device, const Hash& key) : device_(device), key_(key) { device.compiling.push_back(key); }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    std::erase(device_.compiling, key_);
    device_.hardware.mutex.notify_all();
  }

 private:
  DeviceState& device_;
  Hash key_;
};

}  // namespace

Compiled compile_for(const Target& target, const Compiler& compiler, Build build, const ir::Kernel& kernel,
                     const passes::Geometry& geometry) {
  Compiled compiled;
  call_compiler([&] { compiled = build_with_retries(target, compiler, build, kernel, geometry); });
  return compiled;
}

Compiled compile_for(DeviceState& device, const ir::Kernel& kernel, const passes::Geometry& geometry) {
  Hardware& hardware = device.hardware;
  const Compiler& compiler = device.driver().compiler();
  const auto build = [&](const ir::Kernel& lowered, const std::string& source) {
    // A program depends on the group's shape even where the source does not show it.
    const ir::GroupShape& group = lowered.group;
    const Hash key = hash_text(cat(compiler.identity(), '\n', group[0], ' ', group[1], ' ', group[2], '\n', source));
    std::shared_ptr<const Program> program;
    {
      const Lock lock(hardware.mutex);
      if (const auto known = hardware.programs.find(key); known != hardware.programs.end())
        program = known->second.lock();
    }
    if (program) return program;
    program = shared(load_or_compile(device.driver(), lowered, source, key), hardware, key);
    const Lock lock(hardware.mutex);
    hardware.programs[key] = program;
    return program;
  };
  return compile_for(device.target, compiler, build, kernel, geometry);
}

const Executable& compile(DeviceState& device, const Hash& key, FunctionRef<ir::Kernel()> trace,
                          const passes::Geometry& geometry) {
  Mutex& mutex = device.hardware.mutex;
  const Lock whole(mutex);
  while (std::ranges::count(device.compiling, key) > 0) mutex.wait();
  if (const Executable* const made = device.executables.find(key)) return *made;

  const Claim claim(device, key);
  std::vector<Executable> dropped = device.executables.make_room(settings().cache_kernels);
  Executable made;
  {
    const Mutex::Away away(mutex);
    dropped.clear();
    on_own_stack([&] {
      const ir::Kernel kernel = trace();
      const Compiled compiled = compile_for(device, kernel, geometry);
      const passes::Lowered& lowered = compiled.lowered;
      made = {compiled.program,          lowered.kernel.group, !lowered.emulated.empty(),
              item_work(lowered.kernel), lowered.lock_slot,    ir::identity(kernel)};
    });
  }
  if (made.lock_slot) make_locks(device);
  ++device.executables_made;
  return device.executables.add(key, std::move(made));
}

}  // namespace weft::runtime
