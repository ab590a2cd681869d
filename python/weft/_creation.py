"""Arrays from Python's values and from other libraries. NumPy reads nested lists, and is imported when one comes."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import _core, errors
from ._core import Array, Device, DType

Where: TypeAlias = Device | str | None
_DEFAULTS = {"float64": DType.float32, "complex128": DType.complex64}
_STREAMED = {2: "cuda", 10: "hip"}  # by DLDeviceType


def _default_type(*values: Any) -> DType:
    if all(isinstance(each, bool) for each in values):
        return DType.bool
    if all(isinstance(each, numbers.Integral) for each in values):
        return DType.int64
    return DType.float32 if all(isinstance(each, numbers.Real) for each in values) else DType.complex64


def constant(value: Any, what: str) -> Any:
    """As one of Python's numbers, which no derivative can follow."""
    if isinstance(value, Array):
        _core._check_no_gradient(value, what)
    return value.item() if hasattr(value, "item") else value


def _settled(x: Array, dtype: DType | None, device: Where, copy: bool | None) -> Array:
    """`x` with that type and on that device, as a copy if it must be or if `copy` asks for one."""
    target = x.device if device is None else _core._device_of(device)
    dtype = x.dtype if dtype is None else dtype
    if dtype == x.dtype and target == x.device:
        return _core._converted(x, dtype) if copy else x
    if copy is False:
        raise errors.ValueError(f"copy is False, but {x.dtype} on {x.device} is wanted as {dtype} on {target}")
    return (x if dtype == x.dtype else _core._converted(x, dtype)).to_device(target)


def astype(x: Array, dtype: DType, /, *, copy: bool = True, device: Where = None) -> Array:
    """The elements converted. Floats saturate when they become integers, and NaN gives 0."""
    return _settled(x, dtype, device, copy or None)


def from_dlpack(x: Any, /, *, device: Where = None, copy: bool | None = None) -> Array:
    """An array over the memory of another library's, unless a copy is asked for or needed."""
    if isinstance(x, Array):
        return _settled(x, None, device, copy)
    kind, number = x.__dlpack_device__()
    stream = _core._stream_of(f"{_STREAMED[kind]}:{number}") if kind in _STREAMED else None
    try:
        capsule = x.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # the standard's way to find a producer from before DLPack 1.0
        capsule = x.__dlpack__(stream=stream)
    return _settled(_core._from_capsule(capsule), None, device, copy)


def _holds_arrays(obj: Any) -> bool:
    if not isinstance(obj, list | tuple):
        return isinstance(obj, Array)
    return not set(map(type, obj)) <= {bool, int, float, complex} and any(map(_holds_arrays, obj))


def _weak_type(obj: Any, beside: DType | None) -> DType | None:
    """The type that Python's numbers, in lists or alone, take beside another. None if there is anything else."""
    if isinstance(obj, list | tuple):
        return functools.reduce(lambda so_far, each: _weak_type(each, so_far), obj, beside)
    return _core._promote(beside, obj) if beside is not None and isinstance(obj, int | float | complex) else None


def _stacked(parts: Sequence[Any], dtype: DType | None, device: Where) -> Array:
    """With no trip through the host, so that derivatives pass. Numbers take the type of the arrays beside them."""
    arrays = {i: asarray(part, dtype=dtype, device=device) for i, part in enumerate(parts) if _holds_arrays(part)}
    beside = functools.reduce(_core._promote, (each.dtype for each in arrays.values()))
    device = next(iter(arrays.values())).device
    for i, part in enumerate(parts):
        if i not in arrays:
            arrays[i] = asarray(part, dtype=_weak_type(part, beside) if dtype is None else dtype, device=device)
    return _core.stack([arrays[i] for i in range(len(parts))])


def _from_host(obj: Any, dtype: DType | None, copy: bool | None) -> tuple[Array, DType | None]:
    import numpy

    if isinstance(obj, list | tuple | range | int | float | complex) and not isinstance(obj, numpy.generic):
        if copy is False:
            raise errors.ValueError("copy is False, but Python's numbers and lists have no memory to share")
        host = numpy.array(obj, dtype=None if dtype in (None, DType.bfloat16) else dtype.name)
        first = obj
        while isinstance(first, list | tuple) and first:
            first = first[0]
        if dtype is None and not isinstance(first, numpy.ndarray | numpy.generic):
            dtype = _DEFAULTS.get(host.dtype.name)
    else:
        host = numpy.asarray(obj)
    if host.dtype.name not in DType.__members__:
        raise errors.TypeError(f"asarray: Weft has no type for elements of {host.dtype}")
    can_share = host.dtype.isnative and host.flags.aligned and all(s % host.itemsize == 0 for s in host.strides)
    if copy is False or (host is obj and can_share):
        return from_dlpack(host), dtype
    native = host.astype(host.dtype.newbyteorder("="), copy=False)
    return _core._from_bytes(native.tobytes(), native.shape, DType[native.dtype.name], "cpu"), dtype


def asarray(obj: Any, /, *, dtype: DType | None = None, device: Where = None, copy: bool | None = None) -> Array:
    """An array from an array, a number, nested lists or a buffer. Python's floats give float32 by default.

    On the CPU it shares the memory of a NumPy array of the same type, unless `copy` is true.
    """
    if isinstance(obj, Array):
        return _settled(obj, dtype, device, copy)
    if _holds_arrays(obj) and copy is not False:
        return _stacked(obj, dtype, device)
    if hasattr(obj, "__dlpack__") and not hasattr(obj, "__array_interface__"):
        return _settled(from_dlpack(obj), dtype, device, copy)
    host, dtype = _from_host(obj, dtype, copy)
    return _settled(host, dtype, _core._device_of(device), copy)


def unpickle(elements: bytes, shape: tuple[int, ...], dtype: str, device: str) -> Array:
    """Pickles name this function, so it keeps its place and its arguments."""
    return _core._from_bytes(elements, shape, DType[dtype], device)


def full(shape: int | Sequence[int], fill_value: complex, *, dtype: DType | None = None, device: Where = None) -> Array:
    """An array of one number."""
    if dtype is None:
        dtype = fill_value.dtype if isinstance(fill_value, Array) else _default_type(constant(fill_value, "full"))
    return _core._full(shape, fill_value, dtype, _core._device_of(device))


def full_like(x: Array, /, fill_value: complex, *, dtype: DType | None = None, device: Where = None) -> Array:
    """An array of one number, with the shape of `x`, and by default its type and device."""
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: DType | None = None, device: Where = None
) -> Array:
    """The numbers from `start` up to but without `stop`, or from 0 up to `start`."""
    ends = [constant(each, "arange") for each in ((0, start, step) if stop is None else (start, stop, step))]
    is_whole = all(isinstance(each, int) and -(2**63) <= each < 2**63 for each in ends)
    make = _core._integer_range if is_whole else _core._float_range
    return make(*ends, _default_type(0, *ends) if dtype is None else dtype, _core._device_of(device))


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: Where = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers."""
    start, stop = constant(start, "linspace"), constant(stop, "linspace")
    dtype = _default_type(0.0, start, stop) if dtype is None else dtype
    return _core._linspace(complex(start), complex(stop), num, endpoint, dtype, _core._device_of(device))
