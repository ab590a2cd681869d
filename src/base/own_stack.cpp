#if defined(__APPLE__)  // where ucontext_t has room for the registers only if this comes first
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#endif

#include "base/own_stack.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>
#include <weft/error.hpp>

// AddressSanitizer must be told of a change of stacks, even where only the user's program is built with it.
#if defined(__ELF__)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* bottom, std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** old_bottom, std::size_t* old_bytes);
}
#else
constexpr void (*__sanitizer_start_switch_fiber)(void**, const void*, std::size_t) = nullptr;
constexpr void (*__sanitizer_finish_switch_fiber)(void*, const void**, std::size_t*) = nullptr;
#endif

namespace weft {
namespace {

constexpr std::size_t stack_bytes = std::size_t{32} << 20, guard_bytes = std::size_t{64} << 10;
constexpr std::uintptr_t most_borrowed_bytes = 16 << 10;

/// A stack's memory. The last one that was used is kept for the next use.
class Stack {
 public:
  Stack() : memory_(spare.exchange(nullptr)) {
    if (memory_ != nullptr) return;
    memory_ = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory_ == MAP_FAILED) throw OutOfMemory("cannot map the 32 MiB of stack on which Weft compiles");
    mprotect(memory_, guard_bytes, PROT_NONE);
  }

  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;

  ~Stack() {
    if (void* const other = spare.exchange(memory_)) munmap(other, stack_bytes);
  }

  void* bottom() const { return memory_; }

 private:
  static constinit inline std::atomic<void*> spare = nullptr;
  void* memory_;
};

struct Job {
  FunctionRef<void()> work;
  std::exception_ptr thrown = nullptr;
  ucontext_t caller = {}, callee = {};
};

constinit thread_local Job* running = nullptr;
constinit thread_local std::uintptr_t first_level = 0;  // where the outermost `recurse` has its frame

void run_job() {
  const void* caller_bottom = nullptr;
  std::size_t caller_bytes = 0;
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(nullptr, &caller_bottom, &caller_bytes);
  try {
    running->work();
  } catch (...) {
    running->thrown = std::current_exception();
  }
  if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(nullptr, caller_bottom, caller_bytes);
}

/// This is `swapcontext`, at which AddressSanitizer would print a warning.
[[gnu::noinline]] void switch_to(Job& job) {
  volatile bool has_run = false;
  getcontext(&job.caller);
  if (has_run) return;
  has_run = true;
  setcontext(&job.callee);
}

}  // namespace

void on_own_stack(FunctionRef<void()> work) {
  if (running != nullptr) return work();
  const Stack stack;
  Job job{work};
  getcontext(&job.callee);
  job.callee.uc_stack.ss_sp = stack.bottom();
  job.callee.uc_stack.ss_size = stack_bytes;
  job.callee.uc_link = &job.caller;
  makecontext(&job.callee, run_job, 0);

  void* saved = nullptr;
  running = &job;
  if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(&saved, stack.bottom(), stack_bytes);
  switch_to(job);
  if (__sanitizer_finish_switch_fiber != nullptr) __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
  running = nullptr;
  if (job.thrown) std::rethrow_exception(job.thrown);
}

void recurse(FunctionRef<void()> level) {
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (first_level != 0) return first_level - here > most_borrowed_bytes ? on_own_stack(level) : level();
  struct Outermost {
    ~Outermost() { first_level = 0; }
  } const outermost;
  first_level = here;
  level();
}

}  // namespace weft
