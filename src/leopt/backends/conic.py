"""Programs with cones: on Clarabel or, where its answer cannot be proved, by tangent planes."""

import math
import time
from dataclasses import replace
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from leopt.backends.optimality import PrimalDual
from leopt.backends.outer_approximation import solve_by_tangents
from leopt.core import Cone, Floats, maxima, sums
from leopt.core.program import Answer, Program, relative_gap

# The figures here are round ones. A poor choice costs attempts or a fall back on tangent planes.
_MAX_ATTEMPTS = 6
_ACCURACIES = (1e-10, 1e-10, 1e-8)  # asked of Clarabel in turn, since it can stall short of a fine one
_FINEST = 1e-12  # once an answer has failed its proof
_MIN_SIZE = 0.01  # of a cone's factor, as a share of its other entries, so that no scale comes from a zero
_WELL_SCALED = 100  # the largest variable that a scale still suits
_SETTLED = 2  # digits by which the cones' sizes may differ from those that were assumed
_MAX_MISSED = 1e-3  # of a row, where scaling has put quantities near 2**8
# How far, in its own size, a variable may have left to go if its reduced cost is wholly off. Without a cost
# of its own that is mostly noise, as in the scenarios outside a tail.
_REACH = 1e4
_COSTLESS_REACH = 30.0


def _clarabel_cone(cone: Cone) -> Any:
    if cone.kind in ("second_order", "rotated"):
        return clarabel.SecondOrderConeT(len(cone.rows))
    return clarabel.ExponentialConeT() if cone.kind == "exponential" else clarabel.PowerConeT(cone.exponent)


def run_clarabel(
    program: Program, accuracy: float, deadline: float, squares: Floats | None = None
) -> tuple[Any, Floats]:
    """Clarabel's unchecked result, and the duals of the rows.

    `squares` adds `squares z² / 2` to the objective.
    """
    rows = len(program.row_lower)
    columns = len(program.cost)
    matrix = sparse.coo_array((program.value, (program.row, program.column)), (rows, columns))
    matrix = sparse.vstack([matrix, sparse.eye_array(columns)], "csr")
    lower = np.r_[program.row_lower, program.lower]
    upper = np.r_[program.row_upper, program.upper]
    conic = program.conic_rows
    equal = lower == upper
    above = np.isfinite(lower) & ~equal
    below = np.isfinite(upper) & ~equal
    above[conic] = False

    # p q >= |v|² is the second-order cone of ((p + q) / 2, (p - q) / 2, v).
    starts = np.cumsum([0, *(len(cone.rows) for cone in program.cones)])[:-1]
    p = starts[[cone.kind == "rotated" for cone in program.cones]]
    entries = (
        np.repeat([-0.5, 0.5, 0.5, -1.5], len(p)),
        (np.r_[p, p, p + 1, p + 1], np.r_[p, p + 1, p, p + 1]),
    )
    turn = sparse.eye_array(len(conic)) + sparse.coo_array(entries, (len(conic), len(conic)))

    # Clarabel wants b - A z in a product of cones.
    a = sparse.csc_matrix(
        sparse.vstack([matrix[equal], matrix[below], -matrix[above], -turn @ matrix[conic]])
    )
    b = np.concatenate([upper[equal], upper[below], -lower[above], -turn @ lower[conic]])
    cones = [clarabel.ZeroConeT(int(equal.sum())), clarabel.NonnegativeConeT(int(above.sum() + below.sum()))]
    cones += map(_clarabel_cone, program.cones)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.time_limit = max(deadline - time.monotonic(), 0.0)
    settings.tol_feas = settings.tol_gap_rel = settings.tol_gap_abs = accuracy
    quadratic = sparse.csc_matrix((columns, columns) if squares is None else sparse.diags_array(squares))
    found = clarabel.DefaultSolver(quadratic, program.cost, a, b, cones, settings).solve()
    places = [np.flatnonzero(kind) for kind in (equal, below, above)]
    signs = np.repeat([-1.0, -1.0, 1.0], [len(place) for place in places])
    multipliers = np.array(found.z)
    duals = sums(np.concatenate(places), signs * multipliers[: len(signs)], rows + columns)[:rows]
    duals[conic] = turn.T @ multipliers[len(signs) :]
    return found, duals


