"""Lines up the numbers of several models, by the names of their variables and rows.

A cell is the place of one number: a coefficient, a bound, or a limit of a row. The catalog numbers cells as
it meets them, so that each model becomes a vector.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from copy import copy

import numpy as np

from leopt.core import Booleans, Floats, InputError, Integers, ModelError, listing, sums
from leopt.modeling.numeric.model import Name, NumericModel, name_text

TERM, PRODUCT, ROW_LOWER, ROW_UPPER, LOWER, UPPER = range(6)
_BITS = 30  # for a slot and for a column, in a cell's key


class StructureError(ModelError):
    """A model differs from the first in more than its numbers."""


def _keys(kind: int, slot: Integers | int, column: Integers | int) -> Integers:
    return np.asarray((kind << 2 * _BITS) + (np.int64(slot) << _BITS) + column)


class Catalog:
    """The variables, rows and cells so far. Its attributes are replaced as it grows, so a `copy` is apart.

    Slots and columns count from 1, as in a `NumericModel`. The column of a product is its place in `pairs`.
    """

    def __init__(self, first: NumericModel) -> None:
        self.first = first
        self.column: dict[Name, int] = {name: column for column, name in enumerate(first.variables, 1)}
        self.integer = first.integer
        self.lower = first.lower
        self.upper = first.upper
        """Each variable's bounds in the first model that has it."""
        self.pairs: dict[tuple[int, int], int] = {}
        self.keys: Integers = np.zeros(0, np.int64)
        self._order: Integers = np.zeros(0, np.int64)

    def with_rows_of(self, model: NumericModel) -> Catalog:
        """A catalog of the same variables and their bounds, for models whose rows are those of this one."""
        catalog = copy(self)
        catalog.first = model
        catalog.keys = self.keys[self.cells()[0] >= LOWER]
        catalog._order = catalog.keys.argsort()
        return catalog

    def cells(self) -> tuple[Integers, Integers, Integers]:
        """The kind, the slot and the column of each."""
        mask = (1 << _BITS) - 1
        return self.keys >> 2 * _BITS, (self.keys >> _BITS) & mask, self.keys & mask

    def vector(self, model: NumericModel, may_lack: bool = False) -> Floats:
        """The model's number in each cell. The limits of a variable or a row that it lacks are NaN.

        Unless it `may_lack` any, it must have every row, and every variable if its library lists them all.
        """
        if model.maximize != self.first.maximize:
            raise StructureError("One model maximizes, and another minimizes.")
        column = self._columns(model, may_lack)
        slot = self._slots(model, column, may_lack)
        parts = [
            (_keys(TERM, slot[model.slot], column[model.variable]), model.coefficient),
            (_keys(ROW_LOWER, slot[1:], 0), model.row_lower),
            (_keys(ROW_UPPER, slot[1:], 0), model.row_upper),
            (_keys(LOWER, 0, column[1:]), model.lower),
            (_keys(UPPER, 0, column[1:]), model.upper),
        ]
        if model.products:
            *places, coefficients = map(np.array, zip(*model.products, strict=True))
            pairs = self._pairs(column[places[1]], column[places[2]])
            parts.append((_keys(PRODUCT, slot[places[0]], pairs), coefficients))
        keys, values = map(np.concatenate, zip(*parts, strict=True))
        cells = self._cells(keys)
        if np.isnan(values).any():
            place = self.describe(cells[np.isnan(values).argmax()])
            raise InputError(f"A number is missing (NaN) or undefined: {place}.")
        vector = np.where(self.keys >> 2 * _BITS >= ROW_LOWER, np.nan, 0.0)
        vector[cells] = sums(cells, values, len(vector))[cells]
        return vector

    def padded(self, vector: Floats) -> Floats:
        """An earlier vector, with the cells that have been met since."""
        is_bound = self.keys[len(vector) :] >> 2 * _BITS >= LOWER
        return np.append(vector, np.where(is_bound, np.nan, 0.0))

    def filled(self, vector: Floats) -> Floats:
        """With bounds for the variables that it lacks. Any would do, since those have no coefficients."""
        vector = self.padded(vector)
        kind, _, column = self.cells()
        absent = np.flatnonzero(np.isnan(vector) & (kind >= LOWER))
        variables = column[absent] - 1
        vector[absent] = np.where(kind[absent] == LOWER, self.lower[variables], self.upper[variables])
        return vector

    def _cells(self, keys: Integers) -> Integers:
        ordered = np.append(self.keys[self._order], -1)
        places = ordered[:-1].searchsorted(keys)
        is_new = ordered[places] != keys
        if not is_new.any():
            return self._order[places]
        self.keys = np.append(self.keys, np.unique(keys[is_new]))
        self._order = self.keys.argsort()
        return self._cells(keys)

    def _pairs(self, one: Integers, other: Integers) -> Integers:
        pairs = self.pairs = self.pairs.copy()
        found = zip(np.minimum(one, other).tolist(), np.maximum(one, other).tolist(), strict=True)
        return np.array([pairs.setdefault(pair, len(pairs)) for pair in found])

    def _columns(self, model: NumericModel, may_lack: bool) -> Integers:
        """The column of the constant, which is 0, and of each of the model's variables."""
        columns = np.array([self.column.get(name, 0) for name in model.variables], np.int64)
        is_new = columns == 0
        if model.lists_every_variable and (
            is_new.any() or (len(columns) < len(self.column) and not may_lack)
        ):
            raise _mismatch("variable", list(self.column), model.variables)
        if is_new.any():
            columns[is_new] = len(self.column) + 1 + np.arange(is_new.sum())
            self.column = self.column | dict(zip(model.variables, columns.tolist(), strict=True))
            self.integer = np.append(self.integer, model.integer[is_new])
            self.lower = np.append(self.lower, model.lower[is_new])
            self.upper = np.append(self.upper, model.upper[is_new])
        differs = self.integer[columns - 1] != model.integer
        if differs.any():
            name = name_text(model.variables[differs.argmax()])
            raise StructureError(f"{name} is an integer in one model, and continuous in another.")
        return np.append(0, columns)

    def _slots(self, model: NumericModel, column: Integers, may_lack: bool) -> Integers:
        """The slot of the objective, which is 0, and of each of the model's rows."""
        first = self.first
        own = (
            np.append(0, [self.column[name] for name in first.variables]) if first.is_unnamed.any() else None
        )
        if model.rows == first.rows and (own is None or _has_same_terms(first, own, model, column)):
            return np.arange(len(first.rows) + 1)
        slots = np.zeros(len(model.rows) + 1, np.int64)
        wanted, given = (_named_rows(one) for one in (first, model))
        if not (given.keys() <= wanted.keys() if may_lack else given.keys() == wanted.keys()):
            raise _mismatch("constraint", list(wanted), list(given))
        slots[list(given.values())] = [wanted[name] for name in given]
        spare = first.is_unnamed.sum() - model.is_unnamed.sum()
        if spare < 0 or (spare and not may_lack):
            raise StructureError(
                f"This model has {model.is_unnamed.sum():,} constraints without a name, and the first has "
                f"{first.is_unnamed.sum():,}. Name them, to see which differ."
            )
        if own is not None:
            own = np.where(np.isin(own, column), own, 0) if may_lack else own
            for slot, match in _pair_off(_patterns(model, column), _patterns(first, own)):
                slots[slot] = match
        return slots

    def _parts(self, cell: int) -> tuple[int, str, str]:
        """The cell's kind, row and variable. Those that it has none of are empty."""
        key = int(self.keys[cell])
        kind, slot, column = key >> 2 * _BITS, *divmod(key % (1 << 2 * _BITS), 1 << _BITS)
        names = list(self.column)
        columns = list(self.pairs)[column] if kind == PRODUCT else [column] * (column > 0)
        variable = " * ".join(name_text(names[one - 1]) for one in columns)
        return kind, name_text(self.first.rows[slot - 1]) if slot else "", variable

    def describe(self, cell: int) -> str:
        kind, row, variable = self._parts(cell)
        place = f"the constraint `{row}`" if row else "the objective"
        if kind in (LOWER, UPPER):
            return f"the {'lower' if kind == LOWER else 'upper'} bound of {variable}"
        if kind in (ROW_LOWER, ROW_UPPER):
            return f"the right-hand side of {place}"
        return f"the coefficient of {variable} in {place}" if variable else "the constant in the objective"

    def short_names(self, cells: Integers) -> list[str]:
        """As `read_smps` names uncertain entries: `x:row`, `RHS:row` or `UP:x`."""
        variables = ["RHS", *map(name_text, self.column)]
        products = [f"{variables[one]}*{variables[other]}" for one, other in self.pairs]
        rows = ["objective", *map(name_text, self.first.rows)]
        found = []
        for kind, slot, column in zip(*(part[cells].tolist() for part in self.cells()), strict=True):
            if kind in (LOWER, UPPER):
                found.append(f"{'LO' if kind == LOWER else 'UP'}:{variables[column]}")
            else:
                found.append(f"{(products if kind == PRODUCT else variables)[column]}:{rows[slot]}")
        return found


