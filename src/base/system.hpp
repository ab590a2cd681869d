// Every call to the operating system that standard C++ does not cover.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

namespace weft::os {

/// The cores that this process may run on, by its affinity and its container's quota.
int usable_cores();

/// The same for the machine or container as a whole, however this process is bound.
int machine_cores();

std::int64_t physical_memory();

/// False only if the system shows that it has no GPU or other accelerator that this process could reach.
bool may_have_gpu();

/// Bytes of one core's level 1 or level 2 data cache, or of the shared level 3. A modest guess where it is unknown.
std::int64_t cache_bytes(int level);

/// Host memory aligned to 64 bytes at least, on huge pages if it is large. Null if there is none.
void* allocate(std::size_t bytes);
void release(void* memory, std::size_t bytes);

/// Has the C library give what it can of its freed memory back to the system.
void trim_heap();

/// The size of the stack that a new thread gets unless it asks for another.
std::int64_t thread_stack_bytes();

int process_id();

bool is_main_thread();

/// Has `fork` call these before it, and after it in each process.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// Calls `work` so that the threads which it starts take none of the signals that are sent to the process.
void without_signals(const std::function<void()>& work);

/// One such thread. Throws std::system_error.
std::thread start_thread(std::function<void()> body);

/// Makes the folder, for this user alone, if it is missing. False unless it is this user's and no other can write it.
bool make_private_folder(const std::string& path);

/// Waits until what was written to the file is on the disk. False, with errno set, if it cannot be stored.
bool flush_to_disk(const std::string& path);

/// Lets one process do a piece of work before the others that want to. The first to arrive holds a lock file until its
/// object is destroyed. Those that arrive meanwhile wait for that, or for `patience`, and then go on together.
/// Nobody waits where the file cannot be made or locked.
class FirstGoesAlone {
 public:
  FirstGoesAlone(std::string lock_file, std::chrono::milliseconds patience);
  FirstGoesAlone(const FirstGoesAlone&) = delete;
  FirstGoesAlone& operator=(const FirstGoesAlone&) = delete;
  ~FirstGoesAlone();

 private:
  std::string path_;
  int file_;
};

/// Tells the core that this thread is waiting in a loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A symbol of the program, or of a library that it links. Null if there is none.
void* global_symbol(const std::string& name);

/// A shared library whose symbols stay out of the global scope. It stays loaded until the process ends.
class Library {
 public:
  /// An isolated library gets its own copy of all that it depends on, where the system can do that.
  enum class Isolated : std::uint8_t { no, yes };

  explicit Library(const std::string& name, Isolated isolated = Isolated::no);

  /// Each thread must call this before it calls into an isolated library.
  void admit_thread() const;

  bool loaded() const { return handle_ != nullptr; }
  /// Why it did not load.
  const std::string& error() const { return error_; }

  /// Null if the library has no such symbol.
  template <class Pointer>
  Pointer find(const char* symbol) const {
    return reinterpret_cast<Pointer>(address(symbol));
  }

 private:
  void* address(const char* symbol) const;

  void* handle_;
  [[maybe_unused]] Isolated isolated_;
  std::string error_;
};

/// The name, without its folder or any link, of the shared library that holds this address.
std::string file_holding(const void* address);

/// The folder that holds Weft's own shared library.
std::string library_folder();

}  // namespace weft::os
