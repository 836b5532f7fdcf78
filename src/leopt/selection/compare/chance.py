"""Keeps a candidate from winning by breaking its chance constraints."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.selection import Evidence, Pair, paired_tests, ranking
from leopt.core import Booleans, Chance, Evaluation, Floats
from leopt.selection.compare.scoring import Attempt

COLUMNS = ["rate", "lower", "upper", "allowed", "broken"]


def rates(
    chance: tuple[Chance, ...], costs: Floats, violated: Booleans, dependence: Dependence, confidence: float
) -> dict[str, tuple[Any, ...]]:
    """The `COLUMNS` of each chance constraint, from `violated` `(n, groups)`."""
    found = Evaluation(
        values=costs,
        weights=np.full(len(costs), 1 / len(costs)),
        feasible=np.isfinite(costs),
        exact=False,
        confidence=confidence,
        chance=chance,
        violated=violated,
        dependence=dependence,
    ).violations
    return {one.name: (one.rate, *one.interval, one.allowed, one.broken) for one in found}


class Compliance:
    """How often each candidate breaks each chance constraint, and what that does to its rank."""

    def __init__(
        self,
        chance: tuple[Chance, ...],
        attempts: Mapping[Any, Attempt],
        dependence: Dependence,
        confidence: float,
    ) -> None:
        self._attempts = list(attempts.values())
        self._level = 1 - confidence
        self._rates = {
            name: rates(chance, own.costs, own.violated, dependence, confidence)
            for name, own in attempts.items()
        }
        figures = np.array([list(own.values()) for own in self._rates.values()], float)
        rate, _, _, allowed, broken = figures.reshape(len(attempts), len(chance), len(COLUMNS)).T
        self._excess = rate - allowed
        self._breaks = broken.any(axis=0)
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
        worse, better = (self._attempts[i].violated[:, group].astype(float) for i in (second, first))
        return Evidence(evidence.dependence).difference(worse, better).p < self._level / count
