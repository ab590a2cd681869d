"""ODE ensembles: Tsit5 written out for JAX and Dr.Jit, and Diffrax's own solvers."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from harness import CORES, DEVICE, Call, peer, uniform

State = Sequence[Any]  # three components, each a scalar or an array over trajectories

# Tsitouras (2011), Computers & Mathematics with Applications 62(2), 770-775.
A = (
    (0.161,),
    (-0.008480655492356989, 0.335480655492357),
    (2.8971530571054935, -6.359448489975075, 4.3622954328695815),
    (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525),
    (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383),
    (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081, 2.324710524099774),
)
ERROR = (-0.001780011052225777, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
         0.5823571654525552, -0.45808210592918697, 0.015151515151515152)  # fmt: skip


def dense_weights(s: Any) -> tuple[Any, ...]:
    """Weights of the fourth-order interpolant at the fraction s of a step."""
    q = s * s
    return (
        -1.0530884977290216 * s * (s - 1.3299890189751412) * (q - 1.4364028541716351 * s + 0.7139816917074209),
        0.1017 * q * (q - 2.1966568338249754 * s + 1.2949852507374631),
        2.490627285651253 * q * (q - 2.3853564547206166 * s + 1.5780346820809249),
        -16.548102889244902 * q * (s - 1.2171292729553324) * (s - 0.6162040603780009),
        47.37952196281928 * q * (s - 1.2030712083723626) * (s - 0.6580472926535474),
        -34.87065786149661 * q * (s - 1.2) * (s - 2 / 3),
        2.5 * q * (s - 1) * (s - 0.6),
    )


def lorenz(u: State, p: State) -> State:
    (x, y, z), (sigma, rho, beta) = u, p
    return sigma * (y - x), x * (rho - z) - y, x * y - beta * z


def robertson(u: State, k1: Any) -> State:
    r1, r2, r3 = k1 * u[0], 3e7 * u[1] * u[1], 1e4 * u[1] * u[2]
    return r3 - r1, r1 - r2 - r3, r2


def combine(u: State, dt: Any, weights: Sequence[Any], k: Sequence[State], fma: Callable) -> State:
    """u + dt * sum(weights * k)"""
    for weight, slope in zip(weights, k):
        scaled = dt * weight
        u = tuple(fma(scaled, s, x) for s, x in zip(slope, u))
    return u


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


def tsit5(u: State, k1: State, p: State, dt: Any, fma: Callable = multiply_add) -> tuple[State, list[State]]:
    """One step: the new state and all seven slopes."""
    k = [k1]
    for row in A:
        v = combine(u, dt, row, k, fma)
        k.append(lorenz(v, p))
    return v, k


def control(xp: Any, u: State, v: State, k: list[State], dt: Any, log_old: Any, fma: Callable) -> tuple[Any, Any, Any]:
    """The README's PI controller: whether to accept, the next step, the next log_old."""
    where = getattr(xp, "where", None) or xp.select
    error = combine((0, 0, 0), dt, ERROR, k, fma)
    scaled = [e / (1e-6 + 1e-3 * xp.maximum(abs(a), abs(b))) for e, a, b in zip(error, u, v)]
    log_error = 0.5 * xp.log(sum(s * s for s in scaled) / 3 + 1e-30)
    accept = log_error <= 0
    factor = 0.9 * xp.exp(where(accept, 0.08 * log_old, 0) - 0.14 * log_error)
    return accept, dt * xp.clip(factor, 0.2, 10), where(accept, xp.maximum(log_error, LOG_FLOOR), log_old)


LOG_FLOOR = -9.210340371976182  # log(1e-4)


def fixed_parameters() -> np.ndarray:
    return np.linspace(0, 21, 65536).astype(np.float32)


def adaptive_parameters() -> np.ndarray:
    return uniform(1, 100_000, 3) * np.array([10, 28, 8 / 3], np.float32)


def import_jax() -> Any:
    """JAX with one device per core: XLA would run a single loop on one core."""
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={CORES}"
    import jax

    return jax


def import_diffrax() -> tuple[Any, Any]:
    jax = import_jax()
    try:
        import diffrax
    except AttributeError as error:
        raise ImportError(f"diffrax does not match this jax: {error}") from error
    return jax, diffrax


