"""Features that reproduce a target almost exactly, and so were probably recorded after it."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, Integers, listing
from leopt.data.features import is_numeric
from leopt.data.history import History

# Round figures, chosen by judgement.
TOLERANCE = 0.02  # of the target's median change: room for rounding, and far closer than a forecast comes
AGREEMENT = 0.95  # the share of changes that must be reproduced, which allows for a few corrected rows
LOOSE_FIT = 0.1  # a plain fit that leaves more of the squared changes is not looked at again
MAX_ROWS = 10_000  # the latest ones, from which the pairs are taken
MAX_PAIRS = 200  # of rows, in which the target changes
SPARE_PAIRS = 10  # beyond three for each feature, so that no match is chance
MAX_PARTS = 24  # features in one formula
MAX_STEPS = 6  # of the search among more features than can be fitted together
MAX_TARGETS = 8  # that are looked at one by one
MAX_NOTES = 3
FIRST_ROWS = 8  # enough to tell most features from most targets, which spares a wide table the rest


def leak_notes(history: History) -> list[str]:
    """A note for each feature that equals a target, and each few whose weighted sum or product does.

    Args:
        history: In time order, as a forecaster is given it.
    """
    table = history.features
    columns = [name not in history.key_names and is_numeric(dtype) for name, dtype in table.dtypes.items()]
    if not any(columns):
        return []
    table = table if all(columns) else table.loc[:, columns]
    equal = dict(_equal_to_targets(table, history))
    notes = [
        f"The feature {name!r} equals a target throughout the history. If it is the outcome itself, "
        "drop it from X: the forecast and its scores are too good to be true."
        for name in equal
    ]
    others = np.delete(np.arange(history.values.shape[1]), list(equal.values()))
    formulas: dict[int, list[Hashable]] = {}
    for is_product in (False, True):
        formulas = dict(_formulas(table, history, others, is_product)) | formulas
    for target, names in list(formulas.items())[:MAX_NOTES]:
        what = repr(history.columns[target]) if history.columns else "a target"
        one = len(names) == 1
        notes.append(
            f"The {'feature' if one else 'features'} {listing(map(repr, names), MAX_PARTS)} "
            f"{'reproduces' if one else 'reproduce'} {what} almost exactly. Drop from X whatever is known "
            "only after the outcome, or the forecast and its scores are too good to be true."
        )
    return list(dict.fromkeys(notes))


def _numbers(table: pd.DataFrame) -> Floats:
    return table.to_numpy(np.float64, na_value=np.nan)


def _equal_to_targets(table: pd.DataFrame, history: History) -> Iterator[tuple[Hashable, int]]:
    targets = history.values
    seen = history.seen
    first = np.argsort(~seen[: 100 * FIRST_ROWS].any(axis=1), kind="stable")[:FIRST_ROWS]
    heads = _numbers(table.iloc[first])
    is_likely = np.ones((table.shape[1], targets.shape[1]), bool)
    for head, row in zip(heads, first, strict=True):
        is_likely &= (head[:, None] == targets[row]) | ~seen[row]
    for column in np.flatnonzero(is_likely.any(axis=1)):
        likely = np.flatnonzero(is_likely[column])
        values = _numbers(table.iloc[:, [column]])
        is_equal = ((values == targets[:, likely]) | ~seen[:, likely]).all(axis=0)
        if is_equal.any() and table.iloc[:, column].nunique() > 1:
            yield table.columns[column], int(likely[is_equal.argmax()])


def _formulas(
    table: pd.DataFrame, history: History, targets: Integers, is_product: bool
) -> Iterator[tuple[int, list[Hashable]]]:
    """Targets and the features that give them. A product is a sum of logarithms.

    It works on the changes from one row of a series to its next. On levels, a series' size or yesterday's
    outcome would seem to give the target too.
    """
    first = max(len(history) - max(MAX_ROWS // history.width, 3), 0) * history.width
    table = table.iloc[first:]
    values = history.values[first:]
    usable = history.seen[first:]
    if is_product:
        targets = targets[(values[:, targets] >= 0).all(axis=0)]
        usable = usable & (values > 0)
    is_complete = usable[:, targets].all(axis=0)
    for group in [targets[is_complete], *targets[~is_complete][:MAX_TARGETS, None]]:
        if not len(group):
            continue
        rows = _pairs(usable[:, group[0]], values, group, history.width)
        if len(rows) < 2 * SPARE_PAIRS:
            continue
        features = _changes(_numbers(table.iloc[rows]), is_product)
        changes = _changes(values[rows][:, group], is_product)
        lengths = np.linalg.norm(features, axis=0)
        varying = np.flatnonzero(lengths)
        features = features[:, varying] / lengths[varying]
        for target, suspects in _suspects(features, changes) if len(varying) else ():
            if len(parts := _parts(features[:, suspects], changes[:, target])):
                yield int(group[target]), list(table.columns[varying[suspects[parts]]])


def _pairs(usable: Booleans, values: Floats, targets: Integers, width: int) -> Integers:
    """Some usable rows, and then the next one of each one's series. Most show a change in the targets."""
    rows = np.arange(len(usable)).reshape(-1, width).T[usable.reshape(-1, width).T]
    pairs = np.stack([rows[:-1], rows[1:]])
    pairs = pairs[:, pairs[0] % width == pairs[1] % width]
    before, after = values[pairs[..., None], targets[:MAX_TARGETS]]
    moves = (before != after).any(axis=1)
    return np.hstack([_evenly(pairs[:, moves], MAX_PAIRS), _evenly(pairs[:, ~moves], MAX_PAIRS // 2)]).ravel()


def _evenly(pairs: Integers, most: int) -> Integers:
    count = pairs.shape[1]
    return pairs if count <= most else pairs[:, np.arange(most) * count // most]


def _changes(values: Floats, in_logs: bool) -> Floats:
    """From the first half of the rows to the second, and zero where that is no number."""
    with np.errstate(all="ignore"):
        before, after = np.split(np.log(values) if in_logs else values, 2)
        changes = after - before
    return np.where(np.isfinite(changes), changes, 0.0)


def _suspects(features: Floats, changes: Floats) -> Iterator[tuple[int, Integers]]:
    """The targets that a plain fit comes close to, and the features, of length one, that it used."""
    if 3 * features.shape[1] <= len(features):
        chosen = np.broadcast_to(np.arange(features.shape[1]), (changes.shape[1], features.shape[1]))
        left = changes - features @ np.linalg.lstsq(features, changes)[0]
    else:
        chosen, left = _matching_pursuit(features, changes)
    total = np.square(changes).sum(axis=0)
    share = np.divide(np.square(left).sum(axis=0), total, out=np.ones_like(total), where=total > 0)
    for target in np.argsort(share, kind="stable")[:MAX_TARGETS]:
        if share[target] < LOOSE_FIT:
            yield int(target), np.unique(chosen[target])


def _matching_pursuit(features: Floats, changes: Floats) -> tuple[Integers, Floats]:
    """The orthogonal one, for all targets at once: each one's features in a row, and what they leave."""
    left = changes.copy()
    chosen = []
    basis: list[Floats] = []
    for _ in range(MAX_STEPS):
        chosen.append(np.abs(features.T @ left).argmax(axis=0))
        direction = features[:, chosen[-1]]
        for earlier in basis:
            direction -= earlier * (earlier * direction).sum(axis=0)
        direction /= np.maximum(np.linalg.norm(direction, axis=0), 1e-9)
        left -= direction * (direction * left).sum(axis=0)
        basis.append(direction)
    return np.column_stack(chosen), left


def _parts(features: Floats, changes: Floats) -> Integers:
    """The few features of which the changes are a weighted sum, if there are such."""
    moves = np.abs(changes[changes != 0])
    tolerance = TOLERANCE * np.median(moves)
    allowed = int((1 - AGREEMENT) * len(moves))
    kept = np.arange(len(changes))
    for _ in range(3):  # each fit is without the rows that the last one missed most
        slopes = np.linalg.lstsq(features[kept], changes[kept])[0]
        misses = np.abs(changes - features @ slopes)
        kept = np.argsort(misses)[: len(changes) - allowed]
    parts = np.flatnonzero(np.abs(features * slopes).max(axis=0) > 2 * tolerance)
    is_few = len(parts) <= MAX_PARTS and 3 * len(parts) + SPARE_PAIRS <= len(moves)
    return parts if is_few and misses[kept].max() <= tolerance else parts[:0]
