"""The intervals and tests of `Prescriber.evaluate`, `compare` and `backtest`, for a newsvendor.

Every order is linear in the features. Its true cost on some dates is its mean over many other histories of
the same kind. The exact interval knows how that mean varies between them, and pays only Student's price for
its rows. A cost that trends has no long-run mean, so there the interval is held to the mean over its dates,
with no exact width. The exact test of two candidates knows the variance of their difference.
"""

from dataclasses import replace
from functools import cache, partial

import cvxpy as cp
import numpy as np
import pandas as pd
from claim import Claim, Trial
from scipy import optimize, stats
from simulated_histories import KINDS, simulate
from sklearn.model_selection import KFold, TimeSeriesSplit

import leopt

LEVEL = 0.95
HISTORIES = 2000
STRENGTH = 10.0  # the effect of the feature that only one candidate sees
EXACT_POWER = 0.9  # the better candidate's lead is set so that the exact test finds it this often
TAIL = leopt.CVaR(0.8)

order = cp.Variable(name="order")
demand = cp.Parameter(name="demand")
model = cp.Problem(cp.Minimize(4 * cp.pos(demand - order) + cp.pos(order - demand)))
PROBLEM = leopt.from_cvxpy(model, [order], [demand])
WITH_SERVICE = leopt.from_cvxpy(model, [order], [demand], chance=[leopt.Chance(order >= demand, 0.9)])


def cost(shortage):
    return np.maximum(4 * shortage, -shortage)


def history(kind, rng, lead=0.0):
    """Demand also follows the features `a` and `b`, of which `a` has the stronger effect by `lead`."""
    X, Y, *_ = simulate(kind, rng, coming=0)
    own = simulate(kind, rng, coming=0).X
    X = X.assign(a=own.x0, b=own.x1)
    return X, (Y.y0 + (STRENGTH + lead) * X.a + STRENGTH * X.b).rename("demand")


def design(X):
    return np.column_stack([np.ones(len(X)), X])


@cache
def population(kind):
    """The designs `(histories, dates, terms)` and demands `(histories, dates)` of many histories."""
    rng = np.random.default_rng(0)
    tables = [history(kind, rng) for _ in range(HISTORIES)]
    return np.array([design(X) for X, _ in tables]), np.array([Y for _, Y in tables])


def shortages(kind, line, dates):
    designs, demands = population(kind)
    return demands[:, dates] - designs[:, dates] @ line


def fitted_line(terms, demands, hidden):
    """Least squares without one column, raised to the critical quantile of its residuals."""
    line = np.insert(np.linalg.lstsq(np.delete(terms, hidden, axis=1), demands)[0], hidden, 0)
    line[0] += np.quantile(demands - terms @ line, 0.8)
    return line


class Seeing:
    """A candidate that sees `a` or `b`. It decides in closed form, for speed."""

    def __init__(self, name):
        self.hidden = {"a": 5, "b": 4}[name]

    def fit(self, X, Y):
        self.line = fitted_line(design(X), np.ravel(Y), self.hidden)

    def decide(self, X):
        return design(X) @ self.line


CANDIDATES = {name: Seeing(name) for name in "ab"}


def judged(kind, interval, results, rows, truth=None):
    """An interval, against `results`: what its estimate came to in each history of the population."""
    low, high = interval
    truth = results.mean() if truth is None else truth
    price = stats.t.ppf(0.975, rows - 1) / stats.norm.ppf(0.975)
    exact = np.nan if kind == "trending" else np.ptp(np.quantile(results, [0.025, 0.975])) * price
    return Trial(low <= truth <= high, high - low, exact)


def of_mean(kind, interval, values):
    return judged(kind, interval, values.mean(axis=1), values.shape[1])


def from_shared(experiment, name, kind, rng):
    """One experiment serves several claims, so it is seeded by the run alone."""
    seed, _, run = rng.bit_generator.seed_seq.entropy
    return _once(experiment, kind, seed, run)[name]


@cache
def _once(experiment, kind, seed, run):
    return experiment(kind, np.random.default_rng([seed, run]))


@cache
def steady_planner(kind, problem, risk=None):
    """It orders the same every day, and has learned that from another history."""
    Y = history(kind, np.random.default_rng(1))[1]
    planner = leopt.Prescriber(problem, leopt.Empirical(), risk=risk).fit(None, Y.to_numpy())
    return planner, population(kind)[1] - planner.decide().iloc[0, 0]


