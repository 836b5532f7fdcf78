"""What a `History` holds, seen by row and by decision, and how it is cut."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, InputError, Integers, Layout, listing
from leopt.data.columns import named_columns, take
from leopt.data.features import Features
from leopt.data.keys import Keys
from leopt.data.reading import key_names
from leopt.data.screening import row_labels
from leopt.data.targets import Targets, named_table
from leopt.data.times import span

LATEST = 5  # decisions, whose median weight one or two odd ones do not move


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionRows:
    """The fields of a `History`, which documents those that users read, and all that follows from them."""

    X: pd.DataFrame
    Y: Any
    values: Floats
    seen: Booleans
    at_least: Booleans | None = None
    columns: Sequence[Hashable] | None = None
    times: pd.Index | None
    is_ordered: bool
    """Whether the rows follow each other in time. Those of a time series do even without `times`."""
    positions: Integers
    """Each row's position in the user's table, or -1 if it stands for an absent one."""
    weights: Floats | None = None
    groups: Integers | None = None
    """A number for each row. Folds keep those with the same one together."""

    # The arguments of `History.of`, as they were given.
    time: Hashable = None
    keys: Any = None
    observed: Any = None
    censored: Any = None
    missing: str | None = None
    known: Mapping[str, Any] = field(default_factory=dict)
    weight_column: str | None = None

    varying: tuple[str, ...] = ()
    """The known parameters whose values are cut with the rows."""
    unused: tuple[Hashable, ...] = ()
    """Columns that are no features, besides the time and the masks."""
    guessed: tuple[Hashable, ...] = ()
    """Columns whose values are unknown on the dates that `missing="zero"` added, and only hold a place."""
    series: Keys | None = None
    """The series of a long table, once it has met a model."""
    targets: Targets | None = None
    """The entries that `outcomes` follow, once it has met a model."""
    horizon: int | None = None
    """The periods that one decision spans, if it spans a path."""
    pooling: str = "pooled"
    """How a regression is to treat the series, as in `Prescriber`."""

    # Cutting.

    def in_time_order(self) -> Self:
        if self.times is None or self.times.is_monotonic_increasing:
            return self
        return self.rows(self.period.argsort(kind="stable"))

    def take(self, decisions: Integers) -> Self:
        """The rows of these decisions, whose numbers rise."""
        return self.rows((np.asarray(decisions)[:, None] * self.width + np.arange(self.width)).ravel())

    def rows(self, positions: Integers) -> Self:
        """The rows at these positions, with all that runs along them."""

        def cut(values: Any) -> Any:
            return None if values is None else take(values, positions)

        known = dict(self.known)
        for name in self.varying:
            is_by_date = self.is_long and not hasattr(known[name], "iloc")
            known[name] = take(known[name], np.unique(self.period[positions]) if is_by_date else positions)
        return replace(
            self,
            X=cut(self.X),
            Y=cut(self.Y),
            values=cut(self.values),
            seen=cut(self.seen),
            at_least=cut(self.at_least),
            times=None if self.times is None else self.times[positions],
            positions=cut(self.positions),
            weights=cut(self.weights),
            groups=cut(self.groups),
            known=known,
        )

    # The rows.

    @property
    def key_names(self) -> list[Hashable]:
        return key_names(self.keys)

    @property
    def masks(self) -> list[Hashable]:
        """The columns that say what is observed or censored."""
        return [*named_columns(self.observed), *named_columns(self.censored)]

    @property
    def is_long(self) -> bool:
        return bool(self.key_names)

    @property
    def row_labels(self) -> list[Hashable]:
        """The columns that only number the rows."""
        return row_labels(self.X, [self.time, *self.key_names, *self.masks])

    @property
    def copied_targets(self) -> list[Hashable]:
        """The columns of `X` that are `Y`'s own, by name and by value. As features they would leak it."""
        own = pd.DataFrame(self.Y).items() if self.columns else ()
        return [name for name, values in own if isinstance(name, str) and values.equals(self.X.get(name))]

    @cached_property
    def period(self) -> Integers:
        """The rank of each row's time. Without times, each row is a period."""
        return np.arange(len(self.X)) if self.times is None else pd.factorize(self.times, sort=True)[0]

    @cached_property
    def span(self) -> pd.Index | None:
        """The first and the last time, in whose zone later rows are read."""
        return None if self.times is None else span(self.times)

    @cached_property
    def features(self) -> pd.DataFrame:
        """`X` as a forecaster sees it: with the time as its index, the keys, and no masks or row labels."""
        others = [name for name in (self.time, *self.masks, *self.unused) if name in self.X.columns]
        table = self.X.drop(columns=others) if others else self.X
        table = table if self.times is None else table.set_axis(self.times)
        return self.series.labelled(table) if self.series else table

    @cached_property
    def schema(self) -> Features:
        """The columns of `features`, which later rows must meet."""
        return Features(self.features)

    # The decisions.

    def __len__(self) -> int:
        return int(self.period.max(initial=-1)) + 1 if self.is_long else len(self.X)

    def __repr__(self) -> str:
        return f"<History: {len(self):,} {self.unit}s, {self.X.shape[1]:,} columns>"

    @property
    def unit(self) -> str:
        """What one decision is made for."""
        return "date" if self.is_long else "row"

    @property
    def width(self) -> int:
        """The rows of one decision."""
        assert self.series or not self.is_long, "a long history has decisions only after for_model"
        return self.series.size if self.series else 1

    @property
    def labels(self) -> pd.Index:
        """Each decision's time, or else its row's label."""
        return (self.X.index if self.times is None else self.times)[:: self.width]

    @property
    def moment(self) -> Integers:
        """The period of each decision."""
        return self.period[:: self.width]

    @property
    def index(self) -> pd.Index:
        """What a plan calls each decision: its row's label, or its date in a long table."""
        return self.labels if self.is_long else self.X.index

    @property
    def decision_weights(self) -> Floats | None:
        """The mean weight of each decision's rows."""
        return None if self.weights is None else self.weights.reshape(-1, self.width).mean(axis=1)

    @property
    def latest_weights(self) -> Floats | None:
        """For each row of a decision, the typical weight of its latest ones.

        A later row without a weight gets it. Weights have no unit, and often grow with time, so neither one
        nor the mean of all would do.
        """
        if self.weights is None:
            return None
        by_series = pd.DataFrame(self.weights.reshape(-1, self.width))
        latest = by_series.where(by_series > 0).ffill().tail(LATEST).median()
        return np.asarray(latest.fillna(self.weights.mean()))

    def with_default_weights(self, weights: Floats | None) -> Self:
        """A copy whose decisions each have these `latest_weights`, unless it has weights of its own."""
        if weights is None or self.weights is not None:
            return self
        return replace(self, weights=np.resize(weights, len(self.X)))

    @cached_property
    def is_whole(self) -> Booleans:
        """Whether each decision's outcome is observed in full."""
        return np.asarray(self.seen.all(axis=1).reshape(-1, self.width).all(axis=1))

    @property
    def outcomes(self) -> Floats:
        """A row for each decision and a column for each entry, with zeros where unobserved."""
        return by_decision(self.values[:, self.column_order], self.width)

    @property
    def seen_outcomes(self) -> Booleans:
        """Where `outcomes` are observed."""
        return by_decision(self.seen[:, self.column_order], self.width)

    @property
    def outcomes_or_nan(self) -> Floats:
        """`outcomes` with NaN where they are unobserved."""
        return np.where(self.seen_outcomes, self.outcomes, np.nan)

    @property
    def outcome_weights(self) -> Floats:
        """The weight of each cell of `outcomes`, which is one where the rows have none."""
        weights = np.ones(len(self.X)) if self.weights is None else self.weights
        return by_decision(np.broadcast_to(weights[:, None], self.values.shape), self.width)

    @property
    def at_least_outcomes(self) -> Booleans:
        """Where `outcomes` are observed, but only as a lower limit."""
        cells = np.zeros_like(self.seen) if self.at_least is None else self.at_least
        return by_decision(cells[:, self.column_order], self.width)

    @property
    def outcome_names(self) -> Sequence[Hashable] | None:
        if self.series:
            return self.series.uncertain.headers
        return self.targets.names if self.targets else self.columns

    @property
    def entry_names(self) -> tuple[str, ...]:
        """What messages call the columns of `outcomes`."""
        if model := self.series or self.targets:
            return model.uncertain.names
        return tuple(map(str, self.columns or range(self.values.shape[1])))

    @cached_property
    def column_order(self) -> Integers:
        """The column of `values` for each entry or, in a long table, for each uncertain parameter."""
        count = self.values.shape[1]
        if not self.series:
            return self.targets.order(self.columns, self.Y.shape[1:]) if self.targets else np.arange(count)
        parameters = Layout.scalars(block.name for block in self.series.uncertain.blocks)
        if count != parameters.size:
            raise InputError(
                f"With keys, Y has a column for each uncertain parameter ({listing(parameters.names)}), "
                f"but it has {count}."
            )
        return parameters.match(self.columns or range(count), "Y")

    def with_outcomes(self, outcomes: Floats) -> Self:
        """A copy with other `outcomes`."""
        values = by_row(outcomes, self.width)[:, self.column_order.argsort()]
        Y = named_table(values, self.X.index, self.columns) if self.columns else values.reshape(self.Y.shape)
        return replace(self, Y=Y, values=values)

    def hiding(self, is_hidden: Booleans) -> Self:
        """A copy in which these decisions are unobserved."""
        seen = self.seen & ~is_hidden.repeat(self.width)[:, None]
        hidden = self.with_outcomes(np.where(is_hidden[:, None], 0.0, self.outcomes))
        return replace(hidden, seen=seen, at_least=None if self.at_least is None else self.at_least & seen)


def by_decision(values: np.ndarray, width: int) -> np.ndarray:
    """From `(n, m)`, with `width` rows to a decision, to a row for each decision in the order of ξ."""
    count = values.shape[1]
    return values.reshape(-1, width, count).transpose(0, 2, 1).reshape(-1, count * width)


def by_row(outcomes: np.ndarray, width: int) -> np.ndarray:
    """The inverse of `by_decision`."""
    count = outcomes.shape[1] // width
    return outcomes.reshape(-1, count, width).transpose(0, 2, 1).reshape(-1, count)
