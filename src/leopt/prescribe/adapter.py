"""What a `Prescriber` needs from the pairing of a history, a forecaster and a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from leopt.core import Floats, Integers, Layout
from leopt.data.history import History
from leopt.data.known import Known
from leopt.data.periods import joined
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.calibration.evidence import Evidence
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs


class HeldOut(NamedTuple):
    """Decisions to make and then score."""

    plan: Plan
    outcomes: Floats
    """Shape `(n, k)` in the order of ξ."""
    features: pd.DataFrame
    """Those of the rows as they were, which a reference model needs."""
    notes: list[str]
    weights: Floats | None = None
    """Of each decision, if the rows have any."""


class Refit(NamedTuple):
    """The coming rows, as one history sees them."""

    plan: Plan
    judged: Programs
    """The plan's programs, with scenarios that hold the outcome's whole error."""


class Bootstrap(NamedTuple):
    """The fit to the real history, and a way to draw fits to histories that might have been."""

    real: Refit
    draw: Callable[[np.random.Generator], Refit]
    independent: int
    """How many rows, dates or runs of them are resampled."""
    notes: list[str]


class Adapter(ABC):
    """A fitted forecaster with its history, which turns later rows into programs."""

    history: History
    """What the forecaster was fitted to."""
    reference_name: str | None = None
    """The model that moves held-out outcomes to the decided controls, if there are any."""
    appended_rows: tuple[History, ...] = ()
    """What it has been shown since."""
    kept: Any = None
    """What `leopt fit` keeps with a planner, by which it reads later tables."""

    @property
    def times(self) -> pd.Index | None:
        """Those of all the rows that it was given, if they have any."""
        first = self._fitted_times
        later = [joined(rows.labels, first[:0]) for rows in self.appended_rows]
        return None if self.history.times is None else first.append(later)

    @property
    def _fitted_times(self) -> pd.Index:
        return self.history.labels

    @property
    @abstractmethod
    def forecaster(self) -> Any:
        """The fitted one."""

    @property
    @abstractmethod
    def entries(self) -> Integers:
        """Shape `(horizon, entries)`: the position in ξ of each period's `outcomes`."""

    @property
    def horizon(self) -> int:
        """The periods that one decision spans."""
        return len(self.entries)

    @property
    @abstractmethod
    def latest(self) -> History:
        """The last rows that the forecaster has seen: those last appended, or else the history."""

    def read(
        self, X: Any, Y: Any = None, *, known: Known = None, defaults: Known = None, **roles: Any
    ) -> History:
        """Later rows, as `History.later` reads them with these masks and weights."""
        reshape = as_forecaster(self.forecaster).reshaped
        return self.history.later(X, Y, known=known, defaults=defaults, reshape=reshape, **roles)

    @property
    @abstractmethod
    def decisions(self) -> Layout:
        """The columns of a plan."""

    @property
    @abstractmethod
    def evidence(self) -> Evidence | None:
        """By which the problem's chance constraints are calibrated, if it has any."""

    @abstractmethod
    def plan(self, rows: History) -> Plan:
        """The programs of rows that were `read`, and room for their decisions."""

    @abstractmethod
    def held_out(self, rows: History, gap: int = 0) -> HeldOut:
        """The decisions among rows with outcomes that can be scored.

        A forecaster that follows outcomes is shown those of earlier periods, less the last `gap`.
        """

    def outcomes(self, held_out: HeldOut, decisions: Floats) -> Floats:
        """What the held-out rows would have shown under these decisions."""
        return held_out.outcomes

    @abstractmethod
    def bootstrap(self, rows: History) -> Bootstrap:
        """The plan for these rows, and how to make it again from another history."""

    def prepare(self, periods: int = 1) -> None:
        """Let the forecaster fit what it would put off until the next decision, or so many."""
        return

    @abstractmethod
    def appended(self, rows: History) -> Self:
        """A copy that has also seen these later rows."""