def _row_sizes(program: Program, z: Floats) -> Floats:
    """The sizes at `z` of the rows of rotated cones, and one elsewhere. Dividing by them keeps each cone.

    A square is `t · 1 >= v²`, whose constant 1 suits one unit only. No scaling in advance can know it,
    since `v` is often a small difference of large numbers.
    """
    count = len(program.row_lower)
    sizes = np.ones(count)
    cones = [cone.rows for cone in program.cones if cone.kind == "rotated"]
    if not cones:
        return sizes
    point = abs(sums(program.row, program.value * z[program.column], count) - program.row_lower)
    first, second = np.array([rows[:2] for rows in cones]).T
    p = point[first]
    q = point[second]
    is_fixed = np.bincount(program.row, minlength=count) == 0
    v = np.maximum([np.linalg.norm(point[rows[2:]]) for rows in cones], np.sqrt(p * q))
    v = np.maximum(v, _MIN_SIZE * v.max() or 1.0)
    p = np.where(is_fixed[first] & (p > 0), p, np.maximum(p, _MIN_SIZE * v))
    q = np.where(is_fixed[second] & (q > 0), q, np.maximum(q, _MIN_SIZE * v))
    # Beside a constant factor, the other takes the size that puts the point on the cone.
    p = np.where(is_fixed[second], v * v / q, p)
    q = np.where(is_fixed[first] & ~is_fixed[second], v * v / p, q)
    for rows, size in zip(cones, np.sqrt(p * q), strict=True):
        sizes[rows] = size
    sizes[first] = p
    sizes[second] = q
    return sizes


def _balanced(program: Program, sizes: Floats, z: Floats | None) -> tuple[Program, Floats, Floats, float]:
    """The program with its cones divided by `sizes`, and the units of its rows, variables and objective."""
    in_cone = np.isin(program.row, np.flatnonzero(sizes != 1))
    value = program.value / sizes[program.row]
    largest = maxima(program.column[in_cone], abs(value[in_cone]), len(program.cost))
    units = 1 / np.where(largest > 0, largest, 1.0)
    if z is not None:  # Clarabel measures errors against its largest variable, so none may stand out
        units = np.maximum(units, abs(z))
        plain = np.ones(len(sizes), bool)
        plain[program.conic_rows] = False
        terms = sums(program.row, abs(value) * units[program.column], len(sizes))
        sizes = np.where(plain, np.where(terms > 0, terms, 1.0), sizes)
        value = program.value / sizes[program.row]
    cost = program.cost * units
    steepest = float(abs(cost).max()) or 1.0
    # The objective's terms at `z` come to 100, unless they all but vanish.
    unit = steepest if z is None else max(program.gross(z), 1e-4 * steepest) / 100
    scaled = replace(
        program,
        cost=cost / unit,
        offset=program.offset / unit,
        lower=program.lower / units,
        upper=program.upper / units,
        value=value * units[program.column],
        row_lower=program.row_lower / sizes,
        row_upper=program.row_upper / sizes,
    )
    return scaled, sizes, units, unit


