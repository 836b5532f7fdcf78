"""Gradient-boosted trees from LightGBM."""

from functools import cache
from typing import Any

import numpy as np

from leopt.core import Floats

MIN_CELLS = 200  # with fewer, trees add nothing to the regressions; a round figure
MAX_CELLS = 250_000  # more are sampled: they would take long and change little
_SETTINGS = {"verbose": -1, "num_threads": 1, "force_col_wise": True, "deterministic": True, "max_bin": 63}


@cache
def can_boost() -> bool:
    """LightGBM needs the system's OpenMP library, which macOS and slim containers lack."""
    try:
        import lightgbm  # noqa: F401
    except OSError:
        return False
    return True


class Trees:
    """Fits cells `(n, p)` to `y` under LightGBM's `settings`. On one thread, it is the same anywhere."""

    def __init__(
        self, X: np.ndarray, y: Floats, weights: Floats, *, start: Floats | None = None, **settings: Any
    ) -> None:
        import lightgbm

        cells: Any = slice(None)
        if len(y) > MAX_CELLS:
            cells = np.sort(np.random.default_rng(0).choice(len(y), MAX_CELLS, replace=False))
        weights = weights[cells] / weights[cells].mean()
        data = lightgbm.Dataset(
            X[cells], y[cells], weight=weights, init_score=None if start is None else start[cells]
        )
        self._booster = lightgbm.train(_SETTINGS | settings, data)

    def predict(self, X: np.ndarray) -> Floats:
        """For cells `(..., p)`, on the scale of the objective's link and without `start`."""
        found = self._booster.predict(X.reshape(-1, X.shape[-1]), raw_score=True, num_threads=1)
        return np.asarray(found, np.float64).reshape(X.shape[:-1])
