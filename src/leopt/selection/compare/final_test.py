"""The final test: rows that have no part in the selection, and the winner's score on them."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics.selection import Evidence
from leopt.core import InputError, Integers, Problem
from leopt.data.columns import named_columns
from leopt.prescribe.deciding import blamed
from leopt.selection.compare.chance import COLUMNS, rates
from leopt.selection.compare.dataset import Dataset
from leopt.selection.compare.scoring import Judge
from leopt.selection.compare.splits import Fold, dependence, hold_out
from leopt.selection.compare.study import FinalScore
from leopt.selection.compare.tables import Figures

FEW_REPEATS = 5  # fewer rows than this can match the history's by chance


def final_split(
    problem: Problem, data: Dataset, test: Any, gap: int, roles: dict[str, Any]
) -> tuple[Integers, Dataset | None, Integers]:
    """The units for the selection, and the table and units of the final test."""
    units = np.arange(len(data))
    if test is None:
        return units, None, units[:0]
    if isinstance(test, Real):
        units, held_out = hold_out(data, units, float(test), gap, "test")
    elif isinstance(test, tuple | list) and len(test) == 2:
        is_masked = roles["observed"] is not None and not named_columns(roles["observed"])
        if is_masked or len(data.standing_known) < len(roles["known"] or ()):
            raise InputError(
                "With test=(X_test, Y_test), observed and known data that differ by row must name columns, "
                "so that they reach its rows. Or join the tables, and give test as a share."
            )
        own: Any = roles | {"groups": roles["groups"] if np.ndim(roles["groups"]) == 0 else None}
        with blamed("The final test"):
            history = data
            data = Dataset(problem, *test, **own)
        if (repeats := history.repeats(data)) >= min(len(data.table), FEW_REPEATS):
            raise InputError(
                f"{repeats:,} of the final test's rows are also in X and Y, which would flatter its score. "
                "Take them out of X and Y, or give test as a share."
            )
        held_out = np.arange(len(data))
    else:
        raise InputError(f"test must be a share of the rows or a pair (X_test, Y_test), not {test!r:.80}.")
    if not data.whole[held_out].any():
        raise InputError(f"No {data.noun} of the final test is observed in full, so none can be scored.")
    return units, data, held_out[data.whole[held_out]]


def final_score(
    problem: Problem,
    judge: Judge,
    winner: Any,
    data: Dataset,
    units: Integers,
    evidence: Evidence,
    confidence: float,
) -> FinalScore:
    costs, feasible, violated = judge.validated(judge.decide(winner)[0])
    units = judge.starts(units)
    figures = Figures(
        problem, evidence._replace(dependence=dependence(data, [Fold(units, units)])), units, confidence
    )
    values = pd.Series(problem.sign * costs + 0.0, data.index[units].rename(data.noun), name="validated")
    failures = pd.DataFrame.from_dict(rates(problem.chance, violated, confidence), "index", columns=COLUMNS)
    return FinalScore(
        *figures.validated(costs), float(np.mean(~feasible)), values, failures.rename_axis("constraint")
    )
