"""Records a Pyomo model as a snapshot."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from pyomo.core.expr import value
from pyomo.core.expr.numeric_expr import PowExpression

from leopt.core import Block, Booleans, Layout
from leopt.modeling.formulation import ABSENT, SIDES, Formulation
from leopt.modeling.pyomo.components import ComponentBlock, ConstraintBlock, Limits
from leopt.modeling.pyomo.expressions import is_leaf
from leopt.modeling.snapshot import Function, RecordedModel, Recorder


class Leaves(NamedTuple):
    """The variables, the uncertain parameters and the known, in order."""

    blocks: Sequence[ComponentBlock]
    fixed: Mapping[int, float]
    """The values of the fixed variables, by their `id`."""


def record(
    formulation: Formulation,
    leaves: Leaves,
    limits: Sequence[Sequence[Limits]],
    integer: Sequence[Booleans],
    objective: Any,
    constraints: Iterable[tuple[ConstraintBlock, Block]],
) -> RecordedModel:
    """Each constraint comes with its block of rows."""
    recorder = Recorder(formulation)
    walker = _Walker(recorder, leaves)
    recorder.objective(walker.cell(objective))
    for relation, block in constraints:
        bodies = walker.vector(body for _, body, _ in relation.rows)
        sides = walker.vector(limit for _, _, limit in relation.rows)
        recorder.constraint(recorder.slack(bodies, relation.sense, sides), block)
    for columns, own in zip(recorder.columns, limits, strict=True):
        for side in SIDES:
            ends = (getattr(one, side) for one in own)
            recorder.limit(columns, side, walker.vector(ABSENT[side] if end is None else end for end in ends))
    return recorder.finish(integer)


def record_values(
    formulation: Formulation, leaves: Leaves, values: Iterable[Any], layout: Layout
) -> RecordedModel:
    """Of these expressions alone."""
    recorder = Recorder(formulation)
    return recorder.finish_values([_Walker(recorder, leaves).vector(values)], layout)


def _operation(method: Callable[..., Any], node: Any, values: list[float]) -> float:
    try:
        return float(method(node, values))
    except (ArithmeticError, ValueError, TypeError):  # a root of a negative number is complex
        return math.nan


class _Walker:
    """Gives each expression a cell."""

    def __init__(self, recorder: Recorder, leaves: Leaves) -> None:
        self._recorder = recorder
        self._fixed = leaves.fixed
        items = chain.from_iterable(own.items for own in leaves.blocks)
        self._cells = {id(leaf): self._leaf(leaf, position) for position, leaf in enumerate(items)}
        self._numbers: dict[float, int] = {}
        self._functions: dict[tuple[type, str], Function] = {}

    def _leaf(self, leaf: Any, position: int) -> int:
        if id(leaf) in self._fixed:
            return self._recorder.constant(self._fixed[id(leaf)])
        return self._recorder.read(position)

    def vector(self, expressions: Iterable[Any]) -> int:
        return self._recorder.apply(np.array, [self.cell(one) for one in expressions])

    def cell(self, root: Any) -> int:
        cells = self._cells
        stack = [] if is_leaf(root) else [root]
        while stack:
            node = stack[-1]
            if waiting := [child for child in node.args if id(child) not in cells and not is_leaf(child)]:
                stack += waiting
            elif id(stack.pop()) not in cells:
                cells[id(node)] = self._step(node, [self._ready(child) for child in node.args])
        return self._ready(root)

    def _ready(self, node: Any) -> int:
        if id(node) in self._cells:
            return self._cells[id(node)]
        number = float(value(node))
        if number not in self._numbers:
            self._numbers[number] = self._recorder.constant(number)
        return self._numbers[number]

    def _step(self, node: Any, arguments: list[int]) -> int:
        if node.is_named_expression_type():
            return arguments[0]
        kind = type(node), node.getname()
        if kind not in self._functions:
            # The node holds the user's components. Its arithmetic reads only `_fcn`, which is one of `math`.
            blank = SimpleNamespace(_fcn=getattr(node, "_fcn", None))
            self._functions[kind] = partial(_operation, type(node)._apply_operation, blank)
        if isinstance(node, PowExpression):
            return self._recorder.apply(self._functions[kind], arguments[:1], settings=arguments[1:])
        return self._recorder.apply(self._functions[kind], arguments)
