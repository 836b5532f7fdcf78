"""The user's names for the entries of a flat vector, and how a table's columns meet them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from leopt.core.arrays import Floats, Integers, finite_numbers
from leopt.core.errors import InputError, listing
from leopt.core.nested import leaves


class Axis(tuple[Hashable, ...]):
    """The labels of one axis that came as a named pandas index. A long plan's columns take its `names`."""

    names: tuple[Hashable, ...]


class Block(NamedTuple):
    """One variable, parameter or constraint. Its entries are flattened row by row."""

    name: str
    shape: tuple[int, ...] = ()
    labels: tuple[tuple[Hashable, ...], ...] | None = None
    """One tuple per axis. A scalar may have one axis with one label."""
    auxiliary: bool = False
    """Added by leopt, as for an atom, and so no part of a decision."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def keys(self) -> Iterator[tuple[Hashable, ...]]:
        """Each entry's labels, or its indices."""
        return product(*(self.labels or [range(length) for length in self.shape]))

    def arrange(self, value: Any, what: str, *, or_infinite: bool = False) -> Floats:
        """`value` in this block's shape. A Series, mapping or DataFrame meets the labels by name."""
        if self._is_nested(value):
            value = dict(leaves(value))
        if isinstance(value, Mapping) or (hasattr(value, "index") and getattr(value, "ndim", 0) == 1):
            keys = list(value.keys())
            items = [item for _, item in value.items()]
            numbers = finite_numbers(
                items, what, lambda position: repr(keys[position[0]]), or_infinite=or_infinite
            )
            return numbers[Layout([self]).match(keys, what)].reshape(self.shape)
        numbers = finite_numbers(value, what, or_infinite=or_infinite)
        if hasattr(value, "columns") and len(self.shape) == 2:
            for axis, names in enumerate((value.index, value.columns)):
                side = Block(self.name, (self.shape[axis],), self.labels and (self.labels[axis],))
                numbers = numbers.take(Layout([side]).match(list(names), what), axis)
        if numbers.shape != self.shape and not numbers.size == self.size == 1:
            raise InputError(f"{what} has shape {numbers.shape}, but {self.name} has shape {self.shape}.")
        return numbers.reshape(self.shape)

    def _is_nested(self, value: Any) -> bool:
        """Such as a dict of dicts, a dict of lists or a list of dicts."""
        if isinstance(value, Mapping):
            has_rows = len(value) != self.size
            return any(hasattr(row, "items") or (has_rows and np.iterable(row)) for row in value.values())
        return isinstance(value, list | tuple) and any(isinstance(row, Mapping) for row in value)


def label_text(key: Hashable) -> str:
    if isinstance(key, datetime) and key.time() == time():  # a day is named as tables name it
        return key.date().isoformat()
    return ",".join(map(label_text, key)) if isinstance(key, tuple) else str(key)


def key_name(key: Any) -> Any:
    """The name of a CVXPY variable or parameter. Any other key stays as it is."""
    return key.name() if callable(getattr(key, "name", None)) else key


class Entry(str):
    """A column name from a dict's key. It meets the model by name alone, never by its place in the table."""

    parameter: str
    position: int
    shape: tuple[int, ...]
    is_labelled: bool
    is_numbered = False
    """Whether its table has the columns `0, 1, 2, ...`, which are labels only if the model has just those."""

    @staticmethod
    def under(key: Any, shape: tuple[int, ...], labels: Sequence[Hashable] | None) -> list[Entry]:
        """The names of an array's entries. `key` is a name, a label or a CVXPY parameter."""
        name = label_text(key_name(key))
        is_numbered = labels is not None and len(labels) > 1 and list(labels) == list(range(len(labels)))
        labels = None if is_numbered or (labels and None in labels) else labels
        entries = [Entry(f"{name}[{label_text(label)}]") for label in labels or np.ndindex(shape)]
        if len(entries) == 1:
            entries = [Entry(name)]
            shape = (1,)
            labels = None
        for position, entry in enumerate(entries):
            vars(entry).update(parameter=name, position=position, shape=shape, is_labelled=bool(labels))
            entry.is_numbered = is_numbered
        return entries


def _loosely(name: str) -> str:
    return ",".join(" ".join(part.split()) for part in normalize("NFC", name.casefold()).split(","))


