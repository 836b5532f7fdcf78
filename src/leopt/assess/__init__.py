"""How good a decision is."""

from leopt.assess.bound import GapBound
from leopt.assess.gap import gap_bound, gap_bounds

__all__ = ["GapBound", "gap_bound", "gap_bounds"]
