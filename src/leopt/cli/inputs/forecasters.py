"""The forecasters that `leopt decide` and `leopt compare` offer."""

from collections.abc import Sequence
from typing import Any, get_args

from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leopt.cli.options import ForecastChoice, ForecasterName
from leopt.core import InputError, listing
from leopt.data.calendar import CALENDAR
from leopt.forecast.base import Forecaster
from leopt.forecast.default_pipeline import default_pipeline, table_encoder
from leopt.forecast.empirical import Empirical
from leopt.forecast.given_forecast import GivenForecast
from leopt.forecast.local_weights.forecaster import METHODS, LocalWeights
from leopt.forecast.point_forecast import PointForecast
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
    "smoothing": ("series",),
    "season": ("series",),
    "log": ("series",),
}
_FORECASTERS = get_args(ForecasterName)
# The values that each option takes in a --candidate. None marks a flag.
_WORDS: dict[str, Sequence[str] | None] = {
    "regressor": ("ols", "ridge", "forest"),
    "residuals": KINDS,
    "local": METHODS,
    **dict.fromkeys(
        ["scale", "normal", "outliers", "uncorrelated", "additive", "relative", "smoothing", "log"]
    ),
}


def calendar_parts(choice: ForecastChoice) -> list[str]:
    if choice.calendar == "none" or choice.forecaster not in _APPLIES["calendar"]:
        return []
    return [part.strip() for part in (choice.calendar or "auto").split(",")]


def check_choice(choice: ForecastChoice) -> None:
    for option, forecasters in _APPLIES.items():
        is_given = choice.season is not None if option == "season" else getattr(choice, option)
        if is_given and choice.forecaster not in forecasters:
            raise InputError(f"--{option} does not apply to --forecaster {choice.forecaster}.")
    if choice.residuals and choice.residuals not in KINDS:
        raise InputError(f"--residuals must be one of {listing(KINDS)}, not {choice.residuals!r}.")
    if calendar_parts(choice) != ["auto"] and not set(calendar_parts(choice)) <= set(CALENDAR):
        raise InputError(
            f"--calendar must be auto, none or some of {','.join(CALENDAR)}, not {choice.calendar!r}."
        )


def build_forecaster(choice: ForecastChoice, calendar: Sequence[str], forecasts: Sequence[str]) -> Forecaster:
    """Encoding, filling and scaling are steps of a pipeline, so that each fold fits its own."""
    if choice.forecaster == "empirical":
        return Empirical()
    if choice.forecaster == "given":
        return GivenForecast(list(forecasts), errors="relative" if choice.relative else "additive")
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
    return {
        "empirical": "history alone",
        "point": f"{regressor} point forecast",
        "given": f"the given forecast with its {'relative' if choice.relative else 'additive'} errors",
    }[choice.forecaster]


def parse_candidates(specs: Sequence[str], seed: int) -> dict[str, ForecastChoice]:
    """Each `[NAME=]FORECASTER[:OPTION,...]`, where an option is a flag of `leopt decide` or its value."""
    choices: dict[str, ForecastChoice] = {}
    for spec in specs:
        head, _, words = spec.partition(":")
        name, _, forecaster = head.rpartition("=")
        forecaster = "empirical" if forecaster == "history" else forecaster
        if forecaster not in _FORECASTERS:
            raise InputError(f"--candidate {spec}: the forecaster must be one of {listing(_FORECASTERS)}.")
        allowed = {
            word: (option, value)
            for option, values in _WORDS.items()
            if forecaster in _APPLIES[option]
            for word, value in ({option: True} if values is None else {word: word for word in values}).items()
        }
        fields: dict[str, Any] = {"forecaster": forecaster, "seed": seed}
        for word in filter(None, map(str.strip, words.split(","))):
            if forecaster == "series" and word.removeprefix("season=").isdecimal():
                fields["season"] = int(word.removeprefix("season="))
            elif word in allowed:
                fields.update([allowed[word]])
            else:
                valued = ["season=N"] if forecaster == "series" else []
                offered = listing([*allowed, *valued], 20) or "no options"
                raise InputError(f"--candidate {spec}: {forecaster} takes {offered}, not {word!r}.")
        if (name or spec) in choices:
            raise InputError(f"--candidate names {name or spec!r} twice.")
        choices[name or spec] = ForecastChoice(**fields)
    return choices
