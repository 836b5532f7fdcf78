"""A DataFrame whose `.attrs` hold a figure for each row. pandas alone would hand those on unchanged."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd


class PerRow(list[Any]):
    """A list in `.attrs` with an item for each row."""


Figures = dict[tuple[Any, ...], PerRow]
"""The lists of a nested dict, by the keys that lead to each."""


def checksums(frame: pd.DataFrame) -> PerRow:
    """Of each row's numbers. Single precision passes over the removal of a solver's noise."""
    with np.errstate(over="ignore"):
        numbers = frame.to_numpy(np.float32) + 0  # which makes -0 into 0
    return PerRow(zlib.crc32(np.where(np.isnan(row), np.nan, row).tobytes()) for row in numbers)


def _figures(attrs: Mapping[Any, Any]) -> Figures:
    found: Figures = {}
    for name, value in attrs.items():
        if isinstance(value, PerRow):
            found[name,] = value
        elif isinstance(value, dict):
            found |= {(name, *keys): items for keys, items in _figures(value).items()}
    return found


def _replaced(attrs: Mapping[Any, Any], figures: Figures, place: tuple[Any, ...] = ()) -> dict[Any, Any]:
    """A copy with these lists in place of its own. One that has no replacement is left out."""
    copy: dict[Any, Any] = {}
    for name, value in attrs.items():
        keys = (*place, name)
        if keys in figures:
            copy[name] = figures[keys]
        elif isinstance(value, dict):
            copy[name] = _replaced(value, figures, keys)
        elif not isinstance(value, PerRow):
            copy[name] = deepcopy(value)
    return copy


class _Attrs(dict[Any, Any]):
    def __deepcopy__(self, memo: object) -> dict[Any, Any]:
        """This is how pandas hands `.attrs` to a Series or a plain DataFrame, whose rows nobody follows."""
        return _replaced(self, {})


def _relabelling_afterwards(sort: Callable[..., Any]) -> Callable[..., Any]:
    """With `ignore_index`, pandas would move the rows and discard their labels in one step."""

    @wraps(sort)
    def method(frame: PerRowFrame, *args: Any, **options: Any) -> Any:
        if not options.get("ignore_index") or options.get("axis") in (1, "columns"):
            return sort(frame, *args, **options)
        result = sort(frame, *args, **options | {"ignore_index": False})
        relabelled = frame if result is None else result
        relabelled.index = pd.RangeIndex(len(relabelled))
        return result

    return method


class PerRowFrame(pd.DataFrame):
    """Each `PerRow` in `.attrs` follows the rows, and is dropped where these cannot be told apart."""

    _attrs: dict[Any, Any]
    _described: pd.Index | None = None
    """The index of the rows that the lists are about."""

    sort_index = _relabelling_afterwards(pd.DataFrame.sort_index)
    sort_values = _relabelling_afterwards(pd.DataFrame.sort_values)

    @property
    def _constructor(self) -> type[PerRowFrame]:
        return PerRowFrame

    @property
    def attrs(self) -> dict[Any, Any]:
        if not self.index.is_(self._described):  # as after adding a row with `loc`
            self._describe(_replaced(self._attrs, {}))
        return self._attrs

    @attrs.setter
    def attrs(self, value: Mapping[Any, Any]) -> None:
        self._describe(value)

    def _describe(self, attrs: Mapping[Any, Any]) -> None:
        object.__setattr__(self, "_attrs", _Attrs(attrs))
        object.__setattr__(self, "_described", self.index)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "index":
            super().__setattr__(name, value)
            return
        attrs = self.attrs
        super().__setattr__(name, value)
        self.attrs = attrs  # new labels move no row

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Self:
        """pandas calls this on each frame that it derives from `other`, and on some of them twice."""
        attrs = self.attrs
        super().__finalize__(other, method, **options)
        if _figures(attrs):
            self.attrs = attrs
        elif method == "concat":
            self._follow_parts(other.objs)
        elif isinstance(other, PerRowFrame) and method != "shift":  # which moves values under their labels
            self.attrs = _replaced(other.attrs, self._figures_from(other))
        return self

    def _update_inplace(self, result: pd.DataFrame, *args: Any, **options: Any) -> None:
        """What `inplace=True` ends with."""
        attrs = result.__finalize__(self).attrs
        super()._update_inplace(result, *args, **options)
        self.attrs = attrs

    def _follow_parts(self, parts: Sequence[Any]) -> None:
        """As pandas does, it keeps `.attrs` only if the parts agree on what is not per row."""
        figures = [_figures(part.attrs) for part in parts]
        shared = [_replaced(part.attrs, {}) for part in parts]
        are_alike = all(
            isinstance(part, PerRowFrame)
            and part.columns.equals(self.columns)
            and own.keys() == figures[0].keys()
            and rest == shared[0]
            for part, own, rest in zip(parts, figures, shared, strict=True)
        )
        if are_alike and len(self) == sum(map(len, parts)):
            joined = {keys: PerRow(item for own in figures for item in own[keys]) for keys in figures[0]}
            self.attrs = _replaced(parts[0].attrs, joined)

    def _figures_from(self, source: PerRowFrame) -> Figures:
        figures = _figures(source.attrs)
        if not figures or self.index.is_(source.index):
            return figures
        positions = _origins(pd.DataFrame(self), pd.DataFrame(source), figures)
        if positions is None:
            return {}
        return {keys: PerRow(items[at] for at in positions) for keys, items in figures.items()}


def _origins(part: pd.DataFrame, source: pd.DataFrame, figures: Figures) -> list[int] | None:
    """Where each row stood in `source`, by its label and its numbers. None if that leaves a doubt."""
    if part.index.nlevels != source.index.nlevels:
        return None
    labels = part.index.unique()
    candidates = source.index.get_indexer_for(labels)
    if (candidates < 0).any():
        return None
    columns = part.select_dtypes("number").columns.intersection(source.columns)

    def hashes(frame: pd.DataFrame) -> list[int]:
        # Labels become numbers, since pandas cannot hash every mix of them.
        numbered = frame[columns].set_axis(labels.get_indexer_for(frame.index))
        return pd.util.hash_pandas_object(numbered, index=True).tolist()

    found: dict[int, int] = {}
    for row, at in zip(hashes(source.take(candidates)), candidates.tolist(), strict=True):
        twin = found.setdefault(row, at)
        if any(items[twin] != items[at] for items in figures.values()):
            return None
    rows = hashes(part)
    return [found[row] for row in rows] if all(row in found for row in rows) else None
