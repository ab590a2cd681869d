#include "runtime/compile.hpp"

#include <algorithm>
#include <cstdio>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "runtime/counters.hpp"
#include "runtime/disk_cache.hpp"

namespace weft::runtime {
namespace {

void dump(const DeviceState& device, const ir::Kernel& kernel, std::string_view what, const std::string& text) {
  const std::string all = cat("---- ", what, " of ", quote(kernel.name), " on ", device.spec(), '\n', text, '\n');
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

std::unique_ptr<Program> build(Driver& driver, const ir::Kernel& kernel, const std::string& source, const Hash& key) {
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

}  // namespace

Executable compile(DeviceState& device, const ir::Kernel& kernel, const passes::Geometry& geometry) {
  if (settings().dump_ir) dump(device, kernel, "IR", ir::to_string(passes::simplify(kernel)));
  const passes::Lowered lowered = passes::lower(kernel, device.target, geometry);
  if (settings().dump_lowered) dump(device, kernel, "lowered IR", ir::to_string(lowered.kernel));

  const Compiler& compiler = device.driver().compiler();
  const std::string source = compiler.source(lowered.kernel);
  if (settings().dump_source) dump(device, kernel, "source", source);
  if (settings().dump_assembly) dump(device, kernel, "assembly", compiler.assembly(lowered.kernel, source));

  // A program depends on the group's shape even where the source does not show it.
  const ir::GroupShape& group = lowered.kernel.group;
  const Hash key = hash_text(cat(compiler.identity(), '\n', group[0], ' ', group[1], ' ', group[2], '\n', source));
  std::unique_ptr<Program>& program = device.hardware.programs[key];
  if (!program) program = build(device.driver(), lowered.kernel, source, key);
  return {program.get(), group, !lowered.emulated.empty(), item_work(lowered.kernel)};
}

}  // namespace weft::runtime