def evaluated(kind, rng):
    """The rows have no dates."""
    Y = history(kind, rng)[1].to_numpy()
    planner, short = steady_planner(kind, PROBLEM)
    found = {"mean": of_mean(kind, planner.evaluate(None, Y).interval, cost(short))}
    planner, short = steady_planner(kind, WITH_SERVICE)
    found["rate"] = of_mean(kind, planner.evaluate(None, Y).violations[0].interval, short > 0)
    planner, short = steady_planner(kind, PROBLEM, TAIL)
    results, truth = true_tail(kind)
    found["tail"] = judged(kind, planner.evaluate(None, Y).interval, results, len(Y) // 5, truth)
    return found


@cache
def true_tail(kind):
    costs = np.sort(cost(steady_planner(kind, PROBLEM, TAIL)[1]))
    return costs[:, -costs.shape[1] // 5 :].mean(axis=1), np.sort(costs, None)[-costs.size // 5 :].mean()


@cache
def steady_backtest(kind):
    """Of the last half of the days, against a baseline that orders 100."""
    Y = history(kind, np.random.default_rng(1))[1]
    planner = leopt.Prescriber(PROBLEM, leopt.Empirical())
    return leopt.backtest(planner, None, Y, refit=None, baseline=lambda *_: [100], history_alone=False)


def played(kind, rng):
    """Both orders are steady, so each run puts its own costs in one backtest instead of solving again."""
    result = steady_backtest(kind)
    dates = slice(-len(result.values), None)
    demands = history(kind, rng)[1].to_numpy()[dates]

    def replayed(one):
        orders = one.decisions.order.to_numpy()
        evaluation = replace(one.evaluation, values=cost(demands - orders))
        return replace(one, evaluation=evaluation), cost(population(kind)[1][:, dates] - orders)

    baseline, its_costs = replayed(result.baseline)
    result, costs = replayed(replace(result, baseline=baseline))
    return {
        "mean": of_mean(kind, result.interval, costs),
        "difference": of_mean(kind, result.difference_interval, costs - its_costs),
    }


@cache
def lead_to_find(kind, is_dated):
    """The exact test has five equal folds, which run forward if the rows are dated."""
    designs, demands = (one[: HISTORIES // 2] for one in population(kind))
    folds = list((TimeSeriesSplit(5) if is_dated else KFold(5)).split(demands[0]))

    def mean_costs(own, hidden):
        terms = np.delete(designs, hidden, axis=2)
        costs = []
        for train, test in folds:
            transposed = terms[:, train].mT
            slopes = np.linalg.solve(transposed @ terms[:, train], transposed @ own[:, train, None])
            errors = own - (terms @ slopes)[..., 0]
            costs.append(cost(errors[:, test] - np.quantile(errors[:, train], 0.8, axis=1, keepdims=True)))
        return np.hstack(costs).mean(axis=1)

    def excess_power(lead):
        better, worse = (
            mean_costs(demands + lead * designs[..., 4], one.hidden) for one in CANDIDATES.values()
        )
        return np.mean(worse - better) / np.std(worse - better) - stats.norm.ppf([0.975, EXACT_POWER]).sum()

    return optimize.brentq(excess_power, 0, 10 * STRENGTH, xtol=0.05)


def compared(kind, rng, is_dated, lead=0.0, copies=1, **options):
    X, Y = history(kind, rng, lead)
    if not is_dated:
        X, Y = (pd.concat([table] * copies, ignore_index=True) for table in (X, Y))
    return X, Y, leopt.compare(PROBLEM, CANDIDATES, X, Y, **options)


def finds_the_better(kind, rng, is_dated):
    return compared(kind, rng, is_dated, lead_to_find(kind, is_dated))[2].table.status["b"] == "ruled out"


def with_folds(kind, rng, is_dated):
    X, Y, study = compared(kind, rng, is_dated)
    found = {"verdict": Trial(bool(study.tied), finds_the_better(kind, rng, is_dated), EXACT_POWER)}
    if not is_dated:
        return found
    folds = study.trials["a"].rows.fold
    costs = {}
    for name, candidate in CANDIDATES.items():
        parts = []
        for _, fold in folds.groupby(folds):
            first, last = X.index.get_indexer(fold.index[[0, -1]])
            line = fitted_line(design(X[:first]), Y[:first].to_numpy(), candidate.hidden)
            parts.append(cost(shortages(kind, line, slice(first, last + 1))))
        costs[name] = np.hstack(parts)
    row = study.table.loc["a"]
    (better, worse), pair = next(study.pairs.iterrows())
    return found | {
        "validated": of_mean(kind, (row.lower, row.upper), costs["a"]),
        "difference": of_mean(kind, (pair.lower, pair.upper), costs[worse] - costs[better]),
    }


def with_hold_out(kind, rng):
    Y = history(kind, rng)[1]
    study = leopt.compare(PROBLEM, [leopt.Empirical()], None, Y, cv=0.6, test=0.3)
    row = study.table.iloc[0]
    demands = population(kind)[1]
    dates = Y.index.get_indexer(study.values.index)
    costs = cost(demands[:, dates] - study.decisions.order.item())
    final = cost(demands[:, dates[-1] + 1 :] - study.planner.decide().iloc[0, 0])
    return {
        "outcome": Trial(np.mean((row.outcome_lower <= costs) & (costs <= row.outcome_upper))),
        "promise": of_mean(kind, (row.generalization_lower, row.generalization_upper), row.predicted - costs),
        "final": of_mean(kind, (study.final.lower, study.final.upper), final),
    }


class Truth(leopt.Forecaster):
    """The distribution of a day's demand. One learned from few rows differs, and is rightly flagged."""

    def __init__(self, kind):
        self.kind = kind

    def fit(self, X, Y):
        return self

    def distribution(self, x):
        return true_quantiles(self.kind)


@cache
def true_quantiles(kind):
    return np.quantile(population(kind)[1], (np.arange(200) + 0.5) / 200)[:, None]


def passes_the_truth(kind, rng):
    study = leopt.compare(PROBLEM, [Truth(kind)], None, history(kind, rng)[1].to_numpy(), cv=0.5)
    return Trial(not study.table.flagged.item())


def keeps_equals(kind, rng, **options):
    return Trial(bool(compared(kind, rng, **options)[2].tied))


def in_groups(kind, rng):
    """Each of 20 shops has a level of its own in both features and in the demand."""
    X, Y = (table.reset_index(drop=True) for table in history(kind, rng))
    shop = np.arange(len(X)) % 20
    levels = rng.normal(size=(20, 3))[shop]
    X[["a", "b"]] += levels[:, :2]
    study = leopt.compare(PROBLEM, CANDIDATES, X, Y + STRENGTH * levels.sum(axis=1), groups=shop)
    return Trial(bool(study.tied))


def shared(name, experiment, part, **options):
    return Claim(name, LEVEL, partial(from_shared, experiment, part), **options)


DATED = partial(with_folds, is_dated=True)
UNDATED = partial(with_folds, is_dated=False)
ONE_KIND = ("independent",)
STATIONARY = [kind for kind in KINDS if kind != "trending"]
CLAIMS = [
    shared("`Prescriber.evaluate`, its interval", evaluated, "mean"),
    shared("`Prescriber.evaluate`, its interval of a CVaR", evaluated, "tail"),
    shared("`Prescriber.evaluate`, a violation rate", evaluated, "rate"),
    shared("`compare` keeps an equal candidate, dated rows", DATED, "verdict", is_test=True),
    shared("`compare` keeps an equal candidate, undated rows", UNDATED, "verdict", is_test=True),
    Claim(
        "`compare` keeps an equal candidate, every row twice",
        LEVEL,
        partial(keeps_equals, is_dated=False, copies=2),
        ONE_KIND,
    ),
    Claim(
        "`compare` keeps an equal candidate, by CVaR",
        LEVEL,
        partial(keeps_equals, is_dated=True, risk=TAIL),
        ONE_KIND,
    ),
    Claim("`compare` keeps an equal candidate, in groups", LEVEL, in_groups, ONE_KIND),
    shared("`compare`, the validated objective", DATED, "validated"),
    shared("`compare`, the difference of a pair", DATED, "difference"),
    shared("`compare`, predicted less validated", with_hold_out, "promise"),
    shared("`compare`, the range of outcomes", with_hold_out, "outcome"),
    Claim("`compare` does not flag the true distribution", LEVEL, passes_the_truth, STATIONARY),
    shared("`compare`, the final test", with_hold_out, "final"),
    shared("`backtest`, its interval", played, "mean"),
    shared("`backtest`, the difference from a baseline", played, "difference"),
]
