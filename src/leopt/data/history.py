"""`History`: how the user's table is read, and how it meets a model and its known data."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.core import Block, Hint, InputError, Layout, Option, Problem, listing
from leopt.data.appending import followed_by
from leopt.data.columns import column, has_column, named_columns
from leopt.data.containers import as_pandas
from leopt.data.decision_rows import DecisionRows
from leopt.data.features import as_table, label_text
from leopt.data.join import Join
from leopt.data.keys import Keys, sorted_labels
from leopt.data.known import Known, KnownData, merged, varying, with_named_columns
from leopt.data.long_tables import on_grid
from leopt.data.misplaced import refuse_margins, refuse_probabilities
from leopt.data.periods import in_time_order
from leopt.data.reading import (
    Roles,
    as_rows,
    features_for,
    key_names,
    known_on_rows,
    read_targets,
    read_weights,
)
from leopt.data.targets import TARGETS, Targets
from leopt.data.times import times

_NO_TARGETS = "Y is missing: give the observed values of the uncertain parameters."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class History(DecisionRows):
    """Features, outcomes, time, keys, masks, weights and known data, as one immutable value.

    Make one with `History.of(X, Y, ...)`, and cut it with `periods`. It has `n` rows. A decision is a row, or
    a date of a long table, and `len` counts the decisions. A history that a forecaster is given has met its
    model: it is in time order, and a long one has a row for every series on each date, in the order of the
    entries.

    Attributes:
        X: Every column as it came.
        Y: The targets as they came, on the rows of `X`. It is None for rows that are still to come.
        values: `Y` as `(n, m)` numbers, with zeros where it is unobserved.
        seen: Shape `(n, m)`: where `Y` is observed.
        at_least: Shape `(n, m)`: the cells that are `seen`, and whose true outcome was at least their value.
            It is None without `censored`.
        columns: The names of the columns of `Y`.
        times: Each row's date or number, or None.
        weights: Each row's weight, or None.
        features: `X` as a forecaster reads it: with the time as its index, and without the masks.
        outcomes: A row for each decision and a column for each entry, with zeros where unobserved.
        seen_outcomes: Where those are observed.
    """

    @classmethod
    def of(
        cls,
        X: Any,
        Y: Any = None,
        *,
        time: Hashable = None,
        keys: Any = None,
        observed: Any = None,
        censored: Any = None,
        missing: str | None = None,
        known: Known = None,
        weights: Any = None,
        what: str = TARGETS,
        what_weights: str = "weights",
    ) -> "History":
        """Read a table with its outcomes.

        Args:
            X: Features `(n, p)`, or None. A `History` is taken as it is, and has no `Y` beside it.
            Y: Targets `(n,)`, `(n, m)` or `(n, *shape)`. If it holds the time and keys, it is joined on them.
            time: The column or index level of dates or numbers. By default it is an index of dates.
            keys: The columns that tell a date's rows apart in a long table.
            observed: False for the rows or cells of `Y` with no true outcome, which may hold NaN. For rows,
                it is a column's name, a Series or an array. For cells, it is a column's name for each column
                of `Y`, or a DataFrame or array shaped like `Y`. A pandas object is met by its index, or by
                the date and keys that it has. A column that is a mask is no feature.
            censored: Likewise: true where the true outcome was at least `Y`, as on a sold-out day. It is not
                read where `observed` is false.
            missing: What an absent row of a long table means, `"unobserved"` or `"zero"`. None is the first,
                but refuses a table that has no zero and plainly left them out: its series skip clearly more
                than 30% of their dates, or are counts with so many ones that zeros are due.
            known: Known parameters by name: one value, a column's name, or a value for each decision.
            weights: A column's name, or a weight for each row.
            what: What errors call `Y`.
            what_weights: What they call `weights`.

        Returns:
            The history, with its own copy of the tables.

        Raises:
            InputError: If the tables' rows do not match, a named column is absent, a time cannot be read, an
                observed outcome is no finite number, or a row holds the sum or mean of the others.

        Examples:
            >>> import pandas as pd
            >>> table = pd.DataFrame({"day": [1, 2, 3], "open": [True, False, True]})
            >>> history = leopt.History.of(table, [40, None, 52], time="day", observed="open")
            >>> history.seen.ravel().tolist()
            [True, False, True]
        """
        roles = Roles(time=time, keys=keys, observed=observed, censored=censored, missing=missing)
        if isinstance(X, History):
            X._refuse_others(Y=Y, weights=weights, **roles._asdict())
            return X.knowing(X.known, known) if known else X
        if Y is None:
            raise InputError(_NO_TARGETS)
        table = None if X is None else as_table(X).copy()  # so that the user's later edits do not reach it
        history = _read(table, hasattr(X, "iloc"), Y, roles, what).knowing(known)
        if weights is None:
            refuse_probabilities(history.X)
        history = replace(history, unused=tuple(history.row_labels)).weighted(weights, what_weights)
        if history.weights is not None and not history.weights.any():
            raise InputError(f"{what_weights} must not be 0 in every row.")
        return history

    def weighted(self, weights: Any, what: str) -> Self:
        """A copy with these weights, if any: a column's name, or one for each row."""
        if weights is None:
            return self
        name = weights if isinstance(weights, str) else None
        unused = self.unused if name is None else (*self.unused, name)
        return replace(self, weights=read_weights(weights, self.X, what), weight_column=name, unused=unused)

    @classmethod
    def coming(cls, table: pd.DataFrame) -> "History":
        """Rows whose outcomes are still to come, a decision each."""
        return _read(table, has_labels=True, Y=None, roles=Roles(), what=TARGETS)

    @property
    def roles(self) -> dict[str, Any]:
        """The arguments that said what its rows and columns mean."""
        return {name: getattr(self, name) for name in Roles._fields}

    def _refuse_others(self, **arguments: Any) -> None:
        for name, given in arguments.items():
            own = getattr(self, name)
            if name == "keys":
                is_same = key_names(given) == self.key_names
            elif name in ("observed", "censored"):
                is_same = given is own or named_columns(given) == named_columns(own) != []
            else:
                is_same = name in ("time", "missing") and given == own
            if given is not None and not is_same:
                raise InputError(
                    f"{name} was given beside a History, which has its own. Give it to History.of."
                )

    def later(
        self,
        X: Any,
        Y: Any = None,
        *,
        observed: Any = None,
        censored: Any = None,
        weights: Any = None,
        known: Known = None,
        defaults: Known = None,
        reshape: "Callable[[History], History] | None" = None,
        what: str = TARGETS,
    ) -> "History":
        """Other rows, read as this history's were, in their own order or by date if they are long.

        They may lack the time unless they are long. `Y` is None for rows that are still to come. `known`
        overrides the known data of a ready `History`, which override `defaults` and this one's. `reshape`
        changes the rows before they meet the series.
        """
        if isinstance(X, History):
            later = History.of(X, Y, observed=observed, censored=censored, weights=weights)
        else:
            later = self._read_later(X, Y, Roles(observed=observed, censored=censored), what)
            if weights is None and Y is not None and self.weight_column in later.X.columns:
                weights = self.weight_column
            later = later.weighted(weights, "sample_weight")
        later = later.knowing(self.standing_known, defaults, later.known, known)
        later = reshape(later) if reshape else later
        if later.is_long and later.series is None and self.series:
            later = on_grid(later, self.series, has_launches=False)
        dates = None if self.times is None else later.times
        unused = (*self.masks, *self.unused, *named_columns(later.weight_column))
        return replace(later, times=dates, unused=unused, targets=self.targets)

    def _read_later(self, X: Any, Y: Any, roles: Roles, what: str) -> "History":
        table = None if X is None and Y is not None else self.schema.rows(X)
        holder = as_pandas(Y) if table is None else table
        if self.is_long and not (X is None and Y is None):
            roles = roles._replace(time=self.time, keys=self.keys, missing=self.missing)
        elif isinstance(holder, pd.DataFrame) and has_column(holder, self.time):
            roles = roles._replace(time=self.time)
        return _read(table, hasattr(X, "iloc"), Y, roles, what, self.span)

    def followed_by(self, *later: "History") -> Self:
        """A copy with these rows at its end, which were read by `later` and have outcomes.

        It keeps its own columns. Known data that run along the rows are left out.
        """
        return followed_by(self, later) if later else self

    def requiring_targets(self) -> Self:
        """The history itself, unless its rows are still to come."""
        if self.Y is None:
            raise InputError(_NO_TARGETS)
        return self

    def knowing(self, *known: Known) -> Self:
        """A copy with these known data, of which a later one overrides an earlier one."""
        values = merged(*known)
        if not (values or self.known):
            return self
        join = Join(self.X, self.times, self.time, self.key_names)
        for name, value in values.items():
            values[name] = known_on_rows(value, f"known[{name!r}]", self.X, join, self.is_long)
        cut = [
            name
            for name, value in values.items()
            if (hasattr(value, "iloc") and value.index.equals(self.X.index))
            or (name in self.varying and value is self.known[name])
        ]
        return replace(self, known=values, varying=tuple(cut))

    def for_model(self, problem: Problem | None, uncertain: Layout | None = None) -> "History":
        """A copy in time order that can be cut by decision. A long one gets the series of `problem`.

        Without a problem, the series are those that the table has, in sorted order. With a horizon,
        `uncertain` holds the entries of one period.
        """
        history: History = self
        if self.is_long and self.series is None:
            uncertain = uncertain or (self._own_entries() if problem is None else problem.uncertain)
            history = on_grid(self, Keys(self.key_names, uncertain, self.X), has_launches=True)
        if problem is not None and self.known:
            cut = varying(history.known, problem.parameters, history.X.index, len(history), history.unit)
            history = replace(history, varying=tuple(dict.fromkeys([*history.varying, *cut])))
        return history.in_time_order()

    def for_entries(self, problem: Problem, uncertain: Layout | None = None) -> "History":
        """As `for_model`, where each decision's targets are all the uncertain entries."""
        history = self.for_model(problem, uncertain)
        targets = Targets(uncertain or problem.uncertain, None if self.is_long else self.columns)
        return replace(history, targets=targets)

    def _own_entries(self) -> Layout:
        labels = sorted_labels(self.X, self.key_names)
        names = self.columns or range(self.values.shape[1])
        return Layout(Block(str(name), (len(labels),), (labels,)) for name in names)

    def learnable(self, *, with_new_series: bool = False) -> Self:
        """The decisions with anything observed, of which it takes two.

        It also takes a value of every entry, unless the forecaster copes `with_new_series`.
        """
        seen = self.seen_outcomes
        kept = np.flatnonzero(seen.any(axis=1))
        if len(kept) < 2:
            unit = self.unit if seen.all() else f"{self.unit} that is observed"
            raise InputError(
                f"The history has {'one' if len(kept) else 'no'} {unit}. "
                "It takes at least two to learn how outcomes vary."
            )
        is_never_seen = ~seen.any(axis=0)
        if is_never_seen.any() and not with_new_series:
            names = listing(np.array(self.entry_names)[is_never_seen])
            raise InputError(f"The history has no value of {names} that is observed.")
        return self if len(kept) == len(seen) else self.take(kept)

    def as_time_series(self) -> Self:
        """A copy in time order with one row a period. Whole numbers in the index are times too."""
        self.require_every_period()
        if self.is_long:
            return self
        index, order = in_time_order(self.X.index if self.times is None else self.times)
        return replace(self.rows(order), times=index, is_ordered=True)

    def require_every_period(self) -> None:
        if self.observed is not None:
            raise InputError("A time series needs a value for every period, so observed= does not apply.")
        if self.series and not self.seen.all():
            cell = self.series.describe_cell(self.labels, int(self.seen.all(axis=1).argmin()))
            raise InputError(
                f"A time series needs a value for every period, but the table has no row for {cell}.",
                hint=Hint("If absent rows are zeros, use ", Option("missing", "zero"), "."),
            )

    def require_values(self, columns: Collection[Hashable]) -> None:
        """Refuse to let these columns be read on a date that has no row, unless the calendar gave them."""
        names = [name for name in self.guessed if name in columns]
        if names and (is_skipped := (self.positions.reshape(-1, self.width) < 0).all(axis=1)).any():
            raise InputError(
                f"X has no row for {label_text(self.labels[is_skipped.argmax()])}, so its outcomes are zero, "
                f"but its {listing(map(repr, names))} is unknown and does not follow from the calendar.",
                hint=Hint(
                    "Add a row for each such date, with an outcome of zero, or drop the column, or use ",
                    Option("missing", "unobserved"),
                    ".",
                ),
            )

    def periods(self, start: int, stop: int) -> Self:
        """A part of the history, with all that runs along its rows.

        Args:
            start: The first period. Periods are numbered from 0 in time order, or are the rows without a
                time.
            stop: The period after the last.

        Returns:
            The history of those periods.
        """
        return self.rows(np.flatnonzero((start <= self.period) & (self.period < stop)))

    # Known data.

    @property
    def standing_known(self) -> dict[str, Any]:
        """The known data that also hold for new rows: one value for all, or a column's name."""
        return {name: value for name, value in self.known.items() if name not in self.varying}

    def known_data(self, problem: Problem) -> KnownData:
        """Each decision's known parameters. A column that has the name of one sets it."""
        known, notes = self.known_with_columns(problem)
        if self.series is None:
            return KnownData(problem, self.X, known, notes=notes)
        for block in problem.parameters.blocks:
            what = f"known[{block.name!r}]"
            value = known.get(block.name)
            if isinstance(value, str):
                self.require_values([value])
                known[block.name] = self.series.per_date(column(self.X, value, what), self.index, block, what)
            elif isinstance(value, pd.Series) and block.name in self.varying:
                known[block.name] = self.series.per_date(value, self.index, block, what)
        return KnownData(problem, pd.DataFrame(index=self.index), known, notes=notes)

    def known_with_columns(self, problem: Problem) -> tuple[dict[str, Any], list[str]]:
        """`known`, with the columns that are named as parameters, and a note on each."""
        roles = [self.time, *self.key_names, *self.masks]
        columns = [name for name in self.X.columns if name not in roles]
        return with_named_columns(self.known, problem.parameters, columns)


def _read(
    table: pd.DataFrame | None,
    has_labels: bool,
    Y: Any,
    roles: Roles,
    what: str,
    like: pd.Index | None = None,
) -> History:
    """`has_labels` says that the index of `table` is the user's own. `like` spans an earlier history."""
    roles.check()
    has_index = hasattr(Y, "iloc")
    if Y is not None:
        Y = as_rows(Y)
        table = features_for(table, has_labels, Y, has_index, roles)
    assert table is not None
    dates = times(table, roles.time, like)
    if roles.key_names and dates is None:
        raise InputError("keys needs time= or a DatetimeIndex, to say which rows are one decision.")
    targets = read_targets(table, dates, Y, has_index, roles, what)
    if dates is None and Y is not None:
        refuse_margins(table, targets.values)
    return History(
        X=table,
        times=dates,
        is_ordered=dates is not None,
        positions=np.arange(len(table)),
        **targets._asdict(),
        **roles._asdict(),
    )
