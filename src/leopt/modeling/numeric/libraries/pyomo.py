"""Pyomo's `ConcreteModel`, at the present values of its parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from leopt.core import Floats, ModelError
from leopt.core.decision import label_parts
from leopt.modeling.numeric.model import Key, Name, NumericModel, numbers
from leopt.modeling.pyomo import components


def _key(item: Any) -> Key:
    index = item.index()
    return () if index is None else label_parts(index)


def _names(items: Iterable[Any]) -> list[Name]:
    families: dict[int, str] = {}  # Pyomo works out a name anew each time
    names: list[Name] = []
    for item in items:
        parent = item.parent_component()
        if id(parent) not in families:
            families[id(parent)] = parent.name
        names.append((families[id(parent)], _key(item)))
    return names


def _expanded(item: Any, expression: Any) -> Any:
    terms = generate_standard_repn(expression, quadratic=True)
    if terms.nonlinear_expr is not None:
        raise ModelError(
            f"`{item.name}` is neither linear nor quadratic.",
            hint="Write it with linear constraints, or use from_pyomo, which also reads abs.",
        )
    return terms


def _limits(variable: Any, is_used: bool) -> tuple[Any, Any]:
    limits = components.limits(variable) if is_used else components.harmless_limits(variable, ())
    lower, upper = (None if limit is None else pyo.value(limit) for limit in limits)
    return lower, upper


def read(model: Any) -> NumericModel:
    objective = components.objective(model)
    rows = list(model.component_data_objects(pyo.Constraint, active=True))
    ranges = [row.to_bounded_expression(evaluate_bounds=True) for row in rows]
    sums = [_expanded(objective, objective.expr)]
    sums += [_expanded(row, body) for row, (_, body, _) in zip(rows, ranges, strict=True)]
    linear = [x for own in sums for x in own.linear_vars]
    used = {id(x): x for x in (*linear, *(x for own in sums for pair in own.quadratic_vars for x in pair))}
    variables = list(({id(x): x for x in model.component_data_objects(pyo.Var)} | used).values())
    number = {id(x): position for position, x in enumerate(variables, 1)}
    limits = [_limits(x, id(x) in used) for x in variables]
    constants = np.array([own.constant for own in sums], np.float64)
    return NumericModel(
        variables=_names(variables),
        lower=numbers([lower for lower, _ in limits], -np.inf),
        upper=numbers([upper for _, upper in limits], np.inf),
        integer=np.array([x.is_integer() and not (x.fixed and (x.value or 0) % 1) for x in variables], bool),
        rows=_names(rows),
        is_unnamed=np.array([isinstance(row.parent_component(), pyo.ConstraintList) for row in rows], bool),
        row_lower=numbers([lower for lower, _, _ in ranges], -np.inf) - constants[1:],
        row_upper=numbers([upper for _, _, upper in ranges], np.inf) - constants[1:],
        slot=np.append(0, np.arange(len(sums)).repeat([len(own.linear_vars) for own in sums])),
        variable=np.array([0, *(number[id(x)] for x in linear)]),
        coefficient=np.array([constants[0], *(c for own in sums for c in own.linear_coefs)], np.float64),
        maximize=not objective.is_minimizing(),
        products=[
            (slot, number[id(x)], number[id(y)], float(coefficient))
            for slot, own in enumerate(sums)
            for (x, y), coefficient in zip(own.quadratic_vars, own.quadratic_coefs, strict=True)
        ],
        overhead=500,
    )


def _settable(model: Any) -> list[Any]:
    parameters = (own for own in model.component_objects(pyo.Param) if own.mutable)
    data = (item for own in parameters for item in components.entries(own))
    return [*model.component_data_objects(pyo.Var), *data]


def entries(model: Any) -> list[Name]:
    return _names(_settable(model))


def write(model: Any, values: Floats) -> None:
    for item, value in zip(_settable(model), values.tolist(), strict=True):
        if np.isnan(value) or getattr(item, "fixed", False):
            continue
        if item.ctype is pyo.Var:
            item.set_value(value, skip_validation=True)  # a solver's value may be just outside a bound
        else:
            item.set_value(int(value) if value.is_integer() else value)
