"""Walks a Pyomo model into a formulation."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyomo.environ as pyo

from leopt.core import Block, Chance, InputError, Problem, listing
from leopt.modeling.compiler import compile_problem
from leopt.modeling.formulation import ABSENT, SIDES, Columns, Formulation, Rows, Side, listed_chance
from leopt.modeling.labels import labelled_blocks
from leopt.modeling.pyomo import components, snapshot
from leopt.modeling.pyomo.components import ComponentBlock, ConstraintBlock, Limits
from leopt.modeling.pyomo.expressions import ONE, Expander, Key, add, negated, survey


def translate(
    model: Any, first_stage: Any, uncertain: Any, labels: Mapping[str, Any] | None, chance: Any
) -> Problem:
    objective = components.objective(model)
    constraints = _constraints(model, listed_chance(chance))
    first = components.listed(model, first_stage, "first_stage", pyo.Var)
    random = components.listed(model, uncertain, "uncertain", pyo.Param)
    sides = (
        side for _, own in constraints for relation in own for _, *pair in relation.rows for side in pair
    )
    used, uses = survey(chain([objective.expr], sides))
    parents = {id(item.parent_component()) for item in used}
    if absent := [own.block.name for own in first if id(own.items[0].parent_component()) not in parents]:
        raise InputError(f"first_stage lists {listing(absent)}, which the model does not use.")
    later = components.others(used, pyo.Var, first)
    limits = _limits(first + later, used, random)
    in_limits, more_uses = survey(
        layer for own in limits for one in own for side in SIDES for layer in one.layers(side)
    )
    known = components.others(used + in_limits, pyo.Param, random)
    first, later, random, known = _relabelled([first, later, random, known], labels)

    names = [own.block.name for own in first + later]
    formulation = Formulation(components.parameters(random), components.parameters(known), names)
    columns = [
        formulation.add_variables(own.block, first_stage=i < len(first))
        for i, own in enumerate(first + later)
    ]
    expander = Expander(formulation, _symbols(first + later, random, known), uses + more_uses)
    placed = []
    with np.errstate(all="ignore"):
        expander.place = objective
        cost = expander.form([expander.terms(objective.expr)], ())
        formulation.set_objective(cost, maximize=not objective.is_minimizing())
        for chance_group, relations in constraints:
            start = len(formulation.rows)
            placed += [(relation, _add_rows(formulation, expander, relation)) for relation in relations]
            if chance_group:
                formulation.add_chance(chance_group, start)
        for own, group, pairs in zip(columns, first + later, limits, strict=True):
            own.integer = np.array([item.is_integer() and not item.fixed for item in group.items])
            for side in SIDES:
                _bound(formulation, expander, own, side, group.items, [pair.layers(side) for pair in pairs])
        problem = compile_problem(formulation, components.values(known))
    recorded = snapshot.record(formulation, first + later, random + known, limits, objective.expr, placed)
    return problem.with_snapshot(recorded)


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
