"""The table of `--for`: the rows to decide."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from leopt.cli.flags import assignments, literal
from leopt.cli.inputs.forecasters import calendar_parts
from leopt.cli.inputs.history import History, known_columns
from leopt.cli.options import ForecastChoice
from leopt.core import InputError, Problem, listing
from leopt.formats.tables import Table


def usable_calendar(
    history: History, upcoming: Table | None, forecast: ForecastChoice
) -> list[tuple[Any, str]]:
    """The history's calendar features, unless `--for` lacks their dates."""
    chosen = history.calendar(calendar_parts(forecast))
    absent = [name for name, _ in chosen if not (upcoming and upcoming.find(str(name)))]
    if absent and calendar_parts(forecast) != ["auto"]:
        raise InputError(f"--calendar needs the column {absent[0]!r} in the table of --for.")
    if absent:
        history.notes.append(f"No calendar features are used, since --for gives no {absent[0]!r}.")
    return [] if absent else chosen


def features(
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


def known_values(items: Sequence[str], upcoming: Table | None, X: pd.DataFrame) -> dict[str, Any]:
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


def overlooked(problem: Problem, upcoming: Table | None, known: dict[str, Any]) -> Iterator[str]:
    for name in (block.name for block in problem.parameters.blocks):
        if upcoming and name not in known and (column := upcoming.find(name)):
            yield f"The column {column!r} does not set {name} unless you add --known {name}={column}."


def row_labels(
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
