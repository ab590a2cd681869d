"""Times Weft beside NumPy and PyTorch on many shapes, layouts and types, to find where it falls off a cliff."""

import argparse
import contextlib
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from harness import CORES, uniform
from sweep_cases import CASES, Case

LEAST_RATIO, LEAST_MEAN, ROUNDS = 0.8, 3.0, 5
ON_GPU = os.environ.get("WEFT_DEVICE", "cpu").startswith("cuda")
TYPES = dict(zip("u8 i16 i32 i64 f16 f32 f64 c64 c128".split(), "u1 i2 i4 i8 f2 f4 f8 c8 c16".split()))


def softmax(a: np.ndarray, axis: int) -> np.ndarray:
    e = np.exp(a - a.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


# It takes two operands and a tuple of axes.
Operation = Callable[[Any, Any, Any], Any]


def convolve(a: Any, b: Any, stride: tuple[int, ...]) -> Any:
    return getattr(torch, f"conv{a.ndim - 2}d")(a, b, stride=stride[0], padding=b.shape[-1] // 2)


def attention(a: Any, b: Any, _: Any) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(a, b, b)


def dense(a: Any, b: Any, _: Any = None) -> Any:
    return torch.tanh(a @ b)


def layer_norm(a: Any, b: Any, _: Any) -> Any:
    return torch.nn.functional.layer_norm(a, b.shape, b, b)


def cross_entropy_gradient(a: Any, labels: Any, _: Any) -> Any:
    a = a.detach().requires_grad_()
    return torch.autograd.grad(torch.nn.functional.cross_entropy(a, labels), a)[0]


def gradient(f: Operation) -> Operation:
    """Of the sum of the squares of `f`, by both operands. It gives the first one's."""

    def backward(a: Any, b: Any, axes: Any) -> Any:
        a, b = a.detach().requires_grad_(), b.detach().requires_grad_()
        return torch.autograd.grad(f(a, b, axes).square().sum(), (a, b), allow_unused=True)[0]

    return backward


def per_example(a: Any, b: Any, _: Any) -> Any:
    return torch.func.vmap(torch.func.grad(lambda w, x: dense(x, w).square().sum()), (None, 0))(b, a)


# NumPy's form, if it has one, and then PyTorch's.
OPERATIONS: dict[str, tuple[Operation | None, Operation]] = {
    "add": (lambda a, b, _: a + b,) * 2,
    "multiply": (lambda a, b, _: a * b,) * 2,
    "floor_divide": (lambda a, b, _: a // b,) * 2,
    "less": (lambda a, b, _: a < b,) * 2,
    "exp": (lambda a, b, _: np.exp(a), lambda a, b, _: a.exp()),
    "sin": (lambda a, b, _: np.sin(a), lambda a, b, _: a.sin()),
    "abs": (lambda a, b, _: abs(a),) * 2,
    "copy": (lambda a, b, _: a.copy(), lambda a, b, _: a.clone(memory_format=torch.contiguous_format)),
    "to_f32": (lambda a, b, _: a.astype(np.float32), lambda a, b, _: a.float()),
    "blend": (lambda a, b, _: np.where(a > 0, a * b, a + b), lambda a, b, _: torch.where(a > 0, a * b, a + b)),
    "concat": (lambda a, b, x: np.concatenate((a, b), x[0]), lambda a, b, x: torch.cat((a, b), x[0])),
    "sum": (lambda a, b, x: a.sum(x),) * 2,
    "max": (lambda a, b, x: a.max(x), lambda a, b, x: a.amax(x)),
    "var": (lambda a, b, x: a.var(x), lambda a, b, x: a.var(x, correction=0)),
    "argmax": (lambda a, b, x: a.argmax(x[0]),) * 2,
    "cumsum": (lambda a, b, x: a.cumsum(x[0]),) * 2,
    "sort": (lambda a, b, x: np.sort(a, x[0]), lambda a, b, x: a.sort(x[0])[0]),
    "argsort": (lambda a, b, x: a.argsort(x[0], stable=True), lambda a, b, x: a.argsort(dim=x[0], stable=True)),
    "softmax": (lambda a, b, x: softmax(a, x[0]), lambda a, b, x: a.softmax(x[0])),
    "take": (lambda a, b, x: a.take(b, x[0]), lambda a, b, x: a.index_select(x[0], b)),
    "matmul": (lambda a, b, _: a @ b,) * 2,
    "convolve": (None, convolve),
    "convolve_gradient": (None, gradient(convolve)),
    "attention": (None, attention),
    "attention_gradient": (None, gradient(attention)),
    "dense_gradient": (None, gradient(dense)),
    "dense_jvp": (None, lambda a, b, _: torch.func.jvp(dense, (a, b), (a, b))[1]),
    "dense_per_example": (None, per_example),
    "softmax_gradient": (None, gradient(lambda a, b, x: a.softmax(x[0]) * b)),
    "layer_norm": (None, layer_norm),
    "layer_norm_gradient": (None, gradient(layer_norm)),
    "cross_entropy_gradient": (None, cross_entropy_gradient),
    "var_gradient": (None, gradient(lambda a, b, x: a.var(x, correction=0))),
}


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


@lru_cache(maxsize=4)
def elements(seed: int, shape: tuple[int, ...], type: str) -> np.ndarray:
    u = uniform(seed, *shape)
    if type[0] in "ui":
        # Never 0, and over all of the type's range.
        return ((u * 2**24).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) | np.uint64(1)).astype(TYPES[type])
    values = (2 * u - 1) * (1 + 0.5j if type[0] == "c" else 1)
    return values.astype(TYPES[type], copy=False)


def operand(seed: int, text: str, type: str, index_bound: int, place: Callable[[np.ndarray], Any]) -> Any:
    """The view that `text` describes, of memory that `place` has given to a library."""
    shape, layout = numbers(text), text.partition(":")[2]
    if layout == "indices":
        return place((uniform(seed, *shape) * index_bound).astype(np.int64))
    if layout == "transposed":
        return place(elements(seed, (*shape[:-2], shape[-1], shape[-2]), type)).swapaxes(-1, -2)
    if layout == "stepped":
        return place(elements(seed, (*shape, 2), type))[..., 0]
    dense = place(elements(seed, shape, type))
    return dense[..., ::-1] if layout == "reversed" else dense


def turn(call: Callable[[], Any]) -> float:
    """Seconds per call: the median of batches of 2 ms or more, for 10 ms after warm-up."""

    def timed(calls: int) -> float:
        before = time.perf_counter()
        for _ in range(calls):
            call()
        if ON_GPU:
            torch.cuda.synchronize()
        return time.perf_counter() - before

    batch = 1
    while timed(batch) < 0.002:
        batch *= 2
    times: list[float] = []
    start = time.perf_counter()
    while time.perf_counter() - start < 0.01:
        times.append(timed(batch) / batch)
    wait_until_idle()
    return statistics.median_high(times)


def wait_until_idle() -> None:
    """A library's threads go on spinning after a call, and would take cores from the next library."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def prepared(case: Case, peer: str) -> Callable[[], Any]:
    def place(x: np.ndarray) -> Any:
        return x if peer == "numpy" else torch.from_numpy(x).to("cuda" if ON_GPU else "cpu")

    axes = numbers(case.axes)
    a = operand(1, case.first, case.type, 0, place)
    b = a if case.second == "-" else operand(2, case.second, case.type, a.shape[axes[0]] if axes else 0, place)
    operation = OPERATIONS[case.operation][peer == "torch"]
    assert operation is not None
    return lambda: operation(a, b, axes)


def peers_of(case: Case) -> dict[str, Callable[[], Any]]:
    """Those that can do it, each after a first call."""
    calls = {}
    if not ON_GPU and OPERATIONS[case.operation][0] is not None:
        calls["numpy"] = prepared(case, "numpy")
        calls["numpy"]()
    # PyTorch has no reversed views, and no integer products on a GPU.
    with contextlib.suppress(ValueError, RuntimeError):
        call = prepared(case, "torch")
        call()
        calls["torch"] = call
    return calls


class Round(NamedTuple):
    ratio: float
    seconds: float
    peer: str
    peer_seconds: float


def measure(case: Case, weft: subprocess.Popen[str]) -> tuple[Round, list[float]]:
    """The median round against the faster peer, and a sample of Weft's result.

    The libraries take turns, so that a machine whose speed drifts slows them alike.
    """
    assert weft.stdin is not None and weft.stdout is not None
    peers = peers_of(case)
    rounds: dict[str, list[Round]] = {peer: [] for peer in peers}
    wait_until_idle()
    for _ in range(ROUNDS):
        print(*case, file=weft.stdin, flush=True)
        seconds, *sample = map(float, weft.stdout.readline().split())
        for peer, call in peers.items():
            theirs = turn(call)
            rounds[peer].append(Round(theirs / seconds, seconds, peer, theirs))
    medians = (sorted(each)[ROUNDS // 2] for each in rounds.values())
    return min(medians, default=Round(math.inf, seconds, "none", math.inf)), sample


def agrees(case: Case, sample: list[float]) -> bool:
    """With NumPy, or else PyTorch, which are given doubles where they would sum with few digits."""
    in_numpy = OPERATIONS[case.operation][0] is not None
    wide = case.type in ("f16", "f32") and (case.operation in ("sum", "cumsum", "var", "matmul") or not in_numpy)
    result = prepared(case._replace(type="f64") if wide else case, "numpy" if in_numpy else "torch")()
    flat = np.ravel(result if in_numpy else result.cpu())
    expected = flat[np.arange(len(sample)) * flat.size // len(sample)].real.astype(float)
    return bool(np.abs(sample - expected).max() <= (1e-2 if case.type == "f16" else 1e-3) * np.abs(expected).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="weft/sweep.cpp, built")
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that this expression finds")
    arguments = parser.parse_args()
    cases = [case for case in CASES if re.search(arguments.pattern, str(case))]
    if not cases:
        parser.error("no case matches")
    torch.set_num_threads(CORES)
    ratios, faults = [], []
    print(f"{'case':48}{'weft, s':>10}  {'peer':6}{'peer, s':>10}{'ratio':>8}")
    with subprocess.Popen([arguments.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as weft:
        for case in cases:
            (ratio, seconds, peer, theirs), sample = measure(case, weft)
            print(f"{case!s:48}{seconds:10.3g}  {peer:6}{theirs:10.3g}{ratio:8.2f}", flush=True)
            ratios += [ratio] * math.isfinite(ratio)
            faults += [f"short: {case} {ratio:.2f}"] * (ratio < LEAST_RATIO)
            faults += [f"WRONG: {case}"] * (not agrees(case, sample))
    mean = statistics.geometric_mean(ratios)
    print(*faults, f"{len(ratios)} cases: geometric mean {mean:.2f}, least {min(ratios):.2f}", sep="\n")
    return 1 if faults or mean < LEAST_MEAN else 0


if __name__ == "__main__":
    sys.exit(main())
