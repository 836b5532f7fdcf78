import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from statsmodels.api import OLS
from statsmodels.datasets import elec_equip
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from leopt import History, InputError
from leopt.forecast.time_series.forecaster import TimeSeries
from leopt.forecast.time_series.models import smoothing_state
from leopt.forecast.time_series.rivals import Family, Rivals


def autoregression(count, seed=0, phi=0.7):
    return 50 + lfilter([1], [1, -phi], np.random.default_rng(seed).normal(0, 2, count + 50))[50:]


def daily(values, start="2024-01-01", freq="D"):
    return pd.Series(values, pd.date_range(start, periods=len(values), freq=freq), name="demand")


@pytest.fixture(scope="module")
def equipment():
    return elec_equip.load().data.iloc[:, 0].asfreq("MS")


@pytest.mark.parametrize("errors", ["bootstrap", "normal"])
def test_ar1_paths_have_the_closed_form_mean_and_covariance(errors):
    y = np.r_[autoregression(5000), 58]
    paths = TimeSeries(order=(1, 0, 0), horizon=4, errors=errors, paths=50_000).fit(None, y).distribution()
    i, j = np.meshgrid(np.arange(1, 5), np.arange(1, 5))
    covariance = 4 * 0.7 ** np.abs(i - j) * (1 - 0.49 ** np.minimum(i, j)) / 0.51
    assert paths.mean == pytest.approx(50 + 8 * 0.7 ** i[0], abs=0.25)
    assert np.cov(paths.values.T) == pytest.approx(covariance, rel=0.08)
    assert not paths.exact


def test_a_seasonal_arima_agrees_with_statsmodels_also_after_appending_across_a_gap(equipment):
    orders = {"order": (1, 1, 1), "seasonal_order": (0, 1, 1, 12)}
    ours = TimeSeries(horizon=14, paths=40_000, **orders).fit(None, equipment[:200])
    theirs = ARIMA(equipment[:200], **orders).fit()
    later = equipment[200:230].copy()
    later.iloc[:3] = np.nan
    # Three coefficients and the shocks' size, from 187 periods, widen the paths by 2%.
    for one, other in ((ours, theirs), (ours.append(None, later[3:]), theirs.append(later))):
        paths, forecast = one.distribution(), other.get_forecast(14)
        assert paths.mean == pytest.approx(forecast.predicted_mean.values, abs=0.15)
        assert paths.values.std(axis=0) == pytest.approx(1.02 * forecast.se_mean.values, rel=0.02)


def test_smoothing_agrees_with_statsmodels(equipment):
    model = {"trend": "add", "damped_trend": True, "seasonal": "add", "seasonal_periods": 12}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        initial = {"initial_level": 0, "initial_trend": 0, "initial_seasonal": np.zeros(12)}
        early, whole = (
            ETSModel(y, initialization_method="known", **initial, **model).smooth([0.5, 0.1, 0.2, 0.9])
            for y in (equipment[:200].values, equipment)
        )
    state, errors = smoothing_state(early, 0, 1).filter(equipment[200:].values)
    forecast, loadings = state.ahead(30)
    expected = whole.get_prediction(len(equipment), len(equipment) + 29)
    assert errors == pytest.approx(whole.resid[200:].values)
    assert forecast == pytest.approx(expected.predicted_mean.values)
    assert whole.mse * (loadings**2).sum(axis=1) == pytest.approx(np.asarray(expected.var_pred_mean))


@pytest.mark.parametrize(
    ("model", "phi", "slope", "wave"), [("arima", 0.5, 0.1, 3), ("arima", 1, 0.2, 0), ("smoothing", 1, 0, 3)]
)
def test_ranges_from_two_years_of_months_hold_their_level(model, phi, slope, wave):
    months = np.arange(30)
    mean = 50 + slope * months + wave * np.sin(2 * np.pi * months / 12)
    powers = phi ** np.arange(7.0)
    sums = np.array([np.eye(6)[0], np.eye(6)[5], np.ones(6)])  # the next month, the sixth, and the total
    spreads = np.linalg.norm(sums @ np.tril(toeplitz(powers[:6])), axis=1)
    held = []
    for seed in range(40):
        errors = lfilter([1], [1, -phi], np.random.default_rng(seed).normal(size=24))
        paths = TimeSeries(model, horizon=6).fit(None, daily(mean[:24] + errors, freq="MS")).distribution()
        truth = stats.norm(sums @ (mean[24:] + errors[-1] * powers[1:]), spreads)
        held.append(np.diff(truth.cdf(np.quantile(paths.values @ sums.T, [0.025, 0.975], axis=0)), axis=0))
    assert np.mean(held, axis=0) == pytest.approx(np.full((1, 3), 0.95), abs=0.05)


