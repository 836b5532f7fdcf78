"""Squares, for modeling languages that leave quadratics as products of variables."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from leopt.core import Block, Cone
from leopt.core.arrays import members
from leopt.modeling.forms import Form
from leopt.modeling.formulation import Formulation, Rows

_ROUNDING = 1e-10


def square(formulation: Formulation, block: Block, argument: Form) -> Form:
    """One variable `t`, and the cone `t · 1 >= argument²` of a scalar."""
    columns = formulation.add_variables(block, formulation.new_owner())
    point = Form.stack([columns.form, Form.constant(1.0), argument])
    cone = Cone("rotated", np.arange(3))
    formulation.add_rows(Rows(block._replace(shape=(3,)), columns.owner, point, ">=", [cone]))
    return columns.form


def as_squares(products: Mapping[tuple[int, int], float]) -> list[tuple[float, dict[int, float]]] | None:
    """Weights and linear forms whose weighted squares sum to these products. None if they form a saddle."""
    variables, places = np.unique(list(products), return_inverse=True)
    matrix = sparse.csr_array((list(products.values()), places.reshape(-1, 2).T), (len(variables),) * 2)
    matrix = (matrix + matrix.T) / 2
    diagonal, (_, part) = matrix.diagonal(), connected_components(matrix, directed=False)
    squares = []
    for own in members(part):
        # A unit diagonal keeps the variables' units from hiding an eigenvalue.
        units = np.sqrt(np.where(diagonal[own] == 0, 1.0, abs(diagonal[own])))
        dense = matrix[own][:, own].toarray() if len(own) > 1 else diagonal[own, None]
        weights, vectors = np.linalg.eigh(dense / np.outer(units, units))
        kept = abs(weights) > _ROUNDING * abs(weights).max()
        if len(set(np.sign(weights[kept]))) > 1:
            return None
        for weight, vector in zip(weights[kept].tolist(), vectors.T[kept] * units, strict=True):
            size = abs(vector).max()
            factors = dict(zip(variables[own].tolist(), (vector / size).tolist(), strict=True))
            squares.append((weight * size**2, factors))
    return squares
