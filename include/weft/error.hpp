// The exceptions that Weft throws. After any of them the library and its devices work on.
#pragma once

#include <stdexcept>

namespace weft {

/// The base of every exception below.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A bad option or argument.
struct ValueError : Error {
  using Error::Error;
};

/// Shapes that do not fit each other, or a shape that no array can have.
struct ShapeError : Error {
  using Error::Error;
};

/// An element type that the operation does not take.
struct TypeError : Error {
  using Error::Error;
};

/// An index or an axis out of range.
struct IndexError : Error {
  using Error::Error;
};

/// Operands on two devices, a device that does not exist, or one that was lost.
struct DeviceError : Error {
  using Error::Error;
};

/// The device lacks something, and Weft cannot or may not supply it.
struct Unsupported : Error {
  using Error::Error;
};

/// A device's compiler refused a kernel.
struct CompileError : Error {
  using Error::Error;
};

/// The device's memory, or the share of it that the spec allows, is used up.
struct OutOfMemory : Error {
  using Error::Error;
};

/// A file is missing, damaged or cannot be written.
struct FileError : Error {
  using Error::Error;
};

}  // namespace weft
