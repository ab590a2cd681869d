"""Runs the steps of scripts/gpu-check. Each step is a list of items, whose outcomes go to progress.tsv as they end."""

import argparse
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
# The suites of tests that some GPU has run, as docs/devices.md records. They come last.
RUN_BEFORE = """Views Writes Fusion Lifetimes Errors Edges Layouts RandomPrograms Tracing Jvp Kernels Groups Native
Lowered RandomKernels Emulation Atomics Math ComplexNumbers Registers""".split()
PROFILED_WORKLOADS = 5


class Item(NamedTuple):
    name: str
    command: list[str]
    environment: dict[str, str] | None = None


class Checker:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.kit: Path = options.kit.resolve()
        self.reports: Path = options.reports.resolve()
        self.weft = str(self.kit / "bin/weft")
        self.end = time.monotonic() + options.seconds
        self.lock = threading.Lock()
        self.outcomes: dict[tuple[str, ...], str] = {}

        self.reports.mkdir(parents=True, exist_ok=True)
        self.progress = self.reports / "progress.tsv"
        if not options.resume:
            for report in [self.progress, *(self.reports / f"{step}.txt" for step in STEPS)]:
                report.unlink(missing_ok=True)
        self.progress.touch()
        for line in self.progress.read_text().splitlines():
            *key, outcome, _ = line.split("\t")
            self.outcomes[tuple(key)] = outcome

        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [str(self.kit / "lib"), os.getenv("LD_LIBRARY_PATH")]))
        os.environ["WEFT_CACHE_DIR"] = str(self.kit / "kernels")
        os.environ["WEFT_TEST_SOURCES"] = str(ROOT)
        os.environ["WEFT_TEST_PROGRAMS"] = str(self.kit / "bin")
        os.environ["WEFT_PROGRAMS"] = str(self.kit / "bench")

    def gpus(self) -> list[str]:
        """OpenCL may list the same GPUs again, or the CPU, so it counts only when it is the default."""
        listing = subprocess.run([self.weft, "devices"], stdout=subprocess.PIPE, text=True, check=True).stdout
        (self.reports / "devices.txt").write_text(listing)
        found = re.findall(r"^(?:((?:cuda|hip|metal):\d+)|  default device +(opencl:\d+))$", listing, re.MULTILINE)
        specs = self.options.specs or [native or portable for native, portable in found]
        return specs or sys.exit(f"{listing}\nNo GPU was found. The reasons are under 'unavailable' above.")

    def check(self, spec: str) -> Iterator[Item]:
        yield Item("weft check", [self.weft, "check", spec])
        yield Item("weft bench", [self.weft, "bench", spec])

    def tests(self, spec: str) -> Iterator[Item]:
        program = str(self.kit / "bin/weft_tests")
        # At the least effort, many tests are left to the devices that compile quickly.
        settings = {"WEFT_TEST_DEVICES": spec, "WEFT_TEST_EFFORT": "2"}
        listing = subprocess.check_output([program, "--gtest_list_tests"], env=os.environ | settings, text=True)
        for suite in sorted(re.findall(r"^On/(\w+)\.", listing, re.MULTILINE), key=lambda name: name in RUN_BEFORE):
            yield Item(suite, [program, "--gtest_brief=1", f"--gtest_filter=On/{suite}.*"], settings)

    def sanitizer(self, spec: str) -> Iterator[Item]:
        for tool in ("memcheck", "racecheck", "synccheck"):
            wrapper = nvidias_tool(spec, "compute-sanitizer", "--tool", tool, "--error-exitcode", "1")
            yield Item(tool, [*wrapper, self.weft, "check", spec])

    def bench(self, spec: str) -> Iterator[Item]:
        settings = {"WEFT_DEVICE": spec}
        if spec.startswith(("cuda", "hip")):  # PyTorch and CuPy call both cuda
            settings |= {"PEERS_DEVICE": "cuda", "PEERS_PYTHON": os.getenv("PEERS_PYTHON", sys.executable)}
        for line in (ROOT / "bench/targets.tsv").read_text().splitlines()[1:]:
            yield Item(line.split()[0], [str(ROOT / "bench/run"), "--check", line.split()[0]], settings)

    def ratios(self, spec: str) -> dict[str, float]:
        """The best peer's time over Weft's, from what the step `bench` has reported."""
        times: dict[str, dict[str, float]] = defaultdict(dict)
        report = self.reports / "bench.txt"
        for section in report.read_text().split("\n== ") if report.exists() else []:
            if section.startswith(f"{spec} "):
                for workload, peer, seconds in re.findall(r"^(\w+)\t(\w+)\t(\S+)$", section, re.MULTILINE):
                    times[workload][peer] = float(seconds)
        own = {workload: peers.pop("weft") for workload, peers in times.items() if "weft" in peers}
        return {name: min(times[name].values()) / seconds for name, seconds in own.items() if times[name]}

    def profile(self, spec: str) -> Iterator[Item]:
        ratios = self.ratios(spec)
        if not ratios:
            print("There is nothing to profile until the step bench has run.")
        wrapper = nvidias_tool(spec, "ncu", "--set", "full", "--clock-control", "none", "--print-summary", "per-kernel")
        wrapper += ["--launch-count", "40"] if wrapper else []
        settings = {"WEFT_DEVICE": spec, "PEERS_ONLY": "none", "WEFT_WRAPPER": " ".join(wrapper), "WEFT_PROFILE": "1"}
        for workload in sorted(ratios, key=ratios.__getitem__)[:PROFILED_WORKLOADS]:
            yield Item(workload, [str(ROOT / "bench/run"), workload], settings)

    def run_item(self, spec: str, step: str, end: float, item: Item) -> None:
        key, start = (spec, step, item.name), time.monotonic()
        if self.options.only and not re.search(self.options.only, item.name):
            return
        if self.outcomes.get(key) in ("passed", "skipped") or (
            self.outcomes.get(key) == "FAILED" and not self.options.again
        ):
            return
        if start >= end:
            self.outcomes[key] = "left"
            return
        with tempfile.TemporaryFile() as output:
            environment = os.environ | (item.environment or {})
            process = subprocess.Popen(
                item.command, env=environment, stdout=output, stderr=output, start_new_session=True
            )
            try:
                status = process.wait(min(end - start, self.options.item_seconds))
                outcome = {0: "passed", 77: "skipped"}.get(status, "FAILED")
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                outcome = "left" if time.monotonic() >= end else "FAILED"
                output.write(b"\nIt was stopped at its time limit.\n")
            output.seek(0)
            line = "\t".join([*key, outcome, f"{time.monotonic() - start:.1f}"])
            with self.lock, (self.reports / f"{step}.txt").open("ab") as report, self.progress.open("a") as progress:
                report.write(f"\n== {spec} {item.name}: {outcome}\n".encode() + output.read())
                self.outcomes[key] = outcome
                for stream in (progress, sys.stdout):
                    print(line, file=stream, flush=True)

    def run(self) -> int:
        for spec in self.gpus():
            for step, seconds in self.options.steps:
                end = min(self.end, time.monotonic() + seconds)
                # Compiling takes most of the tests' time. All else needs the GPU to itself.
                with ThreadPoolExecutor(min(os.cpu_count() or 1, 16) if step == "tests" else 1) as pool:
                    list(pool.map(partial(self.run_item, spec, step, end), STEPS[step](self, spec)))
            for workload, ratio in self.ratios(spec).items():
                print(f"{spec}\t{workload}\t{ratio:.2f} of the best peer's speed")
        failed = [key for key, outcome in self.outcomes.items() if outcome == "FAILED"]
        for key in failed:
            print("FAILED:", *key)
        if left := list(self.outcomes.values()).count("left"):
            print(f"Time ran out with {left} items left; --resume goes on with them.")
        print(f"The reports are in {self.reports}.")
        return 1 if failed else 3 if left else 0


