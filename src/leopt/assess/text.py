"""Results as plain text."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest


def digits(interval: tuple[float, float]) -> int:
    """Six significant ones, or enough to tell the ends apart where more than rounding parts them."""
    size = max(map(abs, interval))
    width = interval[1] - interval[0]
    return max(2 + math.ceil(math.log10(size / width)), 6) if 1e-13 * size < width < math.inf else 6


def span(interval: tuple[float, float]) -> str:
    return " to ".join(f"{end:.{digits(interval)}g}" for end in interval)


def aligned(rows: Sequence[Sequence[str]], notes: Iterable[str] = ()) -> str:
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *(f"Note: {note}" for note in notes)])
