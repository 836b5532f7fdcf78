import json
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import leopt
from leopt import Empirical, InfeasibleError, InputError, PointForecast, Prescriber, Residuals, Scenarios
from leopt.prescribe import solving

ITEMS = ["tea", "bun", "jam"]


def newsvendor(shape=(3,), labels=ITEMS, maximize=False, **support):
    """A unit short costs 3 and a unit over 1, so the best order is the 75% quantile."""
    order = cp.Variable(shape, name="order", nonneg=True)
    demand = cp.Parameter(shape, name="demand", **support)
    cost = cp.sum(3 * cp.pos(demand - order) + cp.pos(order - demand))
    model = cp.Problem(cp.Maximize(-cost) if maximize else cp.Minimize(cost))
    names = labels and {"order": labels, "demand": labels}
    return leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=names)


def cover(upper=None):
    """The order must meet all demand."""
    order, demand = cp.Variable(name="order", bounds=[0, upper]), cp.Parameter(name="demand")
    return leopt.from_cvxpy(
        cp.Problem(cp.Minimize(order), [order >= demand]), first_stage=[order], uncertain=[demand]
    )


def quantile(values):
    return np.quantile(values, 0.75, axis=0, method="inverted_cdf")


PROBLEM = newsvendor()
rng = np.random.default_rng(0)
ALL = pd.DataFrame(rng.normal(size=(27, 2)), pd.date_range("2025", periods=27), ["heat", "rain"])
DEMAND = pd.DataFrame(
    ALL.to_numpy() @ [[4, 2, 0], [0, -3, 5]] + rng.normal([20, 40, 60], 2, (27, 3)), ALL.index, ITEMS
)
X, Y, X_NEW, Y_NEW = ALL[:21], DEMAND[:21], ALL[21:], DEMAND[21:]


@pytest.fixture(scope="module")
def planner():
    return Prescriber(PROBLEM, Residuals(kind="empirical")).fit(X, Y)


@pytest.fixture
def solved(monkeypatch):
    """The programs that reach the solver."""
    seen = []

    def solve_each(programs, count, original=solving.solve_each, **options):
        return original((seen.append(program) or program for program in programs), count, **options)

    monkeypatch.setattr(solving, "solve_each", solve_each)
    return seen


def test_the_decision_is_the_forecast_plus_a_quantile_of_the_residuals(planner):
    ols = LinearRegression().fit(X, Y)
    residuals = Y - ols.predict(X)
    plan = planner.decide(X_NEW)
    np.testing.assert_allclose(plan, ols.predict(X_NEW) + quantile(residuals), atol=1e-5)
    assert plan.index.equals(X_NEW.index)
    assert list(plan.columns) == ITEMS
    assert plan.attrs["status"] == ["optimal"] * 6
    assert max(plan.attrs["gap"]) <= 1e-6
    short = (residuals - quantile(residuals)).to_numpy()
    assert plan.attrs["objective"] == pytest.approx([np.maximum(3 * short, -short).sum() / 21] * 6)


@pytest.mark.parametrize("maximize", [False, True])
def test_each_decision_is_scored_against_its_own_row(maximize):
    planner = Prescriber(newsvendor(maximize=maximize), Residuals()).fit(X, Y)
    short = (Y_NEW - planner.decide(X_NEW)).to_numpy()
    costs = np.maximum(3 * short, -short).sum(axis=1)
    np.testing.assert_allclose(planner.evaluate(X_NEW, Y_NEW).values, -costs if maximize else costs)
    assert planner.score(X_NEW, Y_NEW) == pytest.approx(-costs.mean())


def test_a_program_solves_to_the_decision_of_its_row(planner):
    solution = leopt.solve(*planner.program(X_NEW.iloc[2]))
    np.testing.assert_allclose(solution.decision["order"], planner.decide(X_NEW).iloc[2], atol=1e-5)
    with pytest.raises(InputError, match="one row, but x has 6"):
        planner.program(X_NEW)


def test_a_series_is_one_row_and_no_rows_give_no_decisions(planner):
    pd.testing.assert_frame_equal(
        planner.decide(X_NEW.iloc[2]),
        planner.decide(X_NEW.iloc[[2]]),
        check_freq=False,
        check_index_type=False,
    )
    assert planner.decide(X_NEW[:0]).shape == (0, 3)
    with pytest.raises(InputError, match="X has no column 'heat', 'rain'"):
        planner.decide()


