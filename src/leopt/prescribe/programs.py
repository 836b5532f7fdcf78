"""The program behind each row's decision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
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
    located,
)
from leopt.data.columns import positions_by
from leopt.data.known import KnownData
from leopt.prescribe.controls import hull as hulls
from leopt.prescribe.controls.folding import fold
from leopt.prescribe.controls.hull import Hull
from leopt.prescribe.controls.response import Controls, Forecast, Response

CACHED_PROBLEMS = 256  # a round figure: more saves set-up where known data recur, and costs memory
_HULL_HINT = Hint(
    "The controls must stay inside the convex hull of their values in the history, where the forecast has "
    "evidence. Pass ",
    Option("hull", False),
    " to let it extrapolate.",
)


class Programs:
    """The distinct programs of some rows, built one at a time. `table` has the features that matter."""

    def __init__(
        self,
        table: pd.DataFrame,
        known: KnownData,
        forecast: Forecast,
        controls: Controls | None,
        hull: Hull | None,
        is_dated: bool,
    ) -> None:
        self.table = table
        self.known = known
        self._forecast = forecast
        self.controls = controls
        self.hull = hull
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
        rows = self.table if len(self) == len(self.table) else self.table.iloc[self.first_row]
        if not len(rows):
            return iter(())
        if self.controls:
            return self._programs(self.controls.responses(self._forecast, rows))
        return self._programs(Response(scenarios, np.zeros(0, bool)) for scenarios in self._forecast(rows))

    def forecasts(self, controls: Floats | None = None) -> Iterator[tuple[Any, Scenarios]]:
        """Positions of rows, and their scenarios of ξ before projection. `controls` has shape `(n, m)`."""
        if self.controls and controls is not None:
            return enumerate(self._forecast(self.controls.set(self.table, controls)))
        rows = (own for _, own in positions_by(self.of_row))
        return zip(rows, self._forecast(self.table.iloc[self.first_row]), strict=True)

    def settled(self, decisions: Floats) -> tuple[KnownData, Floats]:
        """The known data and first stage under which a plan's `(n, columns)` decisions are scored."""
        return self.known, decisions

    def is_on_hull(self, decision: Floats) -> bool:
        """Whether the decision's controls lie on the boundary of their history's hull."""
        return bool(self.hull and self.controls and self.hull.touches(decision[self.controls.variables]))

    def _programs(self, responses: Iterator[Response]) -> Iterator[tuple[Problem, Scenarios]]:
        # Rows with the same known data share one Problem object, whose set-up the solver can then reuse.
        problem_for: Callable[[int, bytes], Problem] = lru_cache(CACHED_PROBLEMS)(self._problem)
        for program, group in enumerate(self.known.group[self.first_row].tolist()):
            with self.explained(program):
                scenarios, responds = next(responses)
                problem = problem_for(group, responds.tobytes())
                scenarios, self.projected[program] = _projected(scenarios, problem)
            yield problem, scenarios

    def _problem(self, group: int, responds: bytes) -> Problem:
        problem = self.known.problem(group)
        if self.controls is None:
            return problem
        problem = fold(problem, self.controls.variables, np.frombuffer(responds, bool))
        if self.hull is None:
            return problem
        first = self.hull.restrict(problem.first, self.controls.variables)
        technology = replace(problem.technology, shape=(problem.technology.shape[0], first.variables.size))
        return replace(problem, first=first, technology=technology)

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
                if len(self.table) > 1:
                    with located(f"Row {self.table.index[self.first_row[program]]}"):
                        raise
            raise

    def _is_held_by_hull(self, error: LeoptError) -> bool:
        if self.hull is None or not isinstance(error, InfeasibleError):
            return False
        return not error.constraints or any(hulls.NAME in name for name in error.constraints)


def _projected(scenarios: Scenarios, problem: Problem) -> tuple[Scenarios, float]:
    """The scenarios inside the declared support and under the entries' names, and the share that moved."""
    values = scenarios.values
    share = 0.0
    if problem.support is not None:
        values = np.clip(values, *problem.support)
        share = float((scenarios.weights @ (values != scenarios.values)).mean())
    weights = None if np.ptp(scenarios.weights) == 0 else scenarios.weights
    return Scenarios(values, weights, exact=scenarios.exact, columns=problem.uncertain.headers), share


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
