"""Reading decisions in the long layout: a row for each entry, with its keys, `variable` and `quantity`.

A file keeps no record of which column runs along which axis, so each axis finds its own by name or by its
labels. One without labels takes a column's values in sorted order, as the keys of a history do.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core.arrays import Floats, Integers, finite_numbers
from leopt.core.errors import InputError, listing
from leopt.core.layout import Block, Layout, label_text

if TYPE_CHECKING:
    import pandas as pd

VARIABLE = "variable"
QUANTITY = "quantity"
Labels = tuple[Hashable, ...]


def is_long(table: Any, layout: Layout) -> bool:
    """Whether a table is in the long layout. That of a lone variable may leave out `variable`."""
    columns = list(getattr(table, "columns", ()))
    if QUANTITY not in columns:
        return False
    if VARIABLE in columns:
        return layout.find(VARIABLE) is None or table[VARIABLE].dtype.kind not in "fiub"
    return len(layout.blocks) == 1 and layout.find(QUANTITY) is None and len(columns) > 1


def shown_labels(block: Block, uncertain: Layout | None) -> list[Labels | None]:
    """Those of each axis. A block without any follows the uncertain axes of its lengths, if that is clear."""
    if block.labels or not block.shape:
        return list(block.labels or () if block.shape else ())
    labelled = [one for one in (uncertain.blocks if uncertain else ()) if one.labels and one.shape]
    if twin := next((one for one in labelled if one.shape == block.shape), None):
        return list(twin.labels or ())
    axes = {axis for one in labelled for axis in one.labels or ()}
    fitting = ([axis for axis in axes if len(axis) == length] for length in block.shape)
    return [own[0] if len(own) == 1 else None for own in fitting]


def key_count(labels: Sequence[Hashable]) -> int:
    """How many keys an axis with these labels stands for."""
    widths = {len(label) if isinstance(label, tuple) else 1 for label in labels}
    return widths.pop() if len(widths) == 1 else 1


def split_decisions(table: pd.DataFrame, layout: Layout) -> list[pd.DataFrame]:
    """The rows of each decision in turn. The first column tells them apart, with the second if it must."""
    if len(table) <= layout.size:
        return [table]
    for count in (1, 2):
        groups = table.groupby(list(table.columns[:count]), sort=False, dropna=False, observed=True)
        if groups.size().max() <= layout.size:
            break
    return [rows for _, rows in groups]


def read_long(table: pd.DataFrame, layout: Layout, uncertain: Layout | None, what: str) -> Floats:
    """One decision in the order of `layout`. Columns that name no entries are ignored."""
    import pandas as pd

    table = pd.DataFrame(table)
    if len(table) > layout.size:
        raise InputError(
            f"{what} has {len(table):,} rows, but one decision has {layout.size:,} entries.",
            hint="Select the rows of one date.",
        )
    quantities = finite_numbers(
        table[QUANTITY].astype(object).where(table[QUANTITY].notna(), np.nan),
        f"{what}'s quantities",
        lambda position: f"row {table.index[position[0]]}",
    )
    entries = row_entries(table, layout, uncertain, what)
    counts = np.bincount(entries, minlength=layout.size)
    for fault, is_wrong in {"more than one row": counts > 1, "no row": counts == 0}.items():
        if is_wrong.any():
            raise InputError(f"{what} has {fault} for {listing(np.array(layout.names)[is_wrong])}.")
    return quantities[entries.argsort()]


def row_entries(table: pd.DataFrame, layout: Layout, uncertain: Layout | None, what: str) -> Integers:
    """The position in `layout` of the entry that each row names."""
    names = table[VARIABLE].astype(str) if VARIABLE in table else [layout.blocks[0].name] * len(table)
    keys = table.drop(columns=[VARIABLE, QUANTITY], errors="ignore").reset_index(drop=True)
    entries = np.zeros(len(table), np.int64)
    for name, rows in keys.groupby(np.asarray(names), sort=False):
        own = rows.dropna(axis=1, how="all")
        if name in layout.by_name:
            block, span = layout.by_name[name]
            entries[rows.index] = span.start + _positions(own, block, uncertain, what)
        else:
            entries[rows.index] = _single_entries(own, name, layout, what)
    return entries


def axis_names(block: Block) -> list[Hashable]:
    """Those that the labels of its axes bring, such as the names of a MultiIndex."""
    names = (name for labels in block.labels or () for name in getattr(labels, "names", ()))
    return [name for name in names if name is not None]


def _positions(rows: pd.DataFrame, block: Block, uncertain: Layout | None, what: str) -> Integers:
    """Each row's entry of the block."""
    free = list(rows.columns)
    places: dict[int, Integers] = {}
    axes = shown_labels(block, uncertain)
    for axis, labels in enumerate(axes):
        if labels is not None:
            used, places[axis] = _labelled(rows[free], labels, block.name, what)
            free = [name for name in free if name not in used]
    free = [name for name in free if rows[name].nunique() > 1]
    left = [axis for axis in range(len(axes)) if axis not in places]
    while left:  # each takes the next column of its length, and the last all that remain
        count = rows[free[0]].nunique() if free else 1
        axis = min(left, key=lambda one: (block.shape[one] != 1, block.shape[one] != count))
        left.remove(axis)
        used = [] if block.shape[axis] == 1 else free[:1] if left else free
        free = free[len(used) :]
        places[axis] = _ranks(rows[used])
        if (count := places[axis].max() + 1) != block.shape[axis]:
            raise InputError(f"{what} has {count:,} keys for an axis of {block.name} {block.shape}.")
    if not block.shape:
        return np.zeros(len(rows), np.int64)
    return np.asarray(np.ravel_multi_index([places[axis] for axis in range(len(axes))], block.shape))


