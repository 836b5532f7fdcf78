"""time=, keys= and observed=."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import leopt
from leopt import Empirical, InputError, PointForecast, Prescriber, Residuals
from leopt.data.date_split import DateSplit
from leopt.forecast.given_forecast import GivenForecast
from leopt.forecast.local_weights.forecaster import LocalWeights
from leopt.forecast.random_coefficients import RandomCoefficients

STORES, ITEMS = [7, 2, 30], ["rye", "bun"]
LONG = {"time": "date", "keys": ["store", "item"]}
DAYS = 20  # too few for a weekday feature in a fold


def chain(labelled=True):
    order, demand = cp.Variable((3, 2), nonneg=True, name="order"), cp.Parameter((3, 2), name="demand")
    room = cp.Parameter(3, name="room", value=[1e4] * 3)
    profit = cp.sum(3 * cp.minimum(order, demand) - order)
    labels = {"order": [STORES, ITEMS], "demand": [STORES, ITEMS], "room": STORES[::-1]} if labelled else None
    model = cp.Problem(cp.Maximize(profit), [cp.sum(order, axis=1)[::-1] <= room])
    return leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=labels)


PROBLEM = chain()


@pytest.fixture
def long():
    """In the order of the entries, with a row per fortnight so that there is no calendar to learn."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2024-01-01", periods=DAYS, freq="14D").astype(str)
    X = pd.MultiIndex.from_product([dates, STORES, ITEMS], names=["date", "store", "item"]).to_frame(
        index=False
    )
    X["heat"] = np.repeat(rng.normal(size=DAYS), 6)
    shock = np.repeat(rng.normal(0, 5, DAYS), 6) + rng.normal(size=len(X))
    return X, (50 + X["store"] + 9 * (X["item"] == "bun") + 4 * X["heat"] + shock).rename("sold")


def wide(X, y):
    return X[::6][["date", "heat"]].reset_index(drop=True), y.to_numpy().reshape(-1, 6)


def scenarios(planner, x):
    return planner.program(x)[1].values


@pytest.mark.parametrize("pooling", ["shared", "per_series"])
@pytest.mark.parametrize("masked", [False, True])
def test_residuals_are_those_of_refitting_without_whole_dates(long, pooling, masked):
    X, y = long
    seen = np.random.default_rng(1).random(len(X)) > 0.2 * masked
    shuffled = X.sample(frac=1, random_state=0).index
    planner = Prescriber(PROBLEM, Residuals(), pooling=pooling, **LONG)
    planner.fit(X.loc[shuffled], y.where(seen)[shuffled], observed=seen[shuffled])

    design = pd.get_dummies(X.drop(columns="date"), columns=["store", "item"]).to_numpy(float)
    series, fold = np.arange(len(X)) % 6, np.arange(len(X)) // 24

    def forecasts(train):
        train = train & seen
        groups = [series == s for s in range(6)] if pooling == "per_series" else [series >= 0]
        fits = (LinearRegression().fit(design[train & g], y[train & g]) for g in groups)
        return sum(g * fit.predict(design) for g, fit in zip(groups, fits, strict=True))

    errors = (y.to_numpy() - sum((fold == f) * forecasts(fold != f) for f in range(5))).reshape(-1, 6)
    found = scenarios(planner, X[:6][::-1]) - forecasts(fold >= 0)[:6]
    seen = seen.reshape(-1, 6)
    assert_allclose(found[seen], errors[seen], atol=1e-8)
    for row, entry in np.argwhere(~seen):
        assert np.isclose(found[row, entry], errors[seen[:, entry], entry]).any()
    assert masked or np.corrcoef(found.T).min() > 0.7  # the common shock


@pytest.mark.parametrize(
    "forecaster", [Empirical(), LocalWeights(k=5), RandomCoefficients(samples=64)], ids=type
)
def test_a_long_table_decides_as_its_pivot_does(long, forecaster):
    (X, y), (features, Y) = long, wide(*long)
    planner, pivoted = Prescriber(PROBLEM, forecaster, **LONG), Prescriber(PROBLEM, forecaster, time="date")
    plan = planner.fit(X, y).decide(X[:18][::-1])
    assert list(plan.index) == list(pd.to_datetime(features["date"][:3]))
    assert_allclose(plan, pivoted.fit(features, Y).decide(features[:3]))
    assert_allclose(planner.evaluate(X[::-1], y[::-1]).values, pivoted.evaluate(features, Y).values)


