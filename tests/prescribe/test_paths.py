import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import leopt
from leopt import InputError, ModelError, Prescriber
from leopt.forecast.time_series.forecaster import TimeSeries

AR1 = TimeSeries(order=(1, 0, 0), paths=101)
DAYS = pd.date_range("2024-01-01", periods=140, name="day")
Y = pd.DataFrame(
    np.array([100, 500]) + lfilter([1], [1, -0.9], np.random.default_rng(0).normal(0, 3, (140, 2)), axis=0),
    DAYS,
    ["tea", "coffee"],
)
TEA = Y["tea"]


def newsvendor(shape, labels=None):
    order, demand = cp.Variable(shape, name="order"), cp.Parameter(shape, name="demand", nonneg=True)
    short = cp.Parameter(shape, name="short", nonneg=True, value=np.full(shape, 3.0))
    stock = cp.Parameter(name="stock", value=0)
    cost = cp.multiply(short, cp.pos(demand - order - stock)) + cp.pos(order + stock - demand)
    names = labels and dict.fromkeys(["demand", "short"], labels)
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(cost))), order, demand, labels=names)


def quantiles(history, horizon, level=0.75):
    paths = clone(AR1).set_params(horizon=horizon).fit(None, history).distribution().values
    return np.quantile(paths, level, axis=0, method="inverted_cdf")


def test_one_decision_spans_the_horizon():
    planner = Prescriber(newsvendor((3,)), AR1).fit(None, TEA[:100])
    plan = planner.decide()
    assert plan.index.equals(DAYS[100:101])
    assert plan.iloc[0].values == pytest.approx(quantiles(TEA[:100], 3))
    assert leopt.solve(*planner.program()).objective == pytest.approx(plan.attrs["objective"][0])
    assert planner.forecaster.horizon is None


@pytest.mark.parametrize("horizon", [1, 2, 3])
@pytest.mark.parametrize("transposed", [False, True])
def test_labels_say_which_axis_and_place_each_series_has(horizon, transposed):
    labels = [[f"day {i}" for i in range(horizon)], ["coffee", "tea"]][:: -1 if transposed else 1]
    shape = tuple(map(len, labels))
    planner = Prescriber(newsvendor(shape, labels), AR1).fit(None, Y[:100])
    orders = planner.decide().to_numpy().reshape(shape)
    expected = quantiles(Y[:100], horizon).reshape(horizon, 2)[:, ::-1]
    assert (orders.T if transposed else orders) == pytest.approx(expected)
    miss = Y[100 : 100 + horizon].values[:, ::-1] - expected
    assert -planner.score(None, Y[100 : 100 + horizon]) == pytest.approx(np.maximum(3 * miss, -miss).sum())
    X = pd.DataFrame({"tea": [9] * horizon, "coffee": 3})
    orders = planner.decide(X, known={"short": ["tea", "coffee"]}).to_numpy().reshape(shape)
    expected[:, 1] = quantiles(Y[:100], horizon, 0.9)[::2]
    assert (orders.T if transposed else orders) == pytest.approx(expected)


def test_a_parameter_per_series_meets_its_column_by_name():
    coffee, tea = cp.Parameter(3, name="coffee"), cp.Parameter(3, name="tea")
    order = cp.Variable(3, name="order")
    model = cp.Problem(cp.Minimize(cp.sum(cp.abs(order - coffee) + tea)))
    planner = Prescriber(leopt.from_cvxpy(model, order, [coffee, tea]), AR1).fit(None, Y)
    assert planner.decide().iloc[0].values == pytest.approx(quantiles(Y, 3, 0.5)[1::2])


def test_evaluate_rolls_by_whole_horizons_without_looking_ahead():
    planner = Prescriber(newsvendor((3,)), AR1).fit(None, TEA[:100])
    result = planner.evaluate(None, TEA[100:110])
    for i, start in enumerate((100, 103, 106)):
        seen = planner.append(None, TEA[100:start]) if i else planner
        miss = TEA[start : start + 3].values - seen.decide().iloc[0].values
        assert result.values[i] == pytest.approx(np.maximum(3 * miss, -miss).sum())
    assert result.notes == ("The last 1 of 10 periods fill no horizon, and were not scored.",)