def _mismatch(kind: str, wanted: Sequence[Name], given: Sequence[Name]) -> StructureError:
    faults = []
    for verb, names, others in (("has", given, set(wanted)), ("lacks", wanted, set(given))):
        if odd := [f"`{name_text(name)}`" for name in names if name not in others]:
            faults.append(f"{verb} the {kind} {listing(odd, 4)}")
    return StructureError(f"Unlike the first model, this one {', and '.join(faults)}.")


def _named_rows(model: NumericModel) -> dict[Name, int]:
    return {model.rows[row]: row + 1 for row in np.flatnonzero(~model.is_unnamed).tolist()}


def _senses(model: NumericModel) -> Booleans:
    return np.isfinite([model.row_lower, model.row_upper])


def _has_same_terms(one: NumericModel, columns: Integers, other: NumericModel, own: Integers) -> bool:
    return (
        np.array_equal(one.slot, other.slot)
        and np.array_equal(columns[one.variable], own[other.variable])
        and np.array_equal(_senses(one), _senses(other))
    )


_Pattern = tuple[Hashable, frozenset[int]]


def _patterns(model: NumericModel, column: Integers) -> dict[int, _Pattern]:
    """The sense and the variables of each unnamed row, by its slot."""
    variables = defaultdict(list)
    for slot, variable in zip(model.slot.tolist(), column[model.variable].tolist(), strict=True):
        variables[slot].append(variable)
    senses = _senses(model).T.tolist()
    slots = (np.flatnonzero(model.is_unnamed) + 1).tolist()
    return {slot: (tuple(senses[slot - 1]), frozenset(variables[slot]) - {0}) for slot in slots}


def _pair_off(given: dict[int, _Pattern], wanted: dict[int, _Pattern]) -> list[tuple[int, int]]:
    """Rows with the same pattern meet, then those with the same sense, and then the rest in order.

    Any pairing states the same models. A good one leaves few numbers that differ.
    """
    pairs = []
    for length in (2, 1, 0):
        waiting = defaultdict[Hashable, deque[int]](deque)
        for slot, pattern in wanted.items():
            waiting[pattern[:length]].append(slot)
        for slot, pattern in list(given.items()):
            if matches := waiting[pattern[:length]]:
                pairs.append((slot, matches.popleft()))
                del given[slot], wanted[pairs[-1][1]]
    return pairs
