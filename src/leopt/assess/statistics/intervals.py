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
    only `(n - 1) / (n + 1)` of new ones.
    """
    values = np.sort(values)
    count = len(values)
    share = confidence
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
