"""How much of a forecast is owed to the season, the weekday and the recent level.

The forecast is made again from the same memory and at the same lead, as if its period fell at other times
of the year. The difference from their mean is the season's effect. Those times then also take each weekday,
and then each time of day. What still parts the result from the history's mean is the recent level.
"""

from dataclasses import replace
from math import prod

import numpy as np

from leopt.core import Floats
from leopt.forecast.auto.model import Model
from leopt.forecast.auto.rows import Rows
from leopt.forecast.auto.smoothing import zeroed
from leopt.forecast.auto.timeline import MONTH, Timeline, Times

# Four weeks apart, which keeps the weekday. The period's own is left out, since it may be a holiday.
OTHER_TIMES_OF_YEAR = MONTH * np.arange(1.0, 13)
MAX_PHASES = 12  # that are tried of one cycle; a round figure, since the work grows with their product
_NAMES = {"week": "weekday", "day": "time of day"}


def time_effects(model: Model, rows: Rows) -> dict[str, Floats]:
    """Each effect `(rows, k)` by name, for coming rows whose covariates are at their usual values."""
    if not model.timeline.is_series:
        return {}
    shifts = [_shifts(model.timeline, rows.times.take(slice(row, row + 1))) for row in range(len(rows))]
    centre = model.centres(rows, np.arange(len(rows)), rows)
    effects = {}
    before = centre
    for name in shifts[0]:
        each = np.repeat(np.arange(len(rows)), [len(own[name]) for own in shifts])
        shift = np.concatenate([own[name] for own in shifts])
        moved = rows.take(each)
        moved = replace(moved, times=Times(moved.times.elapsed + shift, moved.times.clock + shift))
        totals = np.add.reduceat(model.centres(rows, each, moved), np.searchsorted(each, range(len(rows))))
        after = totals / np.bincount(each)[:, None]
        effects[name] = before - after
        before = after
    # The history's mean had the covariates' means, so it is first moved to their usual values.
    means = zeroed(_mean(model.rows.covariates)).astype(rows.covariates.dtype)
    means = np.broadcast_to(means, rows.covariates.shape)
    at_means = model.centres(rows, np.arange(len(rows)), replace(rows, covariates=means))
    reference = _mean(np.where(model.closed, 0.0, model.rows.outcomes)) + centre - at_means
    forecast = np.array([scenarios.mean(axis=0) for scenarios in model.scenarios(rows)])
    level = zeroed(forecast - (centre - before) - reference)
    return {"recent level": level, **dict(reversed(effects.items()))}


def _mean(values: np.ndarray) -> Floats:
    """Down the rows, without the NaNs. In double precision, since trees would notice a constant's drift."""
    count = (~np.isnan(values)).sum(axis=0)
    return np.asarray(zeroed(values).sum(axis=0, dtype=float) / np.where(count, count, np.nan))


def _shifts(timeline: Timeline, time: Times) -> dict[str, Floats]:
    """For each effect in turn, the shifts of one time that average out it and those before it."""

    def ahead(count: int) -> Floats:
        return np.asarray(timeline.after(time, count).clock - time.clock)

    cycles = {}
    for cycle in reversed(timeline.cycles):
        stride = timeline.periods_a_day if cycle.name == "week" else 1
        phases = np.r_[0, ahead(cycle.length)][: cycle.length : stride]
        count = min(len(phases), MAX_PHASES)
        cycles[_NAMES.get(cycle.name, "season")] = phases[np.arange(count) * len(phases) // count]
    total = np.zeros(prod(map(len, cycles.values())))
    shifts = {}
    if timeline.has_year:
        year = OTHER_TIMES_OF_YEAR
        if timeline.months:
            year = np.r_[0, ahead(timeline.months.length - 1)]
        total = np.resize(year, -(-len(year) // len(total)) * len(total))
        shifts["season"] = total
    repeats = 1
    for name, phases in cycles.items():
        total = total + np.resize(phases.repeat(repeats), len(total))
        repeats *= len(phases)
        shifts[name] = total
    return shifts
