"""Differential equations. `solve` takes an ensemble of small systems, and `integrate` one large one.

Both have derivatives. The methods are 'tsit5', 'vern7' and 'vern9', and for stiff problems 'rosenbrock23', 'rodas4',
'rodas5p', 'kvaerno3', 'kvaerno5' and 'rkc'.
"""

import dataclasses
import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ._core import Array, Value, _ode
from ._creation import asarray

__all__ = ["Event", "Solution", "Status", "integrate", "solve"]

Rhs = Callable[[list[Value], list[Value], Value], Iterable[Value | float]]
Progress = Callable[[int, int], object]


class Status(enum.IntEnum):
    """How a trajectory ended."""

    success = 0
    terminated = 1
    max_steps = 2
    step_too_small = 3
    not_finite = 4
    cancelled = 5


@dataclasses.dataclass(frozen=True)
class Event:
    """It fires where `condition(u, p, t)` crosses zero: downwards (-1), upwards (1) or either way (0).

    `affect(u, p, t)` then gives the new state.
    """

    condition: Callable[[list[Value], list[Value], Value], Value]
    affect: Rhs | None = None
    direction: int = 0
    terminate: bool = False


@dataclasses.dataclass(frozen=True)
class Solution:
    """From `solve`, `u` is [trajectories, saves, states], with NaN at times that a trajectory did not reach."""

    t: Array
    u: Array
    status: Array
    steps: Array
    t_final: Array
    u_final: Array


def _numbers(given: Any) -> list[float]:
    return (
        [float(each) for each in given] if getattr(given, "ndim", 1) and isinstance(given, Iterable) else [float(given)]
    )


def _options(
    abstol: float | Sequence[float] = 1e-6,
    reltol: float | Sequence[float] = 1e-3,
    saveat: Iterable[float] = (),
    tstops: Iterable[float] = (),
    adaptive: bool = True,
    dt: float = 0,
    max_dt: float = 0,
    max_steps: int = 100_000,
    progress: Progress | None = None,
) -> _ode.Options:
    options = _ode.Options()
    options.set_tolerances(_numbers(abstol), _numbers(reltol))
    options.saveat, options.tstops = _numbers(saveat), _numbers(tstops)
    options.adaptive, options.dt, options.max_dt, options.max_steps = adaptive, dt, max_dt, max_steps
    if progress is not None:
        options.progress = lambda done, total: progress(done, total) is not False
    return options


def _listing(f: Rhs) -> Callable[..., list[Value | float]]:
    return lambda u, p, t: list(f(u, p, t))


def solve(
    f: Rhs,
    u0: Any,
    span: tuple[float | Array, float | Array],
    p: Any = (),
    *,
    method: str = "tsit5",
    events: Iterable[Event] = (),
    mass: Iterable[Iterable[float]] = (),
    **options: Any,
) -> Solution:
    """Solves `mass @ du/dt = f(u, p, t)` over `span`, for each row of `u0` and of `p`, in the type of `u0`.

    `f` is traced, not run: it gets lists of `Value`, and gives one for each state. The options are `abstol`, `reltol`,
    `saveat`, `tstops`, `adaptive`, `dt`, `max_dt`, `max_steps` and `progress(done, total)`, which may return False to
    cancel the rest. A trajectory that fails raises nothing, and gets its `Status`.
    """
    start = asarray(u0)
    parameters = p if isinstance(p, Array) else asarray(p, dtype=start.dtype, device=start.device)
    chosen = _options(**options)
    for event in events:
        chosen.add_event(event.condition, event.affect and _listing(event.affect), event.direction, event.terminate)
    matrix = [each for row in mass for each in _numbers(row)]
    return Solution(*_ode.solve(_listing(f), start, parameters, *span, matrix, method, chosen))


def integrate(
    f: Callable[[Array, Array], Array], u0: Any, span: tuple[float, float], *, method: str = "tsit5", **options: Any
) -> Solution:
    """Solves `du/dt = f(u, t)` for one array of any shape, where `f` is array code. The options are `solve`'s.

    The solution's `u` is [saves, ...].
    """
    return Solution(*_ode.integrate(f, asarray(u0), *span, method, _options(**options)))