def _objective_error(program: Program, z: Floats, duals: Floats) -> float:
    """How far the optimum may lie below the objective at `z`, or a truly feasible point's above it."""
    conic = program.conic_rows
    iterate = PrimalDual(program, z, duals)
    activities = program.activities(z)
    limits = np.where(duals > 0, program.row_lower, np.where(duals < 0, program.row_upper, activities))
    limits[conic] = program.row_lower[conic]
    of_rows = duals * (activities - limits)
    cone_of = np.repeat(np.arange(len(program.cones)), [len(cone.rows) for cone in program.cones])
    of_cones = sums(cone_of, of_rows[conic], len(program.cones))
    of_rows[conic] = 0.0

    # An interior point's reduced costs are never exact, so no absent bound may count as infinitely far.
    reduced = iterate.reduced_costs()
    unsettled = abs(reduced) / np.maximum(iterate.column_sizes, 1e-300)
    reach = (1 + abs(z)) * (1 + unsettled * np.where(program.cost == 0, _COSTLESS_REACH, _REACH))
    of_columns = abs(reduced) * np.minimum(np.where(reduced > 0, z - program.lower, program.upper - z), reach)

    # To mend a row that is missed, any variable may have to move, and at worst one with a penalty.
    sizes = 1 + iterate.row_sizes
    missed = iterate.violations / sizes
    missed[conic] = 0.0
    if not program.cost.any() and (missed * sizes > _MAX_MISSED).any():
        return math.inf  # with no cost it drifts far out, where a true violation passes for rounding
    spans = maxima(program.column, sizes[program.row] / np.maximum(abs(program.value), 1.0), len(z))
    # So may the slack of an inequality, whose dual holds the penalty where a bound is written as a row.
    slack_spans = maxima(program.row, abs(program.value) * spans[program.column], len(duals))
    slack_spans[conic] = 0.0
    slack_spans[program.row_lower == program.row_upper] = 0.0
    stakes = np.append(abs(reduced) * spans, abs(duals) * slack_spans)
    mending = min(missed.sum() * stakes.max(), missed.max() * stakes.sum())
    return float(abs(of_rows).sum() + abs(of_cones).sum() + of_columns.sum() + mending)


def solve_conic(program: Program, tolerance: float, deadline: float, near: Floats | None = None) -> Answer:
    """Solve, rescale to suit the answer, and repeat until an answer suits the scale at which it was found.

    A poor scale can fake Clarabel's "infeasible" and "unbounded", so tangent planes decide those.
    """
    z = near
    answer = seed = None
    misses = 0
    sizes = _row_sizes(program, np.clip(0.0, program.lower, program.upper) if z is None else z)
    for attempt in range(_MAX_ATTEMPTS):
        accuracy = _FINEST if misses else _ACCURACIES[attempt % len(_ACCURACIES)]
        scaled, row_units, units, unit = _balanced(program, sizes, z)
        found, duals = run_clarabel(scaled, accuracy, deadline)
        status = str(found.status)
        if status == "MaxTime":
            return answer or Answer("limit")
        if status.endswith("Infeasible"):
            break
        point = np.clip(np.nan_to_num(found.x), scaled.lower, scaled.upper)
        objective = scaled.objective(point)
        bound = found.obj_val_dual + scaled.offset
        gross = scaled.gross(point)
        gap = max(relative_gap(objective, bound, gross), relative_gap(bound, objective, gross))
        z = np.clip(point * units, program.lower, program.upper)
        used = sizes
        sizes = _row_sizes(program, z)
        if not (status.endswith("Solved") and gap <= tolerance and abs(point).max() < _WELL_SCALED):
            continue
        seed = z
        duals = unit * duals / row_units
        error = _objective_error(program, z, duals)
        is_proved = error <= PrimalDual(program, z, duals).allowed_gap(tolerance) and program.admits(z)
        if is_proved:
            objective = program.objective(z)
            answer = Answer(
                "optimal", z, objective, bound=objective - error, duals=duals, iterations=found.iterations
            )
        # Where the squares vanish, each scale finds them smaller still, and the last answer will do.
        is_settled = abs(np.log10(sizes / used)).max() < _SETTLED and (gross > 0.1 or attempt)
        if (is_settled or not program.cost.any()) and (is_proved or misses):
            break
        if attempt > 0 and not is_proved:
            misses += 1
    return answer or solve_by_tangents(program, tolerance, deadline, seed)
