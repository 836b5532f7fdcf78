"""`leopt decide`."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.forecasters import ForecastChoice
from leopt.cli.history import ROLES, History, HistoryChoice
from leopt.cli.model import assignments, literal, load_model
from leopt.cli.records import to_json
from leopt.cli.running import Result
from leopt.cli.statuses import exit_status
from leopt.core import InputError, Problem, Progress, Reporter, listing
from leopt.formats.tables import Table, read_table, write_table
from leopt.formats.text import check_output, extension, write_text
from leopt.prescribe import Prescriber


def run_decide(
    path: Path,
    maximize: bool,
    columns: HistoryChoice,
    forecast: ForecastChoice,
    upcoming_path: Path | None,
    known_items: Sequence[str],
    hull: bool,
    out: Path | None,
    progress: Reporter,
) -> Result:
    forecast.check()
    problem, _, model_files = load_model(path, maximize, progress)
    check_output(out, [*model_files, columns.path, columns.targets_path, upcoming_path])
    progress(Progress(f"Reading {columns.path}", 0))
    history = History(columns, problem.uncertain, forecast.uses_features)
    upcoming = read_table(upcoming_path, columns.spelling) if upcoming_path else None
    X = _features(history, upcoming, forecast)
    known = _known(known_items, upcoming, X)
    # A wrong name or a missing value must not wait for the fit. Columns are checked row by row, later.
    if not any(isinstance(value, str | tuple) for value in known.values()):
        problem.given(known)

    progress(Progress("Fitting", 0))
    planner = Prescriber(problem, forecast.build(history.named("category")), history.controls or None, hull)
    planner.fit(history.X, history.Y)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The decision is not proved optimal")  # the notes say so too
        decisions = planner.decide(X, known, progress)

    labels = _labels(history, upcoming, decisions)
    record = {
        "decisions": decisions.to_dict("records"),
        **decisions.attrs,
        "notes": [*history.notes, *decisions.attrs["notes"], *_overlooked(problem, upcoming, known)],
        "labels": labels.to_dict("list"),
        "roles": history.roles,
        "forecaster": forecast.describe(planner.forecaster_),
        "training_rows": len(history.Y),
    }
    if out and extension(out) == ".json":
        write_text(out, to_json(record))
    elif out:
        write_table(out, pd.concat([labels, decisions], axis=1))
    return Result(record, _display(record, history, labels, decisions), exit_status(record["status"]))


def _features(history: History, upcoming: Table | None, forecast: ForecastChoice) -> pd.DataFrame:
    """A row for each decision to make."""
    needed = history.named("number", "category")
    if forecast.uses_features and not needed and not history.controls:
        raise InputError(f"{history.path} has no features to forecast from. Use --forecaster empirical.")
    if upcoming:
        return history.features(upcoming, needed)
    if needed:
        raise InputError(
            f"The forecast needs {listing(map(repr, needed), 20)} for each decision. Give them with "
            "--for TABLE, leave them out with --drop COL, or use no features: --forecaster empirical."
        )
    return pd.DataFrame(index=[1])


def _known(items: Sequence[str], upcoming: Table | None, X: pd.DataFrame) -> dict[str, Any]:
    """The values for `decide`. The columns that they name are added to `X`."""
    known: dict[str, Any] = {}
    for name, text in assignments("--known", items).items():
        known[name] = literal(text)
        if known[name] is not None:
            continue
        if upcoming is None:
            raise InputError(
                f"--known {name}={text} is no number or list, and there is no --for table to look in."
            )
        parts = [text] if upcoming.find(text) else text.split(",")
        found = tuple(upcoming.require(part.strip(), f"--known {name}") for part in parts)
        for column, values in upcoming.numbers(found).items():
            if column not in X:
                X[column] = values
        known[name] = found if len(found) > 1 else found[0]
    return known


def _overlooked(problem: Problem, upcoming: Table | None, known: dict[str, Any]) -> Iterator[str]:
    for name in (block.name for block in problem.parameters.blocks):
        if upcoming and name not in known and (column := upcoming.find(name)):
            yield f"The column {column!r} does not set {name} unless you add --known {name}={column}."


def _labels(history: History, upcoming: Table | None, decisions: pd.DataFrame) -> pd.DataFrame:
    """The columns of `--for` that say which decision is which."""
    if upcoming is None:
        return pd.DataFrame(index=decisions.index)
    named = {upcoming.find(name) for name in history.named("time", "date", "label")}
    kept = [name for name in upcoming.names if name in named or upcoming.kind(name) == "date"]
    return upcoming.cells[[name for name in kept if name not in decisions.columns]]


def _display(
    record: dict[str, Any], history: History, labels: pd.DataFrame, decisions: pd.DataFrame
) -> Iterator[RenderableType]:
    shown = {name: f"{name} ({variable})" for name, variable in history.controls.items()}
    roles = {
        title: listing((shown.get(name, name) for name in history.named(role)), 200)
        for role, title in ROLES.items()
    }
    yield terminal.facts(
        {
            **roles,
            "Forecast": f"{record['forecaster']}, from {terminal.counted(record['training_rows'], 'row')}",
            "Known": terminal.known_values(record["known"]),
        }
    )
    yield ""
    objectives = ["none" if value is None else terminal.number(value, 6) for value in record["objective"]]
    extra = {"Expected": objectives}
    if set(record["status"]) != {"optimal"}:
        extra["Status"] = record["status"]
    if labels.columns.size:
        corner, names = labels.columns[0], list(labels.iloc[:, 0])
    else:
        corner, names = "Decision", [str(row) for row in range(1, len(decisions) + 1)]
    yield from terminal.decisions_table(corner, names, list(decisions.columns), decisions.to_numpy(), extra)
    yield from terminal.notes(record["notes"])
