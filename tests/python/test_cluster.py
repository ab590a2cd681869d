"""Pencil and tiled arrays, against NumPy. These run alone, and on several ranks."""

import importlib.util
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft as xp

if not importlib.util.find_spec("weft._pencil"):
    pytest.skip("Weft was built without MPI", allow_module_level=True)
WORLD = pytest.importorskip("mpi4py.MPI").COMM_WORLD
pencil = importlib.import_module("weft.pencil")


def numbers(*shape):
    return np.random.default_rng(1).normal(size=shape)


def block(whole, decomposition):
    return xp.asarray(whole[tuple(decomposition.range(axis) for axis in range(whole.ndim))], device="cpu", copy=True)


@pytest.fixture
def shared_folder(tmp_path):
    yield WORLD.bcast(tmp_path)
    WORLD.barrier()


def test_a_distributed_transform_is_numpys():
    whole = numbers(6, 5, 8)
    plan = pencil.Plan(WORLD, whole.shape, ["fft", "fft", "rfft"], xp.float64, device="cpu")
    spectrum = plan.forward(block(whole, plan.input_decomposition))
    assert_allclose(spectrum.gather(), np.fft.rfftn(whole), atol=1e-12)
    back, _ = plan.allocate()
    plan.inverse(spectrum, back)
    assert_allclose(back.gather(), whole, atol=1e-14)
    assert (back.gather(0) is None) == (WORLD.rank != 0)


def test_halos_sums_gradients_and_files(shared_folder):
    whole = numbers(7, 4)
    rows = pencil.Decomposition(WORLD, whole.shape, 0)
    x = pencil.PencilArray(rows, block(whole, rows))
    mine = rows.range(0)
    assert_array_equal(pencil.with_halo(x, (1, 0)), np.pad(whole, ((1, 1), (0, 0)), "wrap")[mine.start : mine.stop + 2])

    def loss(p):
        return pencil.sum(pencil.PencilArray(rows, p["scale"] * x.local))

    scale = xp.asarray(2.0, dtype=xp.float64, device="cpu")
    value, gradient = pencil.value_and_grad(WORLD, loss, {"scale": scale}, shared=["scale"])
    assert_allclose([float(value), float(gradient["scale"])], [2 * whole.sum(), whole.sum()])
    pencil.save(shared_folder / "x.npy", x)
    assert_array_equal(np.load(shared_folder / "x.npy"), whole)


def test_a_communicator_may_have_some_of_the_ranks():
    half = WORLD.Split(WORLD.rank % 2)
    mean = pencil.mean_over_ranks(half, {"rank": xp.asarray(float(WORLD.rank), device="cpu")})
    assert float(mean["rank"]) == np.mean(range(WORLD.rank % 2, WORLD.size, 2))
    half.Free()
    with pytest.raises(ValueError):
        pencil.Decomposition(half, (4, 4), 0)


@pytest.fixture
def runtime():
    if not importlib.util.find_spec("weft._tiles"):
        pytest.skip("Weft was built without StarPU")
    with importlib.import_module("weft.tiles").Runtime(["cpu"]) as opened:
        yield opened


def test_tiled_algebra_is_numpys(runtime):
    a, b = numbers(9, 9), numbers(9, 2)
    left, right = (xp.tiles.distribute(xp.asarray(each, device="cpu"), (4, 4)) for each in (a, b))
    assert_allclose(xp.tiles.solve(left @ left.T + 1, 2 - right).gather(), np.linalg.solve(a @ a.T + 1, 2 - b))
    assert_allclose(xp.tiles.std(xp.tiles.exp(left)[1:, ::2], axis=0).gather(), np.exp(a)[1:, ::2].std(0))
    steps = xp.tiles.stencil(lambda x: x[2:] - x[:-2], left, (1, 0), boundary="wrap")
    assert_allclose(steps.gather(), np.roll(a, -1, 0) - np.roll(a, 1, 0))
    with pytest.raises(TypeError, match="cannot be compared"):
        assert left == xp.asarray(a)


def test_tiled_arithmetic_has_the_edges_of_an_arrays(runtime):
    floats, whole = (xp.tiles.distribute(xp.asarray(each, device="cpu"), (2,)) for each in ([np.inf, -1, 7], [1, 2, 3]))
    assert_array_equal((floats // 2).gather(), [np.inf, -1, 3])
    assert_array_equal(xp.tiles.floor_divide(floats, np.inf)[1:].gather(), [0, 0])
    assert_array_equal((7 // whole).gather(), [7, 3, 2])
    assert_array_equal((floats * 2**70).gather(), [np.inf, -(2.0**70), 7 * 2.0**70])
    for too_large in (lambda: whole + 2**70, lambda: 2**70 - whole, lambda: xp.tiles.where(whole > 1, whole, 2**70)):
        with pytest.raises(OverflowError):
            too_large()


def test_tasks_run_pythons_code_and_report_its_errors(runtime):
    tiles, reports = xp.tiles, []
    runtime.on_progress(lambda finished, submitted: reports.append(finished))
    parts = [tiles.spawn(lambda i=i: xp.full(2, i)) for i in range(20)]
    total, count = tiles.spawn_many(2, lambda *xs: (sum(xs), xp.asarray(len(xs))), *parts)
    assert (total.fetch().tolist(), count.fetch()) == ([190, 190], 20)

    def divides(x):
        return x * (1 // 0)

    with pytest.raises(tiles.TaskFailed, match='(?s)"divides".*ZeroDivisionError'):
        tiles.spawn(xp.negative, tiles.spawn(divides, total)).fetch()
    with pytest.raises(tiles.TaskFailed, match="gave a str"):
        tiles.spawn(lambda: "text").fetch()
    with pytest.raises(tiles.TaskFailed, match="inside a task"):
        tiles.spawn(lambda: total.fetch()).fetch()
    with pytest.raises(tiles.TaskFailed, match="inside a task"):
        tiles.spawn(runtime.close).fetch()
    runtime.wait()
    assert max(reports) == runtime.progress().finished


def test_cancelling_fails_the_tasks_that_wait(runtime):
    tiles, go = xp.tiles, threading.Event()
    waiting = tiles.spawn(xp.negative, tiles.spawn(lambda: xp.asarray(int(go.wait()))))
    runtime.cancel()
    go.set()
    with pytest.raises(tiles.TaskFailed, match="cancelled"):
        waiting.fetch()
    assert tiles.spawn(lambda: xp.asarray(3)).fetch() == 3
