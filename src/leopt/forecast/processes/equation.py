"""One entry's regression on the calendar, a trend, shifts of level, covariates and the memory.

The seasons' profile is divided out first. The error's size is `spread * (base + share * forecast)`: additive
with a share of 0, and multiplicative with a share of 1.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.forecast.processes.series import LAST, Series, Trace
from leopt.forecast.processes.stepwise import Columns, chosen, least_squares, regression

# Round figures, chosen by judgement and checked on generated series.
# Prices in units of log n. Under persistent errors, a trend or a shift seems likelier than it is.
TREND = 2.0
SHIFT = 3.0
SHORT = 200  # periods, below which those two prices fall no further
BEND = 1.5
SHORTEST_LEVEL = 4  # periods, and at least this share of the history
SHORTEST_SHARE = 0.02
MOST_SHIFTS = 4
TREND_REACH = 0.5  # lengths of the history beyond which a trend levels off
LEAST_SPREAD = 0.2  # of a season, as a share of the mean one
LEAST_FORECAST = 0.1  # of the mean, where a forecast sets the size of its error
SHARES = {0.0: 0.0, 1.0: 3.0, 0.5: 3.0}  # of the forecast in the size of an error, each with its price
_MOST_LEVERAGE = 0.9

Slot = tuple[int, Trace]
"""A number of memory: the entry that it remembers, and how."""


class Inputs(NamedTuple):
    """What an entry's equation reads, over consecutive periods from the first of the fit."""

    series: Mapping[int, Series]
    """By entry: its own, and any that it remembers."""
    covariates: Floats
    """Standardized, and 0 where unknown."""
    bent: Integers
    knots: Floats
    """The effect of each `bent` covariate may change its slope at the knot beside it."""


@dataclass(frozen=True, eq=False)
class Form:
    """The candidate columns of an equation."""

    entry: int
    length: int
    """Of the history that it is fitted to."""
    shifts: tuple[int, ...]
    own: tuple[Trace, ...] = ()
    others: tuple[int, ...] = ()
    """The entries whose last outcome it may read, each at `others_price`."""
    others_price: float = 0.0
    has_trend: bool = True
    barred: tuple[int, ...] = ()
    """The covariates that it may not read."""
    has_seasonal_slope: bool = True

    @property
    def slots(self) -> list[Slot]:
        return [*((self.entry, trace) for trace in self.own), *((other, LAST) for other in self.others)]

    def parts(self, inputs: Inputs) -> dict[str, Columns]:
        """Those of the memory come last."""
        series = inputs.series[self.entry]
        calendar = series.calendar
        period = np.arange(len(series.outcomes))[:, None]
        age: Floats = np.minimum(period / self.length, 1 + TREND_REACH)
        price = np.log(self.length)
        lasting = np.log(max(self.length, SHORT))
        shifts = np.array(self.shifts, np.int64)
        is_barred = np.isin(np.arange(inputs.covariates.shape[1]), self.barred)
        covariates = np.where(is_barred, 0.0, inputs.covariates)
        bends = np.maximum(covariates[:, inputs.bent] - inputs.knots, 0) * ~is_barred[inputs.bent]
        # With these, a covariate's effect can pass with its period, or linger in the memory.
        earlier = [trace.of(covariates, series.is_open) for trace in self.own if covariates.size]
        memory = np.column_stack([period[:, :0], *(inputs.series[i].column(one) for i, one in self.slots)])
        waves = calendar.waves if self.has_seasonal_slope and LAST in self.own else calendar.waves[:, :0]
        return {
            "seasons": calendar.columns,
            "trend": Columns.of(age - 0.5, TREND * lasting if self.has_trend else np.inf),
            "shifts": Columns.of((period >= shifts).astype(float), SHIFT * lasting),
            "jumps": Columns.of((period == shifts).astype(float), price if self.own else np.inf),
            "covariates": Columns.of(covariates, price),
            "earlier covariates": Columns.of(np.hstack([covariates[:, :0], *earlier]), price),
            "bends": Columns.of(bends, BEND * price),
            "memory": Columns.of(
                memory, np.r_[[0.0] * len(self.own), [self.others_price] * len(self.others)]
            ),
            "seasonal slope": Columns.of(waves * series.column(LAST)[:, None], price),
        }


