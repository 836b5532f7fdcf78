"""The core file: one deterministic model in MPS."""

import math
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from leopt.core import listing
from leopt.formats.smps.sections import Section, SectionFile

OBJECTIVE = -1
FREE = -2
"""The indices of the objective row, and of every other row of type N."""
PLACEHOLDER = "NO_FIRST_STAGE_ROW"
"""The free row that leopt writes for a first stage that has none. It is not read back."""

_SENSES = {"MIN": False, "MINIMIZE": False, "MAX": True, "MAXIMIZE": True}
BOUNDS = {"UP": ["upper"], "LO": ["lower"], "FX": ["lower", "upper"]}
"""The kinds of bound that may be random, and the sides that each sets."""
_SIDES = BOUNDS | {"UI": ["upper"], "LI": ["lower"]}
_IMPLIED = {
    "FR": {"lower": -math.inf, "upper": math.inf},
    "MI": {"lower": -math.inf},
    "PL": {"upper": math.inf},
    "BV": {"lower": 0.0, "upper": 1.0},
}


class Coefficient(NamedTuple):
    """The place of one number in the core."""

    kind: Literal["entry", "RHS", "RANGE", "LO", "UP", "FX"]
    row: int = OBJECTIVE
    column: int = -1

    @property
    def is_cost(self) -> bool:
        """Whether it stands in the objective, as its constant does too."""
        return self.row < 0 and self.kind not in BOUNDS


