import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from leopt import InputError, LocalWeights, Residuals
from leopt.forecast.default_pipeline import ColumnTypes, default_pipeline
from leopt.forecast.regression import out_of_sample


def test_a_small_column_beside_a_huge_one_keeps_its_effect():
    X = np.random.default_rng(0).normal(size=(50, 2)) * [1e9, 1e-3]
    y = X @ [1e-9, 1e3]
    assert_allclose(default_pipeline().fit(X, y).predict(X), y, atol=1e-9)


@pytest.mark.parametrize(
    ("step", "periods", "parts"),
    [
        ("D", 10, []),
        ("B", 30, ["weekday"]),
        ("D", 400, ["weekday", "month"]),
        ("h", 100, ["hour"]),
        ("W", 110, ["month"]),
        ("MS", 14, []),
        ("MS", 48, ["month"]),
    ],
)
def test_the_calendar_is_what_the_history_repeats(step, periods, parts):
    X = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=periods, freq=step), "one": 1})
    assert [part for _, part in ColumnTypes().fit(X).calendar_] == parts


def test_a_calendar_column_is_not_added_twice():
    dates = pd.date_range("2020-01-01", periods=400)
    X = pd.DataFrame({"jour": dates.day_name(), "weekend": dates.day_of_week > 4}, dates)
    assert [part for _, part in ColumnTypes().fit(X).calendar_] == ["month"]
    with pytest.raises(InputError, match="X needs its time column or a DatetimeIndex"):
        ColumnTypes().fit(X).transform(X.reset_index(drop=True))


def test_dates_categories_and_gaps_are_learned():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=90, tz="Asia/Tokyo")
    X = pd.DataFrame({"when": dates, "sky": rng.choice(["fog", "sun", None], 90), "id": dates.astype(str)})
    X["heat"] = pd.array(rng.choice([1, 5, 9, None], 90), "Int64")
    y = np.arange(90) + 7 * (dates.day_of_week == 2) + 3 * X["sky"].isna() + X["heat"].fillna(20).astype(int)
    fitted = default_pipeline(calendar=["weekday", "trend"]).fit(X[:70], y[:70])
    assert_allclose(fitted.predict(X[70:]), y[70:])
    assert Residuals(default_pipeline()).fit(X, y).kind_ == "cross_validated"  # the median is a fitted step
    assert Residuals(default_pipeline()).fit(X.dropna(), y[X.dropna().index]).kind_ == "jackknife"


def test_numbers_held_as_objects_are_numbers():
    heat = np.random.default_rng(0).normal(size=60)
    X = pd.DataFrame({"heat": heat.astype(object), "one": 1})
    assert_allclose(default_pipeline().fit(X, 3 * heat).predict(X), 3 * heat, atol=1e-9)


@pytest.mark.parametrize("spell", [lambda dates: dates.date, lambda dates: dates.to_period()])
def test_date_objects_and_periods_give_the_calendar(spell):
    dates = pd.date_range("2024-01-01", periods=60)
    X, y = pd.DataFrame({"when": spell(dates), "one": 1}), 5.0 * (dates.day_of_week == 5)
    assert_allclose(default_pipeline().fit(X, y).predict(X), y, atol=1e-9)


def test_the_same_instant_in_any_zone_gets_the_local_calendar():
    hours = pd.date_range("2024-03-25", periods=24 * 10, freq="h", tz="Europe/Berlin")
    y = 5.0 * (hours.hour == 8)
    for when in (hours, [hour.isoformat() for hour in hours]):
        fitted = default_pipeline().fit(pd.DataFrame({"when": when}), y)
        for later in (hours.tz_convert("Asia/Tokyo"), hours.tz_convert("UTC").astype(str)):
            assert_allclose(fitted.predict(pd.DataFrame({"when": later})), y, atol=1e-9)


