"""Fourier transforms, with NumPy's signs and scaling. Every length takes O(n log n)."""

from . import _signatures
from ._core._fft import *  # noqa: F403

_signatures.describe(globals())
