"""Fit every candidate in every fold, and gather what its decisions cost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, Integers, Layout, LeoptError, Progress, Reporter
from leopt.data.history import History
from leopt.prescribe.deciding import error_context
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.selection.compare.current import Current
from leopt.selection.compare.scoring import Attempt, Judge, fitted
from leopt.selection.compare.splits import Fold

BASELINES = {"no_features": Judge.without_features, "perfect_foresight": Judge.with_foresight}


@dataclass
class Contest:
    """What the tasks share. A task is a fold's number, with a candidate's position or a baseline's name."""

    candidates: dict[Any, Any]
    data: History
    folds: list[Fold]
    judge_of: Callable[..., Judge]
    seed: int
    _judges: dict[int, Judge] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_judges": {}}

    def _place(self, number: int) -> str:
        return f" in fold {number + 1} of {len(self.folds)}" if len(self.folds) > 1 else ""

    def judge(self, number: int) -> Judge:
        """Only the latest is kept."""
        if number not in self._judges:
            with error_context(f"Scoring{self._place(number)}"):
                self._judges = {number: self.judge_of(*map(self.data.take, self.folds[number]))}
        return self._judges[number]

    def run(self, task: tuple[int, int | str], _: RunContext) -> Iterator[Attempt | Floats | LeoptError]:
        number, which = task
        judge = self.judge(number)
        try:
            if isinstance(which, str):
                yield BASELINES[which](judge)
                return
            name, candidate = list(self.candidates.items())[which]
            with error_context(f"The candidate {name!r}{self._place(number)}"):
                own = fitted(candidate, self.data, self.folds[number].train)
                # Every candidate draws the same numbers, so none depends on which others there are.
                attempt = judge.attempt(own, np.random.default_rng([self.seed, number]))
            yield attempt
        except LeoptError as error:
            yield error


class Scores:
    """The `attempts`, `baselines` and `outcomes` of all folds end to end, in the order of `folds`."""

    candidates: dict[Any, Any]
    folds: list[Fold]
    attempts: dict[Any, Attempt]
    baselines: dict[str, Floats]
    outcomes: Floats
    units: Integers
    index: pd.Index
    layout: Layout
    """The entries of a decision."""
    current: Attempt | None = None
    """Of the user's current policy."""
    horizon = 1
    reference: str | None = None
    known: dict[str, Any]
    notes: list[str]
    notes_last_fold = True
    """Whether the notes of an attempt are only those of its last fold."""


class Validation(Scores):
    """A candidate that fails is an error, unless they are `optional`."""

    def __init__(
        self, contest: Contest, optional: bool, current: Current | None, workers: Workers, progress: Reporter
    ) -> None:
        candidates = contest.candidates
        data = contest.data
        folds = contest.folds
        self.candidates = candidates
        self.notes = list[str]()
        self.folds = list[Fold]()
        parts: dict[Any, list[Attempt]] = {name: [] for name in candidates}
        self._baselines: dict[str, list[Floats]] = {name: [] for name in BASELINES}
        outcomes = []
        known = []
        of_current = []
        tasks = list(product(range(len(folds)), [*range(len(candidates)), *BASELINES]))
        results = workers.map(contest.run, tasks, len(tasks))
        for number, (train, held_out) in enumerate(folds):
            judge = contest.judge(number)
            if current:
                of_current.append(current.attempt(judge, folds[number]))
            for position, name in enumerate(candidates, number * len(candidates)):
                progress(Progress("Validating", position, len(folds) * len(candidates)))
                found = next(results)
                if name in parts and isinstance(found, LeoptError):
                    if not optional or len(parts) == 1:
                        raise found
                    del parts[name]
                    self.notes.append(f"{found} It was left out.")
                parts.get(name, []).append(found)
            for name in BASELINES:
                self._add_baseline(name, next(results))
            self.folds.append(Fold(train, judge.starts(held_out)))
            outcomes.append(judge.outcomes)
            known.append(judge.known.per_row)
        self.attempts = {name: _joined(own) for name, own in parts.items()}
        self.outcomes = np.concatenate(outcomes)
        if of_current:
            notes = next((own.notes for own in of_current if not own.feasible.all()), of_current[-1].notes)
            self.current = _joined(of_current)._replace(notes=notes)
        self.horizon = judge.horizon
        self.layout = judge.layout
        self.reference = judge.reference
        self.units = np.concatenate([fold.held_out for fold in self.folds])
        self.index = data.labels[self.units].rename(data.unit)
        missing = [np.full(len(self.units), np.nan)]
        self.baselines = {name: np.concatenate(self._baselines.get(name, missing)) for name in BASELINES}
        self.known = judge.known.used() | {
            name: np.concatenate([own[name] for own in known]).tolist() for name in known[-1]
        }

    def _add_baseline(self, name: str, found: Any) -> None:
        if name in self._baselines and isinstance(found, LeoptError):
            del self._baselines[name]
            self.notes.append(f"The gap closed is unknown, since {name} has no value. {found}")
        self._baselines.get(name, []).append(found)


def _joined(parts: list[Attempt]) -> Attempt:
    columns = dict(zip(Attempt._fields, zip(*parts, strict=True), strict=True))
    arrays: dict[str, Any] = {
        name: np.concatenate(own)
        for name, own in columns.items()
        if all(isinstance(one, np.ndarray) for one in own)
    }
    return Attempt(**arrays, notes=parts[-1].notes)
