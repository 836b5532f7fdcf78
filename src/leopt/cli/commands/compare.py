"""`leopt compare`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import Job, Output
from leopt.cli.options import COLUMNS, FORECAST, option
from leopt.cli.planner_options import ForecastChoice, HistoryTable

_VALIDATION = "Validation"


@options.group
class Validation:
    """How the history is split, and how a winner is chosen."""

    groups: Annotated[str | None, option(COLUMNS, "COL", "A column whose groups each fold keeps whole.")] = (
        None
    )
    cv: Annotated[
        float, option(_VALIDATION, "N", "A number of folds, or a share of the last rows to hold out.")
    ] = 5
    gap: Annotated[int, option(_VALIDATION, "N", "Dates to leave between training and validation.")] = 0
    test: Annotated[
        float | None,
        option(_VALIDATION, "SHARE", "Keep this share of the last rows for a final test of the winner."),
    ] = None
    selection: Annotated[
        Literal["paired", "resampling"],
        option(_VALIDATION, "HOW", "paired (a test on held-out rows) or resampling."),
    ] = "paired"
    margin: Annotated[
        float, option(_VALIDATION, "VALUE", "A difference too small to rule a candidate out.")
    ] = 0.0
    seed: Annotated[int, option(_VALIDATION, "S", "Seed of forests and samples.")] = 0


def compare(
    job: Job,
    model_file: options.Model,
    source: HistoryTable,
    validation: Validation,
    tables: options.DatedTableFormat,
    out: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Save the comparison as CSV, or everything as .json.")
    ] = None,
    report: options.Report = None,
    current: options.Current = (),
    units: options.Units = None,
    known: options.KnownInHistory = (),
    candidate: Annotated[
        Sequence[str],
        option(
            FORECAST,
            "SPEC",
            "A forecaster of leopt decide with its options, as in auto, residuals:forest,scale, "
            "pretrained:FOLDER or NAME=local:kernel. history is empirical. given takes --forecast, and "
            "given:quantile takes --quantile. Repeatable. Without it, a default set is tried.",
        ),
    ] = (),
    forecast: options.Forecast = (),
    quantile: options.Quantile = (),
    calendar: options.Calendar = None,
    confidence: options.Confidence = 0.95,
    risk: options.Risk = None,
    infeasible_cost: options.InfeasibleCost = None,
    max_scenarios: options.MaxScenarios = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    checkpoint: options.Checkpoint = None,
    maximize: options.Maximize = False,
) -> Output:
    """Find which forecaster decides best on held-out rows of the history."""
    from leopt.cli.flags import worded
    from leopt.cli.inputs.columns import choose_columns
    from leopt.cli.inputs.current import read_current
    from leopt.cli.inputs.forecasters import build_forecaster, calendar_parts, check_choice, parse_candidates
    from leopt.cli.inputs.history import calendar_features, dated_columns, read_history, rows_to_use
    from leopt.cli.inputs.known import on_rows, read_known
    from leopt.cli.inputs.model import two_stage
    from leopt.cli.inputs.source import load_with_source
    from leopt.cli.saving import write_out, write_report
    from leopt.cli.terminal import known_values, summary
    from leopt.core import listing
    from leopt.formats.risk import parse_risk
    from leopt.selection.compare.candidates import defaults

    choices = parse_candidates(candidate, validation.seed, forecast, quantile)
    default = ForecastChoice(forecaster="residuals", calendar=calendar)
    check_choice(default)
    takes_calendar = any(map(calendar_parts, choices.values()))
    if calendar and choices and not takes_calendar:
        raise leopt.InputError("--calendar applies to none of these candidates.")
    measure = parse_risk(risk)
    model, opened = load_with_source(job, model_file, maximize, source, tables)
    problem = two_stage(model, model_file).problem
    source = opened.given
    columns = choose_columns(opened, problem, choices.values(), groups=validation.groups)
    history = read_history(columns)
    table = columns.table.take(rows_to_use(columns))
    values, remarks = read_known(known, problem, table, columns)
    features = calendar_features(columns, history, calendar_parts(default))
    parts = calendar_parts(default) if dated_columns(columns, history) else []
    candidates = {name: build_forecaster(one, parts, columns.forecasts) for name, one in choices.items()}
    if not choices and calendar_parts(default) != ["auto"]:
        candidates = defaults(bool(columns.controls), True, False, validation.seed, parts)

    past, history = read_current(current, columns, history, problem)
    study = leopt.compare(
        problem,
        candidates or None,
        history,
        current=past,
        units=units,
        source=source.history,
        cv=int(validation.cv) if float(validation.cv).is_integer() else validation.cv,
        groups=table.cells[columns.named("group")[0]].to_numpy() if validation.groups else None,
        gap=validation.gap,
        test=validation.test,
        selection=validation.selection,
        margin=validation.margin,
        seed=validation.seed,
        controls=columns.controls or None,
        hull=source.hull,
        horizon=source.horizon,
        pooling=source.pooling or "pooled",
        known=columns.known | {name: on_rows(value, history) for name, value in values.items()},
        confidence=confidence,
        risk=measure,
        infeasible_cost=infeasible_cost,
        max_scenarios=max_scenarios,
        n_jobs=jobs,
        client=cluster,
        checkpoint=checkpoint,
        progress=job.progress,
    )
    # For a decision that spans periods, the default candidates are time series, which take no calendar.
    if not (takes_calendar if choices else "residuals" in study.trials):
        features = []
    notes = [*columns.notes, *remarks, *worded(study.notes)]
    study = replace(study, notes=tuple(dict.fromkeys(notes)))

    names = [f"{part} of {name}" for name, part in features]
    record = study.as_record() | {"roles": columns.roles, "calendar": names}
    write_out(out, record, study.table.reset_index, mainly_table=True)
    roles = {**columns.shown(), "Calendar features": listing(names), "Known": known_values(study.known)}
    shown = list(summary(study.summary(), roles))
    if report:
        shown.append(write_report(job, report, record, study))
    return Output(record, shown)
