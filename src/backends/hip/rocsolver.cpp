// rocSOLVER's functions, as rocsolver-functions.h declares them. They work through rocBLAS's handle and its memory.
#include "backends/cuda/vendor.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft::backends::cuda {
namespace {

using runtime::Factoring;
using Kind = Factoring::Kind;

class Rocsolver : public runtime::SolverLibrary {
 public:
  Rocsolver(VendorLibrary library, Handle blas) : library_(std::move(library)), blas_(blas) {
    void (*newest)() = nullptr;
    library_.bind(newest, "rocsolver_dsyevd");
    file_ = os::file_holding(reinterpret_cast<void*>(newest));
  }

  std::string name() const override { return cat("rocSOLVER (", file_, ')'); }
  bool has(Kind kind) const override { return kind <= Kind::eigh; }

  void run(const Factoring& p, Scratch scratch) override {
    constexpr int lower = 122, all_vectors = 191, singular_vectors = 192, no_vectors = 194, out_of_place = 201;
    constexpr int eigenvectors = 211, no_eigenvectors = 213, memory_error = 5;
    const int m = p.rows, n = p.columns;
    const auto call = [&](const char* name, auto... arguments) {
      const std::string routine = cat("rocsolver_", p.letter(), name);
      const Status status = library_.call(routine, blas_, arguments...);
      if (status == memory_error) fail<OutOfMemory>("HIP ran out of memory in ", routine);
      if (status != 0) fail<DeviceError>("HIP failed in ", routine, " with the status ", status);
    };
    const auto off_diagonal = [&] { return scratch(std::int64_t{n} * itemsize(real_type(p.type))); };
    const int right = p.vectors == 0 ? no_vectors : singular_vectors;
    switch (p.kind) {
      case Kind::cholesky:
        return call("potrf", lower, n, p.a, n, p.info);
      case Kind::lu:
        return call("getrf", m, n, p.a, m, p.values, p.info);
      case Kind::qr:
        return call("geqrf", m, n, p.a, m, p.values);
      case Kind::form_q:
        return call(is_complex(p.type) ? "ungqr" : "orgqr", m, n, p.vectors, p.a, m, p.values);
      case Kind::svd:
        return call("gesvd", p.vectors > n ? all_vectors : right, right, m, n, p.a, m, p.values, p.left, m, p.right, n,
                    off_diagonal(), out_of_place, p.info);
      default:
        return call(is_complex(p.type) ? "heevd" : "syevd", p.vectors != 0 ? eigenvectors : no_eigenvectors, lower, n,
                    p.a, n, p.values, off_diagonal(), p.info);
    }
  }

 private:
  VendorLibrary library_;
  Handle blas_;
  std::string file_;
};

}  // namespace

std::unique_ptr<runtime::SolverLibrary> open_rocsolver(VendorLibrary library, Handle blas) {
  return std::make_unique<Rocsolver>(std::move(library), blas);
}

}  // namespace weft::backends::cuda
