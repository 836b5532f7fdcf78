"""`--current`: the decisions that the user made, to score beside a planner's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from leopt.cli.flags import assignments, file_and_columns, literal
from leopt.cli.inputs.columns import Columns
from leopt.cli.inputs.history import rows_to_use
from leopt.cli.inputs.source import open_beside, with_time
from leopt.core import InputError, Problem, listing
from leopt.core.long_layout import QUANTITY, VARIABLE, axis_names
from leopt.data.history import History
from leopt.formats.tables.read_table import typed_column


def read_current(
    items: Sequence[str], columns: Columns, history: History, problem: Problem
) -> tuple[Any, History]:
    """`current=` as `compare` and `backtest` take it, and the history with any columns that it names."""
    table = columns.table
    if not items:
        return None, history
    if len(items) == 1 and not table.find(items[0]):
        if file := file_and_columns(items[0]):
            return _from_file(*file, columns, history, problem), history
        if (value := literal(items[0])) is not None:
            return value, history
    named = assignments("--current", items) if all("=" in item for item in items) else {}
    if named and all(literal(text) is not None and not table.find(text) for text in named.values()):
        return {name: literal(text) for name, text in named.items()}, history
    texts = list(named.values()) or items
    if absent := [text for text in texts if not table.find(text)]:
        raise InputError(
            f"--current {absent[0]} is neither a file nor a column of {table.path}, which has: "
            f"{listing(table.names, 20)}."
        )
    names = [table.require(text, "--current") for text in texts]
    if taken := set(names) & {*columns.named("target", "time", "key")}:
        raise InputError(f"--current names {listing(map(repr, taken))}, which holds no decisions.")
    values = table.take(rows_to_use(columns)).numbers(names, gaps=True)
    X = history.X.assign(**{name: values[name].to_numpy() for name in names})
    return dict(zip(named, names, strict=True)) if named else names, replace(history, X=X)


def _from_file(path: Path, chosen: str, columns: Columns, history: History, problem: Problem) -> pd.DataFrame:
    table = with_time(open_beside(path, columns.given, columns.tables), columns.time)
    axes = [str(name) for block in problem.decisions.blocks for name in axis_names(block)]
    keys = [*axes, VARIABLE, *columns.named("time", "key")]
    shared = {own: name for name in keys if (own := table.find(name))}
    others = [name for name in table.names if name not in shared and not table.is_row_number(name)]
    if chosen:
        others = [table.require(name.strip(), "--current") for name in chosen.split(",")]
    table = table.select(shared | dict(zip(others, others, strict=True)))
    table.date_formats |= columns.table.date_formats
    is_text = set(columns.keys) - set(columns.numeric_keys)
    frame = pd.DataFrame(
        {name: table.cells[name] if name in is_text else typed_column(table, name) for name in table.names}
    )
    if VARIABLE in frame and len(others) == 1:
        frame = frame.rename(columns={others[0]: QUANTITY})
    if columns.time in frame or len(frame) <= min(problem.decisions.size, len(history.X) - 1):
        return frame.reset_index(drop=True)  # dated decisions, or the one that is made every time
    if len(frame) != len(history.X):
        raise InputError(
            f"{path} has no dates, and {len(frame):,} rows for the history's {len(history.X):,}.",
            hint="Give it the history's column of dates, and name that with --time.",
        )
    return frame.iloc[rows_to_use(columns)].set_axis(history.X.index)
