"""The data that a builder takes, as a flat vector and back in the form of the user's examples."""

from collections.abc import Iterator, Mapping
from copy import copy
from numbers import Integral, Number
from typing import Any

import numpy as np

from leopt.core import Block, Floats, InputError, finite_numbers
from leopt.core.layout import label_text
from leopt.core.nested import indexes_of, leaves
from leopt.modeling.labels import named_like
from leopt.modeling.numeric.families import family
from leopt.modeling.numeric.model import Key


class Example:
    """One argument of the builder. `is_known` lets it be infinite, and keeps its whole numbers whole."""

    def __init__(self, name: str, example: Any, is_known: bool) -> None:
        what = f"{'known' if is_known else 'uncertain'}[{name!r}]"
        if hasattr(example, "columns") and not hasattr(example, "iloc"):
            raise InputError(f"{what} must be a number, an array, a list, a dict or a pandas table.")
        found = list(leaves(example))
        keys = [key for key, _ in found]
        values = finite_numbers(
            [value for _, value in found],
            what,
            lambda at: label_text(keys[at[0]]) or "it",
            or_infinite=is_known,
        )
        if not keys or len(set(keys)) < len(keys):
            raise InputError(f"{what} {'repeats a label' if keys else 'is empty'}.")
        axes = _axes(example)
        block, self._order = family(name, dict(zip(keys, range(len(keys)), strict=True)), axes)
        if _is_flat(example) and (np.diff(self._order) < 0).any():
            # An axis for each part of the keys would put the columns of an array in another order.
            block = Block(name, (len(keys),), (named_like(axes[0], keys),))
            self._order = np.arange(len(keys))
        is_plain = block.labels and all(axis == tuple(range(len(axis))) for axis in block.labels)
        self.block: Block = block._replace(labels=None) if is_plain and not axes else block
        self.values = values[self._order]
        """In the order of the block."""
        self._is_whole = np.array([is_known and isinstance(value, Integral) for _, value in found])
        self._form = _refilled(example, iter(values.tolist()))

    def like(self, values: Floats) -> Any:
        """A new object of the example's form that holds these values, given in the order of the block."""
        flat = np.empty(len(values))
        flat[self._order] = values
        numbers = flat.tolist()
        with np.errstate(invalid="ignore"):
            for position in np.flatnonzero(self._is_whole & (flat % 1 == 0)).tolist():
                numbers[position] = int(numbers[position])
        return _refilled(self._form, iter(numbers))


def _is_flat(example: Any) -> bool:
    """Whether it is a Series, or a dict of numbers."""
    return hasattr(example, "items") and all(isinstance(item, Number) for _, item in example.items())


def _axes(example: Any) -> list[Key]:
    if isinstance(example, Mapping):
        return [tuple(example)]
    indexes = indexes_of(example)
    indexes += [own.unique(level) for own in indexes if own.nlevels > 1 for level in range(own.nlevels)]
    return [named_like(index, index.tolist()) for index in indexes]


def _refilled(example: Any, numbers: Iterator[Any]) -> Any:
    if isinstance(example, Mapping):
        filled: Any = copy(example) if isinstance(example, dict) else {}  # a defaultdict stays one
        for label, item in example.items():
            filled[label] = _refilled(item, numbers)
        return filled
    if isinstance(example, list | tuple):
        items = [_refilled(item, numbers) for item in example]
        return getattr(example, "_make", list if isinstance(example, list) else tuple)(items)
    if not np.ndim(example):
        return next(numbers)
    values = np.array([next(numbers) for _ in range(example.size)]).reshape(example.shape)
    if hasattr(example, "iloc"):
        more = {"name": example.name} if example.ndim == 1 else {"columns": example.columns}
        return type(example)(values, index=example.index, **more)
    return example.copy(data=values) if hasattr(example, "get_index") else values
