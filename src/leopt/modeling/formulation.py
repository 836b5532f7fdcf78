"""A model while it is being read: variables, rows and atoms as forms, not yet split into stages."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from leopt.core import (
    Block,
    Booleans,
    Chance,
    Cone,
    Floats,
    InputError,
    Integers,
    Layout,
    Limit,
    ModelError,
    listing,
)
from leopt.core.problem import next_value_name
from leopt.modeling.algebra import Algebra, Monomials
from leopt.modeling.factors import Factors
from leopt.modeling.forms import ENTRY, FACTOR, VARIABLE, Form, Shape

Sense = Literal["<=", "==", ">="]
Side = Literal["lower", "upper"]

AFFINE = 0
CONVEX = 1
CONCAVE = -1
NO_OWNER = -1
SIDES: tuple[Side, Side] = ("lower", "upper")
ABSENT: dict[Side, float] = {"lower": -np.inf, "upper": np.inf}

_CURVATURE = {"<=": CONVEX, "==": AFFINE, ">=": CONCAVE}
_SIDE: dict[Sense, Side] = {">=": "lower", "<=": "upper"}
_TIGHTER: dict[Side, np.ufunc] = {"lower": np.maximum, "upper": np.minimum}


class Parameters(NamedTuple):
    """The uncertain or the known parameters, with the declared limits of their entries."""

    layout: Layout
    lower: Floats
    upper: Floats


@dataclass
class Columns:
    """A block of variables, numbered from `start`."""

    block: Block
    start: int
    form: Form
    owner: int
    """The atom that they were added for, or NO_OWNER for the user's own."""
    first_stage: bool
    integer: Booleans
    bounds: dict[Side, Floats]
    moving: dict[Side, Form] = field(default_factory=dict)
    """Bounds that hold parameters. Each replaces a side of `bounds` that is infinite throughout."""
    bound_rows: dict[Side, list[str]] = field(default_factory=lambda: {"lower": [], "upper": []})
    """The names of the rows that hold the other bounds."""


class SignBound(NamedTuple):
    """A constraint that became a bound of zero on these variables."""

    variables: Integers
    side: Side


class Rows(NamedTuple):
    """A block of rows that compare `form` with zero. The rows of its cones count from its own first."""

    block: Block
    owner: int
    form: Form
    sense: Sense
    cones: Sequence[Cone] = ()


class Atom(NamedTuple):
    """A nonlinear function. `definition` is its value once the variables added for it are at their best."""

    block: Block
    curvature: int
    definition: Form
    advice: Callable[[], str]
    """How to rewrite a model that uses it in a way that is not convex."""


class RequiredCurvature(NamedTuple):
    """The atoms in `form` must leave it with this curvature."""

    form: Form
    curvature: int
    place: str


