// The way into each back end.
#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace weft::backends {

std::unique_ptr<runtime::Driver> open_reference();

}  // namespace weft::backends
