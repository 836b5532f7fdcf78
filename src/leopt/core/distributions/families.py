"""Normal and uniform entries, and the product of independent distributions."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leopt.core.arrays import Floats, finite_numbers
from leopt.core.distributions.base import Distribution, fits_in_memory
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import InputError


def _pair(one: Any, other: Any, what: str) -> tuple[Floats, Floats, Sequence[Hashable] | None]:
    """Both at one length, and the labels of a Series among them, by which its entries meet the model."""
    indexes = [values.index for values in (one, other) if hasattr(values, "iloc") and values.ndim == 1]
    if indexes and not indexes[0].equals(indexes[-1]):
        raise InputError(f"{what} have different indexes.")
    first, second = (finite_numbers(values, what).ravel() for values in (one, other))
    if len(first) != len(second) and 1 not in (len(first), len(second)):
        raise InputError(f"{what} differ in length: {len(first)} and {len(second)}.")
    first, second = np.broadcast_arrays(first, second)
    return first, second, tuple(indexes[0]) if indexes and len(indexes[0]) == len(first) else None


def above_zero(uniform: Floats) -> Floats:
    """At 0 a quantile function is infinite, or one below a discrete support."""
    return np.maximum(uniform, 2.0**-54)


class Normal(Distribution):
    """Independent normal entries.

    Args:
        mean: Shape `(k,)`, or one number for all. A Series names the entries.
        deviation: The standard deviations, likewise. An entry with zero is certain.

    Raises:
        InputError: The two differ in length or labels, or a deviation is negative.
    """

    def __init__(self, mean: ArrayLike, deviation: ArrayLike) -> None:
        self._mean, self._deviation, self.columns = _pair(
            mean, deviation, "The means and standard deviations"
        )
        if (self._deviation < 0).any():
            raise InputError(
                f"A standard deviation cannot be negative, but one is {self._deviation.min():g}."
            )

    @property
    def mean(self) -> Floats:
        return self._mean.copy()

    @property
    def deviation(self) -> Floats:
        return self._deviation.copy()

    @property
    def support(self) -> tuple[Floats, Floats]:
        reach = np.where(self._deviation > 0, np.inf, 0.0)
        return self._mean - reach, self._mean + reach

    def from_uniform(self, uniform: Floats) -> Floats:
        from scipy.special import ndtri

        return self._mean + self._deviation * ndtri(above_zero(uniform))


class Uniform(Distribution):
    """Independent entries, each uniform between its lower and upper limit.

    Args:
        lower: Shape `(k,)`, or one number for all. A Series names the entries.
        upper: Likewise.

    Raises:
        InputError: The two differ in length or labels, or a lower limit is above its upper one.
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self._lower, self._upper, self.columns = _pair(lower, upper, "The lower and upper limits")
        crossed = np.flatnonzero(self._lower > self._upper)
        if crossed.size:
            raise InputError(f"The lower limit of entry {crossed[0]} is above its upper limit.")

    @property
    def mean(self) -> Floats:
        return (self._lower + self._upper) / 2

    @property
    def support(self) -> tuple[Floats, Floats]:
        return self._lower.copy(), self._upper.copy()

    def from_uniform(self, uniform: Floats) -> Floats:
        return self._lower + (self._upper - self._lower) * uniform


class Independent(Distribution):
    """Independent distributions side by side, with their entries in order.

    Args:
        parts: leopt distributions. `as_distribution` takes a list of any kind.
        columns: A name for each entry. By default the parts' own. If only some parts have names, all meet
            the model by position, and a name in the wrong place is refused.

    Raises:
        InputError: There is no part, or one is not a leopt distribution.
    """

    def __init__(self, parts: Sequence[Distribution], columns: Sequence[Hashable] | None = None) -> None:
        self.parts = tuple(parts)
        if not self.parts or not all(isinstance(part, Distribution) for part in self.parts):
            raise InputError("Independent takes a list of one or more leopt distributions.")
        # Named columns must not lose their names, or they would meet the model by position.
        if columns is None and any(part.columns for part in self.parts):
            columns = [name for part in self.parts for name in part.columns or [None] * part.dimension]
        self.columns = None if columns is None else list(columns)

    def __repr__(self) -> str:
        return f"<Independent: {len(self.parts)} parts, {self.dimension} entries>"

    @property
    def has_uniform_map(self) -> bool:
        return all(part.has_uniform_map for part in self.parts)

    @property
    def has_mean(self) -> bool:
        return all(part.has_mean for part in self.parts)

    @property
    def dimension(self) -> int:
        return sum(part.dimension for part in self.parts)

    @property
    def size(self) -> float:
        sizes = [part.size for part in self.parts]
        return math.inf if math.inf in sizes else math.prod(sizes)

    @property
    def draws(self) -> int:
        return sum(part.draws for part in self.parts)

    @property
    def mean(self) -> Floats:
        return np.concatenate([part.mean for part in self.parts])

    @property
    def support(self) -> tuple[Floats, Floats]:
        lower, upper = zip(*(part.support for part in self.parts), strict=True)
        return np.concatenate(lower), np.concatenate(upper)

    @property
    def tables(self) -> list[Scenarios | None]:
        return [table for part in self.parts for table in part.tables]

    @property
    def is_opaque(self) -> bool:
        return all(part.is_opaque for part in self.parts)

    @property
    def known_tails(self) -> list[bool]:
        return [is_known for part in self.parts for is_known in part.known_tails]

    def _shares(self, uniform: Floats) -> Iterator[tuple[Distribution, Floats]]:
        ends = np.cumsum([part.draws for part in self.parts[:-1]], dtype=int)
        return zip(self.parts, np.split(uniform, ends, axis=1), strict=True)

    def from_uniform(self, uniform: Floats) -> Floats:
        return np.hstack([part.from_uniform(share) for part, share in self._shares(uniform)])

    def steered(self, uniform: Floats, rng: np.random.Generator) -> Floats:
        return np.hstack([part.steered(share, rng) for part, share in self._shares(uniform)])

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        if self.has_uniform_map:
            return super()._draw(n, rng)
        return np.hstack([part.sample(n, rng).values for part in self.parts])

    def enumerate(self) -> Scenarios:
        if not fits_in_memory(self.size, self.dimension):
            return super().enumerate()
        tables = [part.enumerate() for part in self.parts]
        values = np.empty((int(self.size), self.dimension))
        weights = np.ones(1)
        start = 0
        for table in tables:
            grid = values.reshape(len(weights), len(table), len(values) // len(weights) // len(table), -1)
            grid[..., start : start + table.dimension] = table.values[:, None]
            weights = np.outer(weights, table.weights).ravel()
            start = start + table.dimension
        return Scenarios(values, weights, exact=all(table.exact for table in tables), columns=self.columns)
