"""Known data that may change from period to period."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from leopt.core.arrays import Floats, finite_numbers
from leopt.core.errors import InputError
from leopt.core.layout import Block, Layout
from leopt.core.problem import known_value


def by_period(value: Any, blocks: Sequence[Block], what: str) -> list[Any] | None:
    """The value of each period, or None where one value holds for all. `blocks` are its parameter's.

    A value of the parameter's own shape always holds for all, even if it is as long as the horizon.
    """
    if np.isscalar(value):
        return None
    if isinstance(value, Mapping):
        if not any(map(_is_array, value.values())):
            return None
        return _rows(_table(value, what), blocks, what)
    if isinstance(value, list | tuple) and _holds_records(value):
        return list(value)
    numbers = finite_numbers(value, what, or_infinite=True)
    shape = numbers.shape
    if numbers.size == 1 and (not shape or blocks[0].size == 1):
        return None
    if any(shape == block.shape for block in blocks):
        return None
    if hasattr(value, "columns"):
        return _rows(value, blocks, what)
    if any(shape[1:] == block.shape or (block.size == 1 and numbers.size == shape[0]) for block in blocks):
        check_order(value, what)
        return list(numbers)
    if hasattr(value, "index") and shape == (blocks[0].size,):  # a matrix by its entries' labels
        return None
    own = blocks[0].shape
    raise InputError(
        f"{what} has shape {shape}. Give the parameter's own shape {own} for all periods, or "
        f"({', '.join(['periods', *map(str, own)])}) for each."
    )


def arranged(value: Any, block: Block, what: str) -> Floats:
    """One period's value in its parameter's shape."""
    return known_value(block, value.item() if getattr(value, "ndim", 1) == 0 else value, what)


def _is_array(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _holds_records(values: Sequence[Any]) -> bool:
    """Whether the items have labels or shapes of their own, so that each must be one period's."""
    lengths = {len(item) if _is_array(item) else None for item in values}
    return len(lengths) > 1 or any(hasattr(item, "keys") for item in values)


def _table(columns: Mapping[Any, Any], what: str) -> Any:
    import pandas as pd

    try:
        return pd.DataFrame(columns)
    except ValueError:
        raise InputError(f"{what} must give each of its entries the same number of periods.") from None


def _rows(table: Any, blocks: Sequence[Block], what: str) -> list[Any]:
    """A table has a row for each period, and a column for each entry."""
    check_order(table, what)
    block = blocks[0]
    numbers = finite_numbers(table, what, or_infinite=True)
    if numbers.shape[1] == block.size == 1:
        return list(numbers)
    order = Layout([block]).match(list(table.columns), what)
    if block.labels and len(blocks) > 1:  # another period may have them in another order
        names = Layout([block]).names
        return [dict(zip(names, row, strict=True)) for row in numbers[:, order].tolist()]
    return list(numbers[:, order].reshape(-1, *block.shape))


def row_labels(value: Any) -> Any:
    """The index of a table that has a row for each period, unless it merely numbers them."""
    return value.index if hasattr(value, "iloc") and value.index.dtype.kind not in "iuf" else None


def check_same_dates(labels: Mapping[str, Any]) -> None:
    """Tables meet the periods row by row, so those that have dates must agree on them."""
    dated = {name: _starts(index) for name, index in labels.items() if _holds_dates(index)}
    for (name, own), (other, theirs) in pairwise(dated.items()):
        for t, (one, another) in enumerate(zip(own, theirs, strict=False)):
            if one != another:
                raise InputError(
                    f"Period {t} is {one} in known[{name!r}], but {another} in known[{other!r}].",
                    hint="Give them the same dates, or pass arrays to go by position.",
                )


def check_order(value: Any, what: str) -> None:
    index = getattr(value, "index", None)
    if _holds_dates(index) and not getattr(index, "is_monotonic_increasing", True):
        raise InputError(f"{what} has a row for each period, but its dates are out of order. Sort them.")


def _holds_dates(index: Any) -> bool:
    return getattr(index, "inferred_type", None) in ("datetime64", "datetime", "date", "period")


def _starts(dates: Any) -> Any:
    import pandas as pd

    return dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else pd.Index(map(pd.Timestamp, dates))
