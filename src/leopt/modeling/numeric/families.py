"""The variables as labelled blocks, with those that `first_stage` names leading."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Block, InputError, Integers, listing, located
from leopt.core.decision import flat_text, label_parts
from leopt.modeling.labels import named_like
from leopt.modeling.numeric.catalog import Catalog
from leopt.modeling.numeric.flat_names import FlatNames, suffix_of
from leopt.modeling.numeric.model import Key, Name, NumericModel, name_text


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
    if hasattr(type(given), "parent_component") and not given.is_indexed():  # Pyomo writes labels its own way
        key = () if given.index() is None else label_parts(given.index())
        return [name_text((given.parent_component().name, key))]
    name = given.name if hasattr(type(given), "name") else None  # a Pyomo slice claims every attribute
    name = name() if callable(name) else name
    is_table = hasattr(type(given), "iloc") or hasattr(type(given), "get_loc")
    if isinstance(name, str) and not is_table:
        return [name]
    if not isinstance(given, Iterable):
        raise InputError(f"Expected a name or a list of names, as for first_stage, but got {given!r}.")
    items = given.values() if isinstance(given, Mapping) else given
    items = sorted(items, key=str) if isinstance(items, set) else items
    return [name for item in items for name in listed_names(item)]


def _plainly(text: str) -> str:
    """Pyomo quotes some labels, and people put spaces after commas."""
    return re.sub(r"""['"]|(?<=,) +""", "", text)


def _wildcards(text: str) -> re.Pattern[str]:
    text = re.sub(r"(?<=[\[,]):(?=[\],])|\*+", "*", text)
    return re.compile(re.escape(text).replace(r"\*", ".*").replace(r"\?", "."))


class _Names:
    """Finds the variables, or the rows, that a text names. `others` are the names of the other kind."""

    def __init__(
        self, kind: str, names: Iterable[Name], others: Iterable[Name], flat: FlatNames, model: NumericModel
    ) -> None:
        self._model = model
        self._kind = kind
        self._flat = flat
        self._texts = {_plainly(name_text(name)): name for name in names}
        self._members = defaultdict[str, list[Name]](list)
        for name in self._texts.values():
            self._members[_plainly(name if isinstance(name, str) else name[0])].append(name)
        self._flat_names = [name for name in self._texts.values() if isinstance(name, str)]
        self._texts = {flat_text(name): name for name in self._flat_names} | self._texts
        self._others = [name for name in others if isinstance(name, str)]

    def find(self, given: str) -> dict[Name, tuple[str, Key]]:
        """Each with its family and its labels."""
        stem, found = self._search(_plainly(given))
        if not found and self._flat_names:  # PuLP respells names, as `extra cook`, and so do results
            stem, found = self._search(flat_text(_plainly(given)))
        if not found:
            flat = [own for own, _ in self._flat.split(self._flat_names)]
            choices = listing(dict.fromkeys(flat or self._members), 20)
            raise InputError(f"No {self._kind} is named {given!r}. The {self._kind}s are {choices}.")
        if not self._flat_names:
            return dict(zip(found, found, strict=True))
        suffixes = [suffix_of(name, stem) or "" for name in found]
        if not stem or stem in self._texts or not all(suffixes):
            return {name: (name, ()) for name in found}
        return {name: (stem, key) for name, key in zip(found, self._flat.keys(suffixes), strict=True)}

    def _search(self, text: str) -> tuple[str, list[Any]]:
        """The part of the text that names the family, and the names that the text stands for."""
        if text in self._members or text in self._texts:
            return text, self._members.get(text) or [self._texts[text]]
        if re.search(r"[*?]|[\[,]:[\],]", text):
            fits = _wildcards(text).fullmatch
            found = [name for own, name in self._texts.items() if fits(own)]
            found = found or [name for own in filter(fits, self._members) for name in self._members[own]]
            return re.split(r"_?[(\[]?[*?]", text)[0], list(dict.fromkeys(found))
        members = self._flat.members(text, self._flat_names, self._others, self._share_a_limit)
        return text, members or list(filter(re.compile(rf"{re.escape(text)}\d+").fullmatch, self._flat_names))

    def _share_a_limit(self, names: Collection[str]) -> bool:
        model = self._model
        is_member = np.array([False, *(name in names for name in model.variables)])
        fits = is_member[model.variable] & (model.coefficient > 0)
        count = len(model.rows) + 1
        is_total = np.bincount(model.slot[fits], minlength=count) == len(names)
        is_total &= np.bincount(model.slot, minlength=count) == len(names)
        return bool((is_total[1:] & np.isfinite(model.row_upper) & np.isinf(model.row_lower)).any())


class Families:
    """The blocks of one model's variables. `axes` are the labels of the data."""

    def __init__(self, catalog: Catalog, first_stage: Any, axes: Sequence[Key] = ()) -> None:
        self._axes = [*axes, *catalog.first.axes]
        self._flat = FlatNames(label for axis in axes for label in axis)
        self._column = catalog.column
        self._is_flat = all(isinstance(name, str) for name in catalog.column)
        self._variables = _Names("variable", catalog.column, catalog.first.rows, self._flat, catalog.first)
        chosen: dict[Name, tuple[str, Key]] = {}
        for text in listed_names(first_stage):
            with located("first_stage"):
                chosen |= self._variables.find(text)
        if not self._is_flat:  # the model's own order within each family
            chosen = dict(sorted(chosen.items(), key=lambda item: self._column[item[0]]))
        self.first = self._blocks(chosen)
        self._flat.learn(label for _, key in chosen.values() for label in key)
        self._axes += [axis for own in self.first for axis in own.block.labels or ()]
        rest = [name for name in catalog.column if name not in chosen]
        later = self._blocks(dict(zip(rest, self.split(rest), strict=True)))
        self.second = [own for own in later if own.block.name not in catalog.first.added]
        self.added = [own for own in later if own.block.name in catalog.first.added]

    def named(self, text: str) -> Family:
        """The variables of either stage that a name, a family or a pattern stands for, as one block."""
        found = self._variables.find(text)
        blocks = self._blocks(found)
        if len(blocks) == 1:
            return blocks[0]
        return family(text, {(name_text(name),): self._column[name] for name in found})

    def named_rows(self, given: Any, model: NumericModel) -> set[Name]:
        names = _Names("constraint", model.rows, self._column, self._flat, model)
        return {row for text in listed_names(given) for row in names.find(text)}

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
