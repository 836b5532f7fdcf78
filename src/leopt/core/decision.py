"""Numbers under the user's names: a decision, a scenario, a second stage or prices."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from leopt.core.arrays import Floats
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import InputError, listing
from leopt.core.export import Exportable
from leopt.core.layout import Block, Layout, key_name
from leopt.core.long_layout import is_long, read_long

if TYPE_CHECKING:
    import pandas as pd


_SEPARATORS = str.maketrans("-+[] >/,(", "_________", ")'")


def flat_text(name: object) -> str:
    """A name or a label as it stands in PuLP's names, which have underscores for spaces and brackets."""
    return str(name).replace("_(", "_").replace(",_", "_").removesuffix("]").translate(_SEPARATORS)


def label_parts(label: Hashable) -> tuple[Hashable, ...]:
    return label if isinstance(label, tuple) else (label,)


def flat_names(layout: Layout) -> list[str]:
    """Each entry's name, as `flat_text` gives it."""
    return [
        "_".join(map(flat_text, (block.name, *(part for label in key for part in label_parts(label)))))
        for block in layout.blocks
        for key in (block.keys() if block.shape else [()])
    ]


class Values(Mapping[str, Any]):
    """Maps each block's name to its value: a float, or an array of the block's shape.

    One entry can be read by its label too: `decision["fish"]` or `decision["order[fish]"]`, or by
    PuLP's name for it: `decision["order_fish"]`.
    """

    _what = "The values"
    _kind = "name"
    _absent = "There are no values."

    def __init__(self, layout: Layout, vector: Floats) -> None:
        self.layout = layout
        self.vector = vector[: layout.size] + 0.0  # a copy, and without negative zeros
        self.vector.flags.writeable = False

    @classmethod
    def parse(cls, layout: Layout, given: Any, uncertain: Layout | None = None) -> Self:
        """From a mapping by variable or by entry, a Series, a one-row DataFrame, a long plan or an array.

        In a long plan, a variable without labels has those of the `uncertain` parameters.
        """
        what = cls._what
        if isinstance(given, str | PathLike):
            raise InputError(f"{what} is {str(given)[:80]!r}. To use a saved one, pass leopt.load(path).")
        if not hasattr(given, "keys"):  # a Solution, or a saved result
            given = getattr(given, "decision", getattr(given, "decisions", given))
        if given is None:
            raise InputError(cls._absent)
        if is_long(given, layout):
            return cls(layout, read_long(given, layout, uncertain, what))
        if isinstance(given, Values):
            given = dict(zip(given.layout.names, given.vector, strict=True))
        if isinstance(given, Mapping) and set(given) == set(layout.by_name):
            parts = [block.arrange(given[block.name], f"{what} {block.name!r}") for block in layout.blocks]
            return cls(layout, np.concatenate([[], *(part.ravel() for part in parts)]))
        if isinstance(given, Mapping) and set(map(flat_text, given)) == set(flat := flat_names(layout)):
            names = dict(zip(flat, layout.names, strict=True))
            if len(names) == len(given) == layout.size:  # by PuLP's names
                given = {names[flat_text(key)]: value for key, value in given.items()}
        if isinstance(given, Mapping) and not (given and all(layout.find(key) is not None for key in given)):
            raise InputError(
                f"{what} gives {listing(map(repr, given)) or 'nothing'}, but the {cls._kind}s are "
                f"{listing(map(repr, layout.by_name))}."
            )
        values = [given]
        columns = None
        if hasattr(given, "columns"):
            values = given
        elif hasattr(given, "keys"):
            values = [[value for _, value in given.items()]]
            columns = list(given.keys())
        row = Scenarios(values, columns=columns, what=f"{what}'s values")
        if len(row) != 1:
            raise InputError(f"{what} must be one row, but it has {len(row)}.")
        return cls(layout, row.arranged(layout, what)[0])

    def __getitem__(self, key: Any) -> Any:
        name = key_name(key)
        if name in self.layout.by_name:
            block, span = self.layout.by_name[name]
            values = self.vector[span].reshape(block.shape)
            return values.copy() if block.shape else float(values)
        position = self.layout.find(name)
        if position is None and isinstance(name, str):
            position = self._flat_positions.get(flat_text(name))
        if position is None:
            raise KeyError(f"{name} is not a {self._kind}. They are: {listing(self)}.")
        return float(self.vector[position])

    @cached_property
    def _flat_positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(flat_names(self.layout))}

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.by_name)

    def __len__(self) -> int:
        return len(self.layout.by_name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return set(self) == set(other) and all(np.array_equal(self[name], other[name]) for name in self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.layout.describe(self.vector)})"

    def to_series(self) -> pd.Series:
        """One value per entry, indexed by its full name."""
        import pandas as pd

        return pd.Series(self.vector, index=self.layout.names, copy=True)


class Decision(Values, Exportable):
    """The values of the first-stage variables.

    `decision["order"]` is an array of that variable's shape. `decision["fish"]`, `decision["order[fish]"]`
    and PuLP's `decision["order_fish"]` are one labelled entry.

    Attributes:
        vector: All the entries in the model's order, read-only.
    """

    _what = "The decision"
    _kind = "first-stage variable"
    _absent = "There is no decision. A solve that is stopped early may not have found one."

    def to_series(self) -> pd.Series:
        """One value per entry, indexed by its label."""
        return super().to_series().set_axis(self.layout.headers)

    def to_frame(self) -> pd.DataFrame:
        """One row, with a column for each entry, as in the table that `decide` returns."""
        return self.to_series().to_frame().T

    def axis_labels(self) -> dict[str, list[tuple[str, ...]]]:
        """Each variable's labels by axis, as text. A model that lists them in another order needs them."""
        return {
            block.name: [Layout([Block(block.name, (len(axis),), (axis,))]).headers for axis in block.labels]
            for block in self.layout.blocks
            if block.labels
        }

    def as_record(self) -> dict[str, Any]:
        return {"kind": "Decision", "decision": self, "labels": self.axis_labels()}

    def _exported(self) -> dict[str, Any]:
        return dict(self)
