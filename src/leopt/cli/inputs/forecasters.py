"""The forecasters that `leopt decide` and `leopt compare` offer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leopt.cli.flags import assignments
from leopt.cli.inputs.given import Forecasts
from leopt.cli.options import ForecasterName
from leopt.cli.planner_options import ForecastChoice, HistoryTable
from leopt.core import InputError, Problem, listing
from leopt.data.calendar import CALENDAR
from leopt.forecast.auto.forecaster import AutoForecast
from leopt.forecast.base import Forecaster
from leopt.forecast.default_pipeline import default_pipeline, table_encoder
from leopt.forecast.empirical import Empirical
from leopt.forecast.given_forecast import GivenForecast
from leopt.forecast.local_weights.forecaster import METHODS, LocalWeights
from leopt.forecast.point_forecast import PointForecast
from leopt.forecast.pretrained import Pretrained
from leopt.forecast.random_coefficients import RandomCoefficients
from leopt.forecast.residuals import KINDS, Residuals
from leopt.forecast.time_series.forecaster import TimeSeries

# The forecasters that each option applies to.
_APPLIES = {
    "regressor": ("residuals", "point"),
    "calendar": ("residuals", "point", "coefficients", "local"),
    "residuals": ("residuals",),
    "scale": ("residuals",),
    "normal": ("residuals", "series"),
    "outliers": ("residuals",),
    "uncorrelated": ("coefficients",),
    "additive": ("coefficients",),
    "local": ("local",),
    "forecast": ("given",),
    "relative": ("given",),
    "quantile": ("given",),
    "paths": ("given",),
    "smoothing": ("series",),
    "season": ("series",),
    "log": ("series",),
    "pretrained": ("pretrained",),
}
_FORECASTERS = get_args(ForecasterName)
# The values that each option takes in a --candidate. None marks a flag.
_WORDS: dict[str, Sequence[str] | None] = {
    "regressor": ("ols", "ridge", "forest"),
    "residuals": KINDS,
    "local": METHODS,
    **dict.fromkeys(
        [
            "scale",
            "normal",
            "outliers",
            "uncorrelated",
            "additive",
            "relative",
            "quantile",
            "smoothing",
            "log",
        ]
    ),
}


def calendar_parts(choice: ForecastChoice) -> list[str]:
    if choice.calendar == "none" or choice.forecaster not in _APPLIES["calendar"]:
        return []
    return [part.strip() for part in (choice.calendar or "auto").split(",")]


def _given_options(choice: ForecastChoice) -> list[str]:
    return [
        option
        for option in _APPLIES
        if (choice.season is not None if option == "season" else getattr(choice, option))
    ]


def settled(choice: ForecastChoice, source: HistoryTable, problem: Problem) -> ForecastChoice:
    """With a forecaster, if none was named: the first that takes all the options."""
    if choice.forecaster is None:
        given = _given_options(choice)
        fitting = [name for name in _FORECASTERS if all(name in _APPLIES[option] for option in given)]
        if not fitting:
            raise InputError(f"No one forecaster takes all of {listing(f'--{option}' for option in given)}.")
        is_regression = not given and (source.pooling or _controls_only_variables(source, problem))
        choice = replace(choice, forecaster="residuals" if is_regression else fitting[0])
    check_choice(choice)
    return choice


def _controls_only_variables(source: HistoryTable, problem: Problem) -> bool:
    """A regression then gives a proved optimum, where a curved forecast would need a search."""
    names = assignments("--control", source.control).values()
    known = problem.parameters
    sets_known = any(name in known.by_name or known.find(name) is not None for name in names)
    return bool(names) and not (sets_known or source.ladder)


def check_choice(choice: ForecastChoice) -> None:
    given = _given_options(choice)
    for option in given:
        if choice.forecaster not in _APPLIES[option]:
            raise InputError(f"--{option} does not apply to --forecaster {choice.forecaster}.")
    for pair in (
        ("quantile", "forecast"),
        ("quantile", "paths"),
        ("quantile", "relative"),
        ("paths", "relative"),
    ):
        if set(pair) <= set(given):
            raise InputError(f"Give --{pair[0]} or --{pair[1]}, not both.")
    if choice.residuals and choice.residuals not in KINDS:
        raise InputError(f"--residuals must be one of {listing(KINDS)}, not {choice.residuals!r}.")
    if calendar_parts(choice) != ["auto"] and not set(calendar_parts(choice)) <= set(CALENDAR):
        raise InputError(
            f"--calendar must be auto, none or some of {','.join(CALENDAR)}, not {choice.calendar!r}."
        )


def build_forecaster(choice: ForecastChoice, calendar: Sequence[str], forecasts: Forecasts) -> Forecaster:
    """Encoding, filling and scaling are steps of a pipeline, so that each fold fits its own."""
    if choice.forecaster == "auto":
        return AutoForecast(seed=choice.seed)
    if choice.forecaster == "pretrained":
        return Pretrained(choice.pretrained) if choice.pretrained else Pretrained()
    if choice.forecaster == "empirical":
        return Empirical()
    if choice.quantile:
        return GivenForecast(quantiles=forecasts.quantiles)
    if choice.forecaster == "given":
        errors = "relative" if choice.relative else "additive"
        return GivenForecast(forecasts.values, errors=errors, paths=forecasts.sample)
    if choice.forecaster == "series":
        model = "smoothing" if choice.smoothing else "arima"
        errors = "normal" if choice.normal else "bootstrap"
        return TimeSeries(
            model, season=choice.season, log=choice.log, errors=errors, fill=True, seed=choice.seed
        )
    if choice.forecaster == "coefficients":
        basis = table_encoder(calendar, standardize=False, most_categories=None)
        return RandomCoefficients(basis, not choice.uncorrelated, choice.additive, seed=choice.seed)
    if choice.forecaster == "local":
        encoder = table_encoder(calendar, distances=True)
        return LocalWeights(choice.local or "knn", preprocessing=encoder, seed=choice.seed)
    regressors: dict[str, Any] = {
        "ols": LinearRegression(),
        "ridge": make_pipeline(StandardScaler(), Ridge()),
        "forest": RandomForestRegressor(),
    }
    pipeline = default_pipeline(regressors[choice.regressor or "ols"], calendar)
    if choice.forecaster == "point":
        return PointForecast(pipeline, seed=choice.seed)
    return Residuals(
        pipeline,
        choice.residuals or "auto",
        choice.scale,
        normal=choice.normal,
        outliers=choice.outliers,
        seed=choice.seed,
    )


def describe_forecaster(choice: ForecastChoice, fitted: Any) -> str:
    regressor = choice.regressor or "ols"
    if choice.forecaster == "residuals":
        parts = [f"{regressor} with {fitted.kind_.replace('_', '-')} residuals"]
        if choice.scale:
            parts.append("scaled by the features")
        if choice.normal:
            parts.append("made normal")
        if choice.outliers:
            parts.append(f"outliers dropped: {len(fitted.outliers_):,}")
        return ", ".join(parts)
    if choice.forecaster == "coefficients":
        kind = "uncorrelated" if choice.uncorrelated else "correlated"
        return f"ols with {kind} random coefficients{' and an additive error' if choice.additive else ''}"
    if choice.forecaster == "local":
        sizes = {"k": fitted.k_, "bandwidth": fitted.bandwidth_, "leaf size": fitted.leaf_size_}
        size = next(f"{name} {value:.3g}" for name, value in sizes.items() if value is not None)
        return f"{fitted.method} weights with {size}"
    if choice.forecaster == "series":
        return listing(fitted.chosen_)
    if choice.forecaster == "pretrained":
        return f"the pretrained {fitted.model}"
    if choice.quantile or choice.paths:
        return f"the given {'quantiles' if choice.quantile else 'sample paths'}"
    return {
        "auto": "auto",
        "empirical": "history alone",
        "point": f"{regressor} point forecast",
        "given": f"the given forecast with its {'relative' if choice.relative else 'additive'} errors",
    }[str(choice.forecaster)]


def parse_candidates(
    specs: Sequence[str],
    seed: int,
    forecast: Sequence[str],
    quantile: Sequence[str],
    flag: str = "--candidate",
) -> dict[str, ForecastChoice]:
    """Each `[NAME=]FORECASTER[:OPTION,...]`, where an option is a flag of `leopt decide` or its value."""
    choices: dict[str, ForecastChoice] = {}
    for spec in specs:
        head, _, words = spec.partition(":")
        name, _, forecaster = head.rpartition("=")
        forecaster = "empirical" if forecaster == "history" else forecaster
        if forecaster not in _FORECASTERS:
            raise InputError(f"{flag} {spec}: the forecaster must be one of {listing(_FORECASTERS)}.")
        fields = (
            {"pretrained": words}
            if forecaster == "pretrained"
            else _fields(f"{flag} {spec}", forecaster, words)
        )
        if forecaster == "given" and flag != "--candidate":
            raise InputError(
                f"{flag} takes no given forecast. Make that the --forecaster, and the other the baseline."
            )
        if forecaster == "given":
            fields |= _given_columns(spec, "quantile" in fields, forecast, quantile)
        if (name or spec) in choices:
            raise InputError(f"--candidate names {name or spec!r} twice.")
        choices[name or spec] = ForecastChoice(forecaster=forecaster, seed=seed, **fields)  # type: ignore[arg-type]
        check_choice(choices[name or spec])
    if forecast and not any(choice.forecast for choice in choices.values()):
        raise InputError("--forecast needs --candidate given.")
    if quantile and not any(choice.quantile for choice in choices.values()):
        raise InputError("--quantile needs --candidate given:quantile.")
    return choices


def _fields(spec: str, forecaster: str, words: str) -> dict[str, Any]:
    allowed = {
        word: (option, value)
        for option, values in _WORDS.items()
        if forecaster in _APPLIES[option]
        for word, value in ({option: True} if values is None else {word: word for word in values}).items()
    }
    fields: dict[str, Any] = {}
    for word in filter(None, map(str.strip, words.split(","))):
        if forecaster == "series" and word.removeprefix("season=").isdecimal():
            fields["season"] = int(word.removeprefix("season="))
        elif word in allowed:
            fields.update([allowed[word]])
        else:
            valued = ["season=N"] if forecaster == "series" else []
            offered = listing([*allowed, *valued], 20) or "no options"
            raise InputError(f"{spec}: {forecaster} takes {offered}, not {word!r}.")
    return fields


def _given_columns(
    spec: str, wants_quantiles: bool, forecast: Sequence[str], quantile: Sequence[str]
) -> dict[str, Any]:
    if wants_quantiles and not quantile:
        raise InputError(f"--candidate {spec} needs --quantile LEVEL=COL.")
    if wants_quantiles or (quantile and not forecast):
        return {"quantile": quantile}
    return {"forecast": forecast}
