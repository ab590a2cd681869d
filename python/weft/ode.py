"""Differential equations. `solve` takes an ensemble of small systems, and `integrate` one large one.

Both have derivatives. The methods are 'tsit5', 'vern7' and 'vern9', and for stiff problems 'rosenbrock23', 'rodas4',
'rodas5p', 'kvaerno3', 'kvaerno5' and 'rkc'.
"""

import dataclasses
import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ._core import Array, Value, _ode
from ._core._ode import Table
from ._creation import asarray, constant
from ._progress import Progress, reporter

__all__ = ["Event", "Solution", "Status", "Table", "integrate", "solve", "solve_sde"]

Rhs = Callable[[list[Value], list[Value], Value], Iterable[Value | float]]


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
    # Only with `record_events`: [trajectories, record_events] twice, and [trajectories].
    event_times: Array | None = None
    event_indices: Array | None = None
    event_count: Array | None = None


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
    progress: Progress = None,
    save_every: float = 0,
    batch: int = 0,
    record_events: int = 0,
    events: Iterable[Event] = (),
) -> _ode.Options:
    options = _ode.Options()
    options.set_tolerances(_numbers(abstol), _numbers(reltol))
    options.saveat, options.tstops = _numbers(saveat), _numbers(tstops)
    options.adaptive, options.dt, options.max_dt, options.max_steps = adaptive, dt, max_dt, max_steps
    options.save_every, options.batch, options.record_events = save_every, batch, record_events
    options.progress = reporter(progress)
    for event in events:
        options.add_event(event.condition, event.affect and _listing(event.affect), event.direction, event.terminate)
    return options


def _listing(f: Rhs) -> Callable[..., list[Value | float]]:
    return lambda u, p, t: list(f(u, p, t))


def _arrays(u0: Any, p: Any) -> tuple[Array, Array]:
    start = asarray(u0)
    return start, p if isinstance(p, Array) else asarray(p, dtype=start.dtype, device=start.device)


def solve(
    f: Rhs,
    u0: Any,
    span: tuple[float | Array, float | Array],
    p: Any = (),
    *,
    method: str = "tsit5",
    mass: Iterable[Iterable[float]] = (),
    **options: Any,
) -> Solution:
    """Solves `mass @ du/dt = f(u, p, t)` over `span`, for each row of `u0` and of `p`, in the type of `u0`.

    `f` is traced, not run: it gets lists of `Value`, and gives one for each state. The options are `abstol`, `reltol`,
    `saveat`, `save_every`, `tstops`, `adaptive`, `dt`, `max_dt`, `max_steps`, `events`, `record_events`, `batch` and
    `progress`. That is a tqdm bar, or a function `(done, total)` that may return False to cancel the rest. A trajectory
    that fails raises nothing, and gets its `Status`.
    """
    matrix = [each for row in mass for each in _numbers(row)]
    return Solution(*_ode.solve(_listing(f), *_arrays(u0, p), *span, matrix, method, _options(**options)))


def solve_sde(
    f: Rhs,
    g: Rhs,
    u0: Any,
    span: tuple[float | Array, float | Array],
    p: Any = (),
    *,
    method: str = "sriw1",
    seed: int = 0,
    noises: int = 0,
    **options: Any,
) -> Solution:
    """Solves Ito's `du = f dt + g dW` as `solve` does. 'euler_maruyama' and 'siea' take fixed steps of `dt`.

    `g` gives a number for each state. If the states share so many `noises`, it gives a matrix in row-major order.
    """
    problem = _listing(f), _listing(g), *_arrays(u0, p), *span, seed, noises
    return Solution(*_ode.solve_sde(*problem, method, _options(**options)))


def integrate(
    f: Callable[[Array, Array], Array], u0: Any, span: tuple[float, float], *, method: str = "tsit5", **options: Any
) -> Solution:
    """Solves `du/dt = f(u, t)` for one array of any shape, where `f` is array code. The options are `solve`'s.

    The solution's `u` is [saves, ...].
    """
    ends = (constant(each, "the span of ode.integrate") for each in span)
    return Solution(*_ode.integrate(f, asarray(u0), *ends, method, _options(**options)))
