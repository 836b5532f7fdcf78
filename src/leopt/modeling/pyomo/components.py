"""The parts of a Pyomo model, grouped into labelled blocks."""

from collections.abc import Container, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.component import ActiveComponent
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.expr.numeric_expr import MaxExpression, MinExpression, NPV_MaxExpression
from pyomo.core.expr.visitor import identify_mutable_parameters

from leopt.core import Block, Floats, InputError, Layout, ModelError, finite_numbers, listing
from leopt.modeling.formulation import Parameters, Sense, Side

_READABLE = (pyo.Block, pyo.Constraint, pyo.Objective, pyo.Suffix)
_BIG_M = "Turn it into linear constraints first, with pyo.TransformationFactory('gdp.bigm').apply_to(model)."
_REWRITES = {
    "SOSConstraint": "For a pyo.Piecewise, pass pw_repn='INC', which uses binary variables in its place. "
    "Write any other with a binary variable for each member.",
    "Disjunct": _BIG_M,
    "Disjunction": _BIG_M,
    "LogicalConstraint": "Turn it into linear constraints first, with "
    "pyo.TransformationFactory('core.logical_to_linear').apply_to(model).",
    "DerivativeVar": "Discretize it first, as with pyo.TransformationFactory('dae.finite_difference').",
}
_SIDE_NAMES = {">=": "lower", "<=": "upper", "==": "equal"}


class ComponentBlock(NamedTuple):
    """Entries of one component, in the order of their block."""

    block: Block
    items: Sequence[Any]


class ConstraintBlock(NamedTuple):
    """Entries of one constraint that compare their bodies with their limits in the same sense."""

    block: Block
    sense: Sense
    rows: Sequence[tuple[Any, Any, Any]]
    """Each entry with its body and its limit."""


class Limits(NamedTuple):
    """The expressions that limit one variable. A side with no limit is None."""

    lower: Any
    upper: Any

    def layers(self, side: Side) -> list[Any]:
        """One side's limits, apart. Pyomo joins a variable's own with that of its domain."""
        limit = getattr(self, side)
        if isinstance(limit, MaxExpression if side == "lower" else MinExpression):
            return list(limit.args)
        return [] if limit is None else [limit]


def as_block(items: Sequence[Any], suffix: str = "") -> ComponentBlock:
    """Entries that fill a product of sets have an axis for each. Any others have one axis of indices."""
    component = items[0].parent_component()
    if not component.is_indexed():
        return ComponentBlock(Block(component.name + suffix), items)
    keys = tuple(item.index() for item in items)
    index = component.index_set()
    is_full = index.isfinite() and len(index) == len(keys) and tuple(index) == keys
    axes = tuple(map(tuple, index.subsets(expand_all_set_operators=False))) if is_full else (keys,)
    return ComponentBlock(Block(component.name + suffix, tuple(map(len, axes)), axes), items)


def entries(component: Any) -> list[Any]:
    if not component.is_indexed():
        return [component]
    # Without values, a parameter holds just the entries that happen to have been read.
    is_blank = component.ctype is pyo.Param and all(
        item(exception=False) is None for item in component.values()
    )
    index = component.index_set()
    return [component[key] for key in index] if is_blank and index.isfinite() else list(component.values())


def objective(model: Any) -> Any:
    """The one active objective of a model whose every active part leopt can read."""
    if not isinstance(model, pyo.Block) and not hasattr(model, "component_data_objects"):
        raise InputError(f"The model must be a Pyomo ConcreteModel, but it is a {type(model).__name__}.")
    if not model.is_constructed():
        raise InputError("The model is abstract. Pass model.create_instance(data).")
    for part in model.component_objects(active=True):
        kind = part.ctype.__name__
        if (isinstance(part, ActiveComponent) and part.ctype not in _READABLE) or kind == "DerivativeVar":
            advice = _REWRITES.get(kind, "Write it as linear constraints, or deactivate it.")
            raise ModelError(f"leopt cannot read the {kind} `{part.name}`.", hint=advice)
    found = list(model.component_data_objects(pyo.Objective, active=True))
    if len(found) != 1:
        names = listing(one.name for one in found) or "none"
        raise ModelError(f"The model needs one active objective, but it has {names}.")
    return found[0]


def _by_component(items: Iterable[Any]) -> list[list[Any]]:
    found: dict[int, list[Any]] = {}
    for item in items:
        found.setdefault(id(item.parent_component()), []).append(item)
    return list(found.values())


def relations(constraints: Iterable[Any]) -> list[ConstraintBlock]:
    found = []
    for items in _by_component(constraints):
        rows: dict[Sense, list[tuple[Any, Any, Any]]] = {">=": [], "<=": [], "==": []}
        for item in items:
            try:
                lower, body, upper = item.to_bounded_expression()
            except ValueError:
                raise ModelError(
                    f"The range `{item.name}` has a variable limit. Write two constraints."
                ) from None
            limits: dict[Sense, Any] = {"==": upper} if item.equality else {">=": lower, "<=": upper}
            for sense, limit in limits.items():
                if limit is not None:
                    rows[sense].append((item, body, limit))
        used = {sense: own for sense, own in rows.items() if own}
        for sense, own in used.items():
            suffix = f" ({_SIDE_NAMES[sense]})" if len(used) > 1 else ""
            found.append(ConstraintBlock(as_block([row[0] for row in own], suffix).block, sense, own))
    return found


