"""The user's table, cut into whole decisions."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from leopt.core import InputError, Integers, Problem, sums
from leopt.data.columns import column, named_columns, take
from leopt.data.dates import times
from leopt.data.known import Known, merged, varying
from leopt.data.observed import paired


class Part(NamedTuple):
    """Some of the rows, with the arguments that run along them."""

    X: pd.DataFrame
    Y: Any
    known: dict[str, Any]
    observed: Any


class Dataset:
    """A unit is a row, or a date of a long table. Units are numbered in time order where there is one.

    `index`, `whole` (observed in full), `moment` (the rank of the date) and `group` run over the units.
    """

    def __init__(
        self,
        problem: Problem,
        X: Any,
        Y: Any,
        *,
        time: Hashable,
        keys: Any,
        groups: Any,
        observed: Any,
        known: Known,
        is_series: bool,
    ) -> None:
        table, targets, seen = paired(X, Y, observed)
        self.table = table
        self._Y = Y if hasattr(Y, "iloc") else np.asarray(Y)
        self.width = targets.dimension
        self._observed = (
            observed if observed is None or named_columns(observed) else seen.reshape(np.shape(Y))
        )
        self._known = merged(known)
        self._values = targets.values
        self.time = time
        self.is_long = keys is not None
        dates = times(table, time)
        if dates is None and self.is_long:
            raise InputError("keys needs time= or a DatetimeIndex, to say which rows are one decision.")
        self.is_ordered = dates is not None or is_series
        moment = np.arange(len(table)) if dates is None else pd.factorize(dates, sort=True)[0]
        self._order = moment.argsort(kind="stable")
        self.unit_of_row = moment if self.is_long else self._order.argsort()
        self.first_row = np.unique(self.unit_of_row, return_index=True)[1]
        self.moment = moment[self.first_row]
        self.index = (table.index if dates is None else dates)[self.first_row]
        self.whole = sums(self.unit_of_row, ~seen.all(axis=1), len(self)) == 0
        self._varying = varying(self._known, problem.parameters, table.index, len(self), self.noun)
        self.group = None if groups is None else self._groups(groups)
        roles = [time, *np.ravel(keys), *(name for name in self._known.values() if isinstance(name, str))]
        if isinstance(groups, Hashable) and groups in table.columns and groups not in roles:
            self.table = table.drop(columns=[groups])  # a held-out group is new, so its name says nothing

    def __len__(self) -> int:
        return len(self.first_row)

    @property
    def noun(self) -> str:
        return "date" if self.is_long else "row"

    @property
    def standing_known(self) -> dict[str, Any]:
        """The known data that also hold for new rows: one value for all, or a column's name."""
        return {name: value for name, value in self._known.items() if name not in self._varying}

    def targets(self, units: Integers) -> Any:
        """The first row of `Y` for each of these units."""
        return take(self._Y, self.first_row[units])

    def take(self, units: Integers) -> Part:
        """These units' rows in time order."""
        rows = self._order[np.isin(self.unit_of_row[self._order], units)]
        known = dict(self._known)
        by_position = np.sort(units) if self.is_long else rows
        for name in self._varying:
            known[name] = take(known[name], rows if hasattr(known[name], "iloc") else by_position)
        observed = self._observed[rows] if isinstance(self._observed, np.ndarray) else self._observed
        return Part(self.table.iloc[rows], take(self._Y, rows), known, observed)

    def repeats(self, other: "Dataset") -> int:
        """How many rows of `other` have the label or date, the features and the outcome of one here."""
        ours, theirs = map(Dataset._fingerprints, (self, other))
        # Rows that are not unique even here, as with a few possible outcomes, match by chance.
        return len(ours.drop_duplicates("content", keep=False).merge(theirs))

    def _fingerprints(self) -> pd.DataFrame:
        content = pd.concat([self.table.reset_index(drop=True), pd.DataFrame(self._values)], axis=1)
        return pd.DataFrame(
            {
                "label": hash_pandas_object(self.index[self.unit_of_row]).to_numpy(),
                "content": hash_pandas_object(content, index=False, categorize=False).to_numpy(),
            }
        )

    def _groups(self, groups: Any) -> Integers:
        is_name = np.ndim(groups) == 0
        labels = column(self.table, groups, "groups") if is_name else groups
        if np.shape(labels) != (len(self.table),):
            raise InputError(
                f"groups must name a column of X, or have a label for each of its {len(self.table):,} rows, "
                f"but it has shape {np.shape(labels)}."
            )
        if isinstance(labels, pd.Series) and not labels.index.equals(self.table.index):
            raise InputError("groups and X have different indexes. Pass an array to go by position.")
        codes = pd.factorize(np.asarray(labels))[0]
        if codes.min() < 0:
            raise InputError(f"groups has no label for row {self.table.index[codes.argmin()]}.")
        if (codes != codes[self.first_row][self.unit_of_row]).any():
            raise InputError("With keys, one date is one decision, so all its rows must be in one group.")
        return pd.factorize(codes[self.first_row])[0]
