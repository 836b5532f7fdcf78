"""Second stages that serve the limits while each sees only its own scenario.

An optimum under limits chooses all its second stages together, which nobody can do on the day. Where the
cheapest second stages meet the limits anyway, they are the rule, with ties going to the limits. Otherwise the
rule is a `Steering`: a blend of responses to prices near the optimal ones, fitted to meet the limits on the
scenarios that were solved.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Floats, InputError, Risk
from leopt.core.limit import Steering
from leopt.core.program import FEASIBILITY, magnitude
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.masters import Blend, Blended
from leopt.solvers.limits.means import as_means
from leopt.solvers.limits.priced import REACH, Priced
from leopt.solvers.limits.rows import column_sums, plus
from leopt.solvers.recourse import Engine, kernel_pays

_TIE_PRICE = 1e-4  # beside a middling cost of 16, and well above the solvers' tolerances
_TIE_COST = 1e-3  # the share of the mean cost that a tail measure keeps, for the scenarios outside its tail
_FIRST_BAND = 1e-3  # how far, relatively, prices may lie from the optimal ones. It widens while none do.
_JITTER = 1e-5  # of a price, so that no response rests on how a solver breaks a tie
_MAX_PASSES = 60
_CLOSE = 1e-6  # of the objective, that a blend may waste by staying within the levels


class Played(NamedTuple):
    points: Floats
    """A row for each scenario, of NaN where it has no optimum."""
    endless: Floats
    """The infinite cost of each of those, and zero for the others."""

    def meets(self, instance: Instance, x: Floats) -> bool:
        rows = instance.limits
        assert rows is not None
        if self.endless.any():
            return False
        sizes = instance.weights @ rows.sizes(instance.outcomes, x[None], self.points)
        return not rows.broken(self.measured(instance, x), sizes).any()

    def measured(self, instance: Instance, x: Floats) -> Floats:
        rows = instance.limits
        assert rows is not None
        return rows.measured(rows.values(instance.outcomes, x[None], self.points), instance.weights)


def engine_for(instance: Instance, settings: Settings) -> Engine:
    return "kernel" if kernel_pays(instance.size, settings.repeats) else "highs"


def tie_break(instance: Instance, width: int) -> Affine:
    """It also holds the variables of an atom at its value, where nothing else would."""
    assert instance.limits is not None
    return column_sums(instance.limits.matrix, _TIE_PRICE, width)


def plainly(instance: Instance, x: Floats, engine: Engine, settings: Settings) -> Played:
    """The cheapest second stages and, of those, the best for the limits. `x` has one row, or one for each."""
    priced = Priced(instance, engine, tie_break=tie_break(instance, len(instance.problem.second.cost)))
    request = priced.at_prices(x, np.zeros(len(priced.rows)))
    played = Played(*priced.points(request, settings))
    if (played.endless < 0).any():  # either the cost is unbounded, or only what a limit measures
        return Played(*Priced(instance, engine).points(request, settings))
    return played


def _priced(instance: Instance, settings: Settings) -> Priced:
    means = as_means(instance)
    cost = instance.problem.second.cost
    width = len(means.problem.second.cost)
    ties = tie_break(instance, width)
    if instance.risk and not means.risk:
        ties = plus(ties, Affine.join([cost.times(_TIE_COST), Affine(np.zeros(width - len(cost)))]))
    return Priced(means, engine_for(instance, settings), tie_break=ties)


def steered(instance: Instance, x: Floats, steering: Steering | None, settings: Settings) -> Played:
    """The second stages under this rule. `x` has a row for each scenario, or one for all."""
    if steering is None:
        return plainly(instance, x, engine_for(instance, settings), settings)
    priced = _priced(replace(instance, risk=None).under(steering.risk), settings)
    scaling = priced.instance.scaling
    first, second = np.split(scaling.columns, [len(priced.instance.problem.first.cost)])
    if (steering.prices.shape[1], len(steering.reach)) != (len(priced.rows), len(second)):
        raise InputError("The solution is of a model with other limits. Give its .decision alone.")
    x = np.hstack([x, np.tile(steering.thresholds / first[x.shape[1] :], (len(x), 1))])
    points = np.zeros((len(instance), len(second)))
    for prices, shares in zip(steering.prices, steering.shares, strict=True):
        request = priced.at_prices(x, prices * abs(priced.rows.unit) / scaling.cost)
        own, endless = priced.points(request, settings)
        if (endless < 0).any():
            own, endless = priced.points(request._replace(reach=steering.reach / second), settings)
        points += shares * own
    return Played(points[:, : len(instance.problem.second.cost)], endless)


def fitted(
    instance: Instance, x: Floats, prices: Floats, thresholds: Floats, risk: Risk | None, settings: Settings
) -> Steering | None:
    """The rule for an optimum. Its `prices`, `thresholds` and `risk` are in the user's units."""
    priced = _priced(instance, settings)
    means = priced.instance
    first, second = np.split(means.scaling.columns, [len(means.problem.first.cost)])
    x = np.append(x, thresholds / first[len(x) :])
    unit = means.scaling.cost / abs(priced.rows.unit)
    found = _blend_near(priced, x, prices / unit, settings)
    if found is None:
        return None
    asked, shares = found
    used = shares.any(axis=1)
    has_threshold = instance.risk and not means.risk and instance.risk.duals(None)
    if has_threshold:  # the instance leaves a constant out of its objective
        thresholds = np.append(thresholds[:-1], thresholds[-1] + instance.constant * instance.scaling.cost)
    return Steering(
        prices=asked[used] * unit,
        shares=shares[used][:, priced.parts.of_column],
        thresholds=thresholds,
        reach=REACH * second,
        risk=None if means.risk else risk,
    )


