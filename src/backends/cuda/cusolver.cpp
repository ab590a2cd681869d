// cuSOLVER's dense functions, as cusolverDn.h declares them.
#include "backends/cuda/vendor.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft::backends::cuda {
namespace {

using runtime::Factoring;
using Kind = Factoring::Kind;

class Cusolver : public runtime::SolverLibrary {
 public:
  Cusolver(VendorLibrary library, Handle stream) : library_(std::move(library)) {
    if (library_.call("cusolverGetVersion", &version_) != 0 || library_.call("cusolverDnCreate", &handle_) != 0 ||
        library_.call("cusolverDnSetStream", handle_, stream) != 0) {
      fail<DeviceError>("cuSOLVER did not start");
    }
  }

  std::string name() const override { return cat("cuSOLVER ", version_); }
  bool has(Kind kind) const override { return kind <= Kind::eigh; }

  void run(const Factoring& p, Scratch scratch) override {
    constexpr int lower = 0, allocation_failed = 2;
    const int m = p.rows, n = p.columns;
    const bool complex = is_complex(p.type);
    const std::array names{
        "potrf", "getrf", "geqrf", complex ? "ungqr" : "orgqr", "gesvd", complex ? "heevd" : "syevd"};
    const std::string routine =
        cat("cusolverDn", static_cast<char>(p.letter() - 'a' + 'A'), names.at(static_cast<std::size_t>(p.kind)));
    const auto call = [&](const char* suffix, auto... arguments) {
      const Status status = library_.call(routine + suffix, handle_, arguments...);
      if (status == allocation_failed) fail<OutOfMemory>("CUDA ran out of memory in ", routine);
      if (status != 0) fail<DeviceError>("CUDA failed in ", routine, suffix, " with the status ", status);
    };
    int length = 0;
    const auto work_for = [&](auto... arguments) {
      call("_bufferSize", arguments..., &length);
      return scratch(std::int64_t{length} * itemsize(p.type));
    };
    const auto job = [&](char complete) -> signed char {
      return p.vectors == 0 ? 'N' : p.vectors == n ? 'S' : complete;
    };
    const int with_vectors = p.vectors != 0 ? 1 : 0;
    void* work = nullptr;
    switch (p.kind) {
      case Kind::cholesky:
        work = work_for(lower, n, p.a, n);
        return call("", lower, n, p.a, n, work, length, p.info);
      case Kind::lu:
        work = work_for(m, n, p.a, m);
        return call("", m, n, p.a, m, work, p.values, p.info);
      case Kind::qr:
        work = work_for(m, n, p.a, m);
        return call("", m, n, p.a, m, p.values, work, length, p.info);
      case Kind::form_q:
        work = work_for(m, n, p.vectors, p.a, m, p.values);
        return call("", m, n, p.vectors, p.a, m, p.values, work, length, p.info);
      case Kind::svd:
        work = work_for(m, n);
        return call("", job('A'), job('S'), m, n, p.a, m, p.values, p.left, m, p.right, n, work, length, Handle{},
                    p.info);
      default:
        work = work_for(with_vectors, lower, n, p.a, n, p.values);
        return call("", with_vectors, lower, n, p.a, n, p.values, work, length, p.info);
    }
  }

 private:
  VendorLibrary library_;
  Handle handle_ = nullptr;  // lives as long as the device, which is for ever
  int version_ = 0;
};

}  // namespace

std::unique_ptr<runtime::SolverLibrary> open_cusolver(VendorLibrary library, Handle stream) {
  return std::make_unique<Cusolver>(std::move(library), stream);
}

}  // namespace weft::backends::cuda
