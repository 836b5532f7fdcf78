import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from leopt import Empirical, InputError, PointForecast, Residuals, default_pipeline

DAYS = pd.Index([f"day {i}" for i in range(12)])
X = pd.DataFrame({"heat": np.arange(12.0), "rain": [0, 1, 1] * 4, "shop": ["north", "south"] * 6}, DAYS)
Y = (2 * X.heat + 5 * X.rain + 10 * (X.shop == "south")).rename("demand")
NUMBERS = X[["heat", "rain"]]


def encoded(columns=("shop",), **options):
    columns = columns if callable(columns) else list(columns)
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False, **options), columns), remainder="passthrough"
    )
    return PointForecast(make_pipeline(encoder, LinearRegression()))


def forecast(forecaster, x):
    return forecaster.distribution(x).values.item()


@pytest.mark.parametrize(
    "x",
    [
        X.iloc[[1]],
        X.iloc[1],
        X.iloc[1].to_dict(),
        X.iloc[[1], ::-1],
        X.iloc[[1]].assign(note="x"),
        [1.0, 1, "south"],
        pl.from_pandas(X.iloc[[1], ::-1]),
        pl.from_pandas(X.iloc[[1], ::-1]).lazy(),
        pa.Table.from_pandas(X.iloc[[1], ::-1]),
    ],
    ids=["frame", "series", "dict", "reordered", "extra column", "list", "polars", "lazy", "Arrow"],
)
@pytest.mark.parametrize("categorical", [False, True])
def test_one_row_in_any_form(x, categorical):
    selector = make_column_selector(dtype_include="category") if categorical else ["shop"]
    table = X.astype({"shop": "category"}) if categorical else X
    assert forecast(encoded(selector).fit(table, Y), x) == pytest.approx(17)


def test_categories_reach_a_regressor_that_takes_them():
    table = pd.concat([X[["shop"]].astype("category")] * 3)
    regressor = HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1)
    forecaster = PointForecast(regressor).fit(table, np.tile(np.c_[Y, -Y], (3, 1)))
    mean = Y[X.shop == "south"].mean()
    assert forecaster.distribution({"shop": "south"}).values[0] == pytest.approx([mean, -mean])


def test_a_series_of_the_only_feature_is_a_column():
    forecaster = PointForecast().fit(X.heat, 2 * X.heat)
    assert [one.values.item() for one in forecaster.distributions(X.heat[:3])] == pytest.approx([0, 2, 4])
    assert forecast(forecaster, X.iloc[4]) == forecast(forecaster, 4) == pytest.approx(8)


def test_a_polars_series_keeps_its_name():
    forecaster = PointForecast().fit(pl.from_pandas(X.heat), 2 * X.heat)
    assert forecast(forecaster, {"rain": 1, "heat": 4}) == pytest.approx(8)


@pytest.mark.parametrize("dtype", [object, "string", "category", pd.ArrowDtype(pa.string())])
def test_codes_are_never_a_quantity(dtype):
    table = X.assign(shop=X.shop.map({"north": "001", "south": "010"}).astype(dtype))
    assert forecast(encoded().fit(table, Y), table.iloc[[1]]) == pytest.approx(17)
    for regressor in (None, make_pipeline(StandardScaler(), LinearRegression())):
        with pytest.raises(InputError, match="code '001' in column 'shop', row day 0"):
            Residuals(regressor).fit(table, Y)


def test_a_regressor_may_have_no_predict_until_it_is_fitted():
    stack = StackingRegressor([("ols", LinearRegression())], cv=2)
    for regressor in (stack, default_pipeline(stack), GridSearchCV(stack, {"cv": [2]}, cv=2)):
        assert forecast(PointForecast(regressor).fit(NUMBERS, 2 * X.heat), [3, 1]) == pytest.approx(
            6, abs=0.1
        )


def test_such_a_regressor_takes_several_targets():
    stack = StackingRegressor([("ols", LinearRegression())], cv=2)
    forecaster = PointForecast(stack).fit(NUMBERS, np.c_[2 * X.heat, -X.heat])
    assert forecaster.distribution([3, 1]).values[0] == pytest.approx([6, -3], abs=0.1)


