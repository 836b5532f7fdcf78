"""The time file: which rows and columns belong to the second stage."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, counted, listing
from leopt.formats.smps.core_file import BOUNDS, Coefficient, CoreFile
from leopt.formats.smps.sections import SectionFile

Records = list[tuple[int, list[str]]]


class StageSplit(NamedTuple):
    """For each row and each column of the core, whether it is in the second stage."""

    late_rows: Booleans
    late_columns: Booleans
    stages: int = 2
    """1 for a deterministic model."""

    def may_vary(self, coefficient: Coefficient) -> bool:
        """First-stage constraints and bounds must hold before anything is observed."""
        if coefficient.kind in BOUNDS:
            return bool(self.late_columns[coefficient.column])
        return coefficient.row < 0 or bool(self.late_rows[coefficient.row])

    def anticipates(self, row: int, column: int) -> bool:
        return row >= 0 and bool(self.late_columns[column] and not self.late_rows[row])


def read_time_file(path: Path, core: CoreFile) -> StageSplit:
    source = SectionFile(path, ["PERIODS", "ROWS", "COLUMNS"], core.source.names)
    listed = [section for section in source.sections if section.name == "PERIODS"]
    records = [record for section in listed for record in source.records(section)]
    explicit = len(listed) < len(source.sections)
    if len(records) == 1 and not explicit:  # as AMPL writes a deterministic model
        return StageSplit(np.zeros(len(core.row_names), bool), np.zeros(len(core.columns), bool), stages=1)
    if len(records) != 2:
        raise source.error(
            records[2][0] if len(records) > 2 else source.last_line,
            f"the model has {counted(len(records), 'stage')}, but leopt reads two-stage models only.",
        )
    split = _explicit(source, records, core) if explicit else _implicit(source, records, core)
    late_rows = split.late_rows.tolist()
    late_columns = split.late_columns.tolist()
    for (row, column), value in core.entries.items():
        if late_columns[column] and row >= 0 and not late_rows[row] and value:
            raise source.error(
                records[1][0],
                f"this puts the column {core.column_names[column]!r} in the second stage, but it appears "
                f"in the first-stage row {core.row_names[row]!r}.",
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
    row, column = starts[1]
    if column == 0:
        raise source.error(line, "both periods start at the same column.")
    return StageSplit(np.arange(len(core.row_names)) >= row, np.arange(len(core.columns)) >= column)


def _is_past_last_row(name: str, core: CoreFile) -> bool:
    """AMPL numbers the rows, and starts a stage that has none at the next number."""
    *numbered, following = (f"R{number}" for number in range(1, len(core.rows) + 1))
    return name == following and list(core.rows)[1:] == numbered


def _explicit(source: SectionFile, records: Records, core: CoreFile) -> StageSplit:
    periods = [" ".join(fields) for _, fields in records]
    if periods[0] == periods[1]:
        raise source.error(records[1][0], "both periods have the same name.")

    def late(kind: str, names: list[str]) -> Booleans:
        find = core.row if kind == "ROWS" else core.column
        found: dict[int, bool] = {}
        sections = [section for section in source.sections if section.name == kind]
        for line, fields in chain.from_iterable(map(source.records, sections)):
            index = find(fields[0], source, line)
            period = " ".join(fields[1:])
            if period not in periods:
                raise source.malformed(line, fields, f"a name and one of the periods {listing(periods)}")
            if index >= 0 and index in found:
                raise source.error(line, f"{fields[0]!r} is listed twice.")
            found[index] = period == periods[1]
        if missing := [name for index, name in enumerate(names) if index not in found]:
            raise source.error(source.last_line, f"{kind} gives no period for {listing(missing)}.")
        return np.array([found[index] for index in range(len(names))], bool)

    return StageSplit(late_rows=late("ROWS", core.row_names), late_columns=late("COLUMNS", core.column_names))