def _blend_near(
    priced: Priced, x: Floats, optimal: Floats, settings: Settings
) -> tuple[Floats, Floats] | None:
    """The prices of each pass, and its share in each component. This is Marsten's boxstep method."""
    band = _FIRST_BAND

    def ends() -> tuple[Floats, Floats]:
        return optimal * max(1 - band, 0.0), (optimal + _TIE_PRICE * band / _FIRST_BAND) * (1 + band)

    blend = Blend(priced)
    blend.bound_prices(*ends())
    random = np.random.default_rng(0)
    is_whole = priced.instance.problem.second.integer.any()
    asked = []
    best: tuple[tuple[float, float], Floats] | None = None
    last: Blended | None = None
    prices = ends()[1]
    for _ in range(_MAX_PASSES):
        asked.append(prices * (1 + _JITTER * random.uniform(-1, 1, len(prices))))
        request = priced.at_prices(x[None], asked[-1])
        found = priced.means(request, settings)
        if found.is_unbounded.any():
            found = priced.means(priced.within_reach(request), settings)
        if found.miss.any():
            return None
        if is_whole:  # whole numbers cannot be blended, so the best single pass is taken
            rank = float(priced.excess(x, found).clip(FEASIBILITY).sum()), float(found.cost.sum())
            if best is None or rank < best[0]:
                best = rank, np.eye(len(asked))[-1, :, None] * np.ones(priced.parts.count)
        blend.add(request, found)
        blended = blend.solve(x, x, settings)
        if blended is None:
            return None
        waste = optimal @ blended.room / magnitude(blended.objective, blended.gross)
        is_met = blended.excess.max() <= FEASIBILITY
        is_same = last is not None and np.allclose(blended.prices, last.prices, rtol=_JITTER, atol=0)
        last = blended
        prices = blended.prices
        if is_met and (is_same or (waste <= _CLOSE and not is_whole)):
            break
        if is_same:
            band *= 10
            blend.bound_prices(*ends())
            prices = np.where(blended.excess > FEASIBILITY, ends()[1], prices)
    assert last is not None
    shares = last.shares[:, 0] if best is None else best[1]
    return np.array(asked[: len(shares)]), shares
