#pragma once

#include <memory>
#include <string>
#include <weft/error.hpp>

#include "base/mutex.hpp"
#include "base/text.hpp"
#include "runtime/solver_library.hpp"

namespace weft::backends {

/// A library of factorisations that is loaded on first use, since that is slow, or else the reason why it is absent.
class OptionalSolvers {
 public:
  /// `load` throws DeviceError if the library is absent.
  runtime::SolverLibrary* get(FunctionRef<std::unique_ptr<runtime::SolverLibrary>()> load) {
    const Lock lock(mutex_);
    if (library_ || !absence_.empty()) return library_.get();
    try {
      library_ = load();
    } catch (const DeviceError& error) {
      absence_ = cat("Weft's own kernels: ", error.what());
    }
    return library_.get();
  }

  /// After `get`.
  std::string name() const { return library_ ? library_->name() : absence_; }

 private:
  Mutex mutex_;
  std::unique_ptr<runtime::SolverLibrary> library_;
  std::string absence_;
};

}  // namespace weft::backends