def test_a_regression_has_the_prediction_interval_of_least_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(17, 3))
    X[15:] *= 4
    y = X.sum(axis=1) + rng.normal(size=17)
    fitted = TimeSeries(order=(0, 0, 0), errors="normal", paths=40_000).fit(X[:15], y[:15])
    design = np.c_[X, np.ones(17)]
    exact = OLS(y[:15], design[:15]).fit().get_prediction(design[15:]).conf_int(obs=True)
    found = np.quantile(fitted.distribution(X[15:]).values, [0.025, 0.975], axis=0).T
    assert_allclose(found, exact, atol=0.02 * np.ptp(exact, axis=1).min())


def test_the_rivals_weigh_a_series_by_its_student_density():
    y = autoregression(20)
    rivals = Rivals(y, np.empty((20, 0)), Family(order=(1, 0, 0), trend=False, season=1, may_bend=False))
    found = (rivals.evidence(20) - rivals.evidence(19))[:, 0]
    for number, density in enumerate(found):
        earlier = Rivals(y[:19], np.empty((19, 0)), Family((1, 0, 0), False, 1, False)).model(number, 1.0)
        centre, spread = earlier.ahead(np.empty((1, 0)), 19, 0)
        assert density == pytest.approx(stats.t(18, centre, spread).logpdf(y[19]).item(), abs=1e-6)


@pytest.mark.parametrize("errors", ["bootstrap", "normal"])
def test_series_keep_their_correlation(errors):
    shocks = np.random.default_rng(0).multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], 400)
    Y = pd.DataFrame({"walk": shocks[:, 0].cumsum(), "noise": 100 + shocks[:, 1]})
    fitted = TimeSeries(horizon=3, errors=errors).fit(None, Y)
    paths = fitted.distribution()
    assert paths.entry_shape == (3, 2)
    assert np.corrcoef(paths.values[:, :2].T)[0, 1] == pytest.approx(-0.8, abs=0.06)
    assert fitted.append(None, Y[-5:].values).distribution().mean == pytest.approx(
        fitted.append(None, Y[-5:].reset_index(drop=True)[["noise", "walk"]]).distribution().mean
    )


@pytest.mark.parametrize("model", ["arima", "smoothing"])
def test_covariates_move_their_own_period(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.normal(1e4, 1e3, 300), "offer": rng.choice(["none", "flyer"], 300)})
    y = rng.normal(size=300).cumsum() - 0.005 * X["price"] + 10 * (X["offer"] == "flyer")
    fitted = TimeSeries(model).fit(X, y)
    plain = fitted.distribution({"price": [1e4] * 3, "offer": ["none"] * 3})
    moved = fitted.distribution({"price": [1e4, 1.1e4, 1e4], "offer": ["none", "none", "flyer"]})
    assert moved.mean - plain.mean == pytest.approx([0, -5, 10], abs=0.3)
    with pytest.raises(InputError, match="fitted with the covariates 'price', 'offer'"):
        fitted.set_params(horizon=3).distribution()


@pytest.mark.parametrize("model", ["arima", "smoothing"])
@pytest.mark.parametrize(("freq", "season"), [("D", 7), ("B", 5), ("QS", 4), ("W", 52), ("6h", 4)])
def test_the_season_comes_from_the_dates(model, freq, season):
    wave = 20 * np.sin(2 * np.pi * np.arange(170) / season)
    y = daily(100 + wave[:160] + np.random.default_rng(0).normal(size=160), freq=freq)
    assert TimeSeries(model, horizon=10).fit(None, y).distribution().mean == pytest.approx(
        100 + wave[160:], abs=2
    )


@pytest.mark.parametrize("model", ["arima", "smoothing"])
def test_series_without_noise(model):
    for values, expected in (([5] * 30, [5, 5]), ([0] * 30, [0, 0]), (range(30), [30, 31])):
        paths = TimeSeries(model, horizon=2).fit(None, daily(list(values))).distribution()
        assert paths.values == pytest.approx(np.tile(expected, (1000, 1)), abs=0.2)


