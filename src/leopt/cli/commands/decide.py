"""`leopt decide`."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import Display, Job, Output, exit_status
from leopt.cli.planner_options import Deciding

if TYPE_CHECKING:
    import pandas as pd

    from leopt.cli.fitting import Setup
    from leopt.cli.inputs.upcoming import Seen, Upcoming
    from leopt.cli.plans import Plan
    from leopt.formats.tables import Table


@options.group
class Coming:
    """Which decisions to make, and on what data."""

    upcoming: Annotated[
        Path | None,
        typer.Option(
            "--for",
            metavar="TABLE",
            help="The features of each decision to make. Without features, it can be left out.",
        ),
    ] = None
    count: Annotated[
        int | None,
        typer.Option(
            "--next",
            metavar="N",
            min=1,
            max=10_000,
            help="Without --for: decide for each of the N periods after the history. By default it is one.",
        ),
    ] = None
    known: Annotated[
        Sequence[str],
        typer.Option(metavar="NAME=VALUE", help=options.KNOWN_HELP.format(table="--for")),
    ] = ()
    outcome: Annotated[
        Sequence[str],
        typer.Option(
            metavar="NAME=VALUE",
            help="What was just seen, if a multistage model decides only after that. Repeatable.",
        ),
    ] = ()

    def __post_init__(self) -> None:
        if self.upcoming and self.count:
            raise leopt.InputError("Give --for or --next, not both.")


@options.group
class Outlook:
    outlook: Annotated[
        bool,
        typer.Option(
            "--outlook",
            help="Add intervals for the expected objective and for the outcome. A wide --out has them in "
            "columns that start with outlook_.",
        ),
    ] = False
    resamples: Annotated[int, typer.Option(metavar="N", help="The refits behind --outlook.")] = 50
    confidence: options.Confidence = 0.95


def decide(
    job: Job,
    inputs: Deciding,
    coming: Coming,
    intervals: Outlook,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Save the plan as .csv, .xlsx or .parquet, or all of it as .json."
        ),
    ] = None,
    layout: Annotated[
        Literal["wide", "named", "long"] | None,
        typer.Option(
            help="long: a row for each date and entry, with its keys, variable and quantity. wide: a row for "
            "each decision, and a column for each entry, under its label if that is unique. named: the same, "
            "under full names such as order[fish], which never change as the model grows. The default is "
            "wide, or long for a model that takes its labels from the keys.",
        ),
    ] = None,
    previous: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE",
            help="Show the lines that changed most since this plan. For a large plan, it is by default the "
            "file that --out replaces.",
        ),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Save the planner again, with the new rows of HISTORY in it.")
    ] = False,
    rows: options.Rows = None,
) -> Output:
    """Learn from a table of history, or reuse a planner from leopt fit, and decide.

    A saved planner is shown the rows of HISTORY that it has not seen, without being fitted again. Opening one
    runs the code in it, so open only those that you trust.

    For a multistage model, it learns how outcomes follow each other, trains a policy, and gives the decision
    of the first coming period. --known gives the state.
    """
    from leopt.cli.fitting import solving_settings
    from leopt.cli.saving import write_out

    if update and not options.is_planner(inputs.model_file):
        raise leopt.InputError("--update is for a saved planner. leopt fit makes one.")
    setup, wanted, table = ready(job, inputs, coming, intervals, rows=rows, layout=layout)
    earlier = setup.columns.tables.open(previous) if previous else None
    planner = copy(setup.planner).set_params(**solving_settings(inputs.solving))
    plan = _decided(job, planner, setup, wanted, table, layout or setup.layout, coming.outcome)
    outlook = _outlook(job, planner, wanted, plan, intervals, inputs.forecast.seed)
    record = _record(planner, setup, wanted, plan, outlook)
    changes = _changes(plan, earlier, out)
    write_out(out, record, lambda: plan.table(outlook), mainly_table=True)
    if update:
        leopt.save(setup.planner, inputs.model_file)
    return Output(record, _display(record, setup, plan, changes), exit_status(record["status"]))


def ready(
    job: Job,
    inputs: Deciding,
    coming: Coming,
    intervals: Outlook,
    *,
    rows: int | None = None,
    layout: str | None = None,
) -> tuple["Setup", "Upcoming", "Table | None"]:
    """A planner that has seen the history, the decisions to make, and the table of --for."""
    from leopt.cli.fitting import prepare
    from leopt.cli.inputs.source import with_time
    from leopt.cli.inputs.upcoming import Seen

    if options.is_planner(inputs.model_file):
        from leopt.cli.new_days import caught_up
        from leopt.cli.saved import open_planner

        if rows:
            raise leopt.InputError("--rows is for the fit, and a saved planner has been fitted.")
        opened = open_planner(job, inputs)
        setup = caught_up(job, opened, has_history=inputs.source.history is not None).setup
        columns = setup.columns
        table = with_time(columns.tables.open(coming.upcoming), columns.time) if coming.upcoming else None
        adapter = setup.planner.adapter_
        seen = Seen.of(adapter.history, adapter.times)
        wanted = _read(coming, table, setup, seen, intervals, layout)
        seen.require_later(wanted.X, columns.time, coming.upcoming)
    else:
        table = inputs.tables.open(coming.upcoming) if coming.upcoming else None
        setup, history = prepare(job, inputs, upcoming=table, will_have_dates=bool(coming.count), rows=rows)
        wanted = _read(coming, table, setup, Seen.of(history, history.times), intervals, layout)
        job.begin("Fitting")
        setup.planner.fit(history)
    return setup, wanted, table


def _read(
    coming: Coming,
    table: "Table | None",
    setup: "Setup",
    seen: "Seen",
    intervals: Outlook,
    layout: str | None,
) -> "Upcoming":
    from leopt.cli.inputs.periods import parse_outcome, read_periods
    from leopt.cli.inputs.upcoming import read_upcoming

    if setup.is_multistage:
        if intervals.outlook or coming.count:
            raise leopt.InputError(
                f"--{'next' if coming.count else 'outlook'} does not apply to a multistage model."
            )
        parse_outcome(coming.outcome)
        return read_periods(table, setup.columns, setup.problem, coming.known)
    if coming.outcome:
        raise leopt.InputError("--outcome is for a multistage model, and this one has two stages.")
    if coming.count and setup.columns.spans_periods:
        raise leopt.InputError(
            "--next does not go with a horizon, since each decision starts from what the last one left."
        )
    return read_upcoming(
        table,
        coming.count,
        columns=setup.columns,
        forecast=setup.forecast,
        calendar=setup.calendar,
        seen=seen,
        problem=setup.problem,
        known=coming.known,
        wants_dates=(layout or setup.layout) == "long",
    )


def _decided(
    job: Job,
    planner: "leopt.Prescriber",
    setup: "Setup",
    wanted: "Upcoming",
    table: "Table | None",
    layout: str,
    outcome: Sequence[str],
) -> "Plan":
    import pandas as pd

    from leopt.cli.inputs.periods import parse_outcome
    from leopt.cli.inputs.upcoming import row_labels
    from leopt.cli.plans import Plan, keyed_names
    from leopt.data.features import label_text

    seen = parse_outcome(outcome)
    decisions = planner.decide(wanted.X, wanted.known, job.progress, layout=layout, outcome=seen)
    entries = planner.adapter_.decisions
    if setup.is_multistage:
        labels = pd.DataFrame(dict.fromkeys(setup.columns.named("time"), label_text(decisions.period)), [0])
    else:
        labels = row_labels(table, setup.columns, wanted.X, len(decisions.attrs["status"]))
    if layout != "long":
        decisions.columns = pd.Index(keyed_names(entries, planner.adapter_.history, list(decisions.columns)))
        labels = labels.drop(columns=labels.columns.intersection(decisions.columns))
        # Nothing edits the plan here, and pandas would copy this list of every column for each column.
        del decisions.attrs["checksum"]
    return Plan(decisions=decisions, labels=labels, entries=entries, problem=setup.problem)


def _outlook(
    job: Job, planner: "leopt.Prescriber", wanted: "Upcoming", plan: "Plan", intervals: Outlook, seed: int
) -> "pd.DataFrame":
    import pandas as pd

    if not intervals.outlook or "interrupted" in plan.decisions.attrs["status"]:
        return pd.DataFrame()
    return planner.outlook(
        wanted.X, wanted.known, job.progress, intervals.confidence, resamples=intervals.resamples, seed=seed
    )


def notes_on_inputs(planner: "leopt.Prescriber", setup: "Setup", wanted: "Upcoming") -> list[str]:
    notes = [*setup.notes, *wanted.notes]
    given = {*wanted.known, *(planner.known or ()), *(wanted.X if wanted.X is not None else ())}
    if unset := [name for name in setup.problem.state.by_name if name not in given]:
        notes.append(f"The state {', '.join(unset)} is at the model's default. Give today's with --known.")
    return notes


def _record(
    planner: "leopt.Prescriber", setup: "Setup", wanted: "Upcoming", plan: "Plan", outlook: "pd.DataFrame"
) -> dict[str, Any]:
    from leopt.cli.flags import worded
    from leopt.formats.save_load import as_record

    notes = [*notes_on_inputs(planner, setup, wanted), *plan.decisions.attrs["notes"]]
    notes += outlook.attrs.pop("notes", ())
    record = {
        **as_record(plan.decisions),
        "notes": list(dict.fromkeys(worded(notes))),
        "labels": plan.labels.to_dict("list"),
        "risk": planner.risk,
        **setup.record(),
    }
    if outlook.attrs:
        record["outlook"] = outlook.to_dict("list") | outlook.attrs
    return record


def _changes(plan: "Plan", earlier: "Table | None", out: Path | None) -> Display:
    from leopt.cli.plans import shown_changes
    from leopt.formats.tables import open_table

    if earlier:
        return list(shown_changes(plan.changes(earlier), earlier.path))
    if out and out.is_file() and plan.is_large:
        with suppress(leopt.InputError):  # it need not be a plan
            return list(shown_changes(plan.changes(open_table(out)), f"the earlier {out}"))
    return []


def _display(record: dict[str, Any], setup: "Setup", plan: "Plan", changes: Display) -> Display:
    from leopt.cli import terminal
    from leopt.cli.plans import shown_outlook

    settings = {"Risk": str(record["risk"] or ""), "Known": terminal.known_values(record["known"])}
    yield terminal.facts(setup.shown() | setup.learned() | settings)
    yield ""
    yield from plan.shown(record)
    yield from changes
    if "outlook" in record:
        yield ""
        yield from shown_outlook(record["outlook"], *plan.names())
    if record["summary"]:
        yield ""
        yield terminal.text(record["summary"], "dim")
    yield from terminal.notes(record["notes"])
