"""How speeds move, learned from history as a state-space model for the particle filter.

The model works on logarithms. Each sensor has a usual speed by time of day, for weekdays and for weekends. A
deviation from it fades at a fitted rate, and spreads from the sensors upstream and downstream. Deviations are
measured against the other days' profile, as a new day's will be. Errors are whole rows of history, so sensors
err together, and are rescaled to how congested the road is, and usually is. A sensor is never forecast faster
than it has been. A delay beyond 99.9% of history's is assumed to last, with a half-life of at least an hour.
"""

from functools import lru_cache, reduce
from operator import add, mul

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.stats import rankdata

from leopt.core import Floats, InputError, Integers, Seed
from leopt.routing.network import Graph
from leopt.routing.particle_filter import ParticleFilter
from leopt.routing.profile import Profile
from leopt.routing.readings import CRAWL

# The figures below are round ones, chosen by judgement.
_MIN_STEPS = 10
_SLOWEST = np.log(60 / CRAWL)
# A regime is a band of the current speed and a band of the usual one, as shares of the free-flow speed.
_CURRENT = -np.log([0.93, 0.8, 0.6, 0.35])
_USUAL = -np.log([0.9, 0.6])
_REGIMES = (len(_CURRENT) + 1) * (len(_USUAL) + 1)
_MIN_ERRORS = 200  # a regime with fewer takes the errors of all
_LEVELS = 1000  # quantiles that are kept of each regime's errors
_FREE_FLOW = 0.15  # the quantile of a sensor's paces that stands for an empty road
_FAMILIAR = 0.999  # the quantile of the deviations up to which history shows how they fade
_MAX_PERSISTENCE = 0.995  # below 1, so that every deviation fades
_MIN_NOISE = 0.01  # of a log pace: with less, one particle would take all the weight
_MAX_NOISE_SHARE = 0.4  # of a step's unexplained variance, since the noise is only roughly estimated
_MIN_SIGNAL_SHARE = 0.1  # of the errors' variance, which is kept however much seems to be noise
_BLOCK = 256  # steps whose usual paces are looked up at once
_HALF_LIFE = 60  # minutes, assumed for the part of a delay that is beyond nearly all in history
# An incident takes a sensor to any speed. A share of the particles tries one that fits each reading.
_INCIDENT = 1e-4  # its probability in a step
_JUMP_SHARE = 0.05  # more find an incident sooner, but leave fewer for ordinary traffic
_JUMP_WIDTH = 0.05  # on each side of the reading's log pace


