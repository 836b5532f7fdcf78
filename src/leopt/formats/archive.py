"""Objects that refer to each other, as strict JSON that loses nothing.

Each object and array is kept once, in a table, after all that it refers to. Only the `Kind`s that the caller
lists can be stored, and nothing but their `build` is ever called on a file's content.
"""

from __future__ import annotations

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leopt.core.distributions.base import MAX_VALUES
from leopt.core.layout import Axis, label_text

_TYPES = {"f": "<f8", "i": "<i8", "u": "<u8", "b": "|b1"}


class UnstorableError(Exception):
    """A value of no listed kind, such as the user's function."""


class Kind(NamedTuple):
    """How one class is stored. Files hold its `name` and those of its parts, so neither may change."""

    name: str
    type: type
    parts: Callable[[Any], Mapping[str, Any]]
    build: Callable[..., Any]

    @staticmethod
    def of(kind: Any, without: Iterable[str] = ()) -> Kind:
        """By its fields, or else by its attributes. Fields that it is stored `without` need a default."""
        if is_dataclass(kind) or hasattr(kind, "_fields"):
            names = getattr(kind, "_fields", None) or [field.name for field in fields(kind) if field.init]
            kept = [name for name in names if name not in without]
            return Kind(
                kind.__name__, kind, lambda value: {name: getattr(value, name) for name in kept}, kind
            )

        def attributes(value: Any) -> dict[str, Any]:
            items = vars(value).items()
            return {
                name: one for name, one in items if not isinstance(getattr(kind, name, None), cached_property)
            }

        def build(**parts: Any) -> Any:
            value = kind.__new__(kind)
            vars(value).update(parts)
            return value

        return Kind(kind.__name__, kind, attributes, build)


class Archive:
    """`stand_in` is asked about every value, and gives what to store in its place."""

    def __init__(self, kinds: Iterable[Kind], stand_in: Callable[[Any], Any] = lambda value: value) -> None:
        self._kinds = {kind.type: kind for kind in kinds}
        self._stand_in = stand_in
        self._table: list[Any] = []
        self._places: dict[Any, int] = {}
        self._held: list[Any] = []  # so that no id is used again

    def can_store(self, value: Any) -> bool:
        """What it finds on the way stays in the table."""
        try:
            self._data(value)
        except UnstorableError:
            return False
        return True

    def record(self, value: Any) -> dict[str, Any]:
        root = self._data(value)
        table = [_packed(item) if isinstance(item, np.ndarray) else item for item in self._table]
        return {"check": _check(root, table), "root": root, "table": table}

    def _data(self, value: Any) -> Any:
        value = self._stand_in(value)
        if type(value) in self._kinds:
            return self._object(value, self._kinds[type(value)])
        if isinstance(value, np.generic):
            return self._data(value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, date | time | timedelta | Enum) or _is_pandas_label(value):
            return label_text(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in _TYPES:
            return self._array(value)
        if type(value) is list:
            return list(map(self._data, value))
        if type(value) in (tuple, range, Axis):
            return {"tuple": list(map(self._data, value))}
        if type(value) is dict:
            return {"dict": [[self._data(key), self._data(item)] for key, item in value.items()]}
        raise UnstorableError(type(value).__name__)

    def _object(self, value: Any, kind: Kind) -> dict[str, int]:
        if id(value) not in self._places:
            parts = {name: self._data(part) for name, part in kind.parts(value).items()}
            self._held.append(value)
            self._add(id(value), {"is": kind.name, "parts": parts})
        return {"at": self._places[id(value)]}

    def _array(self, array: np.ndarray) -> dict[str, int]:
        array = np.asarray(array, _TYPES[array.dtype.kind])
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._places:
            self._add(key, array)
        return {"at": self._places[key]}

    def _add(self, key: Any, item: Any) -> None:
        self._places[key] = len(self._table)
        self._table.append(item)


def unpacked(record: Mapping[str, Any], kinds: Iterable[Kind]) -> Any:
    """The value that `Archive.record` stored. A damaged one raises ValueError, TypeError or LookupError."""
    if record["check"] != _check(record["root"], record["table"]):
        raise ValueError("it fails its checksum.")
    builders = {kind.name: kind.build for kind in kinds}
    built: list[Any] = []

    def value(data: Any) -> Any:
        match data:
            case list():
                return list(map(value, data))
            case {"at": place}:
                # Equal arrays are stored once, but need not stay equal.
                return built[place].copy() if isinstance(built[place], np.ndarray) else built[place]
            case {"tuple": items}:
                return tuple(map(value, items))
            case {"dict": items}:
                return dict(map(value, items))
            case {"float": text}:
                return float(text)
        return data

    for item in record["table"]:
        if "array" in item:
            built.append(_unpacked_array(item))
        else:
            built.append(builders[item["is"]](**{name: value(part) for name, part in item["parts"].items()}))
    return value(record["root"])


def _packed(array: np.ndarray) -> dict[str, Any]:
    text = base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()
    return {"array": array.dtype.kind, "shape": list(array.shape), "zlib": text}


def _unpacked_array(item: Mapping[str, Any]) -> np.ndarray:
    size = min(math.prod(item["shape"]), MAX_VALUES) * 8
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(item["zlib"]), size + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    return np.frombuffer(data, _TYPES[item["array"]]).reshape(item["shape"])


def _check(root: Any, table: list[Any]) -> str:
    return hashlib.sha256(json.dumps([root, table], sort_keys=True).encode()).hexdigest()[:32]


def _is_pandas_label(value: Any) -> bool:
    return type(value).__module__.startswith("pandas._libs")
