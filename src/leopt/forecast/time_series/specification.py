"""What the user has settled of a series' model, and the fit of what is left open."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from leopt.core import Floats, InputError
from leopt.core.arguments import check_choice, check_switch, whole_number
from leopt.forecast.time_series.models import SeriesModel, fit_arima, fit_smoothing
from leopt.forecast.time_series.rivals import Family

MODELS = ("arima", "smoothing")


@dataclass(frozen=True, kw_only=True)
class Specification:
    """The arguments of `TimeSeries` that have these names."""

    model: str
    order: Any
    seasonal_order: Any
    season: int | None
    trend: bool | None

    def __post_init__(self) -> None:
        check_choice("model", self.model, MODELS)
        for name, form, lengths in (("order", "(p, d, q)", (3,)), ("seasonal_order", "(P, D, Q)", (3, 4))):
            if (value := getattr(self, name)) is None:
                continue
            if self.model != "arima":
                raise InputError(f"{name} applies only to model='arima'.")
            is_order = isinstance(value, tuple | list) and len(value) in lengths
            if not is_order or not all(isinstance(lag, Integral) and int(lag) >= 0 for lag in value):
                raise InputError(f"{name} must be whole numbers {form}, not {value!r}.")
        if self.season is not None:
            whole_number("season", self.season, 1)
        if self.trend is not None:
            check_switch("trend", self.trend)

    def season_or(self, usual: int) -> int:
        """The periods in a season, where the dates suggest the `usual` number."""
        seasonal = tuple(self.seasonal_order or ())
        if len(seasonal) == 4 and self.season not in (None, seasonal[3]):
            raise InputError(f"season is {self.season}, but seasonal_order ends in {seasonal[3]}.")
        season = max(1, seasonal[3]) if len(seasonal) == 4 else self.season
        if season is None:  # an order on its own is the whole model
            season = 1 if self.order and not seasonal else usual
        if season == 1 and any(seasonal[:3]):
            raise InputError("seasonal_order needs the number of periods in a season: give season=.")
        return season

    def fitted(self, y: Floats, X: Floats, season: int) -> tuple[SeriesModel, Floats]:
        """The model of one series on the covariates `X`, and its shocks."""
        if self.model == "smoothing":
            return fit_smoothing(y, X, season, self.trend)
        return fit_arima(y, X, self.order, self.seasonal_order, season, self.trend)

    def family(self, season: int) -> Family | None:
        """The rivals that it leaves room for."""
        if any(tuple(self.seasonal_order or ())[:3]):
            return None
        season = 1 if self.seasonal_order else season
        if self.model == "smoothing":  # which without a trend or a season is this ARIMA model
            return Family(order=(0, 1, 1), trend=self.trend, season=season, may_bend=True)
        trend = self.trend if self.order is None else bool(self.trend)
        return Family(order=self.order, trend=trend, season=season, may_bend=self.order is None)
