"""`from_builder`, against published optima and the same models in CVXPY."""

import math
import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pulp
import pytest
from modeling import farmers

import leopt

DISHES = ["fish", "lamb stew", 7]
DEMAND = dict(zip(DISHES, [20, 30, 0], strict=True))
PRICE = dict(zip(DISHES, [12.0, 15.0, 6.0], strict=True))
DAYS = pd.DataFrame(np.random.default_rng(0).uniform(5, 40, (30, 3)), columns=DISHES)


def kitchen(demand, price=PRICE, stock=None, oven=70):
    model = pulp.LpProblem("kitchen", pulp.LpMaximize)
    order, sales, left = (model.add_variable_dicts(name, DISHES, 0) for name in ("order", "sales", "left"))
    model += pulp.lpSum(
        price[d] * sales[d] - 3 * order[d] - 0.5 * left[d] - 0.1 * price[d] * demand[d] for d in DISHES
    )
    if oven < 1000:
        model += pulp.lpSum(order.values()) <= oven, "oven"
    for d in DISHES:
        model += sales[d] <= demand[d]
        model += left[d] == (stock[d] if stock else 0) + order[d] - sales[d], f"balance_{d}"
    return model, order


def kitchen_in_cvxpy(limits=lambda sales, demand: []):
    order, sales, left = (cp.Variable(3, nonneg=True, name=name) for name in ("order", "sales", "left"))
    demand = cp.Parameter(3, nonneg=True, name="demand")
    price = cp.Parameter(3, name="price", value=list(PRICE.values()))
    stock, oven = cp.Parameter(3, name="stock", value=[0, 0, 0]), cp.Parameter(name="oven", value=70)
    profit = price @ (sales - 0.1 * demand) - cp.sum(3 * order + 0.5 * left)
    model = cp.Problem(
        cp.Maximize(profit), [cp.sum(order) <= oven, sales <= demand, left == stock + order - sales]
    )
    labels = dict.fromkeys(["order", "demand", "price", "stock"], DISHES)
    return leopt.from_cvxpy(model, order, demand, labels, state={stock: left}, limits=limits(sales, demand))


@pytest.fixture(scope="module")
def problems():
    known = {"price": PRICE, "stock": dict.fromkeys(DISHES, 0), "oven": 70}
    built = leopt.from_builder(kitchen, "order", {"demand": DEMAND}, known=known, state={"stock": "left"})
    return built, kitchen_in_cvxpy()


@pytest.mark.parametrize("build", [farmers.in_pulp, farmers.in_pyomo, farmers.in_linopy, farmers.in_cvxpy])
def test_the_farmer_has_his_published_optimum(build):
    problem = leopt.from_builder(build, "acres", {"harvest": farmers.MEAN})
    assert leopt.solve(problem, farmers.YIELDS[farmers.CROPS[::-1]]).objective == pytest.approx(-108_390)
    assert np.abs(problem.technology.values.coefficient).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "known", [{}, {"price": [0, 9.5, 30]}, {"oven": 5000, "stock": {7: 1, "fish": 50, "lamb stew": 2.5}}]
)
def test_known_data_may_scale_uncertain_data_and_switch_rows(problems, known):
    built, written = (leopt.solve(problem, DAYS, known=known) for problem in problems)
    assert built.objective == pytest.approx(written.objective, rel=1e-9)
    assert built.decision.layout.names == ("order[fish]", "order[lamb stew]", "order[7]")


def test_a_planner_decides_as_with_cvxpy_after_a_pickle(problems):
    X = pd.DataFrame({"rain": np.arange(30) % 2})
    plans = [
        leopt.Prescriber(pickle.loads(pickle.dumps(problem)), leopt.Empirical()).fit(X, DAYS).decide(X[:2])
        for problem in problems
    ]
    pd.testing.assert_frame_equal(*plans, atol=1e-6)


def test_a_state_links_periods(problems):
    known = {"stock": [5, 0, 0], "price": [[12, 15, 6], [20, 9, 6]]}
    built, written = (
        leopt.solve(leopt.Multistage(one, periods=2, known=known), DAYS[:4]) for one in problems
    )
    assert built.objective == pytest.approx(written.objective, rel=1e-6)


