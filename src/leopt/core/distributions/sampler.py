"""A distribution that is known only through the user's sampling function."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from leopt.core.arguments import check_call
from leopt.core.arrays import Floats, finite_numbers
from leopt.core.distributions.base import USE_A_SAMPLE, Distribution, fits_in_memory
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import InputError, located


def position(rng: np.random.Generator) -> str:
    """A value that changes whenever `rng` is drawn from or spawned."""
    return repr((rng.bit_generator.state, getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)))


class Sampler(Distribution):
    """Scenarios from `source(n, rng)`, or `source.sample(n, rng)`, where `rng` is a NumPy generator.

    leopt may make extra calls, to learn the columns and to tell them from the rows. To drive another library,
    seed it with `int(rng.integers(2**32))`. Join an array for each entry with `np.column_stack`.

    Args:
        source: The function or object. It returns `n` independent rows: an array, a DataFrame, or a dict of
            arrays by parameter name or label, but not a tuple with an array for each entry. An object's own
            `mean`, `support`, `size` with `enumerate`, and `draws` with `from_uniform` are used where it has
            them.
        mean: The entries' means, if they are known. Shape `(k,)`, in the order of the function's columns.
        support: The lower and the upper limits, each one number or `(k,)`.

    Raises:
        InputError: `source` does not take `(n, rng)`. Or, when it is called, it gives the wrong number of
            rows, other columns than before, a value that is not finite or is outside `support`, or rows that
            vary although it never drew from `rng`.
    """

    def __init__(self, source: Any, mean: Any = None, support: tuple[Any, Any] | None = None) -> None:
        self._source = source
        self._function = getattr(source, "sample", source)
        if not callable(self._function):
            raise InputError(f"A Sampler takes a function of (n, rng), not {source!r}.")
        self._name = f"The sampling function {getattr(self._function, '__qualname__', type(source).__name__)}"
        check_call(self._function, self._name, "n", "rng")
        mean = self._own("mean", mean)
        support = self._own("support", support)
        self._mean = None if mean is None else finite_numbers(mean, "The sampler's means").ravel()
        self._labels = list(mean.index) if hasattr(mean, "iloc") and mean.ndim == 1 else None
        self._support = (-math.inf, math.inf) if support is None else support
        self._first: Scenarios | None = None

    def _own(self, name: str, given: Any) -> Any:
        value = getattr(self._source, name, None) if given is None else given
        return value() if callable(value) else value

    def __repr__(self) -> str:
        return f"<Sampler: {self._name.rpartition(' ')[2]}>"

    def _example(self) -> Scenarios:
        """A row with the shape and names of them all. It is drawn early only if they are needed."""
        if self._first is None:
            self._draw(2, np.random.default_rng(0))
        assert self._first is not None
        return self._first

    @property
    def columns(self) -> Any:  # type: ignore[override]
        return self._example().columns

    @property
    def entry_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._example().entry_shape

    @property
    def dimension(self) -> int:
        return self._example().dimension

    @property
    def size(self) -> float:
        return getattr(self._source, "size", math.inf) if hasattr(self._source, "enumerate") else math.inf

    @property
    def draws(self) -> int:
        return getattr(self._source, "draws", None) or self.dimension

    @property
    def has_uniform_map(self) -> bool:
        return hasattr(self._source, "from_uniform")

    @property
    def has_mean(self) -> bool:
        return self._mean is not None

    @property
    def mean(self) -> Floats:
        if self._mean is None:
            raise InputError(f"{self._name} has no known mean. Give one: leopt.Sampler(function, mean=...).")
        if len(self._mean) != self.dimension:
            raise InputError(f"{self._name} gives {self.dimension} entries, but {len(self._mean)} means.")
        if self._labels and self.columns and set(self._labels) == set(self.columns):
            return self._mean[[self._labels.index(column) for column in self.columns]]
        return self._mean.copy()

    @property
    def support(self) -> tuple[Floats, Floats]:
        try:
            lower, upper = (np.full(self.dimension, np.ravel(side), float) for side in self._support)
        except (TypeError, ValueError):
            raise InputError(
                f"support must be (lower, upper), each one number or {self.dimension}, not {self._support!r}."
            ) from None
        return lower, upper

    def from_uniform(self, uniform: Floats) -> Floats:
        if not self.has_uniform_map:
            raise InputError(f"{self._name} has no map from uniform numbers, so it cannot be stratified.")
        return self._table(self._source.from_uniform(uniform), len(uniform)).values

    def enumerate(self) -> Scenarios:
        if hasattr(self._source, "enumerate"):
            return self._source.enumerate()
        raise InputError(f"{self._name} cannot list its scenarios.", hint=USE_A_SAMPLE)

    def _fits(self, n: int) -> bool:
        # A few rows cannot fill the memory, so they need no trial call to learn their width.
        return n <= 100_000 or fits_in_memory(n, self.dimension)

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        before = position(rng)
        table = self._table(self._function(n, rng), n)
        if position(rng) == before and (table.values != table.values[0]).any():
            raise InputError(
                f"{self._name} did not draw from the rng that it was given, so its batches may repeat each "
                "other and no seed controls them. Write rng.normal(...), or rvs(..., random_state=rng)."
            )
        if self._first is None:
            if 1 < n <= table.dimension:  # a row for each entry may look like `n` scenarios, but not twice
                self._table(self._function(n + 1, np.random.default_rng(0)), n + 1)
            self._first = table.as_sample(table.values[:1])
        first = self._first
        if (table.dimension, table.columns) != (first.dimension, first.columns):
            was, now = (one.columns or one.dimension for one in (first, table))
            raise InputError(f"{self._name} changed its columns between calls, from {was} to {now}.")
        lower, upper = self.support
        if (outside := (table.values < lower) | (table.values > upper)).any():
            value = table.values[outside][0]
            entry = np.argwhere(outside)[0, 1]
            raise InputError(f"{self._name} gave {value:g} in column {entry}, outside its support.")
        return table.values

    def _table(self, drawn: Any, n: int) -> Scenarios:
        with located(f"{self._name}, asked for {n:,} scenarios"):
            if drawn is None:
                raise InputError("it returned None.")
            if isinstance(drawn, Mapping):  # a number here is one draw, and must not stand for all
                for values in drawn.values():
                    _rows(Scenarios(values), n)
            return _rows(drawn if isinstance(drawn, Scenarios) else Scenarios(drawn), n)


def _rows(table: Scenarios, n: int) -> Scenarios:
    if len(table) != n:
        hint = "Transpose the result." if table.dimension == n else None
        raise InputError(f"it must give {n} rows, not {len(table)}.", hint=hint)
    if np.ptp(table.weights) > 0:
        raise InputError("its rows must be equally likely, but they have weights.")
    return table
