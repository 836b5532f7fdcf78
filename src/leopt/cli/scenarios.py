"""Which scenarios a command works on."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from leopt.cli.model import Model, position_notes
from leopt.core import Distribution, InputError, Layout, Problem, Scenarios, listing
from leopt.formats.text import Spelling


class ScenarioChoice(NamedTuple):
    table: Path | None
    weights: str | None
    samples: int | None
    seed: int
    spelling: Spelling

    def load(
        self, model: Model, check: Callable[[Problem, int], None] | None = None
    ) -> tuple[Distribution, list[str]]:
        """The scenarios, and notes on how they were chosen. `check` may refuse a sample's size first."""
        source, notes = self.source(model)
        if check and self.samples:
            check(model.problem, self.samples)
        return source if self.samples is None else source.sample(self.samples, self.seed), notes

    def source(self, model: Model) -> tuple[Distribution, list[str]]:
        """The same before any sampling, for commands that draw for themselves."""
        if self.table and self.samples is not None:
            raise InputError("Give --scenarios or --samples, not both.")
        if self.table:
            return self._read(self.table, model.problem.uncertain)
        if self.weights:
            raise InputError("--weights names a column of the --scenarios table, but there is no such table.")
        if model.distribution is None:
            raise InputError(
                f"{model.files[0]} defines no `distribution`. Add one, give --scenarios TABLE, "
                "or learn from history with leopt decide."
            )
        return model.distribution, []

    def _read(self, path: Path, entries: Layout) -> tuple[Scenarios, list[str]]:
        from leopt.formats.tables import open_table

        table = open_table(path, self.spelling, entries)
        weights = table.require(self.weights, "--weights") if self.weights else None
        others = [name for name in table.names if name != weights]
        used = table.entry_columns(entries, others)
        notes = position_notes(entries, used)
        if unused := [name for name in others if name not in used]:
            hint = "" if weights else " If one holds probabilities, name it with --weights."
            notes.append(f"Columns of {path} that are not used: {listing(unused)}.{hint}")
        values = table.numbers(used).set_axis(entries.headers, axis=1)
        try:
            return Scenarios(values, table.numbers([weights])[weights] if weights else None), notes
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
