// LLVM's optimiser, code generator and ORC, through its C API.
#include "backends/cpu/plugin.hpp"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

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
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
}

/// Kept, since making one takes as long as compiling a small kernel.
LLVMTargetMachineRef target_machine(const WeftLlvmMachine& machine) {
  static auto* const machines = new std::map<std::string, LLVMTargetMachineRef>();
  LLVMTargetMachineRef& made = (*machines)[std::string(machine.triple) + ' ' + machine.cpu + ' ' + machine.features];
  if (made != nullptr) return made;
  initialise_targets(machine);
  LLVMTargetRef target = nullptr;
  check_message([&](char** message) { return LLVMGetTargetFromTriple(machine.triple, &target, message); });
  made = LLVMCreateTargetMachine(target, machine.triple, machine.cpu, machine.features, LLVMCodeGenLevelDefault,
                                 LLVMRelocPIC, LLVMCodeModelSmall);
  return made;
}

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

bool compile(const WeftLlvmMachine* machine, const char* source, std::size_t size, bool assembly, WeftTextSink sink,
             void* context) {
  static auto* const mutex = new std::mutex();
  return reporting(sink, context, [&] {
    const std::lock_guard lock(*mutex);
    LLVMTargetMachineRef target = target_machine(*machine);
    const auto llvm = own(LLVMContextCreate(), LLVMContextDispose);
    LLVMModuleRef parsed = nullptr;
    LLVMMemoryBufferRef text =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(source, size, "kernel");  // the parser frees it
    check_message([&](char** message) { return LLVMParseIRInContext(llvm.get(), text, &parsed, message); });
    const auto module = own(parsed, LLVMDisposeModule);
    LLVMSetTarget(parsed, machine->triple);
    LLVMSetModuleDataLayout(parsed, own(LLVMCreateTargetDataLayout(target), LLVMDisposeTargetData).get());
    check_message([&](char** message) { return LLVMVerifyModule(parsed, LLVMReturnStatusAction, message); });
    check(LLVMRunPasses(parsed, passes, target,
                        own(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions).get()));
    LLVMMemoryBufferRef emitted = nullptr;
    check_message([&](char** message) {
      return LLVMTargetMachineEmitToMemoryBuffer(target, parsed, assembly ? LLVMAssemblyFile : LLVMObjectFile, message,
                                                 &emitted);
    });
    const auto owner = own(emitted, LLVMDisposeMemoryBuffer);
    sink(context, LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted));
  });
}

const void* load(const char* object, std::size_t size, const char* symbol, WeftTextSink sink, void* context) {
  static LLVMOrcLLJITRef jit = nullptr;  // never disposed of: kernels may run while the process ends
  LLVMOrcExecutorAddress address = 0;
  reporting(sink, context, [&] {
    if (jit == nullptr) check(LLVMOrcCreateLLJIT(&jit, nullptr));
    LLVMMemoryBufferRef copy = LLVMCreateMemoryBufferWithMemoryRangeCopy(object, size, symbol);
    check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), copy));
    check(LLVMOrcLLJITLookup(jit, &address, symbol));
  });
  return reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr): that is how ORC gives it
}

}  // namespace

[[gnu::visibility("default")]] const WeftLlvmPlugin* weft_llvm_plugin() {
  static const WeftLlvmPlugin plugin = [] {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    const WeftLlvmMachine host{LLVMGetDefaultTargetTriple(), LLVMGetHostCPUName(), LLVMGetHostCPUFeatures()};
    return WeftLlvmPlugin{LLVM_VERSION_STRING, host, compile, load};
  }();
  return &plugin;
}
