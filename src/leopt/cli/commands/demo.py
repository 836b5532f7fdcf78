"""`leopt demo`."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import leopt
from leopt.cli.job import Display, Job, Output

if TYPE_CHECKING:
    from leopt.examples.bakery import Demo


def demo(
    job: Job,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Save the report here, and not as leopt-demo.html."),
    ] = None,
) -> Output:
    """Plan a bakery's day from its history, compare with a point forecast, and write a report.

    The report is leopt-demo.html, or leopt-demo-2.html and so on if another file has that name. It goes in a
    temporary folder if the working one cannot be written to.
    """
    import tempfile

    from leopt.cli.saving import check_outputs
    from leopt.formats.output import write_text

    check_outputs(job)
    job.begin("Learning from the bakery's history")
    from leopt.examples import bakery  # loads CVXPY, so it comes after the progress line

    demo = bakery.demo()
    job.begin("Writing the report")
    page = str(demo.study.to_html(title="Which forecaster should plan the bakery's day?"))
    if report:
        write_text(report, page)
    else:
        try:
            report = _save_beside(Path(), page)
        except leopt.InputError:  # the working folder cannot be written to
            report = _save_beside(Path(tempfile.mkdtemp(prefix="leopt-")), page)
    record = {
        "training_days": demo.training_days,
        "held_out_days": demo.held_out_days,
        "tomorrow": demo.tomorrow.to_dict("records")[0],
        "decision": demo.decision.to_dict("records")[0],
        "results": demo.results,
        "gain": demo.gain,
        "report": str(report.absolute()),
    }
    return Output(record, _display(demo, bakery.__file__, report))


def _save_beside(folder: Path, page: str) -> Path:
    """Save under the first free name, unless an earlier run left this very page."""
    from leopt.formats.output import write_text

    for number in count(1):
        path = folder / ("leopt-demo.html" if number == 1 else f"leopt-demo-{number}.html")
        if not os.path.lexists(path):
            write_text(path, page)
            break
        with suppress(OSError):
            if path.is_file() and path.read_bytes() == page.encode():
                break
    return path


def _interval(lower: float, upper: float) -> str:
    return f"{lower:.2f} to {upper:.2f}"


def _display(demo: "Demo", source: str, report: Path) -> Display:
    from leopt.cli import terminal
    from leopt.cli.terminal import text

    level = f"{100 * demo.gain.confidence:g}% interval"
    yield text("A bakery fills one oven each morning, before it knows the day's demand.", "bold")
    yield text(
        f"Three forecasters learn from {demo.training_days} generated days. Each then decides what to "
        f"bake on {demo.held_out_days} days that it has not seen.\n"
    )
    yield terminal.grid(
        ["Forecaster", "Daily profit", level],
        [
            [row.Index, f"{row.validated:.2f}", _interval(row.lower, row.upper)]
            for row in demo.study.table[::-1].itertuples()
        ],
    )
    share = demo.gain.mean / demo.results["point forecast"].mean
    yield text(
        f"\nThe default (auto) plans for its forecast's errors, and gains {demo.gain.mean:.2f} a day "
        f"over the point forecast, or {share:.1%} "
        f"({level}, paired by day: {_interval(*demo.gain.interval)}).\n"
    )
    features = ", ".join(f"{name} {value:g}" for name, value in demo.tomorrow.iloc[0].items())
    yield text(f"Tomorrow ({features}), bake:\n", "bold")
    yield terminal.grid(
        ["Product", "Bake"], [[name, f"{amount:.1f}"] for name, amount in demo.decision.iloc[0].items()]
    )
    yield text(f"\nThe model is in {source}\nFor your own history: leopt decide --help", "dim")
    yield text(f"\nThe report is in {report}", "bold")
