"""Errors for a series that has too few of its own, from those of the others.

Their mean is that of its own errors, if it has two. Their shape is that of the series nearest in mean
outcome. Their spread is what the others have at its level, updated by its own errors and widened for the
doubt about that level. They are independent of the others' errors.
"""

import numpy as np

from leopt.core import Booleans, Floats, Integers

# Round figures, chosen by judgement.
FEW = 10  # errors: fewer do not show a 90% quantile
LENDER_RATIO = 3  # a series is short only beside one with this many times its errors
MIN_DOUBT = 0.5  # the least standard deviation of the logarithm of a spread, among series of one level
GRID = np.linspace(-12, 12, 481)  # logarithms of a spread, around the one expected


def short_entries(seen: Booleans) -> Integers:
    counts = seen.sum(axis=0)
    return np.flatnonzero((counts < FEW) & (LENDER_RATIO * counts <= counts.max()))


def lent_errors(errors: Floats, seen: Booleans, levels: Floats) -> dict[int, Floats]:
    """For each short entry of the `(n, k)` errors, `n` others. `levels` are the entries' mean outcomes.

    Their shape is that of the entry nearest in level. Their size is what the others have at that level,
    updated by the entry's own errors.
    """
    short = short_entries(seen)
    if not len(short):
        return {}
    spreads = errors.std(axis=0, where=seen)
    lenders = np.setdiff1d(np.flatnonzero(spreads > 0), short)
    if not len(lenders):
        return {}
    sizes = np.log(np.maximum(np.abs(levels), spreads[lenders].min()))
    expected, doubt = _expected_spreads(sizes, np.log(spreads[lenders]), lenders)
    lent = {}
    for entry in short:
        own = errors[seen[:, entry], entry]
        lender = lenders[np.abs(sizes[lenders] - sizes[entry]).argmin()]
        shape = errors[seen[:, lender], lender]
        shape = np.random.default_rng(entry).permutation((shape - shape.mean()) / spreads[lender])
        # A lone error is that of a fit which never met the series.
        centre = own.mean() if len(own) > 1 else 0.0
        level_doubt = np.log(1 + 1 / len(own)) / 2
        spread = _updated_spread(own, expected[entry] + level_doubt, doubt)
        lent[int(entry)] = centre + spread * np.resize(shape, len(errors))
    return lent


def _expected_spreads(sizes: Floats, spreads: Floats, lenders: Integers) -> tuple[Floats, float]:
    """In logarithms, the spread at each size, and the lenders' scatter around that line.

    Its slope lies from 0, for errors of one size, to 1, for errors in proportion. Where the lenders' sizes
    are too alike to show it, it is the half of a count's.
    """
    centred = sizes - sizes[lenders].mean()
    own = centred[lenders]
    slope = np.clip((own @ spreads + 0.5 * MIN_DOUBT**2) / (own @ own + MIN_DOUBT**2), 0, 1)
    expected = spreads.mean() + slope * centred
    return expected, max(MIN_DOUBT, float(np.std(spreads - expected[lenders])))


def _updated_spread(errors: Floats, expected: float, doubt: float) -> float:
    """The posterior mean of the standard deviation, from a lognormal prior and normal errors."""
    logs = expected + GRID
    squares = len(errors) * errors.var()
    density = -((GRID / doubt) ** 2) / 2 - (len(errors) - 1) * logs - squares / (2 * np.exp(2 * logs))
    return float(np.average(np.exp(logs), weights=np.exp(density - density.max())))
