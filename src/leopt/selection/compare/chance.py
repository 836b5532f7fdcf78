"""Keeps a candidate from winning by breaking its chance constraints or limits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.selection import Evidence, Pair, paired_tests, ranking
from leopt.core import Evaluation, Floats, Problem
from leopt.core.limit import spans
from leopt.prescribe.scoring import Realized
from leopt.selection.compare.scoring import Attempt

COLUMNS = ["rate", "lower", "upper", "allowed", "broken"]


def measured(
    problem: Problem, played: Realized | Attempt, dependence: Dependence, confidence: float
) -> Evaluation:
    """For its `violations` and `limits`."""
    return Evaluation(
        values=played.costs,
        weights=np.full(len(played.costs), 1 / len(played.costs)),
        feasible=played.feasible,
        exact=False,
        confidence=confidence,
        chance=problem.chance,
        violated=played.violated,
        dependence=dependence,
        limited=problem.limits,
        readings=played.readings,
    )


def rates(found: Evaluation) -> dict[str, tuple[Any, ...]]:
    """The `COLUMNS` of each chance constraint."""
    return {one.name: (one.rate, *one.interval, one.allowed, one.broken) for one in found.violations}


class Compliance:
    """How far each candidate misses each chance constraint and limit, and what that does to its rank."""

    def __init__(
        self, problem: Problem, attempts: Mapping[Any, Attempt], dependence: Dependence, confidence: float
    ) -> None:
        self._level = 1 - confidence
        found = {name: measured(problem, own, dependence, confidence) for name, own in attempts.items()}
        self._rates = {name: rates(own) for name, own in found.items()}
        self.limits = {name: own.limits for name, own in found.items()}
        self.broken = {name: own.broken() for name, own in found.items()}
        self._misses = np.array([_misses(problem, own) for own in attempts.values()])
        """Shape `(candidates, rows, constraints)`. Each has a mean of zero where it is just met."""
        # A limit counts in its own spread, which puts it on the scale of a rate.
        spread = self._misses[:, :, len(problem.chance) :].std(axis=(0, 1))
        self._misses[:, :, len(problem.chance) :] /= np.where(spread > 0, spread, 1.0)
        self._excess = self._misses.mean(axis=1).T.round(12)
        self._breaks = np.array([bool(names) for names in self.broken.values()])
        self._worst = self._excess.max(axis=0, initial=0.0)

    def table(self, names: list[Any]) -> pd.DataFrame:
        rows = [(name, group, *row) for name in names for group, row in self._rates[name].items()]
        keys = ["candidate", "constraint"]
        return pd.DataFrame(rows, columns=[*keys, *COLUMNS]).set_index(keys)

    def select(self, costs: Floats, evidence: Evidence, margin: float) -> tuple[list[int], list[Pair]]:
        """The ranking and the paired tests. Those that clearly break one rank last, by how far."""
        order = sorted(
            ranking(costs, evidence),
            key=lambda i: (np.isinf(costs[i]).sum(), self._breaks[i] * self._worst[i]),
        )
        pairs = paired_tests(costs, evidence, self._level, margin, order)
        return order, [pair._replace(separated=self._separates(pair, evidence, len(pairs))) for pair in pairs]

    def _separates(self, pair: Pair, evidence: Evidence, count: int) -> bool:
        first = pair.first
        second = pair.second
        if pair.infeasible_p < self._level or self._breaks[second] > self._breaks[first]:
            return True
        if self._worst[first] > self._worst[second]:  # its lead may come from failing more often
            return False
        if pair.separated or not self._breaks[second]:
            return pair.separated
        group = self._excess[:, second].argmax()
        worse, better = (self._misses[i, :, group] for i in (second, first))
        return Evidence(evidence.dependence).difference(worse, better).p < self._level / count


def _misses(problem: Problem, played: Attempt) -> Floats:
    """Each row's part in the excess over what is allowed, for each chance constraint and entry of a limit."""
    parts = [played.violated - np.array([group.allowed for group in problem.chance])]
    rows = played.feasible
    for limit, span in spans(problem.limits):
        assert played.readings is not None
        values, levels = played.readings[rows, :, span].swapaxes(0, 1)
        if rows.any():
            weights = np.full(len(values), 1 / len(values))
            values = limit.measure(values, weights) + limit.influence(values, weights)
        parts.append(np.zeros((len(rows), limit.block.size)))
        parts[-1][rows] = np.nan_to_num(limit.sign * (values - levels), neginf=0.0)
    return np.hstack(parts)
