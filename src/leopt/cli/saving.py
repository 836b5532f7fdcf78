"""The files that a command leaves."""

import os
import warnings
from collections.abc import Callable, Mapping
from itertools import combinations, count
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import RenderableType

import leopt
from leopt.cli.job import Job
from leopt.cli.terminal import text
from leopt.core import InputError
from leopt.core.decision import Values
from leopt.core.export import to_json
from leopt.core.files import refuse_checkpoint
from leopt.formats.output import (
    check_distinct,
    check_output,
    check_page,
    check_planner_output,
    write_plot,
    write_text,
)
from leopt.formats.text import TABLES, extension


def check_outputs(job: Job, *also_read: Path) -> None:
    """Refuse, before the work is done, an output that cannot be written or would replace an input."""
    outputs = job.outputs
    inputs = [*job.inputs, *also_read]
    for name, path in outputs.items():
        if name == "report":
            check_page(path, inputs)
        elif name == "planner":
            check_planner_output(path, inputs)
        else:
            check_output(path, inputs, tables=name in ("out", "shopping"))
    for one, other in combinations(outputs, 2):
        check_distinct(outputs[one], outputs[other], f"--{one} and --{other}")
    for name in outputs.keys() - {"checkpoint"}:
        refuse_checkpoint(outputs[name])
    if "plot" in outputs and outputs["plot"].suffix.lower() != ".svg":
        raise InputError(f"--plot takes a .svg file, not {outputs['plot']}.")


def write_out(
    path: Path | None,
    record: Mapping[str, Any],
    table: Callable[[], Any],
    mainly_table: bool = False,
    whole: Callable[[], Mapping[str, Any]] | None = None,
) -> None:
    """The record as JSON, or the DataFrame that `table` gives, if any, as the name's ending asks.

    `whole` gives a fuller record, for the file alone.
    """
    if path is None:
        return
    if extension(path) == ".json" or not (mainly_table or extension(path) in TABLES):
        write_text(_place(path, record), to_json(whole() if whole else record))
        return
    frame = table()
    if frame is not None:
        from leopt.formats.tables import write_table

        write_table(_place(path, record), frame)
    elif os.path.exists(path):
        warnings.warn(f"There is nothing to save, so {path} still holds an earlier result.", stacklevel=1)


def write_decision(
    result: "leopt.Solution | leopt.Certificate",
    record: Mapping[str, Any],
    out: Path | None,
    plot: Path | None,
    layout: str,
) -> list[str]:
    """`--out` and `--plot` for a solution or a certificate. Returns notes."""
    decision = result.decision
    write_out(out, record, lambda: None if decision is None else decision_frame(decision, layout))
    if plot:
        from leopt.report import convergence_plot

        try:
            figure = convergence_plot(result)
        except InputError as error:
            return [f"{plot} was not written. {error}"]
        write_figure(plot, record, figure)
    return []


def decision_frame(decision: Values, layout: str) -> Any:
    """One row, with its columns named as `--layout` asks."""
    import pandas as pd

    return pd.DataFrame(
        [decision.vector], columns=decision.layout.names if layout == "named" else decision.layout.headers
    )


def write_report(job: Job, path: Path, record: Mapping[str, Any], result: Any) -> RenderableType:
    """The page of a study or a backtest, and a line that says where it is."""
    job.begin(f"Writing {path}")
    path = _place(path, record)
    result.to_html(path)
    return text(f"\nThe report is in {path}")


def write_figure(path: Path, record: Mapping[str, Any], figure: Any) -> None:
    write_plot(_place(path, record), figure)


def _place(path: Path, record: Mapping[str, Any]) -> Path:
    """Where to save the record. An incomplete one replaces no file, and takes a free name beside it."""
    if not os.path.exists(path) or _is_complete(record):
        return path
    ending = extension(path) + (".gz" if path.suffix.lower() == ".gz" else "")
    stem = path.name[: len(path.name) - len(ending)]
    marks = ("incomplete" if number == 1 else f"incomplete-{number}" for number in count(1))
    beside = (path.with_name(f"{stem}.{mark}{ending}") for mark in marks)
    free = next(one for one in beside if not os.path.lexists(one))
    warnings.warn(f"The result is incomplete, so it is in {free}, and {path} is as it was.", stacklevel=1)
    return free


def _is_complete(record: Mapping[str, Any]) -> bool:
    """Not after Ctrl-C, nor if a time limit came before a decision and a bound on it."""
    if "status" not in record:
        return True
    statuses = np.ravel(record["status"])  # a plan has one for each row
    gaps = np.array(record.get("gap"), float).ravel()
    is_cut_short = (statuses == "limit") & ~np.isfinite(gaps)
    return "interrupted" not in statuses and not is_cut_short.any()
