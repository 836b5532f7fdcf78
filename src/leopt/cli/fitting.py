"""From a model file and a history to a planner, as `fit`, `decide` and `backtest` make one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import leopt
from leopt.cli.inputs.columns import Columns, choose_columns
from leopt.cli.inputs.forecasters import build_forecaster, calendar_parts, describe_forecaster, settled
from leopt.cli.inputs.history import calendar_features, read_history
from leopt.cli.inputs.model import Model
from leopt.cli.inputs.periods import as_read, reads_calendar
from leopt.cli.inputs.source import first_period, load_with_source
from leopt.cli.job import Job
from leopt.cli.planner_options import Fitting, ForecastChoice, Solving
from leopt.core import InputError, Problem, counted, listing
from leopt.core.multistage.multistage import Multistage
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.formats.risk import parse_risk
from leopt.formats.tables import Table


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A planner, with all that it takes to read tables for it."""

    planner: "leopt.Prescriber"
    columns: Columns
    forecast: ForecastChoice
    calendar: list[tuple[Hashable, str]]
    """The calendar features, as pairs of a column and a part."""
    score: Any = None
    """As in `Model`."""
    files: Sequence[Path] = ()
    """Those that the model read."""
    notes: Sequence[str] = ()
    is_from_function: bool = False
    """Whether the model took its labels from the history."""
    name: str | None = None
    """That of a forecaster which was made in Python."""

    @property
    def is_multistage(self) -> bool:
        return isinstance(self.planner.problem, Multistage)

    @property
    def problem(self) -> Problem:
        """The model, or its first period."""
        model = self.planner.problem
        return model.problem(0) if self.is_multistage else model

    @property
    def forecaster(self) -> str:
        """The fitted one, in a few words."""
        if self.name or self.is_multistage:
            return self.name or str(self.forecast.forecaster)
        return describe_forecaster(self.forecast, self.planner.forecaster_)

    @property
    def layout(self) -> str:
        """The default of a plan. Columns that come and go with the table's series would suit no reader."""
        return "long" if self.columns.keys and self.is_from_function else "wide"

    @property
    def calendar_names(self) -> list[str]:
        return [f"{part} of {name}" for name, part in self.calendar if part]

    def shown(self) -> dict[str, str]:
        return {**self.columns.shown(), "Calendar features": listing(self.calendar_names)}

    def record(self) -> dict[str, Any]:
        """What a fitted planner learned from."""
        adapter = self.planner.adapter_
        fitted, *later = (
            int(one.seen.any(axis=1).sum()) for one in (adapter.history, *adapter.appended_rows)
        )
        return {
            "roles": self.columns.roles,
            "forecaster": self.forecaster,
            "summary": getattr(self.planner.forecaster_, "summary_", None),
            "calendar": self.calendar_names,
            "training_rows": fitted,
            "appended_rows": sum(later),
        }

    def learned(self) -> dict[str, str]:
        """The same for people."""
        record = self.record()
        adapter = self.planner.adapter_
        since = f", and {record['appended_rows']:,} since the fit" if record["appended_rows"] else ""
        times = adapter.times if self.columns.time else None
        series = f", {adapter.history.width:,} series" if self.columns.keys else ""
        return {
            "History": ""
            if times is None
            else f"{label_text(times.min())} to {label_text(times.max())}{series}",
            "Horizon": counted(self.planner.horizon, "period") if self.planner.horizon else "",
            "Forecast": f"{self.forecaster}, from {counted(record['training_rows'], 'row')}{since}",
        }


