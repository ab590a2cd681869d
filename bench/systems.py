"""Single systems of ODEs, large and small, and gradients through solvers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness import Call, data, peer, uniform
from odes import ERROR, A, ensemble, import_diffrax
from training import Perceptron


def jitted(jax: Any, f: Callable, *arguments: Any) -> Call:
    compiled, given = jax.jit(f), jax.device_put(arguments)
    return lambda: jax.block_until_ready(compiled(*given))


def tsit5(dfx: Any, f: Callable, span: tuple, u0: Any, args: Any, control: Any, **options: Any) -> Any:
    """The saved states. span is the start, the end and the first step."""
    return dfx.diffeqsolve(
        dfx.ODETerm(f), dfx.Tsit5(), *span, u0, args, stepsize_controller=control, throw=False, **options
    ).ys


def kept(dfx: Any, steps: int) -> dict[str, Any]:
    """Options for reverse mode with a checkpoint at every step."""
    return dict(adjoint=dfx.RecursiveCheckpointAdjoint(checkpoints=steps), max_steps=steps)


@peer("neural_ode", "diffrax")
def _() -> Call:
    jax, dfx = import_diffrax()
    jnp = jax.numpy
    options = dict(saveat=dfx.SaveAt(ts=jnp.arange(1, 21) / 4), **kept(dfx, 32))

    def field(t: Any, u: Any, p: list[Any]) -> Any:
        return jnp.tanh(jnp.tanh(u @ p[1].T + p[0]) @ p[3].T + p[2]) @ p[5].T + p[4]

    def loss(p: list[Any], u0: Any, target: Any) -> Any:
        return jnp.mean((tsit5(dfx, field, (0, 5, 0.1), u0, p, dfx.PIDController(1e-5, 1e-6), **options) - target) ** 2)

    parameters = Perceptron(256, [2, 32, 32, 2], "tanh").parameters()
    gradients = jitted(jax, jax.grad(loss), parameters, data(1, 256, 2), data(2, 20, 256, 2))
    return lambda: gradients()[3]


def subjects() -> np.ndarray:
    """A row for each: 5 parameters, 3 times of doses, 8 times of observations, and 8 observations."""
    p, doses, times, seen = (uniform(seed, 1000, n).astype(np.float64) for seed, n in enumerate((5, 3, 8, 8), 1))
    return np.hstack(
        [(0.5 + p) * [1.5, 0.2, 0.5, 0.3, 10], 8 * np.arange(3) + doses, 3 * (np.arange(8) + times), 10 * seen]
    )


@peer("population_fit", "diffrax")
def _() -> Call:
    jax, dfx = import_diffrax()
    jax.config.update("jax_enable_x64", True)
    jnp = jax.numpy
    control = dfx.PIDController(1e-6, 1e-8)

    def model(t: Any, u: Any, p: Any) -> Any:
        absorbed, exchanged = p[0] * u[0], p[2] * u[1] - p[3] * u[2]
        return -absorbed, absorbed - p[1] * u[1] - exchanged, exchanged

    def loss(p: Any, doses: Any, times: Any, seen: Any) -> Any:
        def interval(u: Any, span: tuple[Any, Any]) -> tuple[Any, Any]:
            """From one dose to the next: an event cannot change the state."""
            saveat = dfx.SaveAt(ts=jnp.clip(times, *span), t1=True)
            saved = tsit5(dfx, model, (*span, 0.1), (u[0] + 100, *u[1:]), p, control, saveat=saveat, **kept(dfx, 64))
            return tuple(s[-1] for s in saved), jnp.where((times > span[0]) & (times <= span[1]), saved[1][:-1], 0)

        central = jax.lax.scan(interval, tuple(jnp.zeros(3)), (doses, jnp.append(doses[1:], 24)))[1].sum(0)
        return jnp.sum((central / p[4] - seen) ** 2)

    return ensemble(jax, lambda row: jax.grad(loss)(*jnp.split(row, [5, 8, 16])), subjects(), 50)


def gray_scott(xp: Any, state: Any) -> Any:
    (u, v), p = state, xp.pad(state, ((0, 0), (1, 1), (1, 1)), "wrap")
    lu, lv = p[:, :-2, 1:-1] + p[:, 2:, 1:-1] + p[:, 1:-1, :-2] + p[:, 1:-1, 2:] - 4 * state
    reaction = u * v * v
    return xp.stack([0.16 * lu - reaction + 0.04 * (1 - u), 0.08 * lv + reaction - 0.1 * v])


def spots() -> np.ndarray:
    wave = np.sin(np.pi / 32 * np.arange(256))
    s = np.outer(wave, wave) ** 2 + data(1, 256, 256) / 10
    return np.stack([1 - s / 2, s / 4]).astype(np.float32)


@peer("gray_scott", "diffrax")
def _() -> Call:
    jax, dfx = import_diffrax()
    control = dfx.PIDController(1e-4, 1e-6, pcoeff=0.4, icoeff=0.3)  # fewer rejections at the limit of stability

    def solve(start: Any) -> Any:
        return tsit5(dfx, lambda t, u, _: gray_scott(jax.numpy, u), (0, 200, 0.1), start, None, control)

    return jitted(jax, solve, spots())


@peer("gray_scott", "jax")
def _() -> Call:
    import jax
    import jax.numpy as jnp

    f = partial(gray_scott, jnp)

    def step(state: tuple) -> tuple:
        t, dt, old, u, k1 = state
        dt, k = jnp.minimum(dt, 200 - t), [k1]
        for row in A:
            v = u + dt * sum(a * slope for a, slope in zip(row, k))
            k.append(
                jax.lax.cond(dt > 0, f, lambda v: v, v)
            )  # the branch keeps XLA from fusing one stage into the next
        error = dt * sum(a * slope for a, slope in zip(ERROR, k)) / (1e-6 + 1e-4 * jnp.maximum(abs(u), abs(v)))
        e = jnp.sqrt(jnp.mean(error**2))
        dt_next = dt * jnp.clip(0.9 * e**-0.14 * jnp.where(e <= 1, old**0.08, 1), 0.2, 10)
        return jax.tree.map(
            partial(jnp.where, e <= 1), (t + dt, dt_next, jnp.maximum(e, 1e-4), v, k[-1]), (t, dt_next, old, u, k1)
        )

    return jitted(
        jax, lambda u: jax.lax.while_loop(lambda state: state[0] < 200, step, (0.0, 0.1, 1e-4, u, f(u)))[3], spots()
    )


@peer("gray_scott", "scipy")
def _() -> Call:
    from scipy.integrate import solve_ivp

    def f(t: float, u: np.ndarray) -> np.ndarray:
        return gray_scott(np, u.reshape(2, 256, 256).astype(np.float32)).ravel()

    start = spots().ravel()
    return lambda: solve_ivp(f, (0, 200), start, "RK45", [200], first_step=0.1, rtol=1e-4, atol=1e-6).y


@peer("brusselator", "scipy")
def _() -> Call:
    from scipy import sparse
    from scipy.integrate import BDF, solve_ivp
    from scipy.sparse.linalg import splu

    class Ordered(BDF):
        """With the ordering that suits a symmetric pattern: the default fills in far more."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options)
            self.lu = lambda a: splu(a, "MMD_AT_PLUS_A")

    n = 64
    x, y = (a.ravel() for a in np.meshgrid(*[np.linspace(0, 1, n)] * 2, indexing="ij"))
    source = 5 * ((x - 0.3) ** 2 + (y - 0.6) ** 2 <= 0.01)
    start = np.concatenate([22 * (y * (1 - y)) ** 1.5, 27 * (x * (1 - x)) ** 1.5])
    line = sparse.diags([1.0, 1.0, -2.0, 1.0, 1.0], [1 - n, -1, 0, 1, n - 1], (n, n))
    diffusion = sparse.block_diag([10 * (n - 1) ** 2 * sparse.kronsum(line, line)] * 2, "csr")

    def f(t: float, state: np.ndarray) -> np.ndarray:
        u, v = state.reshape(2, -1)
        reaction = u * u * v
        return diffusion @ state + np.concatenate([1 + reaction - 4.4 * u + source * (t >= 1.1), 3.4 * u - reaction])

    def jacobian(t: float, state: np.ndarray) -> Any:
        u, v = state.reshape(2, -1)
        diagonals = [3.4 - 2 * u * v, np.concatenate([2 * u * v - 4.4, -u * u]), u * u]
        return (diffusion + sparse.diags(diagonals, [-n * n, 0, n * n])).tocsc()

    return lambda: solve_ivp(f, (0, 11.5), start, Ordered, [11.5], jac=jacobian, rtol=1e-5, atol=1e-6).y


@peer("one_solve", "diffrax")
def _() -> Call:
    jax, dfx = import_diffrax()
    jax.config.update("jax_enable_x64", True)

    def f(t: Any, u: Any, p: Any) -> Any:
        return jax.numpy.stack([u[0] * (p[0] - p[1] * u[1]), u[1] * (p[3] * u[0] - p[2])])

    solve = jax.jit(lambda u0, p: tsit5(dfx, f, (0, 10, 0.1), u0, p, dfx.PIDController(1e-6, 1e-8)))
    args = jax.device_put((np.ones(2), np.array([1.5, 1, 3, 1])))
    return lambda: solve(*args).block_until_ready()
