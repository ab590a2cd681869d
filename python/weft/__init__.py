"""One array program on a CPU or any GPU. This module is a namespace of the array API standard."""

import math as _math

from . import _signatures, errors, fft, kernels, linalg, nn, ode, optimize
from ._core import *
from ._core import DType, __version__
from ._core._linalg import matmul, matrix_transpose, tensordot, vecdot
from ._core._transforms import stop_gradient
from ._creation import arange, asarray, astype, from_dlpack, full, full_like, linspace
from ._kernel import kernel
from ._pytorch import torch_function
from ._sets import unique_all, unique_counts, unique_inverse
from ._transforms import checkpoint, compile, custom_vjp, grad, jvp, scan, value_and_grad, vjp, vmap
from ._types import __array_namespace_info__, can_cast, finfo, iinfo, isdtype, result_type

__array_api_version__ = "2025.12"

e, pi, inf, nan = _math.e, _math.pi, _math.inf, _math.nan
newaxis = None

bool = DType.bool
int8, int16, int32, int64 = DType.int8, DType.int16, DType.int32, DType.int64
uint8, uint16, uint32, uint64 = DType.uint8, DType.uint16, DType.uint32, DType.uint64
float16, bfloat16, float32, float64 = DType.float16, DType.bfloat16, DType.float32, DType.float64
complex64, complex128 = DType.complex64, DType.complex128

_signatures.describe(globals())
