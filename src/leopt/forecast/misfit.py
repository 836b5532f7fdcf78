"""Signs in a forecaster's own errors that it does not fit the history: drift, and a changing spread.

Every test is on the sums over a few runs of consecutive rows, with an allowance for the correlation between
neighbouring runs. So dependence in time or between series, and long tails, raise no false alarm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr

from leopt.core import Booleans, Floats, Integers
from leopt.data.features import is_numeric
from leopt.data.history import History

# Set by simulation, so that data which fit get a note in under 2% of histories (tests/learn/test_misfit.py).
RUNS = 24
LEVEL = 0.001  # of each family of tests
ENOUGH_ROWS = 200  # for that level
MAX_CORRELATION = 0.9  # between neighbouring runs
CLIP = 4.0  # mean absolute errors, beyond which an error counts for no more
# Round figures, chosen by judgement.
MIN_SHIFT = 0.5  # mean absolute errors
MIN_RATIO = 1.75  # between two spreads
MIN_MISS = 1.25  # between the latest spread and that of the scenarios
MIN_SIGNAL = 0.5  # of the errors' spread: a forecast that varies less is mostly the noise of its fit
MIN_ROWS = 2 * RUNS
MIN_GROUP = 24  # decisions: a fit bends toward fewer, which changes their errors
MAX_CELLS = 12_000  # that are tested, which bounds the time
MAX_ENTRIES = 24
MAX_FEATURES = 30
MAX_LEVELS = 12  # of a feature whose values are compared one by one

# What drift may look like, by run: a trend, or a step that the latest runs have taken.
_LATEST = np.array([3, 12, 6, 2])  # the runs whose errors each shape reports
_SHAPES = np.array([np.arange(RUNS), *(np.arange(RUNS) >= RUNS - runs for runs in _LATEST[1:])], float)
_SHAPES -= _SHAPES.mean(axis=1, keepdims=True)


def spread_out(count: int, most: int) -> Integers:
    """At most so many rising positions. They are uneven, so that no season hides between them."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