@pytest.mark.parametrize("codes", [["001", "002", "010"], ["01.1", "01.10", "02.5"]])
def test_codes_are_categories(codes):
    X = pd.DataFrame({"store": codes * 5})
    y = [50, 300, 100] * 5
    assert_allclose(default_pipeline().fit(X, y).predict(X), y)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize(
    "forecaster", [Residuals(default_pipeline(), scale=True), LocalWeights()], ids=["residuals", "local"]
)
def test_scikit_learns_output_setting_changes_nothing(output, forecaster):
    X, y = stores(60, 5)
    X.loc[3, "price"] = np.nan
    expected = forecaster.fit(X, y).distribution(X[:1]).values
    with config_context(transform_output=output):
        assert_allclose(forecaster.fit(X, y).distribution(X[:1]).values, expected)


def test_arrow_decimals_may_have_gaps():
    prices = pa.array([1.5, None, 2.25, 4.0]).cast(pa.decimal128(4, 2))
    X = pd.DataFrame({"price": pd.arrays.ArrowExtensionArray(prices)})
    assert_allclose(default_pipeline().fit(X, [3, 7, 4.5, 8]).predict(X), [3, 7, 4.5, 8])


def test_a_fold_too_short_for_the_calendar_still_gives_residuals():
    X, y = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=21)}), np.arange(21.0)
    fitted = Residuals(default_pipeline(), "cross_validated", cv=[(range(14), range(14, 21))]).fit(X, y)
    assert_allclose(fitted.residuals_.ravel(), y[14:] - y[:14].mean())
    with pytest.raises(InputError, match="no features to forecast from"):
        Residuals(default_pipeline()).fit(X[:14], y[:14])


def test_the_default_scale_has_the_regressors_calendar():
    X = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=280)})
    y = np.random.default_rng(0).normal(size=280) * np.where(X["when"].dt.day_of_week == 5, 10, 1)
    fitted = Residuals(default_pipeline(), scale=True).fit(X, y)
    friday, saturday = (one.values.std() for one in fitted.distributions(X[4:6]))
    assert saturday > 4 * friday


def test_measurements_held_as_text_are_not_dropped_as_names():
    heat = np.random.default_rng(0).normal(15, 5, 80).round(2)
    table = pd.DataFrame({"heat": heat.astype(str), "flag": np.arange(80) % 2})
    assert default_pipeline().fit(table, 3 * heat).predict(table) == pytest.approx(3 * heat)
    table.loc[7, "heat"] = "broken"
    with pytest.raises(InputError, match=r"'broken' in .*7"):
        default_pipeline().fit(table, 3 * heat)


def stores(rows, count):
    """Each store is in at least one row, and the last few in no more."""
    rng = np.random.default_rng(0)
    store = np.r_[np.arange(count), rng.integers(count - 3, size=rows - count)]
    X = pd.DataFrame({"store": [f"store {one}" for one in store], "price": rng.normal(50, 9, rows)})
    return X, 100 + rng.normal(size=count)[store] + X.price.to_numpy() + rng.normal(size=rows)


@pytest.mark.parametrize("by_store", [False, True])
def test_the_only_row_of_a_category_gets_the_residual_of_a_refit(by_store, monkeypatch):
    X, y = stores(30, 8)
    if by_store:  # then scaling does change the refit
        X["area"] = 100.0 * X.store.str[-1].astype(int) ** 2
    else:
        monkeypatch.setitem(out_of_sample.MAX_REFITS, "auto", 0)
    fitted = Residuals(default_pipeline()).fit(X, y)
    refits = cross_val_predict(default_pipeline(), X, y, cv=LeaveOneOut())
    assert fitted.kind_ == "jackknife"
    assert_allclose(fitted.residuals_[:, 0], y - refits, atol=1e-7)


def test_many_categories_stay_sparse_and_are_fitted_as_well():
    X, y = stores(2000, 400)
    pipeline = default_pipeline().fit(X, y)
    design = pipeline[:-1].transform(X)
    assert sparse.issparse(design)
    design = design.toarray()
    assert_allclose(pipeline.predict(X), design @ np.linalg.lstsq(design, y)[0], atol=1e-6)
    assert Residuals(default_pipeline()).fit(X, y).kind_ == "jackknife"


def test_a_regressor_that_needs_a_dense_matrix_gets_a_limited_one():
    X, y = stores(3000, 1400)
    assert default_pipeline(HistGradientBoostingRegressor())[:-1].fit_transform(X, y).shape == (3000, 1001)
