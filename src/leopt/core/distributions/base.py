"""What solvers need from a distribution of ξ."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from leopt.core.arguments import whole_number
from leopt.core.arrays import Floats
from leopt.core.errors import Hint, InputError, Option

if TYPE_CHECKING:
    from leopt.core.distributions.scenarios import Scenarios

Seed = int | np.random.Generator | np.random.SeedSequence | None

MAX_SCENARIOS = 10_000_000
MAX_VALUES = 250_000_000  # 2 GB
_PIECE = 2**22  # values drawn at once: 32 MB of scratch, and few calls

USE_A_SAMPLE = Hint(
    "Use a sample: ",
    Option("samples", 1000, in_python="leopt.as_distribution(distribution).sample(1000, rng=0)"),
    ". Its optimum is an estimate; certify bounds the gap on the distribution.",
)


def fits_in_memory(scenarios: float, dimension: int) -> bool:
    return scenarios <= MAX_SCENARIOS and scenarios * dimension <= MAX_VALUES


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"A seed must be a whole number of at least 0 or a Generator, not {seed!r}."
        ) from None


def fresh_entropy(seed: Seed, purpose: bytes = b"") -> list[int]:
    """The seed of streams that `seed` fixes, but that neither its own sample nor another `purpose` uses."""
    entropy: list[int] = generator(seed).integers(2**63, size=2).tolist()
    return [int.from_bytes(purpose), *entropy] if purpose else entropy


class Distribution(ABC):
    """A distribution of the uncertain numbers, defined by a map from uniform numbers.

    To add your own, subclass it and write `mean`, `support` and `from_uniform`. That map lets plain,
    stratified and quasi-random samples share one implementation. The entries come in the order of `columns`,
    which need not be the model's.
    """

    columns: Sequence[Hashable] | None = None
    """The entries' names, if they have any."""
    entry_shape: tuple[int, ...] = ()
    """The shape of one scenario, where that is a matrix."""

    @property
    def has_uniform_map(self) -> bool:
        """Whether `from_uniform` works. A sampling function has no such map."""
        return True

    @property
    def has_mean(self) -> bool:
        """Whether `mean` is known and finite."""
        return True

    @property
    def dimension(self) -> int:
        return len(self.mean)

    @property
    def size(self) -> float:
        """The number of scenarios, which is infinite for a continuous distribution."""
        return math.inf

    @property
    def draws(self) -> int:
        """How many uniform numbers make one scenario."""
        return self.dimension

    @property
    def tables(self) -> list[Scenarios | None]:
        """For each uniform number, the table from which it picks a row, if there is one."""
        return [None] * self.draws

    @property
    def is_opaque(self) -> bool:
        """Whether every entry is known only by its draws."""
        return not self.has_uniform_map

    @property
    def known_tails(self) -> list[bool]:
        """For each uniform number, whether it can be steered far into its tails."""
        return [self.has_uniform_map] * self.draws

    @property
    def has_known_tails(self) -> bool:
        """If not, only draws can show how heavy some of them are."""
        return not self.is_opaque and all(self.known_tails)

    @property
    @abstractmethod
    def mean(self) -> Floats:
        """Shape `(k,)`. It raises `InputError` unless `has_mean` is true."""

    @property
    @abstractmethod
    def support(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each entry, or wider limits where those are unknown."""

    @abstractmethod
    def from_uniform(self, uniform: Floats) -> Floats:
        """Turn uniform numbers into scenarios.

        Args:
            uniform: Shape `(n, draws)`, from 0 to below 1.

        Returns:
            Shape `(n, k)`.
        """

    def steered(self, uniform: Floats, rng: np.random.Generator) -> Floats:
        """As `from_uniform`, but whatever has no such map is drawn from `rng`."""
        return self.from_uniform(uniform) if self.has_uniform_map else self._draw(len(uniform), rng)

    def sample(self, n: int, rng: Seed = None) -> Scenarios:
        """Draw independent scenarios. The sample is plain: rare outcomes get no draws of their own.

        Args:
            n: How many.
            rng: A seed or a NumPy generator.

        Returns:
            `n` equally likely rows, under this distribution's column names.

        Raises:
            InputError: So many would be past the limit.
        """
        n = whole_number("The sample size", n, 1)
        if not self._fits(n):
            raise InputError(
                f"A sample of {n:,} scenarios of {self.dimension:,} values is past the limit of "
                f"{MAX_SCENARIOS:,} scenarios or {MAX_VALUES:,} values.",
                hint="Draw fewer.",
            )
        return self.as_sample(self._draw(n, generator(rng)))

    def _fits(self, n: int) -> bool:
        return fits_in_memory(n, self.dimension)

    def _draw(self, n: int, rng: np.random.Generator) -> Floats:
        # Piece by piece, so that only the result is held whole.
        values = np.empty((n, self.dimension))
        step = max(_PIECE // max(self.dimension, self.draws, 1), 1)
        for piece in np.split(values, range(step, n, step)):
            piece[:] = self.from_uniform(rng.random((len(piece), self.draws)))
        return values

    def as_sample(self, values: Floats, weights: Floats | None = None) -> Scenarios:
        """`(n, k)` values that were drawn from this distribution, under its column names."""
        from leopt.core.distributions.scenarios import Scenarios

        shaped = values.reshape(len(values), *self.entry_shape) if self.entry_shape else values
        return Scenarios(shaped, weights, exact=False, columns=self.columns)

    def enumerate(self) -> Scenarios:
        """List the distribution.

        Returns:
            Every scenario with its probability.

        Raises:
            InputError: They are infinitely many, or past the limit.
        """
        count = "infinitely many" if self.size == math.inf else f"about 10^{math.log10(self.size):.0f}"
        raise InputError(
            f"The distribution has {count} scenarios, and at most {MAX_SCENARIOS:,} (or {MAX_VALUES:,} "
            "values) can be listed.",
            hint=USE_A_SAMPLE,
        )
