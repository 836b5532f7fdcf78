"""`state=` and `Multistage`, short of solving."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.dummy import DummyRegressor

import leopt
from leopt.backends.solve_program import solve_program
from leopt.core import Affine
from leopt.core.program import extensive_form
from leopt.runtime.fingerprint import fingerprint
from leopt.solvers.gate.translation import TranslationError, check_periods

DISHES = ["fish", "lamb"]


class Shop:
    def __init__(self, shape=()):
        self.order = cp.Variable(shape, nonneg=True, name="order")
        self.sales = cp.Variable(shape, nonneg=True, name="sales")
        self.left = cp.Variable(shape, nonneg=True, name="left")
        self.stock = cp.Parameter(shape, nonneg=True, name="stock")
        self.demand = cp.Parameter(shape, nonneg=True, name="demand")
        self.price = cp.Parameter(shape, name="price", value=np.full(shape, 2.0))
        self.cost = cp.sum(cp.multiply(self.price, self.order) + 0.1 * self.left - 5 * self.sales)
        self.rows = [self.left == self.stock + self.order - self.sales, self.sales <= self.demand]

    def period(self, state=..., cost=None, rows=None, **options):
        model = cp.Problem(
            cp.Minimize(self.cost if cost is None else cost), self.rows if rows is None else rows
        )
        state = {self.stock: self.left} if state is ... else state
        return leopt.from_cvxpy(model, [self.order], [self.demand], state=state, **options)


def pyomo_shop():
    m = pyo.ConcreteModel()
    m.stock = pyo.Param(DISHES, mutable=True, initialize=0, within=pyo.NonNegativeReals)
    m.demand = pyo.Param(DISHES, mutable=True)
    m.order = pyo.Var(DISHES, bounds=(0, 9))
    m.sales = pyo.Var(DISHES[::-1], bounds=lambda m, dish: (0, m.stock[dish]))
    m.left = pyo.Expression(DISHES, rule=lambda m, dish: m.stock[dish] + m.order[dish] - m.sales[dish])
    m.cost = pyo.Objective(expr=sum(abs(m.left[dish] - m.demand[dish]) for dish in DISHES))
    return m


def leaves(period, outcome, **values):
    """The state that a period leaves at these values of its variables and incoming state."""
    layouts = period.problem.first.variables, period.problem.second.variables
    blocks = [block for layout in layouts for block in layout.blocks]
    point = np.concatenate([np.broadcast_to(values.get(own.name, 0.0), own.shape).ravel() for own in blocks])
    xi = np.atleast_1d(np.array(outcome, float))
    transition = period.transition
    state = period.drift.at(xi)
    np.add.at(state, transition.row, transition.values.at(xi) * point[transition.column])
    return state.tolist()


def prices(model):
    return [
        model.period(t).problem.first.cost.base[: model.problem(t).decisions.size].tolist()
        for t in range(model.cycle)
    ]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda s: s.left, [7, 8]),
        (lambda s: "left", [7, 8]),
        (lambda s: s.left[::-1], [8, 7]),
        (lambda s: 4, [4, 4]),
        (lambda s: [4, 5], [4, 5]),
        (lambda s: s.stock, [10, 20]),
        (lambda s: s.stock + s.order - s.demand + 1, [9, 18]),
        (lambda s: cp.multiply(s.demand, s.stock + s.left), [51, 140]),
        (lambda s: cp.exp(s.price - 2) + s.order / s.price, [1.5, 2]),
    ],
)
def test_a_period_leaves_what_its_rule_says(rule, expected):
    shop = Shop(2)
    model = leopt.Multistage(shop.period({"stock": rule(shop)}), periods=3, known={"stock": 0})
    assert leaves(model.period(1), [3, 5], order=[1, 2], left=[7, 8], stock=[10, 20]) == pytest.approx(
        expected
    )
    check_periods(model)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda m: {m.stock: m.left}, [8, 18]),
        (lambda m: {"stock": "left"}, [8, 18]),
        (lambda m: {m.stock: m.sales}, [3, 4]),
        (lambda m: {m.stock: m.order[:]}, [1, 2]),
        (lambda m: {m.stock: 6}, [6, 6]),
        (lambda m: {m.stock: [m.order["lamb"], 6]}, [2, 6]),
        (lambda m: {m.stock: {dish: m.demand[dish] * m.stock[dish] for dish in DISHES[::-1]}}, [30, 100]),
        (lambda m: {"stock[lamb]": m.order["fish"], "stock[fish]": "order[lamb]"}, [2, 1]),
    ],
)
def test_pyomo_states_meet_by_index(rule, expected):
    m = pyomo_shop()
    model = leopt.Multistage(leopt.from_pyomo(m, [m.order], [m.demand], state=rule(m)), periods=2)
    assert leaves(model.period(0), [3, 5], order=[1, 2], sales=[4, 3], stock=[10, 20]) == expected
    check_periods(model)


def test_the_two_stage_problem_is_the_same_with_a_state():
    shop = Shop(2)
    outcomes = np.array([[3.0, 5.0], [4.0, 1.0]])
    programs = [
        extensive_form(shop.period(state).given({"stock": [1, 2]}), outcomes, np.full(2, 0.5))
        for state in (None, {shop.stock: cp.multiply(shop.demand, cp.pos(shop.left - 1))})
    ]
    assert fingerprint(programs[0]) == fingerprint(programs[1])


def test_checkpoints_tell_states_apart():
    def digest(rule):
        shop = Shop()
        return fingerprint(shop.period({"stock": rule(shop.left)}))

    rules = [
        lambda left: left,
        lambda left: 0.99 * left,
        lambda left: cp.pos(left - 3),
        lambda left: cp.pos(left - 4),
    ]
    assert len({digest(rule) for rule in rules * 2}) == len(rules)


def test_a_lag_that_only_the_rules_hold_is_a_state():
    shop = Shop()
    sent = cp.Parameter(name="sent")
    period = shop.period({shop.stock: shop.left + sent, sent: shop.order})
    model = leopt.Multistage(period, periods=2, known={"sent": 4, "stock": 1})
    assert model.start.tolist() == [1, 4]
    assert leaves(model.period(0), 0, left=1, sent=2, order=5) == [3, 5]


def test_periods_differ_and_meet_by_label():
    build = cp.Variable(2, nonneg=True, name="build")
    model = cp.Problem(cp.Minimize(cp.sum(build)))
    first = leopt.from_cvxpy(model, [build], [], {"build": DISHES[::-1]}, state={"stock": build})
    shop = Shop(2)
    middle = shop.period({"stock": cp.sum(shop.left)}, labels={"stock": DISHES})
    total = cp.Parameter(name="stock")
    last = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.square(total - 3))), [], [])
    model = leopt.Multistage([first, middle, last])
    assert [model.period(t).incoming.size for t in range(3)] == [0, 2, 1]
    assert leaves(model.period(0), [], build=[1, 2]) == [2, 1]
    assert model.period(2).problem.first.cones
    check_periods(model)
    with pytest.raises(leopt.InputError, match="has no effect: period 0 sets stock"):
        model.given({"stock": 1})


@pytest.mark.parametrize(
    "cost",
    [
        lambda s: cp.quad_form(s.stock - 1, np.array([[2, 1], [1, 3]])),
        lambda s: cp.norm1(s.order - s.stock) + cp.sum(cp.pos(3 - s.stock)),
        lambda s: cp.square(cp.pos(cp.max(s.stock) - s.demand[0])) - cp.sum(cp.log1p(s.stock)),
        lambda s: (
            cp.Variable(bounds=[s.stock[0], None], name="peak") + cp.prod(s.price) * cp.cumsum(s.stock)[1]
        ),
    ],
)
def test_convex_functions_of_the_state_keep_their_values(cost):
    shop = Shop(2)
    period = shop.period(cost=shop.cost + cost(shop))
    linked = leopt.Multistage(period, periods=2).period(0)
    limits = [linked.problem.first.lower.base.copy(), linked.problem.first.upper.base.copy()]
    for limit in limits:
        limit[linked.arrival] = [2.5, 4]
    fixed = replace(linked.problem.first, lower=Affine(limits[0]), upper=Affine(limits[1]))
    program = extensive_form(replace(linked.problem, first=fixed), np.array([[1.0, 9.0]]), np.ones(1))
    expected = leopt.solve(period, leopt.Scenarios([[1, 9]]), known={"stock": [2.5, 4]}).objective
    assert solve_program(program, 1e-8).objective == pytest.approx(expected, rel=1e-5)


def test_later_changes_to_a_pyomo_model_do_not_reach_a_last_period():
    m = pyomo_shop()
    period = leopt.from_pyomo(m, [m.order], [m.demand], state={m.stock: m.left})
    last = leopt.from_pyomo(m, [m.order], [m.demand])
    later = leopt.from_pyomo(m, [m.order], [m.demand])
    before = leopt.Multistage([period, leopt.from_pyomo(m, [m.order], [m.demand])]).period(1)
    m.order["fish"].fix(3)
    m.sales.domain = pyo.Integers
    m.cost.sense = pyo.maximize
    model = leopt.Multistage([period, last])
    assert fingerprint(model.period(1)) == fingerprint(before)
    check_periods(model)
    m.left["fish"] = 0
    with pytest.raises(leopt.ModelError, match=r"left\[fish\] was changed"):
        leopt.Multistage([period, later])


def test_a_wrong_translation_of_a_next_value_is_caught(monkeypatch):
    from leopt.modeling.formulation import Formulation

    add = Formulation.add_outgoing
    monkeypatch.setattr(
        Formulation, "add_outgoing", lambda own, block, value: add(own, block, value.take(np.array([1, 0])))
    )
    with pytest.raises(TranslationError, match=r"Period 0.*the next value of stock"):
        check_periods(leopt.Multistage(Shop(2).period(), periods=2, known={"stock": 0}))


BY_PERIOD = [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((), 7, [[7]] * 3),
        ((), [1, 2, 3], [[1], [2], [3]]),
        ((), pd.Series([1, 2, 3], [11, 12, 1]), [[1], [2], [3]]),
        ((), pd.DataFrame({"any name": [1, 2, 3]}), [[1], [2], [3]]),
        ((1,), np.array([1, 2, 3]), [[1], [2], [3]]),
        ((3,), [1, 2, 3], [[1, 2, 3]] * 3),
        ((2,), BY_PERIOD, BY_PERIOD),
        ((2,), pd.Series({"lamb": 2, "fish": 1}), [[1, 2]] * 3),
        ((2,), pd.DataFrame({"lamb": [2, 4, 6], "fish": [1, 3, 5]}), BY_PERIOD),
        ((2,), {"lamb": [2, 4, 6], "fish": [1, 3, 5]}, BY_PERIOD),
        ((2,), [{"lamb": 2, "fish": 1}, [3, 4], 5], [[1, 2], [3, 4], [5, 5]]),
        ((2, 2), pd.DataFrame([[1, 2], [3, 4]]), [[1, 2, 3, 4]] * 3),
        ((1, 2), np.reshape(BY_PERIOD, (3, 1, 2)), BY_PERIOD),
    ],
)
def test_known_data_by_period(shape, given, expected):
    period = Shop(shape).period(labels={"price": DISHES} if shape == (2,) else None)
    model = leopt.Multistage(period, periods=3, known={"stock": 0, "price": given})
    assert prices(model) == expected
    assert prices(model.following(1)) == expected[1:]
    assert prices(pickle.loads(pickle.dumps(model))) == expected
    assert prices(leopt.Multistage(period, periods=3, known=model.known)) == expected
    assert model.problem(2).known["price"].ravel().tolist() == expected[2]


def test_an_endless_horizon_repeats_its_periods_and_data():
    shop = Shop()
    periods = [shop.period(), shop.period(cost=2 * shop.cost)]
    model = leopt.Multistage(periods, periods=None, discount=0.9, known={"stock": 1, "price": [1, 1, 3]})
    assert prices(model) == [[1], [2], [3], [2], [1], [6]]
    assert model.period(0) is model.period(4) is model.period(6)
    later = model.following(11, periods=2, known={"stock": 5})
    assert prices(later) == [[6], [1]]
    assert later.start.tolist() == [5]
    assert later.period(1) is model.period(0)
    assert model.period(0, {"price": 3, "stock": 9}) is model.period(2)


def test_known_data_may_come_later_and_are_copied():
    model = leopt.Multistage(Shop().period(), periods=2)
    with pytest.raises(leopt.InputError, match="No value for the known parameter stock"):
        _ = model.start
    price = np.array([1.0, 2.0])
    given = model.given({"stock": 3, "price": price})
    price[:] = 0
    assert prices(given) == [[1], [2]]
    assert prices(model) == [[2], [2]]
    assert model.period(0) is model.period(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no finite total without a discount"),
        ({"periods": 0}, "periods must be a whole number from 1"),
        ({"periods": 10**9}, "to 100,000"),
        ({"periods": 3, "discount": 1.05}, "discount must be a number from 0 to 1"),
        ({"periods": 3, "discount": 0}, "cannot be 0"),
        ({"periods": 3, "known": {"stok": 0}}, "'stok' is not a known parameter"),
        ({"periods": 3, "known": {"stock": BY_PERIOD}}, "only the value that it starts from"),
        ({"periods": 3, "known": {"stock": -1}}, r"start stock\[0\] = -1"),
        ({"periods": 3, "known": {"stock": np.inf}}, "must be finite"),
        ({"periods": 4, "known": {"price": BY_PERIOD}}, "values for 3 periods, but the model has 4"),
        ({"periods": 3, "known": {"price": [1, 2, 3]}}, r"\(periods, 2\) for each"),
        ({"periods": 2, "known": {"price": [[1, 2], [np.nan, 4]]}}, "position 1, 0 is missing"),
        ({"periods": 2, "known": {"price": [[1, 2], [np.inf, 4]]}}, r"Period 1.*price\[0\] = inf"),
        (
            {"periods": 2, "known": {"price": pd.DataFrame(np.eye(2), pd.to_datetime(["2026", "2025"]))}},
            "out of order",
        ),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.Multistage(Shop(2).period(), **options)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda s: [s.stock], "state must map"),
        (lambda s: {s.left: s.stock}, "left, which is a variable"),
        (lambda s: {s.demand: s.left}, "demand, which is uncertain"),
        (lambda s: {s.stock[0]: s.left[0]}, "whole cvxpy.Parameter"),
        (lambda s: {s.stock: s.left, "stock": s.left}, "more than once"),
        (lambda s: {s.stock: "lefty"}, "'lefty', but the model has"),
        (lambda s: {s.stock: lambda values: values["left"]}, "gives a function"),
        (lambda s: {s.stock: [s.left[0], 0]}, "cp.hstack"),
        (lambda s: {s.stock: np.nan}, "missing"),
        (lambda s: {"stok": s.left}, "'stok', but no period uses"),
        (lambda s: {s.stock: s.left[0]}, r"has shape \(\), but the parameter"),
    ],
)
def test_bad_states_are_refused(state, message):
    shop = Shop(2)
    with pytest.raises(leopt.InputError, match=message):
        leopt.Multistage(shop.period(state(shop)), periods=2)


def test_periods_that_do_not_fit_together_are_refused():
    shop = Shop()
    period = shop.period()
    with pytest.raises(leopt.InputError, match="period 1 does not set it"):
        leopt.Multistage([period, shop.period(None), period])
    with pytest.raises(leopt.InputError, match="The list has 3 periods"):
        leopt.Multistage([period] * 3, periods=2)
    with pytest.raises(leopt.InputError, match="Build the Multistage first"):
        leopt.Multistage([period, pickle.loads(pickle.dumps(shop.period(None)))])
    with pytest.raises(leopt.ModelError, match="Period 0 minimizes, but period 1 maximizes"):
        leopt.Multistage([period, replace(period, maximize=True)])
    with pytest.raises(leopt.ModelError, match="chance constraint"):
        leopt.Multistage(shop.period(chance=leopt.Chance(shop.sales >= shop.demand, 0.9)), periods=2)
    with pytest.raises(leopt.InputError, match="got a Multistage"):
        leopt.evaluate(leopt.Multistage(period, periods=2), {"order": 1}, [1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda s: {"state": {s.stock: cp.pos(s.stock + s.order - s.demand)}}, "surplus - shortfall =="),
        (lambda s: {"cost": s.cost + s.stock * s.order}, r"`stock \* order` multiplies the state"),
        (lambda s: {"cost": s.cost - cp.pos(s.stock - 3)}, r"gain from a larger `pos\(stock - 3"),
        (lambda s: {"cost": s.cost + s.order / s.stock}, "order / stock"),
    ],
)
def test_what_is_not_convex_in_the_state_is_refused_only_in_a_multistage(options, message):
    shop = Shop()
    period = shop.period(**options(shop))
    assert leopt.solve(period, [1.0, 2.0], known={"stock": 1}).status == "optimal"
    with pytest.raises(leopt.ModelError, match=message):
        leopt.Multistage(period, periods=2)


@pytest.mark.parametrize(
    "lost",
    [
        lambda s: 5 * cp.pos(s.demand - s.stock - s.order),
        lambda s: -5 * cp.minimum(s.demand, s.stock + s.order),
    ],
)
def test_stock_out_of_nothing_is_refused(lost):
    shop = Shop(2)
    rows = [shop.left >= shop.stock + shop.order - shop.demand, cp.sum(shop.left) <= 50]
    cost = cp.sum(2 * shop.order + 0.1 * shop.left + lost(shop))
    with pytest.raises(leopt.ModelError, match=r"can make stock\[0\] out of nothing"):
        leopt.Multistage(shop.period(cost=cost, rows=rows), periods=2)


@pytest.mark.parametrize(
    "rows",
    [
        lambda s: [s.left >= s.stock + s.demand - s.order],  # a backlog
        lambda s: [s.left >= s.stock + s.order, s.order >= s.demand],  # a debt
        lambda s: [
            s.left >= s.stock - s.demand,
            s.sales <= s.stock + s.order,
        ],  # staff that is never dismissed
        lambda s: [s.left <= s.stock + s.order - s.sales, s.sales <= s.demand],  # free disposal
    ],
)
def test_sound_balances_with_one_side_are_taken(rows):
    shop = Shop()
    assert leopt.Multistage(shop.period(rows=rows(shop)), periods=2).period(0).incoming.size == 1


@pytest.mark.parametrize("library", ["cvxpy", "pyomo"])
def test_backtest_takes_the_state_from_the_problem(library):
    if library == "cvxpy":
        shop = Shop(2)
        state = {shop.stock: cp.pos(shop.stock + shop.order - shop.demand - 1)}
        problems = [shop.period(own).given({"stock": 0}) for own in (state, None)]
    else:
        m = pyomo_shop()
        state = {"stock": lambda seen: abs(seen["order"] - seen["sales"][::-1])}
        rule = {m.stock: {dish: abs(m.order[dish] - m.sales[dish]) for dish in DISHES}}
        problems = [leopt.from_pyomo(m, [m.order], [m.demand], state=own) for own in (rule, None)]
    X = np.arange(12.0)[:, None]
    Y = np.random.default_rng(0).uniform(1, 9, (12, 2))
    own, given = (
        leopt.backtest(
            leopt.Prescriber(problem, leopt.Residuals(DummyRegressor())), X, Y, start=8, state=rules
        )
        for problem, rules in zip(problems, (None, state), strict=True)
    )
    assert own.states.to_numpy().any()
    pd.testing.assert_frame_equal(own.states, given.states)