def test_log_paths_are_positive_and_keep_growing():
    y = np.exp(np.random.default_rng(0).normal(0.05, 0.02, 100).cumsum())
    paths = TimeSeries(horizon=10, log=True).fit(None, y).distribution()
    assert np.median(paths.values[:, -1]) == pytest.approx(y[-1] * np.exp(0.5), rel=0.05)


def test_rolling_equals_appending_and_never_looks_ahead():
    y = daily(autoregression(112))
    fitted = TimeSeries(order=(1, 0, 1), horizon=3).fit(None, y[:100])
    before = fitted.distribution().values
    found = list(fitted.rolling(None, y[100:], step=1))
    changed = list(fitted.rolling(None, y[100:].where(y[100:].index < y.index[105], 0), step=1))
    assert [np.array_equal(a.values, b.values) for a, b in zip(found, changed, strict=True)] == [1] * 6 + [
        0
    ] * 4
    assert found[4].values == pytest.approx(fitted.append(None, y[100:104]).distribution().values)
    assert np.array_equal(fitted.distribution().values, before)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-01", periods=60, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.date_range("2020-01-01", periods=60, freq="MS") + pd.Timedelta(days=14),
        pd.date_range("2024-01-01", periods=60).strftime("%Y-%m-%d"),
        pd.Index(pd.date_range("2024-01-01", periods=60).date),
        pd.Index(range(1700, 2000, 5)),
    ],
)
def test_any_even_index_in_any_order(index):
    y, model = pd.Series(autoregression(60), index), TimeSeries(order=(1, 0, 0), horizon=3)
    expected = (
        model.fit(None, y.values[:50]).append(None, y.values[50:55]).set_params(horizon=5).distribution()
    )
    fitted = model.fit(None, y[:50].sample(frac=1, random_state=0)).append(None, y.iloc[50:55].iloc[::-1])
    after_gap = fitted.distribution(pd.DataFrame(index=index[57:]))
    assert after_gap.mean == pytest.approx(expected.mean[2:], abs=0.3)
    assert after_gap.values.std(axis=0) == pytest.approx(expected.values.std(axis=0)[2:], rel=0.1)


Y = daily(autoregression(40))


@pytest.mark.parametrize(
    ("arguments", "X", "y", "message"),
    [
        ({}, None, Y.drop(Y.index[9]), "not evenly spaced.*2024-01-09 to 2024-01-11"),
        ({}, None, pd.concat([Y, Y[3:4]]), "More than one row has the period 2024-01-04"),
        ({}, None, Y.set_axis(Y.index.strftime("%d/%m/%Y")), "needs an index of dates"),
        ({}, None, Y[:6], "needs 10 periods"),
        ({}, Y.to_frame(), Y, "'demand' of X is the series itself"),
        ({}, pd.DataFrame({"day": Y.index}), Y.values, "dates in column 'day'"),
        ({}, pd.DataFrame({"rain": Y.shift()}), Y, "missing covariate in column 'rain'"),
        ({"log": True}, None, Y - 50, "log=True needs positive values"),
        ({"seasonal_order": (0, 1, 1, 24)}, None, Y, "needs at least"),
        ({"seasonal_order": (0, 1, 1)}, None, Y.values, "give season="),
        ({"order": (1, 0)}, None, Y, "order must be whole numbers"),
        ({"model": "smoothing", "order": (1, 0, 0)}, None, Y, "only to model='arima'"),
        ({"model": "prophet"}, None, Y, "model must be one of"),
        ({"paths": 0}, None, Y, "paths must be a whole number"),
    ],
)
def test_bad_histories_and_arguments(arguments, X, y, message):
    with pytest.raises(InputError, match=message):
        TimeSeries(**arguments).fit(X, y)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (Y[25:], "must come after the history, which ends at 2024-01-30"),
        (Y[30:].iloc[::2], "expected 2024-02-01, but found 2024-02-02"),
        (Y.reset_index(drop=True)[30:], "another kind of index"),
        (Y.values, "starts with the history itself"),
        (Y[30:].rename("sales"), "no column for 'demand'"),
    ],
)
def test_bad_later_rows(later, message):
    with pytest.raises(InputError, match=message):
        TimeSeries(order=(1, 0, 0)).fit(None, Y[:30]).append(None, later)


