"""The distributions of `scipy.stats`.

They are told by their classes, since `name=` is the user's own label. Most classes cannot be imported,
and are known by the names that SciPy gives them.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from leopt.core.arrays import Floats, finite_numbers
from leopt.core.distributions.base import Distribution, fits_in_memory
from leopt.core.distributions.families import Independent, Normal, Uniform, above_zero
from leopt.core.distributions.sampler import Sampler
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import InputError

_MAX_TABULATED = 1_000_000  # values of a discrete family that are kept as a table, in 8 MB an array
_FEW_COUNTS = 6  # to either side of the median, which hold all that a count of rare events can come to
_GENERIC = {"rv_continuous", "rv_discrete", "rv_generic"}
_NONNEGATIVE = {"dirichlet_frozen", "multinomial_frozen", "multivariate_hypergeom_frozen"}


def _classes(source: Any) -> set[str]:
    kind = source if isinstance(source, type) else type(source)
    return {one.__name__ for one in kind.__mro__ if one.__module__.startswith("scipy.stats")}


def is_scipy(source: Any) -> bool:
    return bool(_classes(source))


def from_scipy(source: Any) -> Distribution:
    classes = _classes(source)
    # A histogram or a table of values has no parameters to freeze.
    has_no_parameters = "rv_generic" in classes and not source.numargs and _is_fitted(source)
    if isinstance(source, type) or (classes & {"rv_generic", "multi_rv_generic"} and not has_no_parameters):
        raise InputError("This scipy.stats family has no parameters yet. Call it, as in stats.norm(10, 2).")
    if hasattr(source, "support") and (hasattr(source, "ppf") or hasattr(source, "icdf")):
        return Univariate(source)
    if "multivariate_normal_frozen" in classes:
        return Elliptical(source.mean, source.cov)
    if "multivariate_t_frozen" in classes:
        return Elliptical(source.loc, source.shape, source.df)
    if "gaussian_kde" in classes:
        return Sampler(lambda n, rng: source.resample(n, rng).T, source.dataset @ source.weights)
    if hasattr(source, "rvs"):
        return _joint(source)
    raise InputError(
        f"A {type(source).__name__} from scipy.stats is not a distribution that can be drawn from."
    )


def _is_fitted(family: Any) -> bool:
    from scipy import stats

    return all(family is not own for own in vars(stats).values())


def _joint(source: Any) -> Sampler:
    """Any other distribution of several entries, which is known only by its draws."""

    def draw(**options: Any) -> np.ndarray:
        drawn = source.rvs(**options)
        return np.stack(drawn, axis=-1) if isinstance(drawn, tuple) else np.asarray(drawn)

    # SciPy drops axes of length 1. With arrays of parameters, `size` is no number of scenarios.
    try:
        one = draw(random_state=0)
        shapes = {size: draw(size=size, random_state=0).shape for size in (2, 3)}
        has_rows = all(
            shape[0] == size and math.prod(shape[1:]) == one.size for size, shape in shapes.items()
        )
    except (TypeError, ValueError):
        has_rows = False
    if not has_rows or np.iscomplexobj(one):
        raise InputError(
            f"This {type(source).__name__.removesuffix('_frozen')} from scipy.stats does not draw a row of "
            "real numbers for each scenario. Give it one set of parameters, list several such "
            "distributions, or draw from it in a function of (n, rng)."
        )
    mean = getattr(source, "mean", None)
    mean = np.array(mean() if callable(mean) else mean, float)  # None becomes NaN
    return Sampler(
        lambda n, rng: draw(size=n, random_state=rng).reshape(n, *shapes[2][1:]),
        mean=mean if np.isfinite(mean).all() else None,
        support=(0, math.inf) if _classes(source) & _NONNEGATIVE else None,
    )


class Univariate(Distribution):
    """Independent entries of one family: as many as its parameters broadcast to."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._family = getattr(source, "dist", source)
        self._quantile = source.ppf if hasattr(source, "ppf") else source.icdf
        with np.errstate(all="ignore"):
            lower, upper, median = np.broadcast_arrays(*source.support(), self._quantile(0.5))
        self.entry_shape = median.shape
        self._lower = lower.astype(float).ravel()
        self._upper = upper.astype(float).ravel()
        if not median.size:
            raise InputError(f"The parameters of {self._name} are empty.")
        if (wrong := np.flatnonzero(~np.isfinite(median.ravel()))).size:
            where = f" for entry {wrong[0]}" if median.ndim else ""
            raise InputError(f"SciPy rejects the parameters of {self._name}{where}. Is a scale 0, or NaN?")
        self._counts = np.full(median.size, math.inf)
        self._on_whole_numbers = False
        self._is_table = "rv_sample" in _classes(self._family)
        if self._is_table:
            self._counts[:] = len(self._family.xk)
        elif _classes(self._family) & {"rv_discrete", "DiscreteDistribution"}:
            self._counts = np.round(self._upper - self._lower) + 1
            self._on_whole_numbers = not (median % 1).any()

    @property
    def source(self) -> Any:
        return self._source

    @property
    def _name(self) -> str:
        return getattr(self._family, "name", type(self._family).__name__)

    def __repr__(self) -> str:
        return f"<Univariate: {self.dimension} x {self._name}>"

    @property
    def dimension(self) -> int:
        return len(self._lower)

    @property
    def size(self) -> float:
        return math.prod(map(int, self._counts)) if np.isfinite(self._counts).all() else math.inf

    @cached_property
    def _mean(self) -> Floats:
        return np.full(self.entry_shape, self._source.mean(), float).ravel()

    @property
    def has_mean(self) -> bool:
        return bool(np.isfinite(self._mean).all())

    @property
    def mean(self) -> Floats:
        if not self.has_mean:
            raise InputError(f"The distribution {self._name} has no finite mean.")
        return self._mean.copy()

    @property
    def support(self) -> tuple[Floats, Floats]:
        return self._lower.copy(), self._upper.copy()

    def in_own_terms(self) -> Distribution:
        """The same distribution from leopt's own families, where they have it."""
        # A subclass may be any distribution, so only SciPy's own classes count.
        kind = type(self._family)
        name = kind.__name__ if kind.__module__.startswith("scipy.stats") else None
        if name == "norm_gen":
            return Normal(self.mean, np.ravel(self._source.std()))
        if name in ("Normal", "StandardNormal"):
            return Normal(self.mean, np.ravel(self._source.standard_deviation()))
        if name in ("uniform_gen", "Uniform"):
            return Uniform(*self.support)
        return self._tables if self._counts.max() * self.dimension <= _MAX_TABULATED else self

    def _at(self, function: Any, points: Floats) -> Floats:
        """`function` of `(n, k)` points."""
        return np.asarray(function(points.reshape(-1, *self.entry_shape)), float).reshape(points.shape)

    @cached_property
    def _tables(self) -> Independent:
        """The values and probabilities of each entry, where those are finite in number."""
        if self._is_table:
            values = self._family.xk
            chances = self._family.pk
            return Independent([Scenarios(values + (low - values[0]), chances) for low in self._lower])
        grid = self._lower + np.arange(self._counts.max())[:, None]
        chances = self._at(self._source.pmf, grid)
        if (self._lower % 1).any():  # rounding can move a shifted point off the lattice
            chances = np.diff(self._at(self._source.cdf, grid + 1e-6), axis=0, prepend=0).clip(0)
        counts = self._counts.astype(int)
        return Independent([Scenarios(grid[:n, j], chances[:n, j]) for j, n in enumerate(counts)])

    @cached_property
    def tables(self) -> list[Scenarios | None]:
        """Of a table of values, and of counts that are mostly the same. Wider counts have tails instead."""
        if self._is_table:
            return self._tables.tables
        if not self._on_whole_numbers:
            return super().tables
        centre = self._at(self._quantile, np.full((1, self.dimension), 0.5))
        grid = centre + np.arange(-_FEW_COUNTS, _FEW_COUNTS + 1)[:, None]
        chances = self._at(self._source.pmf, grid)
        is_narrow = (chances.max(axis=0) >= 0.5) & (chances.sum(axis=0) > 1 - 1e-14)
        return [
            Scenarios(values[own > 0], own[own > 0]) if narrow else None
            for values, own, narrow in zip(grid.T, chances.T, is_narrow, strict=True)
        ]

    @property
    def known_tails(self) -> list[bool]:
        """From a density alone, SciPy finds a far quantile by a search that may fail, or fill the memory."""
        own = [kind for kind in type(self._family).__mro__ if kind.__name__ not in _GENERIC]
        has_formula = any(name in vars(kind) for kind in own for name in ("_ppf", "_cdf", "icdf"))
        return [has_formula or bool(self._counts.max() * self.dimension <= _MAX_TABULATED)] * self.draws

    def from_uniform(self, uniform: Floats) -> Floats:
        # For many discrete families, SciPy searches for each quantile in Python.
        if self._counts.max() * self.dimension <= _MAX_TABULATED:
            return self._tables.from_uniform(uniform)
        uniform = above_zero(uniform)
        if self._on_whole_numbers and len(uniform) > 2:
            # An endless support is tabulated between the least and the greatest draw, if that is less work.
            low, high = self._at(self._quantile, np.array([uniform.min(axis=0), uniform.max(axis=0)]))
            span = (high - low).max()
            if span < len(uniform):
                steps = self._at(self._source.cdf, low + np.arange(span + 1)[:, None])
                return np.minimum(low + np.transpose([*map(np.searchsorted, steps.T, uniform.T)]), high)
        return self._at(self._quantile, uniform).clip(self._lower, self._upper)

    def enumerate(self) -> Scenarios:
        if not fits_in_memory(self.size, self.dimension):
            return super().enumerate()
        table = self._tables.enumerate()
        return Scenarios(table.values.reshape(-1, *self.entry_shape), table.weights)


