"""Array workloads. Each is written once for NumPy, CuPy and PyTorch, and once for JAX."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness import Call, data, import_torch, peer, zeros

N = 4096
Inputs = Callable[[], list[np.ndarray]]


def inputs(count: int, *shape: int, dtype: type = np.float32) -> Inputs:
    return lambda: [data(seed, *shape, dtype=dtype) for seed in range(1, count + 1)]


def eager(workload: str, make: Inputs, *buffers: tuple[int, ...], only: str = "") -> Callable:
    """Registers f(library, *inputs, *preallocated buffers) for NumPy, CuPy and PyTorch, or for `only` some."""

    def arguments() -> list[np.ndarray]:
        given = make()
        return given + [zeros(*shape, dtype=given[0].dtype.type) for shape in buffers]

    def register(f: Callable) -> Callable:
        def with_numpy() -> Call:
            return partial(f, np, *arguments())

        def with_torch() -> Call:
            torch = import_torch()
            torch.set_grad_enabled(False)
            return partial(f, torch, *map(torch.as_tensor, arguments()))

        def with_cupy() -> Call:
            import cupy

            return partial(f, cupy, *map(cupy.asarray, arguments()))

        for name, setup in (("numpy", with_numpy), ("torch", with_torch), ("cupy", with_cupy)):
            if not only or name in only.split():
                peer(workload, name)(setup)
        return f

    return register


def jitted(workload: str, make: Inputs, donate: bool = True) -> Callable:
    """Registers f(jax, *inputs) under jax.jit. Donating the last result reuses its buffer."""

    def register(f: Callable) -> Callable:
        @peer(workload, "jax")
        def _() -> Call:
            import jax

            given = make()
            jax.config.update("jax_enable_x64", given[0].dtype == np.float64)
            args = [jax.device_put(x) for x in given]
            plain = jax.jit(partial(f, jax))
            if not donate:
                return lambda: plain(*args).block_until_ready()
            into = jax.jit(lambda out, *xs: f(jax, *xs), donate_argnums=0, keep_unused=True)
            out = plain(*args)

            def call() -> Any:
                nonlocal out
                out = into(out, *args).block_until_ready()
                return out

            return call

        return f

    return register


def traced(workload: str, make: Inputs) -> Callable:
    """Registers f(drjit, *inputs) on Dr.Jit's LLVM back end."""

    def register(f: Callable) -> Callable:
        @peer(workload, "drjit")
        def _() -> Call:
            import drjit as dr
            from drjit.llvm import Float

            args = [Float(x) for x in make()]

            def call() -> Any:
                y = f(dr, *args)
                dr.eval(y)
                dr.sync_thread()
                return y

            return call

        return f

    return register


# triad
TRIAD = inputs(2, 2**25)
eager("triad", TRIAD, (2**25,), only="numpy cupy")(lambda xp, b, c, a: xp.add(b, xp.multiply(c, 3, out=a), out=a))
eager("triad", TRIAD, (2**25,), only="torch")(lambda xp, b, c, a: xp.add(b, c, alpha=3, out=a))
jitted("triad", TRIAD)(lambda jax, b, c: b + 3 * c)
traced("triad", TRIAD)(lambda dr, b, c: dr.fma(3, c, b))

# chain
CHAIN = inputs(3, 2**22)


@eager("chain", CHAIN, (2**22,), (2**22,))
def _(xp: Any, a: Any, b: Any, c: Any, y: Any, t: Any) -> Any:
    xp.tanh(xp.add(xp.multiply(a, b, out=y), c, out=y), out=y)
    xp.exp(xp.negative(xp.multiply(a, a, out=t), out=t), out=t)
    return xp.multiply(y, t, out=y)


jitted("chain", CHAIN)(lambda jax, a, b, c: jax.numpy.tanh(a * b + c) * jax.numpy.exp(-a * a))
traced("chain", CHAIN)(lambda dr, a, b, c: dr.tanh(dr.fma(a, b, c)) * dr.exp(-a * a))


@peer("chain", "numba")
def _() -> Call:
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def chain(a: np.ndarray, b: np.ndarray, c: np.ndarray, y: np.ndarray) -> np.ndarray:
        for i in numba.prange(y.size):
            y[i] = np.tanh(a[i] * b[i] + c[i]) * np.exp(-a[i] * a[i])
        return y

    return partial(chain, *CHAIN(), zeros(2**22))


# transpose_add
eager("transpose_add", inputs(2, N, N), (N, N))(lambda xp, a, b, c: xp.add(a, b.T, out=c))
jitted("transpose_add", inputs(2, N, N))(lambda jax, a, b: a + b.T)

