"""The model that scores every policy of a backtest."""

from abc import ABC, abstractmethod
from typing import Any

from leopt.core import Floats, Problem
from leopt.data.history import History
from leopt.selection.backtest.setting import Setting
from leopt.selection.backtest.timeline import Step, Timeline


class Referee(ABC):
    problem: Problem
    """One period, for its names, its sense and its state."""
    timeline: Timeline
    horizon: int | None
    """The periods that a plan spans, or None if they have no end."""
    shows_recourse = False
    """Whether the second stage counts among the decisions."""

    @abstractmethod
    def arranged(self, history: History) -> History:
        """Another reading of the table, with the entries of one period."""

    @abstractmethod
    def setting(self, step: Step, state: dict[str, Floats]) -> Setting:
        """`state` is empty in the first period, which takes it from the known data."""

    @property
    def table(self) -> History:
        """The history, with the known data that a planner of another model may read from it."""
        return self.timeline.history

    def place(self, origin: Any, first: int, is_chosen: bool) -> None:
        """Tie the model's own periods to dates. The user may have chosen `first`, the first to play."""
        return

    def notes(self) -> list[str]:
        """What the user should hear about how the model meets the history."""
        return []
