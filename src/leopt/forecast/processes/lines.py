"""Each error makes the outcome a line in the memory. These are kept inside the outcome's range.

Clipping would not be convex. So a line that would leave the range, at some memory that can be reached, is
turned about its value at the expected memory until it stays inside. The other lines are turned the other way,
which keeps the mean slope. With a range from 0 up, errors so become multiplicative where they must.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.forecast.processes.base import Entries
from leopt.forecast.processes.steps import Step

_FAR = 1e100  # stands for infinity, which would give NaN
_MOST_TURNED = 2.0  # times its own slope that a line may take, to make up for others; a round figure
# Round figures: the room that real outcomes get, in widths of the reach, and the reach that a solver can
# still use, in widths of the usual range.
_ROOM = 100
_MOST_REACH = 100
_MARGIN = 1 - 1e-9  # keeps rounding from taking an outcome past its limit


class Lines(NamedTuple):
    """Of one period: an outcome is `intercept + multiplier * (slopes @ memory)`, with a row of both."""

    intercepts: Floats
    multipliers: Floats


class Reach:
    """The memory that the periods so far can lead to, and its mean.

    It lies in a box, which is tight where slopes are positive. Where they are not, the box would grow without
    end, but the entry then reads only its own memory, which also lies in `middle + generators @ [-1, 1]`.
    `usual` is a box that counts as reachable too, since real outcomes may be any like the history's.
    """

    def __init__(self, start: Floats, usual: tuple[Floats, Floats], entries: Entries) -> None:
        self.mean = start
        self._usual = usual
        self._entries = entries
        self._low = start
        self._high = start
        self._middle = start
        self._generators = np.zeros((len(start), 0))
        self._ever = np.minimum(start, usual[0]), np.maximum(start, usual[1])

    @property
    def limits(self) -> tuple[Floats, Floats]:
        """Far around all that has been reachable, or else infinite.

        Where profit grows with the outcome, finite limits give SDDP its first bound at little cost.
        """
        low, high = self._ever
        margin = _ROOM * (high - low)
        is_near = high - low < _MOST_REACH * (self._usual[1] - self._usual[0])
        return np.where(is_near, low - margin, -np.inf), np.where(is_near, high + margin, np.inf)

    def lines(self, step: Step, values: Floats, errors: Floats) -> Lines:
        """The lines through these outcomes at the mean memory. It then moves on to the next period."""
        down, up = self._swing(step)
        wanted = np.maximum(1 + errors * step.share, 0) * np.ones_like(values)
        wanted /= np.maximum(wanted.mean(axis=0), 1e-300) if step.share.any() else 1.0
        with np.errstate(divide="ignore", invalid="ignore"):
            below = np.where(down < 0, (self._entries.lower - values) / down, np.inf)
            above = np.where(up > 0, (self._entries.upper - values) / up, np.inf)
        multipliers = _turned(wanted, np.minimum(below, above) * _MARGIN)
        intercepts = values - multipliers * (step.slopes @ self.mean)
        # What the margin leaves of a line through 0 would only spoil the solver's scaling.
        is_residue = (np.abs(intercepts) <= 2 * (1 - _MARGIN) * np.abs(values)) & (step.slopes >= 0).all(
            axis=1
        )
        lines = Lines(np.where(is_residue, 0.0, intercepts), multipliers)
        self._advance(step, values, multipliers, np.array([down, up])[:, None])
        return lines

    def _swing(self, step: Step) -> tuple[Floats, Floats]:
        """The least and the most that the memory can add to the forecast at its mean."""
        slopes = step.slopes
        rising = np.maximum(slopes, 0)
        falling = np.minimum(slopes, 0)
        low = np.minimum(self._low, self._usual[0]) - self.mean
        high = np.maximum(self._high, self._usual[1]) - self.mean
        down = rising @ low + falling @ high
        up = rising @ high + falling @ low
        is_foreign = np.arange(len(slopes))[:, None] != step.recall.source
        is_tighter = falling.any(axis=1) & ~(is_foreign & (slopes != 0)).any(axis=1)
        middle = slopes @ (self._middle - self.mean)
        radius = np.abs(slopes @ self._generators).sum(axis=1)
        return np.where(is_tighter, middle - radius, down), np.where(is_tighter, middle + radius, up)

    def _advance(self, step: Step, values: Floats, multipliers: Floats, swings: Floats) -> None:
        recall = step.recall
        ends = (values + multipliers * swings).clip(-_FAR, _FAR)
        self._low = recall.after(self._low, ends.min(axis=(0, 1)))
        self._high = recall.after(self._high, ends.max(axis=(0, 1)))
        self._ever = np.minimum(self._ever[0], self._low), np.maximum(self._ever[1], self._high)
        # An outcome is the swing plus a rest, and each entry's rest is a new generator.
        rests = ends - swings
        least = rests.min(axis=(0, 1))
        most = rests.max(axis=(0, 1))
        middle = step.slopes @ (self._middle - self.mean) + (least + most) / 2
        carried = recall.after(self._generators.T, (step.slopes @ self._generators).T)
        fresh = recall.after(np.zeros_like(self.mean), (most - least) / 2)
        self._generators = np.vstack([carried, fresh]).T.clip(-_FAR, _FAR)
        self._middle = recall.after(self._middle, middle.clip(-_FAR, _FAR))
        self.mean = recall.after(self.mean, values.mean(axis=0))


def usual_range(past: Floats, lower: Floats | float, upper: Floats | float) -> tuple[Floats, Floats]:
    """Twice as wide as that of these rows, but no further past the limits than they went."""
    low = np.nanmin(past, axis=0)
    high = np.nanmax(past, axis=0)
    margin = (high - low) / 2
    return np.minimum(low, np.maximum(low - margin, lower)), np.maximum(
        high, np.minimum(high + margin, upper)
    )


def _turned(wanted: Floats, most: Floats) -> Floats:
    """At most `most`, and otherwise in proportion to `wanted`, with its mean as far as that can be."""
    factor = np.ones(wanted.shape[1])
    for _ in range(10):
        is_free = factor * wanted < most
        held = np.where(is_free, 0.0, most).sum(axis=0)
        free = np.where(is_free, wanted, 0.0).sum(axis=0)
        needed = np.divide(wanted.sum(axis=0) - held, free, out=factor.copy(), where=free > 0)
        factor = needed.clip(factor, _MOST_TURNED)
    return np.asarray(np.minimum(factor * wanted, most))
