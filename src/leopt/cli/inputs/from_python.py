"""The roles of a table's columns, for a planner that was fitted in Python."""

from pathlib import Path
from typing import Any

import pandas as pd

import leopt
from leopt.cli.fitting import Setup
from leopt.cli.inputs.columns import Columns
from leopt.cli.inputs.given import Forecasts
from leopt.cli.options import DatedTableFormat, ForecasterName
from leopt.cli.planner_options import ForecastChoice, HistoryTable
from leopt.core import InputError
from leopt.data.columns import column, named_columns
from leopt.data.features import holds_dates, holds_numbers
from leopt.data.history import History
from leopt.forecast.fitted import as_forecaster, or_default
from leopt.formats.tables import Table
from leopt.formats.tables.table import Origin, category_of
from leopt.formats.text import Spelling


def setup_of(planner: "leopt.Prescriber", path: Path) -> Setup:
    history = planner.adapter_.history
    tags = as_forecaster(or_default(planner.forecaster)).tags
    features = history.features.drop(columns=history.key_names) if tags.uses_features else pd.DataFrame()
    targets = history.columns or history.outcome_names or planner.problem.uncertain.headers
    if not all(isinstance(name, str) for name in [*features, *targets, *history.key_names]):
        raise InputError(
            f"{path} was fitted on columns without names, so no file can be matched with them.",
            hint="Fit it on DataFrames whose columns are named by text.",
        )
    time = _time(history)
    keys = list(map(str, history.key_names))
    controls = dict(planner.controls or {})
    roles = {name: "control" if name in controls else _role(values) for name, values in features.items()}
    roles |= dict.fromkeys(targets, "target") | dict.fromkeys(keys, "key") | ({time: "time"} if time else {})
    given = HistoryTable(
        history=path,
        time=time,
        keys=keys,
        target=list(map(str, targets)),
        missing=history.missing,  # type: ignore[arg-type]
        observed=list(map(str, named_columns(history.observed))),
        censored=list(map(str, named_columns(history.censored))),
        weights=history.weight_column,
        horizon=history.horizon,
    )
    table = Table(Origin(str(path)), pd.DataFrame(columns=list(roles)), Spelling())
    columns = Columns(
        given=given,
        tables=DatedTableFormat(),
        table=table,
        fitted_on=table,
        outcomes=table,
        roles=roles,
        targets=dict(zip(given.target, given.target, strict=True)),
        masks={},
        keys=keys,
        numeric_keys=[name for name in keys if holds_numbers(column(history.X, name, "keys"))],
        spellings={name: _spellings(features[name]) for name, role in roles.items() if role == "category"},
        items=None,
        attributes={},
        known={},
        controls=controls,
        forecasts=Forecasts(),
        dates=[name for name, role in roles.items() if role == "date"],
        is_path=tags.is_path,
        spans_periods=history.horizon is not None,
        is_time_guessed=False,
        is_time_index=bool(time) and history.time not in history.X.columns,
        notes=[],
    )
    # The forecaster that needs the same of a table.
    kind: ForecasterName = (
        "auto" if tags.follows_outcomes else "residuals" if tags.uses_features else "empirical"
    )
    return Setup(
        planner=planner,
        columns=columns,
        forecast=ForecastChoice(forecaster=kind),
        calendar=[(time, "")] if time and kind == "residuals" else [],
        name=type(or_default(planner.forecaster)).__name__,
    )


def _time(history: History) -> str | None:
    """A history with a horizon numbers its rows if they have no time."""
    if history.times is None or (history.time is None and history.times.dtype.kind in "iu"):
        return None
    return str(history.time or history.times.name or "date")


def _role(values: pd.Series) -> str:
    if pd.api.types.is_bool_dtype(values):
        return "flag"
    if holds_dates(values):
        return "date"
    return "number" if holds_numbers(values) and values.dtype != "category" else "category"


def _spellings(values: pd.Series) -> dict[str, Any]:
    return {"": None} | {category_of(str(value).strip()): value for value in values.dropna().unique()}
