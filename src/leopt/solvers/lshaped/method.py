"""The multi-cut L-shaped method, stabilized by a trust region."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, Literal

import numpy as np

from leopt.core import InputError, ModelError
from leopt.solvers.instance import Instance, Result, Settings
from leopt.solvers.recourse import kernel_pays
from leopt.solvers.threads import one_blas_thread


def obstacle(instance: Instance) -> str | None:
    """Why the method would not be valid."""
    first, second = instance.problem.first, instance.problem.second
    if second.cones:
        return "needs a second stage without quadratic or conic terms"
    is_binary = first.integer & (np.floor(first.upper.base + 1e-9) <= np.ceil(first.lower.base - 1e-9) + 1)
    if second.integer.any() and (others := np.flatnonzero(instance.linked & ~is_binary)).size:
        return (
            f"takes second-stage integers, such as {second.variables.names[second.integer.argmax()]}, "
            f"only if every decision that reaches it is binary, and {first.variables.names[others[0]]} is not"
        )
    return None


@dataclass(frozen=True)
class LShaped:
    """Solves by decomposition, in time and memory close to linear in the scenarios.

    The first stage may have integers and cones. The second may have integers under binary decisions.

    `groups` is how many sets of scenarios get cuts of their own: more need fewer passes but a larger
    master. `recourse` chooses the second-stage solver. By default both follow from the problem's size.
    """

    groups: int | None = None
    recourse: Literal["auto", "kernel", "highs"] = "auto"
    name: ClassVar[str] = "lshaped"

    def __post_init__(self) -> None:
        if self.groups is not None and not (isinstance(self.groups, Integral) and self.groups >= 1):
            raise InputError(f"groups must be a whole number of at least 1, not {self.groups!r}.")
        if self.recourse not in ("auto", "kernel", "highs"):
            raise InputError(f"recourse must be 'auto', 'kernel' or 'highs', not {self.recourse!r}.")

    def run(self, instance: Instance, settings: Settings) -> Result:
        # These load SciPy, which small solves do without.
        from leopt.solvers.lshaped.branch_and_cut import BranchAndCut
        from leopt.solvers.lshaped.search import Search

        if reason := obstacle(instance):
            raise ModelError(f"method='lshaped' {reason}. Use method='auto'.")
        use_kernel = (
            kernel_pays(instance.effort, settings.repeats)
            if self.recourse == "auto"
            else self.recourse == "kernel"
        )
        search = BranchAndCut if instance.problem.has_integers else Search
        with one_blas_thread():
            return search(instance, settings, "kernel" if use_kernel else "highs", self.groups).run()