def prepare(
    job: Job,
    inputs: Fitting,
    *,
    upcoming: Table | None = None,
    will_have_dates: bool = False,
    looks_ahead: bool = False,
    rows: int | None = None,
) -> tuple[Setup, History]:
    """The planner, still to be fitted, and its history.

    It learns from no date that `upcoming` lacks, unless the rows to decide `will_have_dates`. For a
    multistage model, `--horizon` is left to a caller that `looks_ahead` by it.
    """
    if inputs.source.history is None:
        raise InputError(f"Give HISTORY, a table to learn from, after {inputs.model_file}.")
    settings = solving_settings(inputs.solving)
    model, source = load_with_source(job, inputs.model_file, inputs.maximize, inputs.source, inputs.tables)
    problem = first_period(model)
    is_multistage = not isinstance(model, Model)
    if is_multistage and source.given.horizon:
        if not looks_ahead:
            raise InputError("--horizon does not apply to a multistage model.")
        source = replace(source, given=replace(source.given, horizon=None))
    given = source.given
    forecast = settled(inputs.forecast, given, problem)
    columns = choose_columns(
        source, problem, [as_read(forecast) if is_multistage else forecast], upcoming=upcoming
    )
    history = read_history(columns, rows)
    notes = list(columns.notes)
    calendar: list[tuple[Hashable, str]] = []
    if not is_multistage:
        calendar = calendar_features(columns, history, calendar_parts(forecast))
        offered = [name for name in columns.roles if will_have_dates or (upcoming and upcoming.find(name))]
        calendar = _within(offered, calendar, forecast, notes)
        columns, history = _with_dates(offered, columns, history, forecast, calendar)
        notes += _on_counts(columns)
        if forecast.follows_time and columns.time and columns.time not in offered and len(upcoming or ()) > 1:
            columns, history = _undated(columns, history, forecast, notes)
    parts = calendar_parts(forecast) if calendar or is_multistage else []
    forecaster = build_forecaster(forecast, parts, columns.forecasts)
    if is_multistage and reads_calendar(forecast) and forecast.forecaster == "point":
        forecaster = leopt.PointForecast()
    planner = leopt.Prescriber(
        model.problem,
        forecaster,
        columns.controls or None,
        hull=given.hull,
        known=columns.known or None,
        horizon=given.horizon,
        pooling=given.pooling or "pooled",
        **settings,
    )
    setup = Setup(
        planner=planner,
        columns=columns,
        forecast=forecast,
        calendar=calendar,
        score=model.score if isinstance(model, Model) else None,
        files=model.files,
        notes=notes,
        is_from_function=source.is_for_function,
    )
    return setup, history


def solving_settings(solving: Solving) -> dict[str, Any]:
    """Those that were given, as `Prescriber` takes them."""
    settings = {
        "risk": parse_risk(solving.risk),
        "max_scenarios": solving.max_scenarios,
        "tolerance": solving.tolerance,
        "time_limit": solving.time_limit,
        "n_jobs": solving.jobs,
        "client": solving.cluster,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _within(
    offered: Sequence[str], calendar: list[tuple[Hashable, str]], forecast: ForecastChoice, notes: list[str]
) -> list[tuple[Hashable, str]]:
    """The calendar features, or none if the rows to decide lack a column that they come from."""
    absent = [name for name, _ in calendar if name not in offered]
    if absent and calendar_parts(forecast) != ["auto"]:
        raise InputError(f"--calendar needs the column {absent[0]!r} in the table of --for.")
    if absent:
        notes.append(f"No calendar features are used, since --for gives no {absent[0]!r}.")
    return [] if absent else calendar


def _with_dates(
    offered: Sequence[str],
    columns: Columns,
    history: History,
    forecast: ForecastChoice,
    calendar: list[tuple[Hashable, str]],
) -> tuple[Columns, History]:
    """Without the columns of dates that the forecast will not read."""
    read = offered if forecast.forecaster == "auto" and not columns.time else dict(calendar)
    X = history.X.drop(columns=[name for name in columns.dates if name not in read])
    return replace(columns, dates=[name for name in columns.dates if name in read]), replace(history, X=X)


def _on_counts(columns: Columns) -> list[str]:
    return [
        f"{name!r} counts the rows, but gives no trend, since --for does not carry it on."
        for name in columns.named("label")
        if columns.table.kind(name) == "number" and not columns.table.is_row_label(name)
    ]


def _undated(
    columns: Columns, history: History, forecast: ForecastChoice, notes: list[str]
) -> tuple[Columns, History]:
    """Several rows without their time could be any periods, unless they are those of one decision."""
    time = columns.time
    if columns.spans_periods or columns.keys or forecast.forecaster == "pretrained":
        return columns, history
    notes.append(
        f"The forecast follows no recent level, trend or season, since --for gives no {time!r}. Add that "
        "column, and it will."
    )
    history = replace(history, X=history.X.drop(columns=time), time=None, times=None, is_ordered=False)
    return replace(columns, roles=columns.roles | {str(time): "date"}), history