class Elliptical(Distribution):
    """A multivariate normal distribution, or Student's with `freedom` degrees of freedom."""

    def __init__(self, centre: Any, covariance: Any, freedom: float = math.inf) -> None:
        self._centre = finite_numbers(centre, "The means").ravel()
        self._freedom = freedom
        covariance = finite_numbers(covariance, "The covariances")
        deviations = np.sqrt(covariance.diagonal())
        units = np.where(deviations > 0, deviations, 1)
        values, vectors = np.linalg.eigh(covariance / np.outer(units, units))
        # The symmetric root of the correlations exists for singular ones too, and keeps each entry
        # closest to its own uniform number, which is the one that a Latin hypercube stratifies.
        self._factor = (vectors * np.sqrt(values.clip(0))) @ vectors.T * deviations

    def __repr__(self) -> str:
        return f"<Elliptical: {self.dimension} entries>"

    @property
    def dimension(self) -> int:
        return len(self._centre)

    @property
    def draws(self) -> int:
        return self.dimension + math.isfinite(self._freedom)

    @property
    def has_mean(self) -> bool:
        return self._freedom > 1

    @property
    def mean(self) -> Floats:
        if not self.has_mean:
            raise InputError(f"Student's distribution has no mean with df={self._freedom:g}.")
        return self._centre.copy()

    @property
    def support(self) -> tuple[Floats, Floats]:
        reach = np.where(self._factor.any(axis=0), np.inf, 0.0)
        return self._centre - reach, self._centre + reach

    def from_uniform(self, uniform: Floats) -> Floats:
        from scipy.special import chdtri, ndtri

        uniform = above_zero(uniform)
        spread = ndtri(uniform[:, : self.dimension]) @ self._factor
        if math.isfinite(self._freedom):
            spread /= np.sqrt(chdtri(self._freedom, uniform[:, -1:]) / self._freedom)
        return self._centre + spread
