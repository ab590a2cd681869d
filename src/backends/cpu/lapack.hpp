#pragma once

#include <memory>

#include "runtime/solver_library.hpp"

namespace weft::backends::cpu {

/// The system's LAPACK, for spectra alone: Weft's own factorisations are as fast. Throws DeviceError if there is none.
std::unique_ptr<runtime::SolverLibrary> open_lapack(int threads);

}  // namespace weft::backends::cpu
