"""`from_cvxpy`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from leopt.core import Chance, InputError, Limit, Problem, Snapshot
from leopt.modeling.compiler import compile_problem
from leopt.modeling.cvxpy import leaves, snapshot
from leopt.modeling.cvxpy.limits import limit_rows, parts
from leopt.modeling.cvxpy.state import expressions, next_values
from leopt.modeling.cvxpy.translator import Translator
from leopt.modeling.cvxpy.walk import Walk
from leopt.modeling.dynamics import CompiledDynamics
from leopt.modeling.formulation import Formulation, listed_chance
from leopt.modeling.labels import labelled_blocks
from leopt.modeling.limits import listed_limits


def from_cvxpy(
    model: cp.Problem,
    first_stage: cp.Expression | Sequence[cp.Expression],
    uncertain: cp.Parameter | Sequence[cp.Parameter],
    labels: Mapping[str, Any] | None = None,
    chance: Chance | Sequence[Chance] | None = None,
    state: Mapping[Any, Any] | None = None,
    limits: Limit | Sequence[Limit] | None = None,
) -> Problem:
    """The two-stage program behind an ordinary deterministic model.

    Args:
        model: Its parameters outside `uncertain` are known data, whose present `.value` holds until
            `known=` sets another. With neither, solving is an error. Each value is checked when it arrives:
            it must be within the parameter's `nonneg`, `nonpos` or `bounds`, leave the model convex, and be
            infinite only on the loose side of an inequality or a bound. No two variables or parameters may
            share a name.
        first_stage: The variables decided before the uncertain data are seen, or slices of them such as
            `q[:, 0]`. All other entries are decided after. A slice keeps its variable's name and labels,
            without an axis of length one.
        uncertain: The uncertain parameters, whose `.value` is ignored. An unlabelled scenario lists their
            entries in this order, each matrix row by row.
        labels: By name, the labels of a variable's or parameter's entries: a list, array or pandas Index
            for a vector, one of those per axis for a matrix, a string for a scalar. A constraint's rows take
            the labels of the entries that they line up with.
        chance: Groups of constraints that need only hold with a probability, whether or not `model` lists
            them too.
        state: Maps a known parameter, or its name, to its value in the next period, for `Multistage` and
            `backtest`: an expression of the model's variables and parameters, a name or a constant.
        limits: Constraints on a mean or a risk measure over the scenarios, such as a fill rate.

    Returns:
        The problem, for `solve`, `Prescriber` and the rest. Later changes to `model` do not reach it, and
        `model` is not changed.

    Raises:
        ModelError: If the model is not convex, or holds something that leopt cannot read. The message shows
            the expression and a rewrite.
        InputError: If an argument does not fit the model, or a number in the model is missing.

    Examples:
        >>> import cvxpy as cp
        >>> order, demand = cp.Variable(nonneg=True, name="order"), cp.Parameter(name="demand")
        >>> model = cp.Problem(cp.Maximize(3 * cp.minimum(order, demand) - order))
        >>> problem = leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand])
        >>> leopt.solve(problem, leopt.Scenarios([2, 5, 6, 8])).decision
        Decision(order = 6)
    """
    if not isinstance(model, cp.Problem):
        raise InputError(f"The model must be a cvxpy.Problem, but it is a {type(model).__name__}.")
    reader = _Reader(model, first_stage, uncertain, labels, chance, state, listed_limits(limits))
    return reader.two_stages()


class _Reader:
    """The parts of a model, which are translated as a two-stage problem or as one period of several."""

    def __init__(
        self,
        model: cp.Problem,
        first_stage: Any,
        uncertain: Any,
        labels: Any,
        chance: Any,
        state: Any,
        limits: Sequence[Limit],
    ) -> None:
        self._objective = model.objective
        self._constraints = model.constraints
        self._groups = [(group, _constraints(group.constraints)) for group in listed_chance(chance)]
        self._may_fail = {id(constraint): constraint for _, own in self._groups for constraint in own}
        self._walk = Walk()
        more = [*self._may_fail.values(), *expressions(state), *(one for own in limits for one in parts(own))]
        self._roles = leaves.roles(model, first_stage, uncertain, more, self._walk)
        self._blocks = labelled_blocks(leaves.shapes(self._roles), labels)
        random = set(map(id, self._roles.uncertain))
        self._limits = [limit_rows(limit, random, self._walk) for limit in limits]
        self._state, self._next_values = next_values(state, self._roles, self._blocks)

    # Infinite and NaN constants flow on to the rows that hold them, where the error can name the place.
    @np.errstate(all="ignore")
    def two_stages(self) -> Problem:
        roles = self._roles
        translator = self._translated(())
        formulation = translator.formulation
        problem = compile_problem(formulation, leaves.values(roles.known))
        recorded = self._recorded(translator, roles)
        rules = None
        if self._next_values:
            rules = snapshot.record_values(formulation, roles, self._next_values, self._state, self._walk)
        dynamics = CompiledDynamics.of(problem, len(recorded.integer), self._state, rules, self._period)
        sliced = {name: kept.reshape(self._blocks[name].shape) for name, kept in roles.sliced.items()}
        return replace(problem, dynamics=dynamics, sliced=sliced).with_snapshot(recorded)

    @np.errstate(all="ignore")
    def _period(self, incoming: tuple[str, ...]) -> Problem:
        translator = self._translated(incoming)
        formulation = translator.formulation
        equations = [cp.Zero(value) for value in self._next_values]
        for block, value, equation in zip(self._state.blocks, self._next_values, equations, strict=True):
            translator.placed[id(equation)].append(formulation.add_outgoing(block, translator.form(value)))
        problem = compile_problem(formulation, {})
        state: list[Any] = [own for own in self._roles.known if own.name() in incoming]
        known = [own for own in self._roles.known if own.name() not in incoming]
        roles = self._roles._replace(first_stage=self._roles.first_stage + state, known=known)
        return problem.with_snapshot(self._recorded(translator, roles, equations))

    def _recorded(self, translator: Translator, roles: leaves.Roles, more: Sequence[Any] = ()) -> Snapshot:
        constraints = [*self._may_fail.values(), *self._constraints, *more]
        constraints += [own.constraint for own in self._limits]
        objective = self._objective.expr
        return snapshot.record(
            translator.formulation, roles, objective, constraints, translator.placed, self._walk
        )

    def _translated(self, incoming: tuple[str, ...]) -> Translator:
        roles = self._roles
        blocks = self._blocks
        uncertain = leaves.parameters(roles.uncertain, blocks)
        known = leaves.parameters([own for own in roles.known if own.name() not in incoming], blocks)
        state = leaves.parameters([own for own in roles.known if own.name() in incoming], blocks)
        formulation = Formulation(uncertain, known, names=list(blocks))
        translator = Translator(formulation, self._walk)
        translator.declare(roles, blocks, state)
        translator.in_chance = True
        for group, own in self._groups:
            start = len(formulation.rows)
            for constraint in own:
                translator.constrain(constraint)
            formulation.add_chance(group, start)
        translator.in_chance = False
        objective = translator.form(self._objective.expr)
        formulation.set_objective(objective, maximize=isinstance(self._objective, cp.Maximize))
        for constraint in self._constraints:
            if id(constraint) not in self._may_fail:
                translator.constrain(constraint)
        for rows in self._limits:
            rows.add_to(translator)
        return translator


def _constraints(given: Any) -> list[cp.Constraint]:
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for one in found:
        if not isinstance(one, cp.Constraint):
            raise InputError(
                f"Chance takes a CVXPY constraint or a list of them, not a {type(one).__name__}."
            )
    return found