@dataclass(frozen=True, kw_only=True)
class PastErrors:
    """A sample of a forecaster's errors, `(n, k)`, in the order of the history's decisions."""

    errors: Floats
    """Outcome less forecast, and NaN where it is unobserved."""
    outcomes: Floats
    sizes: Floats
    """The spread that the forecaster expected of each error, in any unit."""
    weights: Floats
    names: Sequence[str]
    """Of the columns, unless the history has only one."""
    is_dated: bool
    features: pd.DataFrame | None
    """A row for each decision, or for each cell of a long table, where there is a `remedy`."""
    remedy: str | None
    has_spread: bool
    """Whether the scenarios are meant to have the size of these errors."""

    @classmethod
    def of(
        cls,
        history: History,
        errors: Floats,
        rows: Integers | None = None,
        sizes: Floats | None = None,
        remedy: str | None = None,
        has_spread: bool = True,
    ) -> Self:
        """From the errors of some of the history's decisions.

        Args:
            history: As the forecaster was given it.
            errors: A row for each of `rows`, and a column for each entry.
            rows: Rising positions, by default all.
            sizes: Like `errors`: their expected spread, if that varies.
            remedy: What to use if the spread depends on the features. None means that it may.
            has_spread: False if these errors do not show the spread of its scenarios.
        """
        entries = spread_out(errors.shape[1], MAX_ENTRIES)
        taken = spread_out(len(errors), MAX_CELLS // max(len(entries), 4))
        rows = taken if rows is None else rows[taken]
        cells = np.ix_(rows, entries)
        own = np.ix_(taken, entries)
        weights = np.ones(len(history)) if history.weights is None else history.weights
        features = None
        if remedy:
            table = history.features
            series = entries % history.width if history.is_long else 0
            columns = np.flatnonzero([name not in history.key_names for name in table.columns])
            features = table.iloc[(rows[:, None] * history.width + series).ravel(), columns[:MAX_FEATURES]]
        return cls(
            errors=np.where(history.seen_outcomes[cells], errors[own], np.nan),
            outcomes=history.outcomes[cells],
            sizes=np.ones((len(rows), len(entries))) if sizes is None else sizes[own],
            weights=weights.reshape(len(history), -1)[rows].mean(axis=1),
            names=[history.entry_names[entry] for entry in entries] if errors.shape[1] > 1 else (),
            is_dated=history.is_ordered and history.labels.is_monotonic_increasing,
            features=features,
            remedy=remedy,
            has_spread=has_spread,
        )

    def followed_by(self, later: Self) -> Self:
        parts = ("errors", "outcomes", "sizes", "weights")
        joined: dict[str, Any] = {name: np.r_[getattr(self, name), getattr(later, name)] for name in parts}
        if self.features is not None:
            joined["features"] = pd.concat([self.features, later.features], ignore_index=True)
        return replace(self, **joined)

    @cached_property
    def notes(self) -> list[str]:
        """At most one on a change over time, and one on the spread at different features."""
        if len(self.errors) < MIN_ROWS:
            return []
        standard = _standardized(self.errors / self.sizes)
        notes: list[str] = []
        if self.is_dated:
            notes += self._drift(standard)
        if self.is_dated and self.has_spread and not notes:
            notes += self._new_spread(standard)
        if self.features is not None:
            notes += self._uneven_spread(np.abs(standard), self.features)
        return notes

    @property
    def _level(self) -> float:
        """A short history has short runs, whose sums are far from normal and independent."""
        return LEVEL * min(1, len(self.errors) / ENOUGH_ROWS) ** 4

    def _drift(self, standard: Floats) -> Iterator[str]:
        for entries, start in _changes(standard, self._level):
            errors = self.errors[:, entries]
            shifts = _mean(errors[start:]) - _mean(errors, self.weights)
            size = _mean(standard[start:, entries]) - _mean(standard[:, entries], self.weights)
            if abs(size.mean()) < MIN_SHIFT:
                continue
            forecast = _mean((self.outcomes[:, entries] - errors)[start:]).sum()
            amount = f"{abs(shifts.mean()):.3g}"
            if forecast > abs(shifts.sum()) / 10 and self.outcomes[:, entries].min() >= 0:
                amount = f"{abs(shifts.sum()) / forecast:.0%}"
            side, verdict = ("above", "low") if shifts.sum() > 0 else ("below", "high")
            yield (
                f"The outcomes{self._of_entry(entries)} drift: in {self._latest(start)} they were {amount} "
                f"{side} this forecast on average, so it is probably too {verdict} now. "
                "AutoForecast follows the recent level and trend."
            )
            return

    def _new_spread(self, standard: Floats) -> Iterator[str]:
        distances = np.abs(standard)
        for entries, start in _changes(np.sqrt(distances), self._level):
            own = distances[:, entries]
            ratio = _mean(own[start:]).sum() / max(_mean(own[: len(own) // 4]).sum(), 1e-9)
            used = _mean(own[start:]).sum() / _mean(own, self.weights).sum()
            if _is_large(ratio) and _is_large(used, MIN_MISS):
                yield (
                    f"The spread{self._of_entry(entries)} changes over time: in {self._latest(start)} "
                    f"the errors were {_times(ratio)} as large as in the first quarter, but the "
                    "scenarios mix both. AutoForecast follows the recent spread."
                )
                return

    def _uneven_spread(self, distances: Floats, features: pd.DataFrame) -> list[str]:
        """Whether the size of the errors goes with the forecast's level, or with a feature."""
        seen = ~np.isnan(distances)
        groups = list(self._groups(features))
        if not groups or not seen.any():
            return []
        members = np.array([np.broadcast_to(cells, seen.shape) & seen for _, cells in groups])
        p = _p_of_groups(members, np.sqrt(distances))
        inside = np.einsum("gnk,nk->g", members, np.nan_to_num(distances))
        count = members.sum(axis=(1, 2))
        outside = (np.nansum(distances) - inside) / np.maximum(seen.sum() - count, 1)
        ratios = inside / np.maximum(count, 1) / np.maximum(outside, 1e-9)
        is_common = members.any(axis=2).sum(axis=1) >= MIN_GROUP
        found = np.flatnonzero((p * len(groups) < self._level) & _is_large(ratios) & is_common)
        if not len(found):
            return []
        best = found[p[found].argmin()]
        return [
            f"The spread is not constant: the errors are {_times(ratios[best])} as large where "
            f"{groups[best][0]} as elsewhere, but every row's scenarios have the same. Use {self.remedy}."
        ]

    def _groups(self, features: pd.DataFrame) -> Iterator[tuple[str, Booleans]]:
        """Descriptions of some cells, and their masks."""
        forecasts = self.outcomes - self.errors
        forecasts = forecasts - _mean(forecasts)
        varies = _mean(np.abs(forecasts)) > MIN_SIGNAL * _mean(np.abs(self.errors))
        if varies.mean() >= 0.5:
            yield from _ends("the forecast", np.nan_to_num(forecasts) * varies)
        shape = (len(self.errors), -1)
        for name, column in features.items():
            is_number = is_numeric(column.dtype)
            values = column.to_numpy(np.float64, na_value=np.nan) if is_number else column.array
            try:
                codes, levels = pd.factorize(values)
            except TypeError:  # cells such as lists
                continue
            if is_number and len(levels) > 2:
                yield from _ends(repr(name), np.nan_to_num(values).reshape(shape))
            elif 1 < len(levels) <= MAX_LEVELS:
                for code in np.argsort(np.bincount(codes[codes >= 0]))[: 1 if len(levels) == 2 else None]:
                    level = f"{levels[code]:g}" if is_number else repr(levels[code])
                    yield f"{name!r} is {level}", (codes == code).reshape(shape)

    def _of_entry(self, entries: slice) -> str:
        return f" of {self.names[entries][0]}" if self.names and entries != slice(None) else ""

    def _latest(self, start: int) -> str:
        return f"the last {1 - start / len(self.errors):.0%} of the history"


def _ends(what: str, values: Floats) -> Iterator[tuple[str, Booleans]]:
    """The highest and the lowest quarter of each column, with their ties if that is not all."""
    ranked = np.sort(values, axis=0)
    low = ranked[len(values) // 4]
    high = ranked[-1 - len(values) // 4]
    yield f"{what} is high", np.where(high > low, values >= high, values > high)
    yield f"{what} is low", np.where(high > low, values <= low, values < low)


def _mean(values: Floats, weights: Floats | None = None) -> Floats:
    """Of each column's numbers, and zero where it has none."""
    weights = np.ones(len(values)) if weights is None else weights
    seen = ~np.isnan(values)
    return weights @ np.where(seen, values, 0) / np.maximum(weights @ seen, 1e-300)


def _standardized(errors: Floats) -> Floats:
    centred = errors - _mean(errors)
    unit = _mean(np.abs(centred))
    return np.clip(centred / np.where(unit > 0, unit, np.nan), -CLIP, CLIP)


def _by_run(values: Floats) -> Floats:
    return np.add.reduceat(values, np.arange(RUNS) * len(values) // RUNS, axis=0)


def _changes(values: Floats, level: float) -> Iterator[tuple[slice, int]]:
    """Columns whose mean clearly changes, all together first, and the first of the latest rows."""
    seen = ~np.isnan(values)
    sums = _by_run(np.where(seen, values - _mean(values), 0))
    counts = _by_run(seen.astype(float))
    together = sums.sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
    apart = np.flatnonzero((counts > 0).all(axis=0)) if values.shape[1] > 1 else np.arange(0)
    p = _p_of_shapes(np.column_stack([together, sums[:, apart] / counts[:, apart]]))
    p[:, 1:] *= 4 * len(apart)
    for column in np.flatnonzero(p.min(axis=0) < level):
        entries = slice(apart[column - 1], apart[column - 1] + 1) if column else slice(None)
        yield entries, (RUNS - _LATEST[p[:, column].argmin()]) * len(values) // RUNS


def _p_of_shapes(means: Floats) -> Floats:
    """For each shape and each column of `(RUNS, k)` means, the chance of so steep a slope."""
    means = means - means.mean(axis=0)
    lengths = np.square(_SHAPES).sum(axis=1, keepdims=True)
    slopes = _SHAPES @ means / lengths
    rest = means[:, None] - _SHAPES.T[:, :, None] * slopes
    return _p(slopes * np.sqrt(lengths), rest, RUNS - 2)


def _p_of_groups(members: Booleans, values: Floats) -> Floats:
    """For each of the `(g, n, k)` masks, the chance that its values differ so much from their columns'."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - _mean(values), 0)
    shares = members.sum(axis=1) / np.maximum(seen.sum(axis=0), 1)
    scores = _by_run(np.einsum("gnk,nk->ng", members, centred) - centred @ shares.T)
    exposures = _by_run(np.einsum("gnk,gk->ng", members, 1 - 2 * shares) + seen @ shares.T**2)
    total = np.maximum(exposures.sum(axis=0), 1e-9)
    slopes = scores.sum(axis=0) / total
    # A group that lies in few runs leaves them little to show, so independent rows set the least variance.
    least = np.square(centred).sum() / seen.sum() * total / RUNS
    return _p(slopes * total / np.sqrt(RUNS), scores - slopes * exposures, RUNS - 1, least)


def _p(effect: Floats, rest: Floats, freedom: int, least: Floats | float = 0.0) -> Floats:
    """A two-sided t test, whose variance is widened as for an autoregression of the `rest` along the runs."""
    squares = np.maximum(np.square(rest).sum(axis=0), 1e-12)
    correlation = (rest[1:] * rest[:-1]).sum(axis=0) / squares
    bias = (2 + 4 * correlation) / RUNS  # of that estimate, once a trend is removed
    correlation = np.clip(correlation + bias, 0, MAX_CORRELATION)
    variance = np.maximum(squares / freedom * (1 + correlation) / (1 - correlation), least)
    return np.asarray(2 * stdtr(freedom, -np.abs(effect) / np.sqrt(variance)))


def _is_large(ratio: Floats, least: float = MIN_RATIO) -> Booleans:
    return (ratio > least) | (ratio < 1 / least)


def _times(ratio: float) -> str:
    return "over 100 times" if ratio > 100 else f"{ratio:.2g} times" if ratio < 10 else f"{ratio:.0f} times"
