"""Limits in Pyomo, and the textbook CVaR row in both libraries."""

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest

import leopt

DAYS = np.array([[10.0, 20], [20, 40], [30, 60], [40, 80]])


def shop():
    m = pyo.ConcreteModel()
    m.products = pyo.Set(initialize=["tea", "jam"])
    m.order = pyo.Var(m.products, domain=pyo.NonNegativeReals)
    m.sold = pyo.Var(m.products, domain=pyo.NonNegativeReals)
    m.demand = pyo.Param(m.products, mutable=True, initialize=0)
    m.target = pyo.Param(m.products, mutable=True, initialize={"jam": 40, "tea": 20})
    m.stock = pyo.Constraint(m.products, rule=lambda m, p: m.sold[p] <= m.order[p])
    m.wanted = pyo.Constraint(m.products, rule=lambda m, p: m.sold[p] <= m.demand[p])
    m.cost = pyo.Objective(expr=sum(m.order.values()))
    return m


@pytest.mark.parametrize(
    "limit",
    [
        lambda m: leopt.Limit(m.sold, at_least=m.target),
        lambda m: leopt.Limit(m.sold, at_least={"jam": 40, "tea": 20}),
        lambda m: leopt.Limit(m.sold, at_least={p: 0.8 * m.demand[p] for p in ("jam", "tea")}),
        lambda m: leopt.Limit([m.demand[p] - m.sold[p] for p in m.products], at_most=[5, 10]),
        lambda m: [leopt.Limit(m.sold[p] - 0.8 * m.demand[p], at_least=0) for p in m.products],
    ],
)
def test_pyomo_takes_each_form_of_a_limit(limit):
    m = shop()
    solution = leopt.solve(leopt.from_pyomo(m, m.order, m.demand, limits=limit(m)), DAYS)
    assert solution.decision["order"] == pytest.approx([25, 50])


def test_pyomo_refuses_a_ratio():
    m = shop()
    with pytest.raises(leopt.ModelError, match="multiply through"):
        leopt.from_pyomo(
            m, m.order, m.demand, limits=leopt.Limit(m.sold["tea"] / m.demand["tea"], at_least=1)
        )


def portfolio(rows, **threshold):
    w = cp.Variable(2, nonneg=True, name="w")
    t = cp.Variable(name="t", **threshold)
    r = cp.Parameter(2, name="r")
    return cp.Problem(cp.Maximize(r @ w), [cp.sum(w) == 1, *rows(r @ w, t)]), [w, t], r


def with_excess(gain, t):
    z = cp.Variable(name="z")
    return [z >= -gain - t, z >= 0, t + 20 * z <= 0.06]


def named(gain, t):
    cvar = cp.Variable(name="cvar")
    return [cvar >= t + cp.pos(-gain - t) / 0.05, cvar <= 0.06]


@pytest.mark.parametrize("threshold", [{}, {"nonneg": True}])
@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        (lambda gain, t: [t + cp.pos(-gain - t) / (1 - 0.95) <= 0.06], "loss, at_most"),
        (lambda gain, t: [t - cp.pos(t - gain) / 0.05 >= -0.06], "profit, at_least"),
        (with_excess, "loss, at_most"),
        (named, "loss, at_most"),
    ],
)
def test_the_textbook_cvar_row_is_refused(rows, advice, threshold):
    with pytest.raises(leopt.ModelError, match=rf"Limit\({advice}=c, risk=leopt.CVaR\(0.95\)\)"):
        leopt.from_cvxpy(*portfolio(rows, **threshold))


def test_pyomo_refuses_the_textbook_cvar_row():
    m = shop()
    m.t = pyo.Var()
    m.z = pyo.Var()
    m.sign = pyo.Constraint(expr=m.z >= 0)
    m.excess = pyo.Constraint(expr=m.z >= m.demand["tea"] - m.sold["tea"] - m.t)
    m.cvar = pyo.Constraint(expr=m.t + m.z / 0.1 <= 5)
    with pytest.raises(leopt.ModelError, match=r"`cvar` is the textbook row.*\s.*CVaR\(0.9\)"):
        leopt.from_pyomo(m, [m.order, m.t], m.demand)


def test_a_variable_for_the_cvar_is_refused_only_once_it_is_limited():
    m = shop()
    m.t = pyo.Var()
    m.z = pyo.Var(domain=pyo.NonNegativeReals)
    m.cvar = pyo.Var()
    m.level = pyo.Param(mutable=True, initialize=0.75)
    m.excess = pyo.Constraint(expr=m.z >= m.demand["tea"] - m.sold["tea"] - m.t)
    m.definition = pyo.Constraint(expr=m.cvar == m.t + m.z / (1 - m.level))
    m.cost.expr += 0.5 * m.cvar
    assert leopt.solve(leopt.from_pyomo(m, [m.order, m.t], m.demand), DAYS).objective == pytest.approx(20)
    m.cvar.setub(5)
    with pytest.raises(leopt.ModelError, match=r"CVaR\(0.75\)"):
        leopt.from_pyomo(m, [m.order, m.t], m.demand)


def test_the_textbook_expression_is_right_inside_a_limit():
    w = cp.Variable(2, nonneg=True, name="w")
    t = cp.Variable(name="t")
    r = cp.Parameter(2, name="r")
    model = cp.Problem(cp.Maximize(r @ w), [cp.sum(w) == 1])
    by_hand = leopt.Limit(t + cp.pos(-r @ w - t) / 0.25, at_most=0.02)
    by_name = leopt.Limit(r @ w, at_least=-0.02, risk=leopt.CVaR(0.75))
    returns = np.random.default_rng(0).normal([0.005, 0.04], [0.005, 0.1], (20, 2))
    one = leopt.solve(leopt.from_cvxpy(model, [w, t], r, limits=by_hand), returns)
    other = leopt.solve(leopt.from_cvxpy(model, w, r, limits=by_name), returns)
    assert one.objective == pytest.approx(other.objective)
    assert other.limits[0].value == pytest.approx(-0.02)


def test_a_budget_for_capacity_and_overtime_is_no_cvar_row():
    staff = cp.Variable(nonneg=True, name="staff")
    need = cp.Parameter(name="need")
    cost = staff + 10 * cp.pos(need - staff)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(staff), [cost <= 19]), staff, need)
    assert leopt.solve(problem, [[5], [10]]).objective == pytest.approx(9)