class Formulation:
    """Collects a model from any modeling language.

    An owner is a constraint or an atom. Its rows and variables go to a stage together.
    """

    def __init__(self, uncertain: Parameters, known: Parameters, names: Iterable[str]) -> None:
        self.uncertain = uncertain
        self.known = known
        factors = Factors(known.lower, known.upper)
        monomials = Monomials(uncertain.lower, uncertain.upper)
        self.algebra = Algebra(factors, monomials)
        self.columns: list[Columns] = []
        self.rows: list[Rows] = []
        self.atoms: list[Atom] = []
        self.requirements: list[RequiredCurvature] = []
        self.chance: list[Chance] = []
        self.limits: list[tuple[Limit, Block, Form]] = []
        """Each with the rows that hold its expression, and its level."""
        self.notes: list[str] = []
        self.incoming: list[Columns] = []
        """The state that a period starts from."""
        self.outgoing: list[int] = []
        """The owners of the rows that hold the state's next values."""
        self.cost = Form.constant(0.0)
        self.maximize = False
        self.owners = self.variables = self.atom_entries = 0
        self._names = {"variable": Counter(names), "row": Counter[str]()}
        self._labelled: dict[tuple[int, int], Block] = {}
        self.parameters = self._parameters(uncertain, ENTRY) | self._parameters(known, FACTOR)

    def _parameters(self, parameters: Parameters, kind: int) -> dict[str, Form]:
        return {
            block.name: self._symbols(block, kind, np.arange(span.start, span.stop) + 1)
            for block, span in parameters.layout.spans()
        }

    def _symbols(self, block: Block, kind: int, numbers: Integers) -> Form:
        if block.labels and block.shape and block.size:
            self._labelled[kind, int(numbers[0])] = block
        return Form.symbols(block.shape, kind, numbers)

    def new_owner(self) -> int:
        self.owners += 1
        return self.owners - 1

    def block(self, name: str, shape: Shape, like: Sequence[Form], auxiliary: bool = True) -> Block:
        """A block with the labels of whatever lines up with it, entry by entry, in the forms `like`."""
        found = set()
        for form in like if shape and self._labelled else ():
            leading = form.index[:, : form.slot.searchsorted(1)]
            for kind in (VARIABLE, ENTRY, FACTOR):
                for first in set(leading[kind].tolist()):
                    block = self._labelled.get((kind, first))
                    if block and block.shape == form.shape == shape:
                        offset = (form.index[kind] - first) * np.sign(first)
                        own = (offset >= 0) & (offset < block.size)
                        if (offset[own] == form.slot[own]).all():
                            found.add(block.labels)
        return Block(name, shape, found.pop() if len(found) == 1 else None, auxiliary)

    def _renamed(self, block: Block, kind: str) -> Block:
        uses = self._names[kind]
        name = block.name
        while uses[name]:
            uses[block.name] += 1
            name = f"{block.name} #{uses[block.name]}"
        uses[name] += 1
        return block._replace(name=name)

    def add_variables(self, block: Block, owner: int = NO_OWNER, first_stage: bool = False) -> Columns:
        """Free, continuous variables. The user's come before any others, the first stage leading."""
        block = self._renamed(block, "variable") if block.auxiliary else block
        bounds = {side: np.full(block.size, ABSENT[side]) for side in SIDES}
        start = self.variables + 1
        form = self._symbols(block, VARIABLE, np.arange(start, start + block.size))
        columns = Columns(
            block=block,
            start=start,
            form=form,
            owner=owner,
            first_stage=first_stage,
            integer=np.zeros(block.size, bool),
            bounds=bounds,
        )
        self.columns.append(columns)
        self.variables += block.size
        return columns

    def add_incoming(self, state: Parameters) -> None:
        """Variables in place of the parameters that the period before sets.

        Add them between the user's variables of the two stages, where a snapshot has them.
        """
        for block, span in state.layout.spans():
            columns = self.add_variables(block, first_stage=True)
            columns.block = block._replace(auxiliary=True)
            columns.bounds = {"lower": state.lower[span], "upper": state.upper[span]}
            self.incoming.append(columns)
            self.parameters[block.name] = columns.form

    def add_outgoing(self, state: Block, value: Form) -> Block:
        """Rows that hold a state's next value, so that it is lowered and bound like any coefficient."""
        block = Block(next_value_name(state.name), state.shape, auxiliary=True)
        self.outgoing.append(self.new_owner())
        self.require(value, AFFINE, block.name)
        return self.add_rows(Rows(block, self.outgoing[-1], value, "=="))

    def bound(self, columns: Columns, side: Side, limit: Form) -> None:
        """Limit variables by a form of parameters, with rows where a stage's bounds cannot hold it."""
        block = columns.block
        limit = limit.broadcast(columns.block.shape)
        sense: Sense = ">=" if side == "lower" else "<="
        name = f"{side} bound of {block.name}"
        _check_numbers(-limit, sense, f"The {name}")
        is_taken = side in columns.moving
        if limit.is_constant and not is_taken:
            _TIGHTER[side](columns.bounds[side], limit.dense()[0].ravel(), out=columns.bounds[side])
        elif (
            is_taken
            or limit.has_variables
            or np.isfinite(columns.bounds[side]).any()
            or (columns.first_stage and limit.is_uncertain)
            or (limit.entry > self.algebra.monomials.entries).any()
        ):
            owner = self.new_owner() if columns.owner == NO_OWNER else columns.owner
            form = self.algebra.add([columns.form, -limit], block.shape)
            rows = self.add_rows(Rows(block._replace(name=name), owner, form, sense))
            columns.bound_rows[side].append(rows.name)
        else:
            columns.moving[side] = limit

    def bound_sign(self, form: Form, sense: Sense, owner: int) -> SignBound | None:
        """Make `y >= 0` or `y <= 0` a bound, as `nonneg=True` would be, unless `y` is of the first stage.

        Only the variables of `owner` count, so an atom's domain never changes the bounds of the user's.
        """
        if sense == "==" or not len(form.slot) == form.size > 0 or form.index[ENTRY:].any():
            return None
        if form.variable.min() <= 0 or (form.coefficient != 1).any() or (np.diff(form.slot) != 1).any():
            return None
        columns = self.columns[bisect_right(self.columns, form.variable.min(), key=lambda own: own.start) - 1]
        offsets = form.variable - columns.start
        is_own = columns.owner == owner and offsets.max() < columns.block.size
        if columns.first_stage or columns.moving or not is_own:
            return None
        side = _SIDE[sense]
        _TIGHTER[side].at(columns.bounds[side], offsets, 0.0)
        return SignBound(variables=form.variable, side=side)

    def add_rows(self, rows: Rows) -> Block:
        """Return their block, under the name that it gets."""
        _check_numbers(rows.form, "==" if rows.cones else rows.sense, f"`{rows.block.name}`")
        rows = rows._replace(block=self._renamed(rows.block, "row"))
        self.rows.append(rows)
        # An atom's own rows are right whenever its arguments meet their requirements.
        if not rows.block.auxiliary:
            curvature = AFFINE if rows.cones else _CURVATURE[rows.sense]
            self.require(rows.form, curvature, f"the constraint `{rows.block.name}`")
        return rows.block

    def add_chance(self, group: Chance, start: int) -> None:
        """Let the user's constraints among the rows from `start` on fail together."""
        own = [rows for rows in self.rows[start:] if not rows.block.auxiliary]
        names = tuple(rows.block.name for rows in own)
        if not names:
            raise InputError(f"chance[{len(self.chance)}] holds no constraint.")
        if conic := [rows.block.name for rows in own if rows.cones]:
            raise ModelError(f"The chance constraint `{conic[0]}` is a cone. Write it as an inequality.")
        name = group.name or listing(names, 2)
        if any(name == other.name for other in self.chance):
            raise InputError(f"Two chance constraints are named {name!r}.")
        self.chance.append(replace(group, constraints=names, name=name))

    def add_limit(self, limit: Limit, block: Block, level: Form) -> None:
        """The rows of `block`, which were the last to be added, read `sign * expression <= 0`."""
        if not self.rows[-1].form.has_variables:
            raise ModelError(f"The limit `{block.name}` holds no variable, so no decision can change it.")
        _check_numbers(self.rows[-1].form, "==", f"The limit `{block.name}`")
        level = level.broadcast(block.shape)
        _check_numbers(-level, "<=" if limit.at_least is None else ">=", f"The level of `{block.name}`")
        self.limits.append((limit, block, level))

    def add_atom(self, atom: Atom) -> Form:
        """A form that stands for the atom's value, so that each use of it can be checked for convexity."""
        self.atoms.append(atom)
        self.atom_entries += atom.block.size
        numbers = np.arange(self.atom_entries - atom.block.size, self.atom_entries) + 1
        return self._symbols(atom.block, VARIABLE, -numbers)

    def atom_of(self, variables: Integers) -> Integers:
        """The position in `atoms` of the atom that each of these negative variables is an entry of."""
        return np.cumsum([atom.block.size for atom in self.atoms]).searchsorted(-variables)

    def require(self, form: Form, curvature: int, place: str) -> None:
        if form.has_atoms:
            self.requirements.append(RequiredCurvature(form.terms(form.variable < 0), curvature, place))

    def set_objective(self, objective: Form, maximize: bool) -> None:
        _check_numbers(objective, "==", "The objective")
        self.cost = -objective if maximize else objective
        self.maximize = maximize
        self.require(self.cost, CONVEX, "the objective")


def listed_chance(chance: Any) -> list[Chance]:
    if chance is None:
        return []
    groups = list(chance) if isinstance(chance, Iterable) else [chance]
    for group in groups:
        if not isinstance(group, Chance):
            raise InputError(
                f"chance takes a list of Chance(constraints, probability), not a {type(group).__name__}."
            )
    return groups


def _check_numbers(form: Form, sense: Sense, what: str) -> None:
    """Refuse NaN, and infinity other than as a constant that makes an inequality always hold."""
    finite = np.isfinite(form.coefficient)
    if finite.all():
        return
    odd = form.terms(~finite)
    if np.isnan(odd.coefficient).any():
        raise InputError(f"{what} holds a number that is missing (NaN) or undefined.")
    if not odd.is_constant:
        raise InputError(f"{what} has an infinite coefficient.")
    if (np.sign(odd.coefficient) != -_CURVATURE[sense]).any():
        raise InputError(f"{what} holds an infinite constant, which is allowed only to mean 'no limit'.")
