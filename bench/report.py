"""Turns what `run` printed into the table and the chart of docs/performance.md."""

import argparse
import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

# The least that a workload must move or compute, in the unit of the limit that binds it.
WORK = {
    "triad": ("bytes", 12 * 2**25),
    "chain": ("bytes", 16 * 2**22),
    "transpose_add": ("bytes", 12 * 4096**2),
    "sum_rows": ("bytes", 4 * 4096**2),
    "sum_cols": ("bytes", 4 * 4096**2),
    "softmax": ("bytes", 8 * 4096 * 1024),
    "stencil": ("bytes", 8 * 4096**2),
    "sort": ("bytes", 8 * 2**22),
    "cumsum": ("bytes", 8 * 2**24),
    "gemm": ("f32", 2 * 2048**3),
    "gemm_f64": ("f64", 2 * 2048**3),
    "tiled_gemm": ("f32", 2 * 4096**3),
    "tiled_solve": ("f32", 2 * 4096**3 // 3),
    "rnn_small": ("f32", 2 * 10 * 10 * 10 * 20),
    "lstm": ("f32", 2 * 100 * 64 * 1024 * (128 + 256)),
    "lstm_stream": ("f32", 2 * 1000 * 512 * (64 + 128)),
    "lstm_train": ("f32", 2 * 100 * 64 * 1024 * (2 * 128 + 3 * 256)),
    "resnet18": ("f32", 2 * 1814073344),
    "attention": ("f32", 2 * 7 * 8 * 2048 * 2049 // 2 * 64),
    "gpt2_token": ("bytes", 4 * 123653376),
    "lorenz_fixed": ("f32", 65536 * 1000 * (6 * 8 + 21 * 3 * 2)),
    "fft3d": ("f64", 5 * 256**3 * 24),
}
# The workloads that are whole programs, for the README's chart.
PROGRAMS = """lstm lstm_stream lstm_train mlp_step lenet_step decoder resnet18 gpt2_token lorenz_fixed lorenz_adaptive
robertson neural_ode population_fit gray_scott brusselator tiled_gemm tiled_solve fft3d""".split()
LIMITS = {"bytes": "of bandwidth", "f32": "of f32 peak", "f64": "of f64 peak"}


class Row(NamedTuple):
    workload: str
    seconds: float
    peer: str
    peer_seconds: float
    goal: float | None

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def read_run(path: Path) -> tuple[dict[str, Row], dict[str, float]]:
    """A row for each workload that Weft took part in, and the machine's limits."""
    lines = (Path(__file__).parent / "targets.tsv").read_text().splitlines()[1:]
    targets = {name: (against, float(goal)) for name, against, _, goal in map(str.split, lines)}
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for workload, peer, seconds in map(str.split, path.read_text().splitlines()):
        times[workload][peer] = float(seconds)
    rows = {}
    for workload, peers in times.items():
        if (mine := peers.pop("weft", None)) and peers:
            against, goal = targets.get(workload, ("fastest", None))
            peer = against if against in peers else min(peers, key=peers.__getitem__)
            rows[workload] = Row(workload, mine, peer, peers[peer], goal)
    return rows, times["limits"]


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def table(rows: list[Row], limits: dict[str, float]) -> str:
    lines = ["| Workload | Weft | Peer | Its time | Ratio | Goal | Weft's share |", "|---" * 7 + "|"]
    for row in rows:
        limit, amount = WORK.get(row.workload, ("", 0))
        share = f"{amount / row.seconds / limits[limit]:.0%} {LIMITS[limit]}" if limit in limits else ""
        ratio = f"**{row.ratio:.2f}**" if row.ratio < 1 else f"{row.ratio:.2f}"
        cells = f"`{row.workload}`", duration(row.seconds), row.peer, duration(row.peer_seconds), ratio
        lines.append(f"| {' | '.join(cells)} | {row.goal or ''} | {share} |")
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """A bar from 1 to each ratio on a logarithmic axis, and a tick at the goal."""
    low = min(-1, math.floor(math.log2(min(row.ratio for row in rows))))
    high = math.ceil(math.log2(max(2, *(max(row.ratio, row.goal or 1) for row in rows))))
    width, left, top, step = 720, 130, 52, 20
    bottom = top + step * len(rows)

    def x(ratio: float) -> float:
        return round(left + (math.log2(ratio) - low) / (high - low) * (width - left - 60), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="20">The peer\'s time over Weft\'s. Right of 1, Weft is faster. Ticks are goals.</text>',
    ]
    for ratio in (2.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(ratio)} {top - 4}V{bottom}" stroke="{"#333" if ratio == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{top - 10}" text-anchor="middle">{ratio:g}</text>')
    for y, row in zip(range(top, bottom, step), rows):
        colour = "#2a6fb0" if row.ratio >= 1 else "#c8552d"
        label = x(max(row.ratio, row.goal or 1, 1)) + 6
        parts.append(f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{row.workload}</text>')
        parts.append(f'<path d="M{x(1)} {y + 10}H{x(row.ratio)}" stroke="{colour}" stroke-width="12"/>')
        parts += [f'<path d="M{x(row.goal)} {y + 1}v18" stroke="black" stroke-width="2"/>'] if row.goal else []
        parts.append(f'<text x="{label:g}" y="{y + 14}">{row.ratio:.2f}</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="outputs of run; a workload's median ratio counts")
    parser.add_argument("--chart", type=Path, help="the SVG file to write")
    parser.add_argument("--programs", type=Path, help="the same, for the whole programs alone")
    arguments = parser.parse_args()
    measured: dict[str, list[Row]] = defaultdict(list)
    limits: dict[str, float] = {}
    for found, rates in map(read_run, arguments.runs):
        limits |= {name: max(rate, limits.get(name, 0)) for name, rate in rates.items()}
        for workload, row in found.items():
            measured[workload].append(row)
    if not measured:
        parser.error("Weft took part in no workload: set WEFT_PREFIX for run")
    rows = [sorted(each, key=lambda row: row.ratio)[(len(each) - 1) // 2] for each in measured.values()]
    print(table(rows, limits))
    print(*(f"{name}: {rate / 1e9:.3g} G a second" for name, rate in limits.items()), sep="\n")
    if arguments.chart:
        arguments.chart.write_text(chart(rows))
    if arguments.programs:
        arguments.programs.write_text(chart([row for row in rows if row.workload in PROGRAMS]))


if __name__ == "__main__":
    main()
