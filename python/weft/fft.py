"""Fourier transforms, with NumPy's signs and scaling. Every length takes O(n log n)."""

from ._core._fft import *  # noqa: F403
