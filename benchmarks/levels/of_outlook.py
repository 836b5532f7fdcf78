"""The two intervals of `Prescriber.outlook`, for the next day's order of a newsvendor."""

from functools import cache, partial

import cvxpy as cp
import numpy as np
from claim import Claim, Trial
from scipy import stats
from simulated_histories import simulate

import leopt

SHORT = 4.0  # the cost of a unit too few; one too many costs 1
RESAMPLES = 10  # the fewest, which is fastest and gives the widest intervals
LEVELS = (np.arange(2000) + 0.5) / 2000
FORECASTERS = {"the default": None, "`Residuals`": leopt.Residuals()}

order = cp.Variable(name="order")
demand = cp.Parameter(name="y0")
mismatch = SHORT * cp.pos(demand - order) + cp.pos(order - demand)
PROBLEM = leopt.from_cvxpy(cp.Problem(cp.Minimize(mismatch)), [order], [demand])


def costs(ordered, demands):
    return np.maximum(SHORT * (demands - ordered), ordered - demands)


def exact_widths(history, ordered, rng):
    """Of the intervals that know the model to be linear with normal errors: the mean's, and the outcome's."""
    design = np.column_stack([history.X, np.ones(len(history.X))])
    past = design[:-1]
    coefficients, squares, rank, _ = np.linalg.lstsq(past, history.Y.iloc[:-1, 0])
    leverage = design[-1] @ np.linalg.solve(past.T @ past, design[-1])
    spreads = np.sqrt(squares / rng.chisquare(len(past) - rank, 4000))
    centres = design[-1] @ coefficients + spreads * np.sqrt(leverage) * rng.standard_normal(4000)
    z = (ordered - centres) / spreads
    means = spreads * (z + (SHORT + 1) * (stats.norm.pdf(z) - z * stats.norm.sf(z)))
    outcomes = costs(ordered, centres + spreads * rng.standard_normal(4000))
    return np.ptp(np.quantile(means, [0.025, 0.975])), np.quantile(outcomes, 0.95)


@cache
def trials(name, kind, seed):
    """That of the expected cost, and that of the day's own."""
    rng = np.random.default_rng(seed)
    history = simulate(kind, rng)
    planner = leopt.Prescriber(PROBLEM, FORECASTERS[name]).fit(history.X[:-1], history.Y[:-1])
    ordered = planner.decide(history.X[-1:]).iloc[0, 0]
    found = planner.outlook(history.X[-1:], resamples=RESAMPLES, seed=int(rng.integers(2**31))).iloc[0]
    outcomes = costs(ordered, history.truth(-1).ppf(LEVELS))
    exact = exact_widths(history, ordered, rng) if kind in ("independent", "short") else (np.nan, np.nan)
    inside = (found["outcome_lower"] <= outcomes) & (outcomes <= found["outcome_upper"])
    return (
        Trial(found["lower"] <= outcomes.mean() <= found["upper"], found["upper"] - found["lower"], exact[0]),
        Trial(inside.mean(), found["outcome_upper"] - found["outcome_lower"], exact[1]),
    )


def trial(name, which, kind, rng):
    return trials(name, kind, int(rng.integers(2**62)))[which]


CLAIMS = [
    Claim(f"`outlook` with {name}: {what}", 0.95, partial(trial, name, which), histories=name)
    for name in FORECASTERS
    for which, what in enumerate(["the expected cost", "the day's cost"])
]
