import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from leopt import Empirical, InputError, Prescriber
from leopt.examples import bakery, restaurant
from leopt.forecast.local_weights.forecaster import METHODS, LocalWeights


def history(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, np.column_stack([3 * X[:, 0], X[:, 1] ** 2]) + rng.normal(size=(rows, 2))


def means(forecaster, X):
    return np.array([scenarios.mean for scenarios in forecaster.distributions(X)])


@pytest.mark.parametrize("seed", range(2))
def test_k_is_that_of_a_grid_search_over_the_published_range(seed):
    X, Y = history(60, seed)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), KNeighborsRegressor()),
        {"kneighborsregressor__n_neighbors": range(2, 40)},  # 60^0.1 = 1.5, and 60^0.9 = 39.8
        scoring="neg_mean_squared_error",
        cv=KFold(5, shuffle=True, random_state=0),
    ).fit(X, Y[:, 1])
    fitted = LocalWeights().fit(X, Y[:, 1])
    assert fitted.k_ == search.best_estimator_[-1].n_neighbors
    assert means(fitted, X[:9] + 0.1)[:, 0] == pytest.approx(search.predict(X[:9] + 0.1))


def test_rows_that_tie_share_the_last_places():
    X, Y = [0.3, 0.2, 0.4, 0.2, 0.9], [1.0, 2, 3, 4, 5]
    weights = LocalWeights(k=2).fit(X, Y).weights(0.3)
    assert weights.to_dict() == pytest.approx({0: 1 / 2, 1: 1 / 6, 2: 1 / 6, 3: 1 / 6})


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        ("naive", lambda u: 1.0 * (u <= 1)),
        ("epanechnikov", lambda u: (1 - u**2) * (u <= 1)),
        ("tricubic", lambda u: (1 - u**3) ** 3 * (u <= 1)),
        ("gaussian", lambda u: np.exp(-(u**2) / 2) * (u < 4)),
    ],
)
def test_kernels_follow_their_formulas_and_are_never_empty(kernel, formula):
    X, Y = history()
    fitted = LocalWeights("kernel", bandwidth=0.9, kernel=kernel, preprocessing="passthrough").fit(X, Y)
    expected = formula(np.linalg.norm(X, axis=1) / 0.9)
    assert fitted.weights([0, 0, 0]).reindex(range(120), fill_value=0).values == pytest.approx(
        expected / expected.sum()
    )
    far = fitted.weights([50, 0, 0])
    assert set(far.index) == set(np.linalg.norm(X - [50, 0, 0], axis=1).argsort()[:5])


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsRegressor(7, weights="distance", p=1),
        DecisionTreeRegressor(max_depth=3, random_state=0),
        ExtraTreesRegressor(10, min_samples_leaf=4, random_state=0),
    ],
)
def test_the_mean_is_the_prediction_of_the_users_own_pipeline(estimator):
    X, Y = history()
    pipeline, new = make_pipeline(FunctionTransformer(np.tanh), estimator), np.vstack([X[:2], X[:9] + 0.2])
    assert means(LocalWeights(pipeline).fit(X, Y), new) == pytest.approx(
        clone(pipeline).fit(X, Y).predict(new)
    )


def test_forest_weights_average_the_leaves_of_its_trees():
    X, Y = history()
    forest = RandomForestRegressor(8, min_samples_leaf=6, random_state=1)
    fitted = LocalWeights(forest, preprocessing="passthrough").fit(X, Y)
    together = forest.fit(X, Y).apply(X) == forest.apply([[0.1, 0.2, 0.3]])
    weights = fitted.weights([0.1, 0.2, 0.3]).reindex(range(120), fill_value=0)
    assert weights.values == pytest.approx((together / together.sum(axis=0)).mean(axis=1))


def test_a_tree_without_limits_is_not_grown_to_single_rows():
    X, Y = history()
    assert len(LocalWeights(DecisionTreeRegressor()).fit(X, Y).distribution(X[0])) >= 5


@pytest.mark.parametrize("method", METHODS)
def test_tuning_is_local_for_signal_and_wide_for_noise(method):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 6, 300), rng.normal(size=300)
    sharp, flat = (LocalWeights(method).fit(x, y).weights(3) for y in (np.sin(3 * x) + noise / 10, noise))
    assert 3 * len(sharp) < len(flat)


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter(method):
    X, Y = history(80)
    plain, scaled = (
        LocalWeights(method).fit(X, Y),
        LocalWeights(method).fit(X * [1024, 1, 2**-20], Y * [1, 256]),
    )
    assert means(scaled, X[:9] * [1024, 1, 2**-20]) == pytest.approx(means(plain, X[:9]) * [1, 256])


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_when_the_spread_depends_on_the_features(method):
    rng = np.random.default_rng(1)
    x = rng.uniform(0.2, 2, 2000)
    y = x + x * rng.normal(size=2000)
    found = LocalWeights(method).fit(x[:1000], y[:1000]).distributions(x[1000:])
    ranks = np.array(
        [one.weights @ (one.values[:, 0] < value) for one, value in zip(found, y[1000:], strict=True)]
    )
    for rows in (x[1000:] < 1, x[1000:] > 1):
        assert np.mean(np.abs(ranks[rows] - 0.5) <= 0.4) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("method", METHODS)
