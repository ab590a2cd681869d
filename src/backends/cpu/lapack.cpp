#include "backends/cpu/lapack.hpp"

#include <array>
#include <cmath>
#include <type_traits>

#include "backends/vendor_library.hpp"
#include "base/bits.hpp"
#include "base/float_mode.hpp"
#include "base/own_stack.hpp"
#include "base/shapes.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft::backends::cpu {
namespace {

using runtime::Factoring;
using Kind = Factoring::Kind;

/// A work array and its length. With a length of -1, a routine only writes the length that it wants.
struct Work {
  explicit Work(DType of) : type(of) {}
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() = default;

  /// A length in single precision may have been rounded down.
  std::int64_t wanted() const {
    double value = 0;
    convert_elements(answer.data(), real_type(type), &value, f64, 1);
    return static_cast<std::int64_t>(std::ceil(value * (1 + 0x1p-22)));
  }

  DType type;
  std::array<double, 2> answer{};
  void* memory = answer.data();
  int length = -1;
};

class Lapack : public runtime::SolverLibrary {
 public:
  explicit Lapack(int threads)
      : library_("LAPACK", "WEFT_LAPACK_LIBRARY",
                 {"libopenblas.so.0", "/System/Library/Frameworks/Accelerate.framework/Accelerate", "liblapack.so.3"}),
        threads_(threads) {
    void (*routine)() = nullptr;
    library_.bind(routine, "dsyevd_");
    file_ = os::file_holding(reinterpret_cast<void*>(routine));
    if (library_.bind_if_present(set_threads_, "openblas_set_num_threads"))
      library_.bind(get_threads_, "openblas_get_num_threads");
  }

  std::string name() const override { return cat("LAPACK (", file_, ')'); }
  bool has(Kind kind) const override { return kind >= Kind::svd; }

  void run(const Factoring& problem, Scratch scratch) override {
    const DType real = real_type(problem.type);
    Work work(problem.type), reals(real), integers(i32);
    call(problem, work, reals, integers);

    // Only syevd answers for all three. The other lengths are those of gesdd's and geev's documentation.
    const std::int64_t m = problem.rows, n = problem.columns;
    const std::array<std::int64_t, 3> lengths{
        work.wanted(),
        !is_complex(problem.type)   ? 0
        : problem.kind == Kind::svd ? n * (problem.vectors == 0 ? 7 : std::max(5 * n + 7, 2 * (m + n) + 1))
                                    : std::max(reals.wanted(), 2 * n),
        std::max(integers.wanted(), 8 * n)};
    // Some of OpenBLAS's kernels read a column past the end.
    const auto bytes = [&](std::size_t i, DType type) { return round_up((lengths[i] + m) * itemsize(type), 64); };
    auto* next = static_cast<std::byte*>(scratch(bytes(0, problem.type) + bytes(1, real) + bytes(2, i32)));
    for (std::size_t i = 0; Work* const each : {&work, &reals, &integers}) {
      each->length = static_cast<int>(std::min<std::int64_t>(lengths[i], 0x7FFFFFFF));
      each->memory = std::exchange(next, next + bytes(i++, each->type));
    }

    compute([&] { call(problem, work, reals, integers); });
  }

 private:
  // Weft's threads have nothing to do meanwhile, so OpenBLAS gets as many. Other users of it keep their own number.
  void compute(FunctionRef<void()> calls) const {
    const DefaultFloatMode mode;
    const int others_threads = swap_threads(threads_);
    on_own_stack(calls);
    swap_threads(others_threads);
  }

  int swap_threads(int count) const {
    const int before = set_threads_ != nullptr ? get_threads_() : count;
    if (before != count) os::without_signals([&] { set_threads_(count); });
    return before;
  }

  /// Fortran takes every argument by its address, and then the lengths of the two that may be letters.
  template <class... Arguments>
  void fortran(const Factoring& problem, std::string_view name, const Arguments*... arguments) const {
    void (*routine)(std::conditional_t<true, const void*, Arguments>..., void* info, std::size_t, std::size_t) =
        nullptr;
    library_.bind(routine, cat(problem.letter(), name, '_'));
    routine(arguments..., problem.info, 1, 1);
  }

  void to_band(const Factoring& p, const Work& work) const {
    const int *const m = &p.rows, *const n = &p.columns;
    const std::byte* const beside = static_cast<std::byte*>(p.values) + std::int64_t{*n} * itemsize(real_type(p.type));
    if (p.kind == Kind::bidiagonal) {
      fortran(p, "gebrd", m, n, p.a, m, p.values, beside, p.left, p.right, work.memory, &work.length);
    } else {
      fortran(p, is_complex(p.type) ? "hetrd" : "sytrd", "L", n, p.a, n, p.values, beside, p.left, work.memory,
              &work.length);
    }
  }

  void call(const Factoring& p, const Work& work, const Work& reals, const Work& integers) const {
    const int *const m = &p.rows, *const n = &p.columns;
    const char* const job = p.vectors == 0 ? "N" : p.kind != Kind::svd ? "V" : p.vectors == *n ? "S" : "A";
    if (p.kind >= Kind::tridiagonal) return to_band(p, work);
    if (p.kind == Kind::eigh && is_complex(p.type)) {
      fortran(p, "heevd", job, "L", n, p.a, n, p.values, work.memory, &work.length, reals.memory, &reals.length,
              integers.memory, &integers.length);
    } else if (p.kind == Kind::eigh) {
      fortran(p, "syevd", job, "L", n, p.a, n, p.values, work.memory, &work.length, integers.memory, &integers.length);
    } else if (p.kind == Kind::svd && is_complex(p.type)) {
      fortran(p, "gesdd", job, m, n, p.a, m, p.values, p.left, m, p.right, n, work.memory, &work.length, reals.memory,
              integers.memory);
    } else if (p.kind == Kind::svd) {
      fortran(p, "gesdd", job, m, n, p.a, m, p.values, p.left, m, p.right, n, work.memory, &work.length,
              integers.memory);
    } else if (is_complex(p.type)) {
      fortran(p, "geev", "N", job, n, p.a, n, p.values, p.left, n, p.right, n, work.memory, &work.length, reals.memory);
    } else {
      const std::byte* const imaginary = static_cast<std::byte*>(p.values) + std::int64_t{*n} * itemsize(p.type);
      fortran(p, "geev", "N", job, n, p.a, n, p.values, imaginary, p.left, n, p.right, n, work.memory, &work.length);
    }
  }

  VendorLibrary library_;
  int threads_;
  std::string file_;
  void (*set_threads_)(int) = nullptr;
  int (*get_threads_)() = nullptr;
};

}  // namespace

std::unique_ptr<runtime::SolverLibrary> open_lapack(int threads) {
  std::unique_ptr<runtime::SolverLibrary> library;
  const DefaultFloatMode mode;  // OpenBLAS starts its threads as it loads
  os::without_signals([&] { library = std::make_unique<Lapack>(threads); });
  return library;
}

}  // namespace weft::backends::cpu
