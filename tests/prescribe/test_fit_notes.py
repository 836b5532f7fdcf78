"""What a plan or an evaluation says about the fit behind it, and columns that must not meet by position."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression

import leopt
from leopt import Empirical, GivenForecast, InputError, PointForecast, Prescriber, Residuals
from leopt.examples import bakery, wyndor

X, Y = bakery.generated_history(60)


def notes(forecaster, X=X, Y=Y, **options):
    return " ".join(Prescriber(bakery.problem, forecaster, **options).fit(X, Y).decide(X[:1]).attrs["notes"])


def test_an_ordinary_fit_has_no_notes():
    assert notes(Residuals(LinearRegression(), "jackknife", outliers=6)) == ""


def test_removed_outliers_are_named():
    typos = Y.copy()
    typos.loc["2025-01-09", "muffin"] = 1000
    assert "1 row of the history as an outlier: 2025-01-09." in notes(
        Residuals(outliers=6), X[::-1], typos[::-1]
    )


@pytest.mark.parametrize(
    ("regressor", "used"), [(Lasso(), "folds"), (RandomForestRegressor(30), "out-of-bag trees")]
)
def test_a_stand_in_for_the_jackknife_is_named(regressor, used):
    assert f"the residuals come from {used}" in notes(Residuals(regressor, "jackknife"))
    assert notes(Residuals(regressor)) == ""


def test_a_target_among_the_features_is_named():
    assert "'sold' equals a target" in notes(Residuals(), X.assign(sold=Y["muffin"]))


@pytest.mark.parametrize("kind", [Residuals, PointForecast])
@pytest.mark.parametrize("masked", [False, True])
def test_the_default_ols_keeps_a_flag_beside_a_revenue(kind, masked):
    wide = X[["weekend"]].assign(revenue=1e7 * X["temperature"])
    exact = pd.DataFrame(dict.fromkeys(Y, 10 + 30 * X["weekend"]))
    seen = np.arange(exact.size).reshape(exact.shape) % 7 >= masked
    plan = Prescriber(bakery.problem, kind(), observed=seen).fit(wide, exact).decide(wide[:7])
    assert_allclose(plan, exact[:7], rtol=1e-6)
    if hasattr(LinearRegression(), "tol"):
        assert "LinearRegression ignored a direction" in notes(kind(LinearRegression()), wide, exact)


def test_a_mask_that_does_not_reach_the_scored_rows_is_named():
    planner = Prescriber(bakery.problem, Empirical()).fit(X[:50], Y[:50], observed=np.arange(50) > 3)
    assert "all were scored" in planner.evaluate(X[50:], Y[50:]).notes[0]
    assert not planner.evaluate(X[50:], Y[50:], observed=np.ones(10)).notes


def test_a_forecast_that_ignores_the_controls_says_so():
    spend = pd.DataFrame(np.random.default_rng(0).uniform(5, 45, (20, 2)), columns=["TV", "Radio"])
    planner = Prescriber(wyndor.problem, Empirical(), controls={"TV": "tv", "Radio": "radio"})
    found = planner.fit(spend, spend @ [0.1, 0.2]).decide().attrs["notes"]
    assert "The forecast does not respond to the controls." in found


def test_held_out_targets_that_match_the_history_in_part_are_refused():
    unlabelled = leopt.from_cvxpy(bakery.model, first_stage=[bakery.bake], uncertain=[bakery.demand])
    planner = Prescriber(unlabelled, Empirical()).fit(X, Y)
    with pytest.raises(InputError, match="match only some"):
        planner.score(X, Y.iloc[:, ::-1].rename(columns={"muffin": "cake"}))


@pytest.mark.parametrize("pattern", [None, "{}_forecast"])
def test_given_forecasts_meet_an_unnamed_y_by_the_labels(pattern):
    forecasts = Y.shift(7).bfill().iloc[:, ::-1].rename(columns=(pattern or "{}").format)
    named, unnamed = (
        Prescriber(bakery.problem, GivenForecast(pattern)).fit(forecasts, actuals).decide(forecasts[:3])
        for actuals in (Y, Y.to_numpy())
    )
    assert_allclose(unnamed, named)
