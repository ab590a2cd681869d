"""What the body of a `@weft.kernel` may call, beside Weft's elementwise functions."""

from . import _signatures
from ._core._kernels import *  # noqa: F403
from ._kernel import Kernel as Kernel
from ._kernel import function as function

_signatures.describe(globals())
