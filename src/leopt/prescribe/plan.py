"""Decisions for a table of rows, with what is known about each."""

import math
import warnings
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from leopt.core import Floats, Hint, Layout, Option, Progress, Reporter, Solution, listing
from leopt.core.limit import LimitValues, Steering
from leopt.core.per_row import PerRow, PerRowFrame, checksums
from leopt.prescribe.calibration.wording import falls_short
from leopt.prescribe.controls.ladder import SEARCHED
from leopt.prescribe.programs import Programs


class Plan:
    """The solutions of the distinct programs, spread back over the rows."""

    def __init__(self, programs: Programs, layout: Layout, index: pd.Index, notes: Iterable[str]) -> None:
        self.programs = programs
        self._layout = layout
        self._index = index
        self._vectors = np.full((len(programs), layout.size), np.nan)
        self._status = np.full(len(programs), "interrupted", object)
        self._numbers = np.full((len(programs), 2), np.nan)
        self._notes = dict.fromkeys(notes)
        self._on_hull = np.zeros(len(programs), bool)
        self._limits = [LimitValues()] * len(programs)
        self._steerings: list[Steering | None] = [None] * len(programs)
        self.reduced: Floats | None = None
        """With scenario reduction, each program's optimum on the scenarios it kept, if it dropped any."""

    def gather(self, solutions: Iterator[Solution], progress: Reporter | None) -> None:
        """Take each program's solution. After Ctrl-C, those already taken remain."""
        rows = len(self.programs.of_row)
        report = progress or (lambda _: None)
        report(Progress("Deciding", 0, rows))
        for program, done in enumerate(np.cumsum(np.bincount(self.programs.of_row)).tolist()):
            with self.programs.explained(program):
                solution = next(solutions)
            if solution.decision is not None:
                self._vectors[program] = solution.decision.vector
                self._on_hull[program] = self.programs.is_on_hull(solution.decision.vector)
            self._numbers[program] = solution.objective, solution.gap
            self._status[program] = solution.status
            self._limits[program] = solution.limits
            self._steerings[program] = solution.steering
            self._notes.update(dict.fromkeys(solution.notes))
            report(Progress("Deciding", done, rows))

    @property
    def decisions(self) -> Floats:
        """Shape `(n, entries)`, with NaN in a row that was stopped before it had a decision."""
        return self._vectors[self.programs.of_row]

    @property
    def steerings(self) -> list[Steering | None]:
        """How each row's second stage serves the limits."""
        return [self._steerings[program] for program in self.programs.of_row]

    @property
    def projected(self) -> float:
        shares = self.programs.projected[self.programs.of_row]
        return float(shares.mean()) if len(shares) else 0.0

    def notes(self) -> list[str]:
        notes = [*self._notes, *self._unproved()]
        if self.reduced is not None and (cut := np.isfinite(self.reduced)[self.programs.of_row]).any():
            rows = self.programs.of_row[cut]
            notes.append(
                f"Scenarios were reduced{self._in(cut) if not cut.all() else ''}. The mean objective is "
                f"{self.reduced[rows].mean():.6g} on those kept, to which status and gap refer, and "
                f"{self._numbers[rows, 0].mean():.6g} on all of them."
            )
        if self.projected:
            notes.append(
                f"{100 * self.projected:.3g}% of the scenario values lay outside their declared range, "
                "and were moved to its edge."
            )
        if (binds := self._on_hull[self.programs.of_row]).any():
            notes.append(
                Hint(
                    f"The controls are on the edge of their history's convex hull{self._in(binds)}, "
                    "which may hold the decision back. ",
                    Option("hull", False),
                    " lifts that limit, and extrapolates.",
                )
            )
        return notes

    def warn_if_unproved(self) -> None:
        for note in [*self._unproved(), *filter(falls_short, self._notes)]:
            warnings.warn(note, stacklevel=3)

    def _unproved(self) -> list[str]:
        """A search over a ladder is not meant to prove anything, and has a note of its own."""
        status = self._status[self.programs.of_row]
        expected = {"optimal", "converged"} if self._is_from_ladder else {"optimal"}
        return [
            f"The decision is not proved optimal{self._in(status == stop)}: the status is {stop!r}."
            for stop in sorted(set(status) - expected)
        ]

    @property
    def _is_from_ladder(self) -> bool:
        return any(SEARCHED in note for note in self._notes)

    def _in(self, rows: np.ndarray) -> str:
        return (
            f" in {rows.sum():,} of {len(rows):,} rows ({listing(self._index[rows], 3)})"
            if len(rows) > 1
            else ""
        )

    def to_frame(self) -> pd.DataFrame:
        of_row = self.programs.of_row
        known = self.programs.settled(self.decisions)[0]
        frame = PerRowFrame(self.decisions, self._index, list(self._layout.headers))
        objective, gap = map(_per_row, self._numbers[of_row].T)
        frame.attrs = {
            "status": PerRow(self._status[of_row]),
            "objective": objective,
            "gap": gap,
            "known": known.as_attrs(),
            "known_per_row": list(known.per_row),
            "projected": self.projected,
            "notes": self.notes(),
            "checksum": {"columns": list(frame.columns), "rows": checksums(frame)},
        }
        if any(self._limits):
            frame.attrs["limits"] = PerRow(self._limits[program] for program in of_row)
        if any(self._steerings):
            frame.attrs["steering"] = PerRow(self.steerings)
        if self.programs.hull:
            frame.attrs["hull_binds"] = PerRow(self._on_hull[of_row].tolist())
        if self.reduced is not None:
            reduced = np.where(np.isnan(self.reduced), self._numbers[:, 0], self.reduced)
            frame.attrs["reduced_objective"] = _per_row(reduced[of_row])
        return frame


def _per_row(numbers: Floats) -> PerRow:
    return PerRow(number if math.isfinite(number) else None for number in numbers.tolist())
