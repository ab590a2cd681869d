"""Linear algebra. A matrix is the last two axes of an array, and any axes before them are a batch."""

from typing import NamedTuple

from . import _signatures
from ._core import Array, _linalg
from ._core._linalg import *  # noqa: F403
from .errors import LinAlgError as LinAlgError


class QRResult(NamedTuple):
    """A matrix with orthonormal columns, and an upper triangular one."""

    Q: Array
    R: Array


class SVDResult(NamedTuple):
    """The left vectors as columns, the values from the largest down, and the right vectors as rows."""

    U: Array
    S: Array
    Vh: Array


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


class EigResult(NamedTuple):
    """The eigenvalues, and a column for each."""

    eigenvalues: Array
    eigenvectors: Array


def qr(x: Array, /, *, mode: str = "reduced") -> QRResult:
    """The factors of `x == Q @ R`."""
    return QRResult(*_linalg._qr(x, mode))


def svd(x: Array, /, *, full_matrices: bool = True) -> SVDResult:
    """The singular value decomposition."""
    return SVDResult(*_linalg._svd(x, full_matrices))


def slogdet(x: Array, /) -> SlogdetResult:
    """The determinant in a form that does not overflow."""
    return SlogdetResult(*_linalg._slogdet(x))


def eigh(x: Array, /) -> EigResult:
    """Of a Hermitian matrix, of which the lower triangle is read. The values rise."""
    return EigResult(*_linalg._eigh(x))


def eig(x: Array, /) -> EigResult:
    """Of any square matrix. Both results are complex."""
    return EigResult(*_linalg._eig(x))


_signatures.describe(globals())
