"""Neural networks. A layer holds no arrays: `setup` draws dicts of them, and `apply` takes those."""

from . import _signatures
from ._core._nn import *  # noqa: F403
from ._core._nn import init as init
from ._core._nn import schedule as schedule

_signatures.describe(globals())