class CoreFile:
    """The model as the file gives it, with rows and columns numbered in their order there."""

    def __init__(self, path: Path) -> None:
        readers = {
            "OBJSENSE": self._read_sense,
            "OBJNAME": self._read_objective_name,
            "ROWS": self._read_rows,
            "COLUMNS": self._read_columns,
            "RHS": self._read_right_hand_sides,
            "RANGES": self._read_ranges,
            "BOUNDS": self._read_bounds,
        }
        self.source = source = SectionFile(path, list(readers))
        self.maximize = False
        self.objective = ""
        self.rows: dict[str, int] = {}
        self.row_names: list[str] = []
        self.row_types: list[str] = []
        self.rows_before: dict[str, int] = {}
        self.columns: dict[str, int] = {}
        self.column_names: list[str] = []
        self.integer: set[int] = set()
        self.entries: dict[tuple[int, int], float] = {}
        self.rhs: dict[int, float] = {}
        self.ranges: dict[int, float] = {}
        self.lower: dict[int, float] = {}
        self.upper: dict[int, float] = {}
        self.set_names: dict[str, dict[str, None]] = {"RHS": {}, "RANGES": {}, "BOUNDS": {}}
        """Of each section, in order."""
        self._set_of: dict[tuple[str, Hashable], str] = {}
        self.notes: list[str] = []
        self._marked: set[int] = set()

        sections: dict[str, Section] = {}
        for section in source.sections:
            if sections.setdefault(section.name, section) is not section:
                raise source.error(section.line, f"this is a second {section.name} section.")
            if len(section.options) > 1:  # a lost line break would hide a record here
                raise source.malformed(section.line, section.options, f"a new line after {section.name}")
        for name, read in readers.items():
            if name in sections:
                read(sections[name])
        if "OBJSENSE" not in sections and source.commented_sense == "Maximize":
            self.maximize = True
            self.notes.append(
                f"The first line of {path.name}, PuLP's *SENSE:Maximize, is read as OBJSENSE MAX."
            )
        if not self.columns:
            raise source.error(source.last_line, "the file has no columns.")
        self._apply_conventions()

    def row(self, name: str, source: SectionFile, line: int) -> int:
        if name not in self.rows:
            raise source.error(line, f"{self.source.path.name} has no row {name!r}.")
        return self.rows[name]

    def column(self, name: str, source: SectionFile, line: int) -> int:
        if name not in self.columns:
            raise source.error(line, f"{self.source.path.name} has no column {name!r}.")
        return self.columns[name]

    def name(self, coefficient: Coefficient) -> str:
        """`X1:ROW2`, `RHS:DEMAND`, `RANGE:ROW2` or `UP:X1`."""
        kind, row, column = coefficient
        if kind in BOUNDS:
            return f"{kind}:{self.column_names[column]}"
        owner = self.column_names[column] if kind == "entry" else kind
        return f"{owner}:{self.row_names[row] if row >= 0 else self.objective}"

    def value(self, coefficient: Coefficient) -> float:
        kind, row, column = coefficient
        match kind:
            case "entry":
                return self.entries.get((row, column), 0.0)
            case "RHS":
                return self.rhs.get(row, 0.0)
            case "RANGE":
                return self.ranges.get(row, 0.0 if self.row_types[row] == "E" else math.inf)
            case "UP":
                return self.upper.get(column, math.inf)
            case _:
                return self.lower.get(column, 0.0)

    def is_fixed(self, column: int) -> bool:
        return self.lower.get(column, 0.0) == self.upper.get(column)

    def effect(
        self, coefficient: Coefficient, mode: str, source: SectionFile, line: int
    ) -> tuple[float, float]:
        """The shift and scale that turn a value of the stoch file into the actual one."""
        if mode == "REPLACE":
            return 0.0, 1.0
        value = self.value(coefficient)
        if math.isinf(value):
            raise source.error(line, f"{mode} needs a finite {self.name(coefficient)} in the core.")
        return (value, 1.0) if mode == "ADD" else (0.0, value)

    def set(self, coefficient: Coefficient, value: float) -> None:
        kind, row, column = coefficient
        if kind == "entry":
            self.entries[row, column] = value
        elif kind == "RHS":
            self.rhs[row] = value
        elif kind == "RANGE":
            self.ranges[row] = value
        for side in BOUNDS.get(kind, ()):
            getattr(self, side)[column] = value

    def _word(self, section: Section) -> str:
        words = section.options + [word for _, fields in self.source.records(section) for word in fields]
        if len(words) != 1:
            raise self.source.malformed(section.line, words, f"one word after {section.name}")
        return words[0]

    def _read_sense(self, section: Section) -> None:
        word = self._word(section).upper()
        if word not in _SENSES:
            raise self.source.malformed(section.line, [word], "MIN or MAX")
        self.maximize = _SENSES[word]

    def _read_objective_name(self, section: Section) -> None:
        self.objective = self._word(section)

    def _read_rows(self, section: Section) -> None:
        for line, fields in self.source.records(section):
            kind = fields[0].upper()
            name = fields[-1]
            if len(fields) != 2 or kind not in ("N", "E", "L", "G"):
                raise self.source.malformed(line, fields, "N, E, L or G and a row name without spaces")
            if name in self.rows:
                raise self.source.error(line, f"the row {name!r} is declared twice.")
            self.rows_before[name] = len(self.row_names)
            if kind == "N":
                self.objective = self.objective or name
                self.rows[name] = OBJECTIVE if name == self.objective else FREE
            else:
                self.rows[name] = len(self.row_names)
                self.row_names.append(name)
                self.row_types.append(kind)
        if self.rows.get(self.objective) != OBJECTIVE:
            named = f" named {self.objective!r}" if self.objective else ""
            raise self.source.error(section.line, f"there is no objective: no row of type N{named}.")

    def _read_columns(self, section: Section) -> None:
        source = self.source
        entries = self.entries
        columns = self.columns
        integer = False
        for line, fields in source.records(section):
            if len(fields) not in (3, 5):
                raise source.malformed(line, fields, "a column, then one or two pairs of row and value")
            if fields[1] not in self.rows and fields[1].strip("'").upper() == "MARKER":
                expected = "INTEND" if integer else "INTORG"
                if len(fields) > 3 or fields[2].strip("'").upper() != expected:
                    raise source.malformed(line, fields, f"the marker '{expected}'")
                integer = not integer
                continue
            if fields[0] in columns and (columns[fields[0]] in self._marked) != integer:
                raise source.error(line, f"{fields[0]!r} stands both inside and outside the integer markers.")
            column = columns.setdefault(fields[0], len(columns))
            if integer:
                self._marked.add(column)
            for at in range(1, len(fields), 2):
                row = self.row(fields[at], source, line)
                value = source.number(fields[at + 1], line)
                if row != FREE:
                    # AMPL writes a zero again for each scenario that changes it.
                    if (row, column) in entries and (value or entries[row, column]):
                        raise source.error(line, f"{fields[0]!r} has a second value in row {fields[at]!r}.")
                    entries[row, column] = value
        self.column_names = list(columns)
        self.integer |= self._marked

    def _use_set(self, section: Section, name: str, place: Hashable, line: int) -> None:
        """Some files name a set for each record. Two sets that give the same number are alternatives."""
        self.set_names[section.name][name] = None
        first = self._set_of.setdefault((section.name, place), name)
        if first != name:
            raise self.source.error(
                line, f"{name!r} is a second {section.name} set, after {first!r}. Keep the one you mean."
            )

    def _read_by_row(self, section: Section, values: dict[int, float]) -> Iterator[tuple[int, int]]:
        for line, fields in self.source.records(section):
            if not 2 <= len(fields) <= 5:
                raise self.source.malformed(line, fields, "a set, then one or two pairs of row and value")
            for at in range(len(fields) % 2, len(fields), 2):
                row = self.row(fields[at], self.source, line)
                value = self.source.limit(fields[at + 1], line)
                if len(fields) % 2:
                    self._use_set(section, fields[0], fields[at], line)
                if values.get(row, value) != value:
                    raise self.source.error(
                        line, f"the row {fields[at]!r} has a second {section.name} value."
                    )
                if row != FREE:
                    values[row] = value
                    yield line, row

    def _read_right_hand_sides(self, section: Section) -> None:
        for line, row in self._read_by_row(section, self.rhs):
            value = self.rhs[row]
            if math.isinf(value) and (row < 0 or self.row_types[row] != ("L" if value > 0 else "G")):
                raise self.source.error(line, "no value can meet this infinite right-hand side.")

    def _read_ranges(self, section: Section) -> None:
        for line, row in self._read_by_row(section, self.ranges):
            if row == OBJECTIVE or math.isinf(self.rhs.get(row, 0.0)):
                raise self.source.error(line, "only a constraint with a finite right-hand side has a range.")

    def _read_bounds(self, section: Section) -> None:
        source = self.source
        given: dict[tuple[str, int], float] = {}
        for line, fields in source.records(section):
            kind = fields[0].upper()
            rest = fields[1:]
            if kind not in _SIDES and kind not in _IMPLIED:
                known = ", ".join([*_SIDES, *_IMPLIED])
                raise source.error(line, f"the bound type {kind!r} is not supported. These are: {known}.")
            # The set's name is optional, and so is a value that the type does not need.
            has_no_set = len(rest) == 2 and rest[0] in self.columns and rest[1] not in self.columns
            valued = kind in _SIDES or len(rest) == 3 or has_no_set
            if len(rest) - valued not in (1, 2):
                raise source.malformed(line, fields, "a bound type, a set, a column and a value")
            value = source.limit(rest.pop(), line) if valued else 0.0
            column = self.column(rest.pop(), source, line)
            bounds = _IMPLIED.get(kind) or dict.fromkeys(_SIDES[kind], value)
            for side in bounds if rest else ():
                self._use_set(section, rest[0], (side, column), line)
            for side in _SIDES.get(kind, ()):  # readers disagree on which would count
                if given.setdefault((side, column), value) != value:
                    raise source.error(line, f"{self.column_names[column]!r} has a second {side} bound.")
            for side, bound in bounds.items():
                getattr(self, side)[column] = bound
            if kind in ("LI", "UI", "BV"):
                self.integer.add(column)
            if self.lower.get(column) == math.inf or self.upper.get(column) == -math.inf:
                raise source.error(line, "no value can meet this infinite bound.")

    def _apply_conventions(self) -> None:
        """Settle what MPS readers disagree on, and say so."""
        if binary := sorted(self._marked - self.lower.keys() - self.upper.keys()):
            self.upper.update(dict.fromkeys(binary, 1.0))
            names = listing(self.column_names[column] for column in binary)
            self.notes.append(f"Integer columns without bounds are read as binary: {names}.")
        if free := [column for column, upper in self.upper.items() if upper < 0 and column not in self.lower]:
            self.lower.update(dict.fromkeys(free, -math.inf))
            names = listing(self.column_names[column] for column in free)
            self.notes.append(f"Columns with only a negative upper bound have no lower bound: {names}.")
        for section, sets in self.set_names.items():
            if len(sets) > 1:
                self.notes.append(
                    f"The {section} sets do not overlap, so all of them apply: {listing(sets)}."
                )
        if ignored := [name for name, row in self.rows.items() if row == FREE]:
            self.notes.append(
                f"The objective is {self.objective}. Other rows of type N are ignored: {listing(ignored)}."
            )
