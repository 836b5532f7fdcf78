"""Puts values into the variables and parameters of the user's own model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from leopt.core import InputError, Integers, Problem, listing
from leopt.core.decision import Values, flat_names, flat_text
from leopt.modeling.numeric.model import library, library_of, model_in, name_text


def write_values(model: Any, problem: Problem, variables: Sequence[Values], data: Sequence[Values]) -> None:
    """`variables` are the decision and perhaps a second stage. `data` go into the parameters."""
    if library_of(model) == "mps":
        raise InputError(f"The model must be an object in memory, not the text {str(model)!r}.")
    model = model_in(model)
    own = library(model)
    entries = _Entries(own.entries(model), problem, has_indices=library_of(model) != "cvxpy")
    values = np.full(entries.count, np.nan)
    # Only from_cvxpy and from_pyomo name their data after the model's parameters.
    for stage, part in enumerate([*variables, *(data if problem.snapshot else ())]):
        for (block, span), places in zip(part.layout.spans(), entries.places(part, stage), strict=True):
            is_missing = places < 0
            # PuLP's model does not hold a variable whose coefficients are all zero.
            is_foreign = is_missing.all() and stage == 0 if entries.is_flat else is_missing.any()
            if is_foreign and stage < len(variables):
                names = np.array(part.layout.names[span])[is_missing]
                raise InputError(
                    f"The model has no variable {listing(names, 3)}, so {block.name} cannot be set."
                )
            values[places[~is_missing]] = part.vector[span][~is_missing]
    own.write(model, values)


class _Entries:
    """The names in the user's model. Without `has_indices`, they count entries and do not label them."""

    def __init__(self, names: Sequence[Any], problem: Problem, has_indices: bool) -> None:
        self._has_indices = has_indices
        self.count = len(names)
        self.is_flat = all(isinstance(name, str) for name in names)
        texts = map(flat_text if self.is_flat else name_text, names)
        self._places = dict(zip(texts, range(len(names)), strict=True))
        self._families = defaultdict[str, list[int]](list)
        # With labels=, and with slices, entries are known by their order and not by the model's names.
        for place, name in enumerate(names if problem.snapshot else ()):
            self._families[name[0]].append(place)
        self._sliced = problem.sliced or {}

    def places(self, values: Values, stage: int) -> list[Integers]:
        """For each block, where its entries are, or -1."""
        names = flat_names(values.layout) if self.is_flat else values.layout.names
        by_name = np.array([self._places.get(name, -1) for name in names], np.int64)
        found = []
        for block, span in values.layout.spans():
            in_order = np.array(self._families[block.name], np.int64)
            in_first = self._sliced.get(block.name)
            if in_first is not None and in_first.size == len(in_order):
                found.append(in_order[in_first.ravel() == (stage == 0)])
            elif len(in_order) == block.size and not (self._has_indices and (by_name[span] >= 0).all()):
                found.append(in_order)
            else:
                found.append(by_name[span])
        return found
