#include "backends/vendor_library.hpp"

#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::backends {

VendorLibrary::VendorLibrary(std::string what, const char* variable, const std::vector<std::string>& names,
                             os::Library::Isolated isolated)
    : what_(std::move(what)) {
  const std::string chosen = environment(variable);
  std::string reason;
  for (const std::string& name : chosen.empty() ? names : std::vector{chosen}) {
    if (library_.emplace(name, isolated).loaded()) return;
    // A file that is there and broken says more than one that is absent.
    const bool absent = library_->error().starts_with(name + ": cannot open");
    if (reason.empty() || !absent) reason = library_->error();
  }
  fail<DeviceError>(what_, " did not load (", reason, "); ",
                    chosen.empty() ? cat("install it, or set ", variable, " to its path") : cat("check ", variable));
}

void VendorLibrary::missing(const std::string& symbol) const {
  fail<DeviceError>(what_, " is too old or damaged: it has no ", symbol);
}

}  // namespace weft::backends
