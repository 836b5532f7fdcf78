import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from leopt import InputError, Prescriber
from leopt.data.history import History
from leopt.examples import wind
from leopt.forecast.given_forecast import GivenForecast

Y = pd.DataFrame({"a": [12.0, 18, 33], "b": [90.0, 220, 300]})
X = pd.DataFrame({"b": [100.0, 200, 300], "note": list("xyz"), "a": [10.0, 20, 30]})
ADDITIVE = [[12, 90], [8, 120], [13, 100]]


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        (None, {}),
        (None, {"a": " A"}),
        (["b", "a"], {}),
        ("{} forecast", {"a": "a forecast", "b": "b forecast"}),
        ({"b": "q", "a": "p"}, {"a": "p", "b": "q"}),
        (["p", "q"], {"a": "p", "b": "q"}),
    ],
)
def test_each_target_meets_its_own_forecast(columns, names):
    table = X.rename(columns=names)
    scenarios = GivenForecast(columns).fit(table, Y).distribution(table.iloc[0])
    assert scenarios.values.tolist() == ADDITIVE
    assert scenarios.columns == ("a", "b")


def test_arrays_go_by_position_and_one_column_needs_no_name():
    fitted = GivenForecast().fit(X[["a", "b"]].to_numpy(), Y.to_numpy())
    assert fitted.distribution([10, 100]).values.tolist() == ADDITIVE
    assert GivenForecast().fit(X["a"].rename("plan"), Y["a"]).distribution(0).values.ravel().tolist() == [
        2,
        -2,
        3,
    ]


def test_relative_errors_scale_with_the_forecast():
    scenarios = GivenForecast(errors="relative").fit(X, Y).distribution({"a": 100, "b": 10, "note": ""})
    assert scenarios.values == pytest.approx(np.array([[120, 9], [90, 11], [110, 10]]))


@pytest.mark.parametrize(
    ("forecaster", "table", "targets", "message"),
    [
        (GivenForecast(), X[["a", "b"]].add_prefix("f"), Y, "no forecast column 'a', 'b'"),
        (GivenForecast(), X[["b", "a"]], Y.to_numpy(), "no forecast column"),
        (GivenForecast(), X[["b", "a"]].to_numpy(), Y, "no forecast column"),
        (GivenForecast(), np.ones((3, 3)), Y.to_numpy(), "3 unnamed columns for 2 targets"),
        (GivenForecast(["a"]), X, Y, "1 forecasts, but Y has 2"),
        (GivenForecast({"a": "a", "c": "b"}), X, Y, "must map each target"),
        (GivenForecast(), Y, Y, "holds the actuals"),
        (GivenForecast(), X.assign(a=[1, None, 2]), Y, "row 1, column 'a' is missing"),
        (GivenForecast(errors="relative"), X.assign(b=[1, 2, 0]), Y, "row 2, column 'b' is 0"),
        (GivenForecast(errors="log"), X, Y, "errors must be one of"),
    ],
)
def test_refusals(forecaster, table, targets, message):
    with pytest.raises(InputError, match=message):
        forecaster.fit(table, targets)


def generated_wind(days=41):
    rng = np.random.default_rng(0)
    forecast = pd.DataFrame(rng.uniform(5, 140, (days, 24)), columns=wind.HOURS)
    return forecast, (forecast + rng.normal(0, 20, (days, 24))).clip(0, wind.CAPACITY)


def test_the_bid_is_the_critical_quantile_whatever_the_order_of_the_columns():
    forecast, actual = generated_wind()
    scenarios = forecast.iloc[0].values + (actual - forecast).values
    share = (wind.DAY_AHEAD - wind.SURPLUS) / (wind.SHORTFALL - wind.SURPLUS)
    quantile = np.quantile(scenarios, share, axis=0, method="inverted_cdf").clip(0, wind.CAPACITY)
    X, Y = forecast.add_prefix("f"), actual.iloc[:, ::-1]
    planner = Prescriber(wind.problem, GivenForecast([f"f{hour}" for hour in Y])).fit(X, Y)
    bids = planner.decide(X[:1])
    assert bids.iloc[0].values == pytest.approx(quantile, abs=1e-5)
    assert bids.attrs["projected"] == pytest.approx(np.mean((scenarios < 0) | (scenarios > wind.CAPACITY)))


def test_a_prescriber_clones_pickles_and_searches():
    X, Y = generated_wind()
    grid = {"forecaster__errors": ["relative", "additive"]}
    best = GridSearchCV(Prescriber(wind.problem, GivenForecast()), grid, cv=2).fit(X, Y).best_estimator_
    assert best.forecaster.errors == "additive"
    for other in (pickle.loads(pickle.dumps(best)), clone(best).fit(X, Y)):
        assert other.decide(X[:3]).equals(best.decide(X[:3]))


def test_the_wind_example_gains_over_bidding_the_forecast(data, capsys):
    folder = data / "power" / "rts-gmlc"
    X, Y = wind.history(folder)
    assert Y.iloc[0, 0] == pytest.approx(pd.read_csv(folder / "REAL_TIME_wind.csv")[wind.FARM][:12].mean())
    outcome = wind.held_out(X, Y)["GivenForecast()"]
    bid, made = X[wind.TRAINING_DAYS :].values, Y[wind.TRAINING_DAYS :].values
    plain = 30 * bid + 20 * np.maximum(made - bid, 0) - 60 * np.maximum(bid - made, 0)
    assert outcome.revenue - outcome.gain.mean == pytest.approx(plain.sum(axis=1).mean())
    assert outcome.gain.interval[0] > 0
    wind.main([str(folder)])
    assert "Assumed prices" in capsys.readouterr().out


def test_appended_rows_add_their_errors_to_a_copy():
    fitted = GivenForecast().fit(X[:2], Y[:2])
    assert fitted.append(X[2:], Y[2:][["b", "a"]]).distribution(X[:1]).values.tolist() == ADDITIVE
    assert fitted.distribution(X[:1]).values.tolist() == ADDITIVE[:2]


def test_a_row_weighs_its_scenario():
    scenarios = GivenForecast().fit(History.of(X, Y, weights=[3, 0, 1])).distribution(X[:1])
    assert scenarios.values.tolist() == [ADDITIVE[0], ADDITIVE[2]]
    assert scenarios.weights.tolist() == [0.75, 0.25]
    assert not scenarios.exact


def test_a_path_has_the_errors_of_consecutive_rows():
    paths = GivenForecast().fit(X, Y).paths(X.iloc[[0, 0]])
    assert paths.values.tolist() == [ADDITIVE[i] + ADDITIVE[(i + 1) % 3] for i in range(3)]
