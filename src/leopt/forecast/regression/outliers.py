"""Rows of history whose errors are too large to believe."""

from collections.abc import Callable

import numpy as np
from scipy.stats import median_abs_deviation

from leopt.core import Floats, InputError, Integers

THRESHOLD = 3.5  # the usual limit of Iglewicz and Hoaglin's modified z-score
MAX_ROUNDS = 10  # each costs a refit, and at least halves the limit


def inliers(
    errors_of: Callable[[Integers], tuple[Integers, Floats]], count: int, threshold: float
) -> Integers:
    """The positions to keep among `count` rows. `errors_of(rows)` fits some, and gives rows and errors.

    One wild row bends the fit and makes its neighbours look wrong too. So the worst go first, and the rest
    are judged again by a fit without them.
    """
    kept = np.arange(count)
    for rounds_left in reversed(range(MAX_ROUNDS)):
        rows, errors = errors_of(kept)
        scores = outlier_scores(errors, errors)
        limit = max(threshold, scores.max() / 2) if rounds_left else threshold
        kept = np.setdiff1d(kept, rows[scores > limit])
        if len(kept) < max(2, count / 2):
            raise InputError(
                f"outliers={threshold:g} would remove {count - len(kept):,} of the {count:,} rows, so they "
                "are not outliers. Raise the threshold, or learn the size of the errors with scale=True."
            )
        if limit == threshold:
            break
    return kept


def outlier_scores(errors: Floats, usual: Floats) -> Floats:
    """Each row's largest distance from the median of the `usual` errors, in their robust standard deviations.

    A target whose errors are mostly equal has no such unit, and accuses no row.
    """
    spread = median_abs_deviation(usual, axis=0, scale="normal")
    return (np.abs(errors - np.median(usual, axis=0)) / np.where(spread > 0, spread, np.inf)).max(axis=1)
