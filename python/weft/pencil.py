"""Arrays that are split among the ranks of one of mpi4py's communicators, and their transforms.

Every rank must make the calls that are marked collective, in the same order.
"""

import importlib.util

if importlib.util.find_spec("weft._pencil") is None:
    raise ImportError("this Weft was built without MPI: install MPI's headers, and then Weft from its sources")

from mpi4py import MPI

from . import _pencil, _signatures
from ._pencil import *  # noqa: F403

# Handles of one MPI library mean nothing to another.
if MPI.Is_initialized() and not _pencil._is_started():
    raise ImportError("mpi4py uses another MPI library than the one that Weft was built with")

_signatures.describe(globals())
