// Jumping between stacks is the point here, and the checked longjmp forbids it.
#undef _FORTIFY_SOURCE

#include "simulator.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cfenv>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <sstream>

// NOLINTBEGIN(concurrency-mt-unsafe): the callers hold the stand-ins' lock
extern "C" stand_in::Counts* stand_in_counts() { return &stand_in::counts(); }

namespace stand_in {
namespace {

constexpr std::string_view magic = "stand-in";

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view contents = "") {
    const std::string folder = variable("TMPDIR");
    // The loader knows a library by its path, so no path may come twice.
    static int count = 0;
    path = (folder.empty() ? "/tmp" : folder) + "/weft-stand-in-" + std::to_string(++count) + "-XXXXXX";
    require(close(mkstemp(path.data())) == 0, "a temporary file can be made");
    std::ofstream(path, std::ios::binary) << contents;
  }
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path.c_str()); }

  std::string read() const {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
  }

  std::string path;
};

/// The source with a function that calls its kernel, and with what a driver would know of that.
std::string with_harness(const std::string& source, Language language, std::string& name) {
  std::string text, arguments;
  unsigned long buffers = 0, max_group = 0, local_bytes = 0, private_bytes = 0;
  std::istringstream lines(source);
  bool in_parameters = false;
  for (std::string line; std::getline(lines, line); text += line + '\n') {
    unsigned long bits = 0, count = 0;
    if (const std::size_t at = line.find(" weft_"); name.empty() && at != std::string::npos && line.ends_with('(')) {
      name = line.substr(at + 1, line.size() - at - 2);
      max_group = std::stoul(line.substr(line.find('(') + 1));
      in_parameters = true;
    } else if (in_parameters) {
      in_parameters = line.find("Numbers") == std::string::npos;
      if (in_parameters) arguments += "stand_in::Address{item->buffers[" + std::to_string(buffers++) + "]}, ";
    } else if (line.starts_with("  extern __shared__ ") && line.ends_with(" pool[];")) {
      line = "  unsigned char* const pool = stand_in::item->pool;";
    } else if (std::sscanf(line.c_str(), " %*s any_%*c%lu m%*u[%lu]", &bits, &count) == 2 &&
               (line.starts_with("  __shared__ ") || line.starts_with("  threadgroup "))) {
      local_bytes += (bits / 8 * count + 15) / 16 * 16;
      if (language == Language::metal) line.insert(0, "static");  // there the word itself implies it
    } else if (const std::size_t type = line.find(" any_");
               type != std::string::npos && std::sscanf(&line[type], " any_%*c%lu m%*u[%lu]", &bits, &count) == 2) {
      private_bytes += bits / 8 * count;
    }
  }
  arguments += language == Language::metal
                   ? "*static_cast<constant Numbers*>(stand_in::Address{item->numbers}), "
                     "stand_in::position(item->local), stand_in::position(item->group), item->lane"
                   : "*static_cast<const Numbers*>(item->numbers)";
  bool synchronises = false;
  for (const char* word : {"__syncthreads(", "__shfl", "threadgroup_barrier(", "simd_shuffle("}) {
    synchronises = synchronises || source.find(word) != std::string::npos;
  }
  std::ostringstream out;
  out << text << "extern \"C\" void run_item(const StandInItem* item) {\n  stand_in::item = item;\n  " << name << '('
      << arguments << ");\n}\nstruct Facts { char name[64]; unsigned long numbers[6]; };\n"
      << "extern \"C\" const Facts facts = {\"" << name << "\", {" << buffers << ", sizeof(Numbers), " << max_group
      << ", " << local_bytes << ", " << private_bytes << ", " << synchronises << "}};\n";
  return out.str();
}

/// While it lives, the thread's arithmetic may take subnormals for 0.
class Flushing {
 public:
  explicit Flushing(bool is_wanted) {
    std::fegetenv(&before_);
    std::fenv_t mode = before_;
#if defined(__x86_64__)
    mode.__mxcsr |= is_wanted ? 0x8040 : 0;
#elif defined(__aarch64__)
    mode.__fpcr |= is_wanted ? 1 << 24 : 0;
#endif
    std::fesetenv(&mode);
  }
  Flushing(const Flushing&) = delete;
  ~Flushing() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

/// Runs the items of a group in turn, each on a stack of its own, up to its next barrier.
class Fibers {
 public:
  static Fibers& instance() {
    static auto* const once = new Fibers();
    return *once;
  }

