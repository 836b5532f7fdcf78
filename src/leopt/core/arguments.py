"""Checks of plain arguments, worded the same everywhere."""

import inspect
import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from leopt.core.errors import InputError, listing


def number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        wanted = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} must be a number {wanted}, not {value!r}.")
    return float(value)


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        wanted = f"of at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
        raise InputError(f"{name} must be a whole number {wanted}, not {value!r}.")
    return int(value)


def checked_confidence(confidence: Any, *, only_describes: bool = False) -> float:
    """A bound or a verdict must be right more often than not. An interval that only describes need not."""
    return number("confidence", confidence, 1e-3 if only_describes else 0.5, 1 - 1e-12)


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    choices = tuple(choices)
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(map(repr, choices))}, not {value!r}.")


def check_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def check_call(function: Callable[..., Any], name: str, *parameters: str) -> None:
    try:
        inspect.signature(function).bind(*parameters)
    except ValueError:  # compiled functions may have no signature
        pass
    except TypeError as error:
        raise InputError(f"{name} must take the arguments ({', '.join(parameters)}): {error}.") from None


def check_seed(seed: Any) -> None:
    """For a seed that goes to scikit-learn, which takes no generator."""
    whole_number("seed", seed, 0, 2**32 - 1)
