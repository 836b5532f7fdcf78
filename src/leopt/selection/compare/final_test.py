"""The final test: rows that have no part in the selection, and the winner's score on them."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from leopt.assess.statistics.selection import Evidence
from leopt.core import InputError, Integers, Problem
from leopt.data.columns import named_columns
from leopt.data.history import History
from leopt.prescribe.deciding import error_context
from leopt.prescribe.scoring import Realized
from leopt.prescribe.stand_ins import is_scored
from leopt.selection.compare.chance import COLUMNS, measured, rates
from leopt.selection.compare.scoring import Attempt, Judge
from leopt.selection.compare.splits import Fold, dependence, for_folds, hold_out
from leopt.selection.compare.study import FinalScore
from leopt.selection.compare.tables import Figures

FEW_REPEATS = 5  # fewer rows than this can match the history's by chance


class FinalTest(NamedTuple):
    """The decisions `units` of `data`, which may be another table than the selection's."""

    data: History
    units: Integers


def final_split(
    problem: Problem,
    data: History,
    test: Any,
    gap: int,
    groups: Any,
    spans_periods: bool,
    reshape: Callable[[History], History],
) -> tuple[Integers, FinalTest | None]:
    """The units for the selection, and the final test."""
    units = np.arange(len(data))
    if test is None:
        return units, None
    if isinstance(test, Real):
        units, held_out = hold_out(data, units, float(test), gap, "test")
    elif isinstance(test, History) or (isinstance(test, tuple | list) and len(test) == 2):
        data = _own_table(problem, data, test, groups, reshape)
        held_out = np.arange(len(data))
    else:
        raise InputError(f"test must be a share of the rows or a pair (X_test, Y_test), not {test!r:.80}.")
    scored = is_scored(data)[held_out]
    if not scored.any():
        raise InputError(f"No {data.unit} of the final test is observed, so none can be scored.")
    return units, FinalTest(data, held_out[scored | spans_periods])


def _own_table(
    problem: Problem, data: History, test: Any, groups: Any, reshape: Callable[[History], History]
) -> History:
    has_arrays = any(mask is not None and not named_columns(mask) for mask in (data.observed, data.censored))
    if not isinstance(test, History) and (data.varying or has_arrays):
        raise InputError(
            "With test=(X_test, Y_test), observed, censored and known data that differ by row must name "
            "columns, so that they reach its rows. Or join the tables, and give test as a share."
        )
    with error_context("The final test"):
        table = test if isinstance(test, History) else History.of(*test, **data.roles)
        table = reshape(table.knowing(data.standing_known, table.known))
        groups = groups if np.ndim(groups) == 0 else None
        table = for_folds(table, problem, groups, data.is_ordered, data.horizon)
    # Rows that are not unique even in the history, as with a few possible outcomes, match by chance.
    repeats = len(_digests(data).drop_duplicates("content", keep=False).merge(_digests(table)))
    if repeats >= min(len(table.X), FEW_REPEATS):
        raise InputError(
            f"{repeats:,} of the final test's rows are also in X and Y, which would flatter its score. "
            "Take them out of X and Y, or give test as a share."
        )
    return table


def _digests(data: History) -> pd.DataFrame:
    """Of each row's label or date, and of its features and outcome."""
    content = pd.concat([data.X.reset_index(drop=True), pd.DataFrame(data.values)], axis=1)
    return pd.DataFrame(
        {
            "label": hash_pandas_object(data.labels.repeat(data.width)).to_numpy(),
            "content": hash_pandas_object(content, index=False, categorize=False).to_numpy(),
        }
    )


def final_score(
    problem: Problem,
    judge: Judge,
    winner: Any,
    test: FinalTest,
    evidence: Evidence,
    confidence: float,
) -> FinalScore:
    played = judge.played(winner)
    units = judge.starts(test.units)
    return scored(problem, FinalTest(test.data, units), played, evidence, confidence)


def scored(
    problem: Problem,
    test: FinalTest,
    played: Realized | Attempt,
    evidence: Evidence,
    confidence: float,
) -> FinalScore:
    data, units = test
    costs = played.costs
    shared = dependence(data, [Fold(units, units)])
    figures = Figures(problem, evidence._replace(dependence=shared), units, confidence)
    values = pd.Series(problem.sign * costs + 0.0, data.labels[units].rename(data.unit), name="validated")
    found = measured(problem, played, shared, confidence)
    failures = pd.DataFrame.from_dict(rates(found), "index", columns=COLUMNS)
    return FinalScore(
        *figures.validated(costs),
        float(np.mean(~played.feasible)),
        values,
        failures.rename_axis("constraint"),
        found.limits,
    )