def test_limits_go_by_name():
    fill = leopt.Limit({"demand": -0.8, "sales": 1}, at_least=0)
    total = leopt.Limit("sum(sales)", at_least=44, risk=leopt.CVaR(0.8))
    demand = dict(reversed(DEMAND.items()))
    built = leopt.from_builder(kitchen, "order", {"demand": demand}, known={"oven": 70}, limits=[fill, total])
    written = kitchen_in_cvxpy(
        lambda sales, demand: [
            replace(fill, expression=sales - 0.8 * demand),
            replace(total, expression=cp.sum(sales)),
        ]
    )
    one, other = (leopt.solve(problem, DAYS, known={"oven": 75}) for problem in (built, written))
    assert one.objective == pytest.approx(other.objective, rel=1e-6)
    assert one.objective < leopt.solve(kitchen_in_cvxpy(), DAYS, known={"oven": 75}).objective - 0.1


def test_a_chance_constraint_goes_by_name():
    def build(d):
        model = with_limit(float)(d)
        model.variablesDict()["y"].upBound = 0
        return model

    problem = leopt.from_builder(build, "x", {"d": 10}, chance=leopt.Chance("meet", 0.8))
    assert leopt.solve(problem, np.arange(1.0, 11)).decision["x"] == pytest.approx(8)


def with_limit(rule):
    def build(d):
        model = pulp.LpProblem("limit")
        x, y = model.add_variable("x", 0), model.add_variable("y", 0)
        model += x + 3 * y
        model += x + y >= rule(d), "meet"
        return model

    return build


@pytest.mark.parametrize(
    ("rule", "culprits"),
    [
        (lambda d: d["a"] * d["c"], r"d\[a\], d\[c\]\."),
        (lambda d: d["a"] + round(d["b"]), r"d\[b\]\."),
        (lambda d: int(d["c"]), r"d\[c\]\."),
        (lambda d: math.sqrt(d["a"]), r"d\[a\]\."),
        (lambda d: max(d.values()), r"d\["),
        (lambda d: min(d["b"], 50_000), r"d\[b\]\. At d\[b\] = "),
        (lambda d: max(d["b"] - 1, 0), r"d\[b\]\."),
        (lambda d: d["a"] + 1e-7 * d["a"] ** 2, r"d\[a\]\."),
        (lambda d: d["a"] + (5 if d["c"] > 900 else 0), r"d\[c\]\."),
    ],
)
def test_a_dependence_that_is_not_affine_is_refused_by_name(rule, culprits):
    with pytest.raises(leopt.ModelError, match=f"constraint `meet` is not affine in {culprits}.*from_models"):
        leopt.from_builder(with_limit(rule), "x", {"d": {"a": 10, "b": 20, "c": 90}})


@pytest.mark.parametrize(("rule", "outcome"), [(abs, -4), (lambda d: 0 if d == 13 else d, 13)])
def test_a_kink_that_no_trial_point_finds_is_refused_at_the_scenario(rule, outcome):
    problem = leopt.from_builder(with_limit(rule), "x", {"d": 10})
    with pytest.raises(leopt.ModelError, match=f"not affine in d. At d = {outcome}, it is"):
        leopt.solve(problem, leopt.Scenarios([3, outcome, 20]))


def in_stock(rule):
    def build(d, stock, cap):
        model = pulp.LpProblem("stock")
        x, y, left = (model.add_variable(name, 0) for name in ("x", "y", "left"))
        model += x + 3 * y + 0.1 * left
        model += stock + x + y - left == rule(d, cap), "meet"
        return model

    return leopt.from_builder(
        build, "x", {"d": 10}, known={"stock": 0, "cap": np.inf}, state={"stock": "left"}
    )


@pytest.mark.parametrize(
    ("rule", "known"), [(lambda d, cap: 0 if d == 13 else d, {}), (min, {"cap": [np.inf, 5]})]
)
def test_a_kink_is_refused_in_a_multistage(rule, known):
    with pytest.raises(leopt.ModelError, match="`meet` is not affine in d"):
        leopt.solve(leopt.Multistage(in_stock(rule), periods=2, known=known), leopt.Scenarios([3, 13]))


def test_a_kink_is_refused_under_controls():
    def build(d):
        model = with_limit(abs)(d)
        model.objective += 2 * model.add_variable("effort", 0, 2)
        return model

    X = pd.DataFrame({"effort": np.arange(30.0) % 3})
    demand = 5 - 4 * X["effort"] + np.random.default_rng(0).random(30)
    problem = leopt.from_builder(build, ["x", "effort"], {"d": 3})
    with pytest.raises(leopt.ModelError, match="At d = -"):
        leopt.Prescriber(problem, leopt.Residuals(), controls={"effort": "effort"}).fit(X, demand).decide(
            X[:1]
        )


