"""`quad_form` as a squared norm. CVXPY's own reduction drops terms that are small beside the largest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackError

from leopt.core import Floats, InputError, ModelError
from leopt.modeling.algebra import Algebra
from leopt.modeling.forms import Form
from leopt.modeling.formulation import CONCAVE, CONVEX
from leopt.modeling.quadratic import root


class SquaredNorm(NamedTuple):
    """The function `curvature * scale * |image|²`."""

    curvature: int
    scale: float
    image: Form


def as_norm(algebra: Algebra, node: Any, arguments: Sequence[Form], name: str) -> SquaredNorm:
    vector, matrix = arguments
    if not matrix.is_known:
        raise ModelError(
            f"The matrix of `{name}` is uncertain. Make a root R of it the uncertain parameter, "
            "and write cp.sum_squares(R @ x)."
        )
    if matrix.is_constant:
        curvature, lines = _constant_root(node, matrix, name)
        size = float(abs(lines.data).max(initial=0)) or 1.0
        # A matrix of zeros has no lines, but a norm needs an entry.
        factor = Form.constant(lines / size if lines.nnz else np.zeros((1, vector.size)))
    else:
        curvature = CONCAVE if node.args[1].is_nsd() else CONVEX
        size = 1.0
        is_declared = bool(node.args[1].is_psd() or node.args[1].is_nsd())
        factor = algebra.call(
            partial(_known_root, is_declared), [matrix if curvature == CONVEX else -matrix], matrix.shape
        )
    image = algebra.matmul(factor, vector.reshape((vector.size,)), factor.shape[:1])
    return SquaredNorm(curvature=curvature, scale=size**2, image=image)


def _constant_root(node: Any, form: Form, name: str) -> tuple[int, sparse.csr_array]:
    if not np.isfinite(form.coefficient).all():
        raise InputError(f"The matrix of `{name}` holds a number that is infinite or missing (NaN).")
    matrix = sparse.csr_array((form.coefficient, np.divmod(form.slot, form.shape[1])), form.shape)
    curvature = CONCAVE if matrix.trace() < 0 else CONVEX
    lines = root(curvature * matrix)
    if lines is None and _passes_for_semidefinite(node, curvature):
        lines = root(curvature * matrix, is_rounded=True)
    if lines is None:
        raise ModelError(
            f"The model is not convex: `{name}` is neither convex nor concave, because its matrix has "
            "eigenvalues of both signs. If rounding caused that, set the few small ones to zero."
        )
    return curvature, lines


def _passes_for_semidefinite(node: Any, curvature: int) -> bool:
    """By the user's `psd_wrap`, or within CVXPY's tolerance."""
    try:
        return bool(node.is_atom_convex() if curvature == CONVEX else node.is_atom_concave())
    except ArpackError:  # its search for the least eigenvalue stalls where many are near zero
        return True


def _known_root(is_rounded: bool, matrix: Floats) -> Floats:
    """A square root of the matrix, in its shape, or NaN if it is not positive semidefinite."""
    lines = root(matrix, is_rounded) if np.isfinite(matrix).all() else None
    if lines is None:
        return np.full(matrix.shape, np.nan)
    return np.pad(lines.toarray(), ((0, len(matrix) - lines.shape[0]), (0, 0)))