def listed(model: Any, given: Any, argument: str, kind: type) -> list[ComponentBlock]:
    """The entries that an argument names, by component."""
    found: dict[int, Any] = {}
    for one in _flattened([_expanded(model, one, argument) for one in _flattened(given)]):
        part = model.find_component(one) if isinstance(one, str) else one
        is_right = getattr(part, "ctype", None) is kind
        if kind is pyo.Param and (
            isinstance(part, Real) or (is_right and not part.parent_component().mutable)
        ):
            raise InputError(
                f"uncertain lists {one}, which is not mutable. Declare Param(..., mutable=True)."
            )
        if not is_right:
            raise InputError(
                f"{argument} takes a {kind.__name__} of the model or a list of them, but it got the "
                f"{type(one).__name__} {getattr(one, 'name', repr(one))}."
            )
        if part.model() is not model.model():
            raise InputError(f"{argument} lists {part.name}, which belongs to another model. Give its name.")
        for item in entries(part):
            if id(item) in found:
                raise InputError(f"{argument} lists {item.name} more than once.")
            found[id(item)] = item
    return list(map(as_block, _by_component(found.values())))


def _expanded(model: Any, given: Any, argument: str) -> Any:
    """What a name with wildcards stands for, as in `plant[*].output[*]`. Anything else stays as it is."""
    if not isinstance(given, str) or "*" not in given:
        return given
    found = list(pyo.ComponentUID(given).list_components(model))
    if not found:
        raise InputError(f"{argument} lists {given!r}, which matches no component of the model.")
    return found


def _flattened(given: Any) -> list[Any]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping | set)
    if isinstance(given, IndexedComponent_slice) or (is_list and not hasattr(given, "ctype")):
        return [one for part in given for one in _flattened(part)]
    return [given]


def others(used: Iterable[Any], kind: type, taken: Sequence[ComponentBlock]) -> list[ComponentBlock]:
    """The entries not `taken` of each component of this kind that has a `used` one among them."""
    named = {id(item) for own in taken for item in own.items}
    parts = _by_component(item for item in used if item.ctype is kind and id(item) not in named)
    return [
        as_block([item for item in entries(own[0].parent_component()) if id(item) not in named])
        for own in parts
    ]


def limits(variable: Any) -> Limits:
    if not (variable.is_continuous() or variable.is_integer()):
        raise ModelError(
            f"The domain of {variable.name} is neither an interval nor a range of whole numbers."
        )
    if variable.fixed:
        return Limits(lower=fixed_value(variable), upper=fixed_value(variable))
    return Limits(lower=variable.lower, upper=variable.upper)


def harmless_limits(variable: Any, uncertain: Container[int]) -> Limits:
    """For a variable that no row or objective holds. Pyomo leaves it out, so its limits must not bind.

    It keeps those that the known data settle, to give it a sensible value. `uncertain` goes by `id`.
    """
    if variable.value is None and variable.fixed:
        return Limits(lower=None, upper=None)

    def settled(limit: Any) -> Any:
        held = identify_mutable_parameters(limit)
        is_open = any(id(item) in uncertain or item(exception=False) is None for item in held)
        return None if is_open else limit

    lower, upper = map(settled, limits(variable))
    if lower is not None and upper is not None and not variable.fixed:
        least = pyo.ceil(lower) if variable.is_integer() else lower
        is_plain = isinstance(least, Real) and isinstance(upper, Real)
        upper = max(least, upper) if is_plain else NPV_MaxExpression((least, upper))
    return Limits(lower=lower, upper=upper)


def fixed_value(variable: Any) -> float:
    if variable.value is None:
        raise InputError(f"{variable.name} is fixed, but has no value.")
    return float(variable.value)


def parameters(groups: Sequence[ComponentBlock]) -> Parameters:
    """A parameter's domain is its declared range."""
    ends = []
    for own in groups:
        least, most = own.items[0].parent_component().domain.bounds()
        ends.append(
            [least if isinstance(least, Real) else -np.inf, most if isinstance(most, Real) else np.inf]
        )
    lower, upper = np.array(ends, float).reshape(-1, 2).repeat([len(own.items) for own in groups], axis=0).T
    return Parameters(Layout(own.block for own in groups), lower, upper)


def values(known: Sequence[ComponentBlock]) -> dict[str, Floats]:
    """Of each parameter whose entries are all set."""
    found = {}
    for block, items in known:
        given = [item(exception=False) for item in items]
        if None not in given:
            numbers = finite_numbers(given, f"The value of {block.name}", or_infinite=True)
            found[block.name] = numbers.reshape(block.shape)
    return found
