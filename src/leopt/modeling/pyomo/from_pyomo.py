"""`from_pyomo`."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from leopt.core import Chance, InputError, Limit, Problem


def from_pyomo(
    model: Any,
    first_stage: Any,
    uncertain: Any,
    labels: Mapping[str, Any] | None = None,
    chance: Chance | Sequence[Chance] | None = None,
    state: Mapping[Any, Any] | None = None,
    limits: Limit | Sequence[Limit] | None = None,
) -> Problem:
    """The two-stage program behind an ordinary `ConcreteModel`.

    Args:
        model: Its mutable parameters outside `uncertain` are known data.
        first_stage: The variables decided before ξ is seen: a component, an entry, a slice, a name or a
            list of those.
        uncertain: The mutable parameters that make up ξ, in order, given in the same ways.
        labels: By name, labels for a component's entries in place of their indices.
        chance: Groups of the model's constraints that need only hold with a probability.
        state: Maps a known parameter, or its name, to its value in the next period, for `Multistage` and
            `backtest`: a variable, an expression, a name or a constant. For an indexed parameter it may also
            be a slice, a list, or a dict by index.
        limits: Constraints on a mean or a risk measure over the scenarios, such as a fill rate.

    Returns:
        The problem, for `solve`, `Prescriber` and the rest. Later changes to `model` do not reach it.
    """
    if find_spec("pyomo") is None:
        raise InputError("from_pyomo needs Pyomo: pip install 'leopt[pyomo]'.")
    from leopt.modeling.pyomo.translator import Reader

    return Reader(model, first_stage, uncertain, labels, chance, state, limits).two_stages()
