"""Stages, sizes, names and known data of the compiled problem."""

import time

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from modeling.reference import check_invariants, close, dense, optimum
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from leopt import InputError, Scenarios, from_cvxpy

DISHES = ["fish", "lamb", "soup"]


def names(layout):
    return [block.name for block in layout.blocks]


@pytest.fixture
def order():
    return cp.Variable(3, nonneg=True, name="order")


@pytest.fixture
def demand():
    return cp.Parameter(3, nonneg=True, name="demand")


def newsvendor(order, demand, *constraints):
    return cp.Problem(cp.Maximize(10 * cp.sum(cp.minimum(order, demand)) - cp.sum(order)), list(constraints))


@pytest.mark.parametrize(
    ("atom", "shape"),
    [
        (cp.pos, (3, 3)),
        (cp.neg, (3, 3)),
        (cp.abs, (3, 6)),
        (cp.norm1, (3, 6)),
        (lambda e: cp.pos(e) + cp.pos(e), (3, 3)),
    ],
)
def test_common_atoms_add_one_row_and_no_free_variable(order, demand, atom, shape):
    second = from_cvxpy(cp.Problem(cp.Minimize(cp.sum(atom(order - demand)))), order, demand).second
    assert second.matrix.shape == shape
    assert (second.lower.base == 0).all()
    assert all(block.auxiliary for block in second.variables.blocks)


def test_a_newsvendor_is_uncertain_in_its_right_hand_side_alone(order, demand):
    problem = from_cvxpy(newsvendor(order, demand), order, demand)
    second = problem.second
    assert problem.maximize
    assert second.matrix.shape == (3, 3)
    assert second.row_lower.is_uncertain
    assert not any(
        vector.is_uncertain for vector in (second.cost, second.lower, second.upper, second.matrix.values)
    )


def test_stages_of_variables_and_rows(order, demand):
    spare, sales = cp.Variable(name="spare"), cp.Variable(3, name="sales")
    constraints = [sales >= 0, sales <= demand, order >= 0.1 * demand, order <= spare, spare >= 0]
    constraints.append((sales[0] >= 0).set_label("no returns"))
    problem = from_cvxpy(
        cp.Problem(cp.Minimize(spare - cp.sum(sales) + 4), constraints), [spare, order], demand
    )
    assert names(problem.first.variables) == ["spare", "order"]
    assert names(problem.first.constraints) == ["order <= spare", "spare >= 0"]
    assert names(problem.second.constraints) == ["sales <= demand", "order >= 0.1 * demand", "no returns"]
    assert_array_equal(problem.second.lower.base, 0)
    assert problem.offset.base == [4]


def test_stages_of_atoms(order, demand):
    change, shared, priced = cp.abs(order[0] - 1), cp.pos(order - 2), cp.pos(order - 3)
    cost = (
        change
        + cp.sum(shared)
        + demand @ priced
        + cp.sum(cp.pos(demand - order + shared))
        - cp.sum(order) / 2
    )
    problem = from_cvxpy(cp.Problem(cp.Minimize(cost), [cp.sum(shared) <= 1]), order, demand)
    assert names(problem.decisions) == ["order"]
    assert names(problem.first.variables)[1:] == [
        "abs(order[0] - 1) above zero",
        "abs(order[0] - 1) below zero",
        "pos(order - 2)",
    ]
    assert "sum(pos(order - 2)) <= 1" in names(problem.first.constraints)
    assert names(problem.second.variables) == [
        "pos(order - 2)",
        "pos(order - 3)",
        "pos(demand - order + pos(order - 2))",
    ]
    assert optimum(problem, [[4, 4, 4]]) == close(4.5 + 2 * 0.5 + 1.0 + 0.0 + 0.5 - 3.0)


def test_zero_coefficients_are_dropped(order, demand):
    y = cp.Variable(3)
    problem = from_cvxpy(
        newsvendor(order, demand, np.eye(3) @ order + 0 * y + demand - demand <= 9), order, demand
    )
    assert len(problem.first.matrix.row) == 3


