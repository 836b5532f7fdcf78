"""The guard against outcomes that hold those of later periods, as a column or a row for each lead does."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leopt.core import Booleans, Floats, Hint, InputError, Option, counted
from leopt.data.history import History

# Round figures, chosen by judgement.
FEW_VALUES = 3  # an entry with no more distinct values, such as a flag, can repeat another by chance
MANY_CHANGES = 20  # unless it changes this often
PROBE = 12  # the length of the stretch of each entry that is looked for in the others
LATEST = 400  # the decisions that are searched


def refuse_look_ahead(history: History, gap: int) -> None:
    """Refuse a history whose outcomes reveal later ones, to a forecaster that is `gap` periods late."""
    values = history.outcomes[-LATEST:]
    seen = history.seen_outcomes[-LATEST:]
    moment = history.moment[-LATEST:]
    for lag, ahead, behind in _likely_repeats(values, seen):
        periods = int((moment[lag:] - moment[:-lag]).max())
        if periods <= gap:
            return
        both = seen[:-lag, ahead] & seen[lag:, behind]
        shared = values[lag:, behind][both]
        if np.array_equal(values[:-lag, ahead][both], shared) and _is_irregular(shared):
            names = history.entry_names
            raise InputError(
                f"{names[ahead]} repeats what {names[behind]} is {counted(periods, 'period')} later, so a "
                "forecaster that is shown the latest outcomes would see the future.",
                hint=Hint(
                    "Give each period its own values alone, with horizon=. Or hold the latest outcomes "
                    "back, with ",
                    Option("gap", periods),
                    " in a backtest or a comparison.",
                ),
            )


def _likely_repeats(values: Floats, seen: Booleans) -> Iterator[tuple[int, int, int]]:
    """Each lag with an entry that leads and one that follows, if they share a stretch. Long lags first."""
    count, entries = values.shape
    length = min(PROBE, count // 2)
    if entries < 2 or length < 2:
        return
    digests = np.zeros((count - length + 1, entries))
    for offset, weight in enumerate(np.random.default_rng(0).random(length)):
        digests += weight * values[offset : offset + len(digests)]
    changes = (values[1:] != values[:-1]) & seen[1:] & seen[:-1]
    variety = sliding_window_view(changes, length - 1, axis=0).sum(axis=2)
    # An early stretch has room for a repeat after it, and a late one for a repeat before it.
    half = (len(variety) + 1) // 2
    early = variety[:half].argmax(axis=0)
    late = len(variety) - 1 - variety[::-1][:half].argmax(axis=0)

    order = digests.ravel().argsort()
    ordered = digests.ravel()[order]
    found = set()
    for entry, start in [*enumerate(early.tolist()), *enumerate(late.tolist())]:
        if variety[start, entry] >= min(FEW_VALUES, length - 1):
            low, high = (ordered.searchsorted(digests[start, entry], side) for side in ("left", "right"))
            for cell in order[low:high][:LATEST].tolist():
                time, other = divmod(cell, entries)
                if other != entry and 0 < abs(start - time) <= count // 2:
                    found.add((start - time, other, entry) if time < start else (time - start, entry, other))
    yield from sorted(found, reverse=True)


def _is_irregular(values: Floats) -> bool:
    """Whether a repeat of these values cannot be chance, or a fixed cycle or slope such as a tariff's."""
    steps = np.diff(values)
    if len(np.unique(values)) <= FEW_VALUES and np.count_nonzero(steps) < MANY_CHANGES:
        return False
    return not any(np.array_equal(steps[cycle:], steps[:-cycle]) for cycle in range(1, len(steps) // 2 + 1))
