"""The compiled problem has the optimum that CVXPY finds for the extensive form."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from modeling.reference import close, extensive, optimum

import leopt
from leopt import ModelError, from_cvxpy
from leopt.modeling.cvxpy import cumsum, running_sums

RNG = np.random.default_rng(0)
SCENARIOS = RNG.uniform(0.5, 2, (2, 2, 3))
K = RNG.uniform(0.5, 2, (2, 3))
P = np.array([[2.0, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1]])

# x is first stage, y second stage, u uncertain and k known, all 2 x 3. e is x - u + y / 2, p is x + u.
CONVEX = """
cp.pos(e)
cp.neg(e)
cp.abs(e)
cp.scalene(e, 2, 3)
cp.maximum(x, u)
cp.maximum(u, e, k, 1)
cp.maximum(e, -2 * e)
cp.maximum(x[0], u, y[0, 0])
-cp.minimum(x, u)
-cp.minimum(k, e, y)
cp.max(e)
cp.max(e, axis=0)
-cp.min(e, axis=1, keepdims=True)
cp.ptp(e)
cp.norm1(e)
cp.norm1(e, axis=1)
cp.norm_inf(e, axis=0)
cp.norm(e, "inf")
cp.tv(e[0])
cp.sum_largest(e, 2)
-cp.sum_smallest(e, 1.5, axis=1)
cp.cvar(e[0], 0.5)
cp.dotsort(e[0], [1, 2, 2])
cp.dotsort(e[0], k[0])
cp.cummax(e, axis=1)
cp.square(e)
cp.sum_squares(e)
cp.sum_squares(e, axis=1)
cp.var(e)
cp.std(e)
cp.quad_form(e[0], P)
-cp.quad_form(e[1], -P)
cp.quad_over_lin(e, p[0, 0])
cp.quad_over_lin(e, k[0, 0])
cp.norm(e, "fro")
cp.norm(e, 2, axis=0)
cp.norm(e, 2, axis=1)
cp.mixed_norm(e, 2, 1)
cp.pnorm(e[0], 3)
cp.pnorm(e[0], 1.7, approx=False)
-cp.pnorm(p[0], 0.5)
-cp.harmonic_mean(p[0])
-cp.geo_mean(p[0], [1, 2, 1])
cp.huber(e, 0.3)
cp.power(p, 1.5)
cp.power(p, 2.2, approx=False)
cp.power(e, 1) + cp.power(e, 0)
cp.inv_pos(p)
-cp.sqrt(p)
cp.exp(e)
-cp.log(p)
-cp.log1p(p)
-cp.entr(p)
cp.rel_entr(p, k)
cp.kl_div(p, y + 3)
cp.logistic(e)
cp.log_sum_exp(e, axis=1)
cp.xexp(p / 3)
cp.pos(cp.pos(x - k) + cp.abs(e) - 1)
cp.square(cp.pos(e))
cp.abs(-cp.abs(e))
cp.sum_squares(cp.multiply(k, cp.pos(e)))
-cp.sqrt(cp.minimum(p, 2))
cp.pos(u - 1) + cp.abs(u - k) - cp.log(u)
cp.multiply(k, cp.pos(e))
cp.multiply(u, cp.pos(e))
-cp.multiply(u + k, cp.minimum(x, u))
cp.multiply(u, cp.abs(x - k))
cp.multiply(cp.multiply(u, u[::-1]), cp.pos(e))
cp.multiply(u, e)
cp.multiply(cp.multiply(u, u), cp.multiply(u[0], x - y))
cp.abs(u @ (cp.multiply(u, x) - y).T)
cp.pos(cp.cumsum(e, axis=1))
cp.cumsum(cp.pos(e), axis=1)
""".strip().splitlines()


def model(source, x, u, k):
    y = cp.Variable((2, 3), bounds=[-1, 1])
    names = {"cp": cp, "P": P, "x": x, "y": y, "u": u, "k": k, "e": x - u + y / 2, "p": x + u}
    value = eval(source, names)
    # Unequal weights tell the entries apart.
    weights = np.random.default_rng(1).uniform(0.5, 1.5, value.shape)
    cost = cp.sum(cp.multiply(weights, value)) + cp.vdot(K - 1.2, x) + cp.vdot(K[::-1] - 1.1, y)
    return cp.Problem(cp.Minimize(cost))


@pytest.mark.parametrize("source", CONVEX)
def test_atom(source):
    x = cp.Variable((2, 3), nonneg=True, bounds=[0, 3], name="x")
    u, k = cp.Parameter((2, 3), nonneg=True, name="u"), cp.Parameter((2, 3), name="k", value=K + 1)
    problem = pickle.loads(pickle.dumps(from_cvxpy(model(source, x, u, k), x, u)))
    problem = problem.given({"k": K}) if problem.known else problem
    assert optimum(problem, SCENARIOS) == close(extensive(lambda xi: model(source, x, xi, K), SCENARIOS))


CONSTRAINTS = """
cp.pos(x - u) <= y
cp.sqrt(x + u) >= 1 - y
cp.norm(x - 2, "fro") <= 1
cp.sum(y, axis=0) == x[0] - u[1]
x >= u
x[:, :1] <= u[:1]
cp.multiply(u, cp.multiply(u, x)) <= 1 + y
cp.NonNeg(y - x + u)
cp.SOC(y[0] + 1, x - u)
cp.SOC(y[:, 0] + 1, x - u, axis=1)
cp.SOC(x[0, 0], y[0] - u[0])
cp.ExpCone(y, u, x)
cp.PowCone3D(x, u, y + 1.5, K / 2.5)
y >= 0
y[0, 1:] <= 0
""".strip().splitlines()


@pytest.mark.parametrize("source", CONSTRAINTS)
def test_constraint(source):
    x = cp.Variable((2, 3), bounds=[0, 3])

    def build(u):
        y = cp.Variable((2, 3), bounds=[-1, 1])
        constraint = eval(source, {"cp": cp, "x": x, "y": y, "u": u, "K": K})
        return cp.Problem(cp.Maximize(cp.vdot(K - 1.3, x) + cp.vdot(1.2 - K[::-1], y) + 7), [constraint])

    u = cp.Parameter((2, 3))
    assert optimum(from_cvxpy(build(u), x, u), SCENARIOS) == close(extensive(build, SCENARIOS))


@pytest.mark.parametrize(
    "attributes",
    [
        {"integer": True},
        {"boolean": True},
        {"integer": [(0, 1), (1, 1)]},
        {"boolean": ([0, 0], [0, 1]), "integer": [(1, 0)]},
        {"nonpos": True},
        {"symmetric": True},
        {"diag": True},
        {"sparsity": ([0, 1], [1, 1])},
        {"nonneg": True, "bounds": [-1, np.array([[0.1, 0.2], [0.3, 9]])]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*sparse CVXPY expression")
def test_variable_attributes_in_both_stages(attributes):
    x, scenarios = cp.Variable((2, 2), **attributes), 2 * SCENARIOS[:, :, :2] - 1.5

    def build(u):
        y = cp.Variable((2, 2), **attributes)
        return cp.Problem(cp.Minimize(cp.vdot(K[:, :2], cp.abs(x - u) + 3 * cp.abs(y - u))))

    u = cp.Parameter((2, 2))
    assert optimum(from_cvxpy(build(u), x, u), scenarios) == close(extensive(build, scenarios))


@pytest.mark.parametrize("nonneg", [False, True])
def test_parameters_in_bounds(nonneg):
    def build(x, u, k):
        y = cp.Variable((2, 3), nonneg=nonneg, bounds=[k - 1.5, cp.multiply(u, k) + 1])
        z = cp.Variable((2, 3), bounds=[cp.pos(u - 1), cp.square(k) + cp.multiply(u, u) + 1])
        return cp.Problem(cp.Minimize(cp.vdot(K - 1.2, x + y - z)))

    u, k = cp.Parameter((2, 3)), cp.Parameter((2, 3), name="k")
    x = cp.Variable((2, 3), bounds=[-k, u])
    problem = from_cvxpy(build(x, u, k), x, u).given({"k": K})
    x = cp.Variable((2, 3), bounds=[-K, SCENARIOS.min(axis=0)])
    assert optimum(problem, SCENARIOS) == close(extensive(lambda xi: build(x, xi, cp.Constant(K)), SCENARIOS))


def test_known_data_inside_atoms_is_not_baked_in():
    x = cp.Variable(3)

    def build(u, covariance, threshold):
        return cp.Problem(cp.Minimize(cp.quad_form(x, covariance) + cp.sum(cp.huber(x - u, threshold))))

    u = cp.Parameter(3)
    covariance, threshold = (
        cp.Parameter((3, 3), name="P", symmetric=True, value=np.eye(3)),
        cp.Parameter(name="M", nonneg=True, value=5),
    )
    problem = from_cvxpy(build(u, covariance, threshold), x, u).given({"P": P, "M": 0.4})
    assert optimum(problem, SCENARIOS[0]) == close(extensive(lambda xi: build(xi, P, 0.4), SCENARIOS[0]))


def test_logic_of_boolean_variables():
    x = cp.Variable(3, boolean=True)

    def build(u):
        y = cp.Variable(3, boolean=True)
        return cp.Problem(cp.Maximize((u - 1) @ (x & ~y) + (1.4 - u) @ (x ^ y) - 0.1 * cp.sum(x | y)))

    u = cp.Parameter(3)
    assert optimum(from_cvxpy(build(u), x, u), SCENARIOS[0]) == close(extensive(build, SCENARIOS[0]))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_a_long_cumsum_becomes_a_recursion(axis, monkeypatch):
    monkeypatch.setattr(cumsum, "MAX_TERMS", 0)
    x, scenarios = cp.Variable((9, 10), nonneg=True), np.random.default_rng(3).uniform(0, 2, (2, 9, 10))

    def build(u):
        stock = cp.cumsum(x - u, axis=axis)
        sold = cp.cumsum(cp.minimum(x, u), axis=axis)
        cost = cp.sum(cp.scalene(stock, 1, 3) - cp.minimum(sold, 4))
        return cp.Problem(cp.Minimize(cost), [cp.cumsum(x, axis=axis) <= 7])

    u = cp.Parameter((9, 10))
    problem = from_cvxpy(build(u), x, u)
    assert sum(block.name.startswith("cumsum") for block in problem.second.variables.blocks) == 2
    with pytest.raises(ModelError, match="can gain from a larger `cumsum"):
        from_cvxpy(cp.Problem(cp.Maximize(cp.sum(cp.cumsum(cp.pos(x - u), axis=axis)))), x, u)
    assert optimum(problem, scenarios) == close(extensive(build, scenarios))


def random_expression(rng, leaves, depth):
    """Piecewise linear, and about as often not convex as convex."""
    if depth == 0:
        return leaves[rng.integers(len(leaves))] - leaves[rng.integers(len(leaves))] + rng.normal()
    a, b = (random_expression(rng, leaves, rng.integers(depth)) for _ in range(2))
    _, u, k = leaves
    choices = [
        lambda: cp.pos(a),
        lambda: cp.abs(a),
        lambda: cp.maximum(a, b),
        lambda: cp.minimum(a, b),
        lambda: cp.max(a) + b,
        lambda: cp.pos(a) - rng.uniform(0, 2) * cp.pos(a),
        lambda: a[::-1] - b,
        lambda: cp.multiply(k, cp.pos(a)),
        lambda: cp.multiply(u, cp.abs(a)),
        lambda: cp.multiply(u - k, cp.pos(a)),
    ]
    return choices[rng.integers(len(choices))]()


def test_a_random_model_is_either_refused_or_exact():
    accepted = 0
    for seed in range(120):
        rng = np.random.default_rng(seed)
        x, u = cp.Variable(2), cp.Parameter(2, nonneg=True, bounds=[0.5, 2])
        k = cp.Parameter(2, value=rng.uniform(-0.5, 1, 2))
        x.value, u.value = rng.normal(size=2), rng.uniform(0.5, 2, 2)
        objective = (cp.Minimize, cp.Maximize)[seed % 2](cp.sum(random_expression(rng, [x, u, k], 3)))
        try:
            problem = from_cvxpy(cp.Problem(objective, [x == x.value]), x, u)
        except ModelError:
            # CVXPY also accepts any function of parameters alone, which leopt cannot for uncertain ones.
            assert not objective.is_dcp(dpp=True)
        else:
            accepted += 1
            assert optimum(problem, [u.value]) == close(objective.value), seed
    assert 25 <= accepted <= 95


@pytest.mark.filterwarnings("ignore:Objective contains too many")
@pytest.mark.parametrize("recursion", [False, True])
def test_a_stock_that_is_carried_through_a_long_loop(monkeypatch, recursion):
    monkeypatch.setattr(running_sums, "_LONG", 100 if recursion else 1_000)
    periods = 80
    order, demand = cp.Variable(periods, bounds=[0, 1]), cp.Parameter(periods)
    stock, costs = np.array([0.0, 3.0]), []
    for t in range(periods):
        stock = stock + order[t] - demand[t] + 0.1
        costs.append(cp.sum(cp.pos(stock - 1) + 3 * cp.neg(stock)))
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(sum(costs))), [order], [demand])
    demands = np.random.default_rng(0).uniform(0, 1.5, (3, periods))
    solution = leopt.solve(problem, leopt.Scenarios(demands))
    stocks = np.cumsum(solution.decision.vector - demands + 0.1, axis=1)[..., None] + [0.0, 3.0]
    expected = (np.maximum(stocks - 1, 0) + 3 * np.maximum(-stocks, 0)).sum() / 3
    assert solution.objective == pytest.approx(expected)
    assert (problem.second.matrix.shape[1] > 4 * periods) == recursion