def test_an_infinite_limit_is_no_limit(order, demand):
    spare, limit = cp.Parameter(value=1.0), np.array([2, np.inf, np.inf])
    model = newsvendor(order, demand, order <= limit + demand + spare, cp.minimum(order, limit) >= 1)
    problem = from_cvxpy(model, order, demand)
    assert_array_equal(problem.second.row_upper.at(np.ones(3))[-3:], [4, np.inf, np.inf])
    assert optimum(problem, [[0, 5, 6]]) == close(98)


def test_matrices_are_flattened_row_by_row():
    stores, products = [f"s{i}" for i in range(35)], ["bread", "cake", "roll"]
    order, demand = cp.Variable((35, 3), integer=True, name="order"), cp.Parameter((35, 3), name="demand")
    price = np.arange(105.0).reshape(35, 3) + 2
    model = cp.Problem(cp.Maximize(cp.vdot(price, cp.minimum(order, demand)) - cp.sum(order)))
    problem = from_cvxpy(model, order, demand, {"order": [stores, products], "demand": (stores, products)})
    assert problem.uncertain.names[1] == "demand[s0,cake]"
    assert problem.second.constraints.names[3] == "minimum(order, demand)[s1,bread]"
    assert problem.first.integer.all()
    history = np.random.default_rng(0).integers(0, 20, (1, 35, 3))
    assert optimum(problem, problem.outcomes(Scenarios(history))) == close(((price - 1) * history).sum())


def test_constraints_take_labels_only_from_entries_that_line_up(order, demand):
    other = cp.Variable(3, name="other")
    constraints = [
        order <= 5,
        order[::-1] <= 6,
        np.ones((3, 3)) @ order <= 7,
        order <= other,
        other[::-1] <= demand,
    ]
    labels = {"order": pd.Index(DISHES), "demand": np.array(DISHES), "other": range(7, 10)}
    problem = from_cvxpy(newsvendor(order, demand, *constraints), [order, other], demand, labels)
    assert [block.labels for block in problem.first.constraints.blocks] == [
        (tuple(DISHES),),
        None,
        None,
        None,
    ]
    assert problem.second.constraints.names[-1] == "other[::-1] <= demand[soup]"
    assert type(problem.uncertain.blocks[0].labels[0][0]) is str


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((), "sold", ("sold",)),
        ((1,), "sold", ("sold",)),
        ((2,), [["a", "b"]], ("a", "b")),
        ((2,), pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), ("a,1", "a,2")),
        ((1, 2), [["a"], np.array([1, 2])], ("a,1", "a,2")),
    ],
)
def test_ways_to_give_labels(shape, given, expected):
    x, d = cp.Variable(shape), cp.Parameter(shape, name="d")
    assert from_cvxpy(newsvendor(x, d), x, d, {"d": given}).uncertain.headers == expected


def test_constraint_names_are_short_and_unique(order, demand):
    many = sum(order[i % 3] for i in range(500))
    constraints = [many <= 1, many + 1 <= 1, many <= 1, np.ones((50, 3)) @ order / 2 == np.arange(50)]
    shown = names(from_cvxpy(newsvendor(order, demand, *constraints), order, demand).first.constraints)
    start = "order[0] + order[1] + order[2] + order[0] + ... <= 1"
    assert shown == [start, f"{start} #2", f"{start} #3", "<50x3 array> @ order / 2 == [0, 1, 2, ...]"]


def test_support_holds_the_declared_limits(order, demand):
    wind, unused = cp.Parameter(2, bounds=[0, 148.3], name="wind"), cp.Parameter(nonpos=True, name="unused")
    problem = from_cvxpy(newsvendor(order, demand, order[:2] <= wind), order, [wind, unused, demand])
    assert names(problem.uncertain) == ["wind", "unused", "demand"]
    assert_array_equal(problem.support, [[0, 0, -np.inf, 0, 0, 0], [148.3, 148.3, 0, np.inf, np.inf, np.inf]])


