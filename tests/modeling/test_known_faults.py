"""Kinds of model that are easy to mistranslate, against answers from NumPy or by hand."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from modeling.differential import checked_optimum
from modeling.reference import close
from scipy import sparse

import leopt
from leopt.modeling.quadratic import root

INF = np.inf


def compiled(cost, x, constraints=()):
    """With an uncertain fee, so that the model has a scenario."""
    fee = cp.Parameter(name="fee")
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost + fee), list(constraints)), x, fee)


def optimum(problem, **known):
    return checked_optimum(problem.given(known), [0.0])


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 1, 2), (2, 2, 3, 2)])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("keepdims", [False, True])
def test_a_norm_along_any_axis_takes_that_axis(shape, axis, keepdims):
    values = np.random.default_rng(0).normal(size=shape)
    expected = np.linalg.norm(values, axis=axis, keepdims=keepdims)
    load = cp.Parameter(shape, name="load")
    size = cp.Variable(expected.shape, name="size")
    model = cp.Problem(cp.Minimize(cp.sum(size)), [size >= cp.norm(load, 2, axis, keepdims)])
    solution = leopt.solve(leopt.from_cvxpy(model, size, load), leopt.Scenarios(values[None]))
    assert solution.decision["size"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("flag", [None, 0, np.False_, [], (), 1, np.True_])
@pytest.mark.parametrize("attribute", ["integer", "boolean"])
def test_any_flag_for_whole_numbers(attribute, flag):
    x = cp.Variable(name="x", **{attribute: flag})
    assert optimum(compiled(x, x, [x >= 0.25])) == close(1 if flag else 0.25)


@pytest.mark.parametrize("marks", [[(5,)], [(0, 1)], ([0], [1]), ["a"]])
def test_wrong_marks_for_whole_numbers(marks):
    x = cp.Variable(2, name="x", integer=marks)
    with pytest.raises(leopt.InputError, match="integer= of x must list"):
        compiled(cp.sum(x), x)


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda k: cp.matrix_frac(k, np.array([[2.0, 1], [1, 2]])), 2),
        (lambda k: cp.QuadForm(k, cp.diag(k)), 9),
        (lambda k: cp.dotsort(k, -k), -4),
        (lambda k: cp.sum(cp.huber(k, cp.abs(k[0]))), 4),
        (lambda k: cp.von_neumann_entr(cp.psd_wrap(cp.diag(k))), -2 * np.log(2)),
    ],
)
def test_an_atom_that_checks_its_arguments_takes_known_data(function, value):
    k = cp.Parameter(2, name="k")
    x = cp.Variable(bounds=[1, 1], name="x")
    assert optimum(compiled(function(k) * x, x), k=[1, 2]) == close(value)


@pytest.mark.parametrize("outer", [cp.square, cp.abs, cp.huber, lambda e: cp.norm(cp.hstack([e, 1]))])
@pytest.mark.parametrize("inner", [lambda k: k**3, lambda k: k**-1, lambda k: cp.quad_over_lin(2, k) + 1e-3])
def test_a_function_of_known_data_whose_sign_cvxpy_mistakes(outer, inner):
    k = cp.Parameter(name="k")
    x = cp.Variable(bounds=[-1, 3], name="x")
    problem = compiled(outer(inner(k) + cp.pos(x)) + x / 9, x)
    assert optimum(problem, k=2) == close(outer(inner(cp.Constant(2))).value - 1 / 9)
    with pytest.raises(leopt.ModelError, match="not convex with the known k = -2"):
        problem.given({"k": -2})
    with pytest.raises(leopt.ModelError, match="not convex"):
        compiled(outer(inner(cp.Constant(-2)) + cp.pos(x)), x)


def test_a_negative_cube_is_taken_wherever_no_sign_rests_on_it():
    k = cp.Parameter(name="k", value=-2.0)
    x = cp.Variable(bounds=[-1, 3], name="x")
    assert optimum(compiled(-(k**3) * cp.pos(x) - 9 * x, x)) == close(-3)
    assert optimum(compiled(cp.square(cp.pos(k**3 + 3 * cp.abs(x))) - 9 * x, x)) == close(-26)


@pytest.mark.parametrize("exponent", [3, 5, 6])
def test_a_whole_power_of_negative_uncertain_data(exponent):
    u = cp.Parameter(name="u")
    x = cp.Variable(name="x")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + u**exponent), [x >= (u - 1) ** exponent]), x, u)
    outcomes = np.array([-2.0, 0.5])
    assert checked_optimum(problem, outcomes) == close(
        ((outcomes - 1) ** exponent).max() + (outcomes**exponent).mean()
    )


@pytest.mark.parametrize("exponent", [4 / 3, 1.6, 1.5])
def test_a_fractional_power_keeps_its_base_from_being_negative(exponent):
    x = cp.Variable(name="x")
    assert optimum(compiled(x**exponent + x, x)) == close(0)


def test_a_geometric_mean_whose_weight_cvxpy_rounds_away():
    x = cp.Variable(2, bounds=[1, 2], name="x")
    with pytest.raises(leopt.ModelError, match="max_denom"):
        compiled(-cp.geo_mean(x, [1e-5, 1]), x)
    assert optimum(compiled(-cp.geo_mean(x, [0, 1]), x)) == close(-2)


def test_a_sixth_power_does_not_rise_everywhere():
    x = cp.Variable(name="x")
    with pytest.raises(leopt.ModelError, match="not convex"):
        compiled(cp.power(cp.abs(x) - 1, 6, approx=False), x)


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array, cp.psd_wrap, None])
@pytest.mark.parametrize("correlation", [0, 0.6])
@pytest.mark.parametrize("units", [[1e3, 1e-2, 1], [1e-3, 1e3, 1e-3], [1e-6, 1e-6, 1e-6]])
def test_quad_form_in_any_units(as_given, correlation, units):
    units = np.array(units)
    plain = correlation + (1 - correlation) * np.eye(3)
    matrix = plain * np.outer(units, units)
    given = as_given(matrix) if as_given else cp.Parameter((3, 3), PSD=True, name="P", value=matrix)
    x = cp.Variable(3, name="x")
    gain = np.array([1.0, 2.0, 3.0])
    problem = compiled(cp.quad_form(x, given) - (gain * units) @ x, x)
    assert optimum(problem) == close(-gain @ np.linalg.solve(plain, gain) / 4)


def test_a_tiny_quad_form_is_not_taken_for_affine():
    x = cp.Variable(2, bounds=[-1e6, 1e6], name="x")
    for matrix in (-1e-12 * np.eye(2), 1e-12 * np.diag([1, -1]), cp.psd_wrap(np.diag([1e6, -1e-4]))):
        with pytest.raises(leopt.ModelError, match="not convex"):
            compiled(cp.quad_form(x, matrix), x)
    assert optimum(compiled(cp.quad_form(x, np.zeros((2, 2))) + x[0] / 1e6, x)) == close(-1)


@pytest.mark.parametrize("decimals", [8, 10, 12])
@pytest.mark.parametrize("is_parameter", [False, True])
def test_a_rounded_singular_covariance(decimals, is_parameter):
    returns = np.random.default_rng(decimals).normal(0, 0.03, (4, 9))
    returns[:, 0] *= 1e-5  # its variance rounds to zero, and its covariances may not
    centred = (returns - returns.mean(axis=0)) / 2
    rounded = (centred.T @ centred).round(decimals)
    matrix = cp.Parameter((9, 9), name="P", value=rounded) if is_parameter else rounded
    share = cp.Variable(9, nonneg=True, name="share")
    rules = [cp.sum(share) == 1]
    gain = returns.mean(axis=0) @ share
    expected = cp.Problem(cp.Minimize(10 * cp.sum_squares(centred @ share) - gain), rules).solve(cp.CLARABEL)
    problem = compiled(10 * cp.quad_form(share, matrix, assume_PSD=True) - gain, share, rules)
    assert optimum(problem) == pytest.approx(expected, abs=1e-6)


def test_the_root_of_a_large_sparse_matrix_stays_sparse():
    size = 5000
    differences = sparse.diags_array([1.0, -1.0], offsets=[0, 1], shape=(size - 1, size))
    units = sparse.diags_array(10.0 ** np.random.default_rng(0).integers(-4, 5, size))
    matrix = units @ differences.T @ differences @ units
    lines = root(matrix)
    assert lines.nnz < 4 * size
    error = sparse.coo_array(lines.T @ lines - matrix)
    assert abs(error.data / units.diagonal()[error.row] / units.diagonal()[error.col]).max() < 1e-12


@pytest.mark.parametrize(
    "limited",
    [
        lambda x, y, room, need: (x, [x <= room]),
        lambda x, y, room, need: (x, [-room <= -x]),
        lambda x, y, room, need: (x, [2 * x + need <= 2 * room + need]),
        lambda x, y, room, need: (y, [y <= x, y <= room + 0 * need]),
        lambda x, y, room, need: (x, [cp.abs(x) <= room]),
        lambda x, y, room, need: (cp.minimum(x, room), []),
        lambda x, y, room, need: (cp.minimum(need, x, room), []),
        lambda x, y, room, need: (x - 9 * cp.pos(x - room), []),
        lambda x, y, room, need: (-cp.maximum(x - 2 * room, -x), []),
        lambda x, y, room, need: (z := cp.Variable(2, bounds=[-room, room]), [z <= x]),
    ],
)
def test_an_infinite_known_limit_is_no_limit(limited):
    x = cp.Variable(2, name="x")
    y = cp.Variable(2, name="y")
    room = cp.Parameter(2, nonneg=True, name="room", value=np.array([3, INF]))
    need = cp.Parameter(name="need")
    sold, rules = limited(x, y, room, need)
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(cp.sum(sold)), [x <= need, *rules]), x, need)
    for known, expected in (
        ({}, 8),
        ({"room": INF}, 10),
        ({"room": pd.Series([INF, 1])}, 6),
        ({"room": 2}, 4),
    ):
        assert checked_optimum(problem.given(known), [5.0, 7.0]) == close(expected)


@pytest.mark.parametrize(
    "rule",
    [
        lambda x, k: x >= k,
        lambda x, k: x == k,
        lambda x, k: k * x <= 1,
        lambda x, k: x <= k - k + 2 * k - cp.abs(k),
        lambda x, k: cp.abs(x - k) <= 1,
        lambda x, k: cp.SOC(k, cp.hstack([x])),
    ],
)
def test_infinity_elsewhere_is_refused(rule):
    x = cp.Variable(name="x")
    with pytest.raises(leopt.InputError, match="cannot take the known k = inf"):
        compiled(x, x, [rule(x, cp.Parameter(name="k"))]).given({"k": INF})


@pytest.mark.parametrize("limit", [lambda k: 1 / (k + 1), lambda k: -cp.entr(k)])
def test_an_undefined_limit_is_not_taken_for_no_limit(limit):
    x = cp.Variable(name="x")
    with pytest.raises(leopt.InputError, match="undefined with the known k = -1"):
        compiled(x, x, [x <= limit(cp.Parameter(name="k"))]).given({"k": -1})


def test_an_infinite_limit_for_some_rows_of_a_table():
    order = cp.Variable(nonneg=True, name="order")
    demand = cp.Parameter(name="demand")
    room = cp.Parameter(name="room")
    model = cp.Problem(cp.Maximize(3 * cp.minimum(order, demand) - order), [order <= room])
    planner = leopt.Prescriber(leopt.from_cvxpy(model, order, demand), leopt.Empirical())
    planner.fit(pd.DataFrame({"day": np.arange(8.0)}), np.full(8, 9.0))
    coming = pd.DataFrame({"day": [8.0, 9.0], "space": [4, INF]})
    for known in ("space", np.array([4, INF])):
        assert planner.decide(coming, known={"room": known})["order"].tolist() == close([4, 9])


@pytest.fixture
def pyo():
    return pytest.importorskip("pyomo.environ")


@pytest.fixture
def m(pyo):
    m = pyo.ConcreteModel()
    m.u = pyo.Param(mutable=True)
    m.k = pyo.Param(mutable=True, initialize=3)
    m.x = pyo.Var([0, 1])
    return m


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize(
    ("quadratic", "matrix"),
    [
        (lambda x, y, k: (x + y) ** 2 - x * y, [[1, 0.5], [0.5, 1]]),
        (lambda x, y, k: 2 * x**2 + 3 * y**2 - (x - y) ** 2, [[1, 1], [1, 2]]),
        (lambda x, y, k: (2 * x + y) ** 2 + (x - 2 * y) ** 2 - (x + y) ** 2, [[4, -1], [-1, 4]]),
        (lambda x, y, k: k * x**2 - x**2 + y * y, [[2, 0], [0, 1]]),
        (lambda x, y, k: k * (x + y) ** 2 - (x + y) ** 2 + k * y**2, [[2, 2], [2, 5]]),
    ],
)
def test_a_pyomo_quadratic_is_judged_as_a_whole(pyo, m, sense, quadratic, matrix):
    m.cost = pyo.Objective(expr=sense * (quadratic(m.x[0], m.x[1], m.k) - m.u * m.x[0]), sense=sense)
    expected = -9 * np.linalg.inv(matrix)[0, 0] / 4
    assert checked_optimum(leopt.from_pyomo(m, m.x, m.u), [2.0, 4.0]) == close(sense * expected)


@pytest.mark.parametrize("body", [lambda x, y: (x + y) ** 2 - 5 * x * y, lambda x, y: 1e9 * x**2 + x * y])
def test_a_pyomo_saddle_is_refused(pyo, m, body):
    m.cost = pyo.Objective(expr=body(m.x[0], m.x[1]) + m.u)
    with pytest.raises(leopt.ModelError, match="not convex"):
        leopt.from_pyomo(m, m.x, m.u)


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    "bounds",
    [
        lambda m: (0, m.u - 9),
        lambda m: (m.u, m.k),
        lambda m: (5, m.k),
        lambda m: (5, 2),
        lambda m: (0.2, 0.8),
        lambda m: (0, m.unset),
    ],
)
def test_the_limits_of_an_unused_pyomo_entry_do_not_bind(pyo, m, is_first, bounds):
    m.unset = pyo.Param(mutable=True)
    m.z = pyo.Var([0, 1], within=pyo.Integers, bounds=lambda m, i: bounds(m) if i else (0, m.u))
    m.off = pyo.Constraint(expr=m.z[1] >= 0)
    m.off.deactivate()
    m.gain = pyo.Objective(expr=m.z[0], sense=pyo.maximize)
    assert checked_optimum(leopt.from_pyomo(m, [m.z] * is_first, m.u), [4.5]) == close(4)


def test_an_unused_pyomo_entry_stays_within_limits_that_can_hold(pyo, m):
    m.x[1].bounds = m.k, 7
    m.cost = pyo.Objective(expr=abs(m.x[0] - m.u))
    solution = leopt.solve(leopt.from_pyomo(m, m.x, m.u), [1.0], known={"k": 5})
    assert 5 <= solution.decision["x"][1] <= 7
