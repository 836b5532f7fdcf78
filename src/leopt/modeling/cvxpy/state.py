"""The `state=` argument of `from_cvxpy`."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from leopt.core import Block, InputError, Layout, finite_numbers, listing
from leopt.modeling.cvxpy.leaves import Roles
from leopt.modeling.cvxpy.text import text
from leopt.modeling.dynamics import check_state_name, refuse_function, state_items


def expressions(state: Any) -> list[cp.Expression]:
    """The next values that may hold variables and parameters which the model itself does not."""
    return [rule for _, rule in state_items(state) if isinstance(rule, cp.Expression)]


def next_values(state: Any, roles: Roles, blocks: Mapping[str, Block]) -> tuple[Layout, list[cp.Expression]]:
    """The state that the period leaves, and an expression for each of its blocks."""
    leaves = {leaf.name(): leaf for leaf in roles.leaves}
    variables = Layout(blocks[leaf.name()] for leaf in (*roles.first_stage, *roles.second_stage))
    uncertain = Layout(blocks[leaf.name()] for leaf in roles.uncertain)
    found: dict[str, Block] = {}
    values = []
    for key, rule in state_items(state):
        name = _name(key)
        check_state_name(name, found, variables, uncertain)
        own = blocks.get(name) or (None if isinstance(key, str) else Block(name, key.shape))
        value = _expression(name, rule, own, leaves)
        shape = tuple(map(int, value.shape))
        whole = blocks[value.name()] if isinstance(value, cp.Variable | cp.Parameter) else None
        like = blocks[name] if name in blocks and blocks[name].shape == shape else whole
        found[name] = Block(name, shape, like.labels if like else None)
        values.append(value)
    return Layout(found.values()), values


def _name(key: Any) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, cp.Parameter | cp.Variable):
        return key.name()
    shown = f"`{text(key)}`" if isinstance(key, cp.Expression) else repr(key)
    raise InputError(f"Each key of state is a whole cvxpy.Parameter or its name, but it got {shown}.")


def _expression(name: str, rule: Any, own: Block | None, leaves: Mapping[str, Any]) -> cp.Expression:
    """`own` is the parameter that the state is, where that is known."""
    what = f"state[{name!r}]"
    if isinstance(rule, cp.Expression):
        return rule
    if isinstance(rule, str):
        if rule not in leaves:
            raise InputError(f"{what} is {rule!r}, but the model has {listing(map(repr, leaves), 20)}.")
        return leaves[rule]
    if callable(rule):
        raise refuse_function(name)
    if isinstance(rule, list | tuple) and any(isinstance(item, cp.Expression) for item in rule):
        raise InputError(f"{what} is a list of expressions. Join them into one, with cp.hstack.")
    if own and hasattr(rule, "keys"):
        return cp.Constant(own.arrange(rule, what))
    numbers = finite_numbers(rule, what)
    return cp.Constant(np.full(own.shape, numbers) if own and not numbers.ndim else numbers)
