"""The same decisions again, from histories that might have been."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from leopt.assess.statistics.resampling import block_length, half_sample
from leopt.data.known import Known
from leopt.forecast.base import Forecaster
from leopt.forecast.point_forecast import PointForecast
from leopt.forecast.random_coefficients import RandomCoefficients
from leopt.forecast.regression.fitting import for_folds
from leopt.forecast.regression.folds import FOLDS
from leopt.forecast.residuals import Residuals
from leopt.forecast.time_series.forecaster import TimeSeries
from leopt.prescribe.paths import Paths
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs
from leopt.prescribe.tabular import Tabular


class Fit(NamedTuple):
    """The coming rows, as one history sees them."""

    programs: Programs
    plan: Plan
    judged: Programs
    """The same programs with scenarios that hold the outcome's whole error."""


class Refits(NamedTuple):
    """The fit to the real history, and a way to draw others."""

    fit: Fit
    draw: Callable[[np.random.Generator], Fit]
    independent: int
    """How many rows, dates or runs of them are resampled."""
    notes: list[str]


def simulated(link: Paths, forecaster: TimeSeries, X: Any, *known: Known) -> Refits:
    """A series cannot be cut up and stay a series, so each refit is to one that the model generates."""

    def fit(own: TimeSeries) -> Fit:
        programs, plan = link.coming(own, X, *known)
        return Fit(programs, plan, programs)

    return Refits(fit(forecaster), lambda rng: fit(forecaster.refitted(rng)), len(forecaster.residuals_), [])


def halved(link: Tabular, forecaster: Any, X: Any, *known: Known) -> Refits:
    """Each refit is to half the history, which strays from the whole as the whole does from the truth.

    Drawing with replacement would put a row's copy in the fit that measures its residual.
    """
    rows = link.rows(X)
    judge = _judge(forecaster)
    notes = []
    whole = link if judge is None else link.refitted(_for_parts(judge))
    if judge is not None:
        notes.append(
            f"This {type(forecaster).__name__} does not hold the errors as they fall out of sample, so its "
            "decisions were judged by the Residuals of the same regression."
        )
    if not getattr(forecaster, "uses_features", True):
        notes.append("The forecast ignores features, so the outlook is that of a day drawn at random.")
    date = np.arange(len(link.history.outcomes))
    dates = link.history.rows.index
    length = 1
    if link.is_dated:
        date = pd.factorize(dates if link.unit == "date" else link.history.rows.table.index)[0]
        errors = whole.errors
        length = block_length(errors) * (date[-1] + 1) // len(errors) or 1
    count = int(date[-1]) + 1

    def draw(rng: np.random.Generator) -> Fit:
        part = np.flatnonzero(np.isin(date, half_sample(count, rng, length)))
        programs, plan = link.refitted(_for_parts(forecaster), part).plan(rows, *known)
        if judge is None:
            return Fit(programs, plan, programs)
        return Fit(programs, plan, link.refitted(_for_parts(judge), part).plan(rows, *known)[0])

    return Refits(Fit(*link.plan(rows, *known), whole.plan(rows, *known)[0]), draw, count // length, notes)


def _judge(forecaster: Any) -> Residuals | None:
    """What stands in for a forecaster whose own scenarios would make a decision look too safe."""
    if isinstance(forecaster, PointForecast):
        return Residuals(forecaster.regressor, seed=forecaster.seed)
    if isinstance(forecaster, RandomCoefficients):
        basis = forecaster.basis
        regressor = None if basis is None else make_pipeline(basis, LinearRegression())
        return Residuals(regressor, seed=forecaster.seed)
    if isinstance(forecaster, Residuals) and (forecaster.kind == "empirical" or forecaster.normal):
        kind = "auto" if forecaster.kind == "empirical" else forecaster.kind
        return clone(forecaster).set_params(kind=kind, normal=False)
    return None


def _for_parts(forecaster: Any) -> Any:
    """An unfitted copy that can do without some categories and some rows."""
    forecaster = clone(forecaster, safe=False)
    if not isinstance(forecaster, Forecaster):
        return forecaster
    if isinstance(getattr(forecaster, "cv", None), list | tuple):  # positions in the whole history
        forecaster.set_params(cv=FOLDS)
    return for_folds(forecaster)
