"""linopy's `Model`."""

import re
from itertools import compress, product
from typing import Any

import numpy as np

from leopt.core import Floats, ModelError
from leopt.modeling.labels import named_like
from leopt.modeling.numeric.model import Key, Name, NumericModel

_ABSENT = -1  # the label of a masked entry, and of a term that only pads


def _axes(labels: Any) -> list[Key]:
    indexes = (labels.get_index(dimension) for dimension in labels.dims)
    return [named_like(index, index.tolist()) for index in indexes]


def _names(family: str, labels: Any) -> list[Name]:
    keys = compress(product(*_axes(labels)), labels.values.ravel() != _ABSENT)
    return [(family, key) for key in keys]


def _present(data: Any, field: str, *more: str) -> np.ndarray:
    """A field's values at the entries that are not masked. `more` names a dimension that it keeps."""
    labels = data["labels"].variable
    sizes = {**labels.sizes, **{name: data.sizes[name] for name in more}}
    return np.asarray(data[field].variable.set_dims(sizes).values)[labels.values != _ABSENT]


def _joined(tables: list[Any], field: str, kind: type) -> np.ndarray:
    return np.concatenate([np.zeros(0, kind), *(_present(data, field) for data in tables)])


def _check_supported(model: Any) -> None:
    for name, variable in model.variables.items():
        if variable.attrs.get("semi_continuous") or variable.attrs.get("sos_type"):
            raise ModelError(f"{name} is semi-continuous or in an SOS set. Write that with binary variables.")
    for name, constraint in model.constraints.items():
        if getattr(constraint, "is_indicator", False):
            raise ModelError(f"`{name}` is an indicator constraint. Write it with a big-M row.")


def read(model: Any) -> NumericModel:
    _check_supported(model)
    columns = {name: own.data for name, own in model.variables.items()}
    rows = {name: own.data for name, own in model.constraints.items()}
    labels = _joined([*columns.values()], "labels", int)
    number = np.zeros(labels.max(initial=0) + 2, np.int64)  # its last item is for the absent label
    number[labels] = np.arange(len(labels)) + 1
    is_whole = [bool(data.attrs["binary"] or data.attrs["integer"]) for data in columns.values()]
    names = [name for family, data in rows.items() for name in _names(family, data["labels"])]

    objective = model.objective.expression.data
    costs = objective["coeffs"].values.ravel()
    factors = objective["vars"].transpose(..., "_term").values.reshape(-1, len(costs) or 1)[:, : len(costs)]
    factors = np.sort(number[factors], axis=0)  # a quadratic expression has two rows
    is_product = (factors > 0).sum(axis=0) == 2
    slot = [np.zeros(np.count_nonzero(~is_product), np.int64)]
    variable = [factors.max(axis=0, initial=0)[~is_product]]
    coefficient = [costs[~is_product]]
    start = 1
    for data in rows.values():
        terms = number[_present(data, "vars", "_term")]
        slot.append(start + np.arange(len(terms)).repeat(terms.shape[1]))
        variable.append(terms.ravel())
        coefficient.append(_present(data, "coeffs", "_term").ravel())
        start += len(terms)
    is_term = np.concatenate(variable) > 0

    sign = _joined([*rows.values()], "sign", str)
    limit = _joined([*rows.values()], "rhs", float)
    sizes = [np.count_nonzero(data["labels"].values != _ABSENT) for data in columns.values()]
    return NumericModel(
        variables=[name for family, data in columns.items() for name in _names(family, data["labels"])],
        lower=_joined([*columns.values()], "lower", float),
        upper=_joined([*columns.values()], "upper", float),
        integer=np.repeat(np.array(is_whole, bool), sizes),
        rows=names,
        is_unnamed=np.array([re.fullmatch(r"con\d+", name[0]) is not None for name in names], bool),
        row_lower=np.where(sign == "<=", -np.inf, limit),
        row_upper=np.where(sign == ">=", np.inf, limit),
        slot=np.append(0, np.concatenate(slot)[is_term]),
        variable=np.append(0, np.concatenate(variable)[is_term]),
        coefficient=np.append(objective["const"].values.sum(), np.concatenate(coefficient)[is_term]),
        maximize=model.objective.sense == "max",
        products=[
            (0, x, y, cost)
            for (x, y), cost in zip(factors.T[is_product].tolist(), costs[is_product].tolist(), strict=True)
        ],
        axes=[axis for data in columns.values() for axis in _axes(data["labels"])],
        overhead=25_000,
    )


def entries(model: Any) -> list[Name]:
    return [name for family, own in model.variables.items() for name in _names(family, own.labels)]


def write(model: Any, values: Floats) -> None:
    start = 0
    for _, variable in model.variables.items():
        labels = variable.labels
        is_present = labels.values != _ABSENT
        solution = np.full(labels.shape, np.nan)
        solution[is_present] = values[start : start + is_present.sum()]
        start += is_present.sum()
        if "solution" in variable.data:
            solution = np.where(np.isnan(solution), variable.data["solution"].values, solution)
        variable.solution = labels.copy(data=solution)
    model.status = "ok"  # without it, linopy shows no solution
    is_complete = not np.isnan(values).any()
    model.objective.set_value(float(model.objective.expression.solution.sum()) if is_complete else np.nan)
