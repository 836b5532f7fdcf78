"""Array types, the one conversion of users' numbers into them, and work by groups."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leopt.core.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]

Place = Callable[[tuple[int, ...]], str]


def finite_numbers(data: Any, what: str, place: Place | None = None, *, or_infinite: bool = False) -> Floats:
    """A read-only, row-major float copy of `data`. `place` words a position for the error.

    `or_infinite` is for known data, where infinity may mean "no limit".
    """
    kind = "numbers" if or_infinite else "finite numbers"

    def refuse(position: tuple[int, ...], found: str) -> InputError:
        where = place(position) if place and position else f"position {', '.join(map(str, position))}"
        return InputError(f"{what} must be {kind}, but {where if position else 'the value'} is {found}.")

    if isinstance(data, Mapping):
        raise InputError(f"{what} must be an array or a DataFrame, not a {type(data).__name__}.")
    try:
        given = (
            np.ma.filled(data.astype(np.float64), np.nan) if hasattr(data, "fill_value") else np.asarray(data)
        )
    except ValueError:
        raise InputError(f"{what} must be a rectangular array, but its rows differ in length.") from None
    if given.dtype.kind in "cmM":
        raise InputError(f"{what} must be real numbers, not {given.dtype}.")
    try:
        numbers = np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        for position, item in np.ndenumerate(given):
            try:
                float(item)
            except (TypeError, ValueError):
                raise refuse(position, repr(str(item))) from None
        raise
    is_wrong = np.isnan(numbers) if or_infinite else ~np.isfinite(numbers)
    if is_wrong.any():
        position = tuple(np.argwhere(is_wrong)[0].tolist())
        raise refuse(position, "missing (NaN)" if np.isnan(numbers[position]) else "infinite")
    numbers.flags.writeable = False
    return numbers


def dense(values: Any) -> np.ndarray:
    """An array from anything, a sparse matrix included."""
    return values.toarray() if hasattr(values, "toarray") else np.asarray(values)


def cumulative(weights: Floats) -> Floats:
    """The uniform number up to which each is picked."""
    totals = np.cumsum(weights)
    return np.asarray(totals / totals[-1])


def members(groups: Integers, count: int = 0) -> list[Integers]:
    """The positions in each group, from group 0 to the last, and in at least `count` groups."""
    return np.split(groups.argsort(kind="stable"), np.bincount(groups, minlength=count).cumsum()[:-1])


def places(groups: Integers) -> Integers:
    """Each item's number within its group."""
    order = np.argsort(groups, kind="stable")
    numbers = np.empty_like(groups)
    numbers[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return numbers


def connected(count: int, one: Integers, other: Integers) -> Integers:
    """The least node of each node's component. SciPy's routine would double a small solve's start-up time."""
    label = np.arange(count)
    while (label[one] != label[other]).any():
        low = np.minimum(label[one], label[other])
        high = np.maximum(label[one], label[other])
        np.minimum.at(label, high, low)
        while ((jumped := label[label]) != label).any():
            label = jumped
    return label


def maxima(groups: Integers, values: Floats, count: int, floor: float = 0.0) -> Floats:
    """The largest of `values` in each of `count` groups, or `floor` if that is larger."""
    largest = np.full(count, floor)
    np.maximum.at(largest, groups, values)
    return largest


def sums(groups: Integers, values: Any, count: int) -> Floats:
    """The total of `values` in each of `count` groups, row by row if `values` is a table."""
    if np.ndim(values) == 1:
        return np.bincount(groups, values, count).astype(np.float64, copy=False)
    totals = np.zeros((len(values), count))
    np.add.at(totals.T, groups, values.T)
    return totals
