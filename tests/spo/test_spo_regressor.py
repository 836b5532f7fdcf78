import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from spo_cases import choice, curved, listed

import leopt
from leopt import InputError, ModelError, SPORegressor, regret, spo_plus_loss
from leopt.spo import reformulation


def mean_loss(model, X, costs):
    return spo_plus_loss(model.problem, model.predict(X), costs).mean()


@pytest.mark.parametrize("maximize", [False, True])
def test_exact_training_matches_the_program_over_all_vertices(maximize):
    problem, _, values = listed(1, maximize, integer=False)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 2))
    costs = X @ rng.normal(size=(2, 4)) + rng.normal(size=(25, 4))
    constant, true = problem.sign * values(np.zeros((1, 4))), problem.sign * values(costs)
    slopes, weights = problem.sign * values(np.eye(4)) - constant, cp.Variable((3, 4))
    excess = true - 2 * (np.c_[X, np.ones(25)] @ weights @ slopes + constant.repeat(25, axis=0))
    losses = cp.max(excess, axis=1) - excess[np.arange(25), true.argmin(axis=1)]
    least = cp.Problem(cp.Minimize(cp.mean(losses))).solve("CLARABEL")
    assert mean_loss(SPORegressor(problem, method="exact", alpha=0).fit(X, costs), X, costs) == pytest.approx(
        least
    )
    assert mean_loss(SPORegressor(problem, alpha=0, epochs=600).fit(X, costs), X, costs) < 1.03 * least


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_both_methods_reach_the_same_penalized_model(penalty):
    X, costs = curved(1, 120, 4)
    exact, stepped = (
        SPORegressor(choice(4), penalty=penalty, alpha=0.3, **options).fit(X, costs)
        for options in ({"method": "exact"}, {"epochs": 400})
    )
    assert np.linalg.norm(stepped.coef_ - exact.coef_) < 0.15 * np.linalg.norm(exact.coef_)


@pytest.mark.parametrize("method", ["subgradient", "exact"])
def test_lasso_drops_idle_features(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6))
    costs = X[:, :1] * [1, -1, 0] + 0.3 * rng.normal(size=(300, 3))
    model = SPORegressor(choice(3), penalty="lasso", alpha=1.5, method=method).fit(X, costs)
    assert (model.coef_[:, 1:] == 0).all()
    assert model.coef_[0, 0] > 0 > model.coef_[1, 0]


@pytest.mark.parametrize("options", [{}, {"relax": True}, {"solve_share": 1}, {"penalty": "lasso"}])
def test_defaults_beat_least_squares_on_curved_costs(options):
    x, cost = cp.Variable(10, boolean=True), cp.Parameter(10)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost @ x), [np.arange(3, 13) @ x >= 20]), [x], [cost])
    X, costs = curved(0, 800, 10)
    model = SPORegressor(problem, **options).fit(X[:400], costs[:400])
    usual = regret(problem, LinearRegression().fit(X[:400], costs[:400]).predict(X[400:]), costs[400:])
    assert -model.score(X[400:], costs[400:]) < 0.7 * usual
    decisions = model.decide(X[400:]).to_numpy()
    assert set(decisions.ravel()) == {0, 1}
    assert (decisions @ np.arange(3, 13) >= 20).all()


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_linear_costs_without_noise_are_learned(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    costs = 10 + X @ rng.normal(size=(4, 6))
    assert (
        -SPORegressor(choice(6), penalty=penalty).fit(X[:300], costs[:300]).score(X[300:], costs[300:]) < 1e-4
    )


def test_units_sense_and_idle_columns_change_nothing():
    X, costs = curved(2, 100, 4)
    usual = SPORegressor(choice(4)).fit(X, costs).predict(X)
    other = np.c_[X * [1e-6, 1, 1e7] + [0, 1e4, 0], np.full(100, 0.1)]
    mirrored = SPORegressor(choice(4, maximize=True)).fit(other, -1e5 * costs)
    assert mirrored.predict(other) / -1e5 == pytest.approx(usual, abs=1e-6)
    assert mirrored.predict(other) == pytest.approx(other @ mirrored.coef_.T + mirrored.intercept_)


def test_the_seed_fixes_the_fit_and_it_pickles():
    X, costs = curved(0, 100, 4)
    one, same, other = (SPORegressor(choice(4, integer=True), seed=s).fit(X, costs) for s in (0, 0, 1))
    assert (one.coef_ == same.coef_).all()
    assert (one.coef_ != other.coef_).any()
    assert pickle.loads(pickle.dumps(one)).decide(X).equals(one.decide(X))


@pytest.mark.parametrize("method", ["subgradient", "exact"])
@pytest.mark.parametrize("X", [None, np.ones((8, 1)), np.random.default_rng(0).normal(size=(8, 30))])
def test_few_rows_and_no_or_many_features(X, method):
    costs = np.array([5, 1, 5]) + np.random.default_rng(0).random((8, 3))
    decisions = SPORegressor(choice(3), method=method).fit(X, costs).decide(X)
    assert (decisions.to_numpy() == [0, 1, 0]).all()


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"sky": rng.choice(["sun", "rain"], 90), "heat": rng.normal(size=90)}, index=range(10, 100)
    )
    X["wanted"], X.loc[12, "heat"] = rng.integers(1, 3, 90), np.nan
    rain = X["sky"] == "rain"
    return (
        choice(3, list("abc")),
        X,
        pd.DataFrame({"c": 1 + 8 * rain, "a": 9 - 8 * rain, "b": 5}) + rng.random((90, 3)),
    )


