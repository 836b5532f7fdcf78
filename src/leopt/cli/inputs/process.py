"""Which process a command works on."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leopt.cli.inputs.model import MultistageModel
from leopt.cli.inputs.scenarios import read_scenarios, refuse_lone_weights
from leopt.cli.options import ScenarioTable, TableFormat
from leopt.core import InputError, Integers, counted, listing, located
from leopt.core.arrays import members
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.process import Process
from leopt.core.multistage.stagewise import Stagewise

if TYPE_CHECKING:  # a command that reads no table loads no pandas
    from leopt.formats.tables import Table

_PERIOD = "period", "stage"
_PATH = "path", "scenario"


class ProcessSource(NamedTuple):
    process: Process
    known: dict[str, Any]
    """The known parameters that the table's columns set."""
    notes: list[str]


def process_source(
    chosen: ScenarioTable, tables: TableFormat, model: MultistageModel, stated: Collection[str]
) -> ProcessSource:
    """The table's rows, or the model's process. The known parameters in `stated` have a value."""
    if chosen.scenarios:
        table = tables.open(chosen.scenarios, model.problem.problem(0).uncertain)
        return _read(table, model.problem, chosen.weights, stated)
    refuse_lone_weights(chosen)
    if model.process is None:
        raise InputError(
            f"{model.files[0]} defines no `process`. Add one, give --scenarios TABLE, "
            "or learn from history with leopt decide."
        )
    return ProcessSource(model.process, known={}, notes=[])


def _read(table: Table, problem: Multistage, weights: str | None, stated: Collection[str]) -> ProcessSource:
    column = _find(table, _PERIOD)
    if column is None:
        source = read_scenarios(table, problem.problem(0), weights, stated)
        note = f"Every period draws one of the {len(table):,} rows of {table.path}, whatever came before."
        return ProcessSource(Stagewise(source.distribution), source.known, [*source.notes, note])
    if path := _find(table, _PATH):
        raise InputError(
            f"the column {path!r} joins the rows into paths, but each period would draw its row afresh.",
            place=table.path,
            hint="Remove it if the periods are independent. Otherwise define `process` in the model file, "
            "as a leopt.MarkovChain or a leopt.ScenarioTree, or learn it from history with leopt decide.",
        )
    sources = []
    for period, rows in enumerate(_rows_by_period(table, column, problem.periods)):
        with located(f"Period {period}"):
            sources.append(read_scenarios(table.take(rows), problem.problem(period), weights, stated, column))
    # A state takes only its start, and other known data a value for each period.
    known = {
        name: start if name in problem.problem(0).state.by_name else [one.known.get(name) for one in sources]
        for name, start in sources[0].known.items()
    }
    notes = [note for source in sources for note in source.notes]
    notes.append(f"Each period draws one of its own rows of {table.path}, whatever came before.")
    return ProcessSource(Stagewise([source.distribution for source in sources]), known, notes)


def _find(table: Table, names: Collection[str]) -> str | None:
    return next(filter(None, map(table.find, names)), None)


def _rows_by_period(table: Table, column: str, periods: int | None) -> list[Integers]:
    found, period = np.unique(table.numbers([column])[column], return_inverse=True)
    if not np.array_equal(found, np.arange(periods or len(found)) + (found[0] == 1)):
        raise InputError(
            f"the column {column!r} has the periods {listing(f'{one:g}' for one in found)}, but it must "
            f"count {counted(periods, 'period') if periods else 'those of one cycle'}, from 0 or from 1.",
            place=table.path,
        )
    return members(period)
