// The way into each back end.
#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace weft::backends {

std::unique_ptr<runtime::Driver> open_reference();
std::unique_ptr<runtime::Backend> create_opencl();

}  // namespace weft::backends
