"""Variables of which only some entries are in the first stage, such as `q[:, 0]`."""

from itertools import compress
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.index import index, special_index

from leopt.core import Block, Booleans, Integers
from leopt.modeling.labels import named_like


class Part(NamedTuple):
    """The entries of a variable that one stage holds."""

    variable: Any
    is_first: bool
    kept: Booleans | None
    """Flat, or None for the whole variable."""

    def of(self, values: np.ndarray) -> np.ndarray:
        """From flat values of the whole variable."""
        return values if self.kept is None else values[self.kept]

    def block(self, whole: Block) -> Block:
        """Its entries keep their labels or indices. A decision loses an axis of one, such as its period."""
        if self.kept is None:
            return whole
        kept = self.kept.reshape(whole.shape)
        used = [np.unique(positions) for positions in kept.nonzero()]
        if not kept[np.ix_(*used)].all():
            keys = tuple(compress(whole.keys(), self.kept))
            return Block(whole.name, (len(keys),), (keys,))
        shown = [axis for axis, own in enumerate(used) if len(own) > 1 or not self.is_first] or range(
            kept.ndim
        )
        labels = whole.labels or [range(length) for length in whole.shape]
        axes = tuple(
            named_like(labels[axis], [labels[axis][position] for position in used[axis].tolist()])
            for axis in shown
        )
        is_plain = not whole.labels and all(len(used[axis]) == whole.shape[axis] for axis in shown)
        return Block(whole.name, tuple(map(len, axes)), None if is_plain else axes)


def selection(item: Any) -> tuple[cp.Variable, Integers] | None:
    """The variable that `item` is, or is a slice of, and the flat positions of those entries."""
    keys = []
    while isinstance(item, index | special_index):
        keys.append(item.get_data()[-1])
        item = item.args[0]
    if not isinstance(item, cp.Variable):
        return None
    positions = np.arange(item.size).reshape(item.shape)
    for key in reversed(keys):
        positions = positions[key]
    return item, np.ravel(positions)


def joined_order(in_first: Booleans) -> Integers:
    """Where each entry of a variable is, once its second-stage entries follow those of the first stage."""
    return np.argsort(np.argsort(~in_first, kind="stable"))