@pytest.mark.parametrize("labels", [ITEMS, None])
def test_columns_are_met_by_name(planner, labels):
    other = Prescriber(newsvendor(labels=labels), Residuals(kind="empirical")).fit(X, Y[sorted(ITEMS)])
    found = other.score(X_NEW[["rain", "heat"]], Y_NEW[ITEMS[::-1]])
    assert found == pytest.approx(planner.score(X_NEW, Y_NEW))


def test_a_partial_match_of_the_targets_is_an_error():
    with pytest.raises(InputError, match="Y: no column for 'jam'; the model has no entry named 'ham'"):
        Prescriber(PROBLEM, Empirical()).fit(X, Y.rename(columns={"jam": "ham"}))


def test_labels_that_are_positions_in_another_order_are_not_confused():
    plan = Prescriber(newsvendor(labels=[2, 0, 1]), Empirical()).fit(None, Y.to_numpy()).decide()
    np.testing.assert_allclose(plan.iloc[0], quantile(Y))


@pytest.mark.parametrize("form", ["array", "shuffled columns"])
def test_a_matrix_parameter_meets_the_right_columns(form):
    stores = [f"s{i}" for i in range(35)]
    demand = np.arange(105.0).reshape(35, 3) * 10 + np.arange(5)[:, None, None]
    table = pd.DataFrame(demand.reshape(5, -1), columns=pd.MultiIndex.from_product([stores, ITEMS]))
    targets = demand if form == "array" else table.sample(frac=1, axis=1, random_state=0)
    planner = Prescriber(newsvendor((35, 3), [stores, ITEMS]), Empirical()).fit(None, targets)
    plan = planner.decide()
    np.testing.assert_allclose(plan.iloc[0], demand[3].ravel())
    assert plan["s1,jam"].item() == pytest.approx(53)
    assert planner.evaluate(None, table[3:4]).mean == pytest.approx(0, abs=1e-6)


def test_a_constant_target_is_certain():
    plan = Prescriber(PROBLEM, Residuals()).fit(X, Y.assign(bun=7.0)).decide(X_NEW)
    np.testing.assert_allclose(plan["bun"], 7)


def test_scenarios_are_projected_onto_the_support_and_the_share_is_reported():
    wind = pd.Series([100.0, 140, 150, 170, 200], name="demand")
    planner = Prescriber(newsvendor((), None, bounds=[0, 148.3]), Empirical()).fit(None, wind)
    plan = planner.decide()
    assert plan["order"].item() == pytest.approx(148.3)
    assert plan.attrs["projected"] == pytest.approx(0.6)
    assert "60% of the scenario values" in plan.attrs["notes"][0]
    assert planner.program()[1].values.max() == 148.3
    assert planner.evaluate(None, wind).values[-1] == pytest.approx(3 * (200 - 148.3))


def test_an_unseen_category_that_the_encoder_ignores_is_noted():
    shops = pd.DataFrame({"shop": ["north", "south", "west"] * 7}, X.index)
    forecaster = Residuals(make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()))
    plan = Prescriber(PROBLEM, forecaster).fit(shops, Y).decide(pd.DataFrame({"shop": ["west", "east"]}))
    assert plan.attrs["notes"] == ["The history never had the category 'east' (column 'shop', row 1)."]
    assert plan.notna().all(axis=None)


def test_identical_programs_are_solved_once(planner, solved):
    plan = Prescriber(PROBLEM, Empirical()).fit(X, Y).decide(X_NEW)
    assert len(solved) == 1
    np.testing.assert_allclose(plan, np.tile(quantile(Y), (6, 1)))
    steps = []
    repeated = planner.decide(X_NEW.iloc[[1, 0, 1, 1]], progress=steps.append)
    assert len(solved) == 3
    assert solved[1][0] is solved[2][0]
    assert [(step.done, step.total) for step in steps] == [(0, 4), (3, 4), (4, 4)]
    np.testing.assert_allclose(repeated, planner.decide(X_NEW).iloc[[1, 0, 1, 1]], atol=1e-5)


