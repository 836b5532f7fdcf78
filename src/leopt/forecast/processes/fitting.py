"""The process that a forecaster stands for."""

from typing import Any

from leopt.core import Hint, InputError, Option
from leopt.data.history import History
from leopt.forecast.fitted import as_forecaster, or_default
from leopt.forecast.processes.base import Entries, ProcessModel
from leopt.forecast.processes.forecasts import Forecasts


def fitted_process(given: Any, history: History, entries: Entries) -> ProcessModel:
    """Its own `process_model` or else, if its forecasts ignore the latest outcomes, independent periods."""
    forecaster = as_forecaster(given)
    own = forecaster.process_model(history, entries) if hasattr(forecaster, "process_model") else None
    if own is not None:
        return own
    if forecaster.tags.follows_outcomes or forecaster.tags.is_path:
        raise InputError(
            f"{type(given).__name__} cannot be used with a Multistage: a policy needs to know how each "
            "outcome moves the next, and it only gives forecasts.",
            hint=Hint("Leave out ", Option("forecaster"), ": the default learns an autoregression."),
        )
    return Forecasts(history, entries, or_default(given))
