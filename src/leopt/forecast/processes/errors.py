"""The residual rows that a period draws from."""

from collections.abc import Sequence

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.forecast.processes.equation import Equation
from leopt.forecast.processes.seasons import Calendar

ENOUGH = 50  # rows that show a distribution's shape; a round figure


class Errors:
    """A row is one period's errors, so that entries keep their dependence.

    Seasons share their rows, each at its own size. But where sizes do differ and the history is long, the
    shapes likely differ too, and each phase of the shortest season keeps its own rows.
    """

    def __init__(self, informed: Sequence[Equation], blind: Sequence[Equation], calendar: Calendar) -> None:
        self._informed = np.column_stack([equation.errors for equation in informed])
        self._blind = np.column_stack([equation.errors for equation in blind])
        self._phase = None
        if any(equation.spread.seasons[1:].any() for equation in informed):
            self._phase = calendar.phases[:, 0]
        self._made: dict[tuple[int, bytes], Floats] = {}

    def rows(self, phases: Integers, is_informed: Booleans) -> Floats:
        """For a period with these phases, in which these entries have their covariates."""
        phase = -1 if self._phase is None else int(phases[0])
        key = phase, is_informed.tobytes()
        if key not in self._made:
            errors = np.where(is_informed, self._informed, self._blind)
            is_own = (self._phase == phase) & ~np.isnan(errors).all(axis=1)
            rows = whole_rows(errors[is_own] if is_own.sum() >= ENOUGH else errors, errors)
            # A season's own mean is noise. That of all is not, if the fit gave a spike little weight.
            self._made[key] = rows - rows.mean(axis=0) + whole_rows(errors, errors).mean(axis=0)
        return self._made[key]


def whole_rows(table: Floats, others: Floats) -> Floats:
    """The rows without a NaN if those are enough. Otherwise gaps take other values of their column.

    A column that has none takes them from `others`.
    """
    is_gap = np.isnan(table)
    is_whole = ~is_gap[:, ~is_gap.all(axis=0)].any(axis=1) & ~is_gap.all(axis=1)
    rows = table[is_whole if is_whole.sum() >= ENOUGH else ~is_gap.all(axis=1)]
    rows = rows if len(rows) else np.full((ENOUGH, table.shape[1]), np.nan)
    rng = np.random.default_rng(0)
    for column, spare in zip(rows.T, others.T, strict=True):
        gaps = np.isnan(column)
        values = spare[~np.isnan(spare)] if gaps.all() else column[~gaps]
        column[gaps] = np.resize(rng.permutation(values), gaps.sum())
    return rows