def test_pooling_finds_a_series_own_effect_and_invents_none(long):
    X, y = long
    own = np.where((X["store"] == 2) & (X["item"] == "bun"), 30, 0)
    y = 50 + X["store"] + 4 * X["heat"] + np.random.default_rng(0).normal(0, 0.5, len(X))
    new = X[:6].assign(heat=1.0)
    for slopes in 0 * own, own:
        planner = Prescriber(PROBLEM, PointForecast(), **LONG).fit(X, y + slopes * X["heat"])
        assert_allclose(scenarios(planner, new)[0], 54 + new["store"] + slopes[:6], atol=1)


def test_a_given_forecast_is_one_column(long):
    X, y = long
    X["guess"] = 50 + X["store"] + X["heat"]
    planner = Prescriber(PROBLEM, GivenForecast("guess")).fit(X, y, **LONG)
    expected = X["guess"][:6].to_numpy() + (y - X["guess"]).to_numpy().reshape(-1, 6)
    assert_allclose(scenarios(planner, X[:6]), expected)


@pytest.mark.parametrize(
    "forecaster",
    [
        Empirical(),
        PointForecast(),
        Residuals(scale=True, cv=3),
        Residuals(kind="jackknife+", cv=3),
        Residuals(normal=True, outliers=True, samples=32, cv=3),
        LocalWeights(k=3),
        GivenForecast("heat"),
    ],
    ids=repr,
)
def test_unobserved_values_have_no_effect(long, forecaster):
    X, y = long
    X["open"] = ~np.isin(X.index, [1, 8, 9, 50, *range(60, 66)])
    planner = Prescriber(PROBLEM, forecaster, observed="open", **LONG)
    one, other = (clone(planner).fit(X, y.where(X["open"], fill)) for fill in (np.nan, 1e6))
    assert_allclose(scenarios(one, X[:6]), scenarios(pickle.loads(pickle.dumps(other)), X[:6]))
    result = one.evaluate(X, y.where(X["open"]))
    assert len(result.values) == DAYS - 1
    assert "1 of 20 dates were not observed" in result.notes[-2]
    assert_allclose(result.values, other.evaluate(X, y.where(X["open"], 1e6)).values)


def test_masks_of_a_wide_table(long):
    features, Y = wide(*long)
    X, rows = features[["heat"]], np.arange(DAYS) % 4 > 0
    planner = Prescriber(PROBLEM, Residuals())
    masked = clone(planner).fit(X, np.where(rows[:, None], Y, np.nan), observed=rows)
    assert_allclose(masked.decide(X), planner.fit(X[rows], Y[rows]).decide(X))
    room = np.arange(3.0 * DAYS).reshape(-1, 3)
    expected = planner.score(X[rows], Y[rows], {"room": room[rows]})
    assert masked.score(X, Y, {"room": room}, observed=rows) == pytest.approx(expected)

    cells = np.random.default_rng(0).random(Y.shape) > 0.3
    point = Prescriber(PROBLEM, PointForecast()).fit(X, Y.reshape(-1, 3, 2), observed=cells.reshape(-1, 3, 2))
    expected = [
        LinearRegression().fit(X[c], y[c]).predict(X[:1])[0] for c, y in zip(cells.T, Y.T, strict=True)
    ]
    assert_allclose(point.decide(X[:1]).iloc[0], expected)


class Recaller(RegressorMixin, BaseEstimator):
    """Exact on any date that it has seen."""

    def fit(self, X, y):
        self.seen_ = dict(zip(X.index, y, strict=True))
        return self

    def predict(self, X):
        return np.array([self.seen_.get(date, 0) for date in X.index])


def test_rows_are_sorted_and_repeated_dates_stay_in_one_fold(long):
    features, Y = wide(*long)
    twice = np.random.default_rng(0).permutation(np.tile(np.arange(DAYS), 2))
    planner = Prescriber(PROBLEM, Residuals(Recaller())).fit(features.iloc[twice], Y[twice], time="date")
    assert_allclose(planner.forecaster_.residuals_, np.repeat(Y, 2, axis=0))
    assert list(planner.decide(features[::-1]).index) == list(features.index[::-1])


