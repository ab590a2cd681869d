"""Tasks, and arrays that are cut into tiles, over the devices and the ranks of a `Runtime`.

Under a launcher every rank runs the same program: it submits the same tasks, and makes the same calls that wait.
"""

import atexit
import importlib.util
import sys

if importlib.util.find_spec("weft._tiles") is None:
    raise ImportError(
        "this Weft was built without MPI or StarPU: install their headers, and then Weft from its sources"
    )

from . import _signatures, _tiles
from ._tiles import *  # noqa: F403
from .errors import TaskFailed as TaskFailed

# Tasks may run Python's code, so they must end before it does. After an uncaught error the rest are cancelled.
atexit.register(lambda: _tiles._close(hasattr(sys, "last_value")))

_signatures.describe(globals())
