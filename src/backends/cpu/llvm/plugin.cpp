// LLVM's optimiser, code generator and ORC, through its C API wherever that serves.
#include "backends/cpu/plugin.hpp"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>

namespace {

/// Weft has vectorised and simplified the code already. What is left is to lift variables and hoist invariants.
constexpr const char* passes = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,loop-mssa(licm))";

template <class T>
auto own(T* handle, void (*dispose)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(handle, dispose);
}

/// For the calls that return true and a message when they fail.
template <class Call>
void check_message(Call call) {
  char* message = nullptr;
  const bool failed = call(&message) != 0;
  const auto owner = own(message, LLVMDisposeMessage);
  if (failed) throw std::runtime_error(message != nullptr ? message : "LLVM gave no reason");
}

void check(LLVMErrorRef error) {
  if (error != nullptr) throw std::runtime_error(own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
}

void initialise_targets(const WeftLlvmMachine& machine) {
  if (std::string(machine.triple) == weft_llvm_plugin()->host.triple) return;
#ifdef WEFT_STATIC_LLVM
  for (const auto initialise :
       {LLVMInitializeX86TargetInfo, LLVMInitializeX86Target, LLVMInitializeX86TargetMC, LLVMInitializeX86AsmPrinter,
        LLVMInitializeAArch64TargetInfo, LLVMInitializeAArch64Target, LLVMInitializeAArch64TargetMC,
        LLVMInitializeAArch64AsmPrinter})
    initialise();
#else
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
#endif
}

/// The code generator's passes, less some that take time and gain nothing. One that LLVM has renamed merely stays.
class Pipeline : public llvm::legacy::PassManager {
 public:
  explicit Pipeline(const WeftLlvmJob& job) : has_loops_(job.has_loops), reorders_(job.reorders) {}

  void add(llvm::Pass* pass) override {
    // These tune scalar code, or order instructions that the processor orders anew.
    static constexpr std::array idle{"early-ifcvt",        "early-tailduplication", "machine-combiner",
                                     "machinelicm",        "post-RA-sched",         "postra-machine-sink",
                                     "x86-avoid-SFB",      "x86-cmov-conversion",   "x86-fixup-LEAs",
                                     "x86-fixup-bw-insts", "x86-optimize-LEAs"};
    static constexpr std::array for_loops{"canon-freeze", "loop-reduce"};
    const llvm::PassInfo* const info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const std::string_view name = info != nullptr ? info->getPassArgument() : "";
    if (std::ranges::count(idle, name) > 0 || (!has_loops_ && std::ranges::count(for_loops, name) > 0) ||
        (!reorders_ && name == "machine-scheduler")) {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }

 private:
  bool has_loops_, reorders_;
};

/// The code generator for one kind of job, which one thread uses at a time.
class Generator {
 public:
  explicit Generator(const WeftLlvmJob& job) : passes_(job) {
    const WeftLlvmMachine& machine = job.machine;
    initialise_targets(machine);
    LLVMTargetRef kind = nullptr;
    check_message([&](char** message) { return LLVMGetTargetFromTriple(machine.triple, &kind, message); });
    target_ = LLVMCreateTargetMachine(kind, machine.triple, machine.cpu, machine.features, LLVMCodeGenLevelDefault,
                                      LLVMRelocPIC, LLVMCodeModelSmall);
    // The C API would line the passes up anew for each module.
    const auto output = job.assembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
    if (reinterpret_cast<llvm::TargetMachine*>(target_)->addPassesToEmitFile(passes_, stream_, nullptr, output))
      throw std::runtime_error(std::string("LLVM writes no such files for ") + machine.triple);
  }

  LLVMTargetMachineRef target() const { return target_; }

  std::string emit(LLVMModuleRef module) {
    output_.clear();
    passes_.run(*llvm::unwrap(module));
    return {output_.data(), output_.size()};
  }

 private:
  LLVMTargetMachineRef target_ = nullptr;
  llvm::SmallVector<char, 0> output_;
  llvm::raw_svector_ostream stream_{output_};
  Pipeline passes_;
};

/// Has a generator to itself while it lives. They are kept, since making one takes as long as compiling a small kernel.
class Lease {
 public:
  explicit Lease(const WeftLlvmJob& job) {
    const WeftLlvmMachine& machine = job.machine;
    const std::lock_guard lock(pool().mutex);
    std::list<Generator>& idle =
        pool().idle[{machine.triple, machine.cpu, machine.features, job.assembly, job.has_loops, job.reorders}];
    if (idle.empty()) idle.emplace_back(job);
    own_.splice(own_.begin(), idle, idle.begin());
    home_ = &idle;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::lock_guard lock(pool().mutex);
    home_->splice(home_->begin(), own_);
  }

  Generator& operator*() { return own_.front(); }

 private:
  struct Pool {
    std::mutex mutex;
    std::map<std::tuple<std::string, std::string, std::string, bool, bool, bool>, std::list<Generator>> idle;
  };
  static Pool& pool() {
    static auto* const once = new Pool();
    return *once;
  }

  std::list<Generator> own_;
  std::list<Generator>* home_ = nullptr;
};

template <class Body>
bool reporting(WeftTextSink sink, void* context, Body body) {
  try {
    body();
    return true;
  } catch (const std::exception& error) {
    const std::string reason = error.what();
    sink(context, reason.data(), reason.size());
    return false;
  }
}

bool compile(const WeftLlvmJob* job, const char* source, std::size_t size, WeftTextSink sink, void* context) {
  return reporting(sink, context, [&] {
    Lease lease(*job);
    Generator& generator = *lease;
    LLVMTargetMachineRef target = generator.target();
    const auto owner = own(LLVMContextCreate(), LLVMContextDispose);
    LLVMModuleRef parsed = nullptr;
    LLVMMemoryBufferRef text =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(source, size, "kernel");  // the parser frees it
    check_message([&](char** message) { return LLVMParseIRInContext(owner.get(), text, &parsed, message); });
    const auto module = own(parsed, LLVMDisposeModule);
    LLVMSetTarget(parsed, job->machine.triple);
    LLVMSetModuleDataLayout(parsed, own(LLVMCreateTargetDataLayout(target), LLVMDisposeTargetData).get());
    check_message([&](char** message) { return LLVMVerifyModule(parsed, LLVMReturnStatusAction, message); });
    check(LLVMRunPasses(parsed, passes, target,
                        own(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions).get()));
    const std::string emitted = generator.emit(parsed);
    sink(context, emitted.data(), emitted.size());
  });
}

/// Puts a kernel's constants on the pages of its code, since it writes none of them. Neighbouring kernels then share
/// one of the mappings that the system allows a process, where each would take three.
class OneSegment : public llvm::orc::ObjectLinkingLayer::Plugin {
 public:
  void modifyPassConfig(llvm::orc::MaterializationResponsibility& /*unit*/, llvm::jitlink::LinkGraph& /*graph*/,
                        llvm::jitlink::PassConfiguration& config) override {
    config.PostPrunePasses.emplace_back([](llvm::jitlink::LinkGraph& graph) {
      using namespace llvm;  // for its operators on flags
      for (llvm::jitlink::Section& section : graph.sections())
        section.setMemProt(llvm::orc::MemProt::Read | llvm::orc::MemProt::Exec);
      return llvm::Error::success();
    });
  }

  llvm::Error notifyFailed(llvm::orc::MaterializationResponsibility& /*unit*/) override {
    return llvm::Error::success();
  }
  llvm::Error notifyRemovingResources(llvm::orc::JITDylib& /*library*/, llvm::orc::ResourceKey /*key*/) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(llvm::orc::JITDylib& /*library*/, llvm::orc::ResourceKey /*to*/,
                                   llvm::orc::ResourceKey /*from*/) override {}
};

LLVMOrcLLJITRef jit() {
  static LLVMOrcLLJITRef made = nullptr;  // never disposed of: kernels may run while the process ends
  if (made != nullptr) return made;
  check(LLVMOrcCreateLLJIT(&made, nullptr));
  llvm::orc::ObjectLayer& layer = reinterpret_cast<llvm::orc::LLJIT*>(made)->getObjLinkingLayer();
  if (auto* const linker = llvm::dyn_cast<llvm::orc::ObjectLinkingLayer>(&layer))
    linker->addPlugin(std::make_unique<OneSegment>());
  return made;
}

void unload(void* unit) {
  auto* const tracker = static_cast<LLVMOrcResourceTrackerRef>(unit);
  if (LLVMErrorRef error = LLVMOrcResourceTrackerRemove(tracker)) LLVMConsumeError(error);  // then its pages stay
  LLVMOrcReleaseResourceTracker(tracker);
  LLVMOrcSymbolStringPoolClearDeadEntries(
      LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(jit())));
}

const void* load(const char* object, std::size_t size, const char* symbol, void** unit, WeftTextSink sink,
                 void* context) {
  LLVMOrcExecutorAddress address = 0;
  reporting(sink, context, [&] {
    std::unique_ptr<void, void (*)(void*)> tracker(
        LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit())), unload);
    LLVMMemoryBufferRef copy = LLVMCreateMemoryBufferWithMemoryRangeCopy(object, size, symbol);
    check(LLVMOrcLLJITAddObjectFileWithRT(jit(), static_cast<LLVMOrcResourceTrackerRef>(tracker.get()), copy));
    check(LLVMOrcLLJITLookup(jit(), &address, symbol));
    *unit = tracker.release();
  });
  return reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr): that is how ORC gives it
}

}  // namespace

[[gnu::visibility("default")]] const WeftLlvmPlugin* weft_llvm_plugin() {
  static const WeftLlvmPlugin plugin = [] {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    const WeftLlvmMachine host{LLVMGetDefaultTargetTriple(), LLVMGetHostCPUName(), LLVMGetHostCPUFeatures()};
    return WeftLlvmPlugin{LLVM_VERSION_STRING, host, compile, load, unload};
  }();
  return &plugin;
}
