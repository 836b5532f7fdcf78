"""One deterministic model with its numbers, apart from the library that it was written in."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from leopt.core import Booleans, Floats, InputError, Integers
from leopt.core.layout import label_text

Key = tuple[Hashable, ...]
Name = str | tuple[str, Key]
"""A family with the labels of one entry, which a scalar has none of. PuLP and MPS give only a flat text."""


def name_text(name: Name) -> str:
    if isinstance(name, str):
        return name
    family, key = name
    return f"{family}[{label_text(key)}]" if key else family


@dataclass(kw_only=True)
class NumericModel:
    """A sum of terms for the objective, which is slot 0, and for each row. Variables count from 1."""

    variables: Sequence[Name]
    lower: Floats
    upper: Floats
    integer: Booleans
    rows: Sequence[Name]
    is_unnamed: Booleans
    """The rows that the library numbered, whose names therefore say nothing about what they are."""
    row_lower: Floats
    row_upper: Floats
    slot: Integers
    variable: Integers
    """0 for the objective's constant."""
    coefficient: Floats
    maximize: bool
    products: Sequence[tuple[int, int, int, float]] = ()
    """The slot, the two variables and the coefficient of each quadratic term."""
    lists_every_variable: bool = True
    """If not, a variable is absent where all its coefficients are zero."""
    axes: Sequence[Key] = ()
    """The labels that came as a named index."""
    added: frozenset[str] = frozenset()
    """The families of variables that stand for functions, and are none of the user's."""
    notes: list[str] = field(default_factory=list)
    overhead: int = 100
    """The fixed work of building such a model, as a number of terms that take as long."""


def library_of(model: Any) -> str | None:
    """By the names of its classes, so that no library has to be imported to rule it out."""
    if isinstance(model, str | PathLike):
        return "mps"
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(model).__mro__}
    found = kinds & {("pulp", "LpProblem"), ("pyomo", "BlockData"), ("linopy", "Model"), ("cvxpy", "Problem")}
    return found.pop()[0] if found else None


def model_in(made: Any) -> Any:
    """The one model in a tuple, a list or a dict, such as of the model and its variables. Or else `made`."""
    if not isinstance(made, tuple | list | dict):
        return made
    items = made.values() if isinstance(made, dict) else made
    models = [item for item in items if library_of(item) not in (None, "mps")]
    return models[0] if len(models) == 1 else made


def library(model: Any) -> Any:
    """The module of `libraries` for this model.

    It can `read` the model, list its `entries`, and `write` a value into each, where that is not NaN.
    """
    name = library_of(model)
    if name is None:
        raise InputError(
            "Expected a PuLP, Pyomo, linopy or CVXPY model, or the path of an MPS file, "
            f"but got {'None' if model is None else f'a {type(model).__name__}'}."
        )
    return import_module(f"leopt.modeling.numeric.libraries.{name}")


def numbers(values: Sequence[Any], absent: float) -> Floats:
    """Limits, of which None means that there is none."""
    return np.array([absent if value is None else value for value in values], np.float64)
