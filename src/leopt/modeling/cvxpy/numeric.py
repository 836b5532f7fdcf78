"""CVXPY's own numeric code for one atom, apart from the expressions that the atom was built on."""

import math
from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from scipy import sparse

from leopt.core.arrays import dense
from leopt.modeling.cvxpy.walk import settings
from leopt.modeling.forms import Shape

# A large sparse matrix passes through these as it is. Other atoms' numeric code expects arrays.
_KEEP_SPARSE = {
    *(cp.MulExpression, cp.multiply, cp.QuadForm, cp.transpose, NegExpression, index, special_index),
    *Wrap.__subclasses__(),
}


class _Argument(NamedTuple):
    """All that an atom's `numeric` asks of the expression that it was applied to."""

    shape: Shape

    def is_complex(self) -> bool:
        return False


_argument = lru_cache(_Argument)  # shared, so that a model written with loops pickles few


def _is_plain(name: str, value: Any) -> bool:
    """False for an attribute that is a cache, a serial number, or a link to other expressions."""
    if name == "id" or name.endswith("__cache__") or name.startswith("_lazy"):
        return False
    first = value[0] if isinstance(value, list) and value else value
    return not hasattr(first, "is_dcp")  # `isinstance` of an abstract class took half the recording's time


class Numeric:
    """An atom as a picklable function of the values of its arguments, followed by those of its settings.

    The result is NaN where CVXPY cannot compute it.
    """

    def __init__(self, atom: Any) -> None:
        self._kind = type(atom)
        self._shape = atom.shape
        self._settings = settings(atom)
        self._state = {name: value for name, value in vars(atom).items() if _is_plain(name, value)}
        self._state["args"] = [_argument(argument.shape) for argument in atom.args]

    def __call__(self, values: Sequence[Any]) -> Any:
        count = len(self._state["args"])
        # The constructor would want expressions. A new object for each call lets threads share this one.
        atom = object.__new__(self._kind)
        vars(atom).update(self._state)
        for name, value in zip(self._settings, values[count:], strict=True):
            setattr(atom, name, SimpleNamespace(value=dense(value)))
        stays_sparse = self._kind in _KEEP_SPARSE
        arguments = [one if stays_sparse and sparse.issparse(one) else dense(one) for one in values[:count]]
        try:
            return self._shaped(atom.numeric(arguments))
        except (ValueError, TypeError, IndexError, ArithmeticError, NotImplementedError):
            return np.full(self._shape, np.nan)

    def _shaped(self, result: Any) -> Any:
        if sparse.issparse(result) and len(self._shape) == 2 and result.shape == self._shape:
            return sparse.csr_array(result)
        numbers = np.asarray(dense(result), np.float64)
        if numbers.size == math.prod(self._shape):
            return numbers.reshape(self._shape)
        return np.broadcast_to(numbers, self._shape)  # outside a domain, some atoms give one infinity
