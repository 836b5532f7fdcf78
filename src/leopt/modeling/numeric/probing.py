"""Finds a sparse affine map from its values, by group testing.

One step in all entries shows which outputs move at all. Each round then splits the groups of entries that
move an output into four, and steps at once in all groups that share no output. So 1,000 entries with an
output each take 21 evaluations. An output that adds up all entries with one weight is settled in the first
round. Only one that gives each entry its own weight needs an evaluation for each.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Booleans, Floats, Integers, maxima, sums

_SPLIT = 4  # a round takes this many evaluations, and 3 or 4 makes the total least
_ROUNDING = 8 * np.finfo(float).eps  # of one output, relative to its size
_TOLERANCE = 1e-10  # of an output, relative to its terms: a long sum rounds far more than one number
_COARSEST = 2e-6  # rounding that is put up with, relative to an output's change: a few operations in float32
_FAINT = 1e-12  # rounding that one evaluation may not show, relative to an output or to data that cancel
_SHARES = 0.37, 0.11, 0.83, 0.59, 0.23, 0.71  # of a step, but not half, where an odd function meets its line
_MARGIN = 8  # since the largest of so few errors may be well short of the worst
_FEW_ENTRIES = 16  # with more of them in one output, a search may be quicker than a step in each

Function = Callable[[Floats], Floats]


def difference(one: Floats, other: Floats) -> Floats:
    """Zero between equal infinities, and where either is NaN, which says nothing."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(one - other, nan=0.0, posinf=np.inf, neginf=-np.inf)


def _size(values: Floats) -> Floats:
    return np.where(np.isfinite(values), abs(values), 0.0)


class Slopes(NamedTuple):
    """The change of `output` for each unit of `entry`, and how far rounding may have moved it."""

    output: Integers
    entry: Integers
    value: Floats
    error: Floats

    @staticmethod
    def none() -> "Slopes":
        return Slopes(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))

    def where(self, kept: Booleans) -> "Slopes":
        return Slopes._make(part[kept] for part in self)

    def joined(self, other: "Slopes") -> "Slopes":
        return Slopes._make(map(np.concatenate, zip(self, other, strict=True)))


class Fit(NamedTuple):
    """An affine map, as its values at one point and its slopes."""

    point: Floats
    values: Floats
    slopes: Slopes
    noise: Floats = np.zeros(0)
    """Of the first outputs: rounding near `point` that their size does not show, as in (x + 1e9) - 1e9."""

    def noise_of(self, count: int) -> Floats:
        return np.pad(self.noise, (0, count - len(self.noise)))

    def at(self, point: Floats) -> Floats:
        output, entry, value, _ = self.slopes
        return self.values + sums(output, value * (point - self.point)[entry], len(self.values))

    def misses(self, point: Floats, values: Floats) -> Booleans:
        """The outputs whose true `values` at this point are further from the map than rounding explains."""
        output, entry, value, error = self.slopes
        reach = (abs(point) + abs(self.point))[entry]
        allowed = sums(output, (_TOLERANCE * abs(value) + error) * reach, len(values))
        allowed += _TOLERANCE * _size(self.values)
        allowed += _ROUNDING * abs(np.append(point, self.point)).max(initial=0)
        growth = abs(point / self.point).max(initial=1)  # rounding may grow with the data
        allowed += (self.noise_of(len(values)) + _FAINT * _size(self.values)) * growth
        return abs(difference(values, self.at(point))) > allowed

    def affine(self) -> Affine:
        output, entry, value, error = self.slopes
        count = len(self.values)
        terms = value * self.point[entry]
        doubt = _ROUNDING * (_size(self.values) + sums(output, abs(terms), count)) + self.noise_of(count)
        doubt += sums(
            output, np.where(value == _snapped(value, error), 0, error * abs(self.point[entry])), count
        )
        base = self.values - sums(output, terms, count)
        base[output] = _snapped(base[output], doubt[output])
        return Affine(base, output, entry, value)


