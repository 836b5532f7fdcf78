"""Which scenarios a command works on."""

from collections.abc import Sequence

from leopt.cli.inputs.model import Model
from leopt.cli.options import ScenarioTable, TableFormat
from leopt.core import Distribution, InputError, Layout, Scenarios, listing


def scenario_source(
    chosen: ScenarioTable, tables: TableFormat, model: Model
) -> tuple[Distribution, list[str]]:
    """The table's scenarios or the model's distribution, and notes on how they were read."""
    if chosen.scenarios:
        return _read(chosen, tables, model.problem.uncertain)
    if chosen.weights:
        raise InputError("--weights names a column of the --scenarios table, but there is no such table.")
    if model.distribution is None:
        raise InputError(
            f"{model.files[0]} defines no `distribution`. Add one, give --scenarios TABLE, "
            "or learn from history with leopt decide."
        )
    return model.distribution, []


def _read(chosen: ScenarioTable, tables: TableFormat, entries: Layout) -> tuple[Scenarios, list[str]]:
    table = tables.open(chosen.scenarios, entries)
    weights = table.require(chosen.weights, "--weights") if chosen.weights else None
    others = [name for name in table.names if name != weights]
    used = table.entry_columns(entries, others)
    notes = position_notes(entries, used)
    if unused := [name for name in others if name not in used]:
        hint = "" if weights else " If one holds probabilities, name it with --weights."
        notes.append(f"Columns of {chosen.scenarios} that are not used: {listing(unused)}.{hint}")
    values = table.numbers(used).set_axis(entries.headers, axis=1)
    try:
        return Scenarios(values, table.numbers([weights])[weights] if weights else None), notes
    except InputError as error:
        raise InputError(f"{chosen.scenarios}: {error}") from None


def position_notes(entries: Layout, columns: Sequence[str]) -> list[str]:
    """Say so where the columns met the entries by their order alone."""
    if entries.size < 2 or all(entries.find(column) is not None for column in columns):
        return []
    pairs = (f"{column} is {entry}" for column, entry in zip(columns, entries.names, strict=True))
    return [f"The columns do not have the model's names, so they were taken in order: {listing(pairs)}."]
