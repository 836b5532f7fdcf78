"""The program behind each row's decision."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import (
    Floats,
    Hint,
    InfeasibleError,
    Integers,
    LeoptError,
    Option,
    Problem,
    Scenarios,
    Solution,
    located,
)
from leopt.data.columns import positions_by
from leopt.data.known import KnownData
from leopt.prescribe.controls import hull as hulls
from leopt.prescribe.controls.choices import Choice, Choices, Chooser
from leopt.prescribe.controls.hull import Hull
from leopt.prescribe.controls.response import Forecast
from leopt.prescribe.projection import projected
from leopt.prescribe.search import Solved, run
from leopt.prescribe.solving import CACHED_PROBLEMS, Solving

_HULL_HINT = Hint(
    "The controls must stay inside the convex hull of their values in the history, where the forecast has "
    "evidence. Pass ",
    Option("hull", False),
    " to let it extrapolate.",
)


class Programs:
    """The distinct programs of some rows, built one at a time. `table` has the features that matter.

    With controls, it may have several rows for each decision. `may_bend` lets a row whose forecast is not
    affine in them be searched over a ladder, where it would be an error.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        known: KnownData,
        forecast: Forecast,
        controls: Chooser | None,
        hull: Hull | None,
        is_dated: bool,
        may_bend: bool = False,
    ) -> None:
        self.table = table
        self.known = known
        self._forecast = forecast
        self.controls = controls
        self.hull = hull
        self._may_bend = may_bend
        if controls and controls.width > 1:
            table = pd.DataFrame({"decision": np.arange(len(known.index))}, known.index)
        self._index = table.index
        self.first_row, self.of_row = _distinct(table, known.group, is_dated)
        """The first row of each program, and the program of each row."""
        self.projected = np.zeros(len(self))
        """For each program built so far, the share of its scenario values moved into the support."""

    @classmethod
    def one_each(
        cls, index: pd.Index, known: KnownData, forecasts: Callable[[], Iterator[Scenarios]]
    ) -> "Programs":
        """A program for each label, without controls, whose scenarios `forecasts` gives in turn."""
        table = pd.DataFrame({"decision": np.arange(len(index))}, index)
        return cls(table, known, lambda _: forecasts(), controls=None, hull=None, is_dated=False)

    def __len__(self) -> int:
        return len(self.first_row)

    def __iter__(self) -> Iterator[tuple[Problem, Scenarios]]:
        """Where controls take a search, it is run, and the program is the one that it ends with."""
        return self.under(self.controls.solving if self.controls else None)

    def under(self, solving: Solving | None) -> Iterator[tuple[Problem, Scenarios]]:
        """The same, where any search solves in this way."""
        if self.controls and solving:
            return self._chosen(solving)
        return self._programs(self._forecast(self._first_rows())) if len(self) else iter(())

    def _first_rows(self) -> pd.DataFrame:
        return self.table if len(self) == len(self.of_row) else self.table.iloc[self.first_row]

    def solutions(self, solving: Solving, reduced: Floats) -> Iterator[Solution]:
        """Each program's, in order. `reduced` is as in `Solving.each`."""
        if self.controls:
            return self._searched(self.controls, solving, reduced)
        return solving.each(self, len(self), reduced)

    def forecasts(self, controls: Floats | None = None) -> Iterator[tuple[Any, Scenarios]]:
        """Positions of rows, and their scenarios of ξ before projection. `controls` has shape `(n, m)`."""
        if self.controls and controls is not None:
            return enumerate(self._forecast(self.controls.set(self.table, controls)))
        rows = (own for _, own in positions_by(self.of_row))
        return zip(rows, self._forecast(self._first_rows()), strict=True)

    def settled(self, decisions: Floats) -> tuple[KnownData, Floats]:
        """The known data and first stage under which a plan's `(n, columns)` decisions are scored."""
        controls = self.controls
        if not (controls and controls.is_known.any()):
            return self.known, decisions
        values = decisions[:, controls.variables]
        values = np.where(np.isnan(values), controls.history[0], values)  # a row that was stopped
        return controls.known_data(self.known, values), decisions[:, : -controls.is_known.sum()]

    def is_on_hull(self, decision: Floats) -> bool:
        """Whether the decision's controls lie on the boundary of their history's hull."""
        return bool(self.hull and self.controls and self.hull.touches(decision[self.controls.variables]))

    def _programs(self, forecasts: Iterator[Scenarios]) -> Iterator[tuple[Problem, Scenarios]]:
        # Rows with the same known data share one Problem object, whose set-up the solver can then reuse.
        problem_for = lru_cache(CACHED_PROBLEMS)(self.known.problem)
        for program, group in enumerate(self.known.group[self.first_row].tolist()):
            with self.explained(program):
                scenarios = next(forecasts)
                problem = problem_for(group)
                scenarios, self.projected[program] = projected(scenarios, problem)
            yield problem, scenarios

    def _choices(self) -> Iterator[Choice]:
        assert self.controls
        groups = self.known.group[self.first_row].tolist()
        builder = Choices(self.controls, self.known, self._may_bend)
        choices = builder.of_rows(self._forecast, self._first_rows(), groups)
        for program in range(len(self)):
            with self.explained(program):
                choice = next(choices)
            if choice.trial:
                self.projected[program] = choice.trial.projected
            yield choice

    def _found(self, choices: Iterable[Choice], solving: Solving) -> Iterator[Solved]:
        assert self.controls
        searches = (choice.search() for choice in choices if choice.search)
        return run(searches, solving, self.controls.is_sequential)

    def _chosen(self, solving: Solving) -> Iterator[tuple[Problem, Scenarios]]:
        for is_ordinary, choices in groupby(self._choices(), lambda choice: choice.search is None):
            trials = (choice.trial for choice in choices if choice.trial)
            if not is_ordinary:
                trials = (found.trial for found in self._found(choices, solving))
            yield from ((trial.problem, trial.scenarios) for trial in trials)

    def _searched(self, controls: Chooser, solving: Solving, reduced: Floats) -> Iterator[Solution]:
        done = 0
        for is_ordinary, choices in groupby(self._choices(), lambda choice: choice.search is None):
            if is_ordinary:
                programs = ((one.trial.problem, one.trial.scenarios) for one in choices if one.trial)
                for solution in solving.each(programs, len(self) - done, reduced[done:]):
                    done += 1
                    yield solution
                continue
            for found in self._found(choices, solving):
                self.projected[done] = found.trial.projected
                reduced[done] = found.reduced
                done += 1
                yield controls.with_known(found.solution, found.trial.values)

    @contextmanager
    def explained(self, program: int) -> Iterator[None]:
        """Add to a failure the row that it concerns, and the hull where that has a part in it."""
        try:
            yield
        except LeoptError as error:
            if not vars(error).setdefault("is_explained", False):
                vars(error)["is_explained"] = True
                if self._is_held_by_hull(error):
                    earlier = (*error.hint.parts, " ") if error.hint else ()
                    error.hint = Hint(*earlier, *_HULL_HINT.parts)
                if len(self._index) > 1:
                    with located(f"Row {self._index[self.first_row[program]]}"):
                        raise
            raise

    def _is_held_by_hull(self, error: LeoptError) -> bool:
        if self.hull is None or not isinstance(error, InfeasibleError):
            return False
        return not error.constraints or any(hulls.NAME in name for name in error.constraints)


def _distinct(table: pd.DataFrame, group: Integers, dated: bool) -> tuple[Integers, Integers]:
    """Rows that agree in features, known data and, if `dated`, index have one program."""
    key: Any = np.arange(len(table))
    if len(table) > 1:
        with suppress(TypeError):  # cells such as lists cannot be compared
            codes = [pd.factorize(column)[0] for _, column in table.items()]
            codes += [pd.factorize(table.index)[0]] if dated else []
            key = np.unique(np.column_stack([group, *codes]), axis=0, return_inverse=True)[1].ravel()
    of_row = pd.factorize(key)[0]  # numbered in order of appearance
    return np.unique(of_row, return_index=True)[1], of_row
