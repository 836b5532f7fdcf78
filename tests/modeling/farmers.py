"""The farmer's problem of Birge and Louveaux, in each library. Its optimum is -108,390."""

import numpy as np
import pandas as pd

CROPS = ["wheat", "corn", "sugar beets"]
MEAN = pd.Series([2.5, 3.0, 20.0], pd.Index(CROPS, name="crop"))
YIELDS = pd.DataFrame([0.8 * MEAN, MEAN, 1.2 * MEAN], ["poor", "fair", "good"])
PLANT, NEED = MEAN * 0 + [150, 230, 260], MEAN * 0 + [200, 240, 0]
BUY, SELL, QUOTA = MEAN * 0 + [238, 210, 1000], MEAN * 0 + [170, 150, 36], MEAN * 0 + [1e4, 1e4, 6000]
SURPLUS = MEAN * 0 + [0, 0, 10]


def in_pulp(harvest):
    import pulp

    model = pulp.LpProblem("farmer")
    acres, buy, extra = (model.add_variable_dicts(name, CROPS, 0) for name in ("acres", "buy", "extra"))
    sell = {c: model.add_variable(f"sell_{c}", 0, QUOTA[c]) for c in CROPS}
    model += pulp.lpSum(
        PLANT[c] * acres[c] + BUY[c] * buy[c] - SELL[c] * sell[c] - SURPLUS[c] * extra[c] for c in CROPS
    )
    model += pulp.lpSum(acres.values()) <= 500
    for c in CROPS:
        model += harvest[c] * acres[c] + buy[c] - sell[c] - extra[c] >= NEED[c], f"feed_{c}"
    return model


def in_pyomo(harvest):
    import pyomo.environ as pyo

    m = pyo.ConcreteModel()
    m.acres, m.buy, m.extra = (pyo.Var(CROPS, within=pyo.NonNegativeReals) for _ in range(3))
    m.sell = pyo.Var(CROPS, bounds=lambda m, c: (0, QUOTA[c]))
    m.land = pyo.Constraint(expr=sum(m.acres.values()) <= 500)
    m.feed = pyo.Constraint(
        CROPS, rule=lambda m, c: harvest[c] * m.acres[c] + m.buy[c] - m.sell[c] - m.extra[c] >= NEED[c]
    )
    costs = (
        PLANT[c] * m.acres[c] + BUY[c] * m.buy[c] - SELL[c] * m.sell[c] - SURPLUS[c] * m.extra[c]
        for c in CROPS
    )
    m.cost = pyo.Objective(expr=sum(costs))
    return m


def in_linopy(harvest):
    import linopy

    model = linopy.Model()
    acres, buy, extra = (
        model.add_variables(0, coords=[MEAN.index], name=name) for name in ("acres", "buy", "extra")
    )
    sell = model.add_variables(0, QUOTA, name="sell")
    model.add_constraints(acres.sum() <= 500)
    model.add_constraints(acres * harvest + buy - sell - extra >= NEED, name="feed")
    model.add_objective((acres * PLANT + buy * BUY - sell * SELL - extra * SURPLUS).sum())
    return model


def in_cvxpy(harvest):
    import cvxpy as cp

    acres, extra = cp.Variable(3, nonneg=True, name="acres"), cp.Variable(3, nonneg=True)
    sell = cp.Variable(3, bounds=[0, QUOTA.to_numpy()], name="sell")
    short = cp.pos(NEED.to_numpy() + sell + extra - cp.multiply(np.asarray(harvest), acres))
    cost = (
        acres @ PLANT.to_numpy()
        + short @ BUY.to_numpy()
        - sell @ SELL.to_numpy()
        - extra @ SURPLUS.to_numpy()
    )
    return cp.Problem(cp.Minimize(cost), [cp.sum(acres) <= 500])
