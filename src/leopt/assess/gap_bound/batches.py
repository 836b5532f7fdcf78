"""Independent batches of scenarios, or the one batch that is the whole distribution."""

from __future__ import annotations

from typing import Any

import numpy as np

from leopt.core import Scenarios, Seed, as_distribution
from leopt.core.arguments import whole_number
from leopt.core.distributions.base import fresh_entropy
from leopt.core.distributions.sampling import Stream, checked_sampling


class Batches:
    """`count` batches of `size` scenarios, each of which is drawn from its number alone."""

    def __init__(self, distribution: Any, count: int, size: int, sampling: str, seed: Seed) -> None:
        self._count = whole_number("batches", count, 2)
        self._size = whole_number("batch_size", size, 1)
        self._distribution = as_distribution(distribution)
        self._entropy = fresh_entropy(seed, b"batches")
        self._sampling = (
            "independent" if sampling == "auto" else checked_sampling(self._distribution, sampling)
        )
        # Sampling can miss a rare scenario, so a distribution that fits in one batch is listed.
        self.exact: bool = sampling == "auto" and self._distribution.size <= size

    def __len__(self) -> int:
        return 1 if self.exact else self._count

    def __getitem__(self, number: int) -> Scenarios:
        rng = np.random.default_rng([*self._entropy, range(len(self))[number]])
        if self.exact:
            return self._distribution.enumerate()
        return Stream(self._distribution, self._sampling, rng).take(self._size)