@pytest.mark.parametrize("seed", range(20))
def test_rounding_is_not_taken_for_a_bend(seed):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 3, 4).astype(np.float32 if seed % 2 else float)
    shift = 10 ** rng.uniform(3, 9)
    rule = (
        (lambda d: float(weights @ d.astype(weights.dtype)))
        if seed % 2
        else lambda d: (weights @ d + shift) - shift
    )
    problem = leopt.from_builder(with_limit(rule), "x", {"d": rng.uniform(1, 20, 4)})
    d = rng.uniform(0, 100, 4)
    assert problem.second.row_lower.at(d) == pytest.approx(weights @ d, rel=1e-6)
    assert problem.second.row_lower.at(0 * d) == 0  # or else a demand of zero could be infeasible


def skipping_zeros(demand, unlimited=False):
    wanted = [dish for dish in DISHES if demand[dish] > 0]
    model = pulp.LpProblem("kitchen", pulp.LpMaximize)
    order, sales = (model.add_variable_dicts(name, DISHES, 0) for name in ("order", "sales"))
    model += pulp.lpSum(PRICE[d] * sales[d] - 3 * order[d] for d in (DISHES if unlimited else wanted))
    model += pulp.lpSum(order[d] for d in (DISHES if unlimited else wanted)) <= 70
    for d in DISHES:
        if d in wanted:
            model += sales[d] <= demand[d]
        if d in wanted or unlimited:
            model += sales[d] <= order[d]
    return model


def test_a_builder_may_skip_what_has_no_effect_at_zero():
    days = DAYS.mask(DAYS < 12, 0)
    order, demand = cp.Variable(3, nonneg=True, name="order"), cp.Parameter(3, nonneg=True, name="demand")
    profit = np.array([*PRICE.values()]) @ cp.minimum(order, demand) - 3 * cp.sum(order)
    written = leopt.from_cvxpy(cp.Problem(cp.Maximize(profit), [cp.sum(order) <= 70]), order, demand)
    built = leopt.from_builder(skipping_zeros, "order", {"demand": DEMAND})
    assert leopt.solve(built, days).objective == pytest.approx(leopt.solve(written, days.values).objective)
    with pytest.raises(leopt.ModelError, match="structure of the model changes"):  # zero means no limit there
        leopt.from_builder(lambda demand: skipping_zeros(demand, unlimited=True), "order", {"demand": DEMAND})


def test_a_variable_that_known_data_leave_out_is_zero():
    def build(d, is_open):
        model = pulp.LpProblem("plants")
        made = pulp.lpSum(model.add_variable(f"x_{plant}", 1, 50) for plant in is_open if is_open[plant])
        model += made
        model += made >= d
        return model

    problem = leopt.from_builder(build, "x", {"d": 10}, known={"is_open": {"a": 1, "b": 1}})
    assert leopt.solve(problem, [4], known={"is_open": {"a": 1, "b": 0}}).decision["x"].tolist() == [4, 0]


def test_a_planner_checks_its_learned_scenarios():
    problem = leopt.from_builder(with_limit(abs), "x", {"d": 10})
    planner = leopt.Prescriber(problem, leopt.Empirical()).fit(None, np.array([3.0, -4, 20]))
    with pytest.raises(leopt.ModelError, match="At d = -4, it is"):
        planner.decide()


def test_a_declared_range_limits_the_checks_and_the_scenarios():
    problem = leopt.from_builder(with_limit(lambda d: min(d, 50)), "x", {"d": 10}, ranges={"d": (0, 50)})
    assert leopt.solve(problem, leopt.Scenarios([3, 50])).objective == pytest.approx(50)
    with pytest.raises(leopt.InputError, match=r"declared range \[0, 50\]"):
        leopt.solve(problem, leopt.Scenarios([3, 51]))


def test_only_what_cannot_be_negative_gets_that_range():
    def build(demand, tip):
        model, order = kitchen(demand)
        model.objective += tip * order["fish"]
        return model

    problem = leopt.from_builder(build, "order", {"demand": DEMAND, "tip": 2})
    assert problem.support[0].tolist() == [0, 0, 0, -np.inf]


