"""The tiled product, a chain of tasks, and factorisations."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from arrays import N, eager
from harness import CORES, Call, data, peer, zeros


@peer("tiled_gemm", "dask")
def _() -> Call:
    import dask.array as da
    from threadpoolctl import threadpool_limits

    b = da.from_array(data(1, N, N), chunks=1024)
    pool = ThreadPoolExecutor(CORES, initializer=threadpool_limits, initargs=(1,))  # one BLAS thread each
    return lambda: (b @ b.T).compute(scheduler="threads", pool=pool)


@peer("tiled_gemm", "ceiling")
def _() -> Call:
    b = data(1, N, N)
    # With one buffer on both sides NumPy would call syrk, which does half the work.
    return partial(np.matmul, b, b.copy().T, out=zeros(N, N))


@peer("tasks", "dask")
def _() -> Call:
    import dask.threaded

    chain = {f"step {i + 1}": (np.copy, f"step {i}") for i in range(1000)}
    return partial(dask.threaded.get, {"step 0": np.ones(1, np.float32), **chain}, "step 1000")


def positive_definite() -> list[np.ndarray]:
    lower = np.tril(data(1, N, N))
    return [lower + np.tril(lower, -1).T + 128 * np.eye(N, dtype=np.float32)]


for workload in ("cholesky", "tiled_cholesky"):
    eager(workload, positive_definite)(lambda xp, a: xp.linalg.cholesky(a))


def general() -> list[np.ndarray]:
    return [data(1, 1000, 1000).astype(np.float64)]


def shifted() -> list[np.ndarray]:
    return [data(1, N, N) + 128 * np.roll(np.eye(N, dtype=np.float32), 1000, 1), data(2, N, 16)]


eager("eigh", lambda: [a + a.T for a in general()])(lambda xp, a: xp.linalg.eigh(a)[0])
eager("svd", general)(lambda xp, a: xp.linalg.svd(a)[1])
eager("tiled_solve", shifted)(lambda xp, a, b: xp.linalg.solve(a, b))


def through_scipy(workload: str) -> Call:
    """It runs in the environment whose LAPACK is OpenBLAS's. The other's may be MKL's."""
    from scipy import linalg

    if workload == "tiled_solve":
        a, b = map(np.asfortranarray, shifted())
        return lambda: linalg.lapack.sgesv(a, b)[2]
    a = np.asfortranarray(general()[0])
    if workload == "svd":
        return lambda: linalg.svd(a, check_finite=False)[1]
    a = np.asfortranarray(a + a.T)
    return lambda: linalg.eigh(a, driver="evd", check_finite=False)[0]


for workload in ("eigh", "svd", "tiled_solve"):
    peer(workload, "openblas")(partial(through_scipy, workload))
