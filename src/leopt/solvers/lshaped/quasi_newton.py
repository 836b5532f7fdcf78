"""Steps for a long second stage, whose cost is nearly smooth and whose passes are dear.

A box crawls along the valleys of such a cost. This is a proximal bundle step in the BFGS metric, which
follows them. It only proposes decisions: the master still gives the bound.
"""

from __future__ import annotations

import numpy as np

from leopt.core import Floats
from leopt.core.program import Program
from leopt.solvers.cuts.proximal import ProximalMaster, Tangent
from leopt.solvers.lshaped.cut_generator import TrialPoint

_MIN_COSINE = 1e-9  # between a step and the gradient's change, below which the curvature is rounding
# Round figures, tried on capacity expansion with 20 to 100 decisions.
_RECENT = 5  # steps, whose curvature stands for that of the directions not yet tried
_GOOD_STEP = 0.7  # of its predicted descent, which a step must realize for the weight to fall
_BAD_STEP = -3.0  # and below which it rises. A milder loss is mended by its own cut.
_MAX_WEIGHT = 100.0  # and its reciprocal is the least


class QuasiNewton:
    def __init__(self, first: Program, probabilities: Floats) -> None:
        self._cost = first.cost
        self._probabilities = probabilities
        self._master = ProximalMaster(first)
        self._tangents: list[Tangent] = []
        self._best: Tangent | None = None
        self._secants: list[tuple[Floats, Floats]] = []
        self._weight = 1.0
        self._has_overshot = False

    def learn(self, trial: TrialPoint) -> None:
        if not trial.cuts.is_optimality.all():
            self._master.add_feasibility_cuts(trial.cuts.feasibility_cuts())
            return
        gradient = self._cost + self._probabilities @ trial.cuts.slope
        tangent = Tangent(trial.objective - gradient @ trial.x, gradient, trial.x)
        self._tangents.append(tangent)
        best = self._best or tangent
        is_worse = bool(trial.objective > best.level + best.slope @ best.point)
        self._best = best if is_worse else tangent
        # Until then the search is only leaving a poor start, where penalties rule.
        self._has_overshot |= is_worse and best is not tangent
        step = trial.x - best.point
        change = gradient - best.slope
        if self._has_overshot and step @ change > _MIN_COSINE * np.linalg.norm(step) * np.linalg.norm(change):
            self._secants.append((step, change))

    def judge(self, realized: float) -> None:
        """The last step has given this share of the descent that the master promised."""
        factor = 0.5 if realized > _GOOD_STEP else 2.0 if realized < _BAD_STEP else 1.0
        self._weight = min(max(factor * self._weight, 1 / _MAX_WEIGHT), _MAX_WEIGHT)

    def step(self) -> Floats | None:
        """None until some curvature is known, or if the step's program finds no answer."""
        if self._best is None or len(self._secants) < 2:
            return None
        usual = float(np.median([step @ change / (step @ step) for step, change in self._secants[-_RECENT:]]))
        metric = usual * np.eye(len(self._cost))
        for step, change in self._secants:
            image = metric @ step
            metric += np.outer(change, change) / (step @ change) - np.outer(image, image) / (step @ image)
        levels, slopes, _ = map(np.array, zip(*self._tangents, strict=True))
        centre = self._best.point
        found = self._master.minimize(
            levels + slopes @ centre, slopes, centre, self._weight * usual, metric=metric / usual
        )
        return found.x if found else None
