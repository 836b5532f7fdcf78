"""The data at which a builder is measured and checked."""

from collections.abc import Iterator

import numpy as np

from leopt.core import Floats, Layout

_FAR = 1, 30, 1e6  # in units of the example. The middle one is for builders that refuse the last.


class Points:
    """Points around `example`, between `lower` and `upper`. They are random, but the same in every run."""

    def __init__(self, layout: Layout, example: Floats, lower: Floats, upper: Floats) -> None:
        self.example = example
        self._lower = lower
        largest = [np.full(block.size, abs(example[span]).max() or 1.0) for block, span in layout.spans()]
        self._size = np.where(example != 0, abs(example), np.concatenate([[], *largest]))
        # An entry that has only one value, such as the sun at night, still needs a step.
        self._upper = upper = np.where(lower < upper, upper, lower + self._size)
        # Steps go towards zero where they can, since a share or a rate may have a limit that is not declared.
        down = np.minimum(self._size, example - lower)
        up = np.minimum(self._size, upper - example)
        goes_down = np.where(example > 0, down >= up / 4, down > 4 * up)
        self._room = np.where(goes_down, -down, up)
        self.base = example + self._room * self._shares(0, 0.03, 0.1)
        self.step = self._room * self._shares(1, 0.3, 0.5)

    def _shares(self, stream: int, least: float, most: float) -> Floats:
        return np.random.default_rng(stream).uniform(least, most, len(self.example))

    def _inside(self, sizes: Floats) -> Floats:
        return np.clip(self.example + self._size * sizes, self._lower, self._upper)

    @property
    def near(self) -> Floats:
        return self.example + self._room * self._shares(2, 0.01, 0.99)

    @property
    def distant(self) -> Floats:
        return self._inside(_FAR[-1] * self._shares(3, 0.5, 1))

    @property
    def lowest(self) -> Floats:
        return self._inside(-_FAR[-1] * self._shares(3, 0.5, 1))

    def far(self) -> Iterator[Floats]:
        """Ever further above and below the example, and with some entries above and the others below."""
        seen = set()
        for stream, distance in enumerate(_FAR, 4):
            sizes = distance * self._shares(stream, 0.5, 1)
            signs = np.sign(self._shares(stream + len(_FAR), -1, 1))
            for point in map(self._inside, (sizes, -sizes, signs * sizes)):
                if point.tobytes() not in seen:
                    seen.add(point.tobytes())
                    yield point
