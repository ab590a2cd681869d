#include "backends/cpu/compiler.hpp"

#include <map>
#include <mutex>

#include "backends/cpu/packets.hpp"
#include "base/hash.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "passes/passes.hpp"

namespace weft::backends::cpu {
namespace {

const os::Library& plugin_library() {
  static const auto* const once = new os::Library(os::library_folder() + "/" WEFT_PLUGIN_FOLDER "/llvm.so");
  return *once;
}

void collect(void* context, const char* text, std::size_t size) {
  static_cast<std::string*>(context)->assign(text, size);
}

/// A binary starts with its entry's name, which is made of its source's hash since all share one name space.
constexpr std::size_t symbol_length = symbol_placeholder.size() + 32;

/// The objects in the process, by their entries' names. Two threads or two devices may link the same one.
struct Objects {
  struct Object {
    const void* address = nullptr;
    void* unit = nullptr;
    int users = 0;
  };

  static Objects& instance() {
    static auto* const once = new Objects();
    return *once;
  }

  std::mutex mutex;  // taken only within `call_compiler`, which a fork waits for
  std::map<std::string, Object> linked;
};

}  // namespace

const WeftLlvmPlugin* llvm() {
  static const auto table = plugin_library().find<decltype(&weft_llvm_plugin)>("weft_llvm_plugin");
  return table != nullptr ? table() : nullptr;
}

const std::string& llvm_absence() { return plugin_library().error(); }

std::string LlvmCompiler::identity() const {
  return cat("LLVM ", llvm()->version, ' ', WEFT_PLUGIN_FOLDER, ' ', processor_.triple, ' ', processor_.model, ' ',
             processor_.features);
}

std::string LlvmCompiler::source(const ir::Kernel& kernel) const {
  return widen(split_into_packets(kernel, target_), processor_);
}

std::string LlvmCompiler::run(const ir::Kernel& kernel, const std::string& source, bool assembly) const {
  // Where most values are spilled in any order, as in a large ODE's step, the order of the source is the quicker one.
  constexpr int most_live_values = 192;
  const bool has_loops = ir::any_inst(kernel, [](const ir::Inst& inst) { return inst.op == ir::Op::loop; });
  const WeftLlvmJob job{{processor_.triple.c_str(), processor_.model.c_str(), processor_.features.c_str()},
                        assembly,
                        has_loops,
                        has_loops && passes::live_values(kernel) <= most_live_values};
  std::string output;
  if (!llvm()->compile(&job, source.data(), source.size(), collect, &output)) throw CompileError(output);
  return output;
}

std::string LlvmCompiler::compile(const ir::Kernel& kernel, const std::string& source) const {
  const std::string symbol = std::string(symbol_placeholder) + hash_text(source).hex();
  std::string named = source;
  return symbol + run(kernel, named.replace(named.rfind(symbol_placeholder), symbol_placeholder.size(), symbol), false);
}

std::string LlvmCompiler::assembly(const ir::Kernel& kernel, const std::string& source) const {
  return llvm() != nullptr ? run(kernel, source, true) : "";
}

runtime::Resources LlvmCompiler::measure(const ir::Kernel& kernel, const std::string& source) const {
  if (llvm() != nullptr) run(kernel, source, false);  // LLVM counts no registers, but may refuse the kernel
  return {};
}

Linked::Linked(const std::string& binary) : symbol_(binary.substr(0, symbol_length)) {
  if (binary.size() <= symbol_length) throw CompileError("the object file is cut short");
  Objects& all = Objects::instance();
  const std::lock_guard lock(all.mutex);
  if (!all.linked.contains(symbol_)) {
    Objects::Object object;
    std::string reason;
    object.address = llvm()->load(binary.data() + symbol_length, binary.size() - symbol_length, symbol_.c_str(),
                                  &object.unit, collect, &reason);
    if (object.address == nullptr) throw CompileError(reason);
    all.linked.emplace(symbol_, object);
  }
  Objects::Object& object = all.linked.at(symbol_);
  ++object.users;
  entry_ = static_cast<const Entry*>(object.address);
}

Linked::~Linked() {
  Objects& all = Objects::instance();
  const std::lock_guard lock(all.mutex);
  const auto object = all.linked.find(symbol_);
  if (--object->second.users > 0) return;
  llvm()->unload(object->second.unit);
  all.linked.erase(object);
}

}  // namespace weft::backends::cpu
