"""The commands' arguments. Each command imports its work when it runs, which keeps `--help` fast."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from leopt import __version__
from leopt.cli import options
from leopt.cli.options import COLUMNS, FORECAST

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"leopt {__version__}")
        raise typer.Exit


@app.callback()
def leopt(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """From a table of history and an optimization model to a decision. Start with: leopt demo"""


@app.command()
def demo(as_json: options.AsJson = False) -> None:
    """Plan a bakery's day from its history, and compare with a point forecast."""
    from leopt.cli.demo import run_demo
    from leopt.cli.running import execute

    execute(run_demo, as_json)


@app.command()
def solve(
    model: options.Model,
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    samples: options.Samples = None,
    seed: options.Seed = 0,
    method: Annotated[str, typer.Option(metavar="M", help="auto, extensive or lshaped.")] = "auto",
    tolerance: Annotated[float, typer.Option(metavar="GAP", help="The relative gap to prove.")] = 1e-6,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop with the best decision so far.")
    ] = None,
    jobs: options.Jobs = 1,
    known: options.Known = None,
    maximize: options.Maximize = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the result as JSON, or the decision as .csv.")
    ] = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Find the decision with the best expected objective."""
    from leopt.cli.running import execute
    from leopt.cli.scenarios import ScenarioChoice
    from leopt.cli.solve import run_solve
    from leopt.formats.text import Spelling

    choice = ScenarioChoice(scenarios, weights, samples, seed, Spelling(encoding, separator, decimal))
    settings = {"method": method, "tolerance": tolerance, "time_limit": time_limit, "n_jobs": jobs}
    execute(
        lambda progress: run_solve(model, maximize, choice, known or [], settings, out, progress),
        as_json,
        model,
    )


@app.command()
def evaluate(
    model: options.Model,
    decision: Annotated[
        Path, typer.Option(metavar="FILE", help="What solve or decide saved, or JSON of names and values.")
    ],
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    samples: options.Samples = None,
    seed: options.Seed = 1,
    confidence: Annotated[float, typer.Option(metavar="LEVEL", help="Of the interval for the mean.")] = 0.95,
    infeasible_cost: Annotated[
        float | None, typer.Option(metavar="COST", help="The price of a scenario with no feasible recourse.")
    ] = None,
    jobs: options.Jobs = 1,
    known: options.Known = None,
    maximize: options.Maximize = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the result as JSON.")] = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Find what a given decision costs or earns."""
    from leopt.cli.evaluate import run_evaluate
    from leopt.cli.running import execute
    from leopt.cli.scenarios import ScenarioChoice
    from leopt.formats.text import Spelling

    choice = ScenarioChoice(scenarios, weights, samples, seed, Spelling(encoding, separator, decimal))
    settings = {"confidence": confidence, "infeasible_cost": infeasible_cost, "n_jobs": jobs}
    execute(
        lambda progress: run_evaluate(
            model, maximize, decision, choice, known or [], settings, out, progress
        ),
        as_json,
        model,
    )


def _columns(help: str, metavar: str = "COL") -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=COLUMNS)


@app.command()
def decide(
    model: options.Model,
    history: Annotated[
        Path, typer.Argument(metavar="HISTORY", help="A table of past features and outcomes.")
    ],
    upcoming: Annotated[
        Path | None, typer.Option("--for", metavar="TABLE", help="The features of each decision to make.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Save the decisions as CSV, or the result as .json.")
    ] = None,
    known: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Set a known parameter: a number, a list, or columns of --for. Repeatable.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None, _columns("A column to forecast, if the model's labels do not name it. Repeatable.")
    ] = None,
    targets: Annotated[
        Path | None, _columns("A second table that holds the targets, row by row.", "TABLE")
    ] = None,
    drop: Annotated[list[str] | None, _columns("A column to leave out. Repeatable.")] = None,
    category: Annotated[list[str] | None, _columns("A column whose numbers are codes. Repeatable.")] = None,
    time: Annotated[str | None, _columns("The column that puts the history in order.")] = None,
    control: Annotated[
        list[str] | None, _columns("A feature that is a first-stage variable. Repeatable.", "COL=VAR")
    ] = None,
    hull: Annotated[
        bool, typer.Option(help="Keep controls among their past values.", rich_help_panel=COLUMNS)
    ] = True,
    forecaster: Annotated[
        Literal["residuals", "point", "empirical"],
        typer.Option(
            metavar="F",
            help="residuals (a regression and its errors), point (the regression alone) or empirical "
            "(history alone).",
            rich_help_panel=FORECAST,
        ),
    ] = "residuals",
    regressor: Annotated[
        Literal["ols", "ridge", "forest"] | None,
        typer.Option(metavar="R", help="ols (the default), ridge or forest.", rich_help_panel=FORECAST),
    ] = None,
    residuals: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="auto (out-of-sample, the default), empirical, jackknife or cross_validated.",
            rich_help_panel=FORECAST,
        ),
    ] = None,
    rows: Annotated[
        int | None,
        typer.Option(metavar="N", help="Learn from the first N rows only.", rich_help_panel=FORECAST),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Seed of the forest.", rich_help_panel=FORECAST)] = 0,
    maximize: options.Maximize = False,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
) -> None:
    """Learn from a table of history, and decide."""
    from leopt.cli.decide import run_decide
    from leopt.cli.forecasters import ForecastChoice
    from leopt.cli.history import HistoryChoice
    from leopt.cli.running import execute
    from leopt.formats.text import Spelling

    columns = HistoryChoice(
        path=history,
        targets_path=targets,
        targets=target or [],
        dropped=drop or [],
        categories=category or [],
        time=time,
        controls=control or [],
        rows=rows,
        spelling=Spelling(encoding, separator, decimal, date_format),
    )
    forecast = ForecastChoice(forecaster, regressor, residuals, seed)
    execute(
        lambda progress: run_decide(
            model, maximize, columns, forecast, upcoming, known or [], hull, out, progress
        ),
        as_json,
        model,
    )
