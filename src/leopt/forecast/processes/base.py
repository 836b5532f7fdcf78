"""`ProcessModel`: what a forecaster has learned about how outcomes follow each other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, Layout
from leopt.core.multistage.process import Process
from leopt.data.history import History
from leopt.forecast.processes.grid import Grid

# Periods of an endless horizon before it repeats, in which the start fades. A round figure.
LEAD_IN = 12
MOST_REPEATED = 168  # periods in the cycle of an endless horizon: a week of hours


class Entries(NamedTuple):
    """What the model says about its uncertain entries."""

    layout: Layout
    lower: Floats
    upper: Floats
    is_discrete: Booleans
    """Which cannot be affine in the state, as a price cannot. Their past acts through a Markov chain."""
    is_whole: Booleans
    """Which must be whole numbers."""

    def unrestricted(self) -> Entries:
        """For paths, which may depend on their past in any way."""
        return self._replace(is_discrete=self.is_whole)

    def inside(self, outcomes: Floats) -> Floats:
        return np.clip(np.where(self.is_whole, outcomes.round(), outcomes), self.lower, self.upper)


class Request(NamedTuple):
    """The periods that a process is wanted for."""

    rows: History | None
    """Those of the first periods, if any. Their outcomes are never read."""
    periods: int | None
    outcome: Floats | None = None
    """That of period 0, if it has been seen."""


class Coming(NamedTuple):
    """A request, on the calendar of the history."""

    skipped: pd.Index
    """The periods between the history and period 0."""
    labels: pd.Index
    features: pd.DataFrame
    """Of the first `given` periods."""
    given: int
    repeats_from: int | None
    outcome: Floats | None


class Outlook(NamedTuple):
    process: Process
    labels: pd.Index
    notes: list[str]


class ProcessModel(ABC):
    """Is fitted to a history that has met its model.

    Attributes:
        summary_: What it learned, in plain words.
    """

    replans = False
    """Whether its process is only a means to the first decision, so that each period needs a new policy."""
    reads_covariates = False
    needs_rows = False
    """Whether it cannot do without the features of every period."""
    summary_: str

    def __init__(self, history: History, entries: Entries) -> None:
        self.history = history
        self.entries = entries
        self.grid = Grid(history)
        self.notes = list(self.grid.notes)

    def appended(self, rows: History) -> Self:
        """A copy that has also seen these later rows."""
        later = copy(self)
        later.history = self.history.followed_by(rows)
        later.grid = Grid(later.history)
        return later

    @abstractmethod
    def process(self, coming: Coming, notes: list[str]) -> Process:
        """It adds to `notes` what the user should know about these periods."""

    def _cycle(self) -> tuple[int, bool]:
        """The periods after which its seasons repeat, and whether anything else changes with time."""
        return 1, False

    def outlook(self, request: Request) -> Outlook:
        """The process of the coming periods."""
        notes = list(self.notes)
        rows = request.rows
        given = 0 if rows is None else len(rows)
        count = request.periods
        repeats_from = None
        if count is None:
            length, drifts = self._cycle()
            repeats_from = max(given, 1) + (LEAD_IN if drifts else 0)
            count = repeats_from + length
            if drifts:
                notes.append(
                    f"From period {repeats_from} on, the process repeats every {length}. A trend, or a "
                    "longer season, stays where it is by then."
                )
        skipped, labels = self.grid.coming(rows, count)
        given = min(given, count)
        features = pd.DataFrame() if rows is None else rows.features.iloc[: given * rows.width]
        coming = Coming(skipped, labels, features, given, repeats_from, request.outcome)
        return Outlook(self.process(coming, notes), labels, notes)
