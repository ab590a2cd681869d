"""Fitting a dict of parameters, with no rate to tune. For noisy losses over batches, see `weft.nn.Adam`."""

import dataclasses
import enum
from collections.abc import Callable
from typing import Any

from ._core import Array, _optimize
from ._progress import Progress, reporter

__all__ = ["Result", "Status", "lbfgs", "levenberg_marquardt"]

Tree = dict[str, Array]


class Status(enum.IntEnum):
    """How a fit ended. It has `stalled` if no step lowered the loss."""

    converged = 0
    stalled = 1
    max_iterations = 2
    not_finite = 3
    cancelled = 4


@dataclasses.dataclass(frozen=True)
class Result:
    """The best parameters that were found."""

    parameters: Tree
    loss: float
    status: Status
    iterations: int


def _fit(method: Any, f: Any, start: Tree, most: int, tolerance: float, progress: Progress) -> Result:
    report = reporter(progress)
    each = report and (lambda iteration, loss: report(iteration, most))
    parameters, loss, status, iterations = method(f, start, most, tolerance, each)
    return Result(parameters, loss, Status(status), iterations)


def lbfgs(
    loss: Callable[[Tree], Array],
    start: Tree,
    *,
    max_iterations: int = 500,
    tolerance: float = 0,
    progress: Progress = None,
) -> Result:
    """Minimises a smooth `loss` by limited-memory BFGS. A `tolerance` of 0 is chosen by the parameters' type."""
    return _fit(_optimize.lbfgs, loss, start, max_iterations, tolerance, progress)


def levenberg_marquardt(
    residuals: Callable[[Tree], Array],
    start: Tree,
    *,
    max_iterations: int = 500,
    tolerance: float = 0,
    progress: Progress = None,
) -> Result:
    """Minimises half the sum of the squares of `residuals`. It suits up to some hundreds of parameters."""
    return _fit(_optimize.levenberg_marquardt, residuals, start, max_iterations, tolerance, progress)
