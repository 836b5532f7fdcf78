"""The trust region, which keeps the master from proposing points where its model knows nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

from leopt.core import Floats


@dataclass(frozen=True)
class Box:
    """No coordinate moves further than `radius` from `centre`."""

    centre: Floats
    radius: float

    @staticmethod
    def around(centre: Floats, share: float) -> Box:
        return Box(centre, share * max(1.0, abs(centre).max(initial=0.0)))

    def widened(self, factor: float) -> Box:
        return replace(self, radius=factor * self.radius)

    def after(self, x: Floats, realized: float) -> Box:
        """The region once the step to `x` has given this share of the descent that the model promised."""
        step = float(abs(x - self.centre).max())
        if realized > 0:
            return Box(x, max(self.radius, 2 * step) if realized > 0.5 else self.radius)
        return Box(self.centre, min(step, self.radius) / min(max(-realized, 2.0), 4.0))
