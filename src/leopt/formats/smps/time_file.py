"""The time file: which stage each row and column belongs to."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leopt.core import Integers, counted, listing
from leopt.formats.smps.core_file import Coefficient, CoreFile
from leopt.formats.smps.sections import SectionFile

Records = list[tuple[int, list[str]]]

MAX_STAGES = 10_000


class StageSplit(NamedTuple):
    """The stage of each row and each column of the core, from 0."""

    rows: Integers
    columns: Integers
    names: Sequence[str]
    """Of the stages. A deterministic model has one."""

    def stage(self, coefficient: Coefficient) -> int:
        """Where the coefficient stands. That is 0 for the objective's constant."""
        _, row, column = coefficient
        return int(self.rows[row] if row >= 0 else self.columns[column] if column >= 0 else 0)

    def may_vary(self, coefficient: Coefficient) -> bool:
        """First-stage constraints and bounds must hold before anything is observed."""
        return coefficient.is_cost or self.stage(coefficient) > 0

    def anticipates(self, row: int, column: int) -> bool:
        return row >= 0 and bool(self.columns[column] > self.rows[row])

    def ordinal(self, stage: int) -> str:
        return ("first", "second")[stage] if len(self.names) <= 2 else repr(self.names[stage])


def read_time_file(path: Path, core: CoreFile) -> StageSplit:
    source = SectionFile(path, ["PERIODS", "ROWS", "COLUMNS"], core.source.names)
    listed = [section for section in source.sections if section.name == "PERIODS"]
    records = [record for section in listed for record in source.records(section)]
    explicit = len(listed) < len(source.sections)
    if len(records) == 1 and not explicit:  # as AMPL writes a deterministic model
        return StageSplit(
            np.zeros(len(core.row_names), np.int64), np.zeros(len(core.columns), np.int64), [""]
        )
    if not 2 <= len(records) <= MAX_STAGES:
        raise source.error(
            source.last_line,
            f"the model has {counted(len(records), 'stage')}, but leopt reads from 2 to {MAX_STAGES:,}.",
        )
    split = _explicit(source, records, core) if explicit else _implicit(source, records, core)
    rows = split.rows.tolist()
    columns = split.columns.tolist()
    for (row, column), value in core.entries.items():
        if row >= 0 and columns[column] > rows[row] and value:
            raise source.error(
                records[columns[column]][0],
                f"this puts the column {core.column_names[column]!r} in the {split.ordinal(columns[column])} "
                f"stage, but it appears in the {split.ordinal(rows[row])}-stage row {core.row_names[row]!r}.",
            )
    return split


def _implicit(source: SectionFile, records: Records, core: CoreFile) -> StageSplit:
    starts: list[tuple[int, int]] = []
    for line, fields in records:
        if len(fields) not in (3, 4):  # the name may hold a space
            raise source.malformed(line, fields, "a period's first column, its first row and its name")
        column = core.column(fields[0], source, line)
        if starts and _is_past_last_row(fields[1], core):
            starts.append((len(core.row_names), column))
            continue
        if (core.row(fields[1], source, line) > 0 or column > 0) and not starts:
            raise source.error(line, "the first period must start at the core's first column and row.")
        starts.append((core.rows_before[fields[1]], column))
    for (line, _), before, start in zip(records[1:], starts, starts[1:], strict=False):
        if start[1] == before[1]:
            raise source.error(line, "two periods start at the same column.")
        if start[0] < before[0] or start[1] < before[1]:
            raise source.error(line, "this period starts before the one above it, in the core's order.")
    rows, columns = np.array(starts[1:]).T
    return StageSplit(
        rows=np.searchsorted(rows, np.arange(len(core.row_names)), "right"),
        columns=np.searchsorted(columns, np.arange(len(core.columns)), "right"),
        names=[" ".join(fields[2:]) for _, fields in records],
    )


def _is_past_last_row(name: str, core: CoreFile) -> bool:
    """AMPL numbers the rows, and starts a stage that has none at the next number."""
    count = len(core.rows)
    return name == f"R{count}" and list(core.rows)[1:] == [f"R{number}" for number in range(1, count)]


def _explicit(source: SectionFile, records: Records, core: CoreFile) -> StageSplit:
    periods: dict[str, int] = {}
    for stage, (line, fields) in enumerate(records):
        if periods.setdefault(" ".join(fields), stage) != stage:
            raise source.error(line, "two periods have the same name.")

    def stages(kind: str, names: list[str]) -> Integers:
        find = core.row if kind == "ROWS" else core.column
        found: dict[int, int] = {}
        sections = [section for section in source.sections if section.name == kind]
        for line, fields in chain.from_iterable(map(source.records, sections)):
            index = find(fields[0], source, line)
            period = " ".join(fields[1:])
            if period not in periods:
                raise source.malformed(line, fields, f"a name and one of the periods {listing(periods)}")
            if index >= 0 and index in found:
                raise source.error(line, f"{fields[0]!r} is listed twice.")
            found[index] = periods[period]
        if missing := [name for index, name in enumerate(names) if index not in found]:
            raise source.error(source.last_line, f"{kind} gives no period for {listing(missing)}.")
        return np.array([found[index] for index in range(len(names))], np.int64)

    return StageSplit(stages("ROWS", core.row_names), stages("COLUMNS", core.column_names), list(periods))
