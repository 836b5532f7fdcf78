"""Walks a Pyomo model into a formulation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyomo.environ as pyo

from leopt.core import Block, Chance, InputError, ModelError, Problem, Snapshot, listing
from leopt.core.problem import next_value_name
from leopt.modeling.compiler import compile_problem
from leopt.modeling.dynamics import CompiledDynamics
from leopt.modeling.formulation import ABSENT, SIDES, Columns, Formulation, Rows, Side, listed_chance
from leopt.modeling.labels import labelled_blocks
from leopt.modeling.limits import listed_limits
from leopt.modeling.pyomo import components, snapshot
from leopt.modeling.pyomo.components import ComponentBlock, ConstraintBlock, Limits
from leopt.modeling.pyomo.expressions import ONE, Expander, Key, add, negated, survey
from leopt.modeling.pyomo.limits import limit_rows
from leopt.modeling.pyomo.state import NextValue, next_values, state_layout


class Reader:
    """The parts of a model, which are translated as a two-stage problem or as one period of several.

    The second may come later, so it notes now whatever the user can change in place.
    """

    def __init__(
        self,
        model: Any,
        first_stage: Any,
        uncertain: Any,
        labels: Any,
        chance: Any,
        state: Any,
        limits: Any = None,
    ) -> None:
        self._objective = components.objective(model)
        self._cost = self._objective.expr
        self._maximize = not self._objective.is_minimizing()
        self._constraints = _constraints(model, listed_chance(chance))
        first = components.listed(model, first_stage, "first_stage", pyo.Var)
        random = components.listed(model, uncertain, "uncertain", pyo.Param)
        self._next_values = next_values(model, state)
        self._rules = [one for own in self._next_values for one in own.expressions]
        uncertain_ids = {id(item) for own in random for item in own.items}
        self._limit_rows = [limit_rows(limit, uncertain_ids) for limit in listed_limits(limits)]
        levels = (level for own in self._limit_rows for level in own.levels)
        relations = [relation for _, own in self._constraints for relation in own]
        relations += [own.relation for own in self._limit_rows]
        sides = (side for relation in relations for _, *pair in relation.rows for side in pair)
        used, uses = survey(chain([self._cost], sides, self._rules, levels))
        parents = {id(item.parent_component()) for item in used}
        if absent := [own.block.name for own in first if id(own.items[0].parent_component()) not in parents]:
            raise InputError(f"first_stage lists {listing(absent)}, which the model does not use.")
        later = components.others(used, pyo.Var, first)
        self._limits = _limits(first + later, used, random)
        in_limits, more_uses = survey(
            layer for own in self._limits for one in own for side in SIDES for layer in one.layers(side)
        )
        known = components.others(used + in_limits, pyo.Param, random)
        first, later, self._uncertain, self._known = _relabelled([first, later, random, known], labels)
        self._variables = first + later
        self._decided = len(first)
        self._state = state_layout(self._next_values, self._variables, self._uncertain, self._known)
        self._uses = uses + more_uses
        fixed = (item for item in used + in_limits if getattr(item, "fixed", False))
        self._fixed = {id(item): components.fixed_value(item) for item in fixed}
        self._integer = [
            np.array([item.is_integer() and not item.fixed for item in own.items]) for own in self._variables
        ]
        named = model.component_data_objects(pyo.Expression)
        self._named = [(one, one.expr) for one in named if id(one) in self._uses]

    def two_stages(self) -> Problem:
        formulation, leaves, recorded = self._translated((), ())
        with np.errstate(all="ignore"):
            problem = compile_problem(formulation, components.values(self._known))
        rules = snapshot.record_values(formulation, leaves, self._rules, self._state) if self._rules else None
        dynamics = CompiledDynamics.of(problem, len(recorded.integer), self._state, rules, self._period)
        return replace(problem, dynamics=dynamics).with_snapshot(recorded)

    @np.errstate(all="ignore")
    def _period(self, incoming: tuple[str, ...]) -> Problem:
        if changed := [one.name for one, expression in self._named if one.expr is not expression]:
            raise ModelError(
                f"The Expression {listing(changed)} was changed after from_pyomo read this period.",
                hint="Build each period on a model of its own, as with model.clone().",
            )
        formulation, _, recorded = self._translated(incoming, self._next_values)
        return compile_problem(formulation, {}).with_snapshot(recorded)

    @np.errstate(all="ignore")
    def _translated(
        self, incoming: tuple[str, ...], outgoing: Sequence[NextValue]
    ) -> tuple[Formulation, snapshot.Leaves, Snapshot]:
        known = [own for own in self._known if own.block.name not in incoming]
        state = [own for own in self._known if own.block.name in incoming]
        first = self._variables[: self._decided]
        later = self._variables[self._decided :]
        names = [own.block.name for own in self._variables]
        formulation = Formulation(components.parameters(self._uncertain), components.parameters(known), names)
        columns = [formulation.add_variables(own.block, first_stage=True) for own in first]
        formulation.add_incoming(components.parameters(state))
        columns += [formulation.add_variables(own.block) for own in later]
        symbols = _symbols(first + state + later, self._uncertain, known)
        expander = Expander(formulation, symbols, self._fixed, self._uses.copy())
        placed = self._add_parts(formulation, expander, columns)
        placed += [_add_next_value(formulation, expander, own) for own in outgoing]

        leaves = snapshot.Leaves([*first, *state, *later, *self._uncertain, *known], self._fixed)
        limits = self._limits.copy()
        integer = self._integer.copy()
        limits[len(first) : len(first)] = [_declared_range(own) for own in formulation.incoming]
        integer[len(first) : len(first)] = [own.integer for own in formulation.incoming]
        return formulation, leaves, snapshot.record(formulation, leaves, limits, integer, self._cost, placed)

    def _add_parts(
        self, formulation: Formulation, expander: Expander, columns: Sequence[Columns]
    ) -> list[tuple[ConstraintBlock, Block]]:
        """The objective, the constraints and the bounds. Each constraint returns with its block of rows."""
        expander.place = self._objective
        cost = expander.form([expander.terms(self._cost)], ())
        formulation.set_objective(cost, maximize=self._maximize)
        placed = []
        for chance_group, relations in self._constraints:
            start = len(formulation.rows)
            placed += [(relation, _add_rows(formulation, expander, relation)) for relation in relations]
            if chance_group:
                formulation.add_chance(chance_group, start)
        for limit, relation, levels in self._limit_rows:
            block = _add_rows(formulation, expander, relation)
            formulation.add_limit(limit, block, expander.form(list(map(expander.terms, levels)), block.shape))
            placed.append((relation, block))
        for own, group, pairs, integer in zip(
            columns, self._variables, self._limits, self._integer, strict=True
        ):
            own.integer = integer
            for side in SIDES:
                _bound(formulation, expander, own, side, group.items, [pair.layers(side) for pair in pairs])
        return placed


def _declared_range(state: Columns) -> list[Limits]:
    return list(map(Limits, state.bounds["lower"].tolist(), state.bounds["upper"].tolist()))


def _add_next_value(
    formulation: Formulation, expander: Expander, value: NextValue
) -> tuple[ConstraintBlock, Block]:
    expander.place = Block(next_value_name(value.block.name))
    rows = [expander.without_products(expander.terms(one)) for one in value.expressions]
    block = formulation.add_outgoing(value.block, expander.form(rows, value.block.shape))
    return ConstraintBlock(block, "==", [(None, one, 0.0) for one in value.expressions]), block


def _symbols(
    variables: Sequence[ComponentBlock], uncertain: Sequence[ComponentBlock], known: Sequence[ComponentBlock]
) -> dict[int, Key]:
    """The key of each entry, by its `id`."""

    def numbered(parts: Sequence[ComponentBlock]) -> Iterable[tuple[int, Any]]:
        return enumerate(chain.from_iterable(own.items for own in parts), 1)

    symbols: dict[int, Key] = {id(item): (number, 0, 0) for number, item in numbered(variables)}
    symbols |= {id(item): (0, number, 0) for number, item in numbered(uncertain)}
    symbols |= {id(item): (0, 0, number) for number, item in numbered(known)}
    return symbols


def _add_rows(formulation: Formulation, expander: Expander, relation: ConstraintBlock) -> Block:
    rows = []
    for constraint, body, limit in relation.rows:
        expander.place = constraint
        difference = add([expander.terms(body), negated(expander.terms(limit))])
        rows.append(expander.without_products(difference))
    form = expander.form(rows, relation.block.shape)
    return formulation.add_rows(Rows(relation.block, formulation.new_owner(), form, relation.sense))


def _constraints(model: Any, groups: Sequence[Chance]) -> list[tuple[Chance | None, list[ConstraintBlock]]]:
    """The hard constraints, then those of each group."""
    listed = (components.listed(model, group.constraints, "Chance", pyo.Constraint) for group in groups)
    members = [[item for part in parts for item in part.items] for parts in listed]
    may_fail = {id(item) for own in members for item in own}
    active = model.component_data_objects(pyo.Constraint, active=True)
    hard = [item for item in active if id(item) not in may_fail]
    return list(zip([None, *groups], map(components.relations, [hard, *members]), strict=True))


def _limits(
    variables: Sequence[ComponentBlock], used: Sequence[Any], random: Sequence[ComponentBlock]
) -> list[list[Limits]]:
    is_used = set(map(id, used))
    uncertain = {id(item) for own in random for item in own.items}
    return [
        [
            components.limits(item) if id(item) in is_used else components.harmless_limits(item, uncertain)
            for item in own.items
        ]
        for own in variables
    ]


def _relabelled(
    roles: list[list[ComponentBlock]], labels: Mapping[str, Any] | None
) -> list[list[ComponentBlock]]:
    """Of a component that is split between two roles, `labels` names the entries that the user listed."""
    first, later, uncertain, known = roles
    by_name = {own.block.name: own for role in (later, known, first, uncertain) for own in role}
    blocks = labelled_blocks({name: own.block.shape for name, own in by_name.items()}, labels)
    renamed = {id(by_name[name]): block for name, block in blocks.items() if block.labels}
    return [[own._replace(block=renamed.get(id(own), own.block)) for own in role] for role in roles]


def _bound(
    formulation: Formulation,
    expander: Expander,
    columns: Columns,
    side: Side,
    variables: Sequence[Any],
    limits: Sequence[Sequence[Any]],
) -> None:
    """Each variable's first limit, then each one's second, and so on."""
    for layer in range(max(map(len, limits))):
        rows = []
        for variable, own in zip(variables, limits, strict=True):
            expander.place = variable
            rows.append(expander.terms(own[layer]) if layer < len(own) else {ONE: ABSENT[side]})
        formulation.bound(columns, side, expander.form(rows, columns.block.shape))
