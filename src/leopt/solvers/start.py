"""The decision that a user gives `solve` to begin from."""

from __future__ import annotations

from leopt.core import Decision
from leopt.solvers.evaluate import completed
from leopt.solvers.instance import Instance, WarmStart

_RADIUS = 0.03  # of the first trust region: wider than for a like solve, since the start may be poor


class Start(Decision):
    _what = "The start"
    _absent = "The start holds no decision. A solve that is stopped early may not have found one."

    def warm_start(self, instance: Instance) -> WarmStart:
        """Raises InfeasibleError if it breaks a constraint of the first stage."""
        (x,) = completed(instance, self.vector[None])
        return WarmStart(start=x * instance.scaling.columns[: len(x)], radius=_RADIUS, is_guess=True)
