"""What a `Prescriber`'s settings and its multistage model mean for learning."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from leopt.core import Booleans, Hint, InputError, Layout, Option, Problem, listing
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.period import Period
from leopt.core.multistage.substitution import multiplying
from leopt.forecast.processes.base import Entries

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber

# Round figures, far beyond what SDDP trains in hours.
MAX_ENTRIES = 500
MAX_PERIODS = 2_000


def check_multistage(planner: Prescriber) -> None:
    reasons = {
        "controls": "a policy's decisions cannot move its outcomes.",
        "horizon": "its periods are the horizon, and the history has one period's outcome in a row.",
        "max_scenarios": "each period already has at most 100 outcomes.",
    }
    for name, reason in reasons.items():
        if getattr(planner, name) not in (None, {}):
            raise InputError(
                "The model is a Multistage.", hint=Hint("Leave out ", Option(name), f": {reason}")
            )


def entries_of(model: Multistage) -> Entries:
    """The uncertain entries, which all periods must share, with what any period says about them."""
    if model.cycle > MAX_PERIODS:
        raise InputError(
            f"The model has {model.cycle:,} periods, and a process is learned for {MAX_PERIODS:,}."
        )
    layout = _shared_layout(model)
    if not 0 < layout.size <= MAX_ENTRIES:
        raise InputError(
            f"A period has {layout.size:,} uncertain entries, but learning takes 1 to {MAX_ENTRIES}."
        )
    lower = np.full(layout.size, -np.inf)
    upper = np.full(layout.size, np.inf)
    is_discrete, is_whole = np.zeros((2, layout.size), bool)
    for period in dict.fromkeys(_shaped(model, t) for t in range(model.cycle)):
        if period.problem.support is not None:
            lower = np.maximum(lower, period.problem.support[0])
            upper = np.minimum(upper, period.problem.support[1])
        is_whole |= _must_be_whole(period.problem)
        is_discrete |= multiplying(period) | is_whole
    return Entries(layout, lower, upper, is_discrete, is_whole)


def _shared_layout(model: Multistage) -> Layout:
    first = model.problem(0).uncertain
    for t in range(1, model.cycle):
        own = _shaped(model, t).problem.uncertain
        if own.names != first.names:
            raise InputError(
                "To be learned from one history, every period needs the same uncertain parameters. Period 0 "
                f"has {listing(first.names) or 'none'}, but period {t} has {listing(own.names) or 'none'}.",
                hint=Hint(
                    "If the first outcome is known, keep it uncertain and give it as ", Option("outcome"), "."
                ),
            )
    return first


def _shaped(model: Multistage, t: int) -> Period:
    """Known data that come only with the decision get stand-ins, which show where the outcomes act."""
    try:
        return model.period(t)
    except InputError:
        problem = model.problem(t)
        ones = np.clip(np.ones(problem.parameters.size), *getattr(problem.template, "limits", (1, 1)))
        spans = problem.parameters.spans()
        absent = {
            own.name: ones[span].reshape(own.shape) for own, span in spans if own.name not in problem.known
        }
        return model.period(t, absent)


def _must_be_whole(problem: Problem) -> Booleans:
    """The entries that whole multiples of integer variables must add up to."""
    second = problem.second
    matrix = second.matrix
    is_whole = second.integer[matrix.column] & (matrix.values.base % 1 == 0)
    is_tight = (second.row_lower.base == second.row_upper.base) & second.row_upper.varies
    is_tight &= np.isin(np.arange(len(is_tight)), np.setdiff1d(matrix.row, matrix.row[~is_whole]))
    sides = second.row_lower
    return np.isin(
        np.arange(problem.uncertain.size), sides.entry[is_tight[sides.slot] & (sides.coefficient % 1 == 0)]
    )
