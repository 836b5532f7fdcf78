"""A forecaster says where it plainly misfits, and stays silent where it fits."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from leopt import Empirical, History, LocalWeights, PointForecast, RandomCoefficients, Residuals
from leopt.forecast.misfit import PastErrors

DAYS = pd.date_range("2023-01-01", periods=730)
RNG = np.random.default_rng(0)
X = pd.DataFrame({"promo": RNG.binomial(1, 0.2, 730), "heat": RNG.normal(size=730)}, DAYS)
NOISE = RNG.normal(size=730)
TIME = np.arange(730) / 365
MEAN = 100 + 30 * X["promo"]


def said(forecaster, y, table=X, **options):
    return " ".join(forecaster.fit(table, y, **options).notes())


def autoregression(rng, shape, correlation):
    return lfilter([1], [1, -correlation], rng.normal(size=shape), axis=0)


@pytest.mark.parametrize("rows", [100, 400])
def test_errors_that_fit_seldom_get_a_note(rows):
    rng = np.random.default_rng(rows)
    kinds = [
        lambda: autoregression(rng, (rows, 1), 0.8),
        lambda: np.exp(autoregression(rng, (rows, 1), 0.4)),
        lambda: rng.poisson(0.2, (rows, 10)),
        lambda: autoregression(rng, (rows, 10), 0.6) + autoregression(rng, (rows, 1), 0.6),
    ]
    design = np.c_[np.ones(rows), X[:rows]]
    notes = []
    for draw in kinds:
        history = History.of(X[:rows], draw())
        for _ in range(40):
            y = draw() + 3.0 * design[:, 1:2]
            errors = y - design @ np.linalg.lstsq(design, y)[0]
            notes += PastErrors.of(history.with_outcomes(y), errors, remedy="another").notes
    assert len(notes) <= 3  # of 160


@pytest.mark.parametrize(
    "forecaster",
    [Empirical(), Residuals(), PointForecast(), RandomCoefficients(additive=True), LocalWeights(k=50)],
    ids=repr,
)
def test_growth_is_named_with_its_size(forecaster):
    assert said(forecaster, MEAN + 8 * NOISE) == ""
    note = said(forecaster, MEAN * 1.2**TIME + 8 * NOISE)
    share, size = map(int, re.search(r"last (\d+)% of the history they were (\d+)% above", note).groups())
    growth = 1.2**TIME
    assert size == pytest.approx(100 * (growth[-730 * share // 100 :].mean() / growth.mean() - 1), abs=4)
    assert "AutoForecast" in note


def test_the_remedies_end_the_notes():
    y = MEAN + 8 * NOISE * (1 + 2 * X["promo"])
    assert re.search(r"are (2\.[6-9]|3(\.[0-3])?) times as large where 'promo' is 1", said(Residuals(), y))
    assert said(Residuals(scale=True), y) == ""
    y = MEAN + 8 * NOISE - 30 * (TIME > 1)
    assert "below this forecast" in said(Residuals(), y)
    assert said(Residuals(), y, sample_weight=np.where(TIME > 1, 1, 1e-3)) == ""
    assert said(Residuals(), y.to_numpy(), X.to_numpy()) == ""  # rows without dates have no order


def test_a_spread_that_follows_the_level_or_the_time_is_named():
    level = 100 * np.exp(X["heat"] / 2)
    assert "The spread is not constant" in said(Residuals(), level * (1 + NOISE / 10), level.to_frame("plan"))
    assert "The spread changes over time" in said(Residuals(), MEAN + 8 * NOISE * (1 + 2 * (TIME > 1.5)))


def test_one_series_of_a_long_table_is_named_and_appended_rows_count():
    wide = pd.DataFrame(RNG.normal(100, 5, (300, 6)), DAYS[:300].rename("date"), list("abcdef"))
    wide.iloc[225:, 3] += 20
    table = wide.melt(var_name="item", value_name="sold", ignore_index=False).sort_index(kind="stable")
    fitted = Empirical().fit(History.of(table[["item"]][:1350], table["sold"][:1350], keys="item"))
    assert fitted.notes() == []
    assert "of sold[d] drift" in fitted.append(table[["item"]][1350:], table["sold"][1350:]).notes()[0]


def test_random_coefficients_say_that_they_lack_the_outcomes_spread():
    assert "additive=True" in said(RandomCoefficients(), MEAN + NOISE)
