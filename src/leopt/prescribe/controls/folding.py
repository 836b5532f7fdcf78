"""A problem whose uncertain entries respond to decisions, rewritten as an ordinary one.

Each responding entry is `a + B u` in the controls `u`. The new uncertain vector is ξ with `a` in place of
each such entry, followed by their rows of `B`. A right-hand side `c ξ` keeps `c a`, and `-c B u` joins
the technology matrix. An entry with a band may also exceed `a + B u` by up to a width, which comes last.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from leopt.core import Affine, AffineMatrix, Block, Booleans, Integers, Layout, Problem, Stage


def fold(
    problem: Problem, variables: Integers, responds: Booleans, has_band: Booleans | None = None
) -> Problem:
    """The problem in `(a, B)`, for entries of which none `multiplies` a variable.

    `variables` are the controls' positions. `responds` has shape `(k,)`, and `has_band` its true ones.
    """
    second, technology = _split_rows(_bounds_as_rows(problem.second, responds), problem.technology, responds)
    slopes = _Slopes(variables, responds)
    # Both sides of a row now respond alike, unless one is absent.
    has_upper = np.isfinite(second.row_upper.base)
    sides = [
        slopes.terms(second.row_upper, np.ones_like(has_upper)),
        slopes.terms(second.row_lower, ~has_upper),
    ]
    row, column, entry, coefficient = (np.concatenate(parts) for parts in zip(*sides, strict=True))
    _, *offset = slopes.terms(problem.offset, np.ones(1, bool))
    folded = replace(
        problem,
        first=replace(problem.first, cost=_plus(problem.first.cost, *offset)),
        second=second,
        technology=_matrix_plus(technology, row, column, entry, -coefficient),
        uncertain=_coefficients(problem, variables, responds),
        support=_support(problem, len(variables), responds),
        template=None,
    )
    if has_band is None or not has_band.any():
        return folded
    return _with_bands(folded, np.flatnonzero(responds)[has_band])


def _with_bands(problem: Problem, entries: Integers) -> Problem:
    """A second-stage variable joins each of these entries wherever that appears."""
    second = problem.second
    count = len(entries)
    size = problem.uncertain.size
    every = np.ones(size, bool)
    has_upper = np.isfinite(second.row_upper.base)[:, None]
    sides = _responding(second.row_upper, every) + _responding(second.row_lower, every).multiply(~has_upper)
    terms = sparse.coo_array(sparse.csr_array(sides)[:, entries])
    old = second.matrix
    second = replace(
        second,
        variables=Layout([*second.variables.blocks, Block("place in the band", (count,), auxiliary=True)]),
        cost=Affine.join([second.cost, Affine(_responding(problem.offset, every).toarray()[0, entries])]),
        lower=Affine.join([second.lower, Affine(np.zeros(count))]),
        upper=Affine.join(
            [second.upper, Affine(np.zeros(count), np.arange(count), size + np.arange(count), np.ones(count))]
        ),
        integer=np.r_[second.integer, np.zeros(count, bool)],
        matrix=AffineMatrix(
            (old.shape[0], old.shape[1] + count),
            np.r_[old.row, terms.row],
            np.r_[old.column, old.shape[1] + terms.col],
            Affine.join([old.values, Affine(-terms.data)]),
        ),
    )
    assert problem.support is not None
    lower, upper = problem.support
    return replace(
        problem,
        second=second,
        uncertain=Layout([*problem.uncertain.blocks, Block("width of the band", (count,))]),
        support=(np.r_[lower, np.zeros(count)], np.r_[upper, np.full(count, np.inf)]),
    )


class _Slopes:
    def __init__(self, variables: Integers, responds: Booleans) -> None:
        self._variables = variables
        self._responds = responds
        self._first_slope = len(responds) + (np.cumsum(responds) - 1) * len(variables)

    def terms(self, vector: Affine, slots: Booleans) -> tuple[np.ndarray, ...]:
        """The `c B u` part of the vector at these slots: slot, variable, entry of the new ξ, and `c`."""
        terms = np.flatnonzero(self._responds[vector.entry] & slots[vector.slot])
        term, control = (grid.ravel() for grid in np.meshgrid(terms, np.arange(len(self._variables))))
        entry = self._first_slope[vector.entry[term]] + control
        return vector.slot[term], self._variables[control], entry, vector.coefficient[term]


def multiplies(problem: Problem, responds: Booleans) -> bool:
    """Whether a responding entry multiplies a variable, which makes a product of two decisions."""
    factors = problem.first.cost, problem.second.cost, problem.technology.values, problem.second.matrix.values
    return any((responds[values.entry] & (values.coefficient != 0)).any() for values in factors)


def _responding(vector: Affine, responds: Booleans) -> sparse.csr_array:
    """The vector's coefficients on the responding entries, with a row per slot."""
    terms = vector.coefficient * responds[vector.entry], (vector.slot, vector.entry)
    return sparse.csr_array(terms, shape=(len(vector), len(responds)))


