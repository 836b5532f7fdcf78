"""`leopt fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from leopt.cli import options
from leopt.cli.job import Display, Job, Output
from leopt.cli.planner_options import Fitting


def fit(
    job: Job,
    inputs: Fitting,
    planner: Annotated[Path, typer.Option("--out", metavar="FILE.leopt", help="Save the planner here.")],
    upcoming: Annotated[
        Path | None,
        typer.Option(
            "--for",
            metavar="TABLE",
            help="A sample of the rows to decide, if they lack dates or bring their own forecasts.",
        ),
    ] = None,
    count: Annotated[
        int,
        typer.Option(
            "--next",
            metavar="N",
            min=1,
            max=10_000,
            help="How many coming periods each run will decide, so that their forecasts are fitted now.",
        ),
    ] = 1,
    rows: options.Rows = None,
) -> Output:
    """Learn from a table of history, and save a planner that decide and backtest reuse.

    The file remembers these options. It holds the model and the history, and runs code when it is opened, so
    trust and guard it as you would a Python script with your data in it.
    """
    from leopt.cli.fitting import prepare
    from leopt.cli.flags import worded
    from leopt.cli.saved import recipe_of, save_planner

    sample = inputs.tables.open(upcoming) if upcoming else None
    setup, history = prepare(job, inputs, upcoming=sample, will_have_dates=sample is None, rows=rows)
    recipe = recipe_of(setup, inputs, upcoming, count)
    job.begin("Fitting")
    setup.planner.fit(history)
    setup.planner.adapter_.prepare(count)
    job.begin(f"Writing {planner}")
    save_planner(planner, setup, recipe)
    record = {"planner": str(planner), **setup.record(), "notes": worded(setup.notes)}
    return Output(record, _display(record, setup.shown() | setup.learned()))


def _display(record: dict[str, Any], facts: dict[str, str]) -> Display:
    from leopt.cli import terminal

    yield terminal.facts(facts)
    if record["summary"]:
        yield ""
        yield terminal.text(record["summary"], "dim")
    yield from terminal.notes(record["notes"])
    yield terminal.text(f"\nThe planner is in {record['planner']}")
