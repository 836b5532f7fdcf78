"""The variables and parameters of a model: their roles, names, attributes and values."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.expressions.leaf import Leaf

from leopt.core import Block, Booleans, Floats, InputError, Layout, ModelError, finite_numbers, listing
from leopt.core.arrays import dense
from leopt.modeling.cvxpy.slices import Part, selection
from leopt.modeling.cvxpy.text import text
from leopt.modeling.cvxpy.walk import Walk
from leopt.modeling.forms import Shape
from leopt.modeling.formulation import Parameters


class Roles(NamedTuple):
    first_stage: list[cp.Variable]
    second_stage: list[cp.Variable]
    uncertain: list[cp.Parameter]
    known: list[cp.Parameter]
    sliced: dict[str, Booleans]
    """By name, the first-stage entries of each variable that both stages list."""

    @property
    def parts(self) -> list[Part]:
        """The variables of the first stage, and then those of the second."""
        first = [Part(own, True, self.sliced.get(own.name())) for own in self.first_stage]
        rest = {name: ~kept for name, kept in self.sliced.items()}
        return first + [Part(own, False, rest.get(own.name())) for own in self.second_stage]

    @property
    def leaves(self) -> list[Any]:
        """Each variable and parameter, once."""
        listed = (*self.first_stage, *self.second_stage, *self.uncertain, *self.known)
        return list({id(leaf): leaf for leaf in listed}.values())


def roles(model: cp.Problem, first_stage: Any, uncertain: Any, more: Iterable[Any], walk: Walk) -> Roles:
    """`more` holds the constraints and expressions that were given beside the model."""
    first, in_first = _first_stage(first_stage)
    random = _uncertain(uncertain)
    nodes: dict[int, Any] = {}
    for root in (model.objective, *model.constraints, *more, *random):
        for key, node in walk.children_first(root, nodes):
            nodes[key] = node
            _check_supported(node)
    if absent := [variable.name() for variable in first if id(variable) not in nodes]:
        raise InputError(f"first_stage lists {listing(absent)}, which the model does not use.")
    sliced = {own.name(): in_first[id(own)] for own in first if not in_first[id(own)].all()}
    named = {key for key, kept in in_first.items() if kept.all()} | set(map(id, random))
    others = [node for key, node in nodes.items() if key not in named]
    later, known = (
        sorted((node for node in others if isinstance(node, kind)), key=lambda leaf: leaf.id)
        for kind in (cp.Variable, cp.Parameter)
    )
    return Roles(first_stage=first, second_stage=later, uncertain=random, known=known, sliced=sliced)


def _items(given: Any) -> list[Any]:
    is_list = isinstance(given, Iterable) and not isinstance(given, cp.Expression | str | set | Mapping)
    return list(given) if is_list else [given]


def _described(item: Any) -> str:
    shown = f"`{text(item)}`" if isinstance(item, cp.Expression) else repr(item)
    return f"the {'expression' if isinstance(item, Atom) else type(item).__name__} {shown}"


def _first_stage(given: Any) -> tuple[list[cp.Variable], dict[int, Booleans]]:
    """The variables, and by its `id` the entries of each that are listed."""
    variables = {}
    in_first: dict[int, Booleans] = {}
    for item in _items(given):
        found = selection(item)
        if found is None:
            raise InputError(
                "first_stage takes a cvxpy.Variable, a slice of one, or a list of those, "
                f"but it got {_described(item)}."
            )
        variable, positions = found
        variables[id(variable)] = variable
        kept = in_first.setdefault(id(variable), np.zeros(variable.size, bool))
        if len(positions) and kept[positions].all():
            raise InputError(f"first_stage lists {text(item)} more than once.")
        kept[positions] = True
    return list(variables.values()), in_first


def _uncertain(given: Any) -> list[cp.Parameter]:
    items = _items(given)
    for item in items:
        if not isinstance(item, cp.Parameter):
            raise InputError(
                f"uncertain takes a whole cvxpy.Parameter or a list of them, but it got {_described(item)}."
            )
    uses = Counter(map(id, items))
    if repeated := dict.fromkeys(item.name() for item in items if uses[id(item)] > 1):
        raise InputError(f"uncertain lists {listing(repeated)} more than once.")
    return items


def _check_supported(node: Any) -> None:
    is_opaque = isinstance(node, cp.Expression) and not isinstance(node, Atom | Leaf)
    if is_opaque or isinstance(node, SuppFuncAtom):
        raise ModelError(
            f"leopt cannot read a {type(node).__name__}. State its constraints in the model itself."
        )
    if isinstance(node, cp.CallbackParam):
        raise ModelError(
            f"{node.name()} is a CallbackParam, and leopt cannot see what it depends on. "
            "Write it as an expression of ordinary parameters."
        )
    if isinstance(node, Leaf) and node.is_complex():
        raise ModelError(f"`{text(node)}` is complex. Write its real and imaginary parts separately.")
    if isinstance(node, cp.Variable) and (node.attributes["PSD"] or node.attributes["NSD"]):
        raise ModelError(f"{node.name()} is a semidefinite variable, and leopt has no semidefinite cones.")


def shapes(model: Roles) -> dict[str, Shape]:
    uses = Counter(leaf.name() for leaf in model.leaves)
    if repeated := [name for name, count in uses.items() if count > 1]:
        raise InputError(
            f"More than one variable or parameter is named {listing(map(repr, repeated))}. Give each its own "
            "name, and list the same objects that the model was built from."
        )
    return {leaf.name(): tuple(map(int, leaf.shape)) for leaf in model.leaves}


def marked(leaf: Leaf, attribute: str) -> Booleans:
    """The entries that the attribute `boolean` or `integer` applies to."""
    given = leaf.attributes[attribute]
    marks = np.zeros(leaf.shape or (1,), bool)
    is_flag = not isinstance(given, Collection) or getattr(given, "ndim", 1) == 0  # or None, or a number
    if is_flag:
        return np.full(marks.size, bool(given))
    try:
        if isinstance(given, tuple):
            marks[given] = bool(given)
        elif len(given):
            coordinates = np.array([tuple(entry) for entry in given], np.int64)
            marks[tuple(coordinates.reshape(len(given), marks.ndim).T)] = True
    except (IndexError, TypeError, ValueError):
        raise InputError(
            f"{attribute}= of {leaf.name()} must list one tuple of {marks.ndim} indices for each entry, "
            f"such as [(0,), (2,)] for a vector, within its shape {leaf.shape}."
        ) from None
    return marks.ravel()


def whole(leaf: Leaf) -> Booleans:
    """The entries that must be whole numbers."""
    return marked(leaf, "integer") | marked(leaf, "boolean")


def outside_pattern(leaf: Leaf) -> Booleans:
    """The entries that the attribute `diag` or `sparsity` holds at zero."""
    if not leaf.attributes["diag"] and leaf.sparse_idx is None:
        return np.zeros(leaf.size, bool)
    is_zero = np.ones(leaf.shape, bool)
    pattern: Any = leaf.sparse_idx or (..., *np.diag_indices(leaf.shape[-1]))
    is_zero[pattern] = False
    return is_zero.ravel()


def limits(leaf: Leaf) -> tuple[Floats, Floats]:
    """The flat numeric limits that a leaf's attributes set."""
    lower, upper = (dense(bound).astype(np.float64).ravel() for bound in leaf.get_bounds())
    boolean = marked(leaf, "boolean")
    lower[boolean] = np.maximum(lower[boolean], 0)
    upper[boolean] = np.minimum(upper[boolean], 1)
    is_zero = outside_pattern(leaf)
    lower[is_zero] = 0.0
    upper[is_zero] = 0.0
    return lower, upper


def parameters(listed: Sequence[cp.Parameter], blocks: Mapping[str, Block]) -> Parameters:
    pairs = [limits(parameter) for parameter in listed]
    lower, upper = (np.concatenate([[], *(pair[side] for pair in pairs)]) for side in (0, 1))
    return Parameters(Layout(blocks[parameter.name()] for parameter in listed), lower, upper)


def values(known: Sequence[cp.Parameter]) -> dict[str, Floats]:
    """A copy of each value that is set."""
    given = {own.name(): own.value if own.sparse_idx is None else own.value_sparse for own in known}
    return {
        name: finite_numbers(dense(value), f"The value of {name}", or_infinite=True)
        for name, value in given.items()
        if value is not None
    }