def test_a_random_builder_and_a_changing_structure_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(leopt.ModelError, match="two models for the same data"):
        leopt.from_builder(with_limit(lambda d: d + rng.random()), "x", {"d": 10})
    with pytest.raises(
        leopt.ModelError, match=r"structure of the model changes.*lacks the constraint `oven`"
    ):
        leopt.from_builder(lambda oven: kitchen(DEMAND, oven=oven), "order", {"oven": 70})


def test_later_changes_do_not_reach_the_problem():
    extra = [0]
    problem = leopt.from_builder(with_limit(lambda d: d + extra[0]), "x", {"d": 10})
    extra[0] = 5
    assert leopt.solve(problem, leopt.Scenarios([4])).objective == pytest.approx(4)


def test_a_builder_that_has_changed_is_refused_and_its_class_is_left_alone():
    extra = [0]

    class Plant:
        def __call__(self, d, scale):
            return with_limit(lambda d: scale * d + extra[0])(d)

    problem = leopt.from_builder(Plant(), "x", {"d": 10}, known={"scale": 1})
    extra[0] = 5
    assert Plant()(1, 1).get_constraint_by_name("meet").getLb() == 6
    with pytest.raises(leopt.ModelError, match="has changed since from_builder"):
        leopt.solve(problem, [4], known={"scale": 2})


def test_columns_meet_the_example_by_label_or_in_its_own_order():
    pairs = [(store, dish) for dish in "ab" for store in "xy"]
    problem = leopt.from_builder(with_limit(lambda d: d["y", "a"]), "x", {"d": dict.fromkeys(pairs, 1)})
    for days in np.array([[1, 2, 3, 4]]), [dict(zip(pairs[::-1], [4, 3, 2, 1], strict=True))]:
        assert leopt.solve(problem, days).objective == pytest.approx(2)
    problem = leopt.from_builder(with_limit(lambda d: d[0]), "x", {"d": {2: 1, 0: 1, 1: 1}})
    assert leopt.solve(problem, leopt.Scenarios({"d": pd.DataFrame([[5, 6, 7]])})).objective == pytest.approx(
        5
    )


@pytest.mark.parametrize(
    ("example", "pick", "name"),
    [
        ([1, 2], lambda d: d[1], "d[1]"),
        (np.ones((2, 3)), lambda d: d[1, 0], "d[1,0]"),
        ({"n": {"a": 1, "b": 2}, "s": {"b": 3, "a": 4}}, lambda d: d["s"]["b"], "d[s,b]"),
        ({("n", 1): 1, ("s", 2): 2}, lambda d: d["s", 2], "d[s,2]"),
        ({"n": [1, 2], "s": [3, 4]}, lambda d: d["s"][0], "d[s,0]"),
        ([{"a": 1, "b": 2}, {"a": 3, "b": 4}], lambda d: d[1]["a"], "d[1,a]"),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}, ["n", "s"]), lambda d: d.loc["n", "b"], "d[n,b]"),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}, ["n", "s"]).stack()[::-1], lambda d: d["n", "b"], "d[n,b]"),
    ],
)
def test_data_come_in_the_form_of_the_example_whose_keys_are_labels(example, pick, name):
    problem = leopt.from_builder(with_limit(pick), "x", {"d": example})
    (entry,) = problem.second.row_lower.entry
    assert problem.uncertain.names[entry] == name
    assert leopt.second_stage(problem, {"x": 0}, {"d": example})["y"] == pick(example)


def test_a_thousand_entries_take_few_builds_and_come_out_to_full_accuracy():
    calls = []
    weights = np.random.default_rng(0).uniform(1, 2, 1000)

    def build(d):
        calls.append(1)
        model = pulp.LpProblem("wide")
        x = model.add_variable("x", 0)
        model += x + d.sum()
        for i, limit in enumerate((weights * d + np.roll(d, 500) / 3 + 1e6).tolist()):
            model += pulp.LpConstraint(x, pulp.LpConstraintGE, f"r_{i}", limit)
        return model

    problem = leopt.from_builder(build, "x", {"d": np.full(1000, 0.01)})
    assert len(calls) < 70
    d = np.random.default_rng(1).uniform(0, 1e4, 1000)
    assert problem.second.row_lower.at(d) == pytest.approx(weights * d + np.roll(d, 500) / 3 + 1e6, rel=1e-12)
    assert problem.offset.at(d) == pytest.approx(d.sum(), rel=1e-12)
