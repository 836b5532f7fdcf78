"""How often the intervals of `Prescriber.outlook` hold the truth, on generated data with 200 training rows.

    python benchmarks/outlook.py [--runs 50] [SETTING ...]

Each run draws a history and new rows. The model is a newsvendor under normal noise, so a decision's true
expected objective has a closed form.
"""

import argparse
from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
from harness import print_table
from scipy import signal, stats
from sklearn.ensemble import RandomForestRegressor

import leopt

ROWS = 200
NEW_ROWS = 3
NOISE = 10.0
SHORT = 9.0
OVER = 1.0
PRICE = 10.0

order = cp.Variable(name="order", nonneg=True)
spend = cp.Variable(name="spend", bounds=[0, 10])
demand = cp.Parameter(name="demand")
mismatch = SHORT * cp.pos(demand - order) + OVER * cp.pos(order - demand)
COST = leopt.from_cvxpy(cp.Problem(cp.Minimize(mismatch)), [order], [demand])
sales = (PRICE - OVER) * demand - mismatch
PROFIT = leopt.from_cvxpy(cp.Problem(cp.Maximize(sales)), [order], [demand])
# Spending barely pays, so the errors of the fit decide how much is spent.
ADVERTISING = leopt.from_cvxpy(cp.Problem(cp.Maximize(sales - 17 * spend)), [order, spend], [demand])


class Setting(NamedTuple):
    forecaster: Any
    problem: leopt.Problem = COST
    features: int = 3
    is_curved: bool = False
    risk: Any = None
    memory: float = 0.0
    """The correlation of one day's noise, and features, with the next's."""


def forest() -> RandomForestRegressor:
    return RandomForestRegressor(30, min_samples_leaf=5)


SETTINGS = {
    "ols": Setting(leopt.Residuals()),
    "ols-30-features": Setting(leopt.Residuals(), features=30),
    "cvar": Setting(leopt.Residuals(), PROFIT, risk=leopt.CVaR(0.8)),
    "point": Setting(leopt.PointForecast()),
    "controls": Setting(leopt.Residuals(), ADVERTISING),
    "correlated-days": Setting(leopt.Residuals(), PROFIT, memory=0.6),
    "series": Setting(leopt.TimeSeries(order=(1, 0, 0)), PROFIT, features=0, memory=0.6),
    "neighbours-profit": Setting(leopt.LocalWeights(), PROFIT),
    "forest": Setting(leopt.Residuals(forest())),
    "forest-curved": Setting(leopt.Residuals(forest()), PROFIT, is_curved=True),
    "forest-profit": Setting(leopt.Residuals(forest()), PROFIT),
}


def run(setting: Setting, seed: int) -> pd.DataFrame:
    """For each new row: the outlook, the true expected objective, and the share of outcomes inside."""
    rng = np.random.default_rng(seed)
    memory = setting.memory
    count = ROWS + NEW_ROWS
    shocks = rng.standard_normal((100 + count, setting.features + 1))
    draws = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[100:]
    X = pd.DataFrame(draws[:, 1:], pd.date_range("2020-01-01", periods=count) if memory else None)
    X = X.add_prefix("x")
    mean = 100 + X.iloc[:, :3].to_numpy() @ np.array([10.0, 5.0, 2.0])[: setting.features]
    if setting.is_curved:
        mean = 100 + 12 * np.sin(2 * draws[:, 1]) + 8 * (draws[:, 2] > 0)
    controls = {"spend": "spend"} if setting.problem is ADVERTISING else None
    if controls:
        X["spend"] = rng.uniform(0, 10, count)
    Y = pd.Series(mean + NOISE * draws[:, 0] + 2 * X.get("spend", 0), X.index)
    planner = leopt.Prescriber(setting.problem, setting.forecaster, controls, risk=setting.risk)
    planner.fit(X[:ROWS], Y[:ROWS])
    new = X[ROWS:]
    mean = mean[ROWS:]
    noise = NOISE
    if not setting.features:  # a series is judged given its last value
        new = new[:1]
        mean = mean[:1] + memory * NOISE * draws[ROWS - 1, 0]
        noise = NOISE * np.sqrt(1 - memory**2)
    decisions = planner.decide(new)
    outlook = planner.outlook(new, seed=seed)

    spent = np.asarray(decisions.get("spend", np.zeros(len(new))))
    mean = mean + 2 * spent
    ordered = decisions["order"].to_numpy()
    z = (ordered - mean) / noise
    truth = noise * (OVER * z + (SHORT + OVER) * (stats.norm.pdf(z) - z * stats.norm.sf(z)))
    demands = mean + noise * stats.norm.ppf((np.arange(2000)[:, None] + 0.5) / 2000)
    outcomes = np.maximum(SHORT * (demands - ordered), OVER * (ordered - demands))
    if setting.problem.maximize:
        truth = (PRICE - OVER) * mean - truth - 17 * spent
        outcomes = (PRICE - OVER) * demands - outcomes - 17 * spent
    if setting.risk:  # a profit's worst outcomes are its lowest
        truth = np.sort(outcomes, axis=0)[: round(len(outcomes) * (1 - setting.risk.level))].mean(axis=0)
    low, high = outlook[["outcome_lower", "outcome_upper"]].to_numpy().T
    naive = [plain_interval(planner, new[row : row + 1]) for row in range(len(new))]
    return outlook.assign(
        truth=truth,
        inside=((low <= outcomes) & (outcomes <= high)).mean(axis=0),
        naive=[low <= value <= high for (low, high), value in zip(naive, truth, strict=True)],
    )


def plain_interval(planner: leopt.Prescriber, row: pd.DataFrame) -> tuple[float, float]:
    """From the decision's own scenarios, as if they were drawn from the truth."""
    problem, scenarios = planner.program(row)
    return leopt.evaluate(problem, planner.decide(row), scenarios, risk=planner.risk).interval


def summaries(names: list[str], runs: int) -> Iterator[list[str]]:
    for name in names:
        found = pd.concat([run(SETTINGS[name], seed) for seed in range(runs)])
        covered = found["truth"].between(found["lower"], found["upper"]).mean()
        errors = found[["predicted", "expected"]].sub(found["truth"], axis=0)
        yield [
            name,
            *(f"{share:.1%}" for share in (covered, found["naive"].mean(), found["inside"].mean())),
            *(f"{bias:+.2f}" for bias in errors.mean()),
            f"{(found['upper'] - found['lower']).mean() / 2:.1f}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Coverage of Prescriber.outlook.")
    parser.add_argument("settings", nargs="*", metavar="SETTING", help=f"of {', '.join(SETTINGS)}")
    parser.add_argument("--runs", type=int, default=50)
    arguments = parser.parse_args()
    if unknown := set(arguments.settings) - set(SETTINGS):
        parser.error(f"no such setting: {', '.join(sorted(unknown))}")
    header = ["Setting", "Covered", "By the scenarios alone", "Outcomes covered"]
    header += ["Bias of `predicted`", "Bias of `expected`", "Half-width"]
    print_table(header, summaries(arguments.settings or list(SETTINGS), arguments.runs))
