"""The checkpoint of `compare`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from leopt.core import Floats, LeoptError, Problem
from leopt.data.history import History
from leopt.forecast.residuals import Residuals
from leopt.prescribe.prescriber import Prescriber
from leopt.runtime.checkpoint import Checkpoint
from leopt.runtime.context import RunContext
from leopt.runtime.fingerprint import decisive, fingerprint
from leopt.runtime.workers import Workers
from leopt.selection.compare.candidates import AUTO, planner
from leopt.selection.compare.cross_validation import Contest
from leopt.selection.compare.scoring import Attempt, fitted, stratified
from leopt.selection.compare.splits import Fold

_AGREEMENT = 1e-5  # ten times the solvers' default tolerance, since two of their answers are compared
_SPLIT = "the split (cv, gap, groups, test)"
_CANDIDATES = "the list of candidates"

Task = tuple[int, int | str]


class CompareCheckpoint(Checkpoint):
    """It holds what the folds found. Options that only judge those findings may change between runs."""

    def __init__(
        self,
        path: Any,
        problem: Problem,
        given: History,
        contest: Contest,
        settings: dict[str, Any],
        client: Any,
    ) -> None:
        planners = contest.candidates
        whole = given.in_time_order()
        inputs = {"the problem": problem, "X": whole.X, "Y": whole.Y, "seed": contest.seed}
        inputs |= {_SPLIT: contest.folds, _CANDIDATES: list(planners)}
        inputs |= decisive(settings)
        if whole.weights is not None:
            inputs["sample_weight"] = whole.weights
        inputs |= {f"the candidate {name!r}": one for name, one in planners.items()}
        self._contest = contest
        super().__init__(path, "compare", inputs, {"Attempt": Attempt})
        self._repeats: dict[int | str, bool] = {}

        probed = list(planners.values())
        if settings["reference"] is not None:
            probed.append(planner(Residuals(settings["reference"]), problem, settings))
        with Workers(settings.get("n_jobs", 1), client) as workers:
            digests = list(workers.map(partial(_probe, contest), probed, len(probed)))
        self._of_candidate = digests[: len(planners)]
        self._of_reference = "".join(digests[len(planners) :])  # on which every score may depend

    def _is_former(self, name: str, described: Any) -> bool:
        """leopt 0.1 held out only whole outcomes, and its default candidates lacked the last one."""
        names = list(self._contest.candidates)
        if name == _SPLIT:
            return bool(described == f"#{fingerprint(_whole(self._contest.data, self._contest.folds))}")
        if names[-1] == AUTO and name == _CANDIDATES:
            return bool(described == f"#{fingerprint(names[:-1])}")
        if names[-1] == AUTO and name == f"the candidate {AUTO!r}" and described is None:
            return True
        return super()._is_former(name, described)

    def _evidence(self, task: Task, results: list[Any]) -> str:
        _, which = task
        return self._of_reference + ("" if isinstance(which, str) else self._of_candidate[which])

    def _holds_without_evidence(self, task: Task) -> bool:
        """The last such fold of this candidate or baseline is done again, and speaks for the others."""
        which = task[1]
        if not all(self._contest.data.is_whole[fold.held_out].all() for fold in self._contest.folds):
            return False  # it left out the outcomes that are observed in part
        if which not in self._repeats:
            tasks = [(number, which) for number in range(len(self._contest.folds))]
            last = next(one for one in reversed(tasks) if self._stored(one) is not None)
            (then,) = self._stored(last)
            (now,) = self._contest.run(last, RunContext())
            self._repeats[which] = not isinstance(now, LeoptError) and _agree(then, now)
        return self._repeats[which]


def has_folds(path: Any, data: History, folds: list[Fold]) -> bool:
    """Whether a checkpoint at `path` was begun with these folds."""
    try:
        with Path(path).open("rb") as file:
            described = json.loads(file.readline())["inputs"][_SPLIT]
    except (OSError, LookupError, TypeError, ValueError, RecursionError):  # opening it will say what is wrong
        return False
    return described in {f"#{fingerprint(own)}" for own in (folds, _whole(data, folds))}


def _whole(data: History, folds: list[Fold]) -> list[Fold]:
    is_whole = data.is_whole
    return [Fold(train, own[is_whole[own]]) for train, own in folds if is_whole[own].any()]


def _agree(then: Attempt | Floats, now: Attempt | Floats) -> bool:
    def figures(result: Attempt | Floats) -> list[Floats]:
        if not isinstance(result, Attempt):
            return [result]
        if np.isnan(result.forecasts).all():  # the user's own rule
            return [result.decisions, result.costs]
        return [result.forecasts, result.drawn, result.predicted]  # which no tie between decisions changes

    return all(
        one.shape == other.shape and np.allclose(one, other, rtol=_AGREEMENT, equal_nan=True)
        for one, other in zip(figures(then), figures(now), strict=False)
    )


def _probe(contest: Contest, candidate: Any, _: RunContext) -> Iterator[str]:
    """A digest of what the candidate makes of all held-out rows, after one fit to every row.

    Any one fold would miss a change that touches only other rows. But a time series cannot forecast what it
    has seen, so it gets the last fold.
    """
    held_out = np.unique(np.concatenate([fold.held_out for fold in contest.folds]))
    every_row = np.unique(np.concatenate([held_out, *(fold.train for fold in contest.folds)]))
    figures: list[Floats] = []
    for fold in (Fold(train=every_row, held_out=held_out), contest.folds[-1]):
        with suppress(Exception):  # a real fault comes again in the candidate's own folds, with their names
            figures = _behaviour(contest, candidate, fold)
            break
    # Single precision leaves out the last digits, which differ with the number of threads.
    with np.errstate(over="ignore"):
        digest = fingerprint([np.asarray(one, np.float32) for one in figures])
    yield digest


def _behaviour(contest: Contest, candidate: Any, fold: Fold) -> list[Floats]:
    """A `Prescriber`'s forecasts, which need no solver, or else the decisions."""
    judge = contest.judge_of(*map(contest.data.take, fold))
    own = fitted(candidate, contest.data, fold.train)
    if not isinstance(own, Prescriber):
        return [judge.decide(own)[0]]
    programs = judge.plan_of(own).programs
    return list(judge.forecast(programs, stratified(len(judge.outcomes), 1, np.random.default_rng(0))))
