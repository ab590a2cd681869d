"""The distinct elements of an array. They are sorted, and each NaN is distinct."""

from typing import NamedTuple

from . import _core
from ._core import Array


class UniqueAllResult(NamedTuple):
    """The values, where each first occurs, the place of each element among them, and their counts."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    """The values, and how often each occurs."""

    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    """The values, and the place of each element among them."""

    values: Array
    inverse_indices: Array


def unique_all(x: Array, /) -> UniqueAllResult:
    """The distinct elements, with their indices and counts."""
    return UniqueAllResult(*_core._unique_all(x))


def unique_counts(x: Array, /) -> UniqueCountsResult:
    """The distinct elements, with their counts."""
    return UniqueCountsResult(*_core._unique_counts(x))


def unique_inverse(x: Array, /) -> UniqueInverseResult:
    """The distinct elements, and the indices that give `x` from them."""
    return UniqueInverseResult(*_core._unique_inverse(x))
