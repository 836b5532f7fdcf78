"""PuLP's `LpProblem`."""

from collections import Counter
from itertools import chain, count
from typing import Any

import numpy as np

from leopt.core import Floats, InputError, ModelError, listing
from leopt.modeling.numeric.model import NumericModel, numbers

_MAXIMIZE = -1  # pulp.LpMaximize
_SOLVED = 1, 2  # LpStatusOptimal and LpSolutionIntegerFeasible, as PuLP reports a solution without a proof
_PLACEHOLDER = "__dummy"  # a solve adds it to an objective that has no variable


def _constraints(model: Any) -> list[Any]:
    rows = model.constraints
    return rows() if callable(rows) else list(rows.values())  # a dict before PuLP 3.3


def read(model: Any) -> NumericModel:
    if model.sos1 or model.sos2:
        raise ModelError("leopt cannot read SOS constraints. Write them with binary variables.")
    rows = _constraints(model)
    objective = None if model.objective is None else 1 * model.objective  # it may be a bare variable
    costs = {} if objective is None else {x: c for x, c in objective.items() if x.name != _PLACEHOLDER}
    expressions = [costs, *rows]
    used = list(chain.from_iterable(own.keys() for own in expressions))
    variables = dict(zip(map(id, used), used, strict=True))
    number = dict(zip(variables, count(1)))
    names = [x.name for x in variables.values()]
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"More than one variable is named {listing(map(repr, repeated))}.")
    slots = np.arange(len(expressions)).repeat([len(own) for own in expressions])
    coefficients = chain.from_iterable(own.values() for own in expressions)
    unnamed = count(1)
    return NumericModel(
        variables=names,
        lower=numbers([x.lowBound for x in variables.values()], -np.inf),
        upper=numbers([x.upBound for x in variables.values()], np.inf),
        integer=np.array([x.cat == "Integer" for x in variables.values()], bool),
        rows=[row.name or f"_C{next(unnamed)}" for row in rows],
        is_unnamed=np.array([not row.name for row in rows], bool),
        row_lower=numbers([row.getLb() for row in rows], -np.inf),
        row_upper=numbers([row.getUb() for row in rows], np.inf),
        slot=np.append(0, slots),
        variable=np.array([0, *map(number.__getitem__, map(id, used))]),
        coefficient=np.array([0.0 if objective is None else objective.constant, *coefficients], np.float64),
        maximize=model.sense == _MAXIMIZE,
        lists_every_variable=False,
    )


def entries(model: Any) -> list[str]:
    return list(model.variablesDict())


def write(model: Any, values: Floats) -> None:
    is_complete = True
    for variable, value in zip(model.variablesDict().values(), values.tolist(), strict=True):
        if not np.isnan(value):
            variable.varValue = value
        elif variable.name != _PLACEHOLDER:
            is_complete = False
    if is_complete:
        model.assignStatus(*_SOLVED)
