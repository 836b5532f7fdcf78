"""The shortest interval that holds a given share of new values."""

import math

import numpy as np

from leopt.core import Floats

FREY = 1.12  # the coefficient in Frey's correction


def shortest_interval(
    values: Floats, confidence: float = 0.95, *, corrected: bool = True
) -> tuple[float, float]:
    """The shortest interval around `confidence` of `values` `(n,)`, which may be infinite.

    Picking the shortest flatters it: around 95 of 100 values, it holds 92% of new ones. If `corrected`, it
    takes in the larger share `confidence + 1.12 √((1 - confidence) / n)` (Frey). Even all the values hold
    only `(n - 1) / (n + 1)` of new ones, so where that is too little, it reaches beyond them.
    """
    values = np.sort(values)
    count = len(values)
    share = confidence
    if corrected and 2 < count < (1 + confidence) / (1 - confidence) and np.isfinite(values).all():
        return -_beyond(-values[::-1], confidence), _beyond(values, confidence)
    if corrected:
        share += FREY * math.sqrt((1 - confidence) / count)
    held = math.ceil(min(share, 1) * count - 1e-6)
    lows = values[: count - held + 1]
    highs = values[held - 1 :]
    widths = np.subtract(highs, lows, out=np.zeros(len(lows)), where=highs > lows)
    best = int(widths.argmin())
    if np.isinf(widths).all() and lows[0] > -math.inf and highs[-1] == math.inf:
        best = len(widths) - 1  # the tightest finite end wins, which mirrors a maximized objective
    return float(lows[best]), float(highs[best])


def _beyond(values: Floats, confidence: float) -> float:
    """The upper end for sorted values, if their tail is exponential. Where none is above zero, nor is it."""
    count = len(values)
    top = math.ceil(math.sqrt(count))
    excess = np.sum(values[-top:] - values[-top - 1])
    # The largest is passed with the chance 1 / (n + 1). This allows for the error in the tail's scale.
    end = values[-1] + excess * (((count + 1) * (1 - confidence) / 2) ** (-1 / top) - 1)
    return float(min(end, 0) if values[-1] <= 0 else end)