def test_a_real_table_needs_no_preprocessing(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "shop": rng.choice(["north", "south", None], 90),
            "rain": pd.array(np.where(rng.random(90) < 0.2, np.nan, rng.random(90)), "Float64"),
            "day": pd.date_range("2024-01-01", periods=90),
            "receipt": [f"r{i}" for i in range(90)],
            "empty": np.nan,
        }
    )
    Y = pd.Series(100.0 * (X["shop"] == "north") + rng.random(90), name="sales")
    fitted = LocalWeights(method).fit(X, Y)
    row = {"shop": "north", "rain": None, "day": "2024-02-01", "receipt": "new", "empty": 1}
    scenarios = fitted.distribution(row)
    assert scenarios.mean[0] > 70
    assert (scenarios.columns, scenarios.exact) == (("sales",), False)
    assert scenarios.weights.min() > 0
    assert len(fitted.distribution(row | {"shop": "east"})) > 0


@pytest.mark.parametrize("method", METHODS)
def test_two_rows_and_a_constant_feature(method):
    assert LocalWeights(method).fit([1, 1], [2, 4]).distribution(7).mean == pytest.approx([3])


def test_preprocessing_is_fitted_inside_each_fold():
    sizes = []

    class Counted(StandardScaler):
        def fit(self, X, y=None):
            sizes.append(len(X))
            return super().fit(X)

    LocalWeights(preprocessing=Counted(), cv=TimeSeriesSplit(3)).fit(*history(100))
    assert sorted(sizes) == [25, 50, 75, 100]


def test_a_rare_category_does_not_break_the_folds():
    X = pd.DataFrame({"shop": ["a"] * 10 + ["b"] * 10 + ["c"]})
    fitted = LocalWeights(preprocessing=make_column_transformer((OneHotEncoder(), ["shop"])))
    assert fitted.fit(X, [1] * 10 + [5] * 11).distribution({"shop": "a"}).mean == pytest.approx([1])


def test_memory_does_not_grow_with_rows_times_history():
    X, Y = history(4000)
    fitted = LocalWeights(k=10).fit(X, Y)
    tracemalloc.start()
    assert sum(map(len, fitted.distributions(X))) == 40_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 4000 * 8 / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "nearest"}, "method must be one of 'knn'"),
        ({"method": Ridge()}, "use Residuals"),
        ({"k": 500}, "only 120 rows"),
        ({"k": 2.5}, "k must be a positive whole number"),
        ({"method": "tree", "k": 5}, "k does not apply"),
        ({"method": "kernel", "bandwidth": 0}, "bandwidth must be a positive number"),
        ({"method": "kernel", "kernel": "box"}, "kernel must be one of"),
        ({"preprocessing": "scale"}, "preprocessing must be"),
        ({"cv": 1}, "cv must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        LocalWeights(**arguments).fit(*history())


def test_bad_cells_are_named():
    X, Y = history()
    X = pd.DataFrame(X, columns=list("abc"))
    fitted = LocalWeights().fit(X, Y)
    with pytest.raises(InputError, match="infinite value in column 'b', row 0"):
        fitted.distribution({"a": 1, "b": np.inf, "c": 0})
    with pytest.raises(InputError, match="'warm' in column 'b', row 0"):
        fitted.distribution({"a": 1, "b": "warm", "c": 0})
    X.loc[7, "c"] = np.nan
    with pytest.raises(InputError, match="column 'c', row 7"):
        LocalWeights(preprocessing=StandardScaler()).fit(X, Y)


@pytest.mark.parametrize("method", METHODS)
def test_a_prescriber_clones_pickles_and_searches(method):
    X, Y = bakery.generated_history(60)
    planner = Prescriber(bakery.problem, LocalWeights(method), known={"oven": 300})
    search = GridSearchCV(planner, {"forecaster__cv": [2, 3]}, cv=2, error_score="raise").fit(X, Y)
    best = search.best_estimator_
    for other in (pickle.loads(pickle.dumps(best)), clone(best).fit(X, Y)):
        assert other.decide(X[:3]).equals(best.decide(X[:3]))


@pytest.mark.parametrize("method", METHODS)
def test_the_restaurant_beats_history_alone(data, method):
    X, Y = restaurant.history(data / "demand" / "yaz_data.csv", data / "demand" / "yaz_target.csv")
    split = restaurant.TRAINING_ROWS
    local, alone = (
        Prescriber(restaurant.problem, forecaster).fit(X[:split], Y[:split]).score(X[split:], Y[split:])
        for forecaster in (LocalWeights(method), Empirical())
    )
    assert local > alone
