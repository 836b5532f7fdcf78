"""The process that is learned for a multistage model, against the one that made the history."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from stores import battery, dated, persistent, season, shop

import leopt
from leopt.forecast.processes.chain import _clusters
from leopt.forecast.processes.condense import condensed
from leopt.forecast.processes.paths import drawn_paths

N = 600


def learned(model, Y, X=None, coming=None, forecaster=None, **roles):
    return leopt.Prescriber(model, forecaster, **roles).fit(X, Y).process(coming)


def paths(process, periods):
    return drawn_paths(process, periods, 4000, np.random.default_rng(0))


def autocorrelation(values, lag=1):
    """Of `(paths, periods, entries)`, about each period's own mean and spread."""
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    return (standard[:, lag:] * standard[:, :-lag]).mean(axis=(0, 1))


def extremes(process, periods):
    """The least and the greatest outcome over every run of each period's lowest and highest rows."""
    memory = process.start[None]
    found = []
    for period in range(periods):
        rows = process.layer(period).nodes[0].values
        memory = memory.repeat(len(rows), axis=0)
        outcomes = process.outcomes(period, memory, np.tile(rows, (len(memory) // len(rows), 1)))
        found += [outcomes.min(), outcomes.max()]
        by_memory = outcomes.reshape(-1, len(rows))
        kept = np.concatenate(
            [
                pick(by_memory, axis=1) + len(rows) * np.arange(len(by_memory))
                for pick in (np.argmin, np.argmax)
            ]
        )
        memory = process.remember(period, memory[kept], outcomes[kept])
    return min(found), max(found)


@pytest.mark.parametrize("slopes", [[0.8], [-0.5], [1.1, -0.4]])
def test_it_recovers_the_slopes_and_the_errors(slopes):
    Y = dated(200 + season(N) + persistent(N, slopes, 5))
    process = learned(shop(12), Y)
    assert process.memory.names == ("demand_lag1", "demand_lag2")[: len(slopes)]
    assert process.start == pytest.approx(Y[0].to_numpy()[::-1][: len(slopes)])
    assert process.slopes.mean(axis=0)[0] == pytest.approx(slopes, abs=0.08)
    assert process.layer(0).nodes[0].size <= 100
    assert paths(process, 1).std() == pytest.approx(5, rel=0.08)


def test_independent_outcomes_get_no_memory():
    planner = leopt.Prescriber(shop(12))
    histories = [dated(100 + season(120) + persistent(120, [], 10, seed)) for seed in range(20)]
    assert sum(planner.fit(None, Y).process().memory.size for Y in histories) <= 3


@pytest.mark.parametrize("level", [0.2 * np.arange(N + 12), 40.0 * (np.arange(N + 12) > 500)])
def test_a_trend_or_a_new_level_is_not_taken_for_persistence(level):
    mean = 100 + level + season(N + 12)
    process = learned(shop(12), dated(mean[:N] + persistent(N, [], 8)))
    assert process.memory.size == 0
    assert paths(process, 12).mean(axis=0)[:, 0] == pytest.approx(mean[N:], abs=3)


def test_a_wandering_level_takes_one_number():
    level = 300 + persistent(N, [1], 2, seed=1)
    process = learned(shop(12), dated(level + persistent(N, [], 8)))
    assert process.memory.names == ("demand_level",)
    assert paths(process, 1).mean() == pytest.approx(level[-1], abs=8)


def test_errors_have_their_size_out_of_sample():
    errors = []
    sizes = []
    model = shop(1)
    for seed in range(40):
        Y = dated(100 + season(73) + persistent(73, [0.6], 10, seed))
        rows = paths(learned(model, Y[:-1]), 1)
        # The last error is drawn anew in each history, so its variance is known.
        errors.append(100 + season(73)[-1] + 0.6 * (Y.iloc[-2, 0] - 100 - season(73)[-2]) - rows.mean())
        sizes.append(rows.var())
    assert np.mean(sizes) == pytest.approx(100 + np.mean(np.square(errors)), rel=0.12)


def test_covariates_move_their_periods_and_widen_those_without():
    x = np.random.default_rng(1).normal(size=N + 3)
    Y = dated(100 + lfilter([1], [1, -0.6], 10 * x) + persistent(N + 3, [0.6], 4))
    X = dated({"heat": x})
    planner = leopt.Prescriber(shop(3)).fit(X[:N], Y[:N])
    expected = 100 + lfilter([1], [1, -0.6], 10 * x[N:], zi=[0.6 * (Y.iloc[N - 1, 0] - 100)])[0]
    assert paths(planner.process(X[N:]), 3).mean(axis=0)[:, 0] == pytest.approx(expected, abs=1.5)
    spreads = paths(planner.process(X[N : N + 1]), 3).std(axis=0)[:2, 0]
    assert spreads == pytest.approx([4, np.sqrt(100 + 16 + 0.36 * 16)], rel=0.1)


def test_one_entry_can_lead_another():
    rain = persistent(N + 1, [], 10)
    Y = dated({"up": 100 + rain[1:], "down": 100 + 0.8 * rain[:-1] + persistent(N, [], 5, seed=1)})
    process = learned(shop(2, 2, ["up", "down"]), Y)
    assert process.memory.names == ("demand_lag1[up]",)
    assert process.slopes[0, :, 0] == pytest.approx([0, 0.8], abs=0.06)


@pytest.mark.parametrize(
    ("values", "upper"),
    [
        (100 * np.exp(persistent(N, [0.8], 0.4)), np.inf),
        (np.maximum(20 + season(N) + persistent(N, [0.9], 8), 0), np.inf),
        (np.maximum(30 + persistent(N, [1.2, -0.5], 6), 0), np.inf),
        (np.maximum(300 - 0.5 * np.arange(N) + persistent(N, [-0.6], 5), 0), np.inf),
        (np.clip(50 + persistent(N, [0.5], 20), 0, 100), 100),
    ],
)
def test_no_run_of_errors_leaves_the_range(values, upper):
    process = learned(shop(9, limits=(0, upper)), dated(values))
    least, most = extremes(process, 9)
    assert least >= -1e-9
    assert most <= upper + 1e-9
    assert process.memory.size


def test_multiplicative_errors_keep_the_moments():
    values = 100 * np.exp(persistent(3000, [0.7], 0.25))
    found = paths(learned(shop(24), dated(values, "D")), 24)[:, 12:]
    assert found.mean() == pytest.approx(values.mean(), rel=0.04)
    assert found.std() == pytest.approx(values.std(), rel=0.1)
    assert autocorrelation(found) == pytest.approx(0.7, abs=0.05)


def test_output_between_two_limits_keeps_its_persistence():
    values = np.clip(40 + persistent(3000, [0.93], 10), 0, 100)
    found = paths(learned(shop(30, limits=(0, 100)), dated(values, "h")), 30)[:, 20:]
    assert 0 <= found.min() < found.max() <= 100
    assert autocorrelation(found) == pytest.approx(autocorrelation(values.reshape(-1, 10, 1)), abs=0.05)


def test_closed_days_stay_closed():
    Y = dated(100 + persistent(N, [0.7], 8), "D")
    Y[Y.index.day_of_week == 6] = 0
    found = paths(learned(shop(7), Y), 7)[..., 0]
    is_sunday = (Y.index[-1].day_of_week + 1 + np.arange(7)) % 7 == 6
    assert not found[:, is_sunday].any()
    assert found[:, ~is_sunday].min() > 30


def test_a_price_gets_a_chain_beside_an_autoregression():
    Y = dated({"price": 50 + season(N) + persistent(N, [0.8], 5), "load": 100 + persistent(N, [0.6], 8, 1)})
    process = learned(battery(24), Y)
    assert process.memory.names == ("load_lag1",)
    layer = process.layer(12)
    assert len(layer.nodes) > 4
    assert sum(node.size for node in layer.nodes) <= 100
    found = paths(process, 24)[:, 12:]
    assert found.mean(axis=0)[:, 0] == pytest.approx(50 + season(12), abs=3)
    assert found.std(axis=0).mean(axis=0) == pytest.approx([5 / 0.6, 10], rel=0.12)
    assert autocorrelation(found) == pytest.approx([0.8, 0.6], abs=0.07)
    prices = np.array([[node.mean[0], 100] for node in layer.nodes])
    assert list(process.locate(12, np.full(len(prices), -1), prices, None)) == list(range(len(prices)))


def test_gaps_neither_shift_the_seasons_nor_hide_the_spread():
    Y = dated(100 + season(N) + persistent(N, [0.8], 5))
    kept = np.random.default_rng(0).random(N) > 0.2
    kept[-3:] = True, False, False
    process = learned(shop(1), Y[kept], coming=pd.DataFrame(index=[Y.index[-1] + pd.DateOffset(months=1)]))
    masked = learned(shop(1), Y.where(pd.Series(kept, Y.index), axis=0), observed=kept)
    expected = 100 + 0.8**3 * (Y.iloc[-3, 0] - 100 - season(N)[-3])
    for found in paths(process, 1), paths(masked, 1):
        assert found.mean() == pytest.approx(expected, abs=2.5)
        assert found.std() == pytest.approx(5 * np.sqrt(1 + 0.8**2 + 0.8**4), rel=0.1)


def test_numbered_periods_show_their_season():
    values = 100 + 40 * (np.arange(N + 12) % 12 == 5)
    found = paths(learned(shop(12), values[:N] + persistent(N, [], 5)), 12)
    assert found.mean(axis=0)[:, 0] == pytest.approx(values[N:], abs=2.5)


@pytest.mark.parametrize("model", [shop(None, shape=2, discount=0.9), battery(None, discount=0.9)])
def test_an_endless_process_keeps_its_seasons(model):
    Y = dated(np.column_stack([100 + season(N) + persistent(N, [0.7], 5, seed) for seed in range(2)]))
    found = paths(learned(model, Y), 60)[:, 48:]
    assert found.mean(axis=0)[:, 0] == pytest.approx(100 + season(12), abs=3)
    assert autocorrelation(found) == pytest.approx([0.7, 0.7], abs=0.08)


def test_the_other_forecasters():
    Y = dated(100 + season(N) + persistent(N, [0.8], 5))
    mean = paths(learned(shop(6), Y), 6).mean(axis=0)
    march = learned(shop(6), Y, forecaster=leopt.Empirical()).layer(2).nodes[0]
    assert march.values[:, 0] == pytest.approx(np.sort(Y[0][Y.index.month == 3]))
    point = paths(learned(shop(6), Y, forecaster=leopt.PointForecast()), 6)
    assert np.abs(point - mean).max() < 0.2
    fan = learned(shop(6), Y, forecaster=leopt.Fan(paths=40))
    assert [len(fan.layer(period).nodes) for period in (1, 5)] == [40, 40]
    assert paths(fan, 6).mean(axis=0) == pytest.approx(mean, abs=1)


def test_a_few_rows_stand_for_many():
    rows = np.exp(np.random.default_rng(0).multivariate_normal([0, 0], [[0.2, 0.1], [0.1, 0.2]], 5000))
    few = condensed(rows)
    assert few.shape == (100, 2)
    assert few.mean(axis=0) == pytest.approx(rows.mean(axis=0))
    assert np.cov(few.T, ddof=0) == pytest.approx(np.cov(rows.T, ddof=0), abs=0.01)


def test_brazils_inflows(data):
    inflows = np.array(json.loads((data / "hydro/brazil4.json").read_text())["inflow_month_year_region"])
    years = inflows.swapaxes(0, 1)
    found = paths(learned(shop(36, 4), dated(years.reshape(-1, 4))), 36)[:, 24:]
    recent = years[-20:]  # two regions have had a new level since 1972 and 1993
    assert found.min() >= 0
    assert found.mean(axis=(0, 1)) == pytest.approx(recent.mean(axis=(0, 1)), rel=0.2)
    assert (found.std(axis=0) / years.std(axis=0)).mean(axis=0) == pytest.approx(np.ones(4), abs=0.3)
    assert autocorrelation(found) == pytest.approx(autocorrelation(years), abs=0.08)


def test_states_on_a_line_are_those_of_lloyds_algorithm_in_the_plane():
    points = np.random.default_rng(0).gamma(2, size=(2000, 1))
    assert np.array_equal(_clusters(points, 12), _clusters(np.hstack([points, 0 * points]), 12))