def test_time_covariates_and_known_columns_in_any_row_order():
    X = pd.DataFrame({"day": DAYS.astype(str), "offer": np.arange(140) % 5 == 0})
    y = TEA.reset_index(drop=True) + 80 * X["offer"]
    planner = Prescriber(newsvendor((3,)), AR1, time="day").fit(X[:100][::-1], y[:100][::-1])
    coming = X[100:103].assign(penalty=[1, 3, 9], left=[7, 0, 0])[::-1]
    plan = planner.decide(coming, known={"short": "penalty", "stock": coming["left"]})
    assert plan.attrs["known"] == {"short": [[1, 3, 9]], "stock": 7}
    assert plan.index[0] == DAYS[100]
    assert plan.iloc[0, 0] - plan.iloc[0, 1] == pytest.approx(80, abs=6)
    assert planner.score(X[100:][::-1], y[100:][::-1]) == planner.score(X[100:], y[100:])
    assert planner.append(X[100:105], y[100:105]).decide(X[105:108]).index[0] == DAYS[105]


@pytest.mark.parametrize("gap", [0, 2])
def test_clone_pickle_and_grid_search(gap):
    grid = {"forecaster__order": [(0, 0, 0), (1, 0, 0)]}
    split = TimeSeriesSplit(3, test_size=20, gap=gap)
    search = GridSearchCV(Prescriber(newsvendor((2,)), AR1), grid, cv=split, error_score="raise")
    best = search.fit(Y[[]], TEA).best_estimator_
    assert best.forecaster.order == (1, 0, 0)
    for other in (pickle.loads(pickle.dumps(best)), clone(best).fit(None, TEA)):
        assert other.decide().equals(best.decide())


def test_refusals():
    planner = Prescriber(newsvendor((3,)), AR1).fit(None, TEA[:100])
    for call, message in [
        (lambda: planner.decide(Y[100:110]), r"each period of the horizon \(3\), but it has 10"),
        (lambda: planner.evaluate(None, TEA[100:102]), "spans 3 periods, but Y has only 2"),
        (lambda: planner.evaluate(None, TEA[50:]), "must come after the history"),
        (lambda: clone(planner).fit(None, Y), r"2 series, a column each, but the model has demand \(3,\)"),
        (lambda: clone(planner).fit(None, TEA, observed=TEA > 0), "observed= does not apply"),
        (lambda: clone(planner).set_params(forecaster__horizon=4).fit(None, TEA), "spans 3 periods"),
        (lambda: Prescriber(newsvendor((2, 2)), AR1).fit(None, Y), "either axis could be the series"),
        (
            lambda: Prescriber(newsvendor(()), leopt.Empirical()).fit(None, TEA).append(None, TEA),
            "must come after",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(ModelError, match="TimeSeries cannot be used with controls"):
        Prescriber(newsvendor(()), AR1, {"coffee": "order"}).fit(Y[["coffee"]], TEA)


def test_a_holiday_keeps_the_weekdays_in_step():
    days = pd.bdate_range("2024-01-01", periods=110).delete([23, 61, 102])
    levels = np.array([10, 20, 30, 40, 90])
    sales = pd.Series(levels[days.day_of_week] + np.random.default_rng(0).normal(0, 0.3, len(days)), days)
    planner = Prescriber(newsvendor((3,)), TimeSeries("smoothing", paths=50)).fit(None, sales[:98])
    assert planner.decide(pd.DataFrame(index=days[98:101])).iloc[0].values == pytest.approx(
        sales[98:101], abs=2
    )
    later = planner.append(None, sales[98:104])
    assert later.decide().iloc[0].values == pytest.approx(sales[104:], abs=2)
    assert planner.evaluate(None, sales[98:]).mean < 5
