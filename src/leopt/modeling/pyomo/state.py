"""The `state=` argument of `from_pyomo`."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice

from leopt.core import Block, InputError, Layout, finite_numbers, listing
from leopt.modeling.dynamics import check_state_name, refuse_function, state_items
from leopt.modeling.pyomo import components
from leopt.modeling.pyomo.components import ComponentBlock


class NextValue(NamedTuple):
    """What a period leaves of one state."""

    block: Block
    expressions: Sequence[Any]


def next_values(model: Any, state: Any) -> list[NextValue]:
    """Keys that are entries of one parameter make up one state."""
    whole: list[tuple[Any, Any]] = []
    by_entry: dict[str, tuple[Any, dict[Any, Any]]] = {}
    for key, rule in state_items(state):
        found = model.find_component(key) if isinstance(key, str) else key
        if not isinstance(key, str) and not hasattr(key, "parent_component"):
            raise InputError(f"Each key of state is a mutable Param or its name, but it got {key!r}.")
        if found is not None and not hasattr(found, "parent_component"):
            raise _immutable(key)
        if found is None or found.parent_component() is found:
            whole.append((key if found is None else found, rule))
        else:
            parent = found.parent_component()
            by_entry.setdefault(parent.name, (parent, {}))[1][found.index()] = _found(model, found.name, rule)
    return [_next_value(model, key, rule) for key, rule in (*whole, *by_entry.values())]


def state_layout(
    values: Sequence[NextValue],
    variables: Sequence[ComponentBlock],
    uncertain: Sequence[ComponentBlock],
    known: Sequence[ComponentBlock],
) -> Layout:
    """The states, under the labels that their parameters were given."""
    others = [Layout(own.block for own in role) for role in (variables, uncertain)]
    parameters = {own.block.name: own.block for own in known}
    found: dict[str, Block] = {}
    for block, _ in values:
        check_state_name(block.name, found, *others)
        own = parameters.get(block.name, block)
        found[block.name] = own if own.shape == block.shape else block
    return Layout(found.values())


def _immutable(name: str) -> InputError:
    return InputError(f"state has the key {name}, which is not mutable. Declare Param(..., mutable=True).")


def _found(model: Any, name: str, rule: Any) -> Any:
    """The rule, or the component that it names."""
    if not isinstance(rule, str):
        return rule
    found = model.find_component(rule)
    if found is None:
        raise InputError(f"state[{name!r}] is {rule!r}, but the model has no component of that name.")
    return found


def _next_value(model: Any, key: Any, rule: Any) -> NextValue:
    name = key if isinstance(key, str) else key.name
    what = f"state[{name!r}]"
    if getattr(key, "ctype", None) is pyo.Param and not key.mutable:
        raise _immutable(name)
    if getattr(key, "ctype", pyo.Param) not in (pyo.Param, pyo.Var):
        raise InputError(f"state has the key {name}, which is a {key.ctype.__name__} and not a Param.")
    block, indices, items = indexed_entries(name, _found(model, name, rule))
    items = [_scalar(model, name, item) for item in items]
    if isinstance(key, str):
        return NextValue(block, items)
    own = components.as_block(components.entries(key))
    wanted = [item.index() for item in own.items]
    if not block.shape and isinstance(items[0], float):
        return NextValue(own.block, items * len(wanted))
    if indices is None or not key.is_indexed():
        return NextValue(own.block if len(items) == len(wanted) else block, items)
    if set(indices) == set(wanted):
        by_index = dict(zip(indices, items, strict=True))
        return NextValue(own.block, [by_index[index] for index in wanted])
    if isinstance(rule, Mapping) or len(indices) == len(wanted):
        raise InputError(
            f"{what} has the indices {listing(map(repr, indices))}, but {name} has "
            f"{listing(map(repr, wanted))}. Give a value for each index of {name}, in a dict or a list."
        )
    return NextValue(block, items)


def indexed_entries(name: str, rule: Any) -> tuple[Block, list[Any] | None, list[Any]]:
    """The rule's shape, its indices if it has any, and its entries."""
    if isinstance(rule, IndexedComponent_slice):
        items = list(rule)
        return Block(name, (len(items),)), None, items
    if hasattr(rule, "ctype") and rule.is_indexed():
        block, members = components.as_block(components.entries(rule))
        return block._replace(name=name), [item.index() for item in members], list(members)
    if hasattr(rule, "items") and not hasattr(rule, "ctype"):
        indices = list(rule.keys())
        return Block(name, (len(indices),), (tuple(indices),)), indices, [rule[index] for index in indices]
    if isinstance(rule, np.ndarray):
        return Block(name, rule.shape), None, rule.ravel().tolist()
    if isinstance(rule, list | tuple):
        if rule and all(isinstance(row, list | tuple) and len(row) == len(rule[0]) for row in rule):
            return Block(name, (len(rule), len(rule[0]))), None, list(chain(*rule))
        return Block(name, (len(rule),)), None, list(rule)
    return Block(name), None, [rule]


def _scalar(model: Any, name: str, item: Any) -> Any:
    what = f"state[{name!r}]"
    if not hasattr(item, "is_numeric_type"):
        if callable(item):
            raise refuse_function(name)
        if np.ndim(item):
            raise InputError(f"{what} must hold one number or expression for each entry.")
        return float(finite_numbers(item, what))
    if not item.is_numeric_type():
        raise InputError(f"{what} must be a number or an expression, not a {type(item).__name__}.")
    if hasattr(item, "model") and item.model() is not model.model():
        raise InputError(f"{what} is {item.name}, which belongs to another model. Give its name.")
    return item