  void run(void (*entry)(const StandInItem*), std::vector<StandInItem>& items) {
    entry_ = entry;
    items_ = &items;
    exchange_.resize(items.size());
    while (fibers_.size() < items.size()) add_fiber();
    std::size_t finished = 0;
    while (finished == 0) {
      for (current_ = 0; current_ < items.size(); ++current_) {
        resume();
        finished += fibers_[current_]->finished ? 1 : 0;
      }
    }
    require(finished == items.size(), "every item of a group reaches each barrier");
  }

  [[gnu::noinline]] static void pause() {
    Fibers& self = instance();
    if (_setjmp(self.fibers_[self.current_]->place) == 0) _longjmp(self.scheduler_, 1);
  }

  static unsigned shuffle(unsigned value, unsigned lane) {
    Fibers& self = instance();
    const StandInItem& item = (*self.items_)[self.current_];
    const std::size_t from = self.current_ - item.lane + lane;
    require(lane < item.lanes && from < self.items_->size(), "a shuffle reads a lane that exists");
    self.exchange_[self.current_] = value;
    pause();
    value = self.exchange_[from];
    pause();
    return value;
  }

 private:
  struct Fiber {
    std::jmp_buf place;
    bool finished;
  };

  [[gnu::noinline]] void resume() {
    if (_setjmp(scheduler_) == 0) _longjmp(fibers_[current_]->place, 1);
  }

  [[noreturn]] static void serve() {
    for (Fibers& self = instance();;) {
      pause();
      self.fibers_[self.current_]->finished = false;
      self.entry_(&(*self.items_)[self.current_]);
      self.fibers_[self.current_]->finished = true;
    }
  }

  /// Only the first switch is setcontext's, which costs a system call.
  [[gnu::noinline]] void add_fiber() {
    constexpr std::size_t stack_bytes = 1 << 20;
    current_ = fibers_.size();
    fibers_.push_back(std::make_unique<Fiber>());
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = stack_bytes;
    context.uc_stack.ss_sp = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(context.uc_stack.ss_sp != MAP_FAILED, "there is memory for a work item's stack");
    makecontext(&context, serve, 0);
    if (_setjmp(scheduler_) == 0) setcontext(&context);
  }

  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::jmp_buf scheduler_{};
  std::size_t current_ = 0;
  void (*entry_)(const StandInItem*) = nullptr;
  std::vector<StandInItem>* items_ = nullptr;
  std::vector<unsigned> exchange_;
};

}  // namespace

void require(bool holds, std::string_view rule) {
  if (holds) return;
  std::fprintf(stderr, "A stand-in driver's rule was broken: %.*s\n", static_cast<int>(rule.size()), rule.data());
  std::abort();
}

bool fault(std::string_view kind) { return variable("WEFT_STAND_IN_FAULT") == kind; }
bool fault(std::string_view kind, int device) { return fault(std::string(kind) + ':' + std::to_string(device)); }

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

Counts& counts() {
  static Counts once;
  return once;
}

std::unique_lock<std::recursive_mutex> enter() {
  static auto* const mutex = new std::recursive_mutex();
  return std::unique_lock(*mutex);
}

Pages::Pages(std::size_t bytes) : bytes_(bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t used = (bytes + 15) / 16 * 16, open = (used + page - 1) / page * page;
  mapped_bytes_ = open + 2 * page;
  mapped_ = mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapped_ != MAP_FAILED, "the host has memory for the device's");
  std::byte* const first = static_cast<std::byte*>(mapped_) + page;
  mprotect(first, open, PROT_READ | PROT_WRITE);
  data_ = first + open - used;
  std::memset(data_, 0xCD, bytes);
}

Pages::~Pages() { munmap(mapped_, mapped_bytes_); }

