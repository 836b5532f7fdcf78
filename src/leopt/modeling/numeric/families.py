"""The variables as labelled blocks, with those that `first_stage` names leading."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Block, InputError, Integers, listing
from leopt.modeling.labels import named_like
from leopt.modeling.numeric.catalog import Catalog
from leopt.modeling.numeric.flat_names import FlatNames, suffix_of
from leopt.modeling.numeric.model import Key, Name, name_text


class Family(NamedTuple):
    block: Block
    members: Integers
    """The number of each entry, in the block's order."""


def family(name: str, entries: Mapping[Key, int], like: Sequence[Key] = (), sort: bool = False) -> Family:
    """Entries that fill a product of labels have an axis for each. Any others have one axis of tuples.

    An axis that has the labels of one in `like` takes its names. `sort` is for entries that came in no
    meaningful order: such an axis then takes its order too, and numbers ascend.
    """
    if list(entries) == [()]:
        return Family(Block(name), np.array([entries[()]]))
    is_even = len(set(map(len, entries))) == 1
    axes = [_axis(labels, like, sort) for labels in zip(*entries, strict=True)] if is_even else []
    if axes and math.prod(map(len, axes)) == len(entries):
        block = Block(name, tuple(map(len, axes)), tuple(axes))
        return Family(block, np.array([entries[key] for key in product(*axes)]))
    tuples = _axis(entries, like, sort)
    return Family(Block(name, (len(tuples),), (tuples,)), np.array([entries[key] for key in tuples]))


def _axis(labels: Iterable[Any], like: Sequence[Key], sort: bool) -> tuple[Any, ...]:
    own = dict.fromkeys(labels)
    for axis in like:
        if len(axis) == len(own) and own.keys() == set(axis):
            return axis if sort else named_like(axis, own)
    return tuple(sorted(own) if sort and all(isinstance(label, int) for label in own) else own)


def listed_names(given: Any) -> list[str]:
    """`first_stage` as texts. A library's own variable stands for its name."""
    if isinstance(given, str):
        return [given]
    name = given.name if hasattr(type(given), "name") else None  # a Pyomo slice claims every attribute
    name = name() if callable(name) else name
    is_table = hasattr(type(given), "iloc") or hasattr(type(given), "get_loc")
    if isinstance(name, str) and not is_table:
        return [name]
    if not isinstance(given, Iterable):
        raise InputError(f"first_stage takes the names of variables, but it got {given!r}.")
    items = (
        given.values()
        if isinstance(given, Mapping)
        else sorted(given, key=str)
        if isinstance(given, set)
        else given
    )
    return [name for item in items for name in listed_names(item)]


def _plainly(text: str) -> str:
    """Pyomo quotes some labels, and people put spaces after commas."""
    return re.sub(r"""['"]|(?<=,) +""", "", text)


def _wildcards(text: str) -> re.Pattern[str]:
    text = re.sub(r"(?<=[\[,]):(?=[\],])|\*+", "*", text)
    return re.compile(re.escape(text).replace(r"\*", ".*").replace(r"\?", "."))


class Families:
    """The blocks of one model's variables. `axes` are the labels of the data."""

    def __init__(self, catalog: Catalog, first_stage: Any, axes: Sequence[Key] = ()) -> None:
        self._axes = [*axes, *catalog.first.axes]
        self._flat = FlatNames(label for axis in axes for label in axis)
        self._column = catalog.column
        self._texts = {_plainly(name_text(name)): name for name in catalog.column}
        self._members = defaultdict[str, list[Name]](list)
        for name in catalog.column:
            self._members[_plainly(name if isinstance(name, str) else name[0])].append(name)
        self._is_flat = all(isinstance(name, str) for name in catalog.column)
        rows = [name for name in catalog.first.rows if isinstance(name, str)]
        chosen: dict[Name, tuple[str, Key]] = {}
        for text in listed_names(first_stage):
            chosen = chosen | self._named(text, rows)
        if not self._is_flat:  # the model's own order within each family
            chosen = dict(sorted(chosen.items(), key=lambda item: self._column[item[0]]))
        self.first = self._blocks(chosen)
        self._flat.learn(label for _, key in chosen.values() for label in key)
        self._axes += [axis for own in self.first for axis in own.block.labels or ()]
        rest = [name for name in catalog.column if name not in chosen]
        later = self._blocks(dict(zip(rest, self.split(rest), strict=True)))
        self.second = [own for own in later if own.block.name not in catalog.first.added]
        self.added = [own for own in later if own.block.name in catalog.first.added]

    def split(self, names: Sequence[Any]) -> list[tuple[str, Key]]:
        """The family and the labels of each of these variables or rows."""
        return self._flat.split(names) if self._is_flat else list(names)

    def family(self, name: str, entries: Mapping[Key, int]) -> Family:
        return family(name, entries, self._axes, sort=self._is_flat)

    def _blocks(self, names: Mapping[Name, tuple[str, Key]]) -> list[Family]:
        entries = defaultdict[str, dict[Key, int]](dict)
        for name, (own, key) in names.items():
            entries[own][key] = self._column[name]
        return [self.family(own, members) for own, members in entries.items()]

    def _named(self, given: str, rows: Sequence[str]) -> dict[Any, tuple[str, Key]]:
        text = _plainly(given)
        found: list[Any] = self._members.get(text) or ([self._texts[text]] if text in self._texts else [])
        stem = None
        if not found and re.search(r"[*?]|[\[,]:[\],]", text):
            pattern = _wildcards(text)
            found = [name for own, name in self._texts.items() if pattern.fullmatch(own)]
            found = found or [
                name for own in filter(pattern.fullmatch, self._members) for name in self._members[own]
            ]
            stem = re.split(r"_?[(\[]?[*?]", text)[0]
        elif not found and self._is_flat:
            found = self._flat.members(text, list(map(str, self._column)), rows)
            found = found or [
                name for name in self._column if re.fullmatch(rf"{re.escape(text)}\d+", str(name))
            ]
            stem = text
        if not found:
            choices = dict.fromkeys(own for own, _ in self.split(list(self._column)))
            raise InputError(f"first_stage lists {given!r}, but the variables are {listing(choices, 20)}.")
        if not self._is_flat:
            return {name: name for name in found}
        suffixes = [stem and suffix_of(name, stem) for name in found]
        if not stem or stem in self._column or not all(suffixes):
            return {name: (name, ()) for name in found}
        keys = self._flat.keys(list(map(str, suffixes)))
        return {name: (stem, key) for name, key in zip(found, keys, strict=True)}
