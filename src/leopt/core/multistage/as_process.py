"""Whatever a user gives as the outcomes of several periods, as a `Process`."""

from __future__ import annotations

from numbers import Real
from typing import Any

from leopt.core.distributions.base import Distribution
from leopt.core.errors import InputError, located
from leopt.core.multistage.nodes import as_outcome
from leopt.core.multistage.process import Process
from leopt.core.multistage.stagewise import Stagewise


def as_process(anything: Any) -> Process:
    """A `Process` from one distribution for all periods, or from a list or tuple with one for each.

    Each is anything that `as_distribution` takes, a number for a certain outcome, or None for no outcome.
    """
    if isinstance(anything, Process):
        return anything
    if not isinstance(anything, list | tuple):
        return Stagewise(as_outcome(anything))
    if not anything:
        raise InputError("The process is an empty list. It needs a distribution for each period.")
    if len(anything) > 1 and all(map(_is_number, anything)):
        raise InputError(
            "A list of plain numbers is ambiguous as a process.",
            hint="Write leopt.Scenarios(values) if every period draws one of them, or "
            "leopt.ScenarioTree([values]) if they are the certain outcomes of successive periods.",
        )
    made: dict[int, Distribution] = {}  # an item that is repeated is sampled once
    for period, item in enumerate(anything):
        if id(item) not in made:
            with located(f"The process in period {period}"):
                made[id(item)] = as_outcome(item)
    return Stagewise([made[id(item)] for item in anything])


def _is_number(item: Any) -> bool:
    is_wrapped = isinstance(item, list | tuple) and len(item) == 1
    return isinstance(item[0] if is_wrapped else item, Real)
