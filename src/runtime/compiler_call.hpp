// Calls into the compilers and loaders of LLVM and of the vendors, which need more care than Weft's own code.
//
// They take a deep stack, must not be copied half-way by `fork`, and use statics that `exit` destroys.
#pragma once

#include "base/function_ref.hpp"

namespace weft::runtime {

/// Calls `work` on Weft's own stack and in the default floating-point mode. A fork or an exit on another thread waits
/// for it. Once another thread has begun to exit, it holds this one back, for up to two seconds.
void call_compiler(FunctionRef<void()> work);

/// Whether the process is known to be ending.
bool is_exiting();

/// Whether the compilers' statics may be gone. They are made as a device opens, so a user's older ones outlive them.
bool compilers_are_gone();

/// Has `exit` call `action` as early as it can, and perhaps again later.
void before_exit(void (*action)());

}  // namespace weft::runtime
