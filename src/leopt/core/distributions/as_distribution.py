"""Whatever a user gives as a distribution, as a `Distribution`."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

from leopt.core.distributions.base import Distribution
from leopt.core.distributions.families import Independent
from leopt.core.distributions.sampler import Sampler
from leopt.core.distributions.scenarios import Scenarios, entry_names
from leopt.core.distributions.scipy_stats import from_scipy, is_scipy
from leopt.core.errors import InputError, located


def as_distribution(anything: Any) -> Distribution:
    """A `Distribution` from a table, a distribution of `scipy.stats`, or a sampling function.

    Whatever takes a distribution converts it, so you need this only to call its methods.

    A univariate SciPy distribution has an independent entry for each element of its parameters. It may be
    frozen, as `stats.gamma([4, 9])` is, or a `stats.Normal`, an `rv_discrete(values=...)` or an
    `rv_histogram`, and it is known by its class, whatever its `name=`. Your own `rv_continuous` works too.
    Where SciPy has no formula for its quantiles, as for `skewnorm`, sampling is slow: give
    `lambda n, rng: frozen.rvs(n, random_state=rng)`.

    A joint one needs a single set of parameters and real values, so give two multinomials as a list. Latin
    hypercube and Sobol samples are possible from `multivariate_normal` and `multivariate_t`, singular or not,
    but not from other joint ones, such as `dirichlet`, `multinomial` and `gaussian_kde`, nor from a sampling
    function.

    Args:
        anything: A table with a row for each scenario; a leopt or `scipy.stats` distribution; a function of
            `(n, rng)` or an object with `sample(n, rng)`; or a list of distributions in the order of the
            model's entries, or a dict of them by parameter name or label. The parts of a list or dict are
            independent, and a number among them is certain.

    Returns:
        The distribution. It can be listed if all its parts are finite tables or univariate ones.

    Raises:
        InputError: It is none of these, or a list or dict holds plain values beside distributions.

    Examples:
        >>> from scipy import stats
        >>> days = leopt.as_distribution({"demand": stats.binom(40, 0.5), "price": 3})
        >>> days.mean.tolist(), days.size
        ([20.0, 3.0], 41)
    """
    if isinstance(anything, Distribution):
        return anything
    if is_scipy(anything):
        return from_scipy(anything)
    if isinstance(anything, Mapping) and anything:
        parts = {key: _part(key, value) for key, value in anything.items()}
        return Independent(list(parts.values()), entry_names(parts))
    if isinstance(anything, list | tuple) and any(map(_is_random, anything)):
        return Independent([_part(position, value) for position, value in enumerate(anything)])
    if _is_random(anything):
        return Sampler(anything)
    if _is_table(anything):
        return Scenarios(anything)
    raise InputError(
        "Expected a table of scenarios, a leopt or scipy.stats distribution, a function of (n, rng) or an "
        f"object with sample(n, rng), but got {anything!r}."
    )


def _is_table(value: Any) -> bool:
    return hasattr(value, "__array__") or isinstance(value, list | tuple)


def _is_random(value: Any) -> bool:
    # A DataFrame has a `sample` too, whose second argument is not a generator.
    return not _is_table(value) and (is_scipy(value) or callable(getattr(value, "sample", value)))


def _part(key: Any, value: Any) -> Distribution:
    with located(f"distribution[{key!r}]"):
        if isinstance(value, Real):
            return Scenarios([value], exact=True)
        part = as_distribution(value)
        if _is_table(value) and isinstance(part, Scenarios):
            raise InputError(
                "plain values are ambiguous here. Write leopt.Scenarios(values) to draw them independently "
                "of the rest, or put leopt.Scenarios({...}) around the whole dict if its rows occur together."
            )
    return part
