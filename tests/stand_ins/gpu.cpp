#include "gpu.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <map>
#include <numbers>
#include <utility>

namespace stand_in {
namespace {

struct Allocation {
  const Gpu* gpu;  // null for pinned memory
  std::size_t bytes;
  std::unique_ptr<Pages> pages;  // null for the device's memory, if the driver counts
};

using Allocations = std::map<const std::byte*, Allocation>;

Allocations& allocations() {
  static auto* const once = new Allocations();
  return *once;
}

/// Where the bytes at a device's address are kept, or null if they are not all in one of that device's allocations.
std::byte* find(const Gpu* gpu, const void* address, std::size_t bytes) {
  const auto* const start = static_cast<const std::byte*>(address);
  const auto after = allocations().upper_bound(start);
  if (after == allocations().begin()) return nullptr;
  const auto& [base, allocation] = *std::prev(after);
  const auto offset = static_cast<std::size_t>(start - base);
  return allocation.gpu == gpu && offset + bytes <= allocation.bytes ? allocation.pages->data() + offset : nullptr;
}

std::byte* backing(const Gpu& gpu, const void* address, std::size_t bytes) {
  std::byte* const kept = find(&gpu, address, bytes);
  require(kept != nullptr, "queued work stays within live allocations of its device");
  return kept;
}

thread_local bool is_capturing = false;

void require_no_capture() { require(!is_capturing, "a thread that captures does not allocate, free, copy or wait"); }

void count(const Stream& stream, std::int64_t& of_its_kind) {
  ++of_its_kind;
  if (!stream.capture) ++counts().submissions;
}

using Number = std::complex<double>;

std::size_t size_of(Element type) { return std::array{2, 2, 4, 8, 8, 16}[static_cast<std::size_t>(type)]; }

Number read(const void* at, Element type) {
  switch (type) {
    case Element::f16: {
      const unsigned bits = *static_cast<const std::uint16_t*>(at), exponent = bits >> 10 & 31;
      const double size =
          std::ldexp((bits & 1023) + (exponent > 0 ? 1024 : 0), static_cast<int>(std::max(exponent, 1U)) - 25);
      return (exponent < 31 ? size : (bits & 1023) == 0 ? HUGE_VAL : NAN) * (bits >> 15 != 0 ? -1 : 1);
    }
    case Element::bf16:
      return std::bit_cast<float>(std::uint32_t{*static_cast<const std::uint16_t*>(at)} << 16);
    case Element::f32:
      return *static_cast<const float*>(at);
    case Element::f64:
      return *static_cast<const double*>(at);
    case Element::c64:
      return *static_cast<const std::complex<float>*>(at);
    default:
      return *static_cast<const Number*>(at);
  }
}

/// To the nearest, with so many bits of fraction.
std::uint16_t half_of(double value, int fraction) {
  const int bias = (1 << (14 - fraction)) - 1, infinity = 0x7FFF >> fraction << fraction;
  if (std::isnan(value)) return 0x7FFF;
  const double size = std::min(std::abs(value), std::ldexp(2.0, bias));
  const int exponent = size > 0 ? std::max(std::ilogb(size), 1 - bias) : 1 - bias;
  const int bits =
      ((exponent + bias - 1) << fraction) + static_cast<int>(std::nearbyint(std::ldexp(size, fraction - exponent)));
  return static_cast<std::uint16_t>(std::min(bits, infinity) | (std::signbit(value) ? 0x8000 : 0));
}

void write(void* at, Element type, Number value) {
  if (type < Element::f32) {
    *static_cast<std::uint16_t*>(at) = half_of(static_cast<float>(value.real()), type == Element::f16 ? 10 : 7);
    return;
  }
  const std::complex<float> narrow(value);
  std::memcpy(at, type == Element::f64 || type == Element::c128 ? static_cast<const void*>(&value) : &narrow,
              size_of(type));
}

/// Along the axis of `n` points that lie `step` apart.
std::vector<Number> transformed(const std::vector<Number>& points, long long n, long long step, int sign) {
  std::vector<Number> roots(static_cast<std::size_t>(n)), sums(points.size());
  for (long long j = 0; j < n; ++j)
    roots[j] = std::polar(1.0, sign * 2 * std::numbers::pi * static_cast<double>(j) / static_cast<double>(n));
  for (long long i = 0; i < std::ssize(points); ++i) {
    const long long k = i / step % n;
    const Number* const line = &points[i - k * step];
    for (long long j = 0, turn = 0; j < n; ++j, turn += turn + k < n ? k : k - n)
      sums[i] += line[j * step] * roots[turn];
  }
  return sums;
}

}  // namespace

Status Stream::push(std::function<void()> step) {
  constexpr std::size_t deepest = 1024;
  if (gpu.health() != success) return gpu.health();
  if (is_counting()) step = [] {};
  if (capture) {
    capture->steps.push_back(std::move(step));
    return success;
  }
  require(!is_capturing, "all of a sequence goes to the stream that captures it");
  work.push_back(std::move(step));
  return work.size() > deepest ? run_until(done + 1) : success;
}

Status Stream::run_until(std::uint64_t steps) {
  require_no_capture();
  counts().waits += done < steps ? 1 : 0;
  while (done < steps && gpu.health() == success) {
    const std::function<void()> step = std::move(work.front());
    work.pop_front();
    ++done;
    step();
  }
  if (gpu.lost) done += std::exchange(work, {}).size();
  return gpu.health();
}

Status Stream::synchronize() {
  counts().stream_waits += work.empty() ? 0 : 1;
  return run_until(pushed());
}

Status Event::record(Stream& on) {
  require(&on.gpu == &gpu, "an event is recorded on a stream of its own device");
  stream = &on;
  steps = on.pushed();
  return gpu.health();
}

Status wait(Gpu& gpu) {
  for (Stream* stream : gpu.streams) stream->run_until(stream->pushed());
  return gpu.health();
}

Status begin_capture(Stream& stream) {
  require(!std::exchange(is_capturing, true), "captures do not nest");
  stream.capture = std::make_unique<Graph>();
  return success;
}

Status end_capture(Stream& stream, Graph** graph) {
  require(std::exchange(is_capturing, false) && stream.capture, "a capture ends on the thread that began it");
  std::unique_ptr<Graph> made = std::move(stream.capture);
  return fault("capture", stream.gpu.ordinal) ? capture_invalidated : give(graph, made.release());
}

Status launch(Stream& stream, const Graph& executable) {
  ++counts().submissions;
  return stream.push([executable] {
    for (const std::function<void()>& step : executable.steps) step();
  });
}

Status destroy(const Graph* graph) {
  require(graph->in_flight.use_count() == 1, "an executable graph outlives its launches");
  delete graph;
  return success;
}

Status allocate(Gpu& gpu, void** address, std::size_t bytes) {
  require_no_capture();
  if (gpu.health() != success) return gpu.health();
  if (bytes == 0) return invalid_value;
  if (fault("allocate", gpu.ordinal) || bytes > Gpu::memory_bytes() - gpu.used_bytes) return out_of_memory;
  *address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  allocations()[static_cast<std::byte*>(*address)] = {&gpu, bytes,
                                                      is_counting() ? nullptr : std::make_unique<Pages>(bytes)};
  gpu.used_bytes += bytes;
  return success;
}

Status release(Gpu& gpu, void* address) {
  require_no_capture();
  const auto gone = allocations().extract(static_cast<std::byte*>(address));
  require(!gone.empty() && gone.mapped().gpu == &gpu, "what is freed was allocated on the current device");
  gpu.used_bytes -= gone.mapped().bytes;
  munmap(address, gone.mapped().bytes);
  return gpu.health();
}

Status allocate_pinned(void** memory, std::size_t bytes) {
  auto pages = std::make_unique<Pages>(bytes);
  std::byte* const start = pages->data();
  allocations()[start] = {nullptr, bytes, std::move(pages)};
  *memory = start;
  return success;
}

Status release_pinned(void* memory) {
  require(find(nullptr, memory, 1) != nullptr && allocations().erase(static_cast<std::byte*>(memory)) == 1,
          "what is freed as pinned memory is that");
  return success;
}

Status copy_in(Stream& stream, void* to, const void* from, std::size_t bytes) {
  require_no_capture();
  // Ordinary memory is read before the call returns, and pinned memory only when the copy's turn comes.
  if (find(nullptr, from, bytes) == nullptr) {
    const std::string held(static_cast<const char*>(from), bytes);
    return stream.push([=, &stream] { std::memcpy(backing(stream.gpu, to, bytes), held.data(), bytes); });
  }
  counts().side_uploads += stream.has_had_kernels ? 0 : static_cast<std::int64_t>(bytes);
  return stream.push([=, &stream] { std::memcpy(backing(stream.gpu, to, bytes), from, bytes); });
}

Status copy_out(Stream& stream, void* to, const void* from, std::size_t bytes) {
  if (is_counting()) std::memset(to, 0, bytes);
  if (find(nullptr, to, bytes) != nullptr) counts().pinned_downloads += static_cast<std::int64_t>(bytes);
  return stream.push([=, &stream] { std::memcpy(to, backing(stream.gpu, from, bytes), bytes); });
}

Status copy_peer(Stream& stream, void* to, Gpu& to_gpu, const void* from, Gpu& from_gpu, std::size_t bytes) {
  return stream.push(
      [=, &to_gpu, &from_gpu] { std::memcpy(backing(to_gpu, to, bytes), backing(from_gpu, from, bytes), bytes); });
}

Status load(Gpu& gpu, Module** module, const void* image) {
  if (gpu.health() != success) return gpu.health();
  if (is_counting()) return give(module, new Module{gpu, nullptr});
  std::shared_ptr<const Kernel> kernel = Kernel::load(image);
  if (!kernel) return invalid_image;
  require(kernel->facts.local_bytes <= gpu.local_bytes, "a kernel's shared memory fits");
  require(8 * kernel->facts.buffers + kernel->facts.number_bytes <= 4096, "a kernel has at most 4 KiB of parameters");
  *module = new Module{gpu, std::move(kernel)};
  return success;
}

Status launch(Stream& stream, const Module& module, const Extents& groups, const Extents& group, const void* parameters,
              std::size_t bytes, std::size_t pool_bytes) {
  Gpu& gpu = stream.gpu;
  stream.has_had_kernels = true;
  require(pool_bytes <= module.most_pool_bytes, "a kernel has asked for the local memory that its launch gives it");
  const std::int64_t items = group[0] * group[1] * group[2];
  require(&module.gpu == &gpu, "a kernel is launched on the device that loaded it");
  require(items >= 1 && items <= Gpu::max_group && group[2] <= 64, "a group is within the device's limits");
  require(items <= module.max_group(), "a group is within the kernel's launch bounds");
  require(std::ranges::min(groups) >= 1 && groups[0] * group[0] < std::int64_t{1} << 32 && groups[0] <= 0x7FFFFFFF &&
              groups[1] <= 65535 && groups[2] <= 65535,
          "a grid is within the device's limits");
  count(stream, counts().launches);
  counts().fewest_groups = std::min(counts().fewest_groups, groups[0] * groups[1] * groups[2]);
  counts().most_groups = std::max(counts().most_groups, groups[0] * groups[1] * groups[2]);
  if (is_counting()) return stream.push({});

  const Kernel::Facts& facts = module.kernel->facts;
  require(bytes == 8 * facts.buffers + facts.number_bytes, "the parameters have the size that the kernel expects");
  if (fault("launch", gpu.ordinal)) return out_of_resources;
  if (fault("lose", gpu.ordinal)) return stream.push([&gpu] { gpu.lost = true; });
  if (fault("corrupt", gpu.ordinal)) return gpu.health();

  const std::weak_ptr<int> loaded = module.loaded;
  const bool is_captured = stream.capture != nullptr;
  const auto* const pointers = static_cast<void* const*>(parameters);
  const auto* const start = static_cast<const std::byte*>(parameters);
  return stream.push([=, &gpu, kernel = module.kernel, addresses = std::vector(pointers, pointers + facts.buffers),
                      numbers = std::vector(start + 8 * facts.buffers, start + bytes)] {
    require(!is_captured || !loaded.expired(), "a graph's kernels stay loaded while it runs");
    std::vector<void*> buffers;
    buffers.reserve(addresses.size());
    for (const void* address : addresses) buffers.push_back(backing(gpu, address, 1));
    kernel->run(groups, group, gpu.lanes, buffers, numbers, pool_bytes);
  });
}

bool Compilation::run(Language language, const std::array<Gpu, 2>& gpus, const std::string& architecture_option,
                      const std::string& exact, const std::vector<std::string>& options) {
  const auto given = [&](const std::string& option) { return std::ranges::find(options, option) != options.end(); };
  const auto* const gpu =
      std::ranges::find_if(gpus, [&](const Gpu& each) { return given(architecture_option + each.architecture); });
  require(gpu != gpus.end(), "a kernel is compiled for its device's architecture");
  require(given(exact), "the vendor's compiler is told not to contract");
  log = "an injected fault";
  image = fault("compile", gpu->ordinal) ? "" : compile(source, language, "", log).value_or("");
  return !image.empty();
}

Status gemm(Stream& stream, Element type, int m, int n, int k, const void* alpha, Matrix a, Matrix b, const void* beta,
            Matrix c, int batch, Ending ending) {
  require(a.leading >= (a.transposed ? k : m) && b.leading >= (b.transposed ? n : k) && c.leading >= m,
          "a leading dimension covers a column");
  const Element sums = std::max(type, Element::f32), result = ending.type;
  require(result == type || result == sums, "a result has the type of the factors or of the sums");
  count(stream, counts().products);
  return stream.push([=, &stream, scale = read(alpha, sums), kept = read(beta, sums)] {
    const auto at = [&](const Matrix& x, Element its_type, long long which, long long row, long long column) {
      if (x.transposed) std::swap(row, column);
      const auto size = static_cast<long long>(size_of(its_type));
      const auto* const address =
          static_cast<const std::byte*>(x.address) + size * (which * x.stride + column * x.leading + row);
      return backing(stream.gpu, address, size_of(its_type));
    };
    for (long long i = 0; i < 1LL * batch * m * n; ++i) {
      const long long which = i / m / n, row = i % m, column = i / m % n;
      Number sum = 0;
      for (int j = 0; j < k; ++j)
        sum += read(at(a, type, which, row, j), type) * read(at(b, type, which, j, column), type);
      auto* const place = at(c, result, which, row, column);
      sum = kept == 0.0 ? scale * sum : scale * sum + kept * read(place, result);
      if (ending.bias != nullptr) sum += read(at({ending.bias, 0, 0}, result, 0, row, 0), result);
      const bool is_cut = sum.real() <= 0 || (std::isnan(sum.real()) && fault("drop_nans"));
      write(place, result, ending.rectifies && is_cut ? 0 : sum);
    }
  });
}

Status lapack(Stream& stream, const std::string& routine, std::vector<Argument> arguments, const int* info) {
  count(stream, counts().factorisations);
  if (is_counting()) return stream.push({});
  arguments.emplace_back(info, sizeof(int));
  return stream.push([routine, arguments = std::move(arguments), &stream]() mutable {
    static void* const library = dlopen("libopenblas.so.0", RTLD_NOW);
    require(library != nullptr, "the machine has OpenBLAS");
    std::vector<std::vector<std::byte>> work;
    // The lengths of the letters follow the arguments, and a routine ignores any more.
    std::array<std::uintptr_t, 18> words{};
    words.fill(1);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      Argument& each = arguments[i];
      words.at(i) =
          reinterpret_cast<std::uintptr_t>(each.bytes <= 0           ? static_cast<void*>(&each.number)
                                           : each.address == nullptr ? work.emplace_back(each.bytes).data()
                                                                     : backing(stream.gpu, each.address, each.bytes));
    }
    std::apply(
        [&](auto... word) {
          reinterpret_cast<void (*)(decltype(word)...)>(dlsym(library, (routine + '_').c_str()))(word...);
        },
        words);
  });
}

