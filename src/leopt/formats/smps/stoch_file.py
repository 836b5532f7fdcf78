"""The stoch file: independent groups of random coefficients."""

import math
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Distribution, Floats, Integers, Normal, Uniform
from leopt.formats.smps.core_file import BOUNDS, FREE, OBJECTIVE, Coefficient, CoreFile
from leopt.formats.smps.distinct_lines import Batch, each_once, holds
from leopt.formats.smps.realizations import MAX_ROUNDING, RandomBlock, Realizations
from leopt.formats.smps.sections import Section, SectionFile

_MODES = ("REPLACE", "ADD", "MULTIPLY")
_FAMILIES = {"INDEP": ("DISCRETE", "NORMAL", "UNIFORM"), "BLOCKS": ("DISCRETE",), "SCENARIOS": ("DISCRETE",)}
_IGNORED = -1  # in place of a coefficient of a free row


class Branch(NamedTuple):
    """Where a scenario parts from its parent, which is -1 for the core."""

    line: int
    parent: int
    period: str


class StochFile:
    """The file's `groups`, in its order. Only with more than two stages do its period names matter."""

    def __init__(self, path: Path, core: CoreFile, *, with_periods: bool = False) -> None:
        self.source = SectionFile(path, [*_FAMILIES, "CHANCE"], core.source.names)
        self.core = core
        self.notes: list[str] = []
        self._places: dict[Coefficient, int] = {}
        self._coefficients: list[Coefficient] = []
        self._discrete = Realizations(self.source, core, self._coefficients)
        self._continuous: dict[object, RandomBlock] = {}
        self._scenarios: dict[str, int] = {}
        self._with_periods = with_periods
        self.periods: dict[int, str] = {}
        """The period that a line of INDEP or BL names, if any."""
        self.branches: list[Branch] = []
        """One for each scenario."""
        self.chance: dict[int, tuple[float, int]] = {}
        """For each row that may fail, the probability with which it must hold, and the line that says so."""
        for section in self.source.sections:
            if section.name == "CHANCE":
                self._read_chance(section)
                continue
            family, mode = self._options(section)
            if section.name == "INDEP":
                self._read_independent(section, family, mode)
            else:
                self._read_realizations(section, mode)
        groups = [*self._discrete.groups(self.notes), *self._continuous.values()]
        self.groups = sorted(groups, key=lambda group: group.line)

    def _read_chance(self, section: Section) -> None:
        source = self.source
        if [word.upper() for word in section.options] not in ([], ["INDIV"]):
            raise source.error(section.line, "only individual chance constraints are supported in SMPS.")
        for batch in source.batches(section):
            forms = np.arange(len(batch.counts))
            is_right = (batch.counts == 4) & holds({"G", "g"}.__contains__, batch.field(0, forms))
            source.expect(batch, is_right, "G, a set's name, a row and its least probability")
            names = batch.field(2, batch.forms)
            probabilities = self._probabilities(batch, 3, batch.forms)
            lines = batch.lines.tolist()
            for line, name, probability in zip(lines, names, probabilities.tolist(), strict=True):
                row = self.core.row(name, source, line)
                if row < 0 or row in self.chance or not probability:
                    raise source.error(
                        line, "a chance constraint needs a row of its own and a probability above 0."
                    )
                self.chance[row] = min(probability, 1.0), line
        if len(self.chance) > 1:
            self.notes.append("Each line of CHANCE was read as a constraint of its own, not as a joint one.")

    def _options(self, section: Section) -> tuple[str, str]:
        words = [word.upper() for word in section.options]
        mode = words.pop() if words and words[-1] in _MODES else "REPLACE"
        family = " ".join(words) or "DISCRETE"
        families = _FAMILIES[section.name]
        if family not in families:
            raise self.source.error(
                section.line, f"{section.name} {family} is not supported, only {', '.join(families)}."
            )
        return family, mode

    def _coefficient(self, owner: str, row_name: str, line: int) -> Coefficient:
        core = self.core
        row = core.row(row_name, self.source, line)
        if owner in core.columns:
            if owner in core.set_names["RHS"]:
                raise self.source.error(line, f"{owner!r} names both a column and the right-hand side.")
            return Coefficient("entry", row, core.columns[owner])
        if owner not in core.set_names["RHS"]:
            if owner in core.set_names["RANGES"] or owner.upper() in ("RANGE", "RANGES"):
                if row == OBJECTIVE:
                    raise self.source.error(line, "the objective cannot have a range.")
                return Coefficient("RANGE", row)
            # Files disagree on the set's name, but a mistyped column must not become a right-hand side.
            if not owner.upper().startswith(("RHS", "RIGHT")):
                raise self.source.error(
                    line,
                    f"{core.source.path.name} has no column {owner!r}. For a right-hand side, write RHS.",
                )
        return Coefficient("RHS", row)

    def _place(self, coefficient: Coefficient) -> int:
        if coefficient.row == FREE:
            return _IGNORED
        if coefficient not in self._places:
            self._places[coefficient] = len(self._coefficients)
            self._coefficients.append(coefficient)
        return self._places[coefficient]

    def _find(self, batch: Batch, at: int, forms: Integers, are_bounds: bool = False) -> Integers:
        """The place of the coefficient that each form names by its first field and that one."""

        def find(names: tuple[str, str], line: int) -> int:
            if not are_bounds:
                return self._place(self._coefficient(*names, line))
            column = self.core.column(names[1], self.source, line)
            return self._place(Coefficient(names[0].upper(), column=column))  # type: ignore[arg-type]

        names = zip(batch.field(0, forms), batch.field(at, forms), strict=True)
        return each_once(find, names, batch.first_lines[forms])

    def _codes(self, batch: Batch, code: str = "") -> tuple[Booleans, Booleans]:
        """Which forms start with a bound type, and which with the code, as opposed to a column so named."""
        kinds = dict.fromkeys(BOUNDS, 1) | {code: 2}
        words = batch.field(0, np.arange(len(batch.counts)))
        spelled = {word: kinds.get(word.upper(), 0) for word in set(words)}
        found = np.fromiter(map(spelled.__getitem__, words), np.int64, len(words))
        if twofold := {word for word in spelled if spelled[word] and word in self.core.columns}:
            forms = np.flatnonzero(holds(twofold.__contains__, words))
            found[forms[holds(self.core.rows.__contains__, batch.field(1, forms))]] = 0
        return found == 1, found == 2

    def _probabilities(self, batch: Batch, at: int | Integers, forms: Integers) -> Floats:
        values = self.source.numbers(batch, at, forms)
        for bad in np.flatnonzero((values < 0) | (values > 1 + MAX_ROUNDING))[:1]:
            raise self.source.error(
                batch.first_lines[forms[bad]],
                f"a probability lies between 0 and 1, but this one is {values[bad]:g}.",
            )
        return values

    def _read_independent(self, section: Section, family: str, mode: str) -> None:
        source = self.source
        discrete = self._discrete

        def table(place: int, line: int) -> int:
            coefficient = self._coefficients[place]
            return discrete.table(coefficient, self.core.name(coefficient), line, mode)

        for batch in source.batches(section):
            forms = np.arange(len(batch.counts))
            is_bound, _ = self._codes(batch)
            at = 2 + is_bound
            last = batch.counts - 1
            # Between the two numbers may stand a period, whose name may hold a space: "Stage 1".
            is_right = (at < last) & (last < at + 3)
            spaced = np.flatnonzero(last == at + 3)
            is_right[spaced] = holds(self._starts_period, batch.field(at[spaced] + 1, spaced))
            source.expect(batch, is_right, "a column, a row, a number, a period and a number")
            self._keep_periods(batch, forms, at + 1)
            places = np.empty(len(forms), np.int64)
            places[~is_bound] = self._find(batch, 1, forms[~is_bound])
            places[is_bound] = self._find(batch, 2, forms[is_bound], are_bounds=True)
            read_second = self._probabilities if family == "DISCRETE" else source.numbers
            numbers = np.array([source.numbers(batch, at, forms), read_second(batch, last, forms)])
            kept = places[batch.forms] != _IGNORED
            lines = batch.lines[kept]
            forms = batch.forms[kept]
            places = places[forms]
            numbers = numbers[:, forms]
            if family == "DISCRETE":
                tables = each_once(table, places.tolist(), lines)
                first = discrete.begin(tables, probabilities=numbers[1], parents=np.full(len(lines), -1))
                discrete.add(first + np.arange(len(lines)), places, numbers[0], lines)
                continue
            for place, line, pair in zip(places.tolist(), lines.tolist(), numbers.T.tolist(), strict=True):
                self._add_continuous(self._coefficients[place], family, mode, pair, line)

    def _keep_periods(self, batch: Batch, forms: Integers, at: Integers) -> None:
        """A period's name runs from that field to the last but one."""
        if self._with_periods:
            for form, start in zip(forms.tolist(), at.tolist(), strict=True):
                self.periods[int(batch.first_lines[form])] = " ".join(batch.fields(form)[start:-1])

    def _starts_period(self, word: str) -> bool:
        """A row or a digit would be the rest of an entry."""
        return word not in self.core.rows and word[0] not in "+-.0123456789"

    def _add_continuous(
        self, coefficient: Coefficient, family: str, mode: str, parameters: list[float], line: int
    ) -> None:
        first, second = parameters
        shift, scale = self.core.effect(coefficient, mode, self.source, line)
        if family == "NORMAL":
            if second < 0:
                raise self.source.error(line, f"a variance cannot be negative, but this one is {second:g}.")
            distribution: Distribution = Normal(shift + scale * first, abs(scale) * math.sqrt(second))
        elif first > second:
            raise self.source.error(line, f"the lower limit {first:g} is above the upper limit {second:g}.")
        else:
            distribution = Uniform(*sorted([shift + scale * first, shift + scale * second]))
        key = (family, mode, coefficient)
        if earlier := self._continuous.get(key):
            self.notes.append(
                f"{self.source.path.name} gives {self.core.name(coefficient)} two distributions. "
                f"Line {line} is used, and line {earlier.lines[0]} is not."
            )
        self._continuous[key] = RandomBlock(
            line=earlier.line if earlier else line,
            coefficients=[coefficient],
            lines=[line],
            support=distribution.support,
            distribution=distribution,
        )

    def _read_realizations(self, section: Section, mode: str) -> None:
        code = "BL" if section.name == "BLOCKS" else "SC"
        begin = self._begin_blocks if code == "BL" else self._begin_scenarios
        for number, batch in enumerate(self.source.batches(section)):
            is_bound, is_start = self._codes(batch, code)
            starts = is_start[batch.forms]
            if not number and not starts[0]:
                self.source.expect(batch, is_start, f"a line that starts with {code}")
            places, values = self._values(batch, is_bound, ~is_bound & ~is_start)
            realizations = begin(batch, is_start, np.flatnonzero(starts), mode) - 1 + np.cumsum(starts)
            for pair in range(len(places)):
                kept = np.flatnonzero((places[pair] != _IGNORED)[batch.forms])
                forms = batch.forms[kept]
                self._discrete.add(
                    realizations[kept], places[pair][forms], values[pair][forms], batch.lines[kept]
                )

    def _values(self, batch: Batch, is_bound: Booleans, is_entry: Booleans) -> tuple[Integers, Floats]:
        """The places and the values that each form gives. Shape `(2, forms)`, as a line holds up to two."""
        source = self.source
        counts = batch.counts
        source.expect(batch, ~is_bound | (counts == 4), "a bound type, a set, a column and a value")
        is_right = ~is_entry | (counts == 3) | (counts == 5)
        source.expect(batch, is_right, "a column, then one or two pairs of row and value")
        places = np.full((2, len(counts)), _IGNORED)
        values = np.zeros((2, len(counts)))
        for pair, at, is_own in ((0, 1, is_entry), (1, 3, is_entry & (counts == 5)), (0, 2, is_bound)):
            forms = np.flatnonzero(is_own)
            values[pair, forms] = source.numbers(batch, at + 1, forms)
            places[pair, forms] = self._find(batch, at, forms, are_bounds=is_own is is_bound)
        return places, values

    def _begin_blocks(self, batch: Batch, is_start: Booleans, records: Integers, mode: str) -> int:
        def table(name: str, line: int) -> int:
            return self._discrete.table(("BL", name), f"block {name}", line, mode, inherits=True)

        is_right = ~is_start | (batch.counts == 4) | (batch.counts == 5)
        self.source.expect(batch, is_right, "BL, a block, a period and a probability")
        forms = np.flatnonzero(is_start)
        self._keep_periods(batch, forms, np.full(len(forms), 2))
        own = (np.cumsum(is_start) - 1)[batch.forms[records]]
        tables = each_once(table, batch.field(1, forms), batch.first_lines[forms])
        probabilities = self._probabilities(batch, batch.counts[forms] - 1, forms)
        return self._discrete.begin(tables[own], probabilities[own], np.full(len(own), -1))

    def _begin_scenarios(self, batch: Batch, is_start: Booleans, records: Integers, mode: str) -> int:
        source = self.source
        known = self._scenarios
        forms = batch.forms[records]
        lines = batch.lines[records]
        is_right = ~is_start | ((batch.counts >= 4) & (batch.counts <= 6))
        source.expect(batch, is_right, "SC, a scenario, its parent, a probability and a period")
        names = list(map(str.strip, batch.field(1, forms), repeat("'")))
        rows = len(known) + np.arange(len(forms))
        found = np.fromiter(map(known.setdefault, names, rows.tolist()), np.int64, len(rows))
        for at in np.flatnonzero(found != rows)[:1]:
            raise source.error(lines[at], f"the scenario {names[at]!r} is declared twice.")

        def parent(word: str, line: int) -> int:
            name = word.strip("'")
            if name.upper() != "ROOT" and name not in known:
                raise source.error(line, f"the parent {name!r} is neither ROOT nor an earlier scenario.")
            return known.get(name, -1)

        parents = each_once(parent, batch.field(2, forms), lines)
        for at in np.flatnonzero(parents >= rows).tolist():
            name = batch.fields(forms[at])[2].strip("'")
            if name.upper() != "ROOT":
                raise source.error(lines[at], f"the parent {name!r} must come before this scenario.")
            parents[at] = -1  # a scenario may itself be called ROOT
        if self._with_periods:
            periods = [" ".join(batch.fields(form)[4:]) for form in forms.tolist()]
            self.branches += map(Branch, lines.tolist(), parents.tolist(), periods)
        tables = [self._discrete.table("SC", "the scenarios", line, mode) for line in lines[:1].tolist()]
        return self._discrete.begin(
            np.repeat(np.array(tables, np.int64), len(rows)),
            self._probabilities(batch, 3, forms),
            parents,
        )