def _labelled(rows: pd.DataFrame, labels: Labels, name: str, what: str) -> tuple[list[Hashable], Integers]:
    """The columns that hold most of these labels, and each row's place among them."""
    axis = Layout([Block("", (len(labels),), (labels,))])
    own = list(getattr(labels, "names", ()))
    choices = (
        [own] if own and set(own) <= set(rows.columns) else combinations(rows.columns, key_count(labels))
    )
    best: tuple[int, list[Hashable], Integers] = (-1, [], np.full(len(rows), -1))
    for columns in map(list, choices):
        places = np.array([-1 if (at := axis.find(key)) is None else at for key in _keys(rows[columns])])
        if (found := len(set(places.tolist()) - {-1})) > best[0]:
            best = found, columns, places
    found, columns, places = best
    if found < 1:
        raise InputError(f"{what} has no column with the labels of {name}: {listing(axis.headers)}.")
    if (places < 0).any():
        stranger = label_text(_keys(rows[columns])[places.argmin()])
        raise InputError(f"{what} has {stranger!r} in {listing(columns)}, which is no label of {name}.")
    return columns, places


def _keys(rows: pd.DataFrame) -> list[tuple[Hashable, ...]]:
    """A column of whole numbers with empty cells comes back from a file as floats."""
    columns = (values.convert_dtypes().tolist() for _, values in rows.items())
    return list(zip(*columns, strict=True))


def _ranks(rows: pd.DataFrame) -> Integers:
    if rows.columns.empty:
        return np.zeros(len(rows), np.int64)
    unordered = [name for name, kind in rows.dtypes.items() if getattr(kind, "ordered", None) is False]
    plain = rows.astype(dict.fromkeys(unordered, object))
    return np.asarray(plain.groupby(list(rows.columns), dropna=False, observed=True).ngroup())


def _single_entries(rows: pd.DataFrame, name: str, layout: Layout, what: str) -> list[int]:
    """A known parameter that is a control joins a decision entry by entry, under names like `price[tea]`."""
    for count in range(1, rows.shape[1] + 1):
        for columns in combinations(rows.columns, count):
            found = [layout.find(f"{name}[{label_text(key)}]") for key in _keys(rows[list(columns)])]
            if len(set(found) - {None}) == len(rows):
                return [position for position in found if position is not None]
    raise InputError(f"{what} gives {name!r}, but the variables are {listing(map(repr, layout.by_name))}.")
