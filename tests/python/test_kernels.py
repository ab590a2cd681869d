"""Kernels, against the same functions as Python itself runs them."""

import ctypes.util
import math
import os
import traceback
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft as xp
from weft import kernels as k


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def least_factor(n):
    for i in range(2, n):
        for j in range(i, n, 1):
            if i * j == n:
                return i
            if i * j > n:
                break
    return n


def with_jumps(n):
    total = 0
    for i in range(n, -5, -2):
        if i % 3 == 0:
            continue
        elif not 1 < i <= 30 and i != 35:
            if i < 0:
                break
            part = 100
        else:
            part = i
        total += part
    return total


def fibonacci(n):
    pair = [0, 1]
    while True:
        if pair[0] >= n:
            break
        pair = pair[1], sum(pair)
    a, b = pair
    a, b = b, a
    return a - 2 * b


def unrolled(n):
    weights = [3, 5, 7, 11]
    total = 0
    for place, weight in enumerate(weights):
        if place == 1:
            continue
        if place == 3:
            break
        total += weight * max(n - place, 4, -n) if n > place else min([n + weight for weight in weights])
    return total + (n % 4 or 9) + (n % 3 and 2) + (-n) // 3 + (-n) % 3


def fractions(n):
    if n % 2:
        x = n
    else:
        x = n / 8
    return int(16 * x) + math.floor(-x) + round(math.sqrt(float(n)) * 10)


def truth_values(n):
    return (n > 2) + (n > 3) + True - (n > 4) + 2 * -(n > 5) + round(1000 * (n % 2 + 1) ** -2)


def powers(n):
    return round(1000 * math.pow(n % 2 + 1, n % 3 - 2)) + round(math.pow(2, 32 + n % 2) / 2**30)


@pytest.mark.parametrize(
    "plain", [truth_values, powers, collatz, least_factor, with_jumps, fibonacci, unrolled, fractions]
)
def test_control_flow_means_what_it_does_in_python(plain, device):
    traced = k.function(plain)

    @xp.kernel
    def table(out, first):
        i = k.global_id()
        out[i] = traced(i + first)

    out = xp.zeros(70, dtype=xp.int32, device=device)
    table(70, out, 1)
    assert out.tolist() == [plain(n) for n in range(1, 71)]


def test_numpys_numbers_count_as_pythons():
    @xp.kernel
    def write(z, found, bits):
        z[np.int64(-1)] = np.complex64(1 + 2j)
        found[0] = bits[0] == 2**64 - 1

    z, found = xp.zeros(2, dtype=xp.complex64), xp.zeros(1, dtype=xp.bool)
    write(1, z, found, xp.full(1, 2**64 - 1, dtype=xp.uint64))
    assert (z.tolist(), found.tolist()) == ([0, 1 + 2j], [True])


def test_and_spares_an_access_and_return_ends_an_item():
    @xp.kernel
    def shifted(out, x, names, scale=2):
        i = k.global_id()
        if i >= out.shape[0]:
            return
        if i + 1 < x.shape[0] and x[i + 1] > 0:
            out[i] += scale * x[i + 1] + x[-1] * len(names["a"])

    x = xp.asarray([1.0, -2, 3, 4], device="reference")  # which checks every index
    out = xp.ones_like(x)
    shifted(64, out, x, {"a": "abc"})
    assert out.tolist() == [1, 19, 21, 1]


def test_a_tiled_product_shares_memory_in_its_groups(device):
    side = 4

    @xp.kernel
    def product(c, a, b):
        left, right = k.local_array((side, side), a.dtype), k.local_array((side, side), a.dtype)
        column, row, x, y = k.global_id(0), k.global_id(1), k.local_id(0), k.local_id(1)
        total = 0
        for start in range(0, a.shape[1], side):
            left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
            k.barrier()
            for i in range(side):
                total += left[y, i] * right[i, x]
            k.barrier()
        c[row, column] = total

    rng = xp.Rng(3)
    a, b = rng.normal((8, 12), dtype=xp.float64, device=device), rng.normal((16, 12), dtype=xp.float64, device=device).T
    c = xp.empty((8, 16), dtype=xp.float64, device=device)
    product((16, 8), c, a, b, group=(side, side))
    assert_allclose(c, np.asarray(a) @ np.asarray(b), rtol=1e-12)


def test_atomics_and_collectives(device):
    @xp.kernel
    def count(bins, total, x):
        value = x[k.global_id()]
        k.atomic_add(bins, value % 5, 1)
        everything = k.group_reduce(value)
        if k.local_id() == 0:
            k.atomic_add(total, (), everything)

    x = xp.arange(96, dtype=xp.int32, device=device)
    bins, total = xp.zeros(5, dtype=xp.int32, device=device), xp.zeros((), dtype=xp.int32, device=device)
    count(96, bins, total, x, group=32)
    assert (bins.tolist(), int(total)) == ([20, 19, 19, 19, 19], 95 * 48)


