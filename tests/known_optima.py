"""Problems whose true expected objective is known for every decision, to check certificates against."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import integrate, stats

import leopt


class Known(NamedTuple):
    problem: leopt.Problem
    distribution: object
    optimum: float
    value: Callable
    """Of a decision."""

    def holds(self, certificate):
        """Whether all that the certificate says is true."""
        value = self.value(certificate.decision)
        gap, slack = abs(value - self.optimum), 1e-9 * abs(self.optimum)
        low, high = sorted([value, self.optimum])
        return (
            gap <= certificate.absolute_gap + slack
            and gap <= certificate.gap * abs(self.optimum) + slack
            and certificate.lower - slack <= low
            and high <= certificate.upper + slack
        )


def sampled_only(distribution):
    """The same distribution, which can be neither listed nor stratified."""
    return lambda n, rng: distribution.sample(n, rng).values


def newsvendor_problem(price=10.0, maximize=False):
    """A unit costs 1. Minimizing, a unit short costs `price`; maximizing, a unit sold earns it."""
    order, demand = cp.Variable(name="order", nonneg=True), cp.Parameter(name="demand")
    if maximize:
        goal = cp.Maximize(price * cp.minimum(order, demand) - order)
    else:
        goal = cp.Minimize(order + price * cp.pos(demand - order))
    return leopt.from_cvxpy(cp.Problem(goal), order, demand)


def newsvendor():
    """Exponential demand of mean 100."""

    def value(decision):
        return decision["order"] + 1000 * np.exp(-decision["order"] / 100)

    return Known(newsvendor_problem(), stats.expon(scale=100), value({"order": 100 * np.log(10)}), value)


def seller():
    """Maximizes, with normal demand."""

    def value(decision):
        z = (decision["order"] - 100) / 20
        short = 20 * (stats.norm.pdf(z) - z * stats.norm.sf(z))
        return 4 * (100 - short) - decision["order"]

    best = {"order": stats.norm.ppf(0.75, 100, 20)}
    return Known(newsvendor_problem(4.0, maximize=True), leopt.Normal(100, 20), value(best), value)


def listed(problem, distribution):
    table = distribution.enumerate()
    optimum = leopt.solve(problem, table, tolerance=1e-9).objective
    return Known(problem, distribution, optimum, lambda x: leopt.evaluate(problem, x, table).mean)


def rare_rush():
    """Demand of 5 to 15 or, once in a thousand days, 300 to 700. Shortage is so dear that this decides."""
    demand = np.append(np.linspace(5, 15, 21), np.linspace(300, 700, 21))
    weights = np.repeat([0.999, 0.001], 21)
    return listed(newsvendor_problem(3000.0), leopt.Scenarios(demand, weights))


def service_level(products, shortage=0.0, probability=0.95, maximize=False, demand=None, **options):
    """Stock must cover all demands at once. A decision that does so too seldom is infinitely bad."""
    each = demand or stats.norm(100, 20)
    stock, need = cp.Variable(products, name="stock"), cp.Parameter(products, name="demand")
    cost = cp.sum(stock) + (shortage * cp.sum(cp.pos(need - stock)) if shortage else 0)
    model = cp.Problem(cp.Maximize(-cost) if maximize else cp.Minimize(cost))
    group = leopt.Chance(stock >= need, probability, name="service", **options)

    def value(decision):
        chosen = decision["stock"]
        short = sum(integrate.quad(each.sf, one, np.inf)[0] for one in chosen) if shortage else 0
        is_met = each.cdf(chosen).prod() >= probability - 1e-12
        return (-1 if maximize else 1) * (chosen.sum() + shortage * short if is_met else np.inf)

    best = np.full(products, each.ppf(probability ** (1 / products)))
    optimum = value({"stock": best}) if probability < 1 else np.inf
    return Known(leopt.from_cvxpy(model, stock, need, chance=group), [each] * products, optimum, value)
