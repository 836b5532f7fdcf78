"""The compiled loops: the search for each observation's best stored dual, and the sum over those."""

from __future__ import annotations

import numpy as np

from leopt.core import Floats, Integers
from leopt.runtime.jit import entry

_BLOCK = 1024  # observations whose running maxima stay in the fastest cache


@entry
def raise_best(
    table: np.ndarray,
    component: Integers,
    coefficients: Floats,
    features: Floats,
    duals: tuple[int, int],
    observations: tuple[int, int],
    best: Floats,
    choice: Integers,
) -> None:
    """Let a range of duals compete on a range of observations.

    Dual `v` scores `table[v, s] + coefficients[v] · features[:, s]` on observation `s`, whose first
    feature is one. `best` and `choice` hold each component's highest score so far, and whose it is.
    """
    scores = np.empty(_BLOCK, np.float32)
    for start in range(observations[0], observations[1], _BLOCK):
        stop = min(start + _BLOCK, observations[1])
        for v in range(duals[0], duals[1]):
            row = table[v, start:stop]
            highest = best[component[v], start:stop]
            chosen = choice[component[v], start:stop]
            for g in range(1, coefficients.shape[1]):
                factor = coefficients[v, g]
                feature = features[g, start:stop]
                for s in range(len(feature)):
                    scores[s] = row[s] + factor * feature[s]
                row = scores[: stop - start]
            constant = coefficients[v, 0]
            for s in range(len(row)):
                score = row[s] + constant
                if score > highest[s]:
                    highest[s] = score
                    chosen[s] = v


@entry
def tally(choice: Integers, features: Floats, weights: Floats, totals: Floats) -> None:
    """Add each observation's features times its weights to the `totals` of the duals that it chose."""
    for chosen in choice:
        for s, v in enumerate(chosen):
            for g in range(features.shape[1]):
                for r in range(weights.shape[1]):
                    totals[v, g, r] += features[s, g] * weights[s, r]
