"""How near an infeasible limit can come to its level."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Floats, InfeasibleError, SolverError, listing
from leopt.core.program import FEASIBILITY
from leopt.solvers.auto import Auto
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.means import with_slack

_FINE = 1e-8  # the relative gap of a search for the least excess


def least_excess(instance: Instance, settings: Settings) -> Floats:
    """Over each entry's level, where their total is least. It is zero if all can be met."""
    assert instance.limits is not None
    result = Auto().run(with_slack(instance), replace(settings, tolerance=_FINE, warm_start=None))
    if result.status == "interrupted":
        raise KeyboardInterrupt
    if result.x is None or result.status != "optimal":
        raise SolverError("No method found how near the limits can come to their levels.")
    excess = result.x[-len(instance.limits) :]
    return np.where(excess > FEASIBILITY, excess, 0.0) if result.bound > 0 else 0 * excess


def infeasibility(instance: Instance, settings: Settings) -> InfeasibleError | None:
    """Of an instance that is feasible without its limits. None if it is with them too."""
    rows = instance.limits
    assert rows is not None
    excess = least_excess(instance, settings)
    missed = np.flatnonzero(excess)
    if not len(missed):
        return None
    entries = [name for limit in rows.limits for name in limit.entries]
    names = [entries[entry] for entry in missed]
    levels = rows.level * rows.unit + 0.0
    reached = (rows.level + excess) * rows.unit
    misses = (
        f"`{entries[entry]}` must be at {'least' if rows.unit[entry] < 0 else 'most'} "
        f"{levels[entry]:.6g}, and the best that it can reach is {reached[entry]:.6g}"
        for entry in missed
    )
    others = " while the other limits hold" if len(rows) > len(missed) else ""
    together = " Those levels can be reached together." if len(missed) > 1 else ""
    return InfeasibleError(
        f"The model is infeasible. No decision meets its limits: {listing(misses, 3)}{others}.{together} "
        "Loosen the level, or the constraints that hold it back.",
        names,
    )
