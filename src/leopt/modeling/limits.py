"""The `limits=` argument, whatever the modeling library."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from leopt.core import Block, InputError, Limit, ModelError, finite_numbers
from leopt.modeling.forms import Form


def listed_limits(limits: Any) -> list[Limit]:
    if limits is None:
        return []
    found = list(limits) if isinstance(limits, Iterable) else [limits]
    for limit in found:
        if not isinstance(limit, Limit):
            raise InputError(
                "limits takes a list of Limit(expression, at_most= or at_least=), "
                f"not a {type(limit).__name__}."
            )
    names = [limit.name for limit in found if limit.name]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two limits are named {repeated[0]!r}.")
    return found


def numeric_level(block: Block, level: Any) -> Form:
    """A level without parameters, in the shape of the limit's `block`."""
    what = f"The level of the limit `{block.name}`"
    if not hasattr(level, "keys"):
        level = finite_numbers(level, what, or_infinite=True)
        level = np.full(block.shape, level.item()) if level.size == 1 else level
    return Form.constant(block.arrange(level, what, or_infinite=True))


def check_may_move(limit: Limit, name: str) -> None:
    """For a level that differs between scenarios, and so must join the expression."""
    if limit.risk:
        raise ModelError(
            f"The level of the limit `{name}` holds a variable or an uncertain parameter, which is "
            "ambiguous under a risk measure. To limit the risk of the difference, subtract it from the "
            "expression, and give a level of 0."
        )


def ratio_error(name: str) -> ModelError:
    return ModelError(
        f"The limit `{name}` divides by a variable or an uncertain parameter. For a ratio of means, such as "
        "a fill rate, multiply through: E[sold] >= 0.95 E[demand] is Limit(sold - 0.95 * demand, at_least=0)."
    )


def not_an_expression(expression: Any, wanted: str) -> InputError:
    return InputError(
        f"A Limit takes {wanted}, not a {type(expression).__name__}. "
        "For `loss <= 100` on average, write Limit(loss, at_most=100)."
    )
