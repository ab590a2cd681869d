#include "base/system.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#if defined(__APPLE__)
#include <sys/sysctl.h>
#else
#include <malloc.h>
#include <sched.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <utility>

namespace weft::os {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;

/// The C library starts all large blocks at one place in a page, so the streams of a kernel would all compete for one
/// set of the first cache. Each block from `least_coloured` to a huge page is therefore shifted by some more lines.
constexpr std::size_t cache_way = 4096, colour_step = std::size_t{11} * 64, least_coloured = 64 << 10;

std::size_t mapped_size(std::size_t bytes) { return (bytes + huge_page - 1) / huge_page * huge_page; }

std::filesystem::path path_holding(const void* address) {
  Dl_info info{};
  std::error_code ignored;
  return dladdr(address, &info) != 0 ? std::filesystem::canonical(info.dli_fname, ignored) : "";
}

/// Resolved when the library loads, since a relative path means nothing after the program changes folder.
const std::string* const own_folder =
    new std::string(path_holding(reinterpret_cast<void*>(&mapped_size)).parent_path());

void* open_library(const std::string& name, [[maybe_unused]] Library::Isolated isolated) {
#if defined(__GLIBC__)
  if (isolated == Library::Isolated::yes) return dlmopen(LM_ID_NEWLM, name.c_str(), RTLD_NOW);
#endif
  return dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
}

int cores_of([[maybe_unused]] pid_t process) {
  auto cores = static_cast<std::int64_t>(std::thread::hardware_concurrency());
#if !defined(__APPLE__)
  cpu_set_t set;
  if (sched_getaffinity(process, sizeof set, &set) == 0) cores = CPU_COUNT(&set);
  std::int64_t quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
#endif
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

}  // namespace

int usable_cores() { return cores_of(0); }

// The first process has all of a container's cores, but some clusters keep it to a few that are set aside.
int machine_cores() { return std::max(cores_of(1), cores_of(0)); }

std::int64_t physical_memory() { return std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

std::int64_t cache_bytes(int level) {
  const auto index = static_cast<std::size_t>(level - 1);
  constexpr std::array<std::int64_t, 3> guesses{32 << 10, 512 << 10, 8 << 20};
  std::int64_t bytes = 0;
#if defined(__APPLE__)
  constexpr std::array names{"hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize"};
  std::size_t size = sizeof bytes;
  if (sysctlbyname(names[index], &bytes, &size, nullptr, 0) != 0) bytes = 0;
#elif defined(_SC_LEVEL1_DCACHE_SIZE)
  constexpr std::array names{_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
  bytes = sysconf(names[index]);
#endif
  return bytes > 0 ? bytes : guesses[index];
}

bool may_have_gpu() {
#if defined(__linux__)
  // A driver is reached through a node of the direct rendering manager, of WSL, or of a vendor's own.
  std::error_code error;
  for (std::filesystem::directory_iterator node("/dev", error), end; !error && node != end; node.increment(error)) {
    const std::string name = node->path().filename();
    for (const char* start : {"dri", "accel", "dxg", "nv", "kfd", "mali", "kgsl", "galcore", "pvr"}) {
      if (name.starts_with(start) && !name.starts_with("nvme") && name != "nvram") return true;
    }
  }
  return static_cast<bool>(error);
#else
  return true;
#endif
}

void* allocate(std::size_t bytes) {
  if (bytes < least_coloured) return std::aligned_alloc(64, (bytes + 63) / 64 * 64);
  if (bytes < huge_page) {
    char* const start = static_cast<char*>(std::aligned_alloc(cache_way, (bytes / cache_way + 2) * cache_way));
    static constinit std::atomic<std::size_t> made = 0;
    return start != nullptr ? start + made++ * colour_step % cache_way : nullptr;
  }
  // Map a page too many, and keep the part that starts on a huge page.
  const std::size_t size = mapped_size(bytes);
  void* const mapped = mmap(nullptr, size + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::size_t lead = (huge_page - reinterpret_cast<std::uintptr_t>(mapped) % huge_page) % huge_page;
  char* const start = static_cast<char*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + size, huge_page - lead);
#if defined(MADV_HUGEPAGE)
  madvise(start, size, MADV_HUGEPAGE);  // only advice: ordinary pages serve if it is refused
#endif
  return start;
}

void release(void* memory, std::size_t bytes) {
  if (bytes < huge_page) {
    const std::size_t colour = bytes < least_coloured ? 0 : reinterpret_cast<std::uintptr_t>(memory) % cache_way;
    std::free(static_cast<char*>(memory) - colour);
  } else {
    munmap(memory, mapped_size(bytes));
  }
}

void trim_heap() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

std::int64_t thread_stack_bytes() {
  std::size_t bytes = 512 << 10;
  if (pthread_attr_t attributes; pthread_attr_init(&attributes) == 0) {
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
  }
  return static_cast<std::int64_t>(bytes);
}

int process_id() { return getpid(); }

bool is_main_thread() {
#if defined(__APPLE__)
  return pthread_main_np() != 0;
#else
  return gettid() == getpid();
#endif
}

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) { pthread_atfork(before, in_parent, in_child); }

void without_signals(const std::function<void()>& work) {
  struct Blocked {
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      for (const int own : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPROF}) sigdelset(&all, own);
      pthread_sigmask(SIG_BLOCK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const inherited;
  work();
}

std::thread start_thread(std::function<void()> body) {
  std::thread thread;
  without_signals([&] { thread = std::thread(std::move(body)); });
  return thread;
}

bool make_private_folder(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  mkdir(path.c_str(), S_IRWXU);  // what matters is what is there afterwards
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool flush_to_disk(const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return false;
#if defined(F_FULLFSYNC)  // on macOS, where fsync leaves the data in the drive's cache
  if (fcntl(file, F_FULLFSYNC) == 0) return close(file) == 0;
#endif
  const bool stored = fsync(file) == 0 || errno == EINVAL || errno == ENOTSUP;  // some file systems cannot tell
  return close(file) == 0 && stored;
}

FirstGoesAlone::FirstGoesAlone(std::string lock_file, std::chrono::milliseconds patience)
    : path_(std::move(lock_file)), file_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
  const auto held_by_another = [&](int mode) { return flock(file_, mode | LOCK_NB) != 0 && errno == EWOULDBLOCK; };
  if (file_ < 0 || !held_by_another(LOCK_EX)) return;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (held_by_another(LOCK_SH) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  close(std::exchange(file_, -1));
}

FirstGoesAlone::~FirstGoesAlone() {
  if (file_ < 0) return;
  unlink(path_.c_str());
  flock(file_, LOCK_UN);  // closing is not enough if a child was forked meanwhile
  close(file_);
}

Library::Library(const std::string& name, Isolated isolated)
    : handle_(open_library(name, isolated)), isolated_(isolated) {
  if (handle_ == nullptr) error_ = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own message
}

void Library::admit_thread() const {
#if defined(__GLIBC__)
  // Its copy of the C library has not seen this thread start, so it has no character tables for it yet.
  if (isolated_ == Isolated::no) return;
  if (const auto use = find<decltype(&uselocale)>("uselocale")) use(LC_GLOBAL_LOCALE);
#endif
}

void* Library::address(const char* symbol) const { return handle_ != nullptr ? dlsym(handle_, symbol) : nullptr; }

void* global_symbol(const std::string& name) { return dlsym(RTLD_DEFAULT, name.c_str()); }

std::string file_holding(const void* address) { return path_holding(address).filename(); }

std::string library_folder() { return *own_folder; }

}  // namespace weft::os