class Layout:
    """Blocks laid end to end."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.blocks = tuple(blocks)
        self.starts: Integers = np.cumsum([0, *(block.size for block in self.blocks)])
        self.size = int(self.starts[-1])

    @staticmethod
    def scalars(names: Iterable[str]) -> Layout:
        return Layout(Block(name) for name in names)

    def __repr__(self) -> str:
        return f"Layout({listing(block.name for block in self.blocks)})"

    def spans(self) -> Iterator[tuple[Block, slice]]:
        """Each block with its positions in the flat vector."""
        for block, start in zip(self.blocks, self.starts.tolist(), strict=False):
            yield block, slice(start, start + block.size)

    def block_at(self, position: int) -> Block:
        return self.blocks[np.searchsorted(self.starts, position, side="right") - 1]

    @property
    def is_labelled(self) -> bool:
        return any(block.labels for block in self.blocks)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each entry's full name: `tv`, `order[fish]` or `flow[0,2]`."""
        return tuple(
            f"{block.name}[{label_text(key)}]" if block.shape else block.name
            for block in self.blocks
            for key in block.keys()  # noqa: SIM118
        )

    @cached_property
    def headers(self) -> tuple[str, ...]:
        """Each entry's column name: its label alone, unless its block shares a label with another."""
        labels = [[label_text(key) for key in block.keys()] if block.labels else [] for block in self.blocks]  # noqa: SIM118
        uses: Counter[str] = Counter()
        for own, (_, span) in zip(labels, self.spans(), strict=True):
            uses.update([*own, *set(self.names[span]).difference(own)])
        return tuple(
            header
            for own, (_, span) in zip(labels, self.spans(), strict=True)
            for header in (own if own and all(uses[label] == 1 for label in own) else self.names[span])
        )

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {name: i for names in (self.names, self.headers) for i, name in enumerate(names)}
        loose: dict[str, int] = {}
        for name, position in exact.items():
            if loose.setdefault(_loosely(name), position) != position:
                loose[_loosely(name)] = -1
        return exact, loose

    @cached_property
    def by_name(self) -> dict[str, tuple[Block, slice]]:
        return {block.name: (block, span) for block, span in self.spans()}

    @cached_property
    def _numbered(self) -> set[str]:
        """The vectors whose labels are `0, 1, 2, ...` in any order."""
        return {
            one.name
            for one in self.blocks
            if one.labels and set(one.labels[0]) == set(range(one.size)) and len(one.shape) == 1
        }

    def find(self, column: Hashable) -> int | None:
        """The entry that a column names. Case and stray spaces matter only where they tell entries apart."""
        if isinstance(column, Entry) and column.parameter in self.by_name:
            block, span = self.by_name[column.parameter]
            has_labels = column.is_labelled or (column.is_numbered and block.name in self._numbered)
            if not (block.labels and has_labels):
                return span.start + column.position if column.shape in (block.shape, (block.size,)) else None
        exact, loose = self._positions
        name = label_text(column)
        position = exact[name] if name in exact else loose.get(_loosely(name), -1)
        return None if position < 0 else position

    def match(self, columns: Sequence[Hashable], what: str) -> Integers:
        """For each entry, the index of its column: by name, or by position when one side has no labels.

        The columns `0, 1, 2, ...` count as unlabelled, unless they are just the entries' labels. If some
        columns are None, all go by position.
        """
        if any(column is None for column in columns):
            return self._in_place(columns, what)
        can_name = self.is_labelled or any(block.name.strip().isdigit() for block in self.blocks)
        if not can_name and list(columns) == list(range(self.size)):  # it spares naming every entry
            return np.arange(self.size)
        found = [self.find(column) for column in columns]
        matched = Counter(position for position in found if position is not None)
        if len(columns) == len(matched) == self.size:
            return np.argsort(np.array(found, np.int64))
        by_name = self.is_labelled or matched or any(isinstance(column, Entry) for column in columns)
        if list(columns) == list(range(len(columns))) or not by_name:
            if len(columns) == self.size:
                return np.arange(self.size)
            raise InputError(
                f"{what}: expected {self.size} values, for {listing(self.names) or 'no entries'}, "
                f"but got {len(columns)}."
            )
        faults: dict[str, Sequence[Hashable]] = {
            "no column for": [name for i, name in enumerate(self.headers) if i not in matched],
            "the model has no entry named": [c for c, i in zip(columns, found, strict=True) if i is None],
            "more than one column for": [self.headers[i] for i, count in matched.items() if count > 1],
        }
        for column in faults["the model has no entry named"]:
            if isinstance(column, Entry) and column.parameter in self.by_name and not column.is_labelled:
                wanted = self.by_name[column.parameter][0].shape
                raise InputError(f"{what}: {column.parameter} has shape {wanted}, not {column.shape}.")
        causes = [f"{fault} {listing(map(repr, names))}" for fault, names in faults.items() if names]
        raise InputError(f"{what}: {'; '.join(causes)}.")

    def _in_place(self, columns: Sequence[Hashable], what: str) -> Integers:
        """By position, which the names that there are must not contradict."""
        order = self.match(range(len(columns)), what)
        for position, column in enumerate(columns):
            if column is not None and self.find(column) not in (None, position):
                raise InputError(
                    f"{what}: {column!r} stands in the place of {self.headers[position]!r}.",
                    hint="List the parts in the model's order, or give them all by name in a dict.",
                )
        return order

    def describe(self, values: Floats, positions: Iterable[int] | None = None) -> str:
        """`name = value` for the first few entries, for a message."""
        shown = range(self.size) if positions is None else positions
        return listing(f"{self.names[i]} = {values[i]:.6g}" for i in shown)
