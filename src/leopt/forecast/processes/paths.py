"""Paths of a learned process, and the fan that they make."""

from __future__ import annotations

from copy import copy
from typing import Self

import numpy as np

from leopt.core import Floats, InputError
from leopt.core.multistage.process import Process
from leopt.core.multistage.scenario_tree import ScenarioTree
from leopt.data.history import History
from leopt.forecast.processes.base import Coming, ProcessModel


def drawn_paths(process: Process, periods: int, count: int, rng: np.random.Generator) -> Floats:
    """Shape `(count, periods, entries)`. In each period, the draws are a Latin hypercube's."""
    memory = np.tile(process.start, (count, 1))
    before = np.zeros(count, np.int64)
    paths = []
    for period in range(periods):
        layer = process.layer(period)
        for_arc, for_outcome = ((rng.permutation(count) + rng.random(count)) / count for _ in range(2))
        # Each parent's probabilities sum to 1, so its arcs cover the stretch that starts at its number.
        arc = np.searchsorted(np.cumsum(layer.probability), before + for_arc, side="right")
        before = layer.child[arc.clip(max=len(layer.child) - 1)]
        innovations = np.empty((count, layer.nodes[0].dimension))
        for number, node in enumerate(layer.nodes):
            innovations[before == number] = node.from_uniform(for_outcome[before == number, None])
        paths.append(process.outcomes(period, memory, innovations))
        memory = process.remember(period, memory, paths[-1])
    return np.stack(paths, axis=1)


class Fanned(ProcessModel):
    """A tree of `count` paths that part at once."""

    replans = True

    def __init__(self, inner: ProcessModel, count: int, seed: int) -> None:
        super().__init__(inner.history, inner.entries)
        self._inner = inner
        self._count = count
        self._seed = seed
        self.notes = inner.notes
        self.reads_covariates = inner.reads_covariates
        self.needs_rows = inner.needs_rows
        self.summary_ = f"Later decisions see their whole future, on {count:,} paths.\n{inner.summary_}"

    def appended(self, rows: History) -> Self:
        later = copy(self)
        later._inner = inner = self._inner.appended(rows)
        later.history = inner.history
        later.grid = inner.grid
        return later

    def process(self, coming: Coming, notes: list[str]) -> Process:
        if coming.repeats_from is not None:
            raise InputError("A Fan's paths must end, but the model is endless. Give it a number of periods.")
        process = self._inner.process(coming, notes)
        paths = drawn_paths(process, len(coming.labels), self._count, np.random.default_rng(self._seed))
        return ScenarioTree(self.entries.inside(paths))
