"""The trust region, which keeps the master from proposing points where its model knows nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

from leopt.core import Floats

P = dict(share=0.5, sub=10, least=160, r0=0.1, grow=2, kappa=4, good=0.5, bad=0, sm=1, most=4, shrink=2, subtol=1e-4, idle=4, rlo=0.003, rhi=0.1, log=0, prune=0,use=1e-2)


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
        if realized > P["good"]:
            return Box(x, max(self.radius, P["grow"] * step))
        if realized > 0:
            return Box(x, self.radius)
        if realized < -P["bad"]:
            return Box(self.centre, min(step, self.radius) / min(max(-realized * P["sm"], P["shrink"]), P["most"]))
        return self
