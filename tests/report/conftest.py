"""Studies on generated data, from the smallest to the most awkward."""

from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import leopt

SCRIPT = "<script>window.ran = 1</script>"
IMAGE = '"><img src=missing.png onerror="window.ran = 1">'
AWKWARD = [SCRIPT, "$x_{", "_$x_{ $ [bold]\x1b[2J", IMAGE, "需要予測 {{ 7 * 7 }}", "W" * 300]


class Fixed:
    """Only fits and decides: a quantile of the history."""

    def __init__(self, level):
        self.level = level

    def fit(self, X, Y):
        self.order = np.quantile(Y, self.level, axis=0)

    def decide(self, X):
        return np.tile(self.order, (len(X), 1))


def shop(items, candidates, rows=90, maximize=True, must_serve=False, **options):
    order = cp.Variable(len(items), nonneg=True, name="order")
    demand = cp.Parameter(len(items), nonneg=True, name="demand")
    profit = 3 * cp.sum(cp.minimum(order, demand)) - cp.sum(order)
    goal = cp.Maximize(profit) if maximize else cp.Minimize(-profit)
    model = cp.Problem(goal, [order >= demand] * must_serve)
    labels = {"order": items, "demand": items}
    problem = leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=labels)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sun": rng.normal(size=rows)})
    noise = 3 * rng.normal(size=(rows, len(items)))
    Y = pd.DataFrame(40 + np.arange(len(items)) + 6 * X.to_numpy() + noise, columns=items)
    return leopt.compare(problem, candidates, X, Y, **{"cv": 0.5} | options)


def two():
    return shop(["fish"], {"history": leopt.Empirical(), "residuals": leopt.Residuals()}, rows=200)


def crowded():
    items = [*AWKWARD, *(f"Wholemeal sourdough loaf, shop {number}" for number in range(94))]
    candidates = {name: Fixed(0.3 + 0.1 * number) for number, name in enumerate(AWKWARD[1:])}
    candidates[SCRIPT] = leopt.Residuals()
    for alpha in (1, 3, 10, 30, 100, 300):
        name = f"Ridge regression on weather with alpha {alpha}, and its jackknife residuals as scenarios"
        candidates[name] = leopt.Residuals(Ridge(alpha))
    return shop(items, candidates, rows=60)


def infeasible():
    candidates = {"point": leopt.PointForecast(), "residuals": leopt.Residuals(), "most": Fixed(1)}
    return shop(["fish", "lamb"], candidates, maximize=False, must_serve=True, test=0.2)


def hopeless():
    return shop(list("abcdefghijklmnop"), {"least": Fixed(0), 7: Fixed(0.01)}, must_serve=True)


def risky():
    candidates = {"point": leopt.PointForecast(), "residuals": leopt.Residuals()}
    return shop(["$x_{ $"], candidates, risk=leopt.CVaR(0.8), selection="resampling", resamples=3, cv=3)


def alone():
    return shop(["fish"], {"history": leopt.Empirical()}, rows=8)


def controlled():
    from leopt.examples import wyndor

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"TV": rng.uniform(1, 290, 120), "Radio": rng.uniform(0, 49, 120)})
    Y = pd.Series(6 + X @ [0.045, 0.19] + rng.normal(0, 1.5, 120), name="Sales")
    candidates = {"DF": leopt.PointForecast(), "EAE": leopt.Residuals(kind="empirical")}
    return leopt.compare(wyndor.problem, candidates, X, Y, controls=wyndor.CONTROLS, cv=0.5)


def played():
    from leopt.examples import bakery

    def last_week(X, Y, X_next, known):
        """Bake what sold a week ago."""
        return Y.iloc[-7]

    planner = leopt.Prescriber(bakery.problem, leopt.Residuals())
    options = {"current": last_week, "units": SCRIPT, "source": "<b>sales.csv"}
    return leopt.backtest(planner, *bakery.generated_history(50), start=-10, refit=5, **options)


MAKERS = two, crowded, infeasible, hopeless, risky, alone, controlled, played
STUDIES = {make.__name__: make for make in MAKERS}


@pytest.fixture(scope="session")
def studies():
    """Gives the study of that name, which is made once."""
    return cache(lambda name: STUDIES[name]())


@pytest.fixture(scope="session")
def pages(studies):
    return cache(lambda name: studies(name).to_html())
