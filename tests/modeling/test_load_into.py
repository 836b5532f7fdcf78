"""`load_into`: the user's own library must then compute the published profit of the farmer's good year."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from modeling import farmers

import leopt


@pytest.mark.parametrize(
    ("build", "objective"),
    [
        (farmers.in_pulp, lambda model: model.status == 1 and model.objective.value()),
        (farmers.in_pyomo, lambda model: pyo.value(model.cost)),
        (farmers.in_linopy, lambda model: model.objective.value),
        (farmers.in_cvxpy, lambda model: model.objective.value),
    ],
)
def test_the_library_computes_the_scenarios_objective(build, objective):
    models = {name: build(harvest) for name, harvest in farmers.YIELDS.iterrows()}
    problem, scenarios = leopt.from_models(models, "acres")
    leopt.load_into(models["good"], problem, leopt.solve(problem, scenarios), scenarios, row="good")
    assert objective(models["good"]) == pytest.approx(-167_000)


def test_a_scenarios_name_alone_is_refused_with_the_right_call():
    models = {name: farmers.in_pulp(harvest) for name, harvest in farmers.YIELDS.iterrows()}
    problem, scenarios = leopt.from_models(models, "acres")
    with pytest.raises(leopt.InputError, match="Pass the scenarios, and row='good'"):
        leopt.load_into(models["good"], problem, leopt.solve(problem, scenarios), "good")


def test_a_row_of_decide_sets_only_the_first_stage():
    problem = leopt.from_builder(farmers.in_pulp, "acres", {"harvest": farmers.MEAN})
    X = pd.DataFrame({"rain": [0, 0, 0]}, farmers.YIELDS.index)
    plan = leopt.Prescriber(problem, leopt.Empirical()).fit(X, farmers.YIELDS).decide(X[:1])
    model = farmers.in_pulp(farmers.MEAN)
    leopt.load_into(model, problem, plan.iloc[0])
    values = {name: x.varValue for name, x in model.variablesDict().items() if x.varValue is not None}
    assert values == pytest.approx({"acres_wheat": 170, "acres_corn": 80, "acres_sugar_beets": 250})


def test_a_slice_with_labels_and_the_parameters():
    q, demand = cp.Variable((2, 2), nonneg=True, name="q"), cp.Parameter(2, name="demand")
    rush = cp.Parameter(name="rush")
    model = cp.Problem(cp.Minimize(cp.sum(q[:, 1] + rush * q[:, 0])), [cp.sum(q, axis=1) >= demand])
    problem = leopt.from_cvxpy(model, q[:, 1], demand, {"q": [[1, 0], ["late", "early"]]})
    solution = leopt.solve(problem, [[1, 2], [5, 7]], known={"rush": 1.5})
    leopt.load_into(model, problem, solution)
    np.testing.assert_allclose(q.value, [[np.nan, 1], [np.nan, 2]])
    leopt.load_into(model, problem, solution, [5, 7])
    np.testing.assert_allclose(q.value, [[4, 1], [5, 2]])
    assert model.objective.value == pytest.approx(3 + 1.5 * 9)


def test_a_relabelled_pyomo_model_is_set_and_another_model_is_refused():
    m = pyo.ConcreteModel()
    m.need = pyo.Param([0, 1], mutable=True)
    m.x, m.y = pyo.Var([0, 1], bounds=(0, 9)), pyo.Var([0, 1], bounds=(0, None))
    m.meet = pyo.Constraint([0, 1], rule=lambda m, i: m.x[i] + m.y[i] >= m.need[i])
    m.cost = pyo.Objective(expr=sum(m.x.values()) + 3 * sum(m.y.values()))
    problem = leopt.from_pyomo(m, m.x, m.need, labels={"x": [1, 2]})
    leopt.load_into(m, problem, {"x": [3, 4]}, [5, 1])
    assert [pyo.value(one) for one in (m.x[0], m.x[1], m.y[0], m.need[0])] == pytest.approx([3, 4, 2, 5])
    with pytest.raises(leopt.InputError, match=r"no variable x\[1\], x\[2\]"):
        leopt.load_into(farmers.in_pyomo(farmers.MEAN), problem, {"x": [3, 4]})


def test_a_row_of_decide_brings_its_known_data():
    order, rush = cp.Variable(bounds=[0, 0], name="order"), cp.Variable(nonneg=True, name="rush")
    demand, stock, cap = (
        cp.Parameter(name="demand"),
        cp.Parameter(name="stock", value=0),
        cp.Parameter(name="cap"),
    )
    model = cp.Problem(cp.Minimize(rush), [stock + order + rush >= demand, rush <= cap])
    problem = leopt.from_cvxpy(model, order, demand)
    X = pd.DataFrame({"left": [4.0, 6.0]})
    planner = leopt.Prescriber(problem, leopt.Empirical(), known={"cap": np.inf}).fit(X, [8.0, 9.0])
    leopt.load_into(model, problem, planner.decide(X, known={"stock": 7}).iloc[0], [10])
    assert rush.value == pytest.approx(3)
    plan = planner.decide(X, known={"stock": "left"})
    leopt.load_into(model, problem, plan.iloc[[1]], [10])
    assert rush.value == pytest.approx(4)
    assert leopt.evaluate(problem, plan.iloc[[1]], [10]).mean == pytest.approx(4)
    assert leopt.gap_bound(problem, plan.iloc[[1]], leopt.Scenarios([10], [1])).known["stock"] == 6
    with pytest.raises(leopt.InputError, match="different values of stock"):
        leopt.gap_bounds(problem, plan, [10, 11])
    with pytest.raises(leopt.InputError, match="a value of stock for each row"):
        leopt.load_into(model, problem, plan.iloc[1], [10])
