"""`leopt backtest`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import DONE, STOPPED, Job, Output
from leopt.cli.options import option
from leopt.cli.planner_options import Replaying

if TYPE_CHECKING:
    import pandas as pd

    from leopt.cli.fitting import Setup
    from leopt.data.history import History

_PLAY = "How the history is played"


@options.group
class Play:
    start: Annotated[
        str | None,
        option(
            _PLAY, "WHEN", "The first period to decide: a date, or -N for the last N. By default halfway."
        ),
    ] = None
    refit: Annotated[
        str,
        option(
            _PLAY,
            "WHEN",
            "Fit every N periods, in each new D, W, M, Q or Y of the calendar, or never. auto fits the "
            "default forecaster whenever its history has grown by a fifth, and a regression every period.",
        ),
    ] = "auto"
    window: Annotated[int | None, option(_PLAY, "N", "Learn from the latest N periods only.")] = None
    gap: Annotated[int, option(_PLAY, "N", "The periods by which outcomes reach the forecaster late.")] = 0
    state: Annotated[
        Sequence[str],
        option(
            _PLAY,
            "KNOWN=VAR",
            "A known parameter, and the variable that is its next value. By default, the model's own state=. "
            "--known gives the first value.",
        ),
    ] = ()
    score: Annotated[
        str | None,
        option(
            _PLAY,
            "NAME",
            "With a horizon: the variable that is the first period's share of the objective. By default, the "
            "model file's `score`.",
        ),
    ] = None
    origin: Annotated[str | None, option(_PLAY, "DATE", "On which period 0 of a multistage model falls.")] = (
        None
    )
    on_infeasible: Annotated[
        Literal["hold", "raise"], option(_PLAY, None, "After an infeasible period: hold the state, or stop.")
    ] = "hold"
    replay: Annotated[
        Literal["estimated", "recorded"],
        option(
            _PLAY,
            None,
            "What an unobserved or censored target is played on: draws that stand in for it, or the value in "
            "HISTORY as it stands.",
        ),
    ] = "estimated"


def backtest(
    job: Job,
    inputs: Replaying,
    play: Play,
    out: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Save a row for each period as a table, or everything as .json."),
    ] = None,
    report: options.Report = None,
    current: options.Current = (),
    baseline: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="Another forecaster to play, as in --candidate of leopt compare."),
    ] = None,
    units: options.Units = None,
    known: options.KnownInHistory = (),
    infeasible_cost: options.InfeasibleCost = None,
    confidence: options.Confidence = 0.95,
) -> Output:
    """Play a model through history, deciding each period from the earlier ones alone, and score it.

    The model's state, such as stock, passes from each period to the next. A saved planner lends its model and
    its options, and is fitted anew on the past of each period. For a multistage model, --horizon is how many
    periods each plan looks ahead.
    """
    from leopt.cli.flags import assignments, worded
    from leopt.cli.inputs.current import read_current
    from leopt.cli.inputs.history import read_history, rows_to_use
    from leopt.cli.inputs.known import on_rows, read_known
    from leopt.cli.saving import write_out, write_report
    from leopt.cli.terminal import summary

    setup, history = _setup(job, inputs)
    columns = setup.columns
    score = play.score or setup.score
    if (setup.planner.horizon or 1) > 1 and score is None:
        raise leopt.InputError(
            f"A decision spans {setup.planner.horizon} periods, of which a backtest plays only the first, so "
            "it needs that period's share of the objective.",
            hint="Name a variable with --score NAME, or add def score(period): to the model file, which is "
            "handed the period's values by name.",
        )
    values, remarks = read_known(known, setup.problem, columns.table.take(rows_to_use(columns)), columns)
    if unset := [name for name in setup.problem.state.by_name if name not in {*values, *columns.known}]:
        remarks.append(f"The state {', '.join(unset)} starts at the model's default. --known gives another.")
    past, history = read_current(current, columns, history, setup.problem)
    if infeasible_cost is not None:
        setup.planner.set_params(infeasible_cost=infeasible_cost)
    unmasked = replace(columns, masks={name: [] for name in columns.masks})
    job.begin("Backtesting")
    result = leopt.backtest(
        setup.planner,
        history,
        current=past,
        baseline=_baseline(baseline, setup, inputs.forecast.seed),
        start=_when(play.start),
        state=assignments("--state", play.state) or None,
        score=score,
        horizon=inputs.source.horizon if setup.is_multistage else None,
        refit=_refit(play.refit),
        window=play.window,
        gap=play.gap,
        origin=_when(play.origin),
        known={name: on_rows(value, history) for name, value in values.items()},
        on_infeasible=play.on_infeasible,
        replay=read_history(unmasked) if play.replay == "recorded" else play.replay,
        confidence=confidence,
        units=units,
        source=inputs.source.history,
        progress=job.progress,
    )
    is_interrupted = any(note.startswith("Interrupted") for note in result.notes)
    result = replace(result, notes=tuple(dict.fromkeys(worded([*setup.notes, *remarks, *result.notes]))))
    record = result.as_record() | {"roles": columns.roles, "calendar": setup.calendar_names}
    record |= {"status": "interrupted"} if is_interrupted else {}
    write_out(out, record, lambda: _table(result, setup), mainly_table=True)
    shown = list(summary(result.summary(), setup.shown()))
    if report:
        shown.append(write_report(job, report, record, result))
    return Output(record, shown, STOPPED if is_interrupted else DONE)


def _setup(job: Job, inputs: Replaying) -> "tuple[Setup, History]":
    from leopt.cli.fitting import prepare, solving_settings

    if not options.is_planner(inputs.model_file):
        return prepare(job, inputs, will_have_dates=True, looks_ahead=True)
    from sklearn.base import clone

    from leopt.cli.inputs.history import read_history
    from leopt.cli.new_days import later_columns
    from leopt.cli.saved import open_planner

    opened = open_planner(job, inputs)
    job.begin(f"Reading {inputs.source.history}")
    columns = later_columns(opened)
    # The history has been read by the roles that a planner from Python would look for again.
    roles = dict.fromkeys(("time", "keys", "observed", "censored", "missing"))
    planner = clone(opened.setup.planner).set_params(**roles, **solving_settings(inputs.solving))
    return replace(opened.setup, planner=planner, columns=columns), read_history(columns)


def _baseline(spec: str | None, setup: "Setup", seed: int) -> Any:
    from leopt.cli.inputs.forecasters import build_forecaster, calendar_parts, parse_candidates

    if spec is None:
        return None
    (choice,) = parse_candidates([spec], seed, (), (), "--baseline").values()
    is_dated = setup.columns.time or setup.columns.dates
    return build_forecaster(choice, calendar_parts(choice) if is_dated else [], setup.columns.forecasts)


def _when(text: str | None) -> str | int | None:
    """Eight digits are a date."""
    return int(text) if text and text.removeprefix("-").isdecimal() and len(text) < 8 else text


def _refit(text: str) -> str | int | None:
    if text not in ("auto", "never", *"DWMQY") and not (text.isdecimal() and int(text)):
        raise leopt.InputError(
            f"--refit takes a number of periods, D, W, M, Q, Y, never or auto, not {text!r}."
        )
    return None if text == "never" else _when(text)


def _table(result: "leopt.Backtest", setup: "Setup") -> "pd.DataFrame":
    """Each policy's value, and then the planner's states and decisions under their full names."""
    import pandas as pd

    from leopt.data.features import label_text

    others = {"current": result.current, "baseline": result.baseline, "history_alone": result.history_alone}
    values = pd.DataFrame(
        {f"{name}_value": one.values for name, one in others.items() if one}, result.periods.index
    )
    parts = [result.periods, values]
    for table, layout in (
        (result.states, setup.problem.parameters),
        (result.decisions, setup.problem.decisions),
    ):
        parts.append(table.rename(columns=dict(zip(layout.headers, layout.names, strict=True))))
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    times = list(map(label_text, result.periods.index))
    table.insert(0, setup.columns.time or "row", times, allow_duplicates=True)
    return table
