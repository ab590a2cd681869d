// The table of C functions through which the core library reaches LLVM. LLVM lives in a plug-in, loaded on first use
// and privately, so that it never meets the other copies that OpenCL and GPU drivers bring.
#pragma once

#include <cstddef>

extern "C" {

/// Takes a result, or an error's message.
using WeftTextSink = void (*)(void* context, const char* text, std::size_t size);

struct WeftLlvmMachine {
  const char* triple;
  const char* cpu;
  const char* features;
};

struct WeftLlvmJob {
  WeftLlvmMachine machine;
  bool assembly;
  /// Whether a work item loops. If not, the passes that tune loops are left out.
  bool has_loops;
  /// Whether it is worth reordering instructions to spare registers.
  bool reorders;
};

struct WeftLlvmPlugin {
  const char* version;
  WeftLlvmMachine host;

  /// Compiles LLVM IR to an object file, or to assembly. If it returns false, `sink` got the reason.
  bool (*compile)(const WeftLlvmJob* job, const char* source, std::size_t size, WeftTextSink sink, void* context);

  /// Links an object into the process, and returns the symbol's address and in `unit` what `unload` takes. If it
  /// returns null, `sink` got the reason. One thread at a time may call these two.
  const void* (*load)(const char* object, std::size_t size, const char* symbol, void** unit, WeftTextSink sink,
                      void* context);
  void (*unload)(void* unit);
};

/// The plug-in's one export.
const WeftLlvmPlugin* weft_llvm_plugin();
}