class SpeedModel:
    """Learned from `paces` `(times, sensors)` in minutes per km, which come every `minutes` and may be NaN.

    The state is each sensor's log pace.
    """

    def __init__(self, graph: Graph, times: pd.DatetimeIndex, paces: Floats, minutes: float) -> None:
        logs = np.log(paces)
        paired = np.isfinite(logs[1:] + logs[:-1])
        if (steps := paired.any(axis=1).sum()) < _MIN_STEPS:
            raise InputError(
                f"Up to {times[-1]}, the speeds hold {steps} pairs of successive readings. Learning takes at "
                f"least {_MIN_STEPS}, and several days are better. Give more history, or depart later."
            )
        self.mean_pace = Profile(times, paces, minutes)
        self._profile = Profile(times, logs, minutes)
        frame = pd.DataFrame(logs)
        self._free = frame.quantile(_FREE_FLOW).fillna(np.nanquantile(logs, _FREE_FLOW)).to_numpy()
        self._fastest = frame.min().fillna(np.nanmin(logs)).to_numpy()
        usual = self._profile.left_out()
        deviations = logs - usual
        self._deviations = np.nan_to_num(deviations[np.isfinite(logs).any(axis=1)]).astype(np.float32)
        errors, noise = self._fit_drift(graph, deviations, paired)
        self._fit_errors(errors, self._regimes(logs[:-1], usual[1:]), noise)
        self._familiar = np.nanquantile(deviations, _FAMILIAR)
        self._lingering = max(0.5 ** (minutes / _HALF_LIFE) - self.persistence.sum(), 0)

    def _fit_drift(self, graph: Graph, deviations: Floats, paired: np.ndarray) -> tuple[Floats, float]:
        """Returns the errors of one step, and the variance of the sensors' noise."""
        known = np.nan_to_num(deviations[:-1])
        size = deviations.shape[1]
        links = _links(graph, size)
        means = [eye_array(size, format="csr"), _row_means(links), _row_means(links.T)]
        X = np.column_stack([(known @ mean.T)[paired] for mean in means])
        y = deviations[1:][paired]
        gram = X.T @ X / len(y)
        moment = X.T @ y / len(y)
        unexplained = np.mean((y - X @ np.linalg.lstsq(gram, moment)[0]) ** 2)
        # Noise adds to the variance, but not to the covariances at lags 1 and 2. Left in, it would make
        # deviations seem to fade faster than they do.
        lag0, lag1, lag2 = (np.mean(known[lag:] * known[: len(known) - lag]) for lag in range(3))
        noise = float(np.clip(lag0 - lag1**2 / lag2, 0, _MAX_NOISE_SHARE * unexplained)) if lag2 > 0 else 0.0
        weights = np.maximum(np.linalg.lstsq(gram - np.diag([noise, 0, 0]), moment)[0], 0)
        self.persistence: Floats = weights / max(weights.sum() / _MAX_PERSISTENCE, 1)
        """How much of a deviation is passed on in a step: a sensor's own, downstream and upstream."""
        self._drift: csr_array = reduce(add, map(mul, self.persistence, means))
        return np.where(paired, deviations[1:] - known @ self._drift.T, np.nan), noise

    def _fit_errors(self, errors: Floats, regimes: Integers, noise: float) -> None:
        seen = np.isfinite(errors)
        noise_share = noise / max(float(np.nanvar(errors)), 1e-12)
        shrink = np.sqrt(max(1 - noise_share * (1 + self.persistence[0] ** 2), _MIN_SIGNAL_SHARE))
        levels = (np.arange(_LEVELS) + 0.5) / _LEVELS
        pooled = np.quantile(errors[seen], levels)
        self._quantiles = np.empty((_REGIMES, _LEVELS))
        # Gaps take ranks at random. The model is a function of the history alone, so this seed is fixed.
        self._ranks = np.random.default_rng(0).integers(_LEVELS, size=errors.shape, dtype=np.int16)
        for regime in range(_REGIMES):
            inside = seen & (regimes == regime)
            own = errors[inside]
            quantiles = np.quantile(own, levels) if len(own) >= _MIN_ERRORS else pooled
            self._quantiles[regime] = quantiles.mean() + shrink * (quantiles - quantiles.mean())
            self._ranks[inside] = (rankdata(own) - 0.5) * _LEVELS // max(len(own), 1)
        self._ranks = self._ranks[seen.any(axis=1)]
        self._noise = np.maximum(self._quantiles.std(axis=1) * np.sqrt(noise_share) / shrink, _MIN_NOISE)

    def _regimes(self, logs: Floats, usual: Floats) -> Integers:
        slower = logs - self._free
        current = sum((slower > edge).view(np.int8) for edge in _CURRENT)
        return current + (len(_CURRENT) + 1) * np.searchsorted(_USUAL, usual - self._free)

    def filter(self, start: pd.Timestamp, step: pd.Timedelta, n_particles: int, seed: Seed) -> ParticleFilter:
        """A filter of the log paces, whose step 0 is at `start`."""

        @lru_cache(4)
        def usual_in(block: int) -> Floats:
            return self._profile.at(pd.date_range(start + _BLOCK * block * step, periods=_BLOCK, freq=step))

        def usual(at: int) -> Floats:
            return usual_in(at // _BLOCK)[at % _BLOCK]

        def initial(n: int, rng: np.random.Generator) -> Floats:
            return np.clip(usual(0) + rng.choice(self._deviations, n), self._fastest, _SLOWEST)

        def transition(logs: Floats, at: int, rng: np.random.Generator) -> Floats:
            cells = self._regimes(logs, usual(at)) * _LEVELS + rng.choice(self._ranks, len(logs))
            moved = self._quantiles.take(cells)
            deviations = logs - usual(at - 1)
            moved += deviations @ self._drift.T
            moved += usual(at) + self._lingering * np.maximum(deviations - self._familiar, 0)
            return moved.clip(self._fastest, _SLOWEST, out=moved)

        def likelihood(logs: Floats, reading: Floats, at: int) -> Floats:
            """Student's t with 4 degrees of freedom."""
            scale = self._noise[self._regimes(logs, usual(at))]
            return np.log(0.375 / scale) - 2.5 * np.log1p(((reading - logs) / scale) ** 2 / 4)

        def proposal(
            logs: Floats, reading: Floats, at: int, rng: np.random.Generator
        ) -> tuple[Floats, Floats]:
            """Without jumps, a road that closes would look like a faulty reading for many steps."""
            moved = transition(logs, at, rng)
            seen = np.isfinite(reading)
            jumps = (rng.random((len(logs), 1)) < _JUMP_SHARE) & seen
            near = reading + rng.uniform(-_JUMP_WIDTH, _JUMP_WIDTH, (len(logs), 1))
            incident = np.log(
                _INCIDENT / _JUMP_SHARE * 2 * _JUMP_WIDTH / np.maximum(_SLOWEST - self._fastest, 1)
            )
            ordinary = np.log((1 - _INCIDENT) / (1 - _JUMP_SHARE)) * seen
            return np.where(jumps, near, moved), np.where(jumps, incident, ordinary)

        return ParticleFilter(
            initial, transition, likelihood, n_particles, proposal=proposal, independent=True, seed=seed
        )


def _links(graph: Graph, size: int) -> csr_array:
    """Which sensors follow which, along the roads."""

    def joined(rows: Integers, columns: Integers, shape: tuple[int, int]) -> csr_array:
        return csr_array((np.ones(len(rows)), (rows, columns)), shape)

    first, last = graph.sensors.T
    nodes = len(graph.starts) - 1
    across = joined(last, graph.head, (size, nodes)) @ joined(graph.tail, first, (nodes, size))
    links = across + joined(first, last, (size, size))
    return ((links - diags_array(links.diagonal())) > 0).astype(float)


def _row_means(links: csr_array) -> csr_array:
    return diags_array(1 / np.maximum(links.sum(axis=1), 1)) @ links
