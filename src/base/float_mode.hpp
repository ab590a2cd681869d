// The processor's floating-point mode.
#pragma once

#include <cfenv>
#include <cstdint>

namespace weft {

/// While this lives, the thread rounds to nearest, keeps subnormal numbers and traps on nothing. Afterwards it has its
/// own mode again, and the flags that it had. Threads that start meanwhile inherit the default mode.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : status_(read_status()), is_changed_(!is_default(status_)) {
    if (!is_changed_) return;
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }

  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

  ~DefaultFloatMode() {
    if (is_changed_) {
      std::fesetenv(&saved_);
    } else if (read_status() != status_) {
      write_status(status_);
    }
  }

 private:
  // The calls of <cfenv> take as long as a small kernel, so the usual case goes to the registers.
#if defined(__x86_64__)
  static std::uint64_t read_status() {
    std::uint32_t word = 0;
    asm volatile("stmxcsr %0" : "=m"(word) : : "memory");
    return word;
  }
  static void write_status(std::uint64_t status) {
    const auto word = static_cast<std::uint32_t>(status);
    asm volatile("ldmxcsr %0" : : "m"(word) : "memory");
  }
  static bool is_default(std::uint64_t status) { return (status & ~0x3FU) == 0x1F80; }
#elif defined(__aarch64__)
  static std::uint64_t read_status() {
    std::uint64_t word = 0;
    asm volatile("mrs %0, fpsr" : "=r"(word) : : "memory");
    return word;
  }
  static void write_status(std::uint64_t status) { asm volatile("msr fpsr, %0" : : "r"(status) : "memory"); }
  static bool is_default(std::uint64_t /*status*/) {
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control == 0;
  }
#else
  static std::uint64_t read_status() { return 0; }
  static void write_status(std::uint64_t /*status*/) {}
  static bool is_default(std::uint64_t /*status*/) { return false; }
#endif

  std::uint64_t status_;
  bool is_changed_;
  std::fenv_t saved_;
};

}  // namespace weft
