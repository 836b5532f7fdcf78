"""Loops written so that they run in vector steps."""

from __future__ import annotations

import numpy as np
from numba import int64, uint32

from leopt.core import Floats
from leopt.runtime.jit import inner, reordering
from leopt.solvers.recourse.kernel.state import Indices

INDEX = 2**24 - 1
VECTOR_GAIN = 8  # how many times faster a loop runs over all entries than over a list
_MIN_LISTED = 500


@reordering
def dot(one: Floats, other: Floats) -> float:
    """Over the length of `other`."""
    total = 0.0
    for i in range(len(other)):
        total += one[i] * other[i]
    return total


@inner
def ranked(score: float, index: int) -> int:
    """A number that orders as `score` does, if that is not negative, with `index` in its low bits.

    The search for the largest of these runs in vector steps, which that for a float's place cannot.
    """
    return int(np.float64(score).view(np.int64) & ~INDEX) | int64(index)


@inner
def list_nonzeros(vector: Floats, places: Indices) -> int:
    """If they are few enough to pay, list them and return how many. Else -1."""
    count = 0
    for i in range(len(vector)):
        count += vector[i] != 0.0
    if VECTOR_GAIN * count + _MIN_LISTED > len(vector):
        return -1
    count = 0
    for i in range(len(vector)):
        places[uint32(count)] = i
        count += vector[i] != 0.0
    return count


@inner
def add(total: Floats, factor: float, vector: Floats, places: Indices, listed: int) -> None:
    """Add a multiple of `vector`, whose nonzeros are as `list_nonzeros` left them."""
    if listed < 0:
        for i in range(len(total)):
            total[i] += factor * vector[i]
    else:
        for i in places[:listed]:
            total[i] += factor * vector[i]