class Spread(NamedTuple):
    """The size of the errors."""

    seasons: Floats
    """Coefficients of the calendar's columns."""
    share: float
    mean: float

    def by_season(self, series: Series) -> Floats:
        return np.maximum(series.calendar.columns.values @ self.seasons, LEAST_SPREAD)

    def sizes(self, series: Series, forecast: Floats) -> Floats:
        if not self.share:
            return self.by_season(series)
        relative = np.maximum(forecast / self.mean, LEAST_FORECAST)
        return self.by_season(series) * (1 - self.share + self.share * relative)

    @classmethod
    def of(cls, series: Series, forecast: Floats, rows: Booleans, *, may_multiply: bool) -> Spread:
        """The likeliest. Additive errors are the simplest, so others must earn their price."""
        errors = np.abs(np.where(rows, series.scaled - forecast, 0.0))
        columns = series.calendar.columns
        columns = columns._replace(price=2 * columns.price, fee=2 * columns.fee)  # sizes are skewed
        flat = cls(np.eye(1, len(columns.price))[0], 0.0, float(series.scaled[rows].mean()))
        if not errors.any():
            return flat
        found = []
        for share, price in SHARES.items() if may_multiply and flat.mean > 0 else [(0.0, 0.0)]:
            spread = flat._replace(share=share)
            relative = errors / spread.sizes(series, forecast)
            spread = spread._replace(seasons=regression(columns, relative / relative[rows].mean(), rows))
            sizes = spread.sizes(series, forecast)[rows]
            misfit = rows.sum() * np.log(np.mean((errors[rows] / sizes) ** 2)) + 2 * np.log(sizes).sum()
            found.append((misfit + price, spread))
        return min(found, key=lambda pair: pair[0])[1]


class Terms(NamedTuple):
    """An equation in the outcome's own units, by period: the forecast is `centre + slopes @ memory`."""

    centre: Floats
    slopes: Floats
    """A column for each slot of the form."""
    base: Floats
    share: Floats
    """An error of 1 adds `base + share * forecast` to it."""