# sum_rows, sum_cols
SQUARE = inputs(1, N, N)
eager("sum_rows", SQUARE, (N,), only="numpy")(lambda xp, a, s: xp.vecdot(a, a, out=s))
eager("sum_rows", SQUARE, (N,), only="torch")(lambda xp, a, s: xp.linalg.vector_norm(a, dim=1, out=s).square_())
eager("sum_rows", SQUARE, only="cupy")(lambda xp, a: (a * a).sum(axis=1))
jitted("sum_rows", SQUARE, donate=False)(lambda jax, a: (a * a).sum(1))
eager("sum_cols", SQUARE, (N,), only="numpy")(lambda xp, a, s: xp.einsum("ij,ij->j", a, a, out=s))
eager("sum_cols", SQUARE, (N, N), (N,), only="torch")(lambda xp, a, t, s: xp.sum(xp.mul(a, a, out=t), 0, out=s))
eager("sum_cols", SQUARE, only="cupy")(lambda xp, a: (a * a).sum(axis=0))
jitted("sum_cols", SQUARE, donate=False)(lambda jax, a: (a * a).sum(0))

# softmax
LOGITS = inputs(1, N, 1024)


@eager("softmax", LOGITS, (N, 1024), only="numpy cupy")
def _(xp: Any, a: Any, y: Any) -> Any:
    xp.exp(xp.subtract(a, a.max(axis=1, keepdims=True), out=y), out=y)
    return xp.multiply(y, 1 / y.sum(axis=1, keepdims=True), out=y)


eager("softmax", LOGITS, (N, 1024), only="torch")(lambda xp, a, y: xp.softmax(a, 1, out=y))
jitted("softmax", LOGITS)(lambda jax, a: jax.nn.softmax(a, 1))


# stencil
@eager("stencil", SQUARE, (N, N))
def _(xp: Any, a: Any, b: Any) -> Any:
    inner = xp.add(a[:-2, 1:-1], a[2:, 1:-1], out=b[1:-1, 1:-1])
    inner += a[1:-1, :-2]
    inner += a[1:-1, 2:]
    inner += a[1:-1, 1:-1]
    inner *= 0.2
    return b


@jitted("stencil", SQUARE)
def _(jax: Any, a: Any) -> Any:
    return jax.numpy.pad(0.2 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[1:-1, 1:-1]), 1)


# small_op
eager("small_op", inputs(3, 100))(lambda xp, a, b, c: a * b + c)
jitted("small_op", inputs(3, 100), donate=False)(lambda jax, a, b, c: a * b + c)
traced("small_op", inputs(3, 100))(lambda dr, a, b, c: a * b + c)

# gemm, gemm_f64
for gemm, real in (("gemm", np.float32), ("gemm_f64", np.float64)):
    eager(gemm, inputs(2, 2048, 2048, dtype=real), (2048, 2048))(lambda xp, a, b, c: xp.matmul(a, b.T, out=c))
    jitted(gemm, inputs(2, 2048, 2048, dtype=real))(lambda jax, a, b: a @ b.T)


# sort, cumsum
@eager("sort", inputs(1, 2**22), (2**22,), only="numpy cupy")
def _(xp: Any, a: Any, y: Any) -> Any:
    y[...] = a
    y.sort()
    return y


eager("sort", inputs(1, 2**22), only="torch")(lambda xp, a: xp.sort(a).values)
jitted("sort", inputs(1, 2**22))(lambda jax, a: jax.numpy.sort(a, stable=False))
eager("cumsum", inputs(1, 2**24), (2**24,))(lambda xp, a, y: xp.cumsum(a, 0, out=y))
jitted("cumsum", inputs(1, 2**24))(lambda jax, a: a.cumsum())
traced("cumsum", inputs(1, 2**24))(lambda dr, a: dr.cumsum(a))


# fft_1024, fft_1000, fft_1009, fft_cube
def complex_rows(n: int) -> Inputs:
    return lambda: [data(1, N, 2 * n).view(np.complex64)]


for length in (1024, 1000, 1009):
    eager(f"fft_{length}", complex_rows(length), only="torch cupy")(lambda xp, a: xp.fft.fft(a))
CUBE = inputs(1, 256, 256, 256, dtype=np.float64)
eager("fft_cube", CUBE, only="torch cupy")(lambda xp, a: xp.fft.irfftn(xp.fft.rfftn(a), norm="forward"))


# compile
def fresh_constant() -> float:
    """Makes an expression that no cache has seen, while hardly changing its value."""
    return 1e-5 * (1 + random.random())


def ten_operations(xp: Any, k: float, a: Any, b: Any, c: Any) -> Any:
    return xp.tanh(a * b + k) * xp.exp(-a * a) + xp.sqrt(xp.abs(c))


@peer("compile", "jax")
def _() -> Call:
    import jax

    args = [jax.device_put(x) for x in inputs(3, 1024)()]
    return lambda: jax.jit(partial(ten_operations, jax.numpy, fresh_constant()))(*args).block_until_ready()


@peer("compile", "numba")
def _() -> Call:
    import numba

    args = [*inputs(3, 1024)(), zeros(1024)]

    def call() -> np.ndarray:
        k = np.float32(fresh_constant())

        @numba.njit(fastmath=True)
        def f(a: np.ndarray, b: np.ndarray, c: np.ndarray, y: np.ndarray) -> None:
            for i in range(y.size):
                y[i] = np.tanh(a[i] * b[i] + k) * np.exp(-a[i] * a[i]) + np.sqrt(np.abs(c[i]))

        f(*args)
        return args[-1]

    return call


traced("compile", inputs(3, 1024))(lambda dr, a, b, c: ten_operations(dr, fresh_constant(), a, b, c))
