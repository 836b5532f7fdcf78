"""Processes whose periods are independent."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from leopt.core import Floats, Scenarios
from leopt.core.multistage.lattice import Lattice
from leopt.core.multistage.nodes import certain
from leopt.core.multistage.process import Layer, Process
from leopt.data.history import History
from leopt.forecast.processes.base import MOST_REPEATED, Coming, Entries, ProcessModel
from leopt.forecast.processes.condense import condensed
from leopt.forecast.processes.errors import whole_rows
from leopt.forecast.processes.seasons import Seasons

# The rows that a phase must keep, for its strongest season to be told apart and for a further one.
# Round figures.
FEWEST = 3
FEWEST_FURTHER = 20


def independent(nodes: Iterable[Scenarios], coming: Coming) -> Lattice:
    layers = [Layer.single(node) for node in nodes]
    if coming.outcome is not None:
        layers[0] = Layer.single(certain(coming.outcome))
    return Lattice(layers, coming.repeats_from)


def node_of(rows: Floats, entries: Entries) -> Scenarios:
    return Scenarios(*np.unique(entries.inside(condensed(rows)), axis=0, return_counts=True))


class SeasonRows(ProcessModel):
    """Each period draws one of the history's rows from the same season."""

    def __init__(self, history: History, entries: Entries) -> None:
        super().__init__(history, entries)
        outcomes = self._outcomes()
        self._seasons = Seasons(self.grid.labels, outcomes)
        phases = self._seasons.calendar(self.grid.labels).phases
        table = pd.DataFrame(outcomes).dropna(how="all")
        phases = phases[table.index]
        strength = [(table.groupby(own).transform("mean").var() / table.var()).sum() for own in phases.T]
        self._used: list[int] = []
        for season in np.argsort(strength)[::-1].tolist():
            counts = np.unique(phases[:, [*self._used, season]], axis=0, return_counts=True)[1]
            if np.median(counts) >= (FEWEST_FURTHER if self._used else FEWEST):
                self._used.append(season)
        names = " and ".join(self._seasons.all[season].name for season in self._used)
        self.summary_ = f"Each period draws a row of the history{f' from the same {names}' if names else ''}."

    def _outcomes(self) -> Floats:
        return self.grid.spread(self.history.outcomes_or_nan)

    def _cycle(self) -> tuple[int, bool]:
        lengths = [self._seasons.all[season].length for season in self._used]
        length = max((own for own in lengths if own <= MOST_REPEATED), default=1)
        return length, length < max(lengths, default=1)

    def process(self, coming: Coming, notes: list[str]) -> Process:
        outcomes = self._outcomes()
        past = self._seasons.calendar(self.grid.labels).phases[:, self._used]
        phases = [tuple(own) for own in self._seasons.calendar(coming.labels).phases[:, self._used]]
        nodes = {
            own: node_of(whole_rows(outcomes[(past == own).all(axis=1)], outcomes), self.entries)
            for own in set(phases)
        }
        return independent((nodes[own] for own in phases), coming)
