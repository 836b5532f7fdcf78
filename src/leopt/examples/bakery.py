"""A bakery fills one oven each morning, before it knows the day's demand. The history is generated."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import leopt
from leopt.assess.statistics.dependence import Dependence
from leopt.core import Evaluation
from leopt.examples.findings import Findings, means

PRODUCTS = ["baguette", "croissant", "muffin"]
PRICE = np.array([3.0, 2.5, 3.5])
COST = np.array([0.5, 0.5, 0.6])

bake = cp.Variable(3, name="bake", nonneg=True)  # decided now
demand = cp.Parameter(3, name="demand", nonneg=True)  # learned from history
oven = cp.Parameter(name="oven", nonneg=True, value=400)  # known on the day

model = cp.Problem(cp.Maximize(PRICE @ cp.minimum(bake, demand) - COST @ bake), [cp.sum(bake) <= oven])
problem = leopt.from_cvxpy(
    model, first_stage=[bake], uncertain=[demand], labels={"bake": PRODUCTS, "demand": PRODUCTS}
)


def generated_history(days: int = 300, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Made-up features and demand, with a row per day. No real bakery is behind them."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2025-01-01", periods=days, name="date")
    features = pd.DataFrame(
        {
            "weekend": (dates.day_of_week >= 5).astype(int),
            "rain": rng.binomial(1, 0.3, days),
            "temperature": rng.normal(15, 6, days).round(1),
        },
        dates,
    )
    effects = np.array([[45, 60, 25], [-25, -15, 10], [1.5, -1.0, -1.5]])
    footfall = rng.normal(0, 12, (days, 1))  # shared, so the products' errors are correlated
    wanted = [75, 85, 70] + features.to_numpy() @ effects + footfall + rng.normal(0, 12, (days, 3))
    return features, pd.DataFrame(wanted.clip(0).round(), dates, PRODUCTS)


@dataclass(frozen=True)
class Demo:
    """What each forecaster earns on generated days that it never saw, and the next day's decision."""

    training_days: int
    held_out_days: int
    tomorrow: pd.DataFrame
    """One row of features."""
    decision: pd.DataFrame
    """What to bake tomorrow, by the best forecaster, fitted on every day."""
    results: dict[str, Evaluation]
    """The daily profit of "history alone", "point forecast" and "auto", the default forecaster."""
    gain: Evaluation
    """The daily profit of the default less that of the point forecast, paired by day."""
    study: "leopt.Study"


def demo(seed: int = 0) -> Demo:
    """Train on 200 generated days, score on the next 100, and decide for the day after."""
    training = 200
    held_out = 100
    X, Y = generated_history(training + held_out + 1, seed)
    tomorrow = X[-1:]
    X = X[:-1]
    Y = Y[:-1]
    forecasters = {
        "history alone": leopt.Empirical(),
        "point forecast": leopt.PointForecast(LinearRegression()),
        "auto": leopt.AutoForecast(),
    }
    study = leopt.compare(problem, forecasters, X, Y, cv=held_out / len(X))
    study = replace(study, notes=("The history is generated. No real bakery is behind it.", *study.notes))

    def evaluation(values: pd.Series) -> Evaluation:
        weights = np.full(len(values), 1 / len(values))
        feasible = np.isfinite(values.to_numpy())
        days = Dependence.in_order(len(values))
        return Evaluation(
            values.to_numpy(), weights, feasible, False, known=study.known, maximize=True, dependence=days
        )

    results = {name: evaluation(study.values[name]) for name in forecasters}
    gain = evaluation(study.values["auto"] - study.values["point forecast"])
    return Demo(
        training_days=training,
        held_out_days=held_out,
        tomorrow=tomorrow,
        decision=study.planner.decide(tomorrow),
        results=results,
        gain=gain,
        study=study,
    )


def run(seed: int = 0) -> Findings:
    found = demo(seed)
    summary = f"{found.training_days} generated days to train on, and {found.held_out_days} held out."
    return Findings(summary, {"Daily profit, with 95% intervals": means(found.results)})
