#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/system.hpp"

namespace weft::backends {

/// A vendor's shared library, loaded at run time so that Weft works without it.
class VendorLibrary {
 public:
  /// Loads the file that the environment's `variable` names, or else the first of `names` that loads.
  /// Throws DeviceError, which calls it `what`.
  VendorLibrary(std::string what, const char* variable, const std::vector<std::string>& names,
                os::Library::Isolated isolated = os::Library::Isolated::no);

  void admit_thread() const { library_->admit_thread(); }

  /// Throws DeviceError if the library has no such function.
  template <class Pointer>
  void bind(Pointer& function, const std::string& symbol) const {
    if (!bind_if_present(function, symbol)) missing(symbol);
  }

  template <class Pointer>
  bool bind_if_present(Pointer& function, const std::string& symbol) const {
    function = library_->find<Pointer>(symbol.c_str());
    return function != nullptr;
  }

  /// Calls a function that takes just these types, and gives its status.
  template <class... Arguments>
  int call(const std::string& symbol, Arguments... arguments) const {
    int (*function)(Arguments...) = nullptr;
    bind(function, symbol);
    return function(arguments...);
  }

 private:
  [[noreturn]] void missing(const std::string& symbol) const;

  std::string what_;
  std::optional<os::Library> library_;
};

}  // namespace weft::backends
