"""The `limits=` argument of `from_cvxpy`."""

from collections.abc import Container
from typing import Any, NamedTuple

import cvxpy as cp
from cvxpy.atoms.affine.binary_operators import DivExpression

from leopt.core import Block, InputError, Limit
from leopt.modeling.cvxpy.text import text
from leopt.modeling.cvxpy.translator import Translator
from leopt.modeling.cvxpy.walk import Walk
from leopt.modeling.limits import check_may_move, not_an_expression, numeric_level, ratio_error


class LimitRows(NamedTuple):
    """A limit with the constraint that stands for its expression, and a level that is known."""

    limit: Limit
    constraint: cp.Constraint
    level: Any

    def add_to(self, translator: Translator) -> None:
        translator.constrain(self.constraint)
        block = translator.placed[id(self.constraint)][-1]
        assert isinstance(block, Block)
        is_numeric = not isinstance(self.level, cp.Expression)
        level = numeric_level(block, self.level) if is_numeric else translator.form(self.level)
        translator.formulation.add_limit(self.limit, block, level)


def parts(limit: Limit) -> list[cp.Expression]:
    """Those that may hold variables and parameters which the model itself does not."""
    if not isinstance(limit.expression, cp.Expression):
        raise not_an_expression(limit.expression, "a CVXPY expression")
    return [part for part in (limit.expression, limit.level) if isinstance(part, cp.Expression)]


def limit_rows(limit: Limit, uncertain: Container[int], walk: Walk) -> LimitRows:
    """`uncertain` holds the `id` of each uncertain parameter."""
    name = limit.name or text(limit.expression)
    varies: dict[int, bool] = {}
    for part in parts(limit):
        for key, node in walk.children_first(part, varies):
            is_source = isinstance(node, cp.Variable) or key in uncertain
            varies[key] = is_source or any(varies[id(argument)] for argument in node.args)
            if isinstance(node, DivExpression) and varies[id(node.args[1])]:
                raise ratio_error(name)
    expression = limit.expression
    level = limit.level
    if isinstance(level, cp.Expression):
        if level.size > 1 and level.shape != expression.shape:
            raise InputError(
                f"The level of the limit `{name}` has shape {level.shape}, but its expression has shape "
                f"{expression.shape}."
            )
        if varies[id(level)]:
            check_may_move(limit, name)
            expression = expression - level
            level = 0.0
    constraint = (expression if limit.at_least is None else -expression) <= 0
    constraint.label = limit.name or text(expression)
    return LimitRows(limit, constraint, level)