@pytest.mark.parametrize("order", [None, (2, 0, 0)])
def test_exact_curves_and_cycles_give_paths_near_the_series(order):
    for y in (np.arange(23.0) ** 2, np.arange(24) % 2, np.arange(11.0) ** 2):
        paths = TimeSeries(order=order, horizon=3).fit(None, y).distribution()
        assert np.abs(paths.values - y[-1]).max() < 3 * np.ptp(y)


@pytest.mark.parametrize("model", ["arima", "smoothing"])
def test_the_size_of_the_shocks_follows_the_season_down_to_closed_days(model):
    days = pd.date_range("2024-01-01", periods=283)
    level = np.array([10, 20, 40, 40, 100, 200, 0])[days.day_of_week]
    y = pd.Series(level * np.random.default_rng(0).normal(1, 0.1, 283), days)
    orders = {"order": (0, 0, 0), "seasonal_order": (0, 1, 1)} if model == "arima" else {"trend": False}
    fitted = TimeSeries(model, horizon=7, **orders).fit(None, y[:271])
    later = fitted.append(History.of(None, y[271:276]))
    for forecaster, first in (fitted, 271), (later, 276), (later.resampled(np.random.default_rng(0)), 276):
        assert_allclose(forecaster.distribution().values.std(axis=0), 0.1 * level[first:][:7], rtol=0.45)
    opened = later.append(None, y[276:] + 1)
    assert opened.distribution().values.std(axis=0).min() > 0


def test_a_day_that_an_intermittent_series_missed_by_chance_is_not_closed():
    days = pd.date_range("2024-01-01", periods=28)
    y = pd.Series(np.tile([1, 0, 0, 2, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0], 2), days)
    assert TimeSeries(horizon=7, order=(0, 0, 0)).fit(None, y).distribution().values.max(axis=0).min() > 0


def test_smoothing_does_not_take_the_season_for_a_covariates_effect():
    rng = np.random.default_rng(2)
    days = pd.date_range("2024-01-01", periods=140)
    X = pd.DataFrame({"promo": rng.binomial(1, 0.2, 140), "weekend": days.day_of_week > 4}, days)
    y = np.array([0, 5, -10, 0, 30, 80, -60])[days.day_of_week] + 5 * X["promo"] + rng.normal(size=140)
    fitted = TimeSeries("smoothing", trend=False).fit(X, y)
    means = [fitted.distribution(X[:1].assign(promo=on).reset_index(drop=True)).mean for on in (0, 1)]
    assert_allclose(np.ravel(means), [0, 5], atol=0.8)


def test_a_large_shock_lasts_in_a_random_walk_but_fades_with_the_season_that_scales_it():
    days = pd.date_range("2024-01-01", periods=700)
    sizes = np.array([1, 4, 10, 10, 4, 1, 1])
    size = sizes[days.day_of_week]
    walk = pd.Series(np.cumsum(size * np.random.default_rng(0).normal(size=700)), days)
    found = TimeSeries(horizon=7, order=(0, 1, 0), season=7, seasonal_order=(0, 0, 0)).fit(None, walk)
    assert_allclose(found.distribution().values.std(axis=0), np.sqrt(np.cumsum(sizes**2)), rtol=0.25)
    clouds = pd.Series(size * lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=700)), days)
    found = TimeSeries(horizon=7, order=(1, 0, 0), season=7, seasonal_order=(0, 0, 0)).fit(None, clouds)
    spread = found.distribution().values.std(axis=0)
    assert spread[6] < spread[3] / 4


def test_rolling_with_a_gap_forecasts_across_the_periods_that_it_has_not_seen():
    y = pd.Series(
        np.cumsum(np.random.default_rng(0).normal(size=60)), pd.date_range("2024-01-01", periods=60)
    )
    fitted = TimeSeries(horizon=2, order=(1, 1, 0), paths=20).fit(None, y[:50])
    found = list(fitted.rolling(History.of(None, y[50:]), None, 2, gap=3))[-1]
    expected = fitted.append(None, y[50:55]).distribution(pd.DataFrame(index=y.index[58:]))
    assert_allclose(found.values, expected.values)


def test_hours_as_periods_keep_a_closed_weekday_at_zero():
    hours = pd.period_range("2025-01-06", periods=4 * 27, freq="6h")  # until a Saturday night
    sales = pd.Series(np.random.default_rng(0).uniform(5, 9, len(hours)), hours) * (hours.day_of_week < 6)
    paths = TimeSeries("smoothing", horizon=5, paths=20).fit(None, sales).distribution().values
    assert not paths[:, :4].any()
    assert paths[:, 4].all()
