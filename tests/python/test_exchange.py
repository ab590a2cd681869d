"""Memory that is shared with NumPy, and life in a process."""

import gc
import hashlib
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weft as xp


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_numpy_writes_are_seen_by_later_operations_alone(export):
    x = xp.zeros((2, 3), device="cpu")
    earlier = x + 1
    shared = export(x.T)
    between = x + 2
    shared[2, 0] = 5
    assert (earlier[0, 2], between[0, 2], x[0, 2]) == (1, 2, 5)


def test_memory_is_shared_until_the_last_array_is_gone():
    host = np.zeros(4)
    alive = weakref.ref(host)
    x, own = xp.asarray(host, device="cpu"), xp.asarray(host, device="cpu", copy=True)
    x[1] = 3
    assert host[1] == 3 and own[1] == 0
    x.__dlpack__()  # which nobody takes
    del host
    assert alive() is not None
    del x
    gc.collect()
    assert alive() is None


def test_odd_layouts_come_in_whole():
    record = np.array([(1, 2.5), (3, 4.5)], dtype=[("a", "u1"), ("b", "f8")])
    for host in record["b"], np.broadcast_to(np.arange(2), (3, 2)), np.arange(6)[::-2], np.zeros((0, 2)):
        assert xp.asarray(host).tolist() == host.tolist()


def test_a_buffer_says_what_it_is():
    x = xp.arange(4, dtype=xp.int32, device="cpu")
    assert hashlib.md5(x).digest() == hashlib.md5(np.arange(4, dtype="i4")).digest()
    assert not np.asarray(xp.broadcast_to(x, (2, 4))).flags.writeable
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.md5(x[::2])


def test_another_device_exports_a_copy(device):
    x = xp.arange(3, device=device)
    host = np.from_dlpack(x, device="cpu", copy=True)
    host[0] = 9
    assert host.tolist() == [9, 1, 2] and x[0] == 0


def test_threads_share_a_compiled_function(device):
    step = xp.compile(lambda x: xp.sum(x * x))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: int(step(xp.full(100, i, device=device))), range(40))
    assert list(results) == [100 * i * i for i in range(40)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_exchange_arrays(method):
    program = f"""
import multiprocessing, operator, weft
x = weft.ones((300, 300), device="cpu")
assert (x @ x)[0, 0] == 300
with multiprocessing.get_context("{method}").Pool(2) as pool:
    assert [int(y[0, 0]) for y in pool.starmap(operator.matmul, [(x, x), (x, 2 * x)])] == [300, 600]
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_the_interpreter_leaves_with_work_queued(device):
    program = f"""
import numpy, weft
step = weft.compile(lambda x: x @ x)
kept = [step(weft.asarray(numpy.ones((300, 300)), device="{device}")), memoryview(weft.ones(3, device="cpu"))]
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
