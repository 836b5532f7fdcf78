"""The multi-cut L-shaped method, stabilized by a trust region."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from leopt.backends.program import whole_bounds
from leopt.core import ModelError
from leopt.core.arguments import check_choice, whole_number
from leopt.runtime.threads import one_blas_thread
from leopt.solvers.instance import Instance, Result, Settings
from leopt.solvers.recourse import kernel_pays


def obstacle(instance: Instance) -> str | None:
    """Why the method would not be valid."""
    first = instance.problem.first
    second = instance.problem.second
    if second.cones:
        return "needs a second stage without quadratic or conic terms"
    lower, upper = whole_bounds(first.lower.base, first.upper.base, first.integer)
    is_binary = first.integer & (upper <= lower + 1)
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
        if self.groups is not None:
            whole_number("groups", self.groups, 1)
        check_choice("recourse", self.recourse, ("auto", "kernel", "highs"))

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
