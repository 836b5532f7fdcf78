"""Loops written so that they run in vector steps."""

from __future__ import annotations

import numpy as np
from numba import int64, uint32
from numpy.typing import NDArray

from leopt.core import Floats
from leopt.runtime.jit import inner, reordering
from leopt.runtime.lanes import INDEX
from leopt.solvers.recourse.kernel.state import Indices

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
def winner(rank: int) -> int:
    """The index of the highest rank, or -1 if its score is zero."""
    return rank & INDEX if rank > INDEX else -1


@inner
def play(tournament: NDArray[np.int64], size: int) -> None:
    """The ranks stand from place `size` on. Each earlier place `p` gets the higher of `2p` and `2p + 1`."""
    for p in range(size - 1, 0, -1):
        tournament[uint32(p)] = max(tournament[uint32(2 * p)], tournament[uint32(2 * p + 1)])


@inner
def enter(tournament: NDArray[np.int64], size: int, rank: int) -> None:
    """Change the rank of one among `size`, and play its matches again."""
    place = uint32(size + (rank & INDEX))
    while place and tournament[place] != rank:
        tournament[place] = rank
        rank = max(rank, tournament[place ^ uint32(1)])
        place = uint32(place >> 1)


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
