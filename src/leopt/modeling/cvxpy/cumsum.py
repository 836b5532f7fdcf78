"""`cumsum`: written out while it is short, and otherwise as a recursion, which stays sparse."""

from functools import partial

import cvxpy as cp
import numpy as np

from leopt.core import Block
from leopt.modeling.cvxpy import advice
from leopt.modeling.cvxpy.text import text
from leopt.modeling.forms import Form
from leopt.modeling.formulation import AFFINE, Atom, Formulation, Rows

MAX_TERMS = 100_000  # a round figure: written out, the terms grow as the square of the length
# Once a sum of data has become a variable, it can no longer multiply one.
MAX_TERMS_OF_DATA = 5_000_000
SHORT = 8  # sums up to this length gain little by a recursion, however many there are


def cumsum(formulation: Formulation, node: cp.cumsum, addends: Form) -> Form:
    length = node.size
    stride = 1
    if node.axis is not None and node.shape:
        length = node.shape[node.axis]
        stride = int(np.prod(node.shape[node.axis :][1:]))
    repeats = length - addends.slot // stride % length
    is_long = length > SHORT and repeats.sum() > (MAX_TERMS if addends.has_variables else MAX_TERMS_OF_DATA)
    curvature = _curvature(formulation, addends) if is_long else None
    if curvature is not None:
        total, block = recursion(formulation, text(node), addends.reshape(node.shape), length, stride)
        if curvature == AFFINE:
            return total
        return formulation.add_atom(Atom(block, curvature, total, partial(advice.for_atom, node, False)))
    terms = np.arange(len(repeats)).repeat(repeats)
    later = np.arange(len(terms)) - (repeats.cumsum() - repeats)[terms]
    return formulation.algebra.scatter(addends.terms(terms), addends.slot[terms] + later * stride, node.shape)


def _curvature(formulation: Formulation, addends: Form) -> int | None:
    """That of the sums, if it is the same for all and no parameter can change it."""
    atoms = addends.terms(addends.variable < 0)
    if atoms.is_uncertain or atoms.factor.any():
        return None
    curvatures = np.array([atom.curvature for atom in formulation.atoms])[formulation.atom_of(atoms.variable)]
    found = set((curvatures * np.sign(atoms.coefficient)).tolist()) or {AFFINE}
    return int(found.pop()) if len(found) == 1 else None


def recursion(
    formulation: Formulation, name: str, addends: Form, length: int, stride: int
) -> tuple[Form, Block]:
    """Variables with `total[t] == total[t - 1] + addends[t]`, and their block."""
    block = formulation.block(name, addends.shape, like=[addends])
    columns = formulation.add_variables(block, formulation.new_owner())
    total = columns.form
    previous = total.take(np.where(total.positions // stride % length > 0, total.positions - stride, -1))
    balance = formulation.algebra.add([total, -previous, -addends], addends.shape)
    formulation.add_rows(Rows(block, columns.owner, balance, "=="))
    return total, block
