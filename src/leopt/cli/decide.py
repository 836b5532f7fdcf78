"""`leopt decide`."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pandas as pd
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.arguments import Arguments, assignments, literal
from leopt.cli.forecasters import ForecastChoice
from leopt.cli.history import History, known_columns
from leopt.cli.model import load_model
from leopt.cli.outputs import check_outputs, write_out
from leopt.cli.running import Result
from leopt.cli.statuses import exit_status
from leopt.core import InputError, Problem, Progress, Reporter, counted, listing
from leopt.formats.save_load import as_record
from leopt.formats.tables import UNNAMED, Table, open_table
from leopt.prescribe.prescriber import Prescriber


def run(given: Arguments, progress: Reporter) -> Result:
    forecast = ForecastChoice._make(map(given.get, ForecastChoice._fields))
    forecast.check()
    settings = given.keywords("hull", "pooling", "risk", "max_scenarios", "time_limit", "jobs", "cluster")
    problem, _, model_files, _ = load_model(given, progress)
    check_outputs(given, *model_files)
    progress(Progress(f"Reading {given.history}", 0))
    history = History(given, problem.uncertain, [forecast])
    upcoming = open_table(given.upcoming, given.spelling) if given.upcoming else None
    calendar = _calendar(history, upcoming, forecast)
    X = _features(history, upcoming, forecast, calendar)
    known = _known(given.known, upcoming, X)
    # A wrong name or a missing value must not wait for the fit. Columns are checked row by row, later.
    if not any(isinstance(value, str | tuple) for value in known.values()):
        problem.given(known)

    progress(Progress("Fitting", 0))
    forecaster = forecast.build(forecast.calendar_parts if calendar else [], history.forecasts)
    planner = Prescriber(problem, forecaster, history.controls or None, **settings)
    unused_dates = [name for name in history.named("date") if name not in X]
    planner.fit(history.X.drop(columns=unused_dates, errors="ignore"), history.Y, **history.fitting())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The decision is not proved optimal")  # the notes say so too
        rows = (X.reset_index(drop=True) if upcoming else None) if history.is_path else X
        decisions = planner.decide(rows, known, progress)
        outlook = pd.DataFrame(index=decisions.index)
        if given.outlook and "interrupted" not in decisions.attrs["status"]:
            outlook = planner.outlook(
                rows, known, progress, **given.keywords("confidence", "resamples", "seed")
            )

    labels = _labels(history, upcoming, X, decisions)
    record = {
        **as_record(decisions),
        "notes": [*history.notes, *decisions.attrs["notes"], *_overlooked(problem, upcoming, known)],
        "labels": labels.to_dict("list"),
        "risk": planner.risk,
        "roles": history.roles,
        "forecaster": forecast.describe(planner.forecaster_),
        "calendar": [f"{part} of {name}" for name, part in calendar],
        "training_rows": int(history.observed.any(axis=1).sum()),
    }
    if outlook.attrs:
        record["notes"] = list(dict.fromkeys([*record["notes"], *outlook.attrs.pop("notes")]))
        record["outlook"] = outlook.to_dict("list") | outlook.attrs
    write_out(given.out, record, lambda: _table(problem, labels, decisions, outlook), mainly_table=True)
    return Result(record, _display(record, history, labels, decisions), exit_status(record["status"]))


def _table(problem: Problem, labels: pd.DataFrame, decisions: pd.DataFrame, outlook: pd.DataFrame) -> Any:
    whole = decisions.columns[problem.first.integer[: problem.decisions.size]]
    written = decisions.round(dict.fromkeys(whole, 0)).astype(dict.fromkeys(whole, "Int64"))
    return pd.concat([labels, written, outlook.add_prefix("outlook_")], axis=1)


def _calendar(history: History, upcoming: Table | None, forecast: ForecastChoice) -> list[tuple[Any, str]]:
    """The history's calendar features, unless `--for` lacks their dates."""
    chosen = history.calendar(forecast.calendar_parts)
    absent = [name for name, _ in chosen if not (upcoming and upcoming.find(str(name)))]
    if absent and forecast.calendar_parts != ["auto"]:
        raise InputError(f"--calendar needs the column {absent[0]!r} in the table of --for.")
    if absent:
        history.notes.append(f"No calendar features are used, since --for gives no {absent[0]!r}.")
    return [] if absent else chosen


