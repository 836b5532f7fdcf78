"""Choosing the penalty on held-out entries."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from leopt.meals.completion.nuclear import LowRank, NuclearNormProblem

# Round figures. Each trades the time of the search against how near it ends to the best penalty.
_FOLDS = 10
_MAX_FOLDS_USED = 5
_ENOUGH_HELD_OUT = 500  # entries: a small matrix uses several folds to reach it
_RATIO = 0.75  # of each penalty to the one before
_STEPS = 33  # down to a ten-thousandth of the largest penalty
_PATIENCE = 3  # penalties in a row that lower the error by less than the next share
_MIN_GAIN = 1e-3
_CLEAR_RISE = 3  # standard errors
_ROUGH_GAP = 0.02  # the solves only have to rank the penalties


class _Fold:
    """The problem without a tenth of the entries. Its offsets do not see them either."""

    def __init__(
        self, observed: Any, is_held: Any, offsets: bool, max_rank: int, rng: np.random.Generator
    ) -> None:
        training, self.held = (
            sparse.coo_array((observed.data[part], (observed.row[part], observed.col[part])), observed.shape)
            for part in (~is_held, is_held)
        )
        self.problem = NuclearNormProblem(training, offsets, max_rank, rng)

    def squared_errors(self, matrix: LowRank) -> Any:
        cells = self.held.coords
        return (self.held.data - self.problem.offsets.at(*cells) - matrix.at(*cells)) ** 2


def affordable_rank(observed: Any) -> int:
    """Up to this rank, the factors take about as much memory as the entries, or little in any case."""
    return max(max(observed.nnz, 10_000_000) // sum(observed.shape), 50)


def choose_penalty(
    observed: Any, offsets: bool, max_rank: int, max_iter: int, rng: np.random.Generator
) -> tuple[float, LowRank, pd.DataFrame]:
    """The best penalty, a start for its solve, and the path, which ends once the error turns upward."""
    fold_of = rng.permutation(np.resize(np.arange(_FOLDS, dtype=np.int8), observed.nnz))
    used = min(math.ceil(_ENOUGH_HELD_OUT * _FOLDS / observed.nnz), _MAX_FOLDS_USED, observed.nnz)
    folds = [_Fold(observed, fold_of == fold, offsets, max_rank, rng) for fold in range(used)]
    largest = max(fold.problem.largest_penalty() for fold in folds)
    chosen = largest
    start = LowRank.zero(*observed.shape)
    least = np.concatenate([fold.squared_errors(start) for fold in folds])
    path = [(largest, 0, math.sqrt(least.mean()))]
    misses = 0
    for penalty in largest * _RATIO ** np.arange(1, _STEPS if largest else 0):
        matrices = [fold.problem.solve(penalty, _ROUGH_GAP, max_iter, prove=False).matrix for fold in folds]
        errors = np.concatenate(list(map(_Fold.squared_errors, folds, matrices)))
        path.append((penalty, len(matrices[0].values), math.sqrt(errors.mean())))
        rise = errors - least
        misses = 0 if errors.mean() < (1 - _MIN_GAIN) * least.mean() else misses + 1
        if rise.mean() < 0:
            chosen = float(penalty)
            start = matrices[0]
            least = errors
        # Ranks soar past the best penalty, so a clear rise is not waited out.
        if misses == _PATIENCE or rise.mean() > _CLEAR_RISE * rise.std() / math.sqrt(len(rise)):
            break
    return chosen, start, pd.DataFrame(path, columns=["penalty", "rank", "rmse"])