Status fft(Stream& stream, const Transform& transform, const Lines& in, const Lines& out, void* work_area,
           std::size_t work_bytes) {
  const Element type = transform.type,
                result = type == Element::f32 || type == Element::c64 ? Element::c64 : Element::c128;
  for (const Lines& side : {in, out})
    require(reinterpret_cast<std::uintptr_t>(side.address) % size_of(result) == 0, "lines are aligned as complex ones");
  count(stream, counts().transforms);
  return stream.push([=, &stream] {
    const std::vector<long long>& extents = transform.extents;
    long long size = 1;
    for (const long long extent : extents) size *= extent;
    const auto at = [&](const Lines& side, Element its_type, long long line, long long flat) {
      long long place = line * side.distance;
      for (std::size_t axis = 0; axis < extents.size(); flat /= extents[axis++])
        place += flat % extents[axis] * side.steps[axis];
      return backing(stream.gpu,
                     static_cast<std::byte*>(side.address) + static_cast<long long>(size_of(its_type)) * place,
                     size_of(its_type));
    };
    if (work_bytes > 0) std::memset(backing(stream.gpu, work_area, work_bytes), 0xFF, work_bytes);
    std::vector<Number> points(static_cast<std::size_t>(size));
    for (long long line = 0; line < transform.batch; ++line) {
      for (long long j = 0; j < size; ++j) {
        points[j] = read(at(in, type, line, j), type);
        if (transform.spoils_input) write(at(in, type, line, j), type, NAN);
      }
      long long step = 1;
      for (const long long n : extents) points = transformed(points, n, std::exchange(step, step * n), transform.sign);
      for (long long k = 0; k < size; ++k) {
        if (type == result || k % extents[0] <= extents[0] / 2) write(at(out, result, line, k), result, points[k]);
      }
    }
  });
}

}  // namespace stand_in
