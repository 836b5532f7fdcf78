"""Values that stand in for the hidden cells of an outcome, so that its other cells can be scored.

Each is a random draw, since a mean would make costs look low. It comes from a model of its own, so no
candidate marks its own work: a ridge regression on the features, the entry's recent level and the errors of
the decision's other entries, plus the entry's error on an occasion with a similar prediction (predictive
mean matching). A draw reads no later decision, because in a backtest it reaches the next state.
"""

from contextlib import suppress

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, InputError, Integers, listing
from leopt.data.history import History
from leopt.forecast.default_pipeline import table_encoder

# Round figures, chosen by judgement.
PENALTIES = (0.01, 1.0, 10.0, 100.0, 1e4, 1e8)
SMOOTHING = (0.0, 0.03, 0.1, 0.3, 0.6, 1.0)
DONORS = 40  # the most similar occasions, of which one lends its error
LOOK_BACK = 500  # the decisions that are searched for those
MAX_CELLS = 100_000  # of the past, to learn from: with MAX_CATEGORIES, it bounds the regression's memory
MAX_CATEGORIES = 25


def is_scored(rows: History) -> Booleans:
    """Whether each decision has anything observed."""
    return np.asarray(rows.seen.any(axis=1).reshape(-1, rows.width).any(axis=1))


def hidden_cells(rows: History) -> Booleans:
    """Where the `outcomes` are unobserved or censored."""
    return ~rows.seen_outcomes | rows.at_least_outcomes


