"""An array of expressions as sparse terms, and the operations that only move terms around."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from leopt.core import Booleans, Floats, Integers

Shape = tuple[int, ...]

SLOT, VARIABLE, ENTRY, FACTOR = range(4)


def join(keys: Integers, ordered: Integers) -> tuple[Integers, Integers]:
    """Every pair `(i, j)` with `keys[i] == ordered[j]`, sorted by `i`."""
    starts = ordered.searchsorted(keys)
    counts = ordered.searchsorted(keys, side="right") - starts
    left = np.arange(len(keys)).repeat(counts)
    return left, np.arange(len(left)) + (starts + counts - counts.cumsum()).repeat(counts)


def stacked_positions(forms: Sequence[Form]) -> list[Integers]:
    """Where each form's entries are in `Form.stack(forms)`, in its own shape."""
    starts = accumulate((form.size for form in forms), initial=0)
    return [form.positions + start for form, start in zip(forms, starts, strict=False)]


class Form:
    """An array whose entry at the row-major position `slot` is a sum of terms

        coefficient × variable × entry of ξ × known factor.

    `index` has one column per term, and the rows SLOT, VARIABLE, ENTRY and FACTOR. Variables, entries
    and factors count from 1, and 0 stands for the number 1. A negative variable stands for the value
    of an atom. Terms are sorted by slot, and no two share their slot, variable and entry.
    """

    def __init__(self, shape: Shape, index: Integers, coefficient: Floats) -> None:
        self.shape = shape
        self.index = index
        self.coefficient = coefficient
        self.size = math.prod(shape)

    @staticmethod
    def constant(values: Any) -> Form:
        """From numbers, an array or a sparse matrix."""
        if sparse.issparse(values):
            table = sparse.coo_array(values, dtype=np.float64, copy=True)
            table.sum_duplicates()
            table.eliminate_zeros()
            slots = np.ravel_multi_index(table.coords, table.shape)
            order = slots.argsort()
            shape = table.shape
            slots = slots[order]
            numbers = table.data[order]
        else:
            dense = np.asarray(values, dtype=np.float64)
            slots = dense.ravel().nonzero()[0]
            shape = dense.shape
            numbers = dense.ravel()[slots]
        index = np.zeros((4, len(slots)), np.int64)
        index[SLOT] = slots
        return Form(shape, index, numbers)

    @staticmethod
    def symbols(shape: Shape, kind: int, numbers: Integers) -> Form:
        """One variable, entry or factor in each slot."""
        index = np.zeros((4, len(numbers)), np.int64)
        index[SLOT] = np.arange(len(numbers))
        index[kind] = numbers
        return Form(shape, index, np.ones(len(numbers)))

    @staticmethod
    def stack(forms: Sequence[Form]) -> Form:
        """The flattened forms end to end."""
        if not forms:
            return Form.constant([])
        starts = np.cumsum([0, *(form.size for form in forms)])
        index = np.concatenate([form.index for form in forms], axis=1)
        index[SLOT] += starts[:-1].repeat([len(form.coefficient) for form in forms])
        return Form((int(starts[-1]),), index, np.concatenate([form.coefficient for form in forms]))

    @staticmethod
    def unmerged(forms: Sequence[Form], shape: Shape) -> Form:
        """A part of a longer sum. Like terms stay apart, so that parts do not change how that sum rounds."""
        forms = [form.broadcast(shape) for form in forms]
        index = np.concatenate([form.index for form in forms], axis=1)
        order = index[SLOT].argsort(kind="stable")
        return Form(
            shape, index.take(order, axis=1), np.concatenate([form.coefficient for form in forms])[order]
        )

    @property
    def slot(self) -> Integers:
        return self.index[SLOT]

    @property
    def variable(self) -> Integers:
        return self.index[VARIABLE]

    @property
    def entry(self) -> Integers:
        return self.index[ENTRY]

    @property
    def factor(self) -> Integers:
        return self.index[FACTOR]

    @property
    def has_variables(self) -> bool:
        return bool(self.variable.any())

    @property
    def has_atoms(self) -> bool:
        return bool((self.variable < 0).any())

    @property
    def is_uncertain(self) -> bool:
        return bool(self.entry.any())

    @property
    def is_known(self) -> bool:
        """Whether the known data alone settle its value."""
        return not self.index[VARIABLE:FACTOR].any()

    @property
    def is_constant(self) -> bool:
        return not self.index[VARIABLE:].any()

    @cached_property
    def positions(self) -> Integers:
        """Each entry's slot. Cached, because a model written with loops indexes one array many times."""
        return np.arange(self.size).reshape(self.shape)

    @property
    def digest(self) -> tuple[Shape, bytes]:
        """A short key that only equal forms share."""
        return self.shape, hashlib.sha256(self.index.tobytes() + self.coefficient.tobytes()).digest()

    def dense(self) -> tuple[Floats, Integers]:
        """The coefficient and the factor of each entry of a known form."""
        coefficient = np.zeros(self.size)
        factor = np.zeros(self.size, np.int64)
        coefficient[self.slot] = self.coefficient
        factor[self.slot] = self.factor
        return coefficient.reshape(self.shape), factor.reshape(self.shape)

    def __neg__(self) -> Form:
        return Form(self.shape, self.index, -self.coefficient)

    def reshape(self, shape: Shape) -> Form:
        return self if shape == self.shape else Form(shape, self.index, self.coefficient)

    def terms(self, kept: Booleans | Integers) -> Form:
        """A copy with only these terms."""
        places = kept.nonzero()[0] if kept.dtype == bool else kept  # `take` is far faster than a mask
        return Form(self.shape, self.index.take(places, axis=1), self.coefficient.take(places))

    def take(self, slots: Integers) -> Form:
        """The entries at these slots, in the shape of `slots`."""
        place, terms = join(slots.ravel(), self.slot)
        index = self.index.take(terms, axis=1)
        index[SLOT] = place
        return Form(slots.shape, index, self.coefficient[terms])

    def broadcast(self, shape: Shape) -> Form:
        if self.size == math.prod(shape):
            return self.reshape(shape)
        return self.take(np.broadcast_to(0 if self.size == 1 else self.positions, shape))
