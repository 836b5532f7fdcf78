"""Which scenarios a command works on."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from leopt.cli.inputs.known import columns_named_for, parse_known, source_note
from leopt.cli.inputs.model import Model, load_model
from leopt.cli.job import Job
from leopt.cli.options import ScenarioTable, TableFormat
from leopt.core import Block, Distribution, InputError, Layout, Problem, Scenarios, listing, located
from leopt.core.distributions.scenarios import names_probabilities

if TYPE_CHECKING:  # a command that reads no table loads no pandas
    from leopt.formats.tables import Table

_WEIGHT_NAMES = ("weight", "weights")
# What probabilities sum to, as shares and as percentages, and the room for rounding: 3 × 0.33 and 3 × 33.3.
_TOTALS = {1: 0.011, 100: 0.11}


class ScenarioSource(NamedTuple):
    distribution: Distribution
    known: dict[str, Any]
    """The known parameters that the table's columns set."""
    notes: list[str]


def load_instance(
    job: Job,
    path: Path,
    maximize: bool,
    chosen: ScenarioTable,
    tables: TableFormat,
    known: Sequence[str],
    outputs: Sequence[Path] = (),
) -> tuple[Model, Distribution, dict[str, Any], list[str]]:
    """The model, its scenarios, its known values, and notes on how they were read."""
    values = parse_known(known)
    model = load_model(job, path, maximize, draws=not chosen.scenarios, outputs=outputs)
    source = scenario_source(chosen, tables, model, values)
    return model, source.distribution, values | source.known, source.notes


def scenario_source(
    chosen: ScenarioTable, tables: TableFormat, model: Model, stated: Collection[str]
) -> ScenarioSource:
    """The table's scenarios, or the model's distribution. The known parameters in `stated` have a value."""
    if chosen.scenarios:
        table = tables.open(chosen.scenarios, model.problem.uncertain)
        return read_scenarios(table, model.problem, chosen.weights, stated)
    refuse_lone_weights(chosen)
    if model.distribution is None:
        raise InputError(
            f"{model.files[0]} defines no `distribution`. Add one, give --scenarios TABLE, "
            "or learn from history with leopt decide."
        )
    return ScenarioSource(model.distribution, known={}, notes=[])


def refuse_lone_weights(chosen: ScenarioTable) -> None:
    if chosen.weights:
        raise InputError("--weights names a column of the --scenarios table, but there is no such table.")


def read_scenarios(
    table: Table, problem: Problem, weights: str | None, stated: Collection[str], taken: str | None = None
) -> ScenarioSource:
    """Each column but `taken` is given a role. A model without labels takes the other numeric ones."""
    entries = problem.uncertain
    notes = []
    known = {}
    weights_column = None
    if weights and (weights != "none" or table.find(weights)):
        weights_column = table.require(weights, "--weights")
    left = [name for name in table.names if name not in (weights_column, taken)]

    for block in problem.parameters.blocks:
        spare = [name for name in left if entries.find(name) is None]
        columns = {} if block.name in stated else columns_named_for(block, table, spare)
        if columns:
            known[block.name] = _one_value(block, table, columns)
            notes.append(source_note(block, table, columns))
            left = [name for name in left if name not in columns]

    if not weights:
        named = [name for name in left if entries.find(name) is None and is_named_probabilities(table, name)]
        if len(named) == 1:
            weights_column = named[0]
            notes.append(f"The column {weights_column!r} of {table.path} gives the scenarios' probabilities.")
            left.remove(weights_column)

    used = table.entry_columns(entries, left)
    notes += position_notes(entries, used)
    unused = [name for name in left if name not in used]
    if not (weights or weights_column):
        _refuse_unused_weights(table, unused)
    if unused:
        hint = "" if weights or weights_column else " If one holds probabilities, name it with --weights."
        notes.append(f"Columns of {table.path} that are not used: {listing(unused)}.{hint}")

    values = table.numbers(used).set_axis(entries.headers, axis=1)
    probabilities = table.numbers([weights_column])[weights_column] if weights_column else None
    with located(table.path):
        return ScenarioSource(Scenarios(values, probabilities), known=known, notes=notes)


def _one_value(block: Block, table: Table, columns: dict[str, str]) -> Any:
    rows = table.numbers(columns).drop_duplicates()
    if len(rows) > 1:
        raise InputError(
            f"{block.name} is a known parameter, so it has one value in all scenarios, but "
            f"{listing(map(repr, columns))} changes here.",
            place=table.origin.at(rows.index[1]),
            hint=f"Give --known {block.name}=VALUE, or make it an uncertain parameter of the model.",
        )
    return rows.to_numpy().reshape(block.shape) if len(columns) > 1 else rows.to_numpy().item()


def sums_to_one(table: Table, name: str) -> bool:
    """Whether a column's numbers are shares of a whole, or percentages. Flags are neither."""
    with suppress(InputError):
        if table.kind(name) == "number":
            numbers = table.numbers([name])[name]
            is_whole = any(abs(numbers.sum() - total) <= room for total, room in _TOTALS.items())
            return is_whole and numbers.min() >= 0 and (numbers > 0).sum() > 1
    return False


def is_named_probabilities(table: Table, name: str) -> bool:
    """Whether a column's name leaves no doubt, or a name that hints at it comes with the right sum."""
    word = name.casefold().strip(" (%)")
    return names_probabilities(name) or (word in ("p", *_WEIGHT_NAMES) and sums_to_one(table, name))


def _refuse_unused_weights(table: Table, unused: Sequence[str]) -> None:
    """With only its name or only its sum to go by, a column may as well be a measurement."""
    for name in unused:
        is_named = names_probabilities(name) or name.casefold() in _WEIGHT_NAMES
        is_suspect = (is_named and table.kind(name) == "number") or sums_to_one(table, name)
        if is_suspect and table.cells[name].nunique() > 1:
            raise InputError(
                f"the column {name!r} may hold the scenarios' probabilities.",
                place=table.path,
                hint=f"If so, give --weights {shlex.quote(name)}. For equal ones, give --weights none.",
            )


def position_notes(entries: Layout, columns: Sequence[str]) -> list[str]:
    """Say so where the columns met the entries by their order alone."""
    if entries.size < 2 or all(entries.find(column) is not None for column in columns):
        return []
    pairs = (f"{column} is {entry}" for column, entry in zip(columns, entries.names, strict=True))
    return [f"The columns do not have the model's names, so they were taken in order: {listing(pairs)}."]
