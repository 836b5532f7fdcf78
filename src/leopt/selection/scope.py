"""What a comparison or a backtest is about, for a reader who did not run it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.core import InputError, Integers, Layout, counted, listing
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.forecast.describing import own_words
from leopt.forecast.fitted import or_default
from leopt.prescribe.prescriber import Prescriber
from leopt.selection.recorded import Recorded

MAX_NAMES = 20  # of features in a line

# The shortest and the longest step of each, in hours. A clock change or a short month moves them.
_PERIODS = {
    "minute": (1 / 60, 1 / 60),
    "half-hour": (0.5, 0.5),
    "hour": (1, 1),
    "day": (23, 25),
    "week": (167, 169),
    "month": (27 * 24, 32 * 24),
    "quarter": (89 * 24, 93 * 24),
    "year": (364 * 24, 367 * 24),
}


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The data, dates and units of a result. What a file of an earlier release does not say stays empty."""

    source: str | None = None
    """The name of the data, such as that of its file."""
    units: str | None = None
    """Of the objective."""
    rows: int | None = None
    series: int | None = None
    keys: list[str] = field(default_factory=list)
    """The columns that tell the series of a long table apart."""
    period: str = "row"
    """What one row or date of the history is: a "day" or the like, a "period", or a "row"."""
    horizon: int = 1
    """The periods that one score covers."""
    fitted: str | None = None
    """What the fits learned from, in words."""
    features: list[str] | None = None
    controls: list[str] = field(default_factory=list)
    outcomes: dict[str, int] = field(default_factory=dict)
    """The number of entries of each uncertain parameter, in the order of the result's columns."""
    decisions: dict[str, int] = field(default_factory=dict)
    """The same for each variable. Any further columns are variables of their own."""
    descriptions: dict[str, str] = field(default_factory=dict)
    """A sentence on each candidate or policy."""
    current: str | None = None
    """The same on the current policy of a comparison, whose candidates may have any name."""

    @classmethod
    def of(cls, data: History, trains: Iterable[Integers], controls: Iterable[Any], **others: Any) -> Self:
        """`trains` holds the decisions of `data` that each fit learned from."""
        unread = [*data.key_names, *data.copied_targets]
        return cls(
            rows=int(np.sum(data.positions >= 0)),
            series=data.width if data.is_long else data.values.shape[1],
            keys=list(map(str, data.key_names)),
            period=period_of(data.labels) if data.is_ordered else "row",
            fitted=_fitted(data, list(trains)),
            features=[str(name) for name in data.features.columns if name not in unread],
            controls=list(map(str, controls)),
            **others,
        )

    def naming(self, units: str | None, source: str | Path | None) -> Self:
        """A copy with whichever of these is given. Of a path, a reader needs only the file's name."""
        if not isinstance(units, str | None):
            raise InputError(f"units must be text such as 'EUR', not {units!r:.80}.")
        if not isinstance(source, str | Path | None):
            raise InputError(f"source must be the data's name or a path, not a {type(source).__name__}.")
        name = source.name if isinstance(source, Path) else source
        return replace(self, units=units or self.units, source=name or self.source)

    @property
    def step(self) -> str:
        """What one score is for, as a noun."""
        return self.period if self.horizon == 1 else f"{self.horizon}-{self.period} plan"

    @property
    def rate(self) -> str:
        """The units of a score, such as "EUR a day"."""
        if self.horizon > 1 or self.period == "row":
            each = f"per {self.step if self.horizon > 1 else 'decision'}"
        else:
            each = "an hour" if self.period == "hour" else f"a {self.period}"
        return f"{self.units} {each}" if self.units else each

    @property
    def has_only_controls(self) -> bool:
        return bool(self.controls) and set(self.features or ()) <= set(self.controls)

    def entry(self, label: str) -> str:
        """A series' label with its keys, where it would otherwise be a riddle such as "1,3"."""
        parts = label.split(",")
        if len(parts) != len(self.keys) or not any(part.isdigit() for part in parts):
            return label
        return ", ".join(f"{key} {part}" for key, part in zip(self.keys, parts, strict=True))

    def facts(self, scored: pd.Index, entries: pd.Index) -> dict[str, str]:
        """The data in words, where the decisions `scored` were scored against outcomes with these entries."""
        size = "" if self.rows is None else f"{counted(self.rows, 'row')}, {self.series:,} series"
        count = counted(len(scored), self.step)
        features = [name for name in self.features or () if name not in self.controls]
        outcomes = listing(self.outcomes or entries)
        if len(self.keys) > 1:
            outcomes += f", by {listing(self.keys)}"
        elif len(entries) > len(self.outcomes) > 0:
            outcomes += f": {listing(entries)}" if self.horizon == 1 else ""
        nothing = "none" if self.period == "row" else "none but the time"
        found = {
            "Data": ": ".join(filter(None, [self.source, size])),
            "Fitted on": self.fitted,
            "Scored on": f"{count}, {dates_of(scored)}" if _are_times(scored, self.period) else count,
            "Features": None if self.features is None else listing(features, MAX_NAMES) or nothing,
            "Controls": listing(self.controls, MAX_NAMES),
            "Outcomes": outcomes,
            "Units": self.rate if self.units else f"those of the model's objective, for each {self.step}",
        }
        return {name: text for name, text in found.items() if text}


def period_of(labels: pd.Index) -> str:
    """The name of the usual step between these times. Several decisions at one time are only rows."""
    if not labels.is_unique:
        return "row"
    dates = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
    if not isinstance(dates, pd.DatetimeIndex) or len(dates) < 2:
        return "period"
    hours = dates.sort_values().to_series().diff().median() / pd.Timedelta(hours=1)
    return next((name for name, (low, high) in _PERIODS.items() if low <= hours <= high), "period")


def _are_times(labels: pd.Index, period: str) -> bool:
    return period != "row" or isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex)


def dates_of(labels: pd.Index) -> str:
    """The first and the last, by the local clock."""
    labels = labels.tz_localize(None) if isinstance(labels, pd.DatetimeIndex) else labels
    return f"{label_text(labels.min())} to {label_text(labels.max())}"


def _fitted(data: History, trains: list[Integers]) -> str:
    if not data.is_ordered:
        rows = counted(round(np.mean([len(train) for train in trains])), "row")
        return rows if len(trains) == 1 else f"about {rows} in each of {len(trains):,} fits"
    first, last = (dates_of(data.labels[train]) for train in (trains[0], trains[-1]))
    return first if len(trains) == 1 else f"{first} in the first fit, and {last} in the last"


def sizes(layout: Layout) -> dict[str, int]:
    return {block.name: block.size for block in layout.blocks if not block.auxiliary}


def described(policy: Any) -> str:
    """A sentence on a forecaster, a `Prescriber`, or a rule of the user's own."""
    if isinstance(policy, Prescriber):
        aim = "" if policy.risk is None else f" It weighs outcomes by {policy.risk!r}."
        return f"{described(or_default(policy.forecaster))}{aim}"
    if isinstance(policy, Recorded):
        return policy.describe()
    if hasattr(policy, "distribution"):
        describe = getattr(type(policy), "describe", None)  # an argument may have the same name
        return str(describe(policy)) if callable(describe) else own_words(policy, "forecaster")
    return own_words(policy, "rule")


def descriptions(policies: Mapping[Any, Any]) -> dict[str, str]:
    return {str(name): described(policy) for name, policy in policies.items()}