def test_a_kernel_has_a_derivative_under_custom_vjp_and_is_compiled(device):
    @xp.kernel
    def power(out, x, exponent):
        out[k.global_id()] = x[k.global_id()] ** exponent

    def powered(x, exponent):
        out = xp.empty_like(x)
        power(x.size, out, x, exponent)
        return out

    cube = xp.custom_vjp(lambda x: powered(x, 3), lambda args, y, dy: (3 * powered(args[0], 2) * dy,))
    slope = xp.compile(xp.grad(lambda x: xp.sum(cube(x))))
    for values in ([1.0, 2.0], [3.0, 4.0]):
        assert_allclose(slope(xp.asarray(values, device=device)), 3 * np.square(values), rtol=1e-6)


def test_a_right_hand_side_may_branch(device):
    @k.function
    def fill(u, p, t):
        if t < 1:
            return [p[0]]
        return [-u[0]]

    def end(p):
        start = xp.zeros(1, dtype=xp.float64, device=device)
        return xp.ode.solve(fill, start, (0, 2), p, tstops=[1], abstol=1e-10, reltol=1e-10).u_final[0, 0]

    value, slope = xp.value_and_grad(end)(xp.asarray([3.0], dtype=xp.float64, device=device))
    assert_allclose([float(value), float(slope[0])], [3 / math.e, 1 / math.e], rtol=1e-6)


def test_print_shows_the_numbers_of_each_item(capfd):
    @xp.kernel
    def speak(x):
        print("{item}", k.global_id(), x[k.global_id()])

    speak(2, xp.asarray([5, 7], device="cpu"))
    assert capfd.readouterr().out == "{item} 0 5\n{item} 1 7\n"


def unset(x):
    if x[0] > 0:
        y = 1
    x[0] = y  # here


def narrowed(x):
    y = x[0]
    for i in range(3):
        y = y + i.astype(xp.float64)  # here
    x[0] = y


def appends(x):
    seen = []
    for _ in range(3):  # here
        seen.append(1)
    x[0] = len(seen)


def sets_an_item(x):
    pair = [1, 2]
    if x[0] > 0:  # here
        pair[0] = 3
        pair = pair[::-1]
    x[0] = pair[0]


SEEN = []


def changes_a_global(x):
    if x[0] > 0:  # here
        SEEN.append(1)


def writes_to_numpy(x):
    host = np.zeros(1)
    if x[0] > 0:  # here
        host[0] = 1


def indexes_a_list(x):
    for i in range(2):
        x[i] = [1, 2][i]  # here


def leaves_an_unrolled_loop(x):
    for i in (0, 1):
        if x[i] > 0:
            break  # here


def slices(x):
    x[:] = 0  # here


def compares_with_a_list(x):
    x[0] = x[0] == [1]  # here


def returns(x):
    return x[0]  # here


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (unset, "may have no value"),
        (narrowed, "cannot hold weft.float64"),
        (appends, "in place"),
        (sets_an_item, "in place"),
        (changes_a_global, "in place"),
        (writes_to_numpy, "in place"),
        (indexes_a_list, "private arrays"),
        (leaves_an_unrolled_loop, "can be left"),
        (slices, "not a slice"),
        (compares_with_a_list, "compared with a list"),
        (returns, "returns nothing"),
    ],
)
def test_an_error_points_at_its_line(f, words):
    x = xp.ones(2, device="cpu")
    with pytest.raises(Exception, match=words) as caught:
        xp.kernel(f)(1, x)
    assert [each.line for each in traceback.extract_tb(caught.tb) if each.filename == __file__][-1].endswith("# here")
    assert_array_equal(x, [1, 1])


def test_a_bad_index_names_its_line():
    @xp.kernel
    def past(x):
        x[k.global_id() + 1] = 0

    x = xp.ones(2, device="reference")
    with pytest.raises(IndexError, match=rf"test_kernels.py:{past.__wrapped__.__code__.co_firstlineno + 2}"):
        past(2, x)
        x.device.synchronize()


def test_what_cannot_be_a_kernel_is_refused():
    def catches(x):
        try:
            x[0] = 1
        finally:
            pass

    with pytest.raises(NotImplementedError, match=r"test_kernels.py:\d+: a kernel cannot have `try:`"):
        xp.kernel(catches)
    with pytest.raises(TypeError, match="def"):
        xp.kernel(lambda x: None)
    with pytest.raises(TypeError, match="not ndarray"):
        xp.kernel(slices)(1, np.ones(2))


def test_nvrtc_is_found_in_nvidias_wheel():
    if not (Path(xp.__file__).parents[1] / "nvidia").exists():
        pytest.skip("NVIDIA's wheels are not installed beside Weft")
    if ctypes.util.find_library("nvrtc") or Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64").is_dir():
        pytest.skip("a CUDA toolkit comes before the wheels")

    @xp.kernel
    def clear(x):
        x[k.global_id()] = 0

    assert "__global__" in clear.source("cuda:sm_90", 64, xp.ones(64, device="cpu"))