def test_arrays_go_by_position():
    Y = 2 * X.heat + 5 * X.rain
    for table in (NUMBERS.to_numpy(), sparse.csr_array(NUMBERS.to_numpy())):
        forecaster = PointForecast().fit(table, Y)
        assert forecast(forecaster, [3, 1]) == pytest.approx(11)
        assert forecast(forecaster, NUMBERS.iloc[1]) == pytest.approx(7)
    with pytest.raises(InputError, match="X has 3 columns, but the forecaster was fitted on 2"):
        forecaster.distribution([1, 2, 3])


@pytest.mark.parametrize(
    ("features", "targets", "message"),
    [
        (NUMBERS[:-1], Y, "X has 11 rows but Y has 12"),
        (NUMBERS, Y[::-1], "different indexes: at position 0, X has day 0 and Y has day 11"),
        (NUMBERS, Y.mask(X.heat == 3), r"row day 3, column 'demand' is missing \(NaN\)"),
        (NUMBERS[:1], Y[:1], "one row"),
        (NUMBERS[:0], Y[:0], "at least one row"),
        (None, Y, "needs features"),
        (X[["heat", "heat"]], Y, "more than one column named 'heat'"),
        (NUMBERS.mask(NUMBERS == 4), Y, r"missing value \(NaN\) in column 'heat', row day 4"),
        (NUMBERS.astype("Int64").mask(NUMBERS == 4), Y, r"missing value \(NaN\) in column 'heat', row day 4"),
        (NUMBERS.mask(NUMBERS == 4, np.inf), Y, "infinite value in column 'heat', row day 4"),
        (X, Y, "'north' in column 'shop', row day 0, but the regressor takes only numbers"),
        (X.astype({"shop": "category"}), Y, "'north' in column 'shop', row day 0"),
        (NUMBERS.assign(rain=["1"] * 11 + ["n/a"]), Y, "'n/a' in column 'rain', row day 11"),
        (NUMBERS.assign(date=pd.date_range("2025", periods=12)), Y, "column 'date', row day 0"),
    ],
)
def test_bad_history_is_refused_in_the_users_names(features, targets, message):
    with pytest.raises(InputError, match=message):
        Residuals().fit(features, targets)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X.drop(columns="rain"), "X has no column 'rain'"),
        (X.assign(heat=X.heat.mask(X.heat == 7)), "column 'heat', row day 7"),
        (
            X.assign(shop=["north"] * 11 + ["east"]),
            "category 'east' in column 'shop', row day 11.*handle_unknown",
        ),
    ],
)
def test_bad_new_rows_are_refused_in_the_users_names(rows, message):
    with pytest.raises(InputError, match=message):
        encoded().fit(X, Y).distributions(rows)


def test_an_unseen_number_in_an_encoded_column_is_named():
    forecaster = encoded(["shop", "rain"]).fit(X, Y)
    with pytest.raises(InputError, match="category 77 in column 'rain', row day 0"):
        forecaster.distributions(X.assign(rain=77))


def test_missing_values_reach_a_regressor_that_takes_them():
    holes = NUMBERS.mask(NUMBERS == 4)
    forecaster = PointForecast(HistGradientBoostingRegressor(max_iter=1)).fit(holes, Y)
    assert forecast(forecaster, holes.iloc[4]) == pytest.approx(Y.mean())


def test_a_forecast_that_is_not_finite_names_its_row():
    class Echo(LinearRegression):
        def predict(self, X):
            return X[:, 0]

    forecaster = PointForecast(make_pipeline(FunctionTransformer(np.asarray), Echo())).fit(NUMBERS, Y)
    with pytest.raises(InputError, match=r"row day 4 is not a finite number.*'heat' is nan"):
        forecaster.distributions(NUMBERS.mask(NUMBERS == 4))


def test_a_distribution_needs_a_fit_and_one_row():
    with pytest.raises(NotFittedError, match="Call fit"):
        Empirical().distribution()
    with pytest.raises(InputError, match="x must be one row, but it has 12"):
        Empirical().fit(X, Y).distribution(X)
