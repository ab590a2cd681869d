"""Stochastic equations, recorded events, fits and reports of progress, against closed forms."""

import io
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as xp


def test_brownian_motion_with_drift_has_its_mean_and_variance(device):
    start = xp.zeros((20_000, 1), device=device)
    ends = xp.ode.solve_sde(
        lambda u, p, t: [1], lambda u, p, t: [2], start, (0, 1), method="euler_maruyama", dt=0.1
    ).u_final
    assert_allclose([np.mean(np.asarray(ends)), np.std(np.asarray(ends))], [1, 2], atol=0.06)


def test_events_are_recorded_and_tables_are_read():
    speed = xp.ode.Table([0, 10], [0, 20])
    event = xp.ode.Event(lambda u, p, t: u[0] - 4)
    solution = xp.ode.solve(lambda u, p, t: [speed(t)], [0.0], (0, 3), events=[event], record_events=1, save_every=1)
    assert_allclose(solution.event_times, [[2]], rtol=1e-5)
    assert_allclose(solution.u[0, :, 0], [0, 1, 4, 9], rtol=1e-5)


def test_progress_goes_to_tqdm():
    bar = pytest.importorskip("tqdm").tqdm(file=io.StringIO())
    xp.ode.solve(lambda u, p, t: [-u[0]], xp.ones((100, 1)), (0, 1), batch=32, progress=bar)
    assert (bar.n, bar.total) == (100, 100)


def test_both_fits_find_a_rate_of_decay():
    t = xp.linspace(0, 1, 9, dtype=xp.float64)

    def residuals(p):
        return xp.exp(-p["rate"] * t) - 2**-t

    start = {"rate": xp.asarray(2.0, dtype=xp.float64)}
    for result in (
        xp.optimize.levenberg_marquardt(residuals, start),
        xp.optimize.lbfgs(lambda p: xp.sum(residuals(p) ** 2), start),
    ):
        assert_allclose(result.parameters["rate"], math.log(2), rtol=1e-6)
    cancelled = xp.optimize.levenberg_marquardt(residuals, start, progress=lambda done, total: False)
    assert (cancelled.status, cancelled.iterations) == (xp.optimize.Status.cancelled, 1)
