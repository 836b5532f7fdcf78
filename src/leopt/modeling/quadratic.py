"""Quadratics as sums of squares."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from leopt.core import Block, Cone, Floats, ModelError
from leopt.core.arrays import members
from leopt.modeling.forms import Form
from leopt.modeling.formulation import Formulation, Rows

_EPSILON = 1e-14  # the error of a computed eigenvalue, relative to the largest
_ROUNDING = 1e-10  # the same for a matrix whose entries are sums that cancel
_ROUNDED_DIGITS = 1e-5  # the same for a singular matrix that was saved with five digits
_SPARSE_SHARE = 0.1  # with more of its entries set, a matrix's factor fills in anyway


def square(formulation: Formulation, block: Block, argument: Form) -> Form:
    """One variable `t`, and the cone `t · 1 >= argument²` of a scalar."""
    columns = formulation.add_variables(block, formulation.new_owner())
    point = Form.stack([columns.form, Form.constant(1.0), argument])
    cone = Cone("rotated", np.arange(3))
    formulation.add_rows(Rows(block._replace(shape=(3,)), columns.owner, point, ">=", cones=[cone]))
    return columns.form


def saddle_error(place: str) -> ModelError:
    return ModelError(
        f"The model is not convex: `{place}` multiplies variables, and their products form neither a convex "
        "nor a concave quadratic."
    )


def as_squares(products: Mapping[tuple[int, int], float]) -> list[tuple[float, dict[int, float]]] | None:
    """Weights and linear forms whose weighted squares sum to these products. None if they form a saddle."""
    variables, places = np.unique(list(products), return_inverse=True)
    matrix = sparse.csr_array((list(products.values()), places.reshape(-1, 2).T), (len(variables),) * 2)
    is_concave = matrix.diagonal() < 0
    row, column = matrix.nonzero()
    if (is_concave[row] != is_concave[column]).any():
        return None
    squares = []
    for sign, kept in ((1.0, ~is_concave), (-1.0, is_concave)):
        lines = root(sign * matrix[kept][:, kept])
        if lines is None:
            return None
        own = variables[kept]
        for start, stop in pairwise(lines.indptr):
            line = lines.data[start:stop]
            size = line[abs(line).argmax()]
            factors = dict(zip(own[lines.indices[start:stop]].tolist(), (line / size).tolist(), strict=True))
            squares.append((sign * size**2, factors))
    return squares


def root(matrix: Any, is_rounded: bool = False) -> sparse.csr_array | None:
    """`R`, with no empty row, such that `x' matrix x = |R x|²`. None if that can be negative.

    `is_rounded` says that the matrix is meant to be semidefinite, but may have been rounded to some digits.
    """
    matrix = sparse.csr_array(matrix)
    matrix = sparse.csr_array((matrix + matrix.T) / 2)
    matrix.eliminate_zeros()
    if not matrix.nnz:
        return sparse.csr_array((0, matrix.shape[1]))
    diagonal = matrix.diagonal()
    if diagonal.min() < -_EPSILON * diagonal.max() * is_rounded:
        return None
    _, part = connected_components(matrix, directed=False)
    alone = np.flatnonzero((np.bincount(part)[part] == 1) & (diagonal > 0))
    linked = [own for own in members(part) if len(own) > 1]
    roots = [_linked_root(matrix[own][:, own], is_rounded) for own in linked]
    if any(one is None for one in roots):
        return None
    lines = sparse.coo_array(sparse.block_diag([sparse.diags_array(np.sqrt(diagonal[alone])), *roots]))
    columns = np.concatenate([alone, *linked])[lines.col]
    found = sparse.csr_array((lines.data, (lines.row, columns)), (lines.shape[0], matrix.shape[1]))
    found.eliminate_zeros()
    return found


def _linked_root(matrix: sparse.csr_array, is_rounded: bool) -> Any:
    diagonal = matrix.diagonal()
    if (diagonal > 0).all():
        # A unit diagonal keeps the variables' units from hiding an eigenvalue.
        units = np.sqrt(diagonal)
        scaled = sparse.csr_array(matrix / units / units[:, None])
        found = _cholesky(scaled)
        if found is None:
            found = _spectral_root(scaled.toarray(), _ROUNDED_DIGITS if is_rounded else _ROUNDING)
        if found is not None:
            return found * units
    # Rounding to a fixed number of decimals can swamp a small variance, or make it zero.
    return _spectral_root(matrix.toarray(), _ROUNDED_DIGITS) if is_rounded else None


def _cholesky(matrix: sparse.csr_array) -> Any:
    """A triangular root of a matrix with a unit diagonal, or None where a pivot is not clearly positive."""
    size = matrix.shape[0]
    try:
        if matrix.nnz > _SPARSE_SHARE * size**2:
            upper = np.linalg.cholesky(matrix.toarray()).T
            return upper if upper.diagonal().min() ** 2 > _ROUNDING else None
        # The shift, no more than rounding, lets a singular matrix such as a graph's Laplacian stay sparse.
        shifted = sparse.csc_array(matrix + _EPSILON * sparse.eye_array(size))
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except (np.linalg.LinAlgError, RuntimeError):
        return None
    pivots = factors.U.diagonal()
    if (factors.perm_r != factors.perm_c).any() or pivots.min() <= 0:
        return None
    return sparse.csr_array(factors.U)[:, factors.perm_c] / np.sqrt(pivots)[:, None]


def _spectral_root(matrix: Floats, slack: float) -> Floats | None:
    """An eigenvalue may be negative by this share of the largest."""
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -slack * values[-1]:
        return None
    kept = values > _EPSILON * values[-1]
    return np.sqrt(values[kept])[:, None] * vectors.T[kept]