def nvidias_tool(spec: str, name: str, *options: str) -> list[str]:
    """The words that run a command under the tool. Other devices rehearse the step without it."""
    if spec.startswith("cuda"):
        path = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
        return [path or sys.exit(f"{name} was not found; leave its step out of --steps."), *options]
    print(f"{name} is for CUDA, so {spec} goes without it.")
    return []


STEPS: dict[str, Callable[[Checker, str], Iterator[Item]]] = {
    "check": Checker.check,
    "tests": Checker.tests,
    "sanitizer": Checker.sanitizer,
    "bench": Checker.bench,
    "profile": Checker.profile,
}


def parse_steps(text: str) -> list[tuple[str, float]]:
    steps = [
        (name, float(seconds or math.inf)) for name, _, seconds in (word.partition("=") for word in text.split(","))
    ]
    if unknown := [name for name, _ in steps if name not in STEPS]:
        raise argparse.ArgumentTypeError(f"there is no step {unknown[0]!r}, only {', '.join(STEPS)}")
    return steps


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/gpu-check", epilog="The status is 1 if an item failed, else 3 if any is left."
    )
    parser.add_argument("--kit", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--reports", type=Path, required=True, metavar="FOLDER", help="by default build-gpu/reports")
    every = ",".join(STEPS)
    parser.add_argument("--steps", type=parse_steps, default=every, help=f"of {every}; tests=120 gives one 120 seconds")
    parser.add_argument("--only", metavar="PATTERN", help="just the items whose names match")
    parser.add_argument("--seconds", type=float, default=math.inf, help="for all the steps")
    parser.add_argument("--item-seconds", type=float, default=600, metavar="SECONDS", help="after which an item fails")
    parser.add_argument(
        "--resume", action="store_true", help="keep the reports, and pass over the items that have ended"
    )
    parser.add_argument("--again", action="store_true", help="with --resume, repeat those that failed")
    parser.add_argument("specs", nargs="*", metavar="SPEC", help="by default every GPU")
    return Checker(parser.parse_args()).run()


if __name__ == "__main__":
    sys.exit(main())
