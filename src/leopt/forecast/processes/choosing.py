"""Chooses each entry's equation, with as little memory as its history justifies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from leopt.core import Booleans, Floats
from leopt.forecast.processes.equation import Equation, Form, Inputs, Spread, likely_shifts
from leopt.forecast.processes.lines import usual_range
from leopt.forecast.processes.series import LAST, Series, Trace

# Each number of memory is a dimension of the state. Besides passing BIC, it must take this share off the
# errors' variance. Round figures, chosen by judgement.
FIRST_GAIN = 0.02
FURTHER_GAIN = 0.05
LEVEL = 4.0  # the further price of a level, whose weight is chosen too
ROWS_FOR_MEMORY = 10
_LEVELS = [Trace(weight=weight) for weight in (0.6, 0.35, 0.2, 0.1, 0.04)]
_MEMORIES = [
    (),
    (LAST,),
    *((level,) for level in _LEVELS),
    (LAST, Trace(lag=2)),
    *((LAST, level) for level in _LEVELS[2:]),
]
# A slower level would move by less than the width of a chain's state.
_CHAIN_MEMORIES = _MEMORIES[:5]
_GENEROUS = (LAST, _LEVELS[3])
_LEAST_SLOPE = 0.97  # the share of its persistence that a chain keeps
_WORST_CASE = 200  # periods over which the worst errors are added up


class Limits(NamedTuple):
    """Of one entry."""

    lower: float
    upper: float
    is_discrete: bool


@dataclass(frozen=True, eq=False)
class Choice:
    """An entry's best equation so far, and the periods and sizes of errors that it was fitted with."""

    equation: Equation
    series: Series
    limits: Limits
    rows: Booleans
    sizes: Floats

    def refitted(self, form: Form, inputs: Inputs) -> Choice:
        equation = Equation.fitted(form, inputs, self.rows, self.equation.spread, self.sizes)
        choice = replace(self, equation=equation)
        if not choice.is_safe and equation.uses("seasonal slope"):
            return self.refitted(replace(form, has_seasonal_slope=False), inputs)
        return choice

    @property
    def score(self) -> float:
        count = int(self.rows.sum())
        own = self.equation.form.own
        prices = [memory_price(count, gain) for gain in (FIRST_GAIN, FURTHER_GAIN)]
        return self.equation.score + sum(prices[: len(own)]) + LEVEL * sum(not trace.lag for trace in own)

    @property
    def is_safe(self) -> bool:
        """Whether its outcomes keep to their range without losing their slopes.

        A negative slope would turn a high outcome into one below the range, unless errors are additive and
        even the worst run of them stays inside.
        """
        equation = self.equation
        form = equation.form
        lower, upper, is_discrete = self.limits
        slopes = equation.slopes(self.series)
        if is_discrete or np.isinf([lower, upper]).all() or (slopes >= 0).all():
            return True
        is_plain = all(trace.lag for trace in form.own) and len(equation.slots) == len(form.own)
        if equation.spread.share or equation.uses("seasonal slope") or not is_plain:
            return False
        response = lfilter([1], np.r_[1, -slopes[0, : len(form.own)]], np.eye(1, _WORST_CASE)[0])
        reach = np.abs(response).sum() * np.nanmax(np.abs(equation.errors * self.sizes))
        series = self.series
        latest = series.usual + np.nanmean((series.scaled - series.usual)[-_WORST_CASE:])
        return bool(
            (series.profile * (latest - reach) >= lower).all()
            and (series.profile * (latest + reach) <= upper).all()
        )

    @property
    def is_cramped(self) -> bool:
        """Whether lines that stay between both its limits would lose a fair part of their slope."""
        lower, upper, _ = self.limits
        persistence = self.equation.coefficients["memory"].sum()
        if np.isinf(upper - lower) or persistence <= 0:
            return False
        mean = np.nanmean(self.series.outcomes)
        errors = self.equation.errors * self.sizes * self.series.profile
        outcomes = np.clip(mean + errors[~np.isnan(errors)], lower, upper)
        low, high = usual_range(self.series.outcomes, lower, upper)
        most = np.minimum((outcomes - lower) / (mean - low), (upper - outcomes) / (high - mean))
        return bool(most.mean() < _LEAST_SLOPE * persistence)

    def resized(self) -> Choice:
        """With the size of the errors learned from this equation's."""
        forecast = self.equation.forecast
        spread = Spread.of(self.series, forecast, self.rows, may_multiply=self.limits.lower >= 0)
        sizes = spread.sizes(self.series, forecast)
        return replace(self, equation=self.equation.with_spread(spread, self.sizes, sizes), sizes=sizes)


