"""The `labels=` argument, checked against the model's variables and parameters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from leopt.core import Block, InputError, Layout, listing
from leopt.core.layout import Axis
from leopt.modeling.forms import Shape


def labelled_blocks(shapes: Mapping[str, Shape], labels: Any) -> dict[str, Block]:
    """A block for each name, with its labels if it has any."""
    labels = {} if labels is None else labels
    if not isinstance(labels, Mapping):
        raise InputError(f"labels must map names to lists of labels, but it is a {type(labels).__name__}.")
    if strangers := [name for name in labels if not isinstance(name, str) or name not in shapes]:
        raise InputError(
            f"labels has the key {listing(map(repr, strangers))}, but its keys must be the names of "
            f"variables or parameters. The model has: {listing(map(repr, shapes), 20)}."
        )
    return {
        name: Block(name, shape, _axes(name, shape, labels[name]) if name in labels else None)
        for name, shape in shapes.items()
    }


def _is_list(given: Any) -> bool:
    ordered = isinstance(given, Iterable) and not isinstance(given, str | bytes | set | frozenset)
    return ordered and getattr(given, "ndim", 1) > 0


def _axes(name: str, shape: Shape, given: Any) -> tuple[tuple[Hashable, ...], ...]:
    what = f"labels[{name!r}]"
    lengths = shape or (1,)
    if isinstance(given, str) and lengths == (1,):
        given = [given]
    wanted = "one list per axis" if len(lengths) > 1 else "a list" if shape else "one string"
    misshapen = InputError(f"{what} must be {wanted}, because {name} has shape {shape}.")
    if not _is_list(given):
        raise misshapen
    items = list(given)
    whole = given if hasattr(given, "name") else items  # a pandas index keeps its names
    nested = len(items) == len(lengths) and all(map(_is_list, items))
    # A tuple alone in a list of length one is a label, as from a MultiIndex.
    if len(lengths) == 1 and (not nested or (lengths == (1,) and isinstance(items[0], tuple))):
        items = [whole]
    elif not nested:
        raise misshapen
    return tuple(
        _axis(what if len(lengths) == 1 else f"Axis {axis} of {what}", axis_labels, length)
        for axis, (axis_labels, length) in enumerate(zip(items, lengths, strict=True))
    )


def _axis(what: str, given: Iterable[Any], length: int) -> tuple[Hashable, ...]:
    labels = tuple(
        item.item() if isinstance(item, np.number | np.str_ | np.bool_) else item for item in given
    )
    if len(labels) != length:
        raise InputError(f"{what} has {len(labels)} labels for {length} entries.")
    if not all(isinstance(label, Hashable) for label in labels):
        raise InputError(f"{what} must hold strings, numbers or dates, not lists.")
    # Columns meet labels by their text, so 1 and "1" are the same label.
    texts = Counter(Layout([Block("", (length,), (labels,))]).names)
    if repeated := [text[1:-1] for text, count in texts.items() if count > 1]:
        raise InputError(f"{what} repeats {listing(map(repr, repeated))}.")
    return named_like(given, labels)


def named_like(index: Any, labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """The labels of an axis, under the names of this pandas index or `Axis` if it has any."""
    names = tuple(getattr(index, "names", None) or [getattr(index, "name", None)])
    if None in names:
        return tuple(labels)
    axis = Axis(labels)
    axis.names = names
    return axis