std::optional<std::string> compile(const std::string& source, Language language, const std::string& flags,
                                   std::string& log) {
  std::string name;
  const TemporaryFile input(with_harness(source, language, name)), object, output, messages;
  if (const std::string folder = variable("WEFT_STAND_IN_SOURCES"); !folder.empty()) {
    std::ofstream(folder + '/' + name + '.' + std::to_string(std::hash<std::string>()(source))) << source;
  }
  // What C leaves undefined stops the process, but for a float that no integer holds: the IR ignores that result.
  // To link too, Clang would start itself a second time, which takes as long as a small kernel does.
  const std::string command =
      "'" STAND_IN_CLANG
      "' -x c++ -c -fPIC -nostdinc -fno-math-errno -ffp-contract=off "
      "-I'" STAND_IN_INCLUDE
      "' -fsanitize=signed-integer-overflow,shift-exponent,integer-divide-by-zero,alignment,"
      "array-bounds,builtin -fsanitize-trap=all " +
      std::string(language == Language::metal
                      ? "-std=c++14 -Wno-unknown-attributes -Werror=double-promotion -Werror=old-style-cast "
                        "-Werror=implicit-float-conversion "
                      : "-std=c++17 -include cuda_language.h ") +
      (language == Language::hip ? "-DSTAND_IN_HIP " : "") + flags + " '" + input.path + "' -o '" + object.path +
      "' 2>'" + messages.path + "' && '" STAND_IN_LINKER "' -shared -nostdlib '" + object.path + "' -lgcc -o '" +
      output.path + "' 2>>'" + messages.path + "'";
  const bool compiled = std::system(command.c_str()) == 0;
  log = messages.read();
  if (!compiled) return std::nullopt;
  const std::string library = output.read();
  return std::string(magic) + std::to_string(library.size()) + '\n' + library;
}

std::shared_ptr<const Kernel> Kernel::load(const void* image, bool flushes) {
  const auto* const text = static_cast<const char*>(image);
  if (std::strncmp(text, magic.data(), magic.size()) != 0) return nullptr;
  char* end = nullptr;
  const std::size_t size = std::strtoul(text + magic.size(), &end, 10);
  const TemporaryFile file({end + 1, size});
  void* const library = dlopen(file.path.c_str(), RTLD_NOW | RTLD_LOCAL);
  require(library != nullptr, library != nullptr ? "" : dlerror());
  auto kernel = std::make_shared<Kernel>();
  kernel->library_.reset(library, dlclose);
  kernel->entry_ = reinterpret_cast<void (*)(const StandInItem*)>(dlsym(library, "run_item"));
  kernel->facts = *static_cast<const Facts*>(dlsym(library, "facts"));
  kernel->flushes = flushes;
  return kernel;
}

void Kernel::run(const Extents& groups, const Extents& group, unsigned lanes, const std::vector<void*>& buffers,
                 const std::vector<std::byte>& numbers, std::size_t pool_bytes) const {
  const auto place = [](std::int64_t i, const Extents& extents, unsigned(&ids)[3]) {
    ids[0] = static_cast<unsigned>(i % extents[0]);
    ids[1] = static_cast<unsigned>(i / extents[0] % extents[1]);
    ids[2] = static_cast<unsigned>(i / extents[0] / extents[1]);
  };
  const Flushing mode(flushes);
  const std::unique_ptr<Pages> pool = pool_bytes > 0 ? std::make_unique<Pages>(pool_bytes) : nullptr;
  auto* const pool_start = pool ? reinterpret_cast<unsigned char*>(pool->data()) : nullptr;
  std::vector<StandInItem> items;
  for (unsigned i = 0; i < group[0] * group[1] * group[2]; ++i) {
    items.push_back(
        {{}, {}, i % lanes, lanes, buffers.data(), numbers.data(), pool_start, Fibers::pause, Fibers::shuffle});
    place(i, group, items.back().local);
  }
  // Last first, so that nothing can rely on the order of groups.
  for (std::int64_t i = groups[0] * groups[1] * groups[2] - 1; i >= 0; --i) {
    for (StandInItem& item : items) place(i, groups, item.group);
    if (facts.synchronises != 0) {
      Fibers::instance().run(entry_, items);
    } else {
      for (const StandInItem& item : items) entry_(&item);
    }
  }
}

}  // namespace stand_in
// NOLINTEND(concurrency-mt-unsafe)
