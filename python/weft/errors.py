"""What Weft raises. Each error is also of Python's own kind, so `except ValueError` catches a `ShapeError`."""

import builtins


class Error(Exception):
    """The base of all the others."""


class ValueError(Error, builtins.ValueError):
    """A bad option or argument."""


class ShapeError(Error, builtins.ValueError):
    """Shapes that do not fit each other."""


class TypeError(Error, builtins.TypeError):
    """An element type that the operation does not take."""


class IndexError(Error, builtins.IndexError):
    """An index or an axis out of range."""


class LinAlgError(ValueError):
    """A matrix is singular, not positive definite or not finite, or an iteration does not converge."""


class DeviceError(Error, builtins.ValueError):
    """Operands on two devices, a device that does not exist, or one that was lost."""


class Unsupported(Error, NotImplementedError):
    """The device lacks something that Weft cannot supply."""


class CompileError(Error, RuntimeError):
    """A device's compiler refused a kernel."""


class OutOfMemory(Error, MemoryError):
    """The device's memory is used up."""


class FileError(Error, OSError):
    """A file is missing, damaged or cannot be written."""


class TaskFailed(Error, RuntimeError):
    """A task of `weft.tiles` raised an error or was cancelled, or one that it depends on did."""
