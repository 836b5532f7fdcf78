"""The `limits=` argument for models that are read by their numbers, whose expressions go by name."""

import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from leopt.core import Block, Layout, Limit
from leopt.modeling.forms import Form
from leopt.modeling.formulation import Formulation, Rows
from leopt.modeling.limits import not_an_expression, numeric_level

Lookup = Callable[[str], tuple[Block, Form]]


def add_limit(formulation: Formulation, limit: Limit, named: Lookup) -> None:
    """Its expression is a name, `"sum(name)"`, or a dict of those with their weights."""
    weights = {limit.expression: 1} if isinstance(limit.expression, str) else limit.expression
    is_named = isinstance(weights, Mapping) and all(isinstance(name, str) for name in weights)
    if not (is_named and weights and all(isinstance(weight, Real) for weight in weights.values())):
        raise not_an_expression(weights, "a name such as 'short' or 'sum(short)', or a dict of their weights")
    text = " + ".join(name if weight == 1 else f"{weight:g} * {name}" for name, weight in weights.items())
    what = limit.name or text.replace("+ -", "- ")
    parts = {name: _part(formulation, name, named) for name in weights}
    block = max((own for own, _ in parts.values()), key=lambda own: own.size)
    algebra = formulation.algebra
    sign = 1 if limit.at_least is None else -1
    terms = []
    for name, (own, form) in parts.items():
        if own.shape:  # entries meet by label
            keys: Any = list(own.keys()) if own.labels and block.labels else range(own.size)
            form = form.take(Layout([block]).match(keys, f"The limit `{what}`").reshape(block.shape))
        terms.append(algebra.multiply(Form.constant(sign * weights[name]), form, block.shape))
    rows = Rows(block._replace(name=what), formulation.new_owner(), algebra.add(terms, block.shape), "<=")
    block = formulation.add_rows(rows)
    formulation.add_limit(limit, block, numeric_level(block, limit.level))


def _part(formulation: Formulation, text: str, named: Lookup) -> tuple[Block, Form]:
    total = re.fullmatch(r"sum\((.+)\)", text)
    if not total:
        return named(text)
    return Block(text), formulation.algebra.sum(named(total[1])[1], None, ())
