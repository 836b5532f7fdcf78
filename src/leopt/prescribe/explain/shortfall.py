"""The chance that a decision falls short, read from the second stage's slopes.

No model says which of its variables is a shortage, and stock on hand, packs and lead times part the order
from the demand. But an entry has fallen short in a scenario if a little more of it would have paid for
itself there. It has also if a little more is worth as much as in an utter shortage, and more than in a vast
surplus. The second stage's slope alone says nothing, since the compiler may move a cost between the stages.
"""

import numpy as np

from leopt.core import Floats, Integers, Problem, sums
from leopt.core.arrays import connected
from leopt.prescribe.explain.case import Program, is_binary
from leopt.solvers.evaluate import completed, recourse_of
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.recourse import OPTIMAL, Components, Recourse

# In scaled units, where quantities are near 1.
_NUDGE = 1e-5  # well above the solvers' tolerances, so that a demand that is just met counts as met
_FAR = 1024.0  # beyond any scenario
_FLAT = 1e-7  # of the steepest cost


def why_no_shortfall(problem: Problem) -> str | None:
    """The reason, if the second stage's slopes say nothing of it."""
    if problem.chance or problem.limits:
        return "the model has a chance constraint or a Limit, which costs do not show"
    return "the second stage has whole numbers" if problem.second.integer.any() else None


def shortfall(program: Program) -> Floats:
    """For each entry of the first stage. NaN for a yes or no, and where no uncertain amount meets it."""
    problem, scenarios, decision = program
    size = len(decision)
    chances = np.full(size, np.nan)
    if why_no_shortfall(problem):
        return chances
    parts = Components.find(problem)
    amount = _amounts(problem, parts)[parts.link_component]
    has_meaning = (
        np.isin(np.arange(size), parts.link_variable[amount >= 0]) & ~is_binary(problem.first)[:size]
    )
    if not has_meaning.any():
        return chances
    instance = Instance.prepare(problem, scenarios.values, scenarios.weights, scenarios)
    recourse = recourse_of(instance, Settings())
    x = completed(instance, decision[None])[0]
    step = np.zeros(len(x))
    step[:size] = has_meaning * (1 + np.abs(x[:size]))
    # A pair is an entry with one amount that it meets, such as a shift with the calls of one hour.
    (amounts, entries), pair = np.unique([amount, parts.link_variable], axis=1, return_inverse=True)
    near, scarce, ample = (
        sums(pair.ravel(), _slopes(recourse, x + distance * step), len(entries))
        for distance in (_NUDGE, -_FAR, _FAR)
    )
    flat = _FLAT * instance.steepest_cost
    lowest = np.fmin(np.fmin.reduce(near, axis=0), scarce)
    is_lacking = (amounts >= 0) & (near <= lowest + flat) & (near < ample - flat)
    pays = instance.problem.first.cost.at(instance.outcomes) + sums(entries, near, len(x)) < -flat
    is_short = pays | (sums(entries, 1.0 * is_lacking, len(x)) > 0)
    chances[has_meaning] = (instance.weights @ is_short)[:size][has_meaning]
    return chances.clip(0, 1)


def _amounts(problem: Problem, parts: Components) -> Integers:
    """A number that the components with the same uncertain amounts share, or -1. A price is no amount."""
    second = problem.second
    places = [
        (second.row_lower, parts.of_row),
        (second.row_upper, parts.of_row),
        (second.lower, parts.of_column),
        (second.upper, parts.of_column),
        *((matrix.values, parts.of_row[matrix.row]) for matrix in (problem.technology, second.matrix)),
    ]
    component = np.concatenate([of_slot[values.slot] for values, of_slot in places])
    entry = np.concatenate([values.entry for values, _ in places])
    label = connected(parts.count + problem.uncertain.size, component, parts.count + entry)
    return np.where(np.isin(np.arange(parts.count), component), label[: parts.count], -1)


def _slopes(recourse: Recourse, x: Floats) -> Floats:
    """Of each scenario and link. NaN where the component cannot take that much."""
    component = recourse.components.link_component
    return np.vstack(
        [
            np.where(answers.status[:, component] == OPTIMAL, answers.slope, np.nan)
            for _, answers in recourse.sweep(x[None], Settings())
        ]
    )
