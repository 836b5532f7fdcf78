"""The files that a command leaves."""

from collections.abc import Callable, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

from leopt.cli.arguments import Arguments
from leopt.core import InputError
from leopt.formats.output import check_distinct, check_output, check_page, write_plot, write_text
from leopt.formats.records import to_json
from leopt.formats.text import TABLES, extension

_OUTPUTS = ("checkpoint", "out", "report", "plot")


def check_outputs(given: Arguments, *also_read: Path) -> None:
    """Refuse before the work is done. Every other path among the arguments is an input."""
    paths = {name: value for name, value in vars(given).items() if isinstance(value, Path)}
    outputs = {name: paths.pop(name) for name in _OUTPUTS if name in paths}
    inputs = [*paths.values(), *also_read]
    for name, path in outputs.items():
        if name == "report":
            check_page(path, inputs)
        else:
            check_output(path, inputs, tables=name == "out")
    for one, other in combinations(outputs, 2):
        check_distinct(outputs[one], outputs[other], f"--{one} and --{other}")
    if "plot" in outputs and given.plot.suffix.lower() != ".svg":
        raise InputError(f"--plot takes a .svg file, not {given.plot}.")


def write_out(
    path: Path | None, record: Mapping[str, Any], table: Callable[[], Any], mainly_table: bool = False
) -> None:
    """The record as JSON, or the DataFrame that `table` gives, if any, as the name's ending asks."""
    if path is None:
        return
    if extension(path) == ".json" or not (mainly_table or extension(path) in TABLES):
        write_text(path, to_json(record))
    elif (frame := table()) is not None:
        from leopt.formats.tables import write_table

        write_table(path, frame)


def write_decision(given: Arguments, result: Any, record: Mapping[str, Any]) -> list[str]:
    """`--out` and `--plot` for a solution or a certificate. Returns notes."""
    decision = result.decision
    write_out(given.out, record, lambda: None if decision is None else decision.to_series().to_frame().T)
    if given.plot:
        from leopt.report import convergence_plot

        try:
            figure = convergence_plot(result)
        except InputError as error:
            return [f"{given.plot} was not written. {error}"]
        write_plot(given.plot, figure)
    return []
