"""The `limits=` argument of `from_pyomo`."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from pyomo.core.expr.numeric_expr import DivisionExpression

from leopt.core import Block, InputError, Limit, listing
from leopt.modeling.limits import check_may_move, not_an_expression, numeric_level, ratio_error
from leopt.modeling.pyomo.components import ConstraintBlock
from leopt.modeling.pyomo.expressions import is_leaf, survey
from leopt.modeling.pyomo.state import indexed_entries

_NAME_WIDTH = 60  # characters of an expression that serve as its name


class LimitRows(NamedTuple):
    """A limit with the rows that stand for its expression, and a known level for each."""

    limit: Limit
    relation: ConstraintBlock
    levels: Sequence[Any]


def limit_rows(limit: Limit, uncertain: Container[int]) -> LimitRows:
    """`uncertain` holds the `id` of each uncertain entry."""
    block, indices, bodies = indexed_entries("", limit.expression)
    if wrong := [body for body in bodies if not _is_expression(body)]:
        raise not_an_expression(wrong[0], "Pyomo expressions")
    if not bodies:
        raise InputError("The expression of a Limit has no entries.")
    name = limit.name or getattr(limit.expression, "local_name", None) or str(bodies[0])[:_NAME_WIDTH]
    block = block._replace(name=name)
    levels = _levels(block, indices, limit.level)

    def varies(roots: Sequence[Any]) -> bool:
        leaves = survey(roots)[0]
        return any(id(leaf) in uncertain or (leaf.is_variable_type() and not leaf.fixed) for leaf in leaves)

    if varies(_divisors([*bodies, *levels])):
        raise ratio_error(name)
    if varies(levels):
        check_may_move(limit, name)
        bodies = [body - level for body, level in zip(bodies, levels, strict=True)]
        levels = [0.0] * len(bodies)
    rows = [(block, body if limit.at_least is None else -body, 0.0) for body in bodies]
    return LimitRows(limit, ConstraintBlock(block, "<=", rows), levels)


def _is_expression(item: Any) -> bool:
    return hasattr(item, "is_numeric_type") and item.is_numeric_type()


def _levels(block: Block, indices: Sequence[Any] | None, level: Any) -> list[Any]:
    """One for each entry. Where both sides have indices, they meet by those."""
    _, keys, items = indexed_entries(block.name, level)
    is_component = hasattr(level, "ctype")
    if not (is_component or any(map(_is_expression, items))):
        return numeric_level(block, level).dense()[0].ravel().tolist()
    if keys is not None and indices is not None:
        by_key = dict(zip(keys, items, strict=True))
        if missing := [index for index in indices if index not in by_key]:
            raise InputError(f"The limit `{block.name}` has no level for {listing(map(repr, missing))}.")
        return [by_key[index] for index in indices]
    if len(items) not in (1, block.size):
        raise InputError(f"The limit `{block.name}` has {block.size} entries, but {len(items)} levels.")
    return items * (block.size // len(items))


def _divisors(roots: Sequence[Any]) -> list[Any]:
    found = []
    seen = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if not is_leaf(node) and id(node) not in seen:
            seen.add(id(node))
            found += [node.args[1]] if isinstance(node, DivisionExpression) else []
            stack.extend(node.args)
    return found
