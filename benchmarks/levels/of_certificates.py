"""The levels that are about a given distribution, on a newsvendor whose expected cost has a closed form.

Draws are independent, so no kind has a trend or a memory. Heavy-tailed demand is Student's with three degrees
of freedom. Heteroscedastic demand has a spread that varies from draw to draw, and is known only through a
sampling function. A short sample has 40 draws in place of 200.
"""

from functools import cache, partial
from typing import NamedTuple

import cvxpy as cp
import known_optima
import numpy as np
from claim import Claim, Trial
from known_optima import Known
from scipy import optimize, stats

import leopt

KNOWN = "independent", "heteroscedastic", "heavy-tailed"
SAMPLED = *KNOWN, "short"
PRICE = 4.0
STUDENT = stats.t(3, 100, 10 / np.sqrt(3))
NODES, MASSES = np.polynomial.hermite_e.hermegauss(40)
PROBLEM = known_optima.newsvendor_problem(PRICE)


def varying_spread(n, rng):
    return rng.normal(100, 10 * np.exp(0.4 * rng.standard_normal(n) - 0.16))


def normal_shortfall(order, spread):
    z = (order - 100) / spread
    return spread * (stats.norm.pdf(z) - z * stats.norm.sf(z))


def shortfall(kind, order):
    if kind == "heavy-tailed":
        z = (order - 100) * np.sqrt(3) / 10
        return 10 / np.sqrt(3) * ((3 + z**2) / 2 * stats.t.pdf(z, 3) - z * stats.t.sf(z, 3))
    if kind == "heteroscedastic":
        return MASSES @ normal_shortfall(order, 10 * np.exp(0.4 * NODES - 0.16)) / MASSES.sum()
    return normal_shortfall(order, 10)


class Newsvendor(NamedTuple):
    known: Known
    best: float
    rows: int


@cache
def newsvendor(kind):
    def value(decision):
        return decision["order"] + PRICE * shortfall(kind, decision["order"])

    best = optimize.minimize_scalar(lambda order: value({"order": order}), (100, 110))
    demand = {"heavy-tailed": STUDENT, "heteroscedastic": leopt.Sampler(varying_spread, mean=[100])}
    distribution = leopt.as_distribution(demand.get(kind, leopt.Normal(100, 10)))
    return Newsvendor(Known(PROBLEM, distribution, best.fun, value), best.x, 40 if kind == "short" else 200)


@cache
def rare_loss():
    """A loss of a billion, once in a million days."""
    order, demand, outage = (
        cp.Variable(name="order"),
        cp.Parameter(name="demand"),
        cp.Parameter(name="outage"),
    )
    cost = order + PRICE * cp.pos(demand - order) + 1e9 * outage
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), order, [demand, outage])
    plain = newsvendor("independent").known
    distribution = leopt.as_distribution([stats.norm(100, 10), stats.bernoulli(1e-6)])
    return Known(problem, distribution, plain.optimum + 1000, lambda decision: plain.value(decision) + 1000)


@cache
def no_variance():
    """Pareto's demand of shape 1.2."""

    def value(decision):
        return decision["order"] + PRICE * decision["order"] ** -0.2 / 0.2

    return Known(PROBLEM, stats.pareto(1.2), value({"order": PRICE ** (1 / 1.2)}), value)


@cache
def service_level(kind):
    return known_optima.service_level(1, shortage=2, demand=STUDENT if kind == "heavy-tailed" else None)


def extreme(kind):
    return no_variance() if kind == "heavy-tailed" else rare_loss()


def ordinary(kind):
    return newsvendor(kind).known


def certificate(case_of, tolerance, kind, rng):
    case = case_of(kind)
    found = leopt.certify(*case[:2], tolerance, seed=rng)
    return Trial(found.certified and case.holds(found))


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def of_rows(kind, rng):
    case, best, rows = newsvendor(kind)
    found = leopt.evaluate(PROBLEM, best, case.distribution.sample(rows, rng))
    return Trial(holds(found.interval, case.optimum))


def of_draws(kind, rng):
    case, best, rows = newsvendor(kind)
    found = leopt.evaluate(PROBLEM, best, case.distribution, samples=rows, seed=rng)
    return Trial(holds(found.interval, case.optimum))


def of_extreme_draws(kind, rng):
    case = extreme(kind)
    order = {"order": 5.0 if kind == "heavy-tailed" else 105.0}
    found = leopt.evaluate(case.problem, order, case.distribution, samples=1000, seed=rng)
    return Trial(holds(found.interval, case.value(order)))


def gap_bound(kind, rng):
    """The bound for an order that is half a standard deviation short, and the truth."""
    case, best, rows = newsvendor(kind)
    order = {"order": best - 5}
    return (
        leopt.gap_bound(PROBLEM, order, case.distribution, 5, rows, seed=rng),
        case.optimum,
        case.value(order),
    )


def gap(kind, rng):
    found, optimum, value = gap_bound(kind, rng)
    return Trial(value - optimum <= found.absolute)


def gap_interval(kind, rng):
    found, optimum, value = gap_bound(kind, rng)
    return Trial(found.lower <= optimum <= value <= found.upper)


def information(kind, rng):
    """The share of its five intervals that hold."""
    case, _, rows = newsvendor(kind)
    average = case.value({"order": 100})
    truths = {
        "mean_value_result": average,
        "stochastic": case.optimum,
        "wait_and_see": 100,
        "vss": average - case.optimum,
        "evpi": case.optimum - 100,
    }
    found = leopt.value_of_information(PROBLEM, case.distribution, rows, seed=rng)
    return Trial(np.mean([holds(found.intervals[name], truth) for name, truth in truths.items()]))


def verdict(kind, rng):
    """A prediction that is too low by just over the tolerance must not be said to agree."""
    case, best, rows = newsvendor(kind)
    tolerance = 40 / np.sqrt(rows)  # about three standard errors, so that verdicts are in reach
    predicted = case.optimum - 1.001 * tolerance
    found = leopt.verify(
        PROBLEM, best, case.distribution, rows, predicted=predicted, absolute_tolerance=tolerance, seed=rng
    )
    return Trial(not found.passed)


BOTH = "independent", "heavy-tailed"
CLAIMS = [
    Claim("`certify`: its interval and gap", 0.95, partial(certificate, ordinary, 0.01), KNOWN),
    Claim(
        "`certify` with a rare loss, or a tail without variance",
        0.95,
        partial(certificate, extreme, 0.5),
        BOTH,
    ),
    Claim("`certify` with a chance constraint", 0.95, partial(certificate, service_level, 0.02), BOTH),
    Claim("`leopt.evaluate` on a table", 0.95, of_rows, SAMPLED),
    Claim("`leopt.evaluate` on draws", 0.95, of_draws, SAMPLED),
    Claim("`leopt.evaluate` with a rare loss, or a tail without variance", 0.95, of_extreme_draws, BOTH),
    Claim("`gap_bound`: the gap", 0.95, gap, SAMPLED),
    Claim("`gap_bound`: its interval", 0.95, gap_interval, SAMPLED),
    Claim("`value_of_information`: its intervals", 0.95, information, SAMPLED),
    Claim("`verify`: a prediction outside the tolerance does not agree", 0.95, verdict, SAMPLED),
]
