"""HISTORY and the tables beside it, in the shapes that people keep them, with their model."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from leopt.cli.inputs.items import Items, LooseFrame, read_items
from leopt.cli.inputs.model import Model, MultistageModel, load_any_model
from leopt.cli.job import Job
from leopt.cli.options import TableFormat
from leopt.cli.planner_options import HistoryTable
from leopt.core import InputError, Layout, Problem, listing
from leopt.formats.tables import Table
from leopt.formats.tables.wide import (
    FEW_DATES,
    date_columns,
    identifying_columns,
    leading_columns,
    lengthened,
    refuse_serial_header,
)

_TIME = "date"
_VALUE = "value"


@dataclass(frozen=True, kw_only=True)
class Source:
    table: Table
    """The history. One with a column for each date has been made long."""
    given: HistoryTable
    """The options, with those that the table's shape or the model settles."""
    tables: TableFormat
    items: Items | None
    is_for_function: bool
    """Whether the model takes its labels from `items`."""
    ignored: tuple[str, ...] = ()
    """The columns that follow the dates of a wide table."""


def load_with_source(
    job: Job, path: Path, maximize: bool, given: HistoryTable, tables: TableFormat
) -> tuple[Model | MultistageModel, Source]:
    """A model that is a function is built on the history's series. Any other helps to find its columns."""
    opened: list[Source] = []

    def items() -> pd.DataFrame:
        job.begin(f"Reading {given.history}")
        opened.append(open_source(given, tables, None))
        job.begin(f"Building {path}")
        return _for_function(opened[0], path)

    model = load_any_model(job, path, maximize, items=items)
    uncertain = first_period(model).uncertain
    if not opened:
        job.begin(f"Reading {given.history}")
        return model, open_source(given, tables, uncertain)
    source = opened[0]
    if not uncertain.is_labelled:
        raise InputError(
            f"In {path}, problem(items) gives {uncertain.blocks[0].name} no labels, so nothing says which "
            "entry is which series.",
            hint="Label the axis of the series with items.index, in labels= of leopt.from_cvxpy.",
        )
    if isinstance(model, Model) and not given.horizon:
        horizon = _horizon(uncertain, _for_function(source, path).index)
        source = replace(source, given=replace(source.given, horizon=horizon))
    return model, source


def first_period(model: Model | MultistageModel) -> Problem:
    return model.problem.problem(0) if isinstance(model, MultistageModel) else model.problem


def _for_function(source: Source, path: Path) -> pd.DataFrame:
    if source.items:
        return LooseFrame(source.items.frame.copy())
    if not source.given.target:
        raise InputError(
            f"{path} takes its labels from the history, so say what the series are: --time COL --keys COL "
            "for a row for each date and series, or --target COL ... for a column for each series. "
            f"{source.table.path} has: {listing(source.table.names, 20)}."
        )
    return pd.DataFrame(index=pd.Index(source.given.target))


def _horizon(uncertain: Layout, series: pd.Index) -> int | None:
    """The length of the one axis that the uncertain parameter has besides that of the series."""
    block = next(block for block in uncertain.blocks if block.labels)
    has_both = len(block.shape) == 2 and tuple(series) in (block.labels or ())
    return block.size // len(series) if has_both else None


def open_source(given: HistoryTable, tables: TableFormat, uncertain: Layout | None) -> Source:
    """`uncertain` is None for a model that is still to be built."""
    table = tables.open(given.history, None if given.targets else uncertain)
    keys = [table.require(name.strip(), "--keys") for item in given.keys for name in item.split(",")]
    beside = []
    ignored: list[str] = []
    if _is_wide(table, given, uncertain):
        keys = keys or identifying_columns(table)
        leading = leading_columns(table)
        ignored = [name for name in table.names if name not in {*leading, *keys, *date_columns(table)}]
        beside.append(table.select([*dict.fromkeys([*keys, *leading])]))
        time = given.time or _TIME
        value = given.target[0] if given.target else _VALUE
        table = lengthened(table, keys, time, value)
        given = replace(given, time=time, target=[value])
    elif not (given.time and table.find(given.time)) and (keys or (uncertain is None and not given.target)):
        refuse_serial_header(table)
    if keys and not given.time:
        raise InputError("--keys needs --time COL, to say which rows are one decision.")
    if given.attributes and not keys:
        raise InputError("--attributes has a row for each series, so it needs --keys COL.")
    if given.attributes:
        beside.append(tables.open(given.attributes))
    dropped = {name for one in beside for name in given.drop if one.find(name) and not table.find(name)}
    beside = [
        one.select([name for name in one.names if name not in map(one.find, dropped)]) for one in beside
    ]
    items = None
    if keys and (beside or uncertain is None):
        own = [name for name in table.names if name not in (*keys, table.find(given.time or ""))]
        items = read_items(table, keys, beside, own if uncertain is None and not table.origin.dates else ())
    drop = [name for name in given.drop if name not in dropped and name not in ignored]
    return Source(
        table=table,
        given=replace(given, keys=keys, drop=drop),
        tables=tables,
        items=items,
        is_for_function=uncertain is None,
        ignored=(*ignored, *sorted(dropped)),
    )


def _is_wide(table: Table, given: HistoryTable, uncertain: Layout | None) -> bool:
    """Not if the dates are the model's own entries, or the rows have a time."""
    dates = date_columns(table)
    if not dates or given.targets or any(map(table.find, [*given.target, *filter(None, [given.time])])):
        return False
    if uncertain and any(uncertain.find(name) is not None for name in table.names):
        return False
    return len(dates) >= FEW_DATES or bool(given.keys)


def with_time(table: Table, time: str | None) -> Table:
    """For a saved planner, a table's only column of dates is its time, whatever its name."""
    dates = (
        [] if time is None or table.find(time) else [one for one in table.names if table.kind(one) == "date"]
    )
    if len(dates) != 1:
        return table
    return table.select({name: str(time) if name in dates else name for name in table.names})


def open_beside(path: Path, given: HistoryTable, tables: TableFormat) -> Table:
    """A second table for the history's rows. Like the history, it may have a column for each date."""
    table = tables.open(path)
    if given.keys and given.time and not table.find(given.time):
        refuse_serial_header(table)
    if not (given.keys and given.time and date_columns(table)) or table.find(given.time):
        return table
    return lengthened(table, [table.require(name, "--keys") for name in given.keys], given.time, _VALUE)
