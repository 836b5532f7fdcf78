"""Decision-based model selection (den Boer and Sierag): score decisions under a refit of a general model."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import clone

from leopt.assess.statistics.resampling import block_length, resample
from leopt.core import Floats, Integers, Progress, Reporter
from leopt.forecast.point_forecast import PointForecast
from leopt.prescribe.deciding import blamed
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.tabular import Tabular
from leopt.selection.compare.dataset import Dataset
from leopt.selection.compare.scoring import Judge, fitted, stratified

# The rows that are decided, and the scenarios for all of them together.
MAX_ROWS = 200
DRAWS = 4000


def resampled_costs(
    candidates: dict[Any, Any],
    general: Prescriber,
    data: Dataset,
    units: Integers,
    judge_of: Callable[..., Judge],
    objective: Callable[[Floats], float],
    resamples: int,
    rng: np.random.Generator,
    progress: Reporter,
) -> Floats:
    """Shape `(resamples, candidates)`: the cost of decisions that were learned from all of `units`.

    Each resample keeps the features, and adds residuals drawn with replacement to the general forecast.
    """
    whole = units[data.whole[units]]
    part = data.take(whole[np.unique(np.linspace(0, len(whole) - 1, MAX_ROWS).astype(int))])
    judge = judge_of(data.take(units), part)
    decisions = []
    for name, candidate in candidates.items():
        with blamed(f"The candidate {name!r}"):
            decisions.append(judge.decide(fitted(candidate, data, units))[0])
    with blamed("The general model of selection='resampling'"):
        link = fitted(general, data, whole).link_
    assert isinstance(link, Tabular)
    history = link.history
    errors = link.errors
    # The mean of each row's scenarios, without building a scenario for every pair of rows.
    point = link.refitted(PointForecast(general.forecaster.regressor, seed=general.forecaster.seed))
    centre = np.vstack([one.values for one in point.history_forecasts()]) + errors.mean(axis=0)
    length = block_length(errors) if data.is_ordered else 1
    costs = np.empty((resamples, len(decisions)))
    count = len(judge.outcomes)
    for turn in range(resamples):
        progress(Progress("Resampling", turn, resamples))
        other = copy(link)
        other.history = history._replace(
            outcomes=centre + np.resize(errors[resample(len(errors), rng, length)], centre.shape)
        )
        programs = other.refitted(clone(general.forecaster)).plan(link.rows(part.X), part.known)[0]
        uniform = stratified(count, DRAWS // count, rng)
        shared = None if judge.controls else judge.forecast(programs, uniform)[1]
        for position, own in enumerate(decisions):
            outcomes = judge.forecast(programs, uniform, own)[1] if shared is None else shared
            costs[turn, position] = objective(judge.costs(own, outcomes)[0])
    return costs
