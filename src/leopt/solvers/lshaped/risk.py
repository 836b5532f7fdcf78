"""Cuts for a risk measure. Its dual variables join the first stage, which makes it a mean again.

The measure's share of the plain mean keeps the usual cuts. The rest gets a θ for each group of
scenarios, whose cuts are the scenarios' own tangents, reweighted.

A measure is the least, over a dual variable or two, of a mean of linear pieces in the scenarios' costs. Each
pass replaces the master's duals by the best ones for its decision, so the objective is always that decision's
true risk value.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from leopt.core import Floats, Risk, sums
from leopt.core.risk.costs import Reweighting
from leopt.solvers.cuts.model import FEASIBILITY_CUT, Cuts
from leopt.solvers.evaluate import first_costs
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.lshaped.cut_generator import CutGenerator, TrialPoint
from leopt.solvers.recourse import Answers, Components

_HEADROOM = 1e-3  # of the objective's terms, so that rounding never lets a bounding cut reach the optimum


class RiskCutGenerator:
    """Its points are a decision followed by the duals, in units that suit one trust region for both."""

    def __init__(
        self, instance: Instance, risk: Risk, mean: CutGenerator, parts: Components, groups: int
    ) -> None:
        self._instance = instance
        self._risk = risk
        self._mean = mean
        self._prices, lower, self._reach = np.reshape(risk.duals(instance.distances), (-1, 3)).T
        self._width = len(mean.first.cost)
        self._units: Floats | None = None
        self._group = np.arange(len(instance)) * groups // len(instance)
        self._mass = sums(self._group, instance.weights, groups)
        share = risk.mean_share
        links = len(parts.link_variable)
        self.probabilities = np.append(share * mean.probabilities if share else [], self._mass)
        self.first = replace(
            mean.first, cost=share * mean.first.cost, offset=share * mean.first.offset
        ).with_columns(np.zeros(len(lower)), lower)
        self._recourse_costs = np.zeros(len(instance))
        self._slopes = np.zeros((len(instance), links))
        self._link_variable = parts.link_variable

    def _keep(self, block: slice, answers: Answers) -> None:
        self._recourse_costs[block] = answers.value.sum(axis=1)
        self._slopes[block] = answers.slope

    def trial(self, point: Floats, settings: Settings) -> TrialPoint:
        """The trial's point has the duals that are best for its decision, whatever the master proposed."""
        instance = self._instance
        risk = self._risk
        x = point[: self._width]
        plain = self._mean.trial(x, settings, self._keep)
        kept = plain.cuts[np.flatnonzero(~plain.cuts.is_optimality | bool(risk.mean_share))]
        kept.slope.resize(len(kept), len(point))
        if plain.objective == math.inf:
            return TrialPoint(x=point, objective=math.inf, gross=plain.gross, cuts=kept)

        values = first_costs(instance.problem, instance.outcomes, x[None])
        costs = instance.costs(values + self._recourse_costs)
        best, pieces = risk.best(costs)
        is_first = self._units is None
        if self._units is None:
            steepness = instance.weights @ abs(self._slopes).sum(axis=1) + abs(self._mean.first.cost).sum()
            self._units = (steepness or 1.0) * self._reach
        tangents = partial(self._cuts, values=costs.values, x=x, units=self._units)
        objective = float(instance.weights @ risk.terms(costs, best, pieces))
        cuts = tangents(pieces)
        trial = TrialPoint(
            x=np.append(x, best / self._units), objective=objective, gross=plain.gross, cuts=kept + cuts
        )
        if len(best):  # the master's own point must be cut off too. On a curve, the same cuts do that.
            proposed = point[self._width :] * self._units
            trial = replace(
                trial, proposal_cuts=cuts if risk.is_curved else tangents(risk.reweight(costs, proposed))
            )
        if len(best) and is_first:
            models = [kept + tangents(extreme) for extreme in risk.extremes(len(instance))]
            ceiling = objective + 1 + _HEADROOM * plain.gross
            trial = replace(trial, bounding_cuts=self._bounding_cuts(models, ceiling))
        return trial

    def _bounding_cuts(self, models: list[Cuts], ceiling: float) -> Cuts:
        """At an optimum no model, with its one cut for each θ, is above `ceiling`."""
        shares = [self.probabilities[cuts.owner] for cuts in models]
        slope = self.first.cost + np.array([p @ cuts.slope for p, cuts in zip(shares, models, strict=True)])
        level = np.array([p @ cuts.level for p, cuts in zip(shares, models, strict=True)])
        return Cuts(
            np.full(len(level), FEASIBILITY_CUT), level + self.first.offset - ceiling, sparse.csr_array(slope)
        )

    def _cuts(self, pieces: Reweighting, values: Floats, x: Floats, units: Floats) -> Cuts:
        """Each group's mean piece, with every scenario's cost replaced by its tangent at `x`."""
        instance = self._instance
        group = self._group
        count = len(self._mass)
        shares = instance.weights / self._mass[group]
        mix = sparse.csr_array((shares * pieces.factor, (group, pieces.target)), (count, len(instance)))
        mix.eliminate_zeros()
        cost = instance.problem.first.cost
        total = mix.sum(axis=1)
        slope = sums(self._link_variable, mix @ self._slopes, len(x)) + np.outer(total, cost.base)
        if cost.is_uncertain:
            slope += cost.at(mix @ instance.outcomes) - cost.base
        level = mix @ values - slope @ x + sums(group, shares * pieces.level, count)
        of_duals = (sums(group, shares * pieces.slope.T, count).T + self._prices) * units
        owner = len(self.probabilities) - count + np.arange(count)
        return Cuts(owner, level, sparse.csr_array(np.hstack([slope, of_duals])))
