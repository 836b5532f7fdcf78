"""Figures as text, with no more digits than the evidence supports."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

Writer = Callable[[float], str]

# The fewest steps of the last digit across an interval, so rounding moves an end by a tenth at most.
STEPS = 5
MAX_DECIMALS = 8  # beyond which an exponent is easier to read


def number(value: float, digits: int = 5) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def percent(share: float, digits: int = 3) -> str:
    return "-" if math.isnan(share) else f"{number(100 * share, digits)}%"


def number_format(values: Any, digits: int) -> Writer:
    """Writes numbers that have no interval with like decimals: a typical one of `values` gets `digits`."""
    sizes = np.abs(np.asarray(values, float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not (sizes % 1).any():
        return _to_decimals(0)
    return _to_decimals(max(0, digits - 1 - math.floor(np.log10(np.median(sizes)))))


def interval_format(lower: float, upper: float) -> Writer:
    """Writes a figure that has this interval. One without an interval, or that is exact, gets four digits."""
    decimals = _supported_decimals(lower, upper)
    if decimals is None:
        return lambda value: "infeasible" if math.isinf(value) else number(value, 4)
    return _to_decimals(decimals)


def _supported_decimals(lower: float, upper: float) -> int | None:
    width = upper - lower
    if not 1e-9 * max(abs(lower), abs(upper)) < width < math.inf:
        return None
    return -math.floor(math.log10(width / STEPS))


def common_format(values: Iterable[float], intervals: Iterable[Sequence[float]]) -> Writer:
    """Writes figures that a reader will subtract from each other, and multiply.

    The largest of `values` gets three digits, or up to six so as to be as fine as each of `intervals`.
    """
    size = max((abs(value) for value in values if math.isfinite(value)), default=0)
    fewest = 2 - math.floor(math.log10(size)) if size else 0
    wanted = [decimals for ends in intervals if (decimals := _supported_decimals(*ends)) is not None]
    return _to_decimals(min(max([fewest, *wanted]), fewest + 3))


def _to_decimals(decimals: int) -> Writer:
    def write(value: float) -> str:
        if math.isinf(value):
            return "infeasible"
        if math.isnan(value):
            return "-"
        rounded = round(value, decimals)
        if decimals > MAX_DECIMALS or abs(value) >= 1e15:
            return number(rounded, 15)
        return f"{rounded + 0.0:,.{max(decimals, 0)}f}"

    return write


def between(lower: float, upper: float, write: Writer | None = None) -> str:
    """An end that would round to 0 keeps a digit, since its sign may be the finding."""
    if not np.isfinite([lower, upper]).all():
        return "-"
    write = write or interval_format(lower, upper)
    return " to ".join(with_sign(end, write) for end in (lower, upper))


def with_sign(value: float, write: Writer) -> str:
    """As `write` has it, unless that would be 0 for a value that is not."""
    text = write(value)
    return number(float(f"{value:.0e}"), 4) if value and not text.strip("0.%") else text


def estimate(
    value: float, lower: float, upper: float, level: str = "", units: str = "", write: Writer | None = None
) -> str:
    """Such as `520 EUR (95% interval 490 to 550)`."""
    figure = " ".join(filter(None, [with_sign(value, write or interval_format(lower, upper)), units]))
    return f"{figure} {bracketed(lower, upper, level)}" if math.isfinite(value) else figure


def bracketed(lower: float, upper: float, level: str = "") -> str:
    if not np.isfinite([lower, upper]).all():
        return "(too little data for an interval)"
    return f"({level} interval {between(lower, upper)})" if level else f"({between(lower, upper)})"


def rate(value: float, lower: float, upper: float) -> str:
    """A share with its interval, such as `12% (8% to 17%)`."""
    value, lower, upper = 100 * value, 100 * lower, 100 * upper
    write = interval_format(lower, upper)
    return f"{with_sign(value, write)}% ({with_sign(lower, write)}% to {with_sign(upper, write)}%)"
