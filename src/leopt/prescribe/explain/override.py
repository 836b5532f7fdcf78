"""What it costs to depart from a decision."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leopt.core import (
    Decision,
    Floats,
    Hint,
    InfeasibleError,
    InputError,
    Layout,
    Option,
    SolverError,
    Stage,
    finite_numbers,
    listing,
)
from leopt.core.layout import key_name, label_text
from leopt.core.long_layout import is_long
from leopt.prescribe.explain.case import Case, fixed

_HAIR = 1e-9  # by which a printed quantity may differ from the solver's, or an equal objective


class Overrides:
    """Prices changes to the decision of `case`, whose entries are `decisions`.

    `keys` has each entry's keys as text, by which an override may name it too.
    """

    def __init__(self, case: Case, decisions: Layout, keys: list[str], objective: float) -> None:
        self._case = case
        self._decisions = decisions
        self._keys = keys
        self._objective = objective

    def cost(self, override: Any, replan: bool) -> float:
        """As `Explanation.cost_of`."""
        case = self._case
        wanted = self._values(override)
        is_given = ~np.isnan(wanted)
        decision = np.where(is_given, wanted, case.decision)
        is_changed = ~np.isclose(decision, case.decision, rtol=_HAIR, atol=_HAIR)
        if not is_changed.any():
            return 0.0
        decision = np.where(is_changed, decision, case.decision)
        program = case.program._replace(first_stage=decision[: len(case.program.first_stage)])
        if (is_changed & case.is_control).any():
            program = case.at(decision)
        self._check(program.problem.first, program.first_stage, is_changed)
        try:
            held = is_given | case.is_control | (not replan)
            solution = case.solve(fixed(program, held), program.scenarios)
        except InfeasibleError as error:
            names = [name for name in error.constraints if "bound" not in name]
            raise InfeasibleError(
                f"The override ({self._decisions.describe(decision, np.flatnonzero(is_changed))}) "
                + (f"breaks {listing(names)}." if names else f"is not feasible. {error.cause}"),
                names,
                hint=None
                if replan
                else Hint(Option("replan", True), " may let the other entries make room."),
            ) from None
        if solution.decision is None:
            raise SolverError("The override has no cost yet: time_limit ran out before one was found.")
        cost = float(program.problem.sign * (solution.objective - self._objective))
        return cost if abs(cost) > _HAIR * abs(self._objective) else 0.0

    def _check(self, first: Stage, values: Floats, is_changed: np.ndarray) -> None:
        """Fixing an entry replaces its bounds, so they are checked here."""
        for entry in np.flatnonzero(is_changed[: len(values)]):
            name = self._decisions.names[entry]
            low = first.lower.base[entry]
            high = first.upper.base[entry]
            if not low <= values[entry] <= high:
                raise InputError(f"{name} must be from {low:g} to {high:g}, not {values[entry]:g}.")
            if first.integer[entry] and values[entry] % 1:
                raise InputError(f"{name} must be a whole number, not {values[entry]:g}.")

    def _values(self, override: Any) -> Floats:
        """With NaN for the entries that it leaves alone."""
        layout = self._decisions
        uncertain = self._case.program.problem.uncertain
        if is_long(override, layout) or not (isinstance(override, Mapping) or _is_series(override)):
            return Decision.parse(layout, override, uncertain).vector
        values = np.full(layout.size, np.nan)
        for key, value in override.items():
            name = key_name(key)
            what = f"The override of {label_text(name)}"
            if name in layout.by_name:
                block, span = layout.by_name[name]
                value = np.full(block.shape, value) if np.isscalar(value) else value
                values[span] = block.arrange(value, what).ravel()
            elif (number := finite_numbers(value, what)).size == 1:
                values[self._entry(name)] = number.item()
            else:
                raise InputError(f"{what} must be one number, but it has {number.size}.")
        return values

    def _entry(self, name: Any) -> int:
        layout = self._decisions
        text = label_text(name)
        if (found := layout.find(text)) is not None and layout.names[found] == text:
            return found
        matches = [entry for entry, keys in enumerate(self._keys) if keys == text]
        if len(matches) > 1:
            names = listing((repr(layout.names[entry]) for entry in matches), 3)
            raise InputError(f"The override of {text} could mean {names}. Name one in full.")
        if found is None and not matches:
            raise InputError(
                f"The decision has no entry {text!r}. It has {listing(map(repr, layout.names))}."
            )
        return matches[0] if found is None else found


def _is_series(given: Any) -> bool:
    return hasattr(given, "iloc") and given.ndim == 1
