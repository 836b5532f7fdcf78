"""Solutions of integer programs, which stay feasible whatever the costs."""

import numpy as np

from leopt.core import Floats, Integers

# Round figures that bound the time of a look-up, and the memory at 16 MB.
_MAX_POINTS = 2048
_MAX_NUMBERS = 2**21


class SolutionCache:
    """The latest distinct points, each with the group of rows for which it is feasible."""

    def __init__(self, columns: int) -> None:
        size = max(min(_MAX_POINTS, _MAX_NUMBERS // columns), 1)
        self._points = np.zeros((size, columns))
        self._group = np.full(size, -1)
        self._places: dict[tuple[int, bytes], int] = {}

    def __len__(self) -> int:
        return len(self._places)

    def add(self, groups: Integers, points: Floats) -> None:
        for group, point in zip(groups.tolist(), points + 0.0, strict=True):
            key = group, point.tobytes()
            if key not in self._places and len(self) == len(self._points):
                place = self._places.pop(next(iter(self._places)))
            else:
                place = self._places.pop(key, len(self))
            self._places[key] = place
            self._points[place] = point
            self._group[place] = group

    def best(self, groups: Integers, costs: Floats) -> Floats:
        """The cheapest point for each row of `costs`, or NaN where its group has none."""
        used = slice(max(len(self), 1))
        values = np.where(groups[:, None] == self._group[used], costs @ self._points[used].T, np.inf)
        best = values.argmin(axis=1)
        return np.where((self._group[best] == groups)[:, None], self._points[best], np.nan)
