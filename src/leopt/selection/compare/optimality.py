"""How near a decision made on a sample is to the best for the distribution that was sampled."""

import math
from copy import copy

import pandas as pd

from leopt.assess.certify.certify import certify
from leopt.core import LeoptError, Reporter, Stopped
from leopt.data.history import History
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.controls.adapter import Controlled
from leopt.prescribe.prescriber import Prescriber
from leopt.selection.compare.cross_validation import Validation
from leopt.selection.compare.scoring import fitted

POPULATION = 2**15  # low-discrepancy points that stand in for a normal distribution
TOLERANCE = 0.01  # as in Deng, Liu and Sen


def statistical_optimality(
    found: Validation, data: History, confidence: float, seed: int, progress: Reporter
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each candidate that samples, about its first decision of the last fold, and notes."""
    rows = {}
    notes = []
    train, held_out = found.folds[-1]
    part = data.take(held_out[:1])
    for name, attempt in found.attempts.items():
        own = found.candidates[name]
        samples = as_forecaster(own.forecaster).tags.samples if isinstance(own, Prescriber) else None
        if samples is None:
            continue
        larger = copy(own).set_params(
            forecaster=as_forecaster(own.forecaster).with_samples(max(POPULATION, 4 * samples))
        )
        try:
            planner = fitted(larger, data, train)
            assert isinstance(planner.adapter_, Controlled)
            if planner.adapter_.uses_ladder:  # a certificate would hold for one rung alone
                continue
            problem, normal = planner.program(part)
            decision = attempt.decisions[-len(held_out)]
            result = certify(
                problem,
                normal,
                TOLERANCE,
                confidence,
                decision=decision,
                risk=own.risk,
                sampling="sobol",
                seed=seed,
                n_jobs=own.n_jobs,
                progress=progress,
            )
        except LeoptError as error:
            notes.append(f"{name!r} has no certificate. {error}")
            continue
        if result.status == "interrupted":
            raise Stopped
        if result.absolute_gap == math.inf:
            notes.append(f"{name!r} has no certificate. {' '.join(result.notes)}")
        rows[name] = {"tolerance": result.gap, "probability": confidence}
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), object, tupleize_cols=False)), notes
