"""How many groups of scenarios get cuts of their own. More need fewer passes, but a larger master."""

import numpy as np

from leopt.core import Integers
from leopt.solvers.instance import Instance

# Round figures. None of them bears on the proof.
MAX_GROUPS = 2_000
MAX_CONIC_GROUPS = 64  # a master on Clarabel starts afresh each time
_CHEAP_GROUPS = 128  # that any master can afford, over all wide components
_MIN_GROUPS = 4
# A group costs the master about `width * (width + _CUT_OVERHEAD)`, and a pass `_PASS_COST` times the size.
_CUT_OVERHEAD = 300
_PASS_COST = 8


def group_counts(instance: Instance, width: Integers, wanted: int | None, most: int) -> Integers:
    """As many groups as leave the master cheaper than a pass. A narrow component needs only a few.

    `width` is how many variables each component's cuts hold.
    """
    if wanted is not None:
        return np.full(len(width), min(wanted, len(instance)))
    affordable = _PASS_COST * instance.size // (1 + int(width @ (width + _CUT_OVERHEAD)))
    wide = max(int(np.count_nonzero(2 * width > width.max())), 1)
    count = max(min(affordable, most // wide), min(most, _CHEAP_GROUPS) // wide, _MIN_GROUPS)
    return np.clip(width**2, 1, min(count, len(instance)))
