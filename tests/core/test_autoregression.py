"""An autoregression in the state gives what its whole tree gives without one."""

from dataclasses import replace
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from stores import battery

import leopt
from leopt.core import Affine, Block, Layout
from leopt.core.multistage.autoregression import Autoregression
from leopt.core.multistage.lattice import Lattice
from leopt.core.multistage.process import Layer

PERIODS = 3


def tank():
    """The outcomes reach both sides of a row, a bound, the objective and the next state."""
    buy = cp.Variable(name="buy", bounds=[0, 6])
    sell, spill, extra = (cp.Variable(name=name, nonneg=True) for name in ("sell", "spill", "extra"))
    level = cp.Parameter(name="level", nonneg=True)
    flow = cp.Parameter(2, name="flow")
    left = level + buy + flow[0] + extra - sell - spill
    rows = [left >= 0, left <= 9, sell + 2 * extra <= 30 + flow[1]]
    model = cp.Problem(cp.Maximize(3 * sell - 1.2 * buy - 4 * extra - 0.1 * left + 0.7 * flow[1]), rows)
    period = leopt.from_cvxpy(model, [buy], [flow], state={level: left})
    period = leopt.Multistage(period, periods=PERIODS, known={"level": 2}).period(1)
    second = period.problem.second
    place = np.array([second.variables.find("sell")])
    upper = Affine(
        np.where(np.arange(len(second.upper)) == place, 0.0, second.upper.base),
        place,
        np.array([1]),
        np.ones(1),
    )
    row = second.row_upper.slot[second.row_upper.entry == 1][:1]
    assert np.isinf(second.row_lower.base[row]).all()
    base = np.where(np.arange(len(second.row_lower)) == row, -30.0, second.row_lower.base)
    lower = second.row_lower
    lower = Affine(base, np.r_[lower.slot, row], np.r_[lower.entry, 0], np.r_[lower.coefficient, 9.0])
    period = replace(
        period, problem=replace(period.problem, second=replace(second, upper=upper, row_lower=lower))
    )
    return leopt.Multistage.of_periods([period] * PERIODS, np.array([2.0]), discount=0.9)


def process(rng):
    """It remembers two lags of the first entry, and a level of the second, whose errors multiply."""
    rows = rng.uniform([0.5, 1, 0.5], [3, 6, 1.5], (PERIODS, 3, 3))
    autoregression = Autoregression(
        lattice=Lattice([Layer.single(leopt.Scenarios(own, exact=True)) for own in rows]),
        memory=Layout([Block("flow_lag", (2,)), Block("flow_level")]),
        initial=np.array([2.0, 1.0, 4.0]),
        limits=(np.zeros(3), np.full(3, np.inf)),
        scaled=np.array([1]),
        slopes=rng.uniform(0, 0.3, (PERIODS, 2, 3)),
        older=np.array([0, 0, 2]),
        keep=np.tile([0, 1, 0.6], (PERIODS, 1)),
        source=np.array([0, 0, 1]),
        gain=np.tile([1, 0, 0.4], (PERIODS, 1)),
    )
    paths = []
    for draws in product(*rows):
        last, before, level = autoregression.initial
        paths.append([])
        for (first, second, multiplier), slopes in zip(draws, autoregression.slopes, strict=True):
            flow = [first, second] + slopes @ [last, before, level] * [1, multiplier]
            last, before, level = flow[0], last, 0.6 * level + 0.4 * flow[1]
            paths[-1].append(flow)
    return autoregression, np.array(paths)


@pytest.mark.parametrize("seed", range(4))
def test_it_has_the_optimum_of_its_tree(seed):
    autoregression, paths = process(np.random.default_rng(seed))
    model = tank()
    policy = leopt.solve(model, autoregression, tolerance=1e-8)
    expected = leopt.solve(model, leopt.ScenarioTree(paths), tolerance=1e-8)
    assert policy.status == expected.status == "optimal"
    assert policy.objective == pytest.approx(expected.objective, rel=1e-6)
    assert policy.simulate(paths).mean == pytest.approx(expected.objective, rel=1e-6)


def test_a_price_cannot_follow_the_state():
    with pytest.raises(leopt.ModelError, match="price multiplies a variable"):
        leopt.solve(battery(PERIODS), process(np.random.default_rng(0))[0])