def test_date_split(long):
    X = long[0].sample(frac=1, random_state=0)
    day = X["date"].rank(method="dense").to_numpy()
    folds = list(DateSplit(3, time="date", gap=2).split(X))
    assert [(day[train].max(), day[test].min(), len(test)) for train, test in folds] == [
        (3, 6, 30),
        (8, 11, 30),
        (13, 16, 30),
    ]
    with pytest.raises(InputError, match="20 dates are too few"):
        list(DateSplit(20, time="date").split(X))


def test_grid_search(long):
    X, y = long
    planner = Prescriber(PROBLEM, PointForecast(Ridge()), observed=y < y.max(), pooling="shared", **LONG)
    grid = {"forecaster__regressor__alpha": [1e6, 1e-3]}
    search = GridSearchCV(planner, grid, cv=DateSplit(2, time="date"), error_score="raise").fit(X, y)
    assert search.best_index_ == 1


def test_known_columns_follow_their_keys(long):
    X, y = long
    planner = Prescriber(PROBLEM, Empirical(), **LONG).fit(X, y)
    X["room"] = X["store"] + X.index // 6
    plan = planner.decide(X[:12][::-1], {"room": "room"})
    assert_allclose(plan.to_numpy().reshape(2, 3, 2).sum(axis=2), [[7, 2, 30], [8, 3, 31]])
    X.loc[1, "room"] = 99
    with pytest.raises(InputError, match=r"99 for 2024-01-01, store 7, item bun but 7 .* set room\[7\]"):
        planner.decide(X, {"room": "room"})


def test_keys_in_the_index_and_a_model_without_labels(long):
    X, y = long
    table = X.assign(y=y).set_index(["date", "store", "item"])
    planner = Prescriber(chain(labelled=False), Empirical(), **LONG).fit(table[["heat"]], table["y"])
    assert_allclose(scenarios(planner, None), table["y"].sort_index().to_numpy().reshape(-1, 6))


def test_two_uncertain_parameters(long):
    X = long[0][::2]
    order = cp.Variable(3, nonneg=True, name="order")
    demand, cost = cp.Parameter(3, name="demand"), cp.Parameter(3, name="cost")
    model = cp.Problem(cp.Maximize(3 * cp.sum(cp.minimum(order, demand)) - cost @ order))
    labels = {"demand": STORES, "cost": STORES}
    problem = leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand, cost], labels=labels)
    Y = pd.DataFrame({"cost": X["store"] / 20, "demand": X["store"] + X["heat"]})
    planner = Prescriber(problem, PointForecast(), time="date", keys="store").fit(X, Y)
    assert_allclose(scenarios(planner, X[:3])[0], [*Y["demand"][:3], *Y["cost"][:3]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X: X.iloc[[*range(120), 9]], {}, "more than one row for 2024-01-15, store 2, item bun"),
        (lambda X: X.replace("bun", "bap"), {}, r"key 'bap' \(column 'item', row 1\)"),
        (lambda X: X.replace("2024-01-15", "15/1/24"), {}, "column 'date', row 6 is '15/1/24'"),
        (lambda X: X[:6], {}, "has one date"),
        (None, {"keys": ["item", "store"]}, "order of the axes"),
        (None, {"keys": "store"}, "one key for each axis"),
        (None, {"time": None}, "keys needs time="),
        (None, {"time": "day"}, "time names the column 'day'"),
        (None, {"observed": "heat"}, "true or false, but row 0"),
        (None, {"observed": [True] * 5}, r"shape \(5,\)"),
        (None, {"observed": np.arange(120) % 6 > 0}, r"no value of demand\[7,rye\]"),
        (
            None,
            {"observed": (np.arange(120) % 6 > 0) | (np.arange(120) < 6), "pooling": "per_series"},
            "one fold",
        ),
        (
            lambda X: X.assign(price=X.index),
            {"controls": {"price": "order[7,rye]"}},
            "'price' differs between rows that set the same entry",
        ),
        (None, {"pooling": "shared", "forecaster": Empirical()}, "needs keys, and Residuals"),
        (None, {"forecaster": Residuals(make_pipeline(Ridge()))}, "'store 7' in column 'store'"),
        (lambda X: X.assign(price=X.index), {"forecaster": RandomCoefficients()}, "'price' differs between"),
    ],
)
def test_bad_tables(long, change, options, message):
    X = change(long[0]) if change else long[0]
    with pytest.raises(InputError, match=message) as error:
        Prescriber(PROBLEM, **{"forecaster": Residuals(), **LONG, **options}).fit(X, long[1][X.index])
    assert "The regressor failed" not in str(error.value)