@dataclass(frozen=True, eq=False)
class Equation:
    form: Form
    coefficients: dict[str, Floats]
    """For each part of the form."""
    is_read: Booleans
    """For each covariate."""
    spread: Spread
    forecast: Floats
    """Over the history, without the profile."""
    errors: Floats
    """Each as if its period were left out of the fit, and divided by its size. NaN where there is none."""
    score: float
    """Twice the negative log likelihood of the outcomes, plus the prices of the columns."""

    @classmethod
    def fitted(cls, form: Form, inputs: Inputs, rows: Booleans, spread: Spread, sizes: Floats) -> Equation:
        series = inputs.series[form.entry]
        parts = form.parts(inputs)
        columns = Columns.join(list(parts.values()))
        ends = np.cumsum([len(part.price) for part in parts.values()])
        places = dict(zip(parts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        is_in = chosen(columns, series.scaled, rows, 1 / sizes)
        is_in[places["jumps"]] &= is_in[places["shifts"]]  # alone, one would only hide an outlier
        values = columns.values[rows]
        weights = 1 / sizes[rows]
        coefficients = np.zeros(len(is_in))
        coefficients[is_in] = least_squares(values[:, is_in], series.scaled[rows], weights)
        own = places["memory"][: len(form.own)]
        if len(own):
            levels = 1 + int(is_in[places["trend"]].sum() + is_in[places["shifts"]].sum())
            coefficients[own] = _unbiased(coefficients[own], len(weights), levels)
            rest = np.setdiff1d(np.flatnonzero(is_in), own)
            target = series.scaled[rows] - values[:, own] @ coefficients[own]
            coefficients[rest] = least_squares(values[:, rest], target, weights)
        forecast = columns.values @ coefficients
        errors = (series.scaled - forecast)[rows] * weights
        count = len(errors)
        variance = errors @ errors / max(count - is_in.sum(), 1)
        exact = 1e-12 * series.scaled[rows].var() * np.mean(weights**2) + 1e-300
        score = (
            count * np.log(variance + exact) - is_in.sum() + 2 * np.log((sizes * series.profile)[rows]).sum()
        )
        score += columns.cost(is_in) + columns.cost(_padded(series.shape.profile != 0, len(is_in)))
        leverage = (np.linalg.qr(values[:, is_in] * weights[:, None])[0] ** 2).sum(axis=1)
        # The profile was fitted too, and is not in the leverage.
        extra = (np.count_nonzero(series.shape.profile) - 1) / count
        # Nor is the choice of the columns. On generated series, it added about this share to the variance.
        errors *= np.sqrt(1 + 2 * (is_in.sum() + 1) / count)
        left_out = np.full(len(rows), np.nan)
        is_sound = leverage < _MOST_LEVERAGE
        left_out[np.flatnonzero(rows)[is_sound]] = (errors / np.maximum(1 - leverage - extra, 0.1))[is_sound]
        by_part = {name: coefficients[own] for name, own in places.items()}
        is_read = by_part["covariates"] != 0
        is_read[np.flatnonzero(by_part["earlier covariates"]) % max(len(is_read), 1)] = True
        is_read[inputs.bent[by_part["bends"] != 0]] = True
        return cls(
            form=form,
            coefficients=by_part,
            is_read=is_read,
            spread=spread,
            forecast=forecast,
            errors=left_out,
            score=float(score),
        )

    def with_spread(self, spread: Spread, before: Floats, after: Floats) -> Equation:
        """With errors in units of the sizes `after`, where they were in those `before`."""
        return replace(self, spread=spread, errors=self.errors * before / after)

    @property
    def slots(self) -> list[Slot]:
        """Those that it reads."""
        return [slot for slot, own in zip(self.form.slots, self.coefficients["memory"], strict=True) if own]

    def uses(self, *parts: str) -> bool:
        return any(self.coefficients[part].any() for part in parts)

    def slopes(self, series: Series) -> Floats:
        """By period and slot, without the profile."""
        slopes = np.tile(self.coefficients["memory"], (len(series.outcomes), 1))
        if self.uses("seasonal slope"):
            slopes[:, self.form.own.index(LAST)] += (
                series.calendar.waves @ self.coefficients["seasonal slope"]
            )
        return slopes

    def terms(self, inputs: Inputs) -> Terms:
        series = inputs.series[self.form.entry]
        parts = list(self.form.parts(inputs).items())[:-2]
        centre = sum(part.values @ self.coefficients[name] for name, part in parts)
        slopes = self.slopes(series)
        for column, (entry, trace) in enumerate(self.form.slots):
            factor, offset = inputs.series[entry].reading(trace)
            centre = centre - slopes[:, column] * offset
            slopes[:, column] *= factor
        size = self.spread.by_season(series)
        share = self.spread.share
        return Terms(
            centre=centre * series.profile,
            slopes=slopes * series.profile[:, None],
            base=size * (1 - share) * series.profile,
            share=size * (share / self.spread.mean if share else 0.0),
        )


def _unbiased(slopes: Floats, count: int, levels: int) -> Floats:
    """Least squares finds too little persistence, the more so for each level or trend that it fits.

    This is Kendall's correction, up to a persistence of 1, beyond which the outcomes would explode.
    """
    total = slopes.sum()
    wanted = min(total + (2 * total + levels * (1 + total)) / count, 1.0)
    return slopes + (wanted - total) * np.abs(slopes) / max(np.abs(slopes).sum(), 1e-300)


def _padded(mask: Booleans, size: int) -> Booleans:
    return np.r_[mask, np.zeros(size - len(mask), bool)]


def likely_shifts(values: Floats) -> tuple[int, ...]:
    """The periods at which a new level would explain most of these values, by binary segmentation."""
    periods = np.flatnonzero(~np.isnan(values))
    edges = [0, len(periods)]
    shortest = max(SHORTEST_LEVEL, SHORTEST_SHARE * len(periods))
    for _ in range(MOST_SHIFTS):
        parts = np.split(values[periods], edges[1:-1])
        gains = np.concatenate([_split_gains(part, shortest) for part in parts])
        if gains.max() <= 0:
            break
        edges = sorted([*edges, int(gains.argmax())])
    return tuple(periods[edges[1:-1]].tolist())


def _split_gains(values: Floats, shortest: float) -> Floats:
    before = np.arange(len(values))
    after = len(values) - before
    totals = np.r_[0, np.cumsum(values - values.mean())[:-1]]
    is_allowed = np.minimum(before, after) >= shortest
    return np.where(is_allowed, totals**2 * len(values) / np.maximum(before * after, 1), 0.0)


def slot_order(slots: Sequence[Slot]) -> list[Slot]:
    """Distinct, with each kind together: the lags, and then the levels."""
    return sorted(set(slots), key=lambda slot: (slot[1].lag or np.inf, slot[0]))
