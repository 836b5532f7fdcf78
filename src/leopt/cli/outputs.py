"""The files that `solve` and `certify` can leave."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from leopt.core import InputError
from leopt.formats.records import to_json
from leopt.formats.text import TABLES, check_distinct, check_output, extension, write_plot, write_text


class Outputs(NamedTuple):
    result: Path | None
    plot: Path | None

    def check(self, inputs: Iterable[Path | None]) -> None:
        sources = list(inputs)
        check_output(self.result, sources, tables=True)
        check_output(self.plot, sources)
        check_distinct(self.result, self.plot, "--out and --plot")
        if self.plot and self.plot.suffix.lower() != ".svg":
            raise InputError(f"--plot takes a .svg file, not {self.plot}.")

    def write(self, result: Any, record: Mapping[str, Any]) -> list[str]:
        """`result` is a solution or a certificate. Returns notes."""
        if self.result and extension(self.result) not in TABLES:
            write_text(self.result, to_json(record))
        elif self.result and result.decision is not None:
            from leopt.formats.tables import write_table

            write_table(self.result, result.decision.to_series().to_frame().T)
        if self.plot:
            from leopt.report import convergence_plot

            try:
                figure = convergence_plot(result)
            except InputError as error:
                return [f"{self.plot} was not written. {error}"]
            write_plot(self.plot, figure)
        return []
