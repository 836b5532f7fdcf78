"""`from_pyomo`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from leopt.core import Chance, InputError, Problem


def from_pyomo(
    model: Any,
    first_stage: Any,
    uncertain: Any,
    labels: Mapping[str, Any] | None = None,
    chance: Chance | Sequence[Chance] | None = None,
) -> Problem:
    """The two-stage program behind an ordinary `ConcreteModel`.

    `first_stage` are the variables decided before ξ is seen, and `uncertain` the mutable parameters that
    make up ξ, in order. Each is a component, an entry, a slice, a name or a list of those. Every other
    mutable parameter is known data. Entries are labelled by their indices, unless `labels` renames them.
    Each group in `chance` lists constraints of the model that need only hold with its probability.
    """
    if find_spec("pyomo") is None:
        raise InputError("from_pyomo needs Pyomo: pip install 'leopt[pyomo]'.")
    from leopt.modeling.pyomo.translator import translate

    return translate(model, first_stage, uncertain, labels, chance)
