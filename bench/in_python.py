"""Weft's own workloads from Python, as the peer `weft_python`, to hold against their times from C++."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness import Call, data, peer, uniform
from training import RATE, LeNet, Perceptron

N = 4096


def package() -> Any:
    return importlib.import_module("weft")


def on_device(x: np.ndarray) -> Any:
    return package().asarray(x, copy=True).eval()


def waited(make: Callable[[], Any]) -> Call:
    wait = package().default_device().synchronize

    def call() -> Any:
        result = make().eval()
        wait()
        return result

    return call


def arrays(workload: str) -> Call:
    xp = package()

    def softmax(a: Any) -> Any:
        e = xp.exp(a - xp.max(a, axis=1, keepdims=True))
        return e / xp.sum(e, axis=1, keepdims=True)

    def stencil(a: Any, b: Any) -> Any:
        b[1:-1, 1:-1] = 0.2 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[1:-1, 1:-1])
        return b

    if workload == "stencil":
        return waited(partial(stencil, on_device(data(1, N, N)), xp.zeros((N, N))))
    table: dict[str, tuple[Any, int, tuple[int, ...]]] = {
        "triad": (lambda b, c: b + 3 * c, 2, (1 << 25,)),
        "chain": (lambda a, b, c: xp.tanh(a * b + c) * xp.exp(-a * a), 3, (1 << 22,)),
        "transpose_add": (lambda a, b: a + b.T, 2, (N, N)),
        "sum_rows": (lambda a: xp.sum(a * a, axis=1), 1, (N, N)),
        "sum_cols": (lambda a: xp.sum(a * a, axis=0), 1, (N, N)),
        "softmax": (softmax, 1, (N, 1024)),
        "gemm": (lambda a, b: a @ b.T, 2, (2048, 2048)),
        "sort": (xp.sort, 1, (1 << 22,)),
        "cumsum": (xp.cumulative_sum, 1, (1 << 24,)),
    }
    f, count, shape = table[workload]
    return waited(partial(f, *(on_device(data(1 + i, *shape)) for i in range(count))))


def training(workload: str) -> Call:
    xp, nn = package(), package().nn
    activation = xp.tanh if workload == "tiny_step" else nn.relu
    net = {
        "mlp_step": Perceptron(128, [784, 128, 10], "relu"),
        "tiny_step": Perceptron(64, [2, 32, 32, 1], "tanh"),
        "lenet_step": LeNet(),
    }[workload]
    *hidden, last = zip(net.widths, net.widths[1:])
    model = nn.chain(*(nn.dense(*each, activation) for each in hidden), nn.dense(*last))
    if workload == "lenet_step":
        pool = nn.max_pool((2, 2))
        first, second = nn.conv(1, 6, (5, 5), padding=2), nn.conv(6, 16, (5, 5))
        model = nn.chain(first, nn.relu, pool, second, nn.relu, pool, nn.flatten(), model)
    parameters = dict(zip(nn.setup(xp.Rng(1), model)[0], map(on_device, net.parameters())))
    x, y = map(on_device, net.examples())
    y, loss = (y, nn.mse_loss) if net.widths[-1] == 1 else (xp.astype(y, xp.int32).eval(), nn.cross_entropy)
    adam, wait = nn.Adam(RATE), xp.default_device().synchronize

    @xp.compile
    def advance(p: Any) -> Any:
        value, gradients = xp.value_and_grad(lambda q: loss(nn.apply(model, x, q)[0], y))(p)
        return value, adam.step(p, gradients)

    def step() -> Any:
        nonlocal parameters
        value, parameters = advance(parameters)
        wait()
        return value

    early = [step() for _ in range(4)]
    return lambda: (step(), early)[1]


def lorenz(u: Any, p: Any, t: Any) -> Any:
    return p[0] * (u[1] - u[0]), u[0] * (p[1] - u[2]) - u[1], u[0] * u[1] - p[2] * u[2]


def robertson(u: Any, p: Any, t: Any) -> Any:
    slow, fast, back = p[0] * u[0], p[1] * u[1] * u[1], p[2] * u[1] * u[2]
    return back - slow, slow - back - fast, fast


def ensemble(workload: str) -> Call:
    ode = package().ode

    def columns(dtype: type, *each: Any) -> np.ndarray:
        return np.stack(np.broadcast_arrays(*each), 1).astype(dtype)

    options: dict[str, Any]
    if workload == "lorenz_fixed":
        f, end, options = lorenz, 1, {"adaptive": False, "dt": 0.001}
        p = columns(np.float32, 10, np.linspace(0, 21, 65_536), 8 / 3)
    elif workload == "lorenz_adaptive":
        f, end, options = lorenz, 10, {"dt": 0.1, "saveat": range(11)}
        p = uniform(1, 100_000, 3) * np.array([10, 28, 8 / 3], np.float32)
    else:
        f, end, options = robertson, 100_000, {"method": "rodas5p", "dt": 1e-4, "abstol": 1e-8, "reltol": 1e-6}
        p = columns(np.float64, np.linspace(0.02, 0.06, 10_000), 3e7, 1e4)
    u0, parameters = on_device(np.array([1, 0, 0], p.dtype)), on_device(p)
    return waited(lambda: ode.solve(f, u0, (0, end), parameters, **options).u)


for setup, workloads in (
    (arrays, "triad chain transpose_add sum_rows sum_cols softmax stencil gemm sort cumsum"),
    (training, "mlp_step tiny_step lenet_step"),
    (ensemble, "lorenz_fixed lorenz_adaptive robertson"),
):
    for name in workloads.split():
        peer(name, "weft_python")(partial(setup, name))
