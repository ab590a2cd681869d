"""The namespace, against NumPy."""

import copy
import operator
import pickle

import numpy as np
import pytest

import weft as xp

MATRIX = np.random.default_rng(1).normal(size=(4, 4))


def assert_same(got, expected):
    if isinstance(expected, tuple):
        assert isinstance(got, tuple) and getattr(got, "_fields", None) == getattr(expected, "_fields", None)
        for each, other in zip(got, expected, strict=True):
            assert_same(each, other)
    else:
        np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-11, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        "2 - x * x / 3 + x**2 % 1.5",
        "x.T @ x",
        "m.where(x > 0, m.sin(x), 2)",
        "m.clip(x, min=-0.5)",
        "m.sum(x, axis=(0, 1), keepdims=True)",
        "m.var(x, axis=0, correction=1)",
        "m.argmax(x, axis=1, keepdims=True)",
        "m.cumulative_sum(x, axis=1, include_initial=True)",
        "m.diff(x, axis=0, n=2, prepend=x)",
        "m.concat([x, x[:1]], axis=None)",
        "m.roll(x, (1, -1), axis=(0, 1))",
        "m.repeat(x, 2, axis=1)",
        "m.meshgrid(x[0], x[1, :2], indexing='ij')",
        "m.nonzero(x > 0)",
        "m.searchsorted(m.sort(x[0]), x, side='right')",
        "m.unique_counts(m.round(x))",
        "m.tensordot(x, x, axes=([0], [1]))",
        "m.linalg.slogdet(x)",
        "m.linalg.svd(x).S",
        "m.linalg.matrix_norm(x, ord=-m.inf)",
        "m.linalg.pinv(x[:2], rtol=1e-9)",
        "m.fft.irfftn(m.fft.rfftn(x, norm='ortho'), s=(4, 5), axes=(0, 1))",
        "x[1, ::-2]",
        "x[None, ..., -1]",
        "x[[0, 3], 1:]",
        "x[x > 0]",
        "x[10**30 :]",
        "x[m.astype(x[:0], m.bool)]",
        "7 // x + x // 0.3",
    ],
)
def test_a_call_gives_numpys_result(call, device):
    assert_same(eval(call, {"m": xp, "x": xp.asarray(MATRIX, device=device)}), eval(call, {"m": np, "x": MATRIX}))


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (True, xp.bool),
        ([1, 2], xp.int64),
        ([[1, 2.5]], xp.float32),
        (1j, xp.complex64),
        ([], xp.float32),
        (np.float64(0.1), xp.float64),
        ([np.ones(2)], xp.float64),
        (np.arange(3, dtype=">u2"), xp.uint16),
        (bytearray(b"ab"), xp.uint8),
    ],
)
def test_asarray_chooses_a_type(given, dtype):
    x = xp.asarray(given)
    assert x.dtype == dtype
    assert x.tolist() == np.asarray(given).tolist()


def test_numbers_keep_their_digits():
    assert xp.asarray(0.1, dtype=xp.float64).item() == 0.1
    assert int(xp.asarray(0, dtype=xp.uint64) + (2**64 - 1)) == 2**64 - 1
    assert float(xp.ones((), dtype=xp.float64) * 10**30) == 1e30
    assert (xp.ones(2) * np.float64(2)).dtype == (np.float64(2) * xp.ones(2)).dtype == xp.float32
    narrow, wide = xp.ones(()), xp.ones((), dtype=xp.float64)
    assert xp.asarray([narrow, 0.1, wide]).tolist() == [1, 0.1, 1]
    assert xp.asarray([[wide, 0.1], [0.2, 3]]).tolist() == [[1, 0.1], [0.2, 3]]
    assert xp.full(2, True).dtype == xp.bool and xp.arange(3).dtype == xp.int64
    assert xp.result_type(xp.int8, 1, xp.ones(1, dtype=xp.uint8)) == xp.int16


def test_a_floored_quotient_with_an_infinity_is_the_standards():
    assert (xp.asarray([xp.inf, 1, -1e-30]) // xp.asarray([2, -xp.inf, 1e30])).tolist() == [xp.inf, 0, -1]


def test_writes_reach_views(device):
    x = xp.arange(6, device=device)
    view, before = x[::2], x + 0
    x[0], x[1] = x[1], x[0]
    view *= 10
    x[x == 3] = -1
    x[[5]] = np.array([7])
    assert x.tolist() == [10, 0, 20, -1, 40, 7] and before.tolist() == list(range(6))


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (lambda: xp.ones(2) + xp.ones(3), ValueError, r"\[2\].*\[3\]"),
        (lambda: xp.ones(2)[2], IndexError, "2"),
        (lambda: xp.ones(2)[0.5], IndexError, "float"),
        (lambda: np.asarray(xp.take(xp.ones(2), xp.asarray([5]))), IndexError, "5"),
        (lambda: np.from_dlpack(xp.take(xp.ones(2), xp.asarray([5])), device="cpu"), IndexError, "5"),
        (lambda: operator.iadd(xp.arange(2), 0.5), TypeError, "in place"),
        (lambda: operator.iadd(xp.ones(2), xp.ones((1, 2))), ValueError, "shape"),
        (lambda: bool(xp.ones(2)), ValueError, "2"),
        (lambda: xp.asarray(["a"]), TypeError, "U1"),
        (lambda: xp.asarray([1], copy=False), ValueError, "copy"),
        (lambda: xp.ones(2, device="abacus"), ValueError, "abacus"),
        (lambda: xp.fft.fft(xp.ones(2), norm="none"), ValueError, "ortho"),
        (lambda: xp.linalg.inv(xp.zeros((2, 2))).tolist(), xp.linalg.LinAlgError, "singular"),
        (lambda: xp.ones(1 << 20, device="cpu,memory=1000").eval(), MemoryError, "bytes"),
    ],
)
def test_an_error_is_of_pythons_kind_and_of_wefts(action, kind, words):
    with pytest.raises(kind, match=words) as caught:
        action()
    assert isinstance(caught.value, xp.errors.Error)


def test_an_integer_of_many_bits_is_refused_beside_integers():
    with pytest.raises(OverflowError):
        xp.arange(2) + 2**64


def test_arrays_print_and_iterate():
    x = xp.reshape(xp.arange(4, device="cpu"), (2, 2))
    assert repr(x) == "Array([[0 1]\n       [2 3]], dtype=int64, device='cpu')"
    assert [row.tolist() for row in x] == [[0, 1], [2, 3]] and 3 in x and 4 not in x
    assert f"{xp.asarray(0.25):.1e}" == "2.5e-01"


def test_pickles_and_copies_keep_type_and_device(device):
    x = xp.astype(xp.arange(6, device=device), xp.bfloat16)[::2]
    for other in pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x):
        assert (other.tolist(), other.dtype, other.device) == ([0, 2, 4], xp.bfloat16, device)
        other[0] = 1
    assert x[0] == 0


@pytest.mark.parametrize("k", [2**70, -(2**70)])
def test_a_diagonal_far_outside_a_matrix_is_empty(k):
    assert xp.eye(2, k=k).tolist() == [[0, 0], [0, 0]]
