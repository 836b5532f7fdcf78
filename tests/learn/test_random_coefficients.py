import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer

from leopt import InputError
from leopt.forecast.random_coefficients import RandomCoefficients


def history(n=40, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(3, 1, (n, 2)) @ [[1, 0.8], [0, 1]]
    return X, 4 + X @ [[1, -2], [0.5, 3]] + rng.normal(size=(n, 2)) @ [[1, 2], [0, 1]]


def covariance(draws):
    return np.cov(draws.reshape(len(draws), -1).T, ddof=0)


def test_the_coefficients_have_the_covariance_that_statsmodels_reports():
    X, Y = history()
    fits = [sm.OLS(y, PolynomialFeatures(2).fit_transform(X)).fit() for y in Y.T]
    forecaster = RandomCoefficients(PolynomialFeatures(2, include_bias=False)).fit(X, Y)
    between = np.cov([fit.resid for fit in fits], ddof=6)
    np.testing.assert_allclose(forecaster.draws_.mean(axis=0).T, [fit.params for fit in fits])
    np.testing.assert_allclose(forecaster.standard_errors_.T, [fit.bse for fit in fits])
    np.testing.assert_allclose(covariance(forecaster.draws_[:, :, 1]), fits[1].cov_params())
    np.testing.assert_allclose(covariance(forecaster.draws_), np.kron(fits[0].normalized_cov_params, between))


def test_uncorrelated_coefficients_keep_only_their_variances():
    X, Y = history()
    errors = np.column_stack([sm.OLS(y, sm.add_constant(X)).fit().bse for y in Y.T])
    draws = RandomCoefficients(correlated=False).fit(X, Y).draws_
    np.testing.assert_allclose(covariance(draws), np.diag(errors.ravel() ** 2), atol=1e-10)


@pytest.mark.filterwarnings("ignore:.*rank-deficient")
@pytest.mark.parametrize("additive", [False, True])
@pytest.mark.parametrize(
    "basis",
    [None, PolynomialFeatures(2), SplineTransformer(3), OneHotEncoder()],
    ids=lambda basis: repr(basis),
)
def test_scenarios_have_the_forecasts_standard_error_also_in_a_deficient_design(basis, additive):
    X, Y = history()
    X = np.c_[X, X.sum(axis=1), np.full(40, 0.1)] if basis is None else X.round()
    forecaster = RandomCoefficients(basis, additive=additive).fit(X, Y)
    functions = X if basis is None else forecaster.basis_.transform(X)
    design = np.c_[np.ones(40), functions.toarray() if hasattr(functions, "toarray") else functions]
    expected = sm.OLS(Y[:, 1], design).fit().get_prediction()
    values = np.array([one.values[:, 1] for one in forecaster.distributions(X)])
    assert forecaster.rank_ == np.linalg.matrix_rank(design) < design.shape[1]
    np.testing.assert_allclose(values.mean(axis=1), expected.predicted_mean)
    np.testing.assert_allclose(values.std(axis=1), expected.se_obs if additive else expected.se_mean)


def test_the_units_of_a_feature_do_not_matter():
    X, Y = history()
    plain, scaled = (
        RandomCoefficients().fit(X * unit, Y).distribution(X[0] * unit) for unit in (1, [1e12, 1e-6])
    )
    np.testing.assert_allclose(plain.mean, scaled.mean)
    np.testing.assert_allclose(covariance(plain.values), covariance(scaled.values))


def test_intervals_cover_the_mean_and_with_the_additive_error_the_outcome():
    truth, means, outcomes = 4 + 5 * 1 + 5 * 0.5, [], []
    for seed in range(200):
        X, Y = history(60, seed)
        narrow, wide = (
            np.quantile(
                RandomCoefficients(None, True, additive, samples=256)
                .fit(X, Y[:, 0])
                .distribution([5, 5])
                .values,
                [0.05, 0.95],
            )
            for additive in (False, True)
        )
        means.append(narrow[0] < truth < narrow[1])
        outcomes.append(np.diff(stats.norm.cdf(wide, truth)))
    assert np.mean(means) == pytest.approx(0.9, abs=0.06)
    assert np.mean(outcomes) == pytest.approx(0.9, abs=0.02)


def test_more_targets_than_rows_keep_their_names_and_spread():
    X, _ = history(12)
    Y = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 50))).add_prefix("item").assign(flat=7.0)
    found = RandomCoefficients(additive=True, samples=60).fit(X, Y).distribution(X[0])
    expected = [sm.OLS(Y[name], sm.add_constant(X)).fit().get_prediction().se_obs[0] for name in Y]
    assert found.columns == tuple(Y.columns)
    np.testing.assert_allclose(found.values.std(axis=0), expected, rtol=0.25, atol=1e-9)


@pytest.mark.parametrize(
    ("forecaster", "change", "message"),
    [
        (RandomCoefficients(LinearRegression()), {}, "basis must be a scikit-learn transformer"),
        (RandomCoefficients(np.sqrt), {}, "or FunctionTransformer"),
        (RandomCoefficients(PolynomialFeatures(4)), {}, "fits all 8 rows exactly"),
        (RandomCoefficients(correlated="no"), {}, "correlated must be True or False"),
        (RandomCoefficients(samples=0.5), {}, "samples must be"),
        (RandomCoefficients(), {"b": [1, np.nan] * 4}, "missing value .* column 'b', row 1"),
        (RandomCoefficients(), {"b": ["x", "y"] * 4}, "'x' in column 'b', row 0"),
        (RandomCoefficients(), {"b": pd.date_range("2024", periods=8)}, "column 'b', row 0"),
    ],
)
def test_bad_input_is_named(forecaster, change, message):
    X, Y = history(8)
    with pytest.raises(InputError, match=message):
        forecaster.fit(pd.DataFrame(X, columns=["a", "b"]).assign(**change), Y)
