"""The option groups of the commands that learn from a history."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

import leopt
from leopt.cli.options import (
    COLUMNS,
    FORECAST,
    Calendar,
    Cluster,
    DatedTableFormat,
    Forecast,
    ForecasterName,
    Maximize,
    MaxScenarios,
    Model,
    ModelOrPlanner,
    Quantile,
    Risk,
    group,
    option,
)

_HISTORY = (
    "A table of past features and outcomes. It may have a row for each series and a column for each date."
)


def _column(help: str, metavar: str = "COL") -> typer.models.OptionInfo:
    return option(COLUMNS, metavar, help)


@group
class HistoryTable:
    """The table to learn from, and the roles of its columns."""

    history: Annotated[Path, typer.Argument(metavar="HISTORY", help=_HISTORY)]
    target: Annotated[
        Sequence[str],
        _column(
            "A column to forecast, if the model's labels do not name it. Repeat it in the order of the "
            "entries."
        ),
    ] = ()
    targets: Annotated[
        Path | None,
        _column(
            "A second table that holds the targets, and perhaps their masks and weights, met by date and "
            "key.",
            "TABLE",
        ),
    ] = None
    attributes: Annotated[
        Path | None,
        _column(
            "A table with a row for each series, met by --keys, such as groups or pack sizes. Its columns "
            "are features, with whole numbers as codes, unless they are named for a known parameter.",
            "TABLE",
        ),
    ] = None
    drop: Annotated[Sequence[str], _column("A column to leave out. Repeatable.")] = ()
    category: Annotated[Sequence[str], _column("A column whose numbers are codes. Repeatable.")] = ()
    time: Annotated[
        str | None,
        _column(
            "The dates or numbers that put the history in order. For auto, the only column of dates will do."
        ),
    ] = None
    keys: Annotated[
        Sequence[str],
        _column(
            "A column that tells a date's rows apart, in the order of the uncertain parameter's axes. Each "
            "date is then one decision. Repeatable, or with commas."
        ),
    ] = ()
    missing: Annotated[
        Literal["unobserved", "zero"] | None,
        _column("With --keys, what an absent row means: unobserved or zero.", "MEANING"),
    ] = None
    observed: Annotated[
        Sequence[str],
        _column(
            "A column that is 0, false or no where the targets show no true outcome, or a second table of "
            "such values. Give it once, or once for each target."
        ),
    ] = ()
    unobserved: Annotated[Sequence[str], _column("The reverse: it is 1 there, as for is_closed.")] = ()
    censored: Annotated[
        Sequence[str], _column("Likewise: 1 where the true outcome was at least the target, as if sold out.")
    ] = ()
    weights: Annotated[
        str | None, _column("A column that says how much each row counts: 2 is as two rows.")
    ] = None
    horizon: Annotated[
        int | None,
        _column(
            "The coming periods that one decision spans, as with a lead time. The history has each period's "
            "values alone, and any --for has the rows of those N periods.",
            "N",
        ),
    ] = None
    control: Annotated[
        Sequence[str],
        _column(
            "A feature to choose, and the variable or known parameter that it sets. Repeatable.", "COL=NAME"
        ),
    ] = ()
    ladder: Annotated[
        Sequence[str],
        _column(
            "A control and the values to choose among, as in price=2,2.5,3. Without --control, the column "
            "sets what has its own name.",
            "COL=LIST",
        ),
    ] = ()
    hull: Annotated[
        bool, option(COLUMNS, None, "Keep controls inside the convex hull of their past values.")
    ] = True
    pooling: Annotated[
        Literal["pooled", "shared", "per_series"] | None,
        option(
            FORECAST,
            "P",
            "residuals, point, with --keys: pooled (the default: one regression, from which each series may "
            "deviate), shared (it may not) or per_series.",
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.horizon is not None and self.horizon < 1:
            raise leopt.InputError(f"--horizon must be at least 1, not {self.horizon}.")
        if (self.horizon or 1) > 1 and (self.control or self.ladder):
            raise leopt.InputError(
                "--control does not go with --horizon: a control is one value, not a path."
            )


@group
class LaterTable(HistoryTable):
    """The same, where a saved planner may do without."""

    history: Annotated[
        Path | None,
        typer.Argument(
            metavar="HISTORY",
            help=f"{_HISTORY} For a saved planner: the whole history, only its new rows, or none.",
        ),
    ] = None  # type: ignore[assignment]


@group
class Solving:
    """How each decision is solved. A saved planner remembers these, and a later run may change them."""

    risk: Risk = None
    max_scenarios: MaxScenarios = None
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="GAP",
            help="The relative gap to prove, by default 1e-6. A multistage model trains less with 0.01.",
        ),
    ] = None
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For each decision.")] = None
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Cores to use, by default 1.")] = None
    cluster: Cluster = None


def _switch(flag: str, help: str) -> typer.models.OptionInfo:
    return option(FORECAST, None, help, flag)


@group
class ForecastChoice:
    """The forecaster of `leopt decide`, or one candidate of `leopt compare`."""

    forecaster: Annotated[
        ForecasterName | None,
        option(
            FORECAST,
            "F",
            "auto (a blend that needs no setting), residuals (a regression and its errors), point (the "
            "regression alone), empirical (history alone), coefficients (random ones), local (similar rows), "
            "given (your own forecast), series (a time series) or pretrained. By default it is auto, or the "
            "first of these that takes the other options. --pooling chooses residuals, and so do controls "
            "that are all variables without a ladder, since a regression gives a proved optimum there.",
        ),
    ] = None
    regressor: Annotated[
        Literal["ols", "ridge", "forest"] | None,
        option(
            FORECAST,
            "R",
            "residuals, point: ols (the default), ridge (penalty 1 on standardized features) or forest (100 "
            "trees), inside leopt.default_pipeline.",
        ),
    ] = None
    calendar: Calendar = None
    residuals: Annotated[
        str | None,
        option(
            FORECAST,
            "KIND",
            "auto (out-of-sample, the default), empirical, jackknife, jackknife+ or cross_validated.",
        ),
    ] = None
    scale: Annotated[bool, _switch("--scale", "residuals: learn the errors' size from the features.")] = False
    normal: Annotated[bool, _switch("--normal", "residuals, series: draw normal errors.")] = False
    outliers: Annotated[bool, _switch("--outliers", "residuals: drop the history's outliers.")] = False
    uncorrelated: Annotated[bool, _switch("--uncorrelated", "coefficients: vary each alone.")] = False
    additive: Annotated[bool, _switch("--additive", "coefficients: add the outcome's own error.")] = False
    local: Annotated[
        Literal["knn", "kernel", "tree", "forest"] | None,
        option(FORECAST, "W", "local: knn (the default), kernel, tree or forest."),
    ] = None
    forecast: Forecast = ()
    relative: Annotated[bool, _switch("--relative", "given: errors are ratios.")] = False
    quantile: Quantile = ()
    paths: Annotated[
        str | None,
        option(
            FORECAST,
            "COL",
            "given: the column of --for that numbers sample paths. Their values are in the columns of "
            "--forecast, or in those named as the targets.",
        ),
    ] = None
    smoothing: Annotated[bool, _switch("--smoothing", "series: exponential smoothing, not ARIMA.")] = False
    season: Annotated[int | None, option(FORECAST, "N", "series: the periods in a season.")] = None
    log: Annotated[bool, _switch("--log", "series: model the logarithm.")] = False
    pretrained: Annotated[
        str | None,
        option(FORECAST, "NAME", "pretrained: its hub name or its folder. The default is amazon/chronos-2."),
    ] = None
    seed: Annotated[int, option(FORECAST, "S", "Seed of folds, forests and samples.")] = 0

    @property
    def uses_features(self) -> bool:
        return self.forecaster not in ("empirical", "given")

    @property
    def follows_time(self) -> bool:
        """Whether it forecasts from the latest outcomes, with no need of features."""
        return self.forecaster in ("auto", "pretrained")


@group
class Fitting:
    """All that it takes to fit a planner."""

    model_file: Model
    source: HistoryTable
    forecast: ForecastChoice
    tables: DatedTableFormat
    solving: Solving
    maximize: Maximize = False


@group
class Replaying(Fitting):
    """The same, where a saved planner may stand for the model and the options."""

    model_file: ModelOrPlanner


@group
class Deciding(Replaying):
    """The same, where it may stand for the history too."""

    source: LaterTable
