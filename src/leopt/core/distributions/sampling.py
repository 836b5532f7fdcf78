"""Draws from a distribution: independent, or spread evenly over it."""

from __future__ import annotations

from typing import Any

import numpy as np

from leopt.core import Distribution, Floats, InputError, Scenarios, Seed
from leopt.core.arguments import check_choice
from leopt.core.distributions.base import fits_in_memory, generator
from leopt.core.distributions.strata import Strata

SAMPLINGS = ("auto", "independent", "latin_hypercube", "sobol")
_MAX_SOBOL = 21_201  # SciPy's limit on dimensions


def checked_sampling(distribution: Distribution, sampling: Any) -> str:
    """The kind of sampling. "auto" becomes the most even one that the distribution allows."""
    check_choice("sampling", sampling, SAMPLINGS)
    possible = ["independent"]
    if distribution.has_uniform_map and distribution.draws:
        possible.append("latin_hypercube")
        if distribution.draws <= _MAX_SOBOL:
            possible.append("sobol")
    if sampling not in (*possible, "auto"):
        raise InputError(
            f"sampling={sampling!r} needs a distribution whose from_uniform maps uniform numbers to "
            f"scenarios, and Sobol points have at most {_MAX_SOBOL:,} entries. This "
            f"{type(distribution).__name__} takes sampling={possible[-1]!r}."
        )
    return possible[-1] if sampling == "auto" else str(sampling)


class Stream:
    """One sample, drawn piece by piece. Each piece stands for the distribution, without bias."""

    def __init__(self, distribution: Distribution, sampling: str, seed: Seed) -> None:
        self._distribution = distribution
        self._rng = generator(seed)
        self._design = None
        sampling = checked_sampling(distribution, sampling)
        if sampling != "independent":
            from scipy.stats import qmc

            # Given a Generator, SciPy would spawn from it, and so change the caller's SeedSequence.
            kind = qmc.Sobol if sampling == "sobol" else qmc.LatinHypercube
            self._design = kind(distribution.draws, seed=int(self._rng.integers(2**63)))

    def take(self, count: int, strata: Strata | None = None) -> Scenarios:
        """The next `count` scenarios, or the weighted ones of `strata` for that size.

        Sobol points are most even when their total is a power of two.
        """
        distribution = self._distribution
        if self._design is None and strata is None:
            return distribution.sample(count, self._rng)
        if not fits_in_memory(count, distribution.dimension):
            raise InputError(f"A sample of {count:,} scenarios is too large to hold. Draw fewer at a time.")
        if strata is None:
            return distribution.as_sample(distribution.from_uniform(self._uniform(count)))
        uniform = strata.place(np.vstack([self._uniform(int(own)) for own in strata.counts]))
        return distribution.as_sample(distribution.steered(uniform, self._rng), strata.weights)

    def _uniform(self, count: int) -> Floats:
        if self._design is None:
            return self._rng.random((count, self._distribution.draws))
        return np.asarray(np.minimum(self._design.random(count), np.nextafter(1, 0)))
