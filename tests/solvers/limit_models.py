"""Seeded models with limits, each of which can also be written out over its scenarios in CVXPY."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

import leopt


class Scenario(NamedTuple):
    cost: Any
    constraints: list
    limits: list


def measured(values, weights, risk):
    """Rockafellar and Uryasev's formula, for a vector of costs."""
    if risk is None:
        return weights @ values
    if isinstance(risk, leopt.Downside):
        return weights @ values + risk.weight * (weights @ cp.pos(values - risk.target))
    t = cp.Variable()
    if isinstance(risk, leopt.ChiSquare):
        above = values + cp.Variable(len(weights), nonneg=True)
        return weights @ above + np.sqrt(risk.radius) * cp.norm(cp.multiply(np.sqrt(weights), above - t))
    tail = t + weights @ cp.pos(values - t) / (1 - risk.level)
    return (1 - risk.weight) * (weights @ values) + risk.weight * tail


def mirrored(risk, sign):
    return leopt.Downside(sign * risk.target, risk.weight) if isinstance(risk, leopt.Downside) else risk


class Model:
    """`scenario(xi)` gives one scenario's part, with new second-stage variables on each call."""

    sign = 1

    def __init__(self, seed, count=12, size=3, integer=False, risk=None):
        self.random = np.random.default_rng(seed)
        self.size = size
        self.risk = risk
        self.x = cp.Variable(size, name="x", integer=integer, bounds=[0, 400])
        self.outcomes = self.drawn(count)
        self.weights = self.random.dirichlet(np.full(count, 5))
        self.table = leopt.Scenarios(self.outcomes, self.weights)
        self.price = self.random.uniform(1, 2, size)

    def drawn(self, count):
        return self.random.gamma(9, 10, (count, self.size))

    def problem(self, **options):
        xi = cp.Parameter(self.outcomes.shape[1], name="xi")
        cost, constraints, limits = self.scenario(xi)
        objective = cp.Minimize(cost) if self.sign > 0 else cp.Maximize(-cost)
        return leopt.from_cvxpy(cp.Problem(objective, constraints), self.x, xi, limits=limits, **options)

    def optimum(self, risk=None, more=(), shift=0.0):
        """With `shift` added to the first limit's level."""
        parts = [self.scenario(xi) for xi in self.outcomes]
        constraints = [one for part in parts for one in part.constraints] + list(more)
        for number, limit in enumerate(parts[0].limits):
            sign = 1 if limit.at_least is None else -1
            values = cp.vstack([cp.vec(part.limits[number].expression, order="C") for part in parts])
            levels = np.broadcast_to(limit.level, values.shape[1]) + shift * (number == 0)
            for entry, level in enumerate(levels):
                value = measured(sign * values[:, entry], self.weights, mirrored(limit.risk, sign))
                constraints.append(value <= sign * level)
        costs = cp.hstack([part.cost for part in parts])
        whole = cp.Problem(cp.Minimize(measured(costs, self.weights, mirrored(risk, self.sign))), constraints)
        with np.errstate(invalid="ignore"):
            whole.solve(
                **({"solver": "HIGHS", "mip_rel_gap": 1e-9} if whole.is_lp() else {"solver": "CLARABEL"})
            )
        return self.sign * whole.value


class FillRates(Model):
    """One for each product. The cheapest second stage is also the best for the limit."""

    def scenario(self, demand):
        sold = cp.Variable(self.size, name="sold", nonneg=True)
        cost = self.price @ self.x + 0.2 * cp.sum(self.x - sold)
        rates = np.linspace(0.6, 0.95, self.size)
        limit = leopt.Limit(sold - cp.multiply(rates, demand), at_least=0, risk=self.risk, name="fill")
        return Scenario(cost, [sold <= self.x, sold <= demand], [limit])


class Dispatch(Model):
    """Dirty plants are cheap to run, so the second stage must give up cost. Each scenario must be served."""

    offset_price = None
    whole = False

    def scenario(self, xi):
        run = cp.Variable(self.size, name="run", nonneg=True, integer=self.whole)
        emitted = np.linspace(1, 0.1, self.size) @ run
        cost = self.price @ self.x + np.linspace(1, 9, self.size) @ run
        if self.offset_price:
            offsets = cp.Variable(name="offsets", nonneg=True)
            cost += self.offset_price * offsets
            emitted -= offsets
        limit = leopt.Limit(emitted, at_most=70, risk=self.risk, name="emissions")
        return Scenario(cost, [run <= self.x, cp.sum(run) >= xi[0] + 0.3 * xi[1]], [limit])


class Offsets(Dispatch):
    """Above their price, the second stage would buy offsets without end."""

    offset_price = 4.0


class WholeDispatch(Dispatch):
    whole = True


class Sharing(Model):
    """Stock moves between sites, and sales have uncertain margins. It maximizes, under several limits."""

    sign = -1

    def drawn(self, count):
        return np.hstack([super().drawn(count), self.random.uniform(0, 2, (count, self.size))])

    def scenario(self, xi):
        demand, margin = xi[: self.size], xi[self.size :]
        flow = cp.Variable((self.size, self.size), name="flow", nonneg=True)
        sold = cp.sum(flow, axis=0)
        moved = cp.sum(cp.multiply(1 - np.eye(self.size), flow))
        cost = self.price @ self.x + 0.7 * moved - margin @ sold
        limits = [
            leopt.Limit(sold - 0.9 * demand, at_least=0, name="fill"),
            leopt.Limit(margin[0] * moved, at_most=6, risk=self.risk, name="driving"),
        ]
        return Scenario(cost, [cp.sum(flow, axis=1) <= self.x, sold <= demand], limits)


class Shortfall(Model):
    """The limits hold the decision and data alone, with an atom and without."""

    def scenario(self, demand):
        limits = [
            leopt.Limit(cp.sum(cp.pos(demand - self.x)), at_most=25, risk=self.risk, name="short"),
            leopt.Limit(demand @ self.x / 100, at_least=300, name="cover"),
        ]
        return Scenario(self.price @ self.x, [], limits)


class Squares(Model):
    def scenario(self, demand):
        rush = cp.Variable(self.size, name="rush", nonneg=True)
        limit = leopt.Limit(cp.sum_squares(demand - self.x - rush), at_most=900, risk=self.risk, name="miss")
        return Scenario(self.price @ self.x + 3 * cp.sum(rush), [], [limit])
