#include "backends/backends.hpp"

#include "backends/host_driver.hpp"

namespace weft {

std::span<const runtime::BackendEntry> runtime::backend_table() {
  using namespace backends;
  static constexpr BackendEntry table[] = {
      {"cpu", false, HostBackend<open_reference>::create},
      {"reference", false, HostBackend<open_reference>::create},
  };
  return table;
}

}  // namespace weft
