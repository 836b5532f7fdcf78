"""The particle filter: predict, weigh and resample, once for each observation."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, ModelError, listing
from leopt.core.arguments import check_call, check_switch, number, whole_number
from leopt.core.distributions.base import MAX_SCENARIOS, MAX_VALUES, Seed, generator
from leopt.data.containers import as_pandas


class Filtered(NamedTuple):
    """The filter after each observation. Each array has a row per step."""

    mean: Floats
    variance: Floats
    effective_size: Floats


class ParticleFilter:
    """The distribution of a hidden state, given the observations so far: sequential Monte Carlo.

    Steps count from 0. Each of your functions handles all particles at once, and must draw only from the
    `rng` that it is given.

    Args:
        initial: `initial(n, rng)` draws the states at step 0, real or whole numbers of shape `(n, ...)`.
        transition: `transition(particles, step, rng)` draws the states at `step` from those one step before.
        likelihood: `likelihood(particles, observation, step)` gives log densities: `(n,)`, or `(n, sensors)`
            with a term for each entry of the observation. The terms of missing entries are then dropped.
            One that gives `(n,)` must skip them itself.
        n_particles: Their number, `n`.
        proposal: `proposal(particles, observation, step, rng)` replaces the transition at observed steps
            after the first. It returns the states, and the log of the transition's density over its own.
            Use one where observations are much sharper than the transition.
        threshold: Particles are resampled, systematically, when the effective sample size falls below this
            share of `n`. At 0 they never are.
        independent: Axis 1 of the states runs over sensors, and each is weighed and resampled by itself.
            If the transition couples the sensors, this is an approximation: a reading corrects only its own
            sensor, and reaches the others through later transitions.
        seed: A whole number or a NumPy generator.

    Attributes:
        particles: The current states, `(n, ...)`.
        steps: How many observations it has taken, missing ones included.
        log_likelihood: The estimated log density of those observations, for comparing models.

    Raises:
        InputError: If a function takes other arguments, or `initial` returns another shape.
    """

    def __init__(
        self,
        initial: Callable[[int, np.random.Generator], Any],
        transition: Callable[[Any, int, np.random.Generator], Any],
        likelihood: Callable[[Any, Any, int], Any],
        n_particles: int = 1000,
        *,
        proposal: Callable[[Any, Any, int, np.random.Generator], tuple[Any, Any]] | None = None,
        threshold: float = 0.5,
        independent: bool = False,
        seed: Seed = 0,
    ) -> None:
        check_call(initial, "initial", "n", "rng")
        check_call(transition, "transition", "particles", "step", "rng")
        check_call(likelihood, "likelihood", "particles", "observation", "step")
        if proposal is not None:
            check_call(proposal, "proposal", "particles", "observation", "step", "rng")
        number("threshold", threshold, 0, 1)
        check_switch("independent", independent)
        self.n_particles = count = whole_number("n_particles", n_particles, 1, MAX_SCENARIOS)
        self.transition = transition
        self.likelihood = likelihood
        self.proposal = proposal
        self.threshold = threshold
        self.independent = independent
        self._rng = generator(seed)
        self._forecast_seed = int(self._rng.integers(2**63))
        self._sensors: pd.Index | None = None
        self.steps = 0
        self.log_likelihood = 0.0
        states = np.array(initial(count, self._rng))
        if states.shape[:1] != (count,) or (independent and states.ndim < 2) or not states.size:
            wanted = f"({count}, sensors, ...)" if independent else f"({count}, ...)"
            raise InputError(f"initial must return an array of shape {wanted}, not {states.shape}.")
        self._shape = states.shape
        self.particles = self._checked(states, "initial", 0)
        # A column of weights for each part that is resampled by itself.
        self._log_weights = np.full((count, states.shape[1] if independent else 1), -np.log(count))
        self._weights = np.full(self._log_weights.shape, 1 / count)

    @property
    def weights(self) -> Floats:
        """Shape `(n,)`, or `(n, sensors)` if `independent`."""
        return self._weights if self.independent else self._weights[:, 0]

    @property
    def effective_size(self) -> Any:
        """One over the sum of the squared weights: a number, or one per sensor."""
        return 1 / np.einsum("n...,n...->...", self.weights, self.weights)

    @property
    def mean(self) -> Any:
        """The weighted mean of the current states."""
        return self._average(self.particles)

    @property
    def variance(self) -> Any:
        """Their weighted variance, entry by entry."""
        return self._average((self.particles - self.mean) ** 2)

    def update(self, observation: Any = None) -> "ParticleFilter":
        """Take the next observation.

        Args:
            observation: Numbers, which reach your functions as an array of floats. Those of a Series are put
                in the order in which their labels first came. None, or NaN throughout, only moves the state.

        Returns:
            This filter.

        Raises:
            InputError: If a function returns another shape, or values that are not finite.
            ModelError: If every particle has likelihood zero.
        """
        values = _observation(self._aligned(observation), self.steps)
        missing = np.isnan(values).ravel()
        particles, log_weights = self._resampled()
        ratio = None
        if self.steps and self.proposal and not missing.all():
            particles, ratio = self.proposal(particles, values, self.steps, self._rng)
            particles = self._checked(particles, "proposal", self.steps)
        elif self.steps:
            particles = self._moved(particles, self.steps, self._rng)
        if ratio is not None:
            log_weights = log_weights + self._terms(ratio, "proposal", np.False_)
        if not missing.all():
            terms = self.likelihood(particles, values, self.steps)
            log_weights = log_weights + self._terms(terms, "likelihood", missing)
        self._normalize(log_weights)
        self.particles = particles
        self.steps += 1
        return self

    def filter(self, observations: Iterable[Any]) -> Filtered:
        """`update` with each observation in turn.

        Args:
            observations: A list, array or DataFrame with a row for each step.

        Returns:
            Arrays `mean`, `variance` and `effective_size`, each with a row for each step.

        Raises:
            LeoptError: As for `update`.
        """
        observations = as_pandas(observations)
        if isinstance(observations, str | Mapping) or not np.iterable(observations):
            raise InputError(f"filter takes a row for each step, not {observations!r}. For one, use update.")
        rows = self._aligned(observations) if isinstance(observations, pd.DataFrame) else observations
        found = [(self.update(row).mean, self.variance, self.effective_size) for row in rows]
        if not found:
            raise InputError("There are no observations to filter.")
        return Filtered(*map(np.array, zip(*found, strict=True)))

    def forecast(self, steps: int) -> Floats:
        """Equally likely paths of the coming states. This changes neither the filter nor its later results.

        Args:
            steps: How far ahead. A longer forecast begins with the shorter one.

        Returns:
            Shape `(steps, n, ...)`.

        Raises:
            InputError: If `steps` is not a positive whole number, or the paths would be too many numbers.
        """
        steps = whole_number("steps", steps, 1, max(MAX_VALUES // self.particles.size, 1))
        rng = np.random.default_rng([self._forecast_seed, self.steps])
        particles = self._taken(systematic_resample(self._weights, rng), np.arange(self._weights.shape[1]))
        paths = np.empty((steps, *self._shape))
        for ahead, step in enumerate(range(self.steps, self.steps + steps)):
            if step:
                particles = self._moved(particles, step, rng)
            paths[ahead] = particles
        return paths

    def _aligned(self, given: Any) -> Any:
        """A row's or a table's entries by their labels, in the order in which those first came."""
        if not isinstance(given, pd.Series | pd.DataFrame):
            return given
        labels = given.axes[-1]
        if self._sensors is None:
            self._sensors = labels
        sensors = self._sensors
        if not labels.equals(sensors) and labels.isin(sensors).any():
            if not (labels.is_unique and sensors.is_unique and labels.isin(sensors).all()):
                raise InputError(
                    f"The observation at step {self.steps} has {listing(labels)}, but earlier ones had "
                    f"{listing(sensors)}."
                )
            given = given.reindex(sensors, axis=given.ndim - 1)
        return given.astype(object).where(given.notna(), np.nan).to_numpy()

    def _average(self, values: Any) -> Any:
        if self.independent:
            return np.einsum("ns,ns...->s...", self._weights, values)
        return (self.weights @ values.reshape(len(values), -1)).reshape(values.shape[1:])[()]

    def _moved(self, particles: Any, step: int, rng: np.random.Generator) -> Any:
        return self._checked(self.transition(particles, step, rng), "transition", step)

    def _checked(self, states: Any, name: str, step: int) -> Any:
        states = np.asarray(states)
        if states.shape != self._shape:
            raise InputError(f"At step {step}, {name} returned shape {states.shape}, not {self._shape}.")
        if states.dtype.kind not in "biuf" or not np.isfinite(states).all():
            raise InputError(f"At step {step}, {name} returned states that are not finite numbers.")
        return states

    def _resampled(self) -> tuple[Any, Floats]:
        least = self.threshold * self.n_particles * (1 - 1e-12)  # equal weights pass, despite rounding
        parts = np.flatnonzero(self.effective_size < least)
        if not len(parts):
            return self.particles, self._log_weights
        log_weights = self._log_weights.copy()
        log_weights[:, parts] = -np.log(self.n_particles)
        return self._taken(systematic_resample(self._weights[:, parts], self._rng), parts), log_weights

    def _taken(self, ancestors: Integers, parts: Integers) -> Any:
        if not self.independent:
            return self.particles.take(ancestors[:, 0], axis=0)
        particles = self.particles.copy()
        particles[:, parts] = self.particles[ancestors, parts]
        return particles

    def _terms(self, given: Any, name: str, missing: Any) -> Floats:
        """Log densities in the shape of the weights, without those of `missing` entries."""
        terms = np.asarray(given, dtype=float)
        count, parts = self._log_weights.shape
        where = f"At step {self.steps}, {name} returned"
        if terms.shape[:1] != (count,) or (self.independent and terms.shape[1:2] != (parts,)):
            wanted = f"({count}, {parts})" if self.independent else f"({count},) or ({count}, sensors)"
            raise InputError(f"{where} shape {terms.shape}, not {wanted}.")
        terms = terms.reshape(count, -1)
        if missing.any() and terms.shape[1] == missing.size:
            terms = np.where(missing, 0.0, terms)
        if not terms.max() < np.inf:
            hint = "For a partly missing observation, return a term per entry." if missing.any() else None
            raise InputError(f"{where} a log density that is NaN or +inf.", hint=hint)
        return terms if terms.shape[1] == parts else np.einsum("npk->np", terms.reshape(count, parts, -1))

    def _normalize(self, log_weights: Floats) -> None:
        top = log_weights.max(axis=0)
        if np.isinf(top).any():
            sensor = f" of sensor {top.argmin()}" if self.independent else ""
            raise ModelError(
                f"At step {self.steps}, no particle can explain the observation{sensor}.",
                hint="Use more particles, a proposal or a likelihood with heavier tails, or pass the "
                "observation as missing.",
            )
        shifted = log_weights - top
        weights = np.exp(shifted)
        total = weights.sum(axis=0)
        weights /= total
        shifted -= np.log(total)
        self._weights = weights
        self._log_weights = shifted
        self.log_likelihood += float(np.sum(top + np.log(total)))


def systematic_resample(weights: Floats, rng: np.random.Generator) -> Integers:
    """Ancestors for each column of `weights` `(n, k)`. A particle's copies are `n` × its weight, rounded."""
    count, columns = weights.shape
    held = np.cumsum(weights.T, axis=1)
    ends = np.minimum((held / held[:, -1:] * count + rng.random((columns, 1))).astype(np.int64), count)
    # Position i descends from the number of particles whose copies end at or before it.
    ends += (count + 1) * np.arange(columns)[:, None]
    ending = np.bincount(ends.ravel(), minlength=columns * (count + 1)).reshape(columns, -1)
    return np.cumsum(ending[:, :count], axis=1).T


def _observation(given: Any, step: int) -> Floats:
    try:
        values = np.ma.filled(np.asanyarray(np.nan if given is pd.NA else given, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The observation at step {step} must be numbers or NaN: {error}.") from None
    if np.isinf(values).any():
        raise InputError(f"The observation at step {step} is infinite. Use NaN for a missing value.")
    return values
