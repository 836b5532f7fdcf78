"""`quad_form` as a squared norm.

CVXPY's own reduction drops terms that are small beside the largest, and so can a root by eigenvalues. Each
is kept where it loses nothing, since the checkpoints of leopt 0.1 hold cuts and a digest that rest on it.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cvxpy.atoms.quad_form import decomp_quad
from scipy import sparse
from scipy.sparse.linalg import ArpackError

from leopt.core import Floats, InputError, ModelError
from leopt.core.arrays import dense
from leopt.modeling.algebra import Algebra
from leopt.modeling.cvxpy import checkpoint_digest
from leopt.modeling.factors import Revised
from leopt.modeling.forms import Form
from leopt.modeling.formulation import CONCAVE, CONVEX
from leopt.modeling.quadratic import root

_FAITHFUL = 1e-12  # the error of a root's product, in the units that give the matrix a diagonal of ones
_MAX_ROWS = 2000  # of a matrix for CVXPY, which may factor it as a dense one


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
        scale, scaled = _root_by_cvxpy(node.args[1], curvature) or _scaled(lines)
        factor = Form.constant(scaled)
    else:
        curvature = CONCAVE if node.args[1].is_nsd() else CONVEX
        scale = 1.0
        is_declared = bool(node.args[1].is_psd() or node.args[1].is_nsd())
        function = Revised(partial(_known_root, is_declared), checkpoint_digest.ROOT)
        factor = algebra.call(function, [matrix if curvature == CONVEX else -matrix], matrix.shape)
    image = algebra.matmul(factor, vector.reshape((vector.size,)), factor.shape[:1])
    return SquaredNorm(curvature=curvature, scale=scale, image=image)


def _scaled(lines: sparse.csr_array) -> tuple[float, Any]:
    if not lines.nnz:  # a matrix of zeros has no lines, but a norm needs an entry
        return 1.0, np.zeros((1, lines.shape[1]))
    size = float(abs(lines.data).max())
    return size**2, lines / size


def _root_by_cvxpy(matrix: Any, curvature: int) -> tuple[float, Floats] | None:
    """A scale and lines, or None if these lose a part of the matrix."""
    if matrix.shape[0] > _MAX_ROWS or matrix.parameters():
        return None
    with warnings.catch_warnings(action="ignore"):  # of a pivot with the wrong sign, which fails the check
        scale, convex, concave = decomp_quad(matrix.value)
    lines = dense(convex if curvature == CONVEX else concave).T
    if lines.size and _is_root(np.sqrt(scale) * lines, curvature * dense(matrix.value)):
        return float(scale), lines
    return None


def _is_root(lines: Floats, matrix: Floats) -> bool:
    sizes = np.sqrt(abs(matrix.diagonal()))
    error = abs(lines.T @ lines - (matrix + matrix.T) / 2)
    return bool((error <= _FAITHFUL * np.outer(sizes, sizes)).all())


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
    if not np.isfinite(matrix).all():
        return np.full(matrix.shape, np.nan)
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    by_eigenvalues = np.sqrt(np.where(values < 0, 0.0, values))[:, None] * vectors.T
    if _is_root(by_eigenvalues, matrix):
        return by_eigenvalues
    lines = root(matrix, is_rounded)
    if lines is None:
        return np.full(matrix.shape, np.nan)
    return np.pad(lines.toarray(), ((0, len(matrix) - lines.shape[0]), (0, 0)))
