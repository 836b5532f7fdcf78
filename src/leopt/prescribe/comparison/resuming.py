"""The checkpoint of `compare`."""

from typing import Any

import numpy as np

from leopt.core import Problem
from leopt.formats.checkpoint import Checkpoint
from leopt.formats.fingerprint import PLACES
from leopt.prescribe.comparison.dataset import Dataset
from leopt.prescribe.comparison.judging import Attempt
from leopt.prescribe.comparison.splits import Fold


def checkpoint_of(
    path: Any,
    problem: Problem,
    planners: dict[Any, Any],
    data: Dataset,
    folds: list[Fold],
    settings: dict[str, Any],
    seed: int,
) -> Checkpoint | None:
    """It holds what the folds found. Options that only judge those findings may change between runs."""
    if path is None:
        return None
    whole = data.take(np.arange(len(data)))
    inputs = {"the problem": problem, "X": whole.X, "Y": whole.Y, "seed": seed}
    inputs |= {"the split (cv, gap, groups, test)": folds, "the list of candidates": list(planners)}
    inputs |= {name: value for name, value in settings.items() if name not in PLACES}
    inputs |= {f"the candidate {name!r}": one for name, one in planners.items()}
    return Checkpoint(path, "compare", inputs, {"Attempt": Attempt})