def test_values_are_snapshots_and_the_model_is_left_alone(order, demand):
    cap = cp.Parameter(3, name="cap", value=np.full(3, 4.0))
    demand.value = np.zeros(3)
    model = newsvendor(order, demand, order <= cap, cp.norm(order) <= 100)
    before = str(model)
    problem = from_cvxpy(model, order, demand)
    cap.value[:] = 1
    assert optimum(problem, [[5, 5, 5]]) == close(108)
    assert optimum(problem.given({"cap": 2}), [[5, 5, 5]]) == close(54)
    assert_array_equal(problem.known["cap"], 4)
    assert (str(model), order.value, demand.value.tolist()) == (before, None, [0, 0, 0])


def test_a_missing_value_is_an_error_only_when_it_is_needed(order, demand):
    oven = cp.Parameter(name="oven", bounds=[1, 50])
    problem = from_cvxpy(newsvendor(order, demand, cp.sum(order) / oven <= 1), order, demand)
    assert (names(problem.parameters), problem.known, problem.first.matrix.shape) == (["oven"], {}, (1, 3))
    with pytest.raises(InputError, match="No value for the known parameter oven"):
        problem.given()
    with pytest.raises(InputError, match=r"oven = 60 lies outside its declared range \[1, 50\]"):
        problem.given({"oven": 60})
    assert_allclose(dense(problem.given({"oven": 4}).first.matrix, np.zeros(3)), 0.25)


def test_a_product_of_uncertain_entries_adds_no_row():
    bid, wind, price = (
        cp.Variable(bounds=[0, 9], name="bid"),
        cp.Parameter(name="wind"),
        cp.Parameter(name="price"),
    )
    problem = from_cvxpy(cp.Problem(cp.Maximize(3 * bid + price * (wind - bid))), bid, [price, wind])
    assert problem.second.matrix.shape == (0, 1)
    assert optimum(problem, [[1, 8], [4, 2]]) == close(0.5 * 9 + 8)


def test_rounded_exponents_are_reported(order, demand):
    model = cp.Problem(cp.Minimize(cp.sum(cp.power(order + demand, np.pi))))
    assert "rounds the exponents of `power(order + demand, 3.14" in from_cvxpy(model, order, demand).notes[0]


@pytest.mark.filterwarnings("ignore:.*too many subexpressions")
def test_a_model_written_with_loops():
    n = 1200
    x, d, price = cp.Variable(n, name="x"), cp.Parameter(n, name="d"), cp.Parameter(n, name="price")
    deep = x[0]
    for _ in range(100):
        deep = -(deep / 1.01)
    cost = cp.sum(cp.hstack([price[i] * cp.pos(d[i] - x[i]) / price[0] for i in range(n)]))
    model = cp.Problem(cp.Minimize(cost + sum(x[i] for i in range(n)) + deep), [x[i] <= i for i in range(n)])
    problem = from_cvxpy(model, x, d)
    check_invariants(problem)
    assert problem.first.matrix.shape == problem.second.matrix.shape == (n, n)
    assert len(problem.template._program.steps) <= 3
    assert_allclose(problem.given({"price": np.arange(n) + 2.0}).second.cost.base, np.arange(n) / 2 + 1)


def test_a_large_model_compiles_in_linear_time():
    n = 50_000
    x, d, price = cp.Variable(n), cp.Parameter(n), cp.Parameter(n, value=np.ones(n))
    stock = cp.cumsum(sparse.eye_array(n) @ x - d)
    model = cp.Problem(cp.Minimize(price @ cp.pos(stock) + cp.sum(cp.diag(price) @ x)))
    start = time.process_time()
    problem = from_cvxpy(model, x, d)
    assert time.process_time() - start < 10
    assert len(problem.second.matrix.row) < 5 * n
