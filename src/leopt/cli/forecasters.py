"""The forecasters that `leopt decide` and `leopt compare` offer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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
_FORECASTERS = ("residuals", "point", "empirical", "coefficients", "local", "given", "series")
# The values that each option takes in a --candidate. None marks a flag.
_WORDS: dict[str, Sequence[str] | None] = {
    "regressor": ("ols", "ridge", "forest"),
    "residuals": KINDS,
    "local": METHODS,
    **dict.fromkeys(
        ["scale", "normal", "outliers", "uncorrelated", "additive", "relative", "smoothing", "log"]
    ),
}


class ForecastChoice(NamedTuple):
    forecaster: str
    seed: int
    regressor: str | None = None
    calendar: str | None = None
    residuals: str | None = None
    scale: bool = False
    normal: bool = False
    outliers: bool = False
    uncorrelated: bool = False
    additive: bool = False
    local: str | None = None
    forecast: Sequence[str] = ()
    relative: bool = False
    smoothing: bool = False
    season: int | None = None
    log: bool = False

    @property
    def uses_features(self) -> bool:
        return self.forecaster not in ("empirical", "given")

    @property
    def calendar_parts(self) -> list[str]:
        if self.calendar == "none" or self.forecaster not in _APPLIES["calendar"]:
            return []
        return [part.strip() for part in (self.calendar or "auto").split(",")]

    def check(self) -> None:
        for option, forecasters in _APPLIES.items():
            is_given = self.season is not None if option == "season" else getattr(self, option)
            if is_given and self.forecaster not in forecasters:
                raise InputError(f"--{option} does not apply to --forecaster {self.forecaster}.")
        if self.residuals and self.residuals not in KINDS:
            raise InputError(f"--residuals must be one of {listing(KINDS)}, not {self.residuals!r}.")
        if self.calendar_parts != ["auto"] and not set(self.calendar_parts) <= set(CALENDAR):
            raise InputError(
                f"--calendar must be auto, none or some of {','.join(CALENDAR)}, not {self.calendar!r}."
            )

    def build(self, calendar: Sequence[str], forecasts: Sequence[str]) -> Forecaster:
        """Encoding, filling and scaling are steps of a pipeline, so that each fold fits its own."""
        if self.forecaster == "empirical":
            return Empirical()
        if self.forecaster == "given":
            return GivenForecast(list(forecasts), errors="relative" if self.relative else "additive")
        if self.forecaster == "series":
            model = "smoothing" if self.smoothing else "arima"
            errors = "normal" if self.normal else "bootstrap"
            return TimeSeries(
                model, season=self.season, log=self.log, errors=errors, fill=True, seed=self.seed
            )
        if self.forecaster == "coefficients":
            basis = table_encoder(calendar, standardize=False, most_categories=None)
            return RandomCoefficients(basis, not self.uncorrelated, self.additive, seed=self.seed)
        if self.forecaster == "local":
            encoder = table_encoder(calendar, distances=True)
            return LocalWeights(self.local or "knn", preprocessing=encoder, seed=self.seed)
        regressors: dict[str, Any] = {
            "ols": LinearRegression(),
            "ridge": make_pipeline(StandardScaler(), Ridge()),
            "forest": RandomForestRegressor(),
        }
        pipeline = default_pipeline(regressors[self.regressor or "ols"], calendar)
        if self.forecaster == "point":
            return PointForecast(pipeline, seed=self.seed)
        return Residuals(
            pipeline,
            self.residuals or "auto",
            self.scale,
            normal=self.normal,
            outliers=self.outliers,
            seed=self.seed,
        )

    def describe(self, fitted: Any) -> str:
        regressor = self.regressor or "ols"
        if self.forecaster == "residuals":
            extras = ["scaled by the features"] * self.scale + ["made normal"] * self.normal
            extras += [f"outliers dropped: {len(fitted.outliers_):,}"] * self.outliers
            return ", ".join([f"{regressor} with {fitted.kind_.replace('_', '-')} residuals", *extras])
        if self.forecaster == "local":
            sizes = {"k": fitted.k_, "bandwidth": fitted.bandwidth_, "leaf size": fitted.leaf_size_}
            size = next(f"{name} {value:.3g}" for name, value in sizes.items() if value is not None)
            return f"{fitted.method} weights with {size}"
        if self.forecaster == "series":
            return listing(fitted.chosen_)
        return {
            "empirical": "history alone",
            "point": f"{regressor} point forecast",
            "given": f"the given forecast with its {'relative' if self.relative else 'additive'} errors",
            "coefficients": f"ols with {'un' * self.uncorrelated}correlated random coefficients"
            + " and an additive error" * self.additive,
        }[self.forecaster]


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
        fields: dict[str, Any] = {}
        for word in filter(None, map(str.strip, words.split(","))):
            if forecaster == "series" and word.removeprefix("season=").isdecimal():
                fields["season"] = int(word.removeprefix("season="))
            elif word in allowed:
                fields.update([allowed[word]])
            else:
                offered = listing([*allowed, *["season=N"] * (forecaster == "series")], 20) or "no options"
                raise InputError(f"--candidate {spec}: {forecaster} takes {offered}, not {word!r}.")
        if (name or spec) in choices:
            raise InputError(f"--candidate names {name or spec!r} twice.")
        choices[name or spec] = ForecastChoice(forecaster, seed, **fields)
    return choices
