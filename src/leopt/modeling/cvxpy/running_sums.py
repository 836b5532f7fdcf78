"""A total that is carried through a loop: written out if it stays short, and otherwise as `cumsum` is."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.modeling.cvxpy.cumsum import recursion
from leopt.modeling.cvxpy.text import text
from leopt.modeling.cvxpy.walk import PART, Sum
from leopt.modeling.forms import Form

if TYPE_CHECKING:
    from leopt.modeling.cvxpy.translator import Translator

# Written out, a stock is simple recourse and solves a little faster. But its terms grow as the square of the
# horizon: with 1,600 addends and 50 scenarios, a solve took 1.3 GB in place of 0.4.
_LONG = 1_500  # addends
_MANY = 32  # sums that start alike, from which they are worth variables


def running_totals(translator: Translator, sums: Sequence[Sum]) -> dict[int, tuple[Form, list[Any]]]:
    """For sums that start alike, by the `id` of each one's short form: a total, and the addends beyond it."""
    longest = max(sums, key=lambda one: len(one.node.args))
    if len(sums) < _MANY or len(longest.node.args) < _LONG:
        return {}
    shared = [_shared_addends(one, longest) for one in sums]
    ends, step = np.unique(shared, return_inverse=True)
    shape = longest.node.shape
    forms = [translator.form(addend).broadcast(shape) for addend in longest.node.args[: ends[-1]]]
    # An atom must keep its curvature, and a sum of data may yet multiply a variable.
    if any(form.has_atoms for form in forms) or not any(form.has_variables for form in forms[: ends[0]]):
        return {}
    addends = Form.stack(forms)
    size = forms[0].size
    addend, place = np.divmod(addends.slot, size)
    slots = ends.searchsorted(addend, side="right") * size + place
    steps = translator.formulation.algebra.scatter(addends, slots, (len(ends), *shape))
    totals, _ = recursion(translator.formulation, text(longest.node), steps, len(ends), size)
    return {
        id(one.short): (totals.take(np.asarray(totals.positions[own])), one.node.args[count:])
        for one, own, count in zip(sums, step, shared, strict=True)
    }


def _shared_addends(one: Sum, other: Sum) -> int:
    def alike(these: list[Any], those: list[Any]) -> int:
        return sum(takewhile(bool, map(operator.is_, these, those)))

    start = PART * min(alike(one.short.args, other.short.args), len(one.node.args) // PART)
    return start + alike(one.node.args[start:], other.node.args[start:])