def ensemble(jax: Any, solve: Callable, parameters: np.ndarray, chunk: int) -> Call:
    """Maps solve over the parameters: pmap over cores, a loop over chunks, vmap within a chunk."""
    if DEVICE != "cpu":
        whole, given = jax.jit(jax.vmap(solve)), jax.device_put(parameters)
        return lambda: whole(given).block_until_ready()
    count, each = len(parameters), parameters.shape[1:]
    chunks = -(-count // (CORES * chunk))
    padded = np.resize(parameters, (CORES, chunks, chunk, *each))
    mapped = jax.pmap(lambda p: jax.lax.map(jax.vmap(solve), p))

    def call() -> np.ndarray:
        result = np.asarray(mapped(padded))
        return result.reshape(-1, *result.shape[3:])[:count]

    return call


@peer("lorenz_fixed", "jax")
def _() -> Call:
    jax = import_jax()
    jnp = jax.numpy

    def solve(rho: Any) -> Any:
        p = (10, rho, 8 / 3)
        start = tuple(jnp.float32(x) for x in (1, 0, 0))
        return jnp.stack(jax.lax.fori_loop(0, 1000, lambda _, u: tsit5(u, lorenz(u, p), p, 0.001)[0], start))

    return ensemble(jax, solve, fixed_parameters(), 1024)


@peer("lorenz_adaptive", "jax")
def _() -> Call:
    jax = import_jax()
    jnp = jax.numpy

    def solve(parameters: Any) -> Any:
        p = tuple(parameters)

        def step(state: tuple) -> tuple:
            t, dt, log_old, u, saved = state
            dt = jnp.minimum(dt, 1)  # so that a step passes at most one save time
            v, k = tsit5(u, lorenz(u, p), p, dt)
            accept, next_dt, log_old = control(jnp, u, v, k, dt, log_old, multiply_add)
            due = jnp.floor(t) + 1
            value = jnp.stack(combine(u, dt, dense_weights((due - t) / dt), k, multiply_add))
            save = accept & (t + dt >= due) & (jnp.arange(11) == due)
            u = tuple(jnp.where(accept, new, old) for new, old in zip(v, u))
            return jnp.where(accept, t + dt, t), next_dt, log_old, u, jnp.where(save[:, None], value, saved)

        t, dt, log_old, *u = (jnp.float32(x) for x in (0, 0.1, LOG_FLOOR, 1, 0, 0))
        start = (t, dt, log_old, tuple(u), jnp.zeros((11, 3)).at[0, 0].set(1))
        return jax.lax.while_loop(lambda state: state[0] < 10, step, start)[-1]

    return ensemble(jax, solve, adaptive_parameters(), 64)


@peer("lorenz_fixed", "drjit")
def _() -> Call:
    import drjit as dr
    from drjit.llvm import Array3f, Float, UInt32

    p = (10, Float(fixed_parameters()), 8 / 3)

    def step(i: Any, u: State, k1: State) -> tuple:
        v, k = tsit5(u, k1, p, 0.001, dr.fma)
        return i + 1, v, k[-1]

    def call() -> Any:
        u = (Float(1), Float(0), Float(0))
        start = (dr.zeros(UInt32, len(p[1])), u, lorenz(u, p))
        result = dr.ravel(Array3f(*dr.while_loop(start, lambda i, *_: i < 1000, step)[1]))
        dr.eval(result)
        dr.sync_thread()
        return result

    return call


@peer("lorenz_adaptive", "drjit")
def _() -> Call:
    import drjit as dr
    from drjit.llvm import Float, UInt32

    p = tuple(Float(column.copy()) for column in adaptive_parameters().T)
    count = len(p[0])

    def call() -> Any:
        saved = dr.empty(Float, count * 33)
        base = dr.arange(UInt32, count) * 33

        def save(time: Any, u: State, active: Any = True) -> None:
            for component, value in enumerate(u):
                dr.scatter(saved, value, base + 3 * UInt32(time) + component, active)

        def step(t: Any, dt: Any, log_old: Any, u: State, k1: State) -> tuple:
            dt = dr.minimum(dt, 1)  # so that a step passes at most one save time
            v, k = tsit5(u, k1, p, dt, dr.fma)
            accept, next_dt, log_old = control(dr, u, v, k, dt, log_old, dr.fma)
            due = dr.floor(t) + 1
            save(due, combine(u, dt, dense_weights((due - t) / dt), k, dr.fma), accept & (t + dt >= due))
            u, k1 = (tuple(dr.select(accept, a, b) for a, b in zip(*pair)) for pair in ((v, u), (k[-1], k1)))
            return dr.select(accept, t + dt, t), next_dt, log_old, u, k1

        u = (Float(1), Float(0), Float(0))
        save(0, u)
        start = (dr.zeros(Float, count), Float(0.1), Float(LOG_FLOOR), u, lorenz(u, p))
        dr.while_loop(start, lambda t, *_: t < 10, step)
        dr.eval(saved)
        dr.sync_thread()
        return saved

    return call


@peer("lorenz_fixed", "diffrax")
def _() -> Call:
    jax, dfx = import_diffrax()
    jnp = jax.numpy
    term = dfx.ODETerm(lambda t, u, rho: lorenz(u, (10, rho, 8 / 3)))

    def solve(rho: Any) -> Any:
        start = tuple(jnp.float32(x) for x in (1, 0, 0))
        return jnp.concatenate(dfx.diffeqsolve(term, dfx.Tsit5(), 0, 1, 0.001, start, rho, throw=False).ys)

    return ensemble(jax, solve, fixed_parameters(), 1024)


@peer("lorenz_adaptive", "diffrax")
def _() -> Call:
    jax, dfx = import_diffrax()
    jnp = jax.numpy
    term = dfx.ODETerm(lambda t, u, p: jnp.stack(lorenz(u, p)))
    options = dict(
        saveat=dfx.SaveAt(ts=jnp.arange(11.0)), stepsize_controller=dfx.PIDController(1e-3, 1e-6), throw=False
    )

    def solve(p: Any) -> Any:
        return dfx.diffeqsolve(term, dfx.Tsit5(), 0, 10, 0.1, jnp.array([1.0, 0, 0]), p, **options).ys

    return ensemble(jax, solve, adaptive_parameters(), 64)


@peer("robertson", "diffrax")
def _() -> Call:
    jax, dfx = import_diffrax()
    jax.config.update("jax_enable_x64", True)
    jnp = jax.numpy
    term = dfx.ODETerm(lambda t, u, k1: jnp.stack(robertson(u, k1)))
    options = dict(stepsize_controller=dfx.PIDController(1e-6, 1e-8), throw=False)

    def solve(k1: Any) -> Any:
        return dfx.diffeqsolve(term, dfx.Kvaerno5(), 0, 1e5, 1e-4, jnp.array([1.0, 0, 0]), k1, **options).ys[0]

    return ensemble(jax, solve, np.linspace(0.02, 0.06, 10_000), 64)