def with_stand_ins(past: History, rows: History) -> Floats:
    """The `outcomes` of `rows`, with a draw in each hidden cell of the decisions that show anything."""
    outcomes = rows.outcomes.copy()
    hidden = hidden_cells(rows) & is_scored(rows)[:, None]
    if not hidden.any():
        return outcomes
    count = min(len(past), max(MAX_CELLS // outcomes.shape[1], DONORS))
    past = past.take(np.arange(len(past) - count, len(past)))
    values = np.vstack([past.outcomes, outcomes])
    seen = np.vstack([past.seen_outcomes, rows.seen_outcomes])
    exact = ~np.vstack([hidden_cells(past), hidden_cells(rows)])
    predicted = _predictions(values, exact, _design(past, rows), count)
    for row in np.flatnonzero(hidden.any(axis=1)):
        now = count + row
        recent = slice(max(now - LOOK_BACK, 0), now + 1)
        entries = np.flatnonzero(hidden[row])
        rng = np.random.default_rng(now)
        cells = recent, entries
        drawn = _draws(values[cells], seen[cells], exact[cells], predicted[cells], rng)
        is_new = np.isnan(drawn)  # it has no value yet, so it takes that of another entry
        drawn[is_new] = rng.choice(values[now, seen[now]], is_new.sum())
        outcomes[row, entries] = np.where(seen[now, entries], np.maximum(drawn, values[now, entries]), drawn)
    return outcomes


def stand_in_notes(rows: History) -> list[str]:
    """How much was stood in for, in those of these decisions that are scored."""
    scored = is_scored(rows)
    unobserved = ~rows.seen_outcomes[scored]
    counts = {"unobserved": unobserved.sum(), "censored": rows.at_least_outcomes.sum()}
    if not (total := sum(counts.values())):
        return []
    kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    notes = [
        f"Random draws stand in for {kinds} of the {unobserved.size:,} scored values "
        f"({100 * total / unobserved.size:.3g}%)."
    ]
    if len(unobserved) > 1 and (is_absent := unobserved.all(axis=0)).any():
        notes.append(
            f"No scored {rows.unit} has a value of {listing(np.array(rows.entry_names)[is_absent])}, so its "
            "cost rests on those draws alone. If it has ended, drop it from the model and the table."
        )
    return notes


def _design(past: History, rows: History) -> Floats:
    """The features as numbers, `(entries, decisions, columns)`, encoded as the past alone says."""
    entries = past.outcomes.shape[1]
    table = past.features.drop(columns=[*past.key_names, *past.copied_targets], errors="ignore")
    numbers = np.zeros((len(past.X) + len(rows.X), 1))
    with suppress(InputError, KeyError):  # a forecaster that reads no features lets them be anything
        encoder = table_encoder("auto", most_categories=MAX_CATEGORIES).fit(table)
        later = past.schema.select(rows.features, [])[table.columns]
        numbers = np.vstack([encoder.transform(table), encoder.transform(later)])
    by_series = numbers.reshape(-1, past.width, numbers.shape[1]).transpose(1, 0, 2)
    return by_series[np.arange(entries) % past.width]


def _predictions(values: Floats, exact: Booleans, design: Floats, count: int) -> Floats:
    """Of each cell, without its own value. Every coefficient comes from the first `count` decisions."""
    learned = exact[:count]
    sizes = np.maximum(learned.sum(axis=0), 1)
    mean = (values[:count] * learned).sum(axis=0) / sizes
    scale = np.sqrt((np.square(values[:count] - mean) * learned).sum(axis=0) / sizes)
    usable = exact & (scale > 0)
    scaled = np.where(usable, values - mean, 0) / np.where(scale > 0, scale, 1)
    used = usable & (np.arange(len(values)) < count)[:, None]

    design = design - (design * used.T[:, :, None]).sum(axis=1, keepdims=True) / sizes[:, None, None]
    pooled = _ridge(design.reshape(1, values.size, -1), scaled.T.reshape(1, -1), used.T.reshape(1, -1))
    fit = pooled.reshape(scaled.T.shape).T
    fit = fit + _ridge(design, (scaled - fit).T, used.T).T

    levels = [_level(scaled - fit, usable, smoothing) for smoothing in SMOOTHING]
    fit = fit + min(levels, key=lambda level: np.square(scaled - fit - level)[used].sum())

    errors = np.where(usable, scaled - fit, 0)
    # The added one shrinks the mean of a few errors, which says less than that of many.
    others = (errors.sum(axis=1, keepdims=True) - errors) / (usable.sum(axis=1, keepdims=True) - usable + 1)
    slope = np.linalg.lstsq(others[used][:, None], errors[used])[0]
    return mean + scale * (fit + slope * others)


def _ridge(design: Floats, targets: Floats, used: Booleans) -> Floats:
    """A stack of regressions `(fits, n, p)`, with the penalty that predicts best when a row is left out."""
    gram = (design * used[:, :, None]).transpose(0, 2, 1) @ design
    spreads, axes = np.linalg.eigh(gram)
    turned = design @ axes
    moments = np.einsum("fnp,fn->fp", turned, targets * used)
    squares = np.square(turned)
    fits = []
    for penalty in PENALTIES:
        inverse = 1 / (np.maximum(spreads, 0) + penalty)
        leverage = np.einsum("fnp,fp->fn", squares, inverse) * used
        fit = np.einsum("fnp,fp->fn", turned, inverse * moments)
        fits.append((fit - leverage * targets) / (1 - leverage))
    return min(fits, key=lambda fit: np.square(targets - fit)[used].sum())


def _level(errors: Floats, usable: Booleans, smoothing: float) -> Floats:
    """The exponentially weighted mean of each entry's earlier errors."""
    if not smoothing:
        return np.zeros(errors.shape)
    table = pd.DataFrame(np.where(usable, errors, np.nan))
    return table.ewm(alpha=smoothing, ignore_na=True).mean().shift().fillna(0).to_numpy()


def _draws(
    values: Floats, seen: Booleans, exact: Booleans, predicted: Floats, rng: np.random.Generator
) -> Floats:
    """For the last row, from the errors of the others. NaN where none of those is seen.

    Kaplan and Meier's estimate lets a censored donor count as at least its error.
    """
    distance = np.where(seen[:-1], np.abs(predicted[:-1] - predicted[-1]), np.inf)
    most = int(np.clip(len(distance) // 3, DONORS // 4, DONORS))
    donors: Integers = len(distance) - 1 - distance[::-1].argsort(axis=0, kind="stable")[:most]
    offers = np.where(seen, values - predicted, -np.inf) + predicted[-1]
    lent = np.take_along_axis(offers, donors, axis=0)
    order = lent.argsort(axis=0)
    lent = np.take_along_axis(lent, order, axis=0)
    is_event = np.take_along_axis(exact, np.take_along_axis(donors, order, axis=0), axis=0)
    is_whole = (values == values.round()).all(axis=0)
    lent = np.where(is_whole, lent.round(), lent)
    is_event &= lent >= np.where(seen[-1], values[-1], -np.inf)
    at_risk = np.arange(len(lent), 0, -1)[:, None]
    survival = np.cumprod(1 - is_event / at_risk, axis=0)
    survival[-1] = 0  # nothing is known beyond the largest
    chosen = (survival <= rng.random(values.shape[1])).argmax(axis=0)
    drawn = np.take_along_axis(lent, chosen[None], axis=0)[0]
    drawn = np.where((values >= 0).all(axis=0), np.maximum(drawn, 0), drawn)
    return np.where(seen[:-1].any(axis=0), drawn, np.nan)
