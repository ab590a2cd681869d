"""Threads, processes, signals and the interpreter's end. Each runs in a process of its own, which must not hang."""

import importlib.util
import inspect
import pickle
import subprocess
import sys
import textwrap

import pytest

import weft as xp

needs_tiles = pytest.mark.skipif(not importlib.util.find_spec("weft._tiles"), reason="Weft was built without StarPU")


@pytest.fixture
def output_of(tmp_path):
    def run(code):
        program = tmp_path / "program.py"
        program.write_text(
            "import os, signal, threading, time\nimport numpy as np\nimport weft as xp\n" + textwrap.dedent(code)
        )
        done = subprocess.run([sys.executable, program], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.mark.parametrize(
    "endless",
    [
        "xp.ode.solve(lambda u, p, t: [xp.sin(u[0])], xp.ones((10**7, 1)), (0, 1), max_dt=1e-4)",
        "xp.ode.integrate(lambda u, t: xp.sin(u), xp.ones(100), (0, 1), max_dt=1e-9, max_steps=10**9)",
    ],
)
def test_ctrl_c_stops_a_solver(endless, output_of):
    code = f"""
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {endless}.u.tolist()
        except KeyboardInterrupt:
            print(xp.sum(xp.ones(3)))
    """
    assert float(output_of(code)) == 3


@needs_tiles
def test_ctrl_c_stops_a_wait_for_tasks_and_exit_waits_for_the_rest(output_of):
    code = """
        from weft import tiles
        runtime = tiles.Runtime(["cpu"])
        def slow(x):
            time.sleep(1)
            return x
        last = tiles.spawn(lambda: xp.ones(1))
        for _ in range(500):
            last = tiles.spawn(slow, last)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            last.fetch()
        except KeyboardInterrupt:
            tiles.spawn(lambda: (time.sleep(0.2), print("ran"), xp.ones(1))[-1])
    """
    assert output_of(code) == "ran"


def test_threads_share_numpys_memory_and_compiled_functions(output_of):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import sys
        sys.setswitchinterval(1e-5)
        slope = xp.compile(xp.grad(lambda x: xp.sum(x * x)))
        def work(seed):
            total = 0
            for _ in range(200):
                x = xp.asarray(np.full((64, 64), float(seed)), device="cpu")
                total += float(xp.sum(slope(x) @ xp.asarray(np.eye(64), device="cpu") + 1))
            return total
        print(list(ThreadPoolExecutor(4).map(work, range(4))) == [200 * 4096 * (2 * seed + 1) for seed in range(4)])
    """
    assert output_of(code) == "True"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_arrays_go_to_other_processes_and_back(method, output_of):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            x = xp.ones(10**6, device="cpu")
            float(xp.sum(x))  # which starts the threads
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(*map(int, pool.map(xp.sum, [x, 2 * x])))
    """
    assert output_of(code) == "1000000 2000000"


def test_python_may_end_while_work_is_under_way(device, output_of):
    code = f"""
        x = xp.ones((300, 300), device="{device}")
        def work():
            while True:
                float(xp.sum(xp.grad(lambda y: xp.sum(y @ y))(x)))
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)
        queued = [(x @ x).eval() for _ in range(20)]
        print("done")
    """
    assert output_of(code) == "done"


def test_compiled_functions_have_signatures_and_pickle():
    parameters = inspect.signature(xp.sum).parameters
    assert [each.kind.name for each in parameters.values()] == ["POSITIONAL_ONLY"] + 3 * ["KEYWORD_ONLY"]
    assert parameters["keepdims"].default is False
    for module in xp, xp.linalg, xp.fft, xp.nn, xp.kernels:
        for name, each in vars(module).items():
            if callable(each) and not isinstance(each, type) and name[0] != "_":
                assert inspect.signature(each) and each.__doc__
    assert pickle.loads(pickle.dumps(xp.nn.relu)) is xp.nn.relu
