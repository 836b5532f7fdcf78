"""How users' tables meet the oracle. They are read as a `Prescriber` reads them, by its own code."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Problem, Scenarios
from leopt.core.per_row import PerRowFrame
from leopt.data.features import Features
from leopt.data.known import Known as Known, KnownData
from leopt.data.roles import History, Rows as Rows, TableRoles
from leopt.forecast.default_pipeline import table_encoder
from leopt.prescribe.plan import known_attrs
from leopt.prescribe.targets import Targets
from leopt.spo.oracle import LinearOracle


@contextmanager
def _in_own_words() -> Iterator[None]:
    """Here the targets are called costs, and there is no mask for missing ones."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace("The targets Y", "costs").split(" observed= ")[0]) from None


class Design:
    """Learns from the history which columns are features, and how to encode them."""

    @_in_own_words()
    def __init__(self, problem: Problem, X: Any, costs: Any, time: Hashable, keys: Any) -> None:
        self._roles = TableRoles(problem.uncertain, time, keys, None, uses_calendar=True)
        table = self._roles.training(X, costs, None).rows.table
        self._keys = self._roles.keys.names if self._roles.keys else []
        self.features = Features(table.drop(columns=self._keys))
        self._encoder = table_encoder("auto", standardize=False).fit(self.features.select(table))

    @property
    def names(self) -> list[str]:
        return [name.split("__", 1)[-1] for name in self._encoder.get_feature_names_out()]

    @_in_own_words()
    def history(self, X: Any, costs: Any) -> History:
        return self._roles.held_out(X, costs, None, self.features)

    def rows(self, X: Any) -> Rows:
        return self._roles.rows(self.features.rows(X))

    def matrix(self, rows: Rows) -> Floats:
        """Shape `(n, series, p)`. Only a long table has more than one series."""
        table = self.features.select(rows.table.drop(columns=self._keys))
        return self._encoder.transform(table).reshape(len(rows.index), len(table) // len(rows.index), -1)

    def as_costs(self, xi: Floats, index: pd.Index) -> Any:
        """With the columns that the history's costs had, if they had any."""
        table = self._roles.targets.for_fitting(xi, index)
        given = self._roles.target_columns
        return table if given is None or self._keys else table[list(given)]

    def column_entries(self, size: int) -> Integers:
        """The entry of ξ in each column of `as_costs`."""
        return np.ravel(self.as_costs(np.arange(size, dtype=float)[None], pd.RangeIndex(1))).astype(np.int64)


def paired(problem: Problem, predicted: Any, costs: Any, X: Any = None) -> tuple[Floats, Floats, Rows]:
    """Both as `(n, k)` in the order of ξ. An array of predictions has the columns of a table of costs."""
    guess = _table(problem, predicted, "predicted")
    truth = _table(problem, costs, "costs")
    if len(guess) != len(truth):
        raise InputError(f"predicted has {len(guess):,} rows but costs has {len(truth):,}.")
    index = pd.RangeIndex(len(truth)) if truth.index is None else pd.Index(truth.index)
    if guess.index is not None and truth.index is not None and not index.equals(guess.index):
        raise InputError(
            "predicted and costs have different indexes. Pass an array to pair them by position."
        )
    if guess.columns is None and truth.columns is not None and guess.dimension == truth.dimension:
        guess = Scenarios(guess.values, columns=truth.columns)
    outcomes = truth.arranged(problem.uncertain, "costs")
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(index=index)
    return Targets(problem.uncertain, truth).values(guess, "predicted"), outcomes, Rows(index, table, table)


def _table(problem: Problem, values: Any, what: str) -> Scenarios:
    is_flat = np.asarray(values, object if isinstance(values, list) else None).ndim == 1
    if is_flat and problem.uncertain.size > 1:  # one row
        values = values.to_frame().T if isinstance(values, pd.Series) else [values]
    return Scenarios(values, what=what)


def oracle_for(known: KnownData, rows: Rows, relax: bool = False) -> LinearOracle:
    problems = [known.problem(group) for group in range(known.group.max() + 1)]
    return LinearOracle(problems, known.group, rows.index, relax)


def decision_table(
    problem: Problem, known: KnownData, rows: Rows, values: Floats, notes: list[str]
) -> pd.DataFrame:
    frame = PerRowFrame(values, rows.index, list(problem.decisions.headers))
    frame.attrs = {"known": known_attrs(known), "notes": [*problem.notes, *known.notes, *notes]}
    return frame
