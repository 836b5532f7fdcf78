"""The value of an expression at given values of its variables and parameters."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp

from leopt.core import InputError
from leopt.core.arrays import dense
from leopt.modeling.cvxpy.text import text
from leopt.modeling.cvxpy.walk import Walk, operands


def value_of(expression: cp.Expression, values: Mapping[str, Any]) -> Any:
    """`values` go by name. No leaf's `.value` is set, and only a parameter that they lack has it read."""
    found: dict[int, Any] = {}
    for key, node in Walk().children_first(expression, found):
        if isinstance(node, cp.Variable | cp.Parameter) and node.name() in values:
            value = values[node.name()]
        elif node.args:
            if any(extra.parameters() for extra in operands(node)[len(node.args) :]):
                raise InputError(f"`{text(node)}` has a parameter as a setting. Give a function instead.")
            value = node.numeric([found[id(argument)] for argument in node.args])
        else:
            value = None if isinstance(node, cp.Variable) else node.value
            if value is None:
                raise KeyError(node.name())
        found[key] = dense(value)
    return found[id(expression)]
