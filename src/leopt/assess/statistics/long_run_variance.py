"""The variance of the mean of a series, allowing for as much autocorrelation as the series shows.

The squared coefficients of a series' slowest cosine waves are nearly independent, each with the spectrum at
its frequency as its mean (Müller and Watson). They weigh a grid of models by their likelihood: independent
values, and first-order autoregressions mixed with independent noise. Each model implies a variance of the
mean. The result is their geometric mean, with fewer degrees of freedom the more the models disagree. So
independent values get nearly Student's interval, with no test that could wrongly declare them independent.

The constants were chosen on simulated series of 10 to 2,000 values: normal, skewed and heavy-tailed, with
autocorrelations from -0.4 to 0.97, moving sums and weekly patterns. `benchmarks/levels` measures the result.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import softmax

from leopt.core import Floats

PRIOR_OF_INDEPENDENCE = 0.7
PERSISTENT_SHARES = {0.1: 1, 0.3: 1, 0.6: 1, 1.0: 2}  # of the variance, with their prior weights
MEMORIES = 12  # values on the grid, for the periods in which a correlation falls by the factor e
FEWEST_WAVES = 40
MOST_WAVES = 200


class _Models(NamedTuple):
    """Each has variance 1."""

    precisions: Floats
    """Shape `(models, waves)`: the inverse of the spectrum."""
    inflations: Floats
    """The variance of the mean, over that of independent values."""
    log_weights: Floats
    """The prior, and the part of the likelihood that does not depend on the series."""


def long_run_variance(series: Floats) -> tuple[float, float]:
    """`n` times the variance of the mean of `n` values, at least two, and its degrees of freedom."""
    models = _models(len(series))
    waves = models.precisions.shape[1]
    powers = dct(series, norm="ortho")[1 : waves + 1] ** 2
    if not powers.any():
        return 0.0, waves
    scales = models.precisions @ powers / waves
    posterior = softmax(models.log_weights - waves / 2 * np.log(scales))
    log_variances = np.log(scales * models.inflations)
    centre = posterior @ log_variances
    disagreement = posterior @ (log_variances - centre) ** 2
    # The logarithm of a variance with d degrees of freedom has a variance of about 2 / d.
    return float(np.exp(centre)), float(1 / (1 / waves + disagreement / 2))


@lru_cache(64)
def _models(count: int) -> _Models:
    # A quarter of the waves are those slower than eight periods, which a weekly pattern does not reach.
    waves = min(max(count // 4, FEWEST_WAVES), MOST_WAVES, count - 1)
    frequencies = np.pi * np.arange(1, waves + 1) / count
    # A memory much longer than a tenth of the series cannot be told from a change of level.
    longest = max(count / 10, min(count / 5, 3), 1)
    memories = np.geomspace(0.5, longest, MEMORIES)
    shares = np.repeat(list(PERSISTENT_SHARES), MEMORIES)
    correlations = np.tile(np.exp(-1 / memories), len(PERSISTENT_SHARES))
    prior = np.outer(list(PERSISTENT_SHARES.values()), memories**-0.25).ravel()

    # The first model is that of independent values.
    prior = np.r_[PRIOR_OF_INDEPENDENCE, (1 - PRIOR_OF_INDEPENDENCE) * prior / prior.sum()]
    share = np.r_[0.0, shares][:, None]
    rho = np.r_[0.0, correlations][:, None]
    spectra = 1 - share + share * (1 - rho**2) / (1 - 2 * rho * np.cos(frequencies) + rho**2)
    of_autoregression = (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**count) / (count * (1 - rho) ** 2)
    return _Models(
        precisions=1 / spectra,
        inflations=(1 - share + share * of_autoregression).ravel(),
        log_weights=np.log(prior) - np.log(spectra).sum(axis=1) / 2,
    )
