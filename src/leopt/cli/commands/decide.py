"""The arguments of `leopt decide`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from leopt.cli import columns, options
from leopt.cli.options import FORECAST


def _forecast(flag: str, help: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=FORECAST)


def decide(
    model: options.Model,
    history: columns.History,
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
    target: columns.Target = None,
    targets: columns.Targets = None,
    drop: columns.Drop = None,
    category: columns.Category = None,
    time: columns.Time = None,
    keys: columns.Keys = None,
    observed: columns.Observed = None,
    unobserved: columns.Unobserved = None,
    control: columns.Control = None,
    hull: columns.Hull = True,
    forecaster: Annotated[
        Literal["residuals", "point", "empirical", "coefficients", "local", "given", "series"],
        _forecast(
            "--forecaster",
            "residuals (a regression and its errors), point (the regression alone), empirical (history "
            "alone), coefficients (random ones), local (similar rows), given (your own forecast and its "
            "errors) or series (a time series).",
            "F",
        ),
    ] = "residuals",
    regressor: Annotated[
        Literal["ols", "ridge", "forest"] | None,
        _forecast("--regressor", "ols (the default), ridge or forest.", "R"),
    ] = None,
    pooling: columns.Pooling = "pooled",
    calendar: options.Calendar = None,
    residuals: Annotated[
        str | None,
        _forecast(
            "--residuals",
            "auto (out-of-sample, the default), empirical, jackknife, jackknife+ or cross_validated.",
            "KIND",
        ),
    ] = None,
    scale: Annotated[
        bool, _forecast("--scale", "residuals: learn the errors' size from the features.")
    ] = False,
    normal: Annotated[bool, _forecast("--normal", "residuals, series: draw normal errors.")] = False,
    outliers: Annotated[bool, _forecast("--outliers", "residuals: drop the history's outliers.")] = False,
    uncorrelated: Annotated[bool, _forecast("--uncorrelated", "coefficients: vary each alone.")] = False,
    additive: Annotated[bool, _forecast("--additive", "coefficients: add the outcome's own error.")] = False,
    local: Annotated[
        Literal["knn", "kernel", "tree", "forest"] | None,
        _forecast("--local", "local: knn (the default), kernel, tree or forest.", "W"),
    ] = None,
    forecast: options.Forecast = None,
    relative: Annotated[bool, _forecast("--relative", "given: errors are ratios.")] = False,
    smoothing: Annotated[bool, _forecast("--smoothing", "series: exponential smoothing, not ARIMA.")] = False,
    season: Annotated[int | None, _forecast("--season", "series: the periods in a season.", "N")] = None,
    log: Annotated[bool, _forecast("--log", "series: model the logarithm.")] = False,
    rows: Annotated[
        int | None, _forecast("--rows", "Learn from the first N rows only, or with --keys, dates.", "N")
    ] = None,
    seed: Annotated[int, _forecast("--seed", "Seed of folds, forests and samples.", "S")] = 0,
    outlook: Annotated[
        bool, typer.Option("--outlook", help="Add intervals for the expected objective and for the outcome.")
    ] = False,
    resamples: Annotated[int, typer.Option(metavar="N", help="The refits behind --outlook.")] = 50,
    confidence: options.Confidence = 0.95,
    risk: options.Risk = None,
    max_scenarios: options.MaxScenarios = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For each decision.")] = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    maximize: options.Maximize = False,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
) -> None:
    """Learn from a table of history, and decide."""
