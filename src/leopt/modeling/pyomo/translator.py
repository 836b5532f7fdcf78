"""Walks a Pyomo model into a formulation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyomo.environ as pyo

from leopt.core import Chance, InputError, Problem, listing
from leopt.modeling.compiler import compile_problem
from leopt.modeling.formulation import ABSENT, SIDES, Columns, Formulation, Rows, Side, listed_chance
from leopt.modeling.labels import labelled_blocks
from leopt.modeling.pyomo import components, snapshot
from leopt.modeling.pyomo.components import Group, Limits, Relation
from leopt.modeling.pyomo.expressions import ONE, Expander, Key, add, negated, survey


def translate(
    model: Any, first_stage: Any, uncertain: Any, labels: Mapping[str, Any] | None, chance: Any
) -> Problem:
    objective = components.objective(model)
    constraints = _constraints(model, listed_chance(chance))
    decided = components.listed(model, first_stage, "first_stage", pyo.Var)
    random = components.listed(model, uncertain, "uncertain", pyo.Param)
    sides = (
        side for _, own in constraints for relation in own for _, *pair in relation.rows for side in pair
    )
    used, uses = survey(chain([objective.expr], sides))
    parents = {id(item.parent_component()) for item in used}
    if absent := [own.block.name for own in decided if id(own.items[0].parent_component()) not in parents]:
        raise InputError(f"first_stage lists {listing(absent)}, which the model does not use.")
    later = components.others(used, pyo.Var, decided)
    limits = _limits(decided + later, used, random)
    in_limits, more_uses = survey(
        layer for own in limits for one in own for side in SIDES for layer in one.layers(side)
    )
    known = components.others(used + in_limits, pyo.Param, random)
    decided, later, random, known = _relabelled([decided, later, random, known], labels)

    names = [own.block.name for own in decided + later]
    formulation = Formulation(components.parameters(random), components.parameters(known), names)
    columns = [
        formulation.add_variables(own.block, first_stage=i < len(decided))
        for i, own in enumerate(decided + later)
    ]
    symbols: dict[int, Key] = {}
    for kind, groups in enumerate((decided + later, random, known)):
        for number, item in enumerate(chain.from_iterable(own.items for own in groups), 1):
            symbols[id(item)] = (number * (kind == 0), number * (kind == 1), number * (kind == 2))
    expander = Expander(formulation, symbols, uses + more_uses)
    placed = []
    with np.errstate(all="ignore"):
        expander.place = objective
        cost = expander.form([expander.terms(objective.expr)], ())
        formulation.set_objective(cost, not objective.is_minimizing())
        for chance_group, relations in constraints:
            start = len(formulation.rows)
            for relation in relations:
                rows = []
                for expander.place, body, limit in relation.rows:
                    difference = add([expander.terms(body), negated(expander.terms(limit))])
                    rows.append(expander.without_products(difference))
                form = expander.form(rows, relation.block.shape)
                block = formulation.add_rows(
                    Rows(block=relation.block, owner=formulation.new_owner(), form=form, sense=relation.sense)
                )
                placed.append((relation, block))
            if chance_group:
                formulation.add_chance(chance_group, start)
        for own, group, pairs in zip(columns, decided + later, limits, strict=True):
            own.integer = np.array([item.is_integer() and not item.fixed for item in group.items])
            for side in SIDES:
                _bound(formulation, expander, own, side, group.items, [pair.layers(side) for pair in pairs])
        problem = compile_problem(formulation, components.values(known))
    recorded = snapshot.record(formulation, decided + later, random + known, limits, objective.expr, placed)
    return problem.with_snapshot(recorded)


def _constraints(model: Any, groups: Sequence[Chance]) -> list[tuple[Chance | None, list[Relation]]]:
    """The hard constraints, then those of each group."""
    listed = (components.listed(model, group.constraints, "Chance", pyo.Constraint) for group in groups)
    members = [[item for part in parts for item in part.items] for parts in listed]
    may_fail = {id(item) for own in members for item in own}
    active = model.component_data_objects(pyo.Constraint, active=True)
    hard = [item for item in active if id(item) not in may_fail]
    return list(zip([None, *groups], map(components.relations, [hard, *members]), strict=True))


def _limits(variables: Sequence[Group], used: Sequence[Any], random: Sequence[Group]) -> list[list[Limits]]:
    is_used = set(map(id, used))
    uncertain = {id(item) for own in random for item in own.items}
    return [
        [
            components.limits(item) if id(item) in is_used else components.harmless_limits(item, uncertain)
            for item in own.items
        ]
        for own in variables
    ]


def _relabelled(roles: list[list[Group]], labels: Mapping[str, Any] | None) -> list[list[Group]]:
    """Of a component that is split between two roles, `labels` names the entries that the user listed."""
    first = {own.block.name: own for role in (roles[1], roles[3], roles[0], roles[2]) for own in role}
    blocks = labelled_blocks({name: own.block.shape for name, own in first.items()}, labels)
    renamed = {id(first[name]): block for name, block in blocks.items() if block.labels}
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
        for expander.place, own in zip(variables, limits, strict=True):
            rows.append(expander.terms(own[layer]) if layer < len(own) else {ONE: ABSENT[side]})
        formulation.bound(columns, side, expander.form(rows, columns.block.shape))
