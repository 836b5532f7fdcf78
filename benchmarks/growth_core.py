"""Cases for growth.py: distributions, risk measures and models."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
from growth import Case
from scipy import stats

import leopt


def normal(*shape):
    return np.random.default_rng(0).normal(10, 2, shape)


def names(count):
    return [f"item {number}" for number in range(count)]


def table(scenarios, entries):
    return partial(leopt.Scenarios, pd.DataFrame(normal(scenarios, entries), columns=names(entries)))


def sampling(distribution):
    """`distribution` is a function of the means. Converting it is timed too."""
    return lambda scenarios, entries: (
        lambda: leopt.as_distribution(distribution(normal(entries))).sample(scenarios, rng=0)
    )


def tables(means):
    return leopt.Independent([leopt.Scenarios([mean - 1, mean, mean + 1], [1, 2, 1]) for mean in means])


def function(means):
    return leopt.Sampler(lambda n, rng: rng.normal(means, 1, (n, len(means))))


def enumeration(scenarios):
    return leopt.Independent([leopt.Scenarios(normal(size)) for size in (scenarios // 100, 10, 10)]).enumerate


def appraisal(risk):
    def prepare(scenarios, entries=5):
        outcomes = normal(scenarios, entries)
        return partial(risk.appraise, outcomes.sum(axis=1), outcomes=outcomes)

    return prepare


def newsvendor(products, constraints=1):
    """The arguments of `from_cvxpy`. Each constraint is on five products, and is written on its own."""
    order = cp.Variable(products, nonneg=True, name="order")
    demand = cp.Parameter(products, nonneg=True, name="demand")
    price = cp.Parameter(products, nonneg=True, name="price", value=normal(products))
    limits = [cp.sum(order[row % products :][:5]) <= 50 for row in range(constraints)]
    model = cp.Problem(cp.Maximize(price @ cp.minimum(order, demand) - cp.sum(order)), limits)
    return model, [order], [demand], dict.fromkeys(["order", "demand", "price"], names(products))


def from_cvxpy(products, constraints):
    return partial(leopt.from_cvxpy, *newsvendor(products, constraints))


def scalar_atoms(atoms):
    orders = [cp.Variable(nonneg=True) for _ in range(atoms)]
    demands = [cp.Parameter(nonneg=True) for _ in range(atoms)]
    limits = [cp.abs(order - demand) <= 5 for order, demand in zip(orders, demands, strict=True)]
    return partial(leopt.from_cvxpy, cp.Problem(cp.Minimize(orders[0]), limits), orders, demands)


def chance(groups):
    order = cp.Variable(groups)
    demand = cp.Parameter(groups)
    listed = [leopt.Chance(order[group] >= demand[group], 0.9) for group in range(groups)]
    return partial(leopt.from_cvxpy, cp.Problem(cp.Minimize(cp.sum(order))), order, demand, chance=listed)


def from_pyomo(products):
    import pyomo.environ as pyo

    model = pyo.ConcreteModel()
    items = range(products)
    model.order, model.sold = (pyo.Var(items, domain=pyo.NonNegativeReals) for _ in range(2))
    model.demand = pyo.Param(items, mutable=True, initialize=10)
    model.stock = pyo.Constraint(items, rule=lambda m, i: m.sold[i] <= m.order[i])
    model.market = pyo.Constraint(items, rule=lambda m, i: m.sold[i] <= m.demand[i])
    model.cost = pyo.Objective(expr=sum(model.order[i] - 3 * model.sold[i] for i in items))
    return partial(leopt.from_pyomo, model, model.order, model.demand)


def given(products):
    prices = pd.Series(normal(products), names(products))
    return partial(leopt.from_cvxpy(*newsvendor(products)).given, {"price": prices})


def decision(products):
    layout = leopt.from_cvxpy(*newsvendor(products)).decisions
    values = dict(zip(names(products), normal(products), strict=True))
    return lambda: leopt.Decision.parse(layout, values).to_series()


def evaluation(scenarios):
    values = normal(scenarios)
    weights = np.full(scenarios, 1 / scenarios)
    return lambda: leopt.Evaluation(values, weights, np.isfinite(values), exact=False).interval


SAMPLE = {"scenarios": 10_000, "entries": 10}
CASES = [
    Case("`Scenarios`", table, SAMPLE),
    Case("`Normal.sample`", sampling(lambda means: leopt.Normal(means, 1)), SAMPLE),
    Case("`Uniform.sample`", sampling(lambda means: leopt.Uniform(0, means)), SAMPLE),
    Case("`Independent.sample`", sampling(tables), SAMPLE),
    Case("`Independent.enumerate`", enumeration, {"scenarios": 100_000}),
    Case("`Sampler.sample`", sampling(function), SAMPLE),
    Case("`as_distribution`, Poisson", sampling(stats.poisson), SAMPLE),
    Case("`as_distribution`, multivariate normal", sampling(stats.multivariate_normal), SAMPLE),
    Case("`CVaR.appraise`", appraisal(leopt.CVaR(0.95)), {"scenarios": 10_000}),
    Case("`Downside.appraise`", appraisal(leopt.Downside(50)), {"scenarios": 10_000}),
    Case("`ChiSquare.appraise`", appraisal(leopt.ChiSquare(0.1)), {"scenarios": 10_000}),
    Case("`Wasserstein.appraise`", appraisal(leopt.Wasserstein(0.5)), {"scenarios": 500, "entries": 5}),
    Case("`Evaluation.interval`", evaluation, {"scenarios": 10_000}),
    Case("`Decision.parse`", decision, {"products": 1000}),
    Case("`Problem.given`", given, {"products": 1000}),
    Case("`from_cvxpy`", from_cvxpy, {"products": 1000, "constraints": 200}),
    Case("`from_cvxpy`, scalars", scalar_atoms, {"atoms": 200}),
    Case("`from_cvxpy`, `Chance`", chance, {"groups": 200}),
    Case("`from_pyomo`", from_pyomo, {"products": 1000}),
]
