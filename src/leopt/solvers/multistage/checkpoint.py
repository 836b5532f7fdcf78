"""Keeps the state of a training between two of its iterations, from which it goes on as if never stopped.

That state is every number, list, array and generator that its objects hold. It means nothing to another
release's solver, which therefore starts again.
"""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leopt.core import Progress
from leopt.runtime.checkpoint import Checkpoint
from leopt.runtime.fingerprint import fingerprint
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.storing import solver_digest

_MOST_AT_RISK = 10.0  # seconds between two writes, unless writing is slow
_SHARE_AT_RISK = 0.25  # of a short run
_WRITING_SHARE = 0.05  # of the time


class TrainingCheckpoint(Checkpoint):
    """`owners` hold all that training changes, beside the graph. `settings` must stay as they were."""

    def __init__(
        self,
        path: Any,
        graph: Graph,
        owners: Sequence[Any],
        iterates: list[Progress],
        settings: Mapping[str, Any],
    ) -> None:
        super().__init__(path, "solve", {**_inputs(graph), **settings}, {})
        self._cuts = [future.cuts for future in graph.futures]
        self._owners = [*owners, *graph.positions, *graph.nodes, *self._cuts]
        self._iterates = iterates
        if found := self.find(solver_digest()):
            self._resume(*found)
        elif self._places:
            warnings.warn(
                f"Another release of leopt wrote {path}, so the training starts again.", stacklevel=1
            )
        self._start = self._due = time.monotonic()

    def _evidence(self, task: Any, results: list[Any]) -> str:
        return ""  # the inputs hold the outcomes that the user's code gave

    def _holds_without_evidence(self, task: Any) -> bool:
        return False

    def _resume(self, states: list[dict[str, Any]], iterates: np.ndarray) -> None:
        for owner, state in zip(self._owners, states, strict=True):
            for name, value in state.items():
                if isinstance(getattr(owner, name), np.random.Generator):
                    getattr(owner, name).bit_generator.state = value
                else:
                    setattr(owner, name, value)
        for cuts in self._cuts:
            cuts.select()
        for done, *figures in iterates.tolist():
            bound, gap = (None if math.isnan(figure) else figure for figure in figures)
            self._iterates.append(Progress("Training", int(done), bound=bound, gap=gap))

    def keep(self, is_last: bool) -> None:
        """Call it after each iteration. The clock sets what a kill would lose, never what comes out."""
        before = time.monotonic()
        if before < self._due and not is_last:
            return
        iterates = np.array([(step.done, step.bound, step.gap) for step in self._iterates], float)
        self.replace(solver_digest(), [list(map(_state, self._owners)), iterates])
        now = time.monotonic()
        at_risk = min(_SHARE_AT_RISK * (now - self._start), _MOST_AT_RISK)
        self._due = now + max(at_risk, (now - before) / _WRITING_SHARE)


def _state(owner: Any) -> dict[str, Any]:
    state = {}
    for name, value in vars(owner).items():
        if isinstance(value, np.random.Generator):
            state[name] = value.bit_generator.state
        elif all(map(_is_plain, value)) if isinstance(value, list) else _is_plain(value):
            state[name] = value
    return state


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | np.generic | np.ndarray)


def _inputs(graph: Graph) -> dict[str, Any]:
    """All that training sees of the model and the process, so the user's code need not be compared."""
    models = [own[0].model for own in graph.periods]
    digests = {model: fingerprint(model) for model in dict.fromkeys(models)}
    arcs = [
        (np.array([child.number for child in future.children]), future.probabilities)
        for future in graph.futures
    ]
    return {
        "periods": graph.problem.periods,
        "discount": graph.problem.discount,
        "the model": [digests[model] for model in models],
        "the start": graph.start,
        "the process": [arcs, [(node.outcomes.values, node.outcomes.weights) for node in graph.nodes]],
    }
