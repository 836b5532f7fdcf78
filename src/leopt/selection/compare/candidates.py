"""Whatever a user gives as candidates, as things that fit and decide under the same settings."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from sklearn.ensemble import RandomForestRegressor

from leopt.core import InputError, Problem
from leopt.data.history import History
from leopt.data.reading import Roles
from leopt.forecast.auto.forecaster import AutoForecast
from leopt.forecast.default_pipeline import default_pipeline, table_encoder
from leopt.forecast.empirical import Empirical
from leopt.forecast.fitted import as_forecaster
from leopt.forecast.local_weights.forecaster import LocalWeights
from leopt.forecast.point_forecast import PointForecast
from leopt.forecast.random_coefficients import RandomCoefficients
from leopt.forecast.residuals import Residuals
from leopt.forecast.time_series.forecaster import TimeSeries
from leopt.prescribe.prescriber import Prescriber
from leopt.selection.user_tables import fitted_weights

AUTO = "auto"  # the last of the defaults, so that the others keep their places in a checkpoint
MAX_CANDIDATES = 200  # the paired tests grow with the square of their number
SHARED = (*Roles._fields, "horizon", "controls", "reference", "known", "infeasible_cost")
"""The settings that say what the table means and how a decision is scored. All candidates have the same."""


def named(candidates: Any, with_functions: bool = False) -> dict[Any, Any]:
    """A dict as it is, or a list under the names of its classes."""
    if isinstance(candidates, list | tuple):
        kinds = [type(getattr(one, "forecaster", one)).__name__ for one in candidates]
        names = [
            f"{kind} {kinds[: i + 1].count(kind)}" if kinds.count(kind) > 1 else kind
            for i, kind in enumerate(kinds)
        ]
        candidates = dict(zip(names, candidates, strict=True))
    if not isinstance(candidates, Mapping):
        raise InputError(
            f"candidates must map names to forecasters, but it is a {type(candidates).__name__}. "
            "For a default set, call compare(problem, None, X, Y)."
        )
    if not 1 <= len(candidates) <= MAX_CANDIDATES:
        raise InputError(f"Give from 1 to {MAX_CANDIDATES} candidates, not {len(candidates):,}.")
    if None in candidates or len(set(map(str, candidates))) < len(candidates):
        raise InputError(
            f"The candidates' names must differ as text, and not be None: {list(candidates)!r:.200}."
        )
    for name, one in candidates.items():
        can_decide = hasattr(one, "decide") or hasattr(one, "distribution")
        is_rule = with_functions and callable(one)
        if isinstance(one, type) or not (is_rule or (hasattr(one, "fit") and can_decide)):
            raise InputError(
                f"The candidate {name!r} must be a forecaster such as Residuals(regressor) or "
                f"PointForecast(regressor), or an object with fit(X, Y) and decide(X), not {one!r:.200}."
            )
    return dict(candidates)


def defaults(
    controls: bool, features: bool, paths: bool, seed: int, calendar: Any = "auto", dated: bool = False
) -> dict[str, Any]:
    auto = {AUTO: AutoForecast(seed=seed)}
    if paths:
        return {model: TimeSeries(model, fill=True, seed=seed) for model in ("arima", "smoothing")} | auto
    if not features:
        return {"history": Empirical()} | (auto if dated else {})
    linear = {
        "point": PointForecast(default_pipeline(None, calendar), seed=seed),
        "residuals": Residuals(default_pipeline(None, calendar), seed=seed),
    }
    if controls:  # AutoForecast would need a search over a ladder for each held-out row
        basis = table_encoder(calendar, standardize=False, most_categories=None)
        return linear | {"coefficients": RandomCoefficients(basis, additive=True, seed=seed)}
    return {
        "history": Empirical(),
        **linear,
        "forest": Residuals(default_pipeline(RandomForestRegressor(min_samples_leaf=5), calendar), seed=seed),
        "neighbours": LocalWeights(preprocessing=table_encoder(calendar, distances=True), seed=seed),
        **auto,
    }


def _forecaster(candidate: Any) -> Any:
    return as_forecaster(candidate.forecaster if isinstance(candidate, Prescriber) else candidate)


def forecasts_paths(candidate: Any) -> bool:
    return bool(_forecaster(candidate).tags.is_path)


def reshaped(history: History, candidates: dict[Any, Any]) -> History:
    """The table as its readers need it, such as with a row for each forecast and not for each sample."""
    for one in candidates.values():
        history = _forecaster(one).reshaped(history)
    return history


def shared_by(candidate: Any) -> tuple[str, ...]:
    """Those of the shared settings that it has as attributes."""
    return SHARED if isinstance(candidate, Prescriber) else getattr(candidate, "shared_settings", ())


def with_inherited(settings: dict[str, Any], candidates: dict[Any, Any]) -> dict[str, Any]:
    """Each shared setting that `compare` was not given comes from the candidates that have it."""
    planners = [one for one in candidates.values() if isinstance(one, Prescriber)]
    settings = dict(settings)
    for name in (name for name in SHARED if settings[name] is None):
        holders = [one for one in candidates.values() if name in shared_by(one)]
        own = {repr(value): value for one in holders if (value := getattr(one, name)) is not None}
        if len(own) > 1:
            raise InputError(
                f"The candidates differ in {name}, but one must hold for all. Give it to compare."
            )
        settings[name] = next(iter(own.values()), None)
    risks = {one.risk for one in planners}
    if settings["risk"] is None and len(risks) == 1 and len(planners) == len(candidates):
        settings["risk"] = risks.pop()  # they are compared on what they all optimize
    return settings


def planner(candidate: Any, problem: Problem, settings: dict[str, Any], span: int | None = None) -> Any:
    """A `Prescriber`, or the user's own object. What runs along the rows comes with each fold instead.

    `span` is the horizon that a forecaster of paths would read from the problem.
    """
    settings = settings | {"known": None, "observed": None, "censored": None}
    if isinstance(candidate, Prescriber):
        own = candidate.problem
        wanted = (problem.maximize, problem.uncertain.names)
        if isinstance(own, Problem) and (own.maximize, own.uncertain.names) != wanted:
            raise InputError(
                "A Prescriber may have a problem of its own, but that must have the uncertain entries of "
                "compare's problem, in their order, and likewise minimize or maximize."
            )
    if span and not forecasts_paths(candidate):
        settings["horizon"] = span
    if shared := shared_by(candidate):
        return copy(candidate).set_params(**{name: settings[name] for name in shared if name != "known"})
    if hasattr(candidate, "decide"):
        return candidate
    if not as_forecaster(candidate).tags.pools:
        settings.pop("pooling", None)
    return Prescriber(problem, candidate, **settings)


def inherited_weights(candidates: dict[Any, Any]) -> str | None:
    """The column that weighted the rows in the last fits of the `Prescriber`s among them."""
    columns = {fitted_weights(one) for one in candidates.values()} - {None}
    if len(columns) > 1:
        raise InputError(
            "The candidates differ in sample_weight, but one must hold for all. Give it to compare."
        )
    return next(iter(columns), None)
