"""Cases for growth.py: deciding from tables, assessing a decision, and the report."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
from growth import Case
from growth_learning import history

import leopt
from leopt.examples import wyndor


def shop(targets):
    """Newsvendors who share a budget."""
    order = cp.Variable(targets, nonneg=True)
    demand = cp.Parameter(targets, nonneg=True)
    budget = cp.Parameter(nonneg=True, name="budget", value=50.0 * targets)
    profit = 3 * cp.sum(cp.minimum(order, demand)) - cp.sum(order)
    return leopt.from_cvxpy(cp.Problem(cp.Maximize(profit), [cp.sum(order) <= budget]), order, demand)


def planning(method, **options):
    def prepare(decisions, rows=200, features=5, targets=3):
        X, Y = history(rows + decisions, features, targets)
        planner = leopt.Prescriber(shop(targets), leopt.Residuals(), **options)
        later = (X[rows:], Y[rows:]) if method == "evaluate" else (X[rows:],)
        return lambda: getattr(planner.fit(X[:rows], Y[:rows]), method)(*later)

    return prepare


def explaining(rows, features, targets):
    X, Y = history(rows + 1, features, targets)
    return partial(
        leopt.Prescriber(shop(targets), leopt.Residuals()).fit(X[:rows], Y[:rows]).explain, X[rows:]
    )


def long_table(dates, stores):
    X, Y = history(dates * stores, 3, 1)
    X["date"], X["store"] = np.divmod(np.arange(len(X)), stores)
    planner = leopt.Prescriber(shop(stores), leopt.Residuals(), time="date", keys="store")
    return lambda: planner.fit(X, Y.to_numpy()).decide(X[-stores:], layout="long")


def controlled(rows, features):
    X, Y = history(rows, 2 + features, 1)
    X = X.abs().rename(columns=dict(zip(X, wyndor.CONTROLS, strict=False))) * 20
    planner = leopt.Prescriber(wyndor.problem, leopt.Residuals(), wyndor.CONTROLS)
    return lambda: planner.fit(X, Y.to_numpy() / 3).decide(X[:5])


def comparing(rows=200, held_out=20, features=5, targets=3, candidates=2):
    X, Y = history(rows + held_out, features, targets)
    entrants = [[leopt.Residuals, leopt.Empirical][number % 2]() for number in range(candidates)]
    fold = np.arange(rows), np.arange(rows, rows + held_out)
    return partial(leopt.compare, shop(targets), entrants, X, Y, cv=[fold])


def cross_validating(rows):
    return partial(leopt.compare, shop(3), [leopt.Residuals(), leopt.Empirical()], *history(rows, 5, 3))


def reporting(**sizes):
    return comparing(**sizes)().to_html


def backtesting(rows=200, periods=10):
    planner = leopt.Prescriber(shop(3), leopt.Residuals())
    return partial(leopt.backtest, planner, *history(rows + periods, 5, 3), start=rows, refit=None)


def splitting(rows):
    table = pd.DataFrame({"day": np.arange(rows) // 10})
    return lambda: list(leopt.DateSplit(time="day").split(table))


def reducing(scenarios, targets, kept):
    return partial(leopt.reduce_scenarios, history(scenarios, 5, targets)[1], kept)


def assessing(call):
    def prepare(scenarios=256, targets=3):
        problem = shop(targets)
        normal = leopt.Normal(np.full(targets, 50.0), 5)
        solution = leopt.solve(problem, normal.sample(200, rng=0))
        return partial(call, problem, solution, normal, scenarios)

    return prepare


CALLS = {
    "`gap_bound`": lambda problem, found, normal, n: leopt.gap_bound(problem, found, normal, 5, n, seed=1),
    "`gap_bounds`": lambda problem, found, normal, n: leopt.gap_bounds(problem, [found] * 5, normal, 5, n),
    "`verify`": lambda problem, found, normal, n: leopt.verify(problem, found, normal, 50 * n),
    "`value_of_information`": lambda problem, _, normal, n: leopt.value_of_information(problem, normal, n),
    "`frontier`": lambda problem, _, normal, n: leopt.frontier(problem, normal.sample(n, rng=0), points=3),
    "`replicate`": lambda problem, _, normal, n: leopt.replicate(
        problem, normal, 3, "lshaped", sample_size=n, sampling="independent", seed=0
    ),
}
TABLE = {"rows": 200, "features": 5, "targets": 3}
SAMPLE = {"scenarios": 256, "targets": 3}
CASES = [
    Case("`Prescriber.decide`", planning("decide"), TABLE | {"decisions": 20}),
    Case(
        "`Prescriber.decide`, reduced", planning("decide", max_scenarios=50), {"rows": 200, "decisions": 20}
    ),
    Case("`Prescriber.decide`, long table", long_table, {"dates": 100, "stores": 5}),
    Case("`Prescriber.decide`, controls", controlled, {"rows": 200, "features": 5}),
    Case("`Prescriber.evaluate`", planning("evaluate"), {"rows": 200, "decisions": 20}),
    Case("`Prescriber.outlook`", planning("outlook"), {"rows": 200, "decisions": 1}),
    Case("`Prescriber.explain`", explaining, TABLE),
    Case("`compare`", comparing, TABLE | {"held_out": 20, "candidates": 2}),
    Case("`compare`, 5 folds", cross_validating, {"rows": 200}),
    Case("`Study.to_html`", reporting, {"held_out": 100}),
    Case("`backtest`", backtesting, {"rows": 200, "periods": 10}),
    Case("`Backtest.to_html`", lambda periods: backtesting(periods=periods)().to_html, {"periods": 50}),
    Case("`DateSplit`", splitting, {"rows": 10_000}),
    Case("`reduce_scenarios`", reducing, {"scenarios": 2000, "targets": 5, "kept": 50}),
    Case(
        "`certify`",
        assessing(lambda problem, _, normal, n: leopt.certify(problem, normal, seed=0)),
        {"targets": 3},
    ),
    *(Case(name, assessing(call), SAMPLE) for name, call in CALLS.items()),
]
