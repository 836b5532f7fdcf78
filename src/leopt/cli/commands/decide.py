"""`leopt decide`."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import Display, Job, Output, exit_status

if TYPE_CHECKING:
    import pandas as pd

    from leopt.cli.inputs.columns import Columns


def decide(
    job: Job,
    model_file: options.Model,
    source: options.HistoryTable,
    forecast: options.ForecastChoice,
    tables: options.DatedTableFormat,
    upcoming: Annotated[
        Path | None, typer.Option("--for", metavar="TABLE", help="The features of each decision to make.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Save the decisions as CSV, or the result as .json.")
    ] = None,
    known: Annotated[
        Sequence[str],
        typer.Option(
            metavar="NAME=VALUE",
            help="Set a known parameter: a number, a list, or columns of --for. Repeatable.",
        ),
    ] = (),
    outcome: Annotated[
        Sequence[str],
        typer.Option(
            metavar="NAME=VALUE",
            help="What was just seen, if a multistage model decides only after that. Repeatable.",
        ),
    ] = (),
    rows: Annotated[
        int | None,
        options.option(options.FORECAST, "N", "Learn from the first N rows only, or with --keys, dates."),
    ] = None,
    outlook: Annotated[
        bool, typer.Option("--outlook", help="Add intervals for the expected objective and for the outcome.")
    ] = False,
    resamples: Annotated[int, typer.Option(metavar="N", help="The refits behind --outlook.")] = 50,
    confidence: options.Confidence = 0.95,
    risk: options.Risk = None,
    max_scenarios: options.MaxScenarios = None,
    tolerance: Annotated[
        float,
        typer.Option(
            metavar="GAP", help="The relative gap to prove. For a multistage model, try 0.01 to train less."
        ),
    ] = 1e-6,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For each decision.")] = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    maximize: options.Maximize = False,
) -> Output:
    """Learn from a table of history, and decide.

    For a multistage model, it learns how outcomes follow each other, trains a policy, and gives the decision
    of the first coming period. --known gives the state.
    """
    import pandas as pd

    from leopt.cli.flags import worded
    from leopt.cli.inputs.columns import choose_columns
    from leopt.cli.inputs.forecasters import (
        build_forecaster,
        calendar_parts,
        describe_forecaster,
        settled,
    )
    from leopt.cli.inputs.history import read_history
    from leopt.cli.inputs.model import MultistageModel, load_any_model
    from leopt.cli.inputs.periods import as_read, parse_outcome, read_periods, reads_calendar
    from leopt.cli.inputs.upcoming import read_upcoming, row_labels
    from leopt.cli.saving import write_out
    from leopt.data.features import label_text
    from leopt.formats.risk import parse_risk
    from leopt.formats.save_load import as_record

    measure = parse_risk(risk)
    model = load_any_model(job, model_file, maximize)
    problem = model.problem.problem(0) if isinstance(model, MultistageModel) else model.problem
    is_multistage = problem is not model.problem
    seen = parse_outcome(outcome)
    if is_multistage and (outlook or source.horizon):
        raise leopt.InputError(
            f"--{'outlook' if outlook else 'horizon'} does not apply to a multistage model."
        )
    if seen and not is_multistage:
        raise leopt.InputError(f"--outcome is for a multistage model, and {model_file} has two stages.")
    forecast = settled(forecast, source, problem)
    job.begin(f"Reading {source.history}")
    table = tables.open(upcoming) if upcoming else None
    columns = choose_columns(
        source, tables, problem, [as_read(forecast) if is_multistage else forecast], upcoming=table
    )
    history = read_history(columns, source, rows)
    if is_multistage:
        coming = read_periods(table, columns, history, problem, known)
    else:
        coming = read_upcoming(table, columns, history, forecast, problem, known, source.horizon)
    calendar = calendar_parts(forecast) if coming.calendar or is_multistage else []
    forecaster = build_forecaster(forecast, calendar, columns.forecasts)
    if is_multistage and reads_calendar(forecast) and forecast.forecaster == "point":
        forecaster = leopt.PointForecast()

    job.begin("Fitting")
    planner = leopt.Prescriber(
        model.problem,
        forecaster,
        columns.controls or None,
        hull=source.hull,
        horizon=source.horizon,
        pooling=source.pooling or "pooled",
        risk=measure,
        max_scenarios=max_scenarios,
        tolerance=tolerance,
        time_limit=time_limit,
        n_jobs=jobs,
        client=cluster,
    )
    planner.fit(coming.history)
    decisions = planner.decide(coming.X, coming.known, job.progress, outcome=seen)
    intervals = pd.DataFrame(index=decisions.index)
    if outlook and "interrupted" not in decisions.attrs["status"]:
        intervals = planner.outlook(
            coming.X,
            coming.known,
            job.progress,
            confidence=confidence,
            resamples=resamples,
            seed=forecast.seed,
        )

    if is_multistage:
        labels = pd.DataFrame(
            dict.fromkeys(columns.named("time"), label_text(decisions.period)), decisions.index
        )
    else:
        labels = row_labels(table, columns, coming.X, decisions)
    # Nothing edits the plan here, and pandas would copy this list of every column for each column.
    del decisions.attrs["checksum"]
    record = {
        **as_record(decisions),
        "notes": [*columns.notes, *coming.notes, *worded(decisions.attrs["notes"])],
        "labels": labels.to_dict("list"),
        "risk": planner.risk,
        "roles": columns.roles,
        "forecaster": forecast.forecaster
        if is_multistage
        else describe_forecaster(forecast, planner.forecaster_),
        "summary": getattr(planner.forecaster_, "summary_", None),
        "calendar": [f"{part} of {name}" for name, part in coming.calendar],
        "training_rows": int(history.seen.any(axis=1).sum()),
    }
    if intervals.attrs:
        record["notes"] = list(dict.fromkeys([*record["notes"], *worded(intervals.attrs.pop("notes"))]))
        record["outlook"] = intervals.to_dict("list") | intervals.attrs
    write_out(out, record, lambda: _table(problem, labels, decisions, intervals), mainly_table=True)
    return Output(record, _display(record, columns, labels, decisions), exit_status(record["status"]))


def _table(
    problem: "leopt.Problem", labels: "pd.DataFrame", decisions: "pd.DataFrame", outlook: "pd.DataFrame"
) -> "pd.DataFrame":
    import pandas as pd

    size = problem.decisions.size  # known parameters that are controls come after
    whole = decisions.columns[:size][problem.first.integer[:size]]
    written = pd.DataFrame(decisions).round(dict.fromkeys(whole, 0)).astype(dict.fromkeys(whole, "Int64"))
    return pd.concat([labels, written, outlook.add_prefix("outlook_")], axis=1)


def _numbers(values: Sequence[float | None], digits: int = 6) -> list[str]:
    from leopt.cli import terminal

    return ["none" if value is None else terminal.number(value, digits) for value in values]


def _display(
    record: dict[str, Any],
    columns: "Columns",
    labels: "pd.DataFrame",
    decisions: "pd.DataFrame",
) -> Display:
    from leopt.cli import terminal
    from leopt.core import counted, listing
    from leopt.formats.tables import UNNAMED

    yield terminal.facts(
        {
            **columns.shown(),
            "Calendar features": listing(record["calendar"]),
            "Forecast": f"{record['forecaster']}, from {counted(record['training_rows'], 'row')}",
            "Risk": str(record["risk"] or ""),
            "Known": terminal.known_values(record["known"]),
        }
    )
    yield ""
    mean = "Predicted" if "outlook" in record else "Expected"
    extra = {"Risk value" if record["risk"] else mean: _numbers(record["objective"])}
    if "reduced_objective" in record:
        extra["Reduced"] = _numbers(record["reduced_objective"])
    if "bound" in record:
        extra["Bound"] = _numbers(record["bound"])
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
    if record["summary"]:
        yield ""
        yield terminal.text(record["summary"], "dim")
    yield from terminal.notes(record["notes"])


def _outlook(outlook: dict[str, Any], corner: str, names: list[str]) -> Display:
    from leopt.cli import terminal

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
