"""Dependence for forecasts that have none: the Schaake shuffle, an empirical copula of past errors."""

import numpy as np
from scipy.special import ndtr, ndtri

from leopt.core import Booleans, Floats, Integers


def shuffled_levels(errors: Floats, count: int, seed: int = 0) -> Integers:
    """Which of its sorted values each entry takes in each scenario, so that entries move as they have.

    Each scenario follows one date of `errors`, and ranks its entries as that date did. Ties are broken at
    random. An unobserved cell is drawn at random too, and follows its date as much as a typical entry does.

    Args:
        errors: Out-of-sample errors or probability transforms, `(dates, entries)` in time order, with NaN
            where unobserved. The latest `count` dates are used, and fewer are repeated.
        count: The number of scenarios.
        seed: Of the random draws.

    Returns:
        Shape `(count, entries)`. Each column is a permutation of `range(count)`. With the quantiles at
        `(i + 0.5) / count` in `values`, the scenarios are `np.take_along_axis(values, levels, axis=0)`.
    """
    rng = np.random.default_rng(seed)
    errors = np.asarray(errors, dtype=float)
    errors = errors[~np.isnan(errors).all(axis=1)][-count:]
    if not len(errors):
        return _ranks(rng.random((errors.shape[1], count))).T

    errors = np.ascontiguousarray(errors.T)  # sorting is fastest along rows
    seen = ~np.isnan(errors)
    start, width, is_tied = _rank_intervals(errors, seen)
    correlation, factor_mean, factor_deviation = _common_factor(start + width / 2, seen)

    # A date fixes only the interval of levels that a cell lies in. The place within it is drawn afresh
    # for each scenario: an order of repeats that all entries shared would make them move together.
    dates = np.arange(-count, 0) % errors.shape[1]
    fresh = rng.standard_normal(count)
    common = np.where(seen[:, dates], fresh, factor_mean[dates] + factor_deviation[dates] * fresh)
    own = rng.standard_normal(common.shape)
    following = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    within = ndtr(np.where(is_tied[:, dates], own, following))
    return _ranks(start[:, dates] + width[:, dates] * within).T


def _ranks(values: Floats) -> Integers:
    ranks = np.empty(values.shape, dtype=np.int64)
    np.put_along_axis(ranks, values.argsort(axis=1), np.arange(values.shape[1]), axis=1)
    return ranks


def _rank_intervals(errors: Floats, seen: Booleans) -> tuple[Floats, Floats, Booleans]:
    """Start and width of the levels that each cell spans in its row (all, if unobserved), and the ties."""
    dates = errors.shape[1]
    order = np.where(seen, errors, np.inf).argsort(axis=1)
    ordered = np.take_along_axis(errors, order, axis=1)
    opens_run = np.ones(errors.shape, dtype=bool)
    opens_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(opens_run)
    lengths = np.diff(firsts, append=errors.size)

    cells = (order + dates * np.arange(len(errors))[:, None]).ravel()
    below = np.empty(errors.shape)
    equal = np.empty(errors.shape)
    below.reshape(-1)[cells] = np.repeat(firsts % dates, lengths)
    equal.reshape(-1)[cells] = np.repeat(lengths, lengths)
    total = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    return np.where(seen, below / total, 0), np.where(seen, equal / total, 1), equal > 1


def _common_factor(levels: Floats, seen: Booleans) -> tuple[float, Floats, Floats]:
    """The mean correlation of two entries, and the mean and deviation of each date's normal factor."""
    scores = ndtri(levels)
    sizes = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    scores = np.where(seen, scores - scores.sum(axis=1, keepdims=True) / sizes, 0)
    squares = np.square(scores).sum(axis=1, keepdims=True)
    varies = squares > 0
    scores *= np.sqrt(sizes / np.where(varies, squares, np.inf))

    totals = scores.sum(axis=0)
    counts = (seen & varies).sum(axis=0)
    pairs = max((counts * (counts - 1)).sum(), 1)
    products = np.square(totals).sum() - np.square(scores).sum()
    correlation = float(np.clip(products / pairs, 0, 1 - 1e-9))
    variance = 1 + (counts - 1) * correlation
    return correlation, np.sqrt(correlation) * totals / variance, np.sqrt((1 - correlation) / variance)