def _snapped(values: Floats, errors: Floats) -> Floats:
    """Each value as a short decimal, if one is within its error. The user's own numbers mostly are."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(np.floor(-np.log10(errors)) - 2, 0, 22)
        rounded = np.round(values * scale) / scale
        return np.where(abs(rounded - values) <= errors, rounded, values) + 0.0


def _colours(output: Integers, group: Integers) -> Integers:
    """For each pair, a number that its group shares only with groups that have none of its outputs."""
    if np.bincount(output).max(initial=0) <= 1:
        return np.zeros(len(group), np.int64)
    order = group.argsort(kind="stable")
    taken = [0] * (output.max() + 1)  # a bit for each colour that an output has
    colours = np.zeros(len(group), np.int64)
    for pairs in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        outputs = output[pairs].tolist()
        forbidden = 0
        for one in outputs:
            forbidden |= taken[one]
        free = ~forbidden & (forbidden + 1)
        for one in outputs:
            taken[one] |= free
        colours[pairs] = free.bit_length() - 1
    return colours


def line_noise(function: Function, start: Fit, step: Floats, stepped: Floats) -> tuple[Floats, Booleans]:
    """How far rounding moves each output off the straight line to `stepped`, and which go further than that.

    It takes one evaluation, and a few more if that shows rounding.
    """
    rise = np.nan_to_num(difference(stepped, start.values), posinf=0.0, neginf=0.0)
    size = _size(start.values) + abs(rise)
    most = _TOLERANCE * size + _COARSEST * abs(rise) + _FAINT * abs(start.point).max()
    off = np.zeros(len(rise))
    for share in _SHARES:
        between = function(start.point + share * step)[: len(rise)]
        off = np.maximum(off, abs(difference(between, start.values + share * rise)))
        is_noisy = off > _ROUNDING * size
        if (off > most).any() or not is_noisy.any():
            break
    return np.where(is_noisy, _MARGIN * off, 0.0), off > most


class Prober:
    """Measures `function` by steps from the point of `start`. No entry of `step` is zero."""

    def __init__(self, function: Function, start: Fit, step: Floats) -> None:
        self._function = function
        self._start = start
        self._point = point = start.point
        self._values = start.values
        self._step = (point + step) - point  # as it is taken

    def fit(self, stepped: Floats, earlier: Slopes) -> Fit:
        """`stepped` has the values after a step in all entries. `earlier` slopes that hold are kept."""

        def wrong(slopes: Slopes) -> Booleans:
            return self._start._replace(slopes=slopes).misses(self._point + self._step, stepped)

        is_open = wrong(earlier)
        slopes = earlier.where(~is_open[earlier.output])
        is_short = np.bincount(earlier.output, minlength=len(stepped)) <= _FEW_ENTRIES
        again = earlier.where((is_open & is_short)[earlier.output])
        slopes = slopes.joined(self.slopes(again.output, again.entry))
        is_open = wrong(slopes) if len(earlier.output) else difference(stepped, self._values) != 0
        slopes = slopes.where(~is_open[slopes.output]).joined(self._search(np.flatnonzero(is_open)))
        return self._start._replace(slopes=slopes)

    def slopes(self, output: Integers, entry: Integers) -> Slopes:
        """Of these pairs, which must list every entry that each of their outputs depends on."""
        return self._as_slopes(output, entry, self._changes(output, entry, width=1), self._step[entry])

    def _as_slopes(self, output: Integers, entry: Integers, change: Floats, step: Floats) -> Slopes:
        start = self._values[output]
        noise = self._start.noise_of(len(self._values))[output]
        error = (_ROUNDING * (_size(start) + _size(start + change)) + noise) / abs(step)
        slopes = Slopes(output, entry, _snapped(change / step, error), error)
        return slopes.where((slopes.value != 0) & np.isfinite(slopes.value))

    def _changes(self, output: Integers, group: Integers, width: int) -> Floats:
        """How far each output moves on a step in all `width` entries of its group."""
        colours = _colours(output, group)
        group_of_entry = np.arange(len(self._point)) // width
        change = np.zeros(len(output))
        order = colours.argsort(kind="stable")
        for pairs in np.split(order, np.flatnonzero(np.diff(colours[order])) + 1) if len(order) else ():
            moved = self._function(self._point + self._step * np.isin(group_of_entry, group[pairs]))
            change[pairs] = difference(moved[output[pairs]], self._values[output[pairs]])
        return change

    def _search(self, output: Integers) -> Slopes:
        entries = len(self._point)
        width = _SPLIT
        while width < entries:
            width *= _SPLIT
        group = np.zeros(len(output), np.int64)
        found = Slopes.none()
        while True:
            width //= _SPLIT
            output = output.repeat(_SPLIT)
            group = (_SPLIT * group[:, None] + np.arange(_SPLIT)).ravel()
            output, group = output[group * width < entries], group[group * width < entries]
            if width == 1:
                return found.joined(self.slopes(output, group))
            change = self._changes(output, group, width)
            output, group, change = output[change != 0], group[change != 0], change[change != 0]
            even, is_even = self._even_sums(output, group, change, width)
            found = found.joined(even)
            output, group = output[~is_even], group[~is_even]

    def _even_sums(
        self, output: Integers, group: Integers, change: Floats, width: int
    ) -> tuple[Slopes, Booleans]:
        """The outputs that give one weight to all entries of their groups, and which pairs those are.

        The steps are random, so several groups move an output in proportion to them in no other case.
        """
        count = len(self._values)
        steps = np.add.reduceat(self._step, np.arange(0, len(self._step), width))[group]
        total_change, total_step = (sums(output, part, count) for part in (change, steps))
        with np.errstate(all="ignore"):
            spread = abs(change / steps / (total_change / total_step)[output] - 1)
        is_even = (maxima(output, np.nan_to_num(spread, nan=1), count) < _TOLERANCE / 100)[output]
        is_even &= np.bincount(output, minlength=count)[output] > 1
        entry = (width * group[is_even, None] + np.arange(width)).ravel()
        own = output[is_even].repeat(width)[entry < len(self._step)]
        entry = entry[entry < len(self._step)]
        return self._as_slopes(own, entry, total_change[own], total_step[own]), is_even