def memory_price(rows: int, gain: float) -> float:
    return max(float(np.log(rows)), gain * rows)


def own_choice(entry: int, candidates: list[Series], inputs: Inputs, limits: Limits) -> Choice:
    """The best equation that reads no other entry. The `candidates` are its outcomes in different shapes."""
    found = []
    for series in candidates:
        own = inputs._replace(series={entry: series})
        rows = _rows(series)
        memories = _CHAIN_MEMORIES if limits.is_discrete else _MEMORIES
        if rows.sum() < ROWS_FOR_MEMORY or np.ptp(series.scaled[rows]) == 0:
            memories = _MEMORIES[:1]
        shifts = likely_shifts(series.scaled - series.usual)
        form = Form(entry, len(rows), shifts, _GENEROUS if len(memories) > 1 else ())
        flat = Spread.of(series, series.scaled, rows, may_multiply=False)
        ones = np.ones(len(rows))
        # A generous equation shows the size of the errors, by which all are then weighed alike.
        pilot = Choice(Equation.fitted(form, own, rows, flat, ones), series, limits, rows, ones).resized()
        if form.own:
            form = _confirmed(pilot, own)
        found += [pilot.refitted(replace(form, own=memory), own) for memory in memories]
    return min((choice for choice in found if choice.is_safe), key=lambda choice: choice.score)


def _confirmed(pilot: Choice, inputs: Inputs) -> Form:
    """Without a memory, a wandering level would pass for a shift, a trend or a slow covariate's effect.

    So those must show beside one. A level can follow a true trend, which need only show beside a lag.
    """
    generous = pilot.refitted(pilot.equation.form, inputs).equation
    form = replace(
        generous.form,
        shifts=tuple(compress(generous.form.shifts, generous.coefficients["shifts"])),
        barred=tuple(np.flatnonzero(~generous.is_read).tolist()),
        has_seasonal_slope=True,
    )
    return replace(form, has_trend=pilot.refitted(replace(form, own=(LAST,)), inputs).equation.uses("trend"))


def _rows(series: Series) -> Booleans:
    """The observed periods that follow an observed or closed one, unless those are few."""
    rows = series.is_seen & np.r_[False, (series.is_seen | ~series.is_open)[:-1]]
    return rows if rows.sum() >= max(series.is_seen.sum() / 3, ROWS_FOR_MEMORY) else series.is_seen


def with_others(choice: Choice, choices: list[Choice], inputs: Inputs) -> Choice:
    """With the last outcomes of other entries, where they earn their price."""
    form = choice.equation.form
    others = tuple(
        entry
        for entry, other in enumerate(choices)
        if entry != form.entry and _may_read(choice.limits, other)
    )
    count = int(choice.rows.sum())
    if not others or count < ROWS_FOR_MEMORY:
        return choice
    price = memory_price(count, FURTHER_GAIN) + 2 * np.log(len(others))
    found = [choice]
    for own in dict.fromkeys([form.own, ()]):
        other = choice.refitted(replace(form, own=own, others=others, others_price=price), inputs)
        read = tuple(entry for entry, _ in other.equation.slots if entry != form.entry)
        if read and other.is_safe:
            found.append(choice.refitted(replace(other.equation.form, others=read), inputs))
    return min((one for one in found if one.is_safe), key=lambda one: one.score)


def _may_read(reader: Limits, other: Choice) -> bool:
    if reader.is_discrete or other.limits.is_discrete:  # a chain keeps one number for each of its entries
        is_lag = all(trace.lag for trace in other.equation.form.own)
        return reader.is_discrete and other.limits.is_discrete and is_lag
    # An outcome keeps to its range only if those that it reads are bounded likewise.
    return bool(np.isinf(reader.upper) and (np.isinf(reader.lower) or other.limits.lower >= 0))
