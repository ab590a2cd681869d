#include "runtime/refusal.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "passes/passes.hpp"

namespace weft::runtime {
namespace {

std::string likely_cause(const Refusal& refusal) {
  const ir::Kernel& kernel = refusal.lowered;
  if (refusal.max_group) {
    return cat("the driver runs it in groups of at most ", *refusal.max_group, " items, and it has ",
               kernel.group_items(), "; use a smaller group");
  }
  const std::string log = lower_case(refusal.log);
  const auto mentions = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return log.find(word) != std::string::npos; });
  };
  const auto uses = [&](DType type) {
    return ir::any_inst(kernel, [&](const ir::Inst& inst) { return inst.type == type; });
  };
  if (uses(f64) && mentions({"double", "fp64", "float64"}))
    return "the driver lacks f64; add \"no-f64\" to the device's spec to emulate it";
  if ((uses(i64) || uses(u64)) && mentions({"int64", "'long'", "'ulong'", "64-bit"}))
    return "the driver lacks 64-bit integers; add \"no-i64\" to the device's spec to emulate them";
  const std::int64_t local = ir::memory_bytes(kernel, ir::Space::local);
  if (local > 0 && mentions({"local memory", "shared data", "shared memory", "threadgroup memory"}))
    return cat("its ", local, " bytes of local arrays are too many; make them smaller");
  if (mentions({"register", "spill", "stack", "scratch", "resources", "too large", "out of memory"})) {
    return cat("it is too large, with ", passes::live_values(kernel), " live words and ",
               ir::memory_bytes(kernel, ir::Space::private_),
               " bytes of private arrays; split it, or use a smaller group");
  }
  return "a fault in the driver or in the source that Weft wrote; please report it with the source";
}

/// Says where the source now is. In the cache it is named like an entry, so that it is evicted like one.
std::string save(const Refusal& refusal) {
  const std::string name = cat(hash_text(refusal.source).hex(), ".kernel.", identifier(refusal.lowered.name), ".txt");
  std::error_code error;
  const std::filesystem::path temporary = std::filesystem::temp_directory_path(error);
  for (const std::string& folder :
       {settings().cache_folder, error ? "" : (temporary / cat("weft-", os::process_id())).string()}) {
    if (folder.empty() || !os::make_private_folder(folder)) continue;
    const std::string path = folder + '/' + name;
    if (std::ofstream(path, std::ios::binary) << refusal.source << std::flush) return "source: " + path;
  }
  return "source: it could not be saved; WEFT_DUMP=source prints it";
}

}  // namespace

void report(const Refusal& refusal, const Target& target, int attempts) {
  fail<CompileError>("kernel ", quote(refusal.lowered.name), " was refused by ", target.name,
                     attempts > 1 ? cat(" in ", attempts, " forms, each smaller than the last") : "",
                     "\nlikely cause: ", likely_cause(refusal), '\n', save(refusal),
                     "\nthe driver's log:", refusal.log.empty() ? " empty" : '\n' + refusal.log);
}

}  // namespace weft::runtime
