#!/usr/bin/env python3
"""Prints src/passes/math/coefficients.hpp: minimax polynomials and split constants for f32 and f64.

Needs mpmath. Usage: scripts/math_coefficients.py | clang-format --assume-filename=x.hpp > that file
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mpmath import mp

Real = Any  # mpmath's numbers carry no annotations
Function = Callable[[Real], Real]
DIGITS = (24, 53)
GRID = 600


@dataclass(frozen=True)
class Fit:
    """A polynomial P for which `weight * (P - target)` is least from `low` to `high`. Pairs are for f32 and f64."""

    name: str
    meaning: str
    target: Function
    weight: Function
    low: float
    high: tuple[float, float]
    terms: tuple[int, int]


def remez(fit: Fit, high: float, terms: int) -> tuple[list[Real], Real]:
    """The coefficients, lowest power first, and their error, by Remez's exchange over a Chebyshev grid."""
    xs = [fit.low + (high - fit.low) * mp.sin(mp.pi * (i + 0.4) / (2 * GRID)) ** 2 for i in range(GRID)]
    targets, weights = [fit.target(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    nodes = [(2 * i + 1) * GRID // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(60):
        rows = [[xs[i] ** k for k in range(terms)] + [(-1) ** j / weights[i]] for j, i in enumerate(nodes)]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), mp.matrix([targets[i] for i in nodes]))
        errors = [w * (mp.polyval(coefficients[::-1], x) - t) for x, t, w in zip(xs, targets, weights, strict=True)]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return coefficients, max(sizes)
        signs = [error > 0 for error in errors]
        nodes = [max(run, key=sizes.__getitem__) for _, run in groupby(range(GRID), signs.__getitem__)]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)
    raise RuntimeError(f"{fit.name} did not converge")


def odd(name: str, function: Function, high: float, terms: tuple[int, int]) -> Fit:
    """The fit of an odd function with slope 1, to a relative error, for arguments up to `high`."""
    return Fit(
        f"{name}_series",
        f"{name}(x) = x + x^3 P(x^2) for |x| <= {high}",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        (high**2, high**2),
        terms,
    )


def scaled_erfc(t: Real) -> Real:
    """The form of Shepherd and Laframboise, "Chebyshev approximation of (1 + 2x) exp(x^2) erfc x" (1981)."""
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def fits() -> list[Fit]:
    """A fit that only one type uses has no terms for the other."""
    # fmt: off
    return [
        Fit("exp_series", "expm1(x) = x + x^2 P(x) for |x| <= 0.347",
            lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.expm1(x), -0.347, (0.347, 0.347), (5, 11)),
        Fit("log_series", "log1p(x) = x + x^2 P(x) for 1 + x from sqrt(1/2) to sqrt(2)",
            lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / mp.log1p(x), -0.2929, (0.4143, 0.4143), (9, 0)),
        odd("atanh", mp.atanh, 0.1716, (0, 7)),
        Fit("atanh_tail", "atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716",
            lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2, lambda z: z**2,
            0, (0.02945, 0.02945), (3, 8)),
        odd("sin", mp.sin, 0.8, (3, 6)),
        Fit("cos_series", "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.8",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, lambda z: z / mp.cos(mp.sqrt(z)), 0, (0.64, 0.64), (4, 7)),
        odd("asin", mp.asin, 0.5, (5, 12)),
        odd("atan", mp.atan, 1, (8, 20)),
        Fit("cbrt_series", "cbrt(1 + x) = P(x), as a first guess, for 1 + x from sqrt(1/2) to sqrt(2)",
            lambda x: mp.cbrt(1 + x), lambda x: 1 / mp.cbrt(1 + x), -0.2929, (0.4143, 0.4143), (5, 5)),
        Fit("erf_series", "erf(x) = x + x P(x^2) for |x| <= 1",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
            0, (1, 1), (7, 12)),
        Fit("erfc_series", "erfc(1 + x) = exp(P(x)) until erf rounds to 1, to an absolute error",
            lambda x: mp.log(mp.erfc(1 + x)), lambda x: mp.erfc(1 + x) + 1e-15, 0, (3, 5), (7, 18)),
        Fit("erfc_tail", "erfc(x) = exp(-x^2) (1 + P(t)) / (1 + 2 x) for x >= 0.5, where t = (x - 3) / (x + 3)",
            lambda t: scaled_erfc(t) - 1, lambda t: 1 / scaled_erfc(t), -0.715, (0.55, 0.81), (10, 22)),
    ]
    # fmt: on


def rounded(value: Real, digits: int) -> float:
    with mp.workprec(digits):
        return float(+value)


def split(value: Real, widths: list[int]) -> list[float]:
    """Numbers of these many bits whose sum is `value`."""
    parts: list[float] = []
    for width in widths:
        parts.append(rounded(value - mp.fsum(parts), width))
    return parts


def print_table(name: str, comment: str, rows: list[list[float]]) -> None:
    def spelt(value: float) -> str:
        digits, exponent = value.hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}"

    lists = ", ".join("{" + ", ".join(map(spelt, row)) + "}" for row in rows)
    print(f"\n/// {comment}\ninline constexpr Table<{len(rows[0])}, {len(rows[1])}> {name}{{{lists}}};")


def main() -> None:
    mp.prec = 300
    print("// Written by scripts/math_coefficients.py. Polynomials start at their lowest power.\n#pragma once\n")
    print('#include "passes/math/format.hpp"\n\nnamespace weft::passes::math {')
    for fit in fits():
        rows, errors = [], []
        for digits, high, terms in zip(DIGITS, fit.high, fit.terms, strict=True):
            coefficients, error = remez(fit, high, terms) if terms else ([], None)
            rows.append([rounded(each, digits) for each in coefficients])
            errors += [f"2^{float(mp.log(error, 2)):.1f}"] if terms else []
        print_table(fit.name, f"{fit.meaning}. Error {' and '.join(errors)}.", rows)

    short, full = [[16, 24], [42, 53]], [[24, 24], [53, 53]]
    for name, comment, value, widths in [
        ("ln2_parts", "log(2). An exponent times the first part is exact.", mp.log(2), short),
        ("log10_2_parts", "log10(2), likewise.", mp.log10(2), short),
        ("log2_e_parts", "log2(e).", 1 / mp.log(2), full),
        ("log10_e_parts", "log10(e).", 1 / mp.log(10), full),
        ("third_parts", "1 / 3.", mp.mpf(1) / 3, full),
        ("half_pi_parts", "pi / 2.", mp.pi / 2, [[24] * 3, [53] * 3]),
        ("half_pi_short_parts", "pi / 2, for exact products with integers to 2^8 and 2^20.", mp.pi / 2,
         [[16, 16, 16, 24], [33, 33, 33, 53]]),
    ]:  # fmt: skip
        print_table(name, comment, [split(value, each) for each in widths])

    mp.prec = 1400
    words = [int(mp.ldexp(2 / mp.pi, 32 * i)) % 2**32 for i in range(-1, 38)]
    print("\n/// The bits of 2 / pi, after 64 zeros before the point.")
    print(f"inline constexpr std::array<std::uint32_t, {len(words)}> two_over_pi_words{{", end="")
    print(", ".join(f"0x{word:08X}" for word in words) + "};\n\n}  // namespace weft::passes::math")


if __name__ == "__main__":
    main()
