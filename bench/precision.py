"""Draws work-precision diagrams: weft/precision | python3 precision.py >precision.svg"""

import math
import sys
from collections import defaultdict

Curves = dict[str, list[tuple[float, float]]]

COLOURS = "#1f5fa8 #5aa7e0 #0b2a52 #c8552d #e3a020 #8c2d12 #5fb35f #1d6b35 #8e5bb5".split()
WIDTH, HEIGHT, MARGIN, COLUMNS = 240, 190, 55, 3
# The powers of ten on the axes.
ERRORS, SECONDS = range(-14, 1, 2), range(-7, -2)


def diagram(title: str, curves: Curves, colours: dict[str, str]) -> list[str]:
    def x(power: float) -> float:
        return round(WIDTH * (max(power, ERRORS[0]) - ERRORS[0]) / (ERRORS[-1] - ERRORS[0]), 1)

    def y(power: float) -> float:
        return round(HEIGHT * (SECONDS[-1] - power) / (SECONDS[-1] - SECONDS[0]), 1)

    parts = [f'<text x="{WIDTH / 2}" y="-8" font-weight="bold">{title}</text>']
    for power in ERRORS:
        parts.append(
            f'<path d="M{x(power)} 0v{HEIGHT}" stroke="#ddd"/><text x="{x(power)}" y="{HEIGHT + 14}">1e{power}</text>'
        )
    for power in SECONDS:
        parts.append(
            f'<path d="M0 {y(power)}h{WIDTH}" stroke="#ddd"/><text x="-16" y="{y(power) + 4}">1e{power}</text>'
        )
    for method, points in curves.items():
        line = " ".join(f"{x(math.log10(error or 1e-300))},{y(math.log10(seconds))}" for error, seconds in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colours[method]}" stroke-width="1.5"/>')
    return parts


def main() -> None:
    problems: dict[str, Curves] = defaultdict(lambda: defaultdict(list))
    for problem, method, error, seconds in (line.split("\t") for line in sys.stdin):
        problems[problem][method].append((float(error), float(seconds)))
    colours = dict(zip(dict.fromkeys(method for curves in problems.values() for method in curves), COLOURS))
    panels = [diagram(title, curves, colours) for title, curves in problems.items()]
    legend = ["Seconds for a trajectory (up) against", "the largest error of 98 saves (across)", *colours]
    panels.append(
        [
            f'<text x="{WIDTH / 2}" y="{16 * i + 10}" fill="{colours.get(text, "black")}">{text}</text>'
            for i, text in enumerate(legend)
        ]
    )
    size = f'width="{COLUMNS * (WIDTH + MARGIN) + 20}" height="{math.ceil(len(panels) / COLUMNS) * (HEIGHT + MARGIN)}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="10" text-anchor="middle">'
    )
    print('<rect width="100%" height="100%" fill="white"/>')
    for i, parts in enumerate(panels):
        left, top = MARGIN + i % COLUMNS * (WIDTH + MARGIN), 25 + i // COLUMNS * (HEIGHT + MARGIN)
        print(f'<g transform="translate({left} {top})">', *parts, "</g>", sep="\n")
    print("</svg>")


if __name__ == "__main__":
    main()
