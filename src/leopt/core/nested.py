"""The numbers in dicts, lists, arrays and tables that are nested in any way."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

Key = tuple[Hashable, ...]


def indexes_of(data: Any) -> list[Any]:
    """Of a Series, a DataFrame or an xarray DataArray."""
    if hasattr(data, "iloc"):
        return list(data.axes)
    return [data.get_index(name) for name in data.dims] if hasattr(data, "get_index") else []


def _parts(label: Any) -> Key:
    parts = label if isinstance(label, tuple) else (label,)
    return tuple(part.item() if isinstance(part, np.number | np.str_) else part for part in parts)


def leaves(data: Any) -> Iterator[tuple[Key, Any]]:
    """Each number, with the keys or positions that lead to it."""
    if isinstance(data, Mapping | list | tuple):
        for label, item in data.items() if isinstance(data, Mapping) else enumerate(data):
            yield from (((*_parts(label), *key), value) for key, value in leaves(item))
    elif np.ndim(data):
        values = np.asarray(data)
        axes = [index.tolist() for index in indexes_of(data)] or list(map(range, values.shape))
        for place, value in zip(np.ndindex(values.shape), values.ravel().tolist(), strict=True):
            labels = [axis[position] for axis, position in zip(axes, place, strict=True)]
            yield _parts(labels[0]) if len(labels) == 1 else tuple(labels), value
    else:
        yield (), data
