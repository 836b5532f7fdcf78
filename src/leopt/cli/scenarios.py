"""Which scenarios a command works on."""

from collections.abc import Callable, Sequence

from leopt.cli.arguments import Arguments
from leopt.cli.model import Model
from leopt.core import Distribution, InputError, Layout, Problem, Scenarios, listing


def chosen_scenarios(
    given: Arguments, model: Model, check: Callable[[Problem, int], None] | None = None
) -> tuple[Distribution, list[str]]:
    """The scenarios, and notes on how they were chosen. `check` may refuse a sample's size first."""
    source, notes = scenario_source(given, model)
    if check and given.samples:
        check(model.problem, given.samples)
    return source if given.samples is None else source.sample(given.samples, given.seed), notes


def scenario_source(given: Arguments, model: Model) -> tuple[Distribution, list[str]]:
    """The same before any sampling, for commands that draw for themselves."""
    if given.scenarios and given.get("samples") is not None:
        raise InputError("Give --scenarios or --samples, not both.")
    if given.scenarios:
        return _read(given, model.problem.uncertain)
    if given.weights:
        raise InputError("--weights names a column of the --scenarios table, but there is no such table.")
    if model.distribution is None:
        raise InputError(
            f"{model.files[0]} defines no `distribution`. Add one, give --scenarios TABLE, "
            "or learn from history with leopt decide."
        )
    return model.distribution, []


def _read(given: Arguments, entries: Layout) -> tuple[Scenarios, list[str]]:
    from leopt.formats.tables import open_table

    table = open_table(given.scenarios, given.spelling, entries)
    weights = table.require(given.weights, "--weights") if given.weights else None
    others = [name for name in table.names if name != weights]
    used = table.entry_columns(entries, others)
    notes = position_notes(entries, used)
    if unused := [name for name in others if name not in used]:
        hint = "" if weights else " If one holds probabilities, name it with --weights."
        notes.append(f"Columns of {given.scenarios} that are not used: {listing(unused)}.{hint}")
    values = table.numbers(used).set_axis(entries.headers, axis=1)
    try:
        return Scenarios(values, table.numbers([weights])[weights] if weights else None), notes
    except InputError as error:
        raise InputError(f"{given.scenarios}: {error}") from None


def position_notes(entries: Layout, columns: Sequence[str]) -> list[str]:
    """Say so where the columns met the entries by their order alone."""
    if entries.size < 2 or all(entries.find(column) is not None for column in columns):
        return []
    pairs = (f"{column} is {entry}" for column, entry in zip(columns, entries.names, strict=True))
    return [f"The columns do not have the model's names, so they were taken in order: {listing(pairs)}."]
