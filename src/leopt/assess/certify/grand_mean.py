"""The mean of several replications' cut models, and the compromise problem on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from leopt.backends.highs import Highs
from leopt.core import Floats
from leopt.solvers.cuts.model import FEASIBILITY_CUT, CutModel, Cuts
from leopt.solvers.cuts.proximal import Bundle, ProximalMaster, Tangent, usual_weight

_MAX_STEPS = 150  # any feasible point will do as a candidate, so the search may be cut short
_GAP = 1e-2  # of the descent from the mean decision, at which it ends
_ROUNDING = 1e-12


class GrandMean:
    """All is in the scaled units of the first replication: `units` for the decision, `unit` for its cost."""

    def __init__(self, cut_models: Sequence[CutModel]) -> None:
        n = len(cut_models[0].x)
        self.units = cut_models[0].scaling.columns[:n]
        self.unit = cut_models[0].scaling.cost
        cuts = Cuts.none(n)
        probabilities = np.zeros(0)
        centres = []
        weights = []
        cost = np.zeros(n)
        offset = 0.0
        for model in cut_models:
            stretch = self.units / model.scaling.columns[:n]
            worth = model.scaling.cost / self.unit
            owner = np.where(model.cuts.is_optimality, model.cuts.owner + len(probabilities), FEASIBILITY_CUT)
            cuts += Cuts(owner, model.cuts.level, sparse.csr_array(model.cuts.slope * stretch))
            share = worth / len(cut_models)
            probabilities = np.append(probabilities, share * model.probabilities)
            cost = cost + share * model.first.cost * stretch
            offset = offset + share * model.first.offset
            centres.append(model.x / stretch)
            if model.proximal_weight:
                weights.append(model.proximal_weight * worth * np.mean(stretch**2))
        self._first = replace(cut_models[0].first, cost=cost, offset=offset)
        order = np.argsort(cuts.owner, kind="stable")
        count = np.count_nonzero(~cuts.is_optimality)
        self.feasibility_cuts = cuts[order[:count]]
        self._cuts = cuts[order[count:]]
        self._probabilities = probabilities
        self._starts = np.searchsorted(self._cuts.owner, np.arange(len(probabilities)))
        self.centre: Floats = np.mean(centres, axis=0)
        """The mean decision."""
        # The L-shaped method has a trust region in place of a weight. Its many cuts bear a light one.
        light = 0.1 * usual_weight(self.centre, cost, self.tangent(self.centre).slope - cost)
        self.weight = float(np.mean(weights)) if weights else light

    def tangent(self, x: Floats) -> Tangent:
        cuts = self._cuts
        values = self._cuts.at(x)
        leads = values == np.maximum.reduceat(values, self._starts)[cuts.owner]
        shares = np.zeros(len(cuts))
        shares[np.maximum.reduceat(np.arange(len(cuts)) * leads, self._starts)] = self._probabilities
        return Tangent(
            self._first.offset + float(shares @ cuts.level), self._first.cost + shares @ cuts.slope, x
        )

    def value(self, x: Floats) -> float:
        level, slope, _ = self.tangent(x)
        return float(level + slope @ x)

    def compromise(self) -> Floats | None:
        """Minimizes the model plus `weight |x - centre|² / 2`, adding its tangents until they suffice."""
        centre = self.centre
        weight = self.weight
        master = ProximalMaster(self._first)
        bundle = Bundle(len(centre))
        master.add_feasibility_cuts(self.feasibility_cuts)
        bundle.set(0, self.tangent(centre))
        best = None
        least = math.inf
        opening = bundle.at(centre)[0]
        for _ in range(_MAX_STEPS):
            proposal = master.minimize(bundle.at(centre), bundle.slopes, centre, weight, bundle.multipliers)
            if proposal is None:
                break
            x, bundle.multipliers = proposal
            square = weight / 2 * (x - centre) @ (x - centre)
            bound = bundle.at(x).max() + square
            bundle.add(self.tangent(x), is_incumbent=False)
            reached = bundle.at(x)[-1] + square
            if reached < least:
                best = x
                least = reached
            if least - bound <= _GAP * abs(opening - bound) + _ROUNDING * abs(bound):
                break
        return best

    def lipschitz(self) -> float:
        """The first stage's slope plus that of each θ's steepest cut, in the user's units."""
        scale = self.unit / self.units
        lengths = np.sqrt((self._cuts.slope * scale).power(2).sum(axis=1))
        recourse = self._probabilities @ np.maximum.reduceat(lengths, self._starts)
        return float(np.linalg.norm(self._first.cost * scale) + recourse)

    def diameter(self) -> float:
        """Of the smallest box around the first stage's feasible set, in the user's units."""
        highs = Highs(self._first, presolve="off")
        widths = np.zeros(len(self.units))
        for j, sign in np.ndindex(len(widths), 2):
            highs.set_cost((2 * sign - 1.0) * (np.arange(len(widths)) == j))
            z = highs.run().z
            if z is None:
                return math.inf
            widths[j] -= (2 * sign - 1) * z[j]
        return float(np.linalg.norm(widths * self.units))
