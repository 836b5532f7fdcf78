"""`Fan`: the rolling two-stage plan of a multistage model."""

from typing import Any, NoReturn

from leopt.core import InputError
from leopt.core.arguments import whole_number
from leopt.data.history import History
from leopt.forecast.base import Forecaster
from leopt.forecast.processes.base import Entries, ProcessModel
from leopt.forecast.processes.fitting import fitted_process
from leopt.forecast.processes.paths import Fanned

MAX_PATHS = 10_000


class Fan(Forecaster):
    """For a `Multistage`: plan on sampled paths, along each of which later decisions see their whole future.

    That is the usual way to squeeze many stages into two. Its objective is too hopeful, and only its first
    decision is of use, so `backtest` plans again in each period.

    Args:
        forecaster: The one whose process gives the paths. By default it is the learned autoregression.
        paths: The number of paths, up to 10,000.
        seed: Fixes the paths.

    Raises:
        InputError: If it is used with a two-stage problem, or with an endless horizon.
    """

    def __init__(self, forecaster: Any = None, paths: int = 50, seed: int = 0) -> None:
        self.forecaster = forecaster
        self.paths = paths  # type: ignore[assignment, method-assign]
        self.seed = seed

    def describe(self) -> str:
        return "Plans for sampled futures, as if later decisions could see which of them will come."

    def process_model(self, history: History, entries: Entries) -> ProcessModel:
        count = whole_number("paths", self.paths, 1, MAX_PATHS)
        seed = whole_number("seed", self.seed, 0)
        return Fanned(fitted_process(self.forecaster, history, entries.unrestricted()), count, seed)

    def fit(self, X: Any, Y: Any) -> NoReturn:
        self.distribution(X)

    def distribution(self, x: Any) -> NoReturn:
        raise InputError(
            "A Fan is for the Prescriber of a Multistage.",
            hint="For a two-stage problem over several periods, give the Prescriber horizon=.",
        )
