"""Questions about element types, and about the namespace."""

import functools
from typing import Any, TypeAlias

from . import _core, errors
from ._core import Array, Device, DType

Kind: TypeAlias = DType | str | tuple[DType | str, ...]


def _dtype_of(given: DType | Array) -> DType:
    return given.dtype if isinstance(given, Array) else given


def finfo(type: DType | Array, /) -> _core.FloatInfo:
    """The limits of a floating type, or of a complex one's parts."""
    return _core._finfo(_dtype_of(type))


def iinfo(type: DType | Array, /) -> _core.IntegerInfo:
    """The limits of an integer type."""
    return _core._iinfo(_dtype_of(type))


def can_cast(from_: DType | Array, to: DType, /) -> bool:
    """Whether `to` holds every value of the other type."""
    return _core._can_cast(_dtype_of(from_), to)


def isdtype(dtype: DType, kind: Kind) -> bool:
    """Whether `dtype` is a given type, is of a kind such as 'real floating', or is any of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    return _core._is_of_kind(dtype, kind) if isinstance(kind, str) else dtype == kind


def result_type(*arrays_and_dtypes: Array | DType | complex) -> DType:
    """The type in which arrays, types and Python's numbers meet."""
    types = [_dtype_of(each) for each in arrays_and_dtypes if isinstance(each, Array | DType)]
    numbers = [each for each in arrays_and_dtypes if not isinstance(each, Array | DType)]
    if not types:
        raise errors.ValueError("result_type needs an array or a type")
    return functools.reduce(_core._promote, numbers, functools.reduce(_core._promote, types))


class NamespaceInfo:
    """What the array API standard lets a library ask. Every device has every type."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _core._max_rank}

    def default_device(self) -> Device:
        return _core.default_device()

    def devices(self) -> tuple[Device, ...]:
        return tuple(_core.devices())

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        inexact = {"real floating": DType.float32, "complex floating": DType.complex64}
        return inexact | {"integral": DType.int64, "indexing": DType.int64}

    def dtypes(self, *, device: Device | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard's types, which leave out the two floats of 16 bits."""
        standard = (each for each in DType if each not in (DType.float16, DType.bfloat16))
        return {each.name: each for each in standard if kind is None or isdtype(each, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """The devices, types and capabilities of this namespace."""
    return NamespaceInfo()
