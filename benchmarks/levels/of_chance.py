"""Chance constraints through `Prescriber`. A width is the safety stock, beside that of the true quantile."""

from functools import cache, partial

import cvxpy as cp
import numpy as np
from claim import Claim, Trial
from simulated_histories import simulate

import leopt

LEVEL = 0.95
DRAWS = 10_000


@cache
def stocking(products):
    stock = cp.Variable(products, name="stock")
    demand = cp.Parameter(products, name="demand")
    service = leopt.Chance(stock >= demand, LEVEL)
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(stock))), stock, demand, chance=service)


def service(forecaster, products, kind, rng):
    data = simulate(kind, rng, series=products)
    past = data.past
    planner = leopt.Prescriber(stocking(products), forecaster).fit(data.X[:past], data.Y[:past])
    stock = planner.decide(data.X[past:]).to_numpy()[0]
    fresh = data.fresh(past, DRAWS, rng)
    held = (fresh <= stock).all(axis=1).mean()
    if forecaster is not None:  # it does not use all that the exact method knows
        return Trial(held)
    centre = data.centre[past]
    return Trial(held, (stock - centre).mean(), np.quantile((fresh - centre).max(axis=1), LEVEL))


CLAIMS = [
    Claim("Chance constraint, one product", LEVEL, partial(service, None, 1)),
    Claim("Chance constraint, 7 products jointly", LEVEL, partial(service, None, 7)),
    Claim("Chance constraint, 7 products, `Residuals`", LEVEL, partial(service, leopt.Residuals(), 7)),
    Claim("Chance constraint, 7 products, `Empirical`", LEVEL, partial(service, leopt.Empirical(), 7)),
]
