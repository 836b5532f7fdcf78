"""How leopt 0.1 recorded functions of known data. Its checkpoints hold a digest of that.

Nothing here is computed with. A digest knows leopt's functions by name, so the two below must keep theirs.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.logic import LogicExpression

from leopt.modeling.cvxpy.monotonicity import sign_of
from leopt.modeling.factors import Former
from leopt.modeling.forms import Form


def _numeric(atom: Any) -> None:
    """Stands for CVXPY's value of an atom."""


def _root() -> None:
    """Stands for the root of a matrix by its eigenvalues."""


ROOT = Former(function=_root, sign=0)


def of_atom(node: Any, arguments: Sequence[Form]) -> Former:
    if isinstance(node, cp.Power):
        return Former(function=np.power, sign=sign_of(node))
    boolean = isinstance(node, LogicExpression)
    try:
        detached = node.copy([cp.Parameter(form.shape, boolean=boolean) for form in arguments])
    except Exception:  # so did leopt 0.1, which therefore has no checkpoint of this model
        detached = None
    return Former(function=partial(_numeric, detached), sign=sign_of(node))
