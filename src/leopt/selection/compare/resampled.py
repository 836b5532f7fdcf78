"""Decision-based model selection (den Boer and Sierag): score decisions under a refit of a general model.

Deng, Liu and Sen describe it as permuting the outcomes, which would erase the effect of the features. Here
the residuals are drawn with replacement, in runs if the rows are dated. One resample selects, as the method
has it, because the general model would win on average over many.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from leopt.assess.statistics.resampling import block_length, resample
from leopt.core import Floats, Integers, Progress, Reporter
from leopt.forecast.point_forecast import PointForecast
from leopt.prescribe.deciding import error_context
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.stand_ins import is_scored
from leopt.prescribe.tabular import Tabular
from leopt.selection.compare.cross_validation import Contest
from leopt.selection.compare.scoring import fitted, stratified

# The rows that are decided, and the scenarios for all of them together. Both are round figures, which trade
# the noise in each resample's score against its time.
MAX_ROWS = 200
DRAWS = 4000


def resampled_costs(
    contest: Contest,
    names: list[Any],
    general: Prescriber,
    units: Integers,
    objective: Callable[[Floats], float],
    resamples: int,
    progress: Reporter,
) -> Floats:
    """Shape `(resamples, names)`: the cost of decisions that were learned from all of `units`.

    Each resample keeps the features, and adds residuals drawn with replacement to the general forecast.
    """
    data = contest.data
    rng = np.random.default_rng(contest.seed)
    scored = units[is_scored(data)[units]]
    part = data.take(scored[np.unique(np.linspace(0, len(scored) - 1, MAX_ROWS).astype(int))])
    judge = contest.judge_of(data.take(units), part)
    decisions = []
    for name in names:
        with error_context(f"The candidate {name!r}"):
            decisions.append(judge.decide(fitted(contest.candidates[name], data, units))[0])
    with error_context("The general model of selection='resampling'"):
        adapter = fitted(general, data, scored).adapter_
    assert isinstance(adapter, Tabular)
    history = adapter.history
    errors = adapter.errors
    # The mean of each row's scenarios, without building a scenario for every pair of rows.
    point = adapter.refitted(
        PointForecast(general.forecaster.regressor, seed=general.forecaster.seed), history
    )
    centre = np.vstack([one.values for one in point.history_forecasts()]) + errors.mean(axis=0)
    length = block_length(errors) if data.is_ordered else 1
    costs = np.empty((resamples, len(decisions)))
    count = len(judge.outcomes)
    for turn in range(resamples):
        progress(Progress("Resampling", turn, resamples))
        drawn = np.resize(errors[resample(len(errors), rng, length)], centre.shape)
        refitted = adapter.refitted(clone(general.forecaster), history.with_outcomes(centre + drawn))
        programs = refitted.plan(adapter.read(part)).programs
        uniform = stratified(count, DRAWS // count, rng)
        shared = None if judge.controls else judge.forecast(programs, uniform)[1]
        for position, own in enumerate(decisions):
            outcomes = judge.forecast(programs, uniform, own)[1] if shared is None else shared
            costs[turn, position] = objective(judge.costs(own, outcomes)[0])
    return costs
