"""Transformations over containers, and differential equations, against closed forms."""

import dataclasses
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as xp


@dataclasses.dataclass(frozen=True)
class Line:
    slope: xp.Array
    offset: xp.Array
    name: str = "line"


def test_a_gradient_has_the_form_of_its_argument(device):
    x = xp.asarray([1.0, 2.0], device=device)

    def loss(p, scale):
        y = p["line"].slope * x + p["line"].offset
        return scale * xp.sum(y**2), {"y": y}

    parameters = {"line": Line(x[0], x[1]), "unused": [x]}
    (value, rest), gradient = xp.value_and_grad(loss, has_aux=True)(parameters, 0.5)
    assert (float(value), rest["y"].tolist()) == (12.5, [3, 4])
    assert (gradient["line"].slope, gradient["line"].offset, gradient["line"].name) == (11, 7, "line")
    assert gradient["unused"][0].tolist() == [0, 0]


def test_transformations_nest(device):
    x = xp.linspace(0, 1, 5, device=device)
    second = xp.compile(xp.vmap(xp.grad(xp.grad(xp.checkpoint(xp.sin)))))
    assert_allclose(second(x), -np.sin(np.asarray(x)), atol=1e-6)
    value, slope = xp.jvp(lambda a, b: {"c": a * b}, (x, x + 1), (xp.ones_like(x), xp.zeros_like(x)))
    assert_allclose(slope["c"], x + 1)
    rows = xp.vmap(lambda a, b: xp.asarray([a, b[0], 2]), in_axes=(0, None))(x, x + 1)
    assert rows[1].tolist() == [0.25, 1, 2]


def test_a_cotangent_goes_by_its_keys():
    _, pullback = xp.vjp(lambda x: {"a": 2 * x, "b": 3 * x}, xp.ones(()))
    assert pullback({"b": xp.ones(()), "a": xp.zeros(())})[0] == 3
    with pytest.raises(TypeError, match="cotangent"):
        pullback({"a": xp.ones(())})


def test_compile_records_again_for_other_constants_and_shapes():
    calls = []

    @xp.compile
    def scaled(x, factor):
        calls.append(factor)
        return [x * factor] * x.size

    x = xp.ones(1, dtype=xp.int32)
    results = [scaled(x, factor)[0] for factor in (1, 1, 1.0, 0.0, -0.0)]
    assert [each.dtype for each in results[1:3]] == [xp.int32, xp.float32] and xp.signbit(results[4])
    assert len(calls) == 4
    assert len(scaled(xp.ones(2), 1)) == 2 and len(scaled(x, 1)) == 1


def test_scan_and_a_derivative_of_ones_own(device):
    xs = xp.asarray([2.0, 3.0, 4.0], device=device)
    twice = xp.custom_vjp(lambda x: x + 0, lambda args, result, cotangent: (2 * cotangent,))

    def product(values):
        last, each = xp.scan(lambda c, x: ({"p": c["p"] * x}, c["p"]), {"p": xp.ones_like(values[0])}, twice(values))
        return last["p"], each

    gradient, each = xp.grad(product, has_aux=True)(xs)
    assert (gradient.tolist(), each.tolist()) == ([24, 16, 12], [1, 2, 6])


@pytest.mark.parametrize(
    ("f", "x", "words"),
    [
        (xp.sum, 2.0, "weft.asarray"),
        (xp.sum, np.ones(2), "weft.asarray"),
        (xp.sin, xp.ones(2), "one number"),
        (lambda x: xp.asarray(np.sin(x).sum()), xp.ones(2), "NumPy"),
        (lambda x: xp.sum(xp.linspace(0, x, 3)), xp.ones(()), "linspace"),
        (lambda x: xp.sum(xp.arange(x, 4)), xp.ones(()), "arange"),
        (lambda x: xp.sum(xp.ode.integrate(lambda u, t: -u, [1.0], (0, x)).u), xp.ones(()), "span"),
    ],
)
def test_a_gradient_is_never_silently_lost(f, x, words):
    with pytest.raises(xp.errors.Error, match=words):
        xp.grad(f)(x)


def test_pythons_own_errors_pass_through():
    with pytest.raises(ZeroDivisionError):
        xp.compile(xp.grad(lambda x: 1 / 0))(xp.ones(()))
    assert xp.grad(xp.square)(xp.ones(())) == 2


def test_an_ensemble_has_derivatives(device):
    def total(rates):
        solution = xp.ode.solve(lambda u, p, t: [-p[0] * u[0]], xp.ones_like(rates), (0, 1), rates, reltol=1e-6)
        return xp.sum(solution.u), solution

    gradient, solution = xp.grad(total, has_aux=True)(xp.asarray([[1.0], [2.0]], device=device))
    assert_allclose(solution.u_final, np.exp([[-1], [-2]]), rtol=1e-4)
    assert_allclose(gradient, -np.exp([[-1], [-2]]), rtol=1e-4)


def test_an_event_ends_a_fall():
    seen = []
    fall = xp.ode.solve(
        lambda u, p, t: (u[1], np.float64(-10) + 0 * xp.sin(t)),
        np.array([5.0, 0.0]),
        (0, 9),
        events=[xp.ode.Event(lambda u, p, t: u[0], terminate=True)],
        progress=lambda done, total: seen.append((done, total)),
    )
    assert fall.status == xp.ode.Status.terminated and seen == [(1, 1)]
    assert_allclose(fall.t_final, 1)


@pytest.mark.parametrize("f", [lambda u, p, t: [1 if u[0] > 0 else 0], lambda u, p, t: [math.sin(u[0])]])
def test_a_traced_number_is_not_taken_for_a_known_one(f):
    with pytest.raises(TypeError, match="traced"):
        xp.ode.solve(f, [1.0], (0, 1))


def test_one_large_system():
    u0 = xp.linspace(1, 2, 50, dtype=xp.float64)
    solution = xp.ode.integrate(lambda u, t: -t * u, u0, (0, 2), saveat=[1, 2], reltol=1e-9, abstol=1e-12)
    assert_allclose(solution.u, np.outer(np.exp([-0.5, -2]), u0), rtol=1e-7)
