"""The discrete groups of a stoch file: from the values that are written down to full tables."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from leopt.core import Distribution, Floats, Integers, listing
from leopt.core.arrays import members
from leopt.core.distributions.base import MAX_VALUES
from leopt.formats.smps.core_file import Coefficient, CoreFile
from leopt.formats.smps.sections import INFINITY, SectionFile

MAX_ROUNDING = 0.02  # 26 probabilities of 0.038 sum to 0.988
_NO_ROUNDING = 1e-7  # a sum this near to 1 is not worth a note


class RandomBlock(NamedTuple):
    """Coefficients that vary together, the line that first names each, and their actual values."""

    line: int
    coefficients: list[Coefficient]
    lines: list[int]
    support: tuple[Floats, Floats]
    distribution: Distribution | tuple[Floats, Floats]
    """Or `(n, k)` values and their probabilities."""


class _Table(NamedTuple):
    number: int
    name: str
    line: int
    mode: str
    inherits: bool
    """Whether the first realization fills the gaps of the others."""


class Realizations:
    """Collects those of every table. A value names its coefficient by its place in `coefficients`."""

    def __init__(self, source: SectionFile, core: CoreFile, coefficients: Sequence[Coefficient]) -> None:
        self._source = source
        self._core = core
        self._coefficients = coefficients
        self._tables: dict[Hashable, _Table] = {}
        self._begun: list[tuple[Integers, Floats, Integers]] = []
        self._written: list[tuple[Integers, Integers, Floats, Integers]] = []
        self._count = 0

    def table(self, key: Hashable, name: str, line: int, mode: str, inherits: bool = False) -> int:
        new = _Table(number=len(self._tables), name=name, line=line, mode=mode, inherits=inherits)
        table = self._tables.setdefault(key, new)
        if table.mode != mode:
            raise self._source.error(line, f"{name} is already given in another way.")
        return table.number

    def begin(self, tables: Integers, probabilities: Floats, parents: Integers) -> int:
        """Returns the number of the first. A parent is the row that fills one's gaps, or -1 for the core."""
        self._begun.append((tables, probabilities, parents))
        self._count += len(tables)
        return self._count - len(tables)

    def add(self, realizations: Integers, places: Integers, values: Floats, lines: Integers) -> None:
        self._written.append((realizations, places, values, lines))

    def groups(self, notes: list[str]) -> list[RandomBlock]:
        if not self._tables:
            return []
        tables, probabilities, parents = map(np.concatenate, zip(*self._begun, strict=True))
        places, owners, lines = self._owners(tables)
        heights = np.bincount(tables)
        widths = np.bincount(owners, minlength=len(self._tables))
        ends = np.cumsum(heights * widths)
        if ends[-1] > MAX_VALUES:
            table = list(self._tables.values())[np.searchsorted(ends, MAX_VALUES, "right")]
            raise self._source.error(
                table.line,
                f"{heights[table.number]:,} realizations of {widths[table.number]:,} values take the file "
                f"past the limit of {MAX_VALUES:,} values. Use fewer, or INDEP for independent entries.",
            )
        # All tables lie in one array, each of them column by column.
        rows = members(tables)
        columns = members(owners, len(self._tables))
        row_of = np.empty(len(tables), np.int64)
        start_of = np.empty(len(self._coefficients), np.int64)
        for own_rows, own_columns, end in zip(rows, columns, ends, strict=True):
            row_of[own_rows] = np.arange(len(own_rows))
            start_of[places[own_columns]] = end - len(own_rows) * np.arange(len(own_columns), 0, -1)
        cells = np.split(self._cells(row_of, start_of, ends[-1]), ends)

        groups = []
        rescaled = []
        for table, own, slots, values in zip(self._tables.values(), rows, columns, cells, strict=False):
            weights = probabilities[own]
            total = weights.sum()
            if abs(total - 1) > MAX_ROUNDING:
                raise self._source.error(
                    table.line, f"the probabilities of {table.name} sum to {total:.6g}, not 1."
                )
            if abs(total - 1) > _NO_ROUNDING:
                rescaled.append(f"{table.name} (sum {total:.8g})")
            coefficients = [self._coefficients[place] for place in places[slots]]
            named = lines[slots].tolist()
            values = values.reshape(len(slots), len(own))
            self._complete(table, values, parents[own], coefficients, named)
            possible = True if weights.all() else weights > 0
            least = values.min(1, initial=np.inf, where=possible)
            most = values.max(1, initial=-np.inf, where=possible)
            groups.append(
                RandomBlock(
                    table.line, coefficients, named, support=(least, most), distribution=(values.T, weights)
                )
            )
        if rescaled:
            notes.append(f"Probabilities were rescaled to sum to 1: {listing(rescaled, 4)}.")
        return groups

    def _owners(self, tables: Integers) -> tuple[Integers, Integers, Integers]:
        """The coefficients in the order of the file, each with its table and its first line."""
        size = len(self._coefficients)
        order = np.full(size, np.iinfo(np.int64).max)
        owner = np.full(size, -1)
        for number, (realizations, places, _, lines) in enumerate(self._written):
            own = tables[realizations]
            keys = lines.astype(np.int64) << 32 | number  # a line's pairs stay in order
            np.minimum.at(order, places, keys)
            if (owner[places] == own).all():
                continue
            first = np.flatnonzero((order[places] == keys) & (owner[places] < 0))
            owner[places[first]] = own[first]
            for bad in np.flatnonzero(owner[places] != own)[:1]:
                raise self._source.error(
                    lines[bad],
                    f"{self._core.name(self._coefficients[places[bad]])} is already random, "
                    f"by line {order[places[bad]] >> 32}.",
                )
        places = np.argsort(order)[: np.count_nonzero(owner >= 0)]
        return places, owner[places], order[places] >> 32

    def _cells(self, row_of: Integers, start_of: Integers, size: int) -> Floats:
        """With NaN where no value is given."""
        cells = np.full(size, np.nan)
        for realizations, places, values, lines in self._written:
            at = start_of[places] + row_of[realizations]
            before = cells[at]
            cells[at] = values
            for bad in np.flatnonzero((cells[at] != values) | (abs(before - values) > 0))[:1]:
                name = self._core.name(self._coefficients[places[bad]])
                raise self._source.error(lines[bad], f"{name} has two values in one realization.")
        return cells

    def _complete(
        self,
        table: _Table,
        values: Floats,
        parents: Integers,
        coefficients: list[Coefficient],
        lines: list[int],
    ) -> None:
        """Make the `(k, n)` written values the actual ones, in place."""
        core = self._core
        if table.inherits:
            parents[1:] = 0
        for own, coefficient, line in zip(values, coefficients, lines, strict=True):
            if table.mode != "REPLACE":
                shift, scale = core.effect(coefficient, table.mode, self._source, line)
                own[:] = shift + scale * own
            # Each round takes what the ancestors hold, and then looks twice as far back.
            gaps = np.flatnonzero(np.isnan(own))
            ancestors = parents.copy()
            while gaps.size:
                from_core = ancestors[gaps] < 0
                if from_core.any() and coefficient.kind == "FX" and not core.is_fixed(coefficient.column):
                    raise self._source.error(
                        line,
                        f"{core.name(coefficient)} is fixed here, but not in the core. "
                        "Give it a value in every scenario.",
                    )
                found = np.where(from_core, core.value(coefficient), own[ancestors[gaps]])
                own[gaps] = found
                gaps = gaps[np.isnan(found)]
                ancestors[gaps] = ancestors[ancestors[gaps]]
            if abs(own).max() >= INFINITY:
                cause = "in the core" if np.isinf(own).any() else f"after {table.mode}"
                raise self._source.error(
                    line,
                    f"{core.name(coefficient)} is finite here, but infinite {cause}. "
                    "Give it a finite value in every scenario.",
                )
