// A large stack for work that recurses deeply, since the caller may be a fibre or a thread with little.
//
// The work stays on the calling thread. Another would wait for ever if the caller were a library's constructor, which
// holds the loader's lock.
#pragma once

#include "base/function_ref.hpp"

namespace weft {

/// Calls `work` on such a stack, and passes on what it throws. Throws OutOfMemory if there is none to be had.
void on_own_stack(FunctionRef<void()> work);

/// Calls one level of a recursion: where it is, until the levels together have taken a few KiB, and then as above.
void recurse(FunctionRef<void()> level);

}  // namespace weft
