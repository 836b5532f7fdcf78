from itertools import product

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt import PointForecast, Prescriber
from leopt.prescribe.controls.hull import Hull

rng = np.random.default_rng(0)
CLOUD = rng.normal(size=(40, 7))
POINTS = {
    "one control": CLOUD[:, :1],
    "two": CLOUD[:, :2],
    "three": CLOUD[:, :3],
    "too many facets": CLOUD[:, :5],
    "too many dimensions": CLOUD,
    "a grid with repeats": np.array(list(product([0.0, 1, 2], repeat=3)) * 2),
    "unlike units": CLOUD[:, :2] * [1e4, 0.1] + [1e5, 3],
    "a line": CLOUD[:, :1] * [1, -2] + 0.1,
    "a plane": np.c_[CLOUD[:, :2], 1 - CLOUD[:, :2].sum(axis=1)],
    "nearly a line": CLOUD[:, :1] * [1, -2] + 1e-9 * CLOUD[:, 1:3],
    "a constant control": np.c_[CLOUD[:, 0], np.full(40, 0.1)],
    "one point": np.full((5, 2), 0.1),
    "fewer rows than controls": CLOUD[:3, :4],
}


@pytest.mark.parametrize("name", POINTS)
def test_a_linear_gain_is_greatest_at_the_best_row_of_history(name):
    points = POINTS[name]
    m = points.shape[1]
    u, gain = cp.Variable(m, name="u"), cp.Parameter(name="gain")
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(gain), [u <= 1e6]), first_stage=[u], uncertain=[gain])
    for direction in np.random.default_rng(1).normal(size=(3, m)):
        gains = points @ direction
        planner = Prescriber(problem, PointForecast(), {j: f"u[{j}]" for j in range(m)}).fit(points, gains)
        plan = planner.decide()
        np.testing.assert_allclose(plan.iloc[0], points[gains.argmax()], rtol=1e-6, atol=1e-5)
        assert plan.attrs["hull_binds"] == [True]
    assert planner.score(points[:2], gains[:2]) == pytest.approx(gains.max(), rel=1e-6)


@pytest.mark.parametrize("name", ["one control", "two", "too many facets", "too many dimensions"])
def test_only_the_boundary_touches(name):
    points = POINTS[name]
    hull, corner = Hull(points), points[points[:, 0].argmax()]
    assert hull.touches(corner)
    assert not hull.touches(0.999 * corner + 0.001 * points.mean(axis=0))
    assert not hull.touches(points.mean(axis=0))