@pytest.mark.parametrize("method", ["subgradient", "exact"])
def test_tables_with_labels_categories_and_known_columns(shop, method):
    problem, X, costs = shop
    model = SPORegressor(problem, method=method, known={"wanted": "wanted"}).fit(X, costs)
    decisions = model.decide(X[X.columns[::-1]])
    assert decisions.index.equals(X.index)
    assert decisions.to_dict("list") == {
        "a": list(1.0 * (X["sky"] == "rain")),
        "b": list(X["wanted"] - 1.0),
        "c": list(1.0 * (X["sky"] == "sun")),
    }
    assert decisions.attrs["known"] == {"wanted": list(X["wanted"])}
    assert list(model.predict(X).columns) == list("cab")
    assert model.score(X, costs[list("bca")]) == 0
    assert model.decide(X[:0]).shape == (0, 3)
    assert "'snow'" in model.decide({"sky": "snow", "heat": 0, "wanted": 1}).attrs["notes"][0]
    assert model.decide(X, known={"wanted": 3}).to_numpy().all()


def test_it_is_a_candidate_in_compare(shop):
    problem, X, costs = shop
    wanted, X = X["wanted"].to_numpy(), X.assign(day=range(90))
    candidates = {"spo": SPORegressor(problem, time="day"), "history": leopt.Empirical()}
    for known in wanted, "wanted":
        study = leopt.compare(problem, candidates, X, costs, cv=2, known={"wanted": known})
        assert study.best == "spo"
        assert study.table.loc["spo", "validated"] == pytest.approx(study.perfect_foresight)
    assert "day" not in study.planner.feature_names_
    assert list(study.planner.decide(X).sum(axis=1)) == list(wanted)


def test_it_works_in_pipelines_searches_and_as_a_point_forecast():
    (X, costs), problem = curved(0, 80, 4), choice(4)
    pipeline = make_pipeline(PolynomialFeatures(2), SPORegressor(problem, epochs=20))
    search = GridSearchCV(pipeline, {"sporegressor__alpha": [1e6, 0.1]}, cv=2).fit(X, costs)
    assert search.best_params_ == {"sporegressor__alpha": 0.1}
    planner = leopt.Prescriber(problem, leopt.PointForecast(SPORegressor(problem))).fit(X, costs)
    assert planner.decide(X).to_numpy() == pytest.approx(
        SPORegressor(problem).fit(X, costs).decide(X).to_numpy()
    )


@pytest.mark.parametrize("method", ["subgradient", "exact"])
def test_a_long_table_shares_its_weights(method):
    rng, items = np.random.default_rng(0), list("abcde")
    X = pd.DataFrame({"day": np.arange(60).repeat(5), "item": items * 60, "size": rng.normal(size=300)})
    costs = pd.Series(2 * X["size"] + np.tile(range(5), 60) + 0.01 * rng.normal(size=300), name="cost")
    shuffled = rng.permutation(300)
    model = SPORegressor(choice(5, items), time="day", keys="item", method=method)
    model.fit(X.iloc[shuffled], costs.iloc[shuffled])
    assert model.coef_.shape == (1, 1)
    assert (
        model.decide(X).to_numpy().argmax(axis=1) == costs.to_numpy().reshape(60, 5).argmin(axis=1)
    ).mean() > 0.95
    assert leopt.regret_scorer(model.problem)(model, X, costs) == model.score(X, costs)
    study = leopt.compare(model.problem, [model, leopt.Empirical()], X, costs, cv=2)
    assert study.best == "SPORegressor"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"penalty": "l2"}, InputError, "'ridge', 'lasso'"),
        ({"alpha": -1}, InputError, "alpha must be"),
        ({"epochs": 0}, InputError, "epochs must be"),
        ({"solve_share": 0}, InputError, "above 0"),
        ({"seed": None}, InputError, "seed must be"),
        ({"problem": "model"}, InputError, "from_cvxpy"),
        ({"method": "exact"}, ModelError, "relax=True"),
        ({"method": "exact", "relax": True}, InputError, "limit is 100"),
    ],
)
def test_bad_arguments(options, error, message, monkeypatch):
    monkeypatch.setattr(reformulation, "MAX_COEFFICIENTS", 100)
    model = SPORegressor(choice(4, integer=True)).set_params(**options)
    with pytest.raises(error, match=message):
        model.fit(*curved(0, 20, 4))
    with pytest.raises(NotFittedError):
        model.decide(np.ones((1, 3)))


def test_the_scorer_serves_a_pipeline_on_tables():
    X, costs = map(pd.DataFrame, curved(0, 60, 4))
    model = make_pipeline(PolynomialFeatures(2), SPORegressor(choice(4), epochs=2)).fit(X[:30], costs[:30])
    assert leopt.regret_scorer(choice(4))(model, X[30:], costs[30:]) == model.score(X[30:], costs[30:])


def test_coefficients_follow_the_columns_of_the_costs():
    X, costs = curved(0, 60, 4)
    costs = pd.DataFrame(costs, columns=list("cadb"))
    model = SPORegressor(choice(4, list("abcd")), epochs=2).fit(X, costs)
    assert model.predict(X).to_numpy() == pytest.approx(X @ model.coef_.T + model.intercept_)
    assert model.score(X, costs) == pytest.approx(-regret(model.problem, model.predict(X), costs))


def test_a_missing_cost_gets_no_advice_that_only_a_prescriber_can_take():
    X, costs = curved(0, 60, 4)
    costs[3, 2] = np.nan
    with pytest.raises(InputError, match=r"costs must be finite.*row 3, column 2 is missing \(NaN\).$"):
        SPORegressor(choice(4)).fit(X, costs)
