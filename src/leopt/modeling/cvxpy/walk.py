"""Visit each node of CVXPY expressions once, children first."""

import copy
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import cvxpy as cp

PART = 32  # addends: about the root of a long horizon, so a sum has as few parts as loose addends


def settings(node: Any) -> tuple[str, ...]:
    """The attributes in which an atom keeps expressions that are not among its arguments."""
    if isinstance(node, cp.Power):
        return ("p",)
    if isinstance(node, cp.HuberAtom | cp.HuberPerspectiveAtom):
        return ("M",)
    return ("A",) if isinstance(node, cp.gmatmul) else ()


def operands(node: Any) -> list[Any]:
    """A node's arguments, and the expressions that it keeps elsewhere."""
    if isinstance(node, cp.Variable):
        return [bound for bound in node.bounds or () if isinstance(bound, cp.Expression)]
    return [*node.args, *(getattr(node, name) for name in settings(node))]


class Sum(NamedTuple):
    node: Any
    short: Any
    """An equal sum of parts, and of the addends that fill no part."""


class Walk:
    """CVXPY flattens sums, so a total that is carried through a loop lists all its addends at every step.

    A walk cuts long sums into parts, which the later sums share.
    """

    def __init__(self) -> None:
        self._parts: dict[tuple[Any, ...], Any] = {}
        self._part_ids: set[int] = set()
        self._sums: dict[int, Sum] = {}
        self.alike: dict[int, list[Sum]] = {}
        """The sums that start with each part, by its `id`."""

    def is_part(self, node: Any) -> bool:
        return id(node) in self._part_ids

    def children_first(self, root: Any, done: Container[int]) -> Iterator[tuple[int, Any]]:
        """The `id` of each node under `root` that is not in `done`, with the node or a shorter equal.

        The caller adds each `id` to `done` in turn. It does not recurse: models built in loops are deep.
        """
        stack: list[tuple[Any, Any]] = [(root, None)]
        while stack:
            node, short = stack.pop()
            if id(node) in done:
                continue
            if short is not None:
                yield id(node), short
                continue
            short = self._in_parts(node)
            stack.append((node, short))
            stack += [(child, None) for child in reversed(operands(short)) if id(child) not in done]

    def _in_parts(self, node: Any) -> Any:
        if type(node) is not cp.AddExpression or len(node.args) <= 2 * PART:
            return node
        if id(node) in self._sums:
            return self._sums[id(node)].short
        parts = []
        whole = len(node.args) // PART * PART
        for start in range(0, whole, PART):
            addends = node.args[start : start + PART]
            key = node.shape, *map(id, addends)
            if key not in self._parts:
                self._parts[key] = _with_addends(node, addends)
                self._part_ids.add(id(self._parts[key]))
            parts.append(self._parts[key])
        self._sums[id(node)] = Sum(node, _with_addends(node, parts + node.args[whole:]))
        self.alike.setdefault(id(parts[0]), []).append(self._sums[id(node)])
        return self._sums[id(node)].short


def _with_addends(node: Any, addends: list[Any]) -> Any:
    """The constructor would flatten them again."""
    other = copy.copy(node)
    other.args = addends
    return other