def _nonzero_rows(matrix: sparse.csr_array) -> Integers:
    return np.unique(matrix.nonzero()[0]).astype(np.int64)


def _without(vector: Affine, slots: Integers, absent: float) -> Affine:
    """The vector of bounds with none at these slots."""
    base = vector.base.copy()
    kept = ~np.isin(vector.slot, slots)
    base[slots] = absent
    return Affine(base, vector.slot[kept], vector.entry[kept], vector.coefficient[kept])


def _with_rows(stage: Stage, names: list[str], rows: AffineMatrix, lower: Affine, upper: Affine) -> Stage:
    return replace(
        stage,
        constraints=Layout([*stage.constraints.blocks, *map(Block, names)]),
        matrix=stage.matrix.above(rows),
        row_lower=Affine.join([stage.row_lower, lower]),
        row_upper=Affine.join([stage.row_upper, upper]),
    )


def _bounds_as_rows(stage: Stage, responds: Booleans) -> Stage:
    """A bound cannot hold a first-stage variable, so each that responds becomes a row."""
    for side, absent in (("lower", -np.inf), ("upper", np.inf)):
        bounds = getattr(stage, side)
        if count := len(columns := _nonzero_rows(_responding(bounds, responds))):
            rows = AffineMatrix((count, len(bounds)), np.arange(count), columns, Affine(np.ones(count)))
            moved = bounds.take(columns)
            other = Affine(np.full(count, -absent))
            names = [f"the {side} bound of {stage.variables.names[j]}" for j in columns]
            stage = _with_rows(stage, names, rows, *((moved, other) if side == "lower" else (other, moved)))
            stage = replace(stage, **{side: _without(bounds, columns, absent)})  # type: ignore[arg-type]
    return stage


def _split_rows(stage: Stage, technology: AffineMatrix, responds: Booleans) -> tuple[Stage, AffineMatrix]:
    """Give a row of its own to each lower side that responds differently from its upper side."""
    technology = replace(technology, shape=(stage.matrix.shape[0], technology.shape[1]))
    lower = stage.row_lower
    upper = stage.row_upper
    rows = _nonzero_rows(_responding(lower, responds) - _responding(upper, responds))
    rows = rows[np.isfinite(lower.base[rows]) & np.isfinite(upper.base[rows])]
    names = [stage.constraints.names[row] for row in rows]
    stage = replace(stage, row_lower=_without(lower, rows, -np.inf))
    stage = _with_rows(
        stage, names, stage.matrix.take_rows(rows), lower.take(rows), Affine(np.full(len(rows), np.inf))
    )
    return stage, technology.above(technology.take_rows(rows))


def _plus(vector: Affine, slot: Integers, entry: Integers, coefficient: np.ndarray) -> Affine:
    terms = np.r_[vector.slot, slot], np.r_[vector.entry, entry], np.r_[vector.coefficient, coefficient]
    return Affine(vector.base, *terms)


def _matrix_plus(
    matrix: AffineMatrix, row: Integers, column: Integers, entry: Integers, coefficient: np.ndarray
) -> AffineMatrix:
    """The matrix plus `coefficient * ξ[entry]` at each `(row, column)`, where it may have a value already."""
    old = matrix.values
    width = matrix.shape[1]
    positions, slot = np.unique(
        np.r_[matrix.row, row] * width + np.r_[matrix.column, column], return_inverse=True
    )
    base = np.zeros(len(positions))
    base[slot[: len(old)]] = old.base
    values = _plus(
        Affine(base, slot[old.slot], old.entry, old.coefficient), slot[len(old) :], entry, coefficient
    )
    return AffineMatrix(matrix.shape, positions // width, positions % width, values)


def _coefficients(problem: Problem, variables: Integers, responds: Booleans) -> Layout:
    entries = list(zip(problem.uncertain.names, responds, strict=True))
    controls = [problem.decisions.names[variable] for variable in variables]
    intercepts = [f"intercept of {name}" if moves else name for name, moves in entries]
    slopes = [f"{name} per {control}" for name, moves in entries if moves for control in controls]
    return Layout.scalars([*intercepts, *slopes])


def _support(problem: Problem, controls: int, responds: Booleans) -> tuple[np.ndarray, np.ndarray] | None:
    """An intercept has no limits. The entry itself is kept within its own by `Clipping`."""
    if problem.support is None:
        return None
    free = np.full(controls * responds.sum(), np.inf)
    lower, upper = problem.support
    return np.r_[np.where(responds, -np.inf, lower), -free], np.r_[np.where(responds, np.inf, upper), free]
