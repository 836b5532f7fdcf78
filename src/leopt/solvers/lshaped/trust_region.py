"""The trust region, which keeps the master from proposing points where its model knows nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leopt.core import Booleans, Floats

WIDENING = 4  # the factor by which a box grows where it gives no step
MAX_WIDENINGS = 24  # together 3e14, past which a float holds nothing of the first box
_GOOD_STEP = 0.5  # of its predicted descent, which a step must realize for the region to grow


@dataclass(frozen=True)
class Box:
    """No coordinate that is `held` moves further than `radius` from `centre`."""

    centre: Floats
    radius: float
    held: Booleans | bool = True

    @staticmethod
    def around(centre: Floats, share: float, held: Booleans | bool = True) -> Box:
        return Box(centre, share * abs(centre).max(initial=1.0, where=held), held)

    def within(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """These bounds, narrowed to the box."""
        reach = np.where(self.held, self.radius, np.inf)
        return np.maximum(lower, self.centre - reach), np.minimum(upper, self.centre + reach)

    def widened(self, factor: float) -> Box:
        return replace(self, radius=factor * self.radius)

    def after(self, x: Floats, realized: float) -> Box:
        """The region once the step to `x` has given this share of the descent that the model promised."""
        step = float(abs(x - self.centre).max(initial=0.0, where=self.held))
        if realized > _GOOD_STEP:
            return replace(self, centre=x, radius=max(self.radius, 2 * step))
        if realized > 0:
            return replace(self, centre=x)
        # The worse the step, the more the region shrinks: to between a half and a quarter of it.
        return replace(self, radius=min(step, self.radius) / min(max(-realized, 2.0), 4.0))