def test_the_records_are_plain_and_survive_pandas(planner):
    plan = planner.decide(X_NEW)
    assert json.loads(json.dumps(plan.attrs, allow_nan=False)) == plan.attrs
    assert pd.concat([plan[:2], plan[2:]]).attrs == pickle.loads(pickle.dumps(plan)).attrs == plan.attrs
    assert len(pd.concat([plan, planner.decide(X)])) == 27
    assert plan.round(1).attrs["status"] is plan.attrs["status"]


def test_a_row_stopped_by_the_time_limit_says_so():
    planner = Prescriber(PROBLEM, Residuals(), time_limit=0).fit(X, Y)
    with pytest.warns(UserWarning, match="not proved optimal in 6 of 6 rows"):
        plan = planner.decide(X_NEW)
    assert plan.attrs["status"] == ["limit"] * 6
    assert json.loads(json.dumps(plan.attrs, allow_nan=False)) == plan.attrs


def test_ctrl_c_keeps_the_rows_already_decided_but_stops_an_evaluation(planner):
    def interrupt(step):
        if step.done == 2:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="4 of 6 rows"):
        plan = planner.decide(X_NEW, progress=interrupt)
    assert plan.attrs["status"] == ["optimal"] * 2 + ["interrupted"] * 4
    assert plan["tea"].isna().tolist() == [False] * 2 + [True] * 4
    with pytest.raises(KeyboardInterrupt):
        planner.evaluate(X_NEW, Y_NEW, progress=interrupt)


def test_an_infeasible_row_is_named():
    planner = Prescriber(cover(50), PointForecast()).fit(X, Y.tea)
    with pytest.raises(InfeasibleError, match=r"^Row heatwave: The model is infeasible"):
        planner.decide(pd.DataFrame({"heat": [0, 0, 40], "rain": 0}, ["mild", "again", "heatwave"]))


def test_infeasible_held_out_rows_are_counted_or_priced():
    planner = Prescriber(cover(), Empirical()).fit(None, [1, 2, 3])
    result = planner.evaluate(None, [2, 9])
    assert (result.infeasible, result.feasible_mean, planner.score(None, [2, 9])) == (1, 3, -np.inf)
    assert planner.set_params(infeasible_cost=101).score(None, [2, 9]) == pytest.approx(-52)


def test_it_is_a_scikit_learn_estimator(planner):
    expected = planner.decide(X_NEW)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(planner)).decide(X_NEW), expected)
    pd.testing.assert_frame_equal(clone(planner).fit(X, Y).decide(X_NEW), expected)
    assert not hasattr(planner.forecaster, "regressor_")
    grid = {"forecaster__regressor__alpha": [1e6, 0.1]}
    search = GridSearchCV(Prescriber(PROBLEM, Residuals(Ridge())), grid, cv=2).fit(X, Y)
    assert search.best_params_ == {"forecaster__regressor__alpha": 0.1}


def test_any_object_with_fit_and_distribution_is_a_forecaster():
    class Weighted:
        def fit(self, X, Y):
            return self

        def distribution(self, x):
            high = x["heat"].item()
            return Scenarios(pd.DataFrame({"jam": [0, 3], "bun": [0, 2], "tea": [0, high]}), [0.6, 0.4])

    plan = Prescriber(PROBLEM, Weighted()).fit(X, Y).decide({"heat": 9, "rain": 0})
    np.testing.assert_allclose(plan, [[9, 2, 3]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problem": cp.Problem(cp.Minimize(0))}, "must come from leopt.from_cvxpy"),
        ({"forecaster": LinearRegression()}, r"Residuals\(regressor\), not LinearRegression"),
        ({"method": "simplex"}, "simplex"),
        ({"controls": ["heat"]}, "controls must map"),
    ],
)
def test_bad_arguments_are_named_at_fit(arguments, message):
    with pytest.raises(InputError, match=message):
        Prescriber(**{"problem": PROBLEM, "forecaster": Empirical(), **arguments}).fit(X, Y)


def test_held_out_rows_must_pair_up(planner):
    assert planner.score(X_NEW, Y_NEW[::-1]) == planner.score(X_NEW, Y_NEW)  # they meet by date
    with pytest.raises(InputError, match="different indexes"):
        planner.evaluate(X_NEW.reset_index(drop=True), Y_NEW.reset_index(drop=True)[::-1])
    with pytest.raises(InputError, match="not fitted"):
        clone(planner).decide(X_NEW)