def _features(
    history: History, upcoming: Table | None, forecast: ForecastChoice, calendar: list[tuple[Any, str]]
) -> pd.DataFrame:
    """The rows behind the decisions to make."""
    needed = history.named("number", "category", "forecast") + list(dict(calendar))
    if history.keys and (upcoming or forecast.uses_features):
        needed += history.named("key", "time")
    if history.is_path:
        needed += history.named("time") if upcoming else []
    elif forecast.uses_features and not needed and not history.controls:
        raise InputError(f"{history.path} has no features to forecast from. Use --forecaster empirical.")
    if upcoming:
        return history.features(upcoming, needed)
    if needed:
        raise InputError(
            f"The forecast needs {listing(map(repr, needed), 20)} for each decision. Give them with "
            "--for TABLE, leave them out with --drop COL, or use no features: --forecaster empirical."
        )
    return pd.DataFrame(index=pd.RangeIndex(1))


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
        found = known_columns(upcoming, name, text)
        for column in found.columns.difference(X.columns, sort=False):
            X[column] = found[column]
        known[name] = tuple(found.columns) if found.columns.size > 1 else found.columns[0]
    return known


def _overlooked(problem: Problem, upcoming: Table | None, known: dict[str, Any]) -> Iterator[str]:
    for name in (block.name for block in problem.parameters.blocks):
        if upcoming and name not in known and (column := upcoming.find(name)):
            yield f"The column {column!r} does not set {name} unless you add --known {name}={column}."


def _labels(
    history: History, upcoming: Table | None, X: pd.DataFrame, decisions: pd.DataFrame
) -> pd.DataFrame:
    """The columns of `--for` that say which decision is which."""
    if upcoming is None or (len(X) > len(decisions) and not history.time):
        return pd.DataFrame(index=decisions.index)
    if history.time and not X.index.equals(decisions.index):  # a date of a long table, or the start of a path
        first = X[history.time].drop_duplicates().sort_values().index[: len(decisions)]
        return upcoming.cells.loc[first, [upcoming.find(history.time)]].set_axis(decisions.index)
    named = {upcoming.find(name) for name in history.named("time", "date", "label")}
    kept = [name for name in upcoming.names if name in named or upcoming.kind(name) == "date"]
    return upcoming.cells[[name for name in kept if name not in decisions.columns]].set_axis(decisions.index)


def _numbers(values: Sequence[float | None], digits: int = 6) -> list[str]:
    return ["none" if value is None else terminal.number(value, digits) for value in values]


def _display(
    record: dict[str, Any], history: History, labels: pd.DataFrame, decisions: pd.DataFrame
) -> Iterator[RenderableType]:
    yield terminal.facts(
        {
            **history.shown_roles(),
            "Calendar features": listing(record["calendar"]),
            "Forecast": f"{record['forecaster']}, from {counted(record['training_rows'], 'row')}",
            "Risk": str(record["risk"] or ""),
            "Known": terminal.known_values(record["known"]),
        }
    )
    yield ""
    title = "Risk value" if record["risk"] else "Predicted" if "outlook" in record else "Expected"
    extra = {title: _numbers(record["objective"])}
    if "reduced_objective" in record:
        extra["Reduced"] = _numbers(record["reduced_objective"])
    if set(record["status"]) != {"optimal"}:
        extra["Status"] = record["status"]
    if labels.columns.size:
        corner = min(labels.columns, key=lambda name: name == UNNAMED)  # a date says more than a row number
        names = list(labels[corner])
    else:
        corner = "Decision"
        names = [str(row) for row in range(1, len(decisions) + 1)]
    yield from terminal.decisions_table(corner, names, list(decisions.columns), decisions.to_numpy(), extra)
    if "outlook" in record:
        yield ""
        yield from _outlook(record["outlook"], corner, names)
    yield from terminal.notes(record["notes"])


def _outlook(outlook: dict[str, Any], corner: str, names: list[str]) -> Iterator[RenderableType]:
    def spans(prefix: str) -> list[str]:
        ends = (_numbers(outlook[prefix + end], 5) for end in ("lower", "upper"))
        return [f"{low} to {high}" for low, high in zip(*ends, strict=True)]

    level = f"{100 * outlook['confidence']:g}%"
    columns = {
        corner: names,
        "Expected": _numbers(outlook["expected"], 5),
        f"{level} interval": spans(""),
        f"{level} of outcomes": spans("outcome_"),
    }
    if any(outlook["infeasible"]):
        columns["Infeasible"] = [f"{share:.2%}" for share in outlook["infeasible"]]
    yield terminal.grid(list(columns), islice(zip(*columns.values(), strict=True), terminal.MAX_ROWS))
    yield terminal.text(f"These allow for the forecast's error, from {outlook['resamples']:,} refits.", "dim")
