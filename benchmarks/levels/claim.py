"""What a row of the table of levels is made of."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from simulated_histories import KINDS


class Trial(NamedTuple):
    """One run. `ours` and `exact` are widths of intervals, or whether tests found a true effect."""

    held: float
    """Whether the claim held, or its true chance of holding where that has a closed form."""
    ours: float = np.nan
    exact: float = np.nan


class Claim(NamedTuple):
    name: str
    level: float
    trial: Callable[[str, np.random.Generator], Trial]
    """Takes the kind of history."""
    kinds: Sequence[str] = KINDS
    """Those that the claim can be put to. One about independent draws has no trending history."""
    is_test: bool = False
    histories: str = ""
    """Claims with the same name here meet the same histories, so they can share the work."""
