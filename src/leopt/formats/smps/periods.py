"""The time file: which rows and columns belong to the second stage."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, listing
from leopt.formats.smps.mps import BOUNDS, Coefficient, Core
from leopt.formats.smps.source import Section, Source

Records = list[tuple[int, list[str]]]


class Periods(NamedTuple):
    """For each row and each column of the core, whether it is in the second stage."""

    late_rows: Booleans
    late_columns: Booleans
    stages: int = 2

    def may_vary(self, coefficient: Coefficient) -> bool:
        """First-stage constraints and bounds must hold before anything is observed."""
        if coefficient.kind in BOUNDS:
            return bool(self.late_columns[coefficient.column])
        return coefficient.row < 0 or bool(self.late_rows[coefficient.row])

    def anticipates(self, row: int, column: int) -> bool:
        return row >= 0 and bool(self.late_columns[column] and not self.late_rows[row])


def read_periods(path: Path, core: Core) -> Periods:
    source = Source(path, ["PERIODS", "ROWS", "COLUMNS"], core.source.names)
    listed = [section for section in source.sections if section.name == "PERIODS"]
    records = [record for section in listed for record in source.records(section)]
    explicit = len(listed) < len(source.sections)
    if len(records) == 1 and not explicit:  # as AMPL writes a deterministic model
        return Periods(np.zeros(len(core.row_names), bool), np.zeros(len(core.columns), bool), stages=1)
    if len(records) != 2:
        raise source.error(
            records[2][0] if len(records) > 2 else source.last_line,
            f"the model has {len(records)} stage{'s' * (len(records) != 1)}, "
            "but leopt reads two-stage models only.",
        )
    periods = _explicit(source, records, core) if explicit else _implicit(source, records, core)
    late_rows = periods.late_rows.tolist()
    late_columns = periods.late_columns.tolist()
    for (row, column), value in core.entries.items():
        if late_columns[column] and row >= 0 and not late_rows[row] and value:
            raise source.error(
                records[1][0],
                f"this puts the column {core.column_names[column]!r} in the second stage, but it appears "
                f"in the first-stage row {core.row_names[row]!r}.",
            )
    return periods


def _implicit(source: Source, records: Records, core: Core) -> Periods:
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
    return Periods(np.arange(len(core.row_names)) >= row, np.arange(len(core.columns)) >= column)


def _is_past_last_row(name: str, core: Core) -> bool:
    """AMPL numbers the rows, and starts a stage that has none at the next number."""
    *numbered, following = (f"R{number}" for number in range(1, len(core.rows) + 1))
    return name == following and list(core.rows)[1:] == numbered


def _explicit(source: Source, records: Records, core: Core) -> Periods:
    periods = [" ".join(fields) for _, fields in records]
    if periods[0] == periods[1]:
        raise source.error(records[1][0], "both periods have the same name.")

    def late(kind: str, names: list[str], sections: list[Section]) -> Booleans:
        find = core.row if kind == "ROWS" else core.column
        found: dict[int, bool] = {}
        for line, fields in (
            r for section in sections if section.name == kind for r in source.records(section)
        ):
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

    return Periods(
        late("ROWS", core.row_names, source.sections), late("COLUMNS", core.column_names, source.sections)
    )
