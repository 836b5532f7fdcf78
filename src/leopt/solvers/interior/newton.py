"""The compiled steps of the method, for batches of scenarios in lanes.

A node has a primal quantity, which is a variable's value or a row's activity, and a price, which is its
reduced cost or its dual. Its unknown is the value or the dual. A barrier keeps a slack `t` to one limit of
the quantity, with a multiplier `z`. With `θ` the curvature plus each barrier's `z / t`, Newton's step solves

    -θ dy + Wᵀ dλ = -g    for the variables,
    W dy + dλ / θ = g / θ    for the rows,

which are factored as L D Lᵀ. Arrays have the shape `(batches, length)`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.runtime.jit import entry, inner
from leopt.runtime.lanes import Lanes, lanes, larger, prefetch, root
from leopt.solvers.interior.structure import Shape

# Round figures near the limits of a float. They make a step inexact, which the next one corrects.
_RIGID = 1e13  # the θ of an equation
_PROXIMAL = 1e-12  # the least θ
_CANCELLED = 1e-14  # of its terms, below which a pivot is rounding
# Of a barrier's stress, fitted on eight kinds of model. They spare a third of the steps on long horizons.
_STRAIN = 0.25
_MEMORY = 0.94
_MAX_STRESS = 1.5
# The processor's own prefetcher loses track of a dozen arrays, which doubled the time. 16 and 48 did as well.
_AHEAD = 24
_ONE = np.uint32(1)

# What `measure` and `finish_solve` add up, by position.
COST, GAP, PRIMAL_MISS, DUAL_MISS = range(4)
SLACK_RATE, MULTIPLIER_RATE, BY_SLACKS, BY_MULTIPLIERS, BY_BOTH = range(5)


class Data(NamedTuple):
    """What all scenarios share has one batch."""

    weights: Lanes
    """Shape `(batches,)`."""
    coefficients: Lanes
    cost: Lanes
    """Of each node's quantity."""
    limits: Lanes
    """Of the barriers."""
    levels: Lanes
    """Of the fixed nodes."""


class Point(NamedTuple):
    """An iterate, or a direction."""

    unknowns: Lanes
    slacks: Lanes
    multipliers: Lanes


class System(NamedTuple):
    """Newton's equations at an iterate."""

    pull: Lanes
    """The part of `g` that no target changes."""
    misses: Lanes
    """By how much each slack is too small."""
    compliance: Lanes
    """`1 / θ`"""
    factor: Lanes
    pivots: Lanes
    """Their inverses."""


@entry
def measure(
    shape: Shape,
    data: Data,
    point: Point,
    system: System,
    x: Floats,
    later: Floats,
    damping: float,
    leeway: float,
    priced: Lanes,
    totals: Lanes,
    scratch: Lanes,
) -> None:
    """The residuals at `point` and the border `x`, with what the `later` stage's duals pay the variables.

    Adds what this one's pay the border to `priced`. Limits give `leeway`. Here and below, the first row of
    `scratch` is zero before and after. The arrays outgrow every cache, so each is passed over once.
    """
    size = len(shape.is_row)
    sums = lanes(totals)
    gathered = lanes(scratch[0])
    for batch in range(len(data.weights)):
        weight = lanes(data.weights)[batch]
        coefficients = lanes(data.coefficients[batch % len(data.coefficients)])
        cost = lanes(data.cost[batch % len(data.cost)])
        limits = lanes(data.limits[batch % len(data.limits)])
        levels = lanes(data.levels[batch % len(data.levels)])
        unknowns = lanes(point.unknowns[batch])
        slacks = lanes(point.slacks[batch])
        multipliers = lanes(point.multipliers[batch])
        pulls = lanes(system.pull[batch])
        misses = lanes(system.misses[batch])
        compliance = lanes(system.compliance[batch])
        for node in range(len(x)):
            unknowns[size + node] = x[node]
        objective = gap = 0.0 * weight
        primal_miss = sums[PRIMAL_MISS]
        dual_miss = sums[DUAL_MISS]
        fixed = 0
        for node in range(size):
            for view in (unknowns, gathered, cost, pulls, compliance):
                prefetch(view, node + _AHEAD)
            own = unknowns[node]
            product = gathered[node] + (later[node] if len(later) else 0.0)
            gathered[node] = 0.0
            for place in range(shape.matrix.start[node], shape.matrix.start[node + 1]):
                prefetch(coefficients, place + 2 * _AHEAD)
                other = shape.matrix.row[place]
                product += coefficients[place] * unknowns[other]
                gathered[other] += coefficients[place] * own
            quantity = product if shape.is_row[node] else own
            price = own if shape.is_row[node] else -product
            slope = shape.curvature[node] * quantity
            objective += (cost[node] + 0.5 * slope) * quantity
            if shape.is_fixed[node]:
                miss = levels[fixed] - quantity
                fixed += 1
                pulls[node] = _RIGID * miss
                compliance[node] = 1.0 / _RIGID
                primal_miss = larger(primal_miss, abs(miss))
                continue
            pull = residual = -(cost[node] + slope + price)
            rounding = _CANCELLED * abs(price)
            theta = 0.0 * weight + (shape.curvature[node] + shape.is_free[node] * damping + _PROXIMAL)
            for barrier in range(shape.barriers[node], shape.barriers[node + 1]):
                for view in (limits, slacks, multipliers, misses):
                    prefetch(view, barrier + _AHEAD)
                side = shape.side[barrier]
                room = side * (quantity - limits[barrier]) + leeway
                misses[barrier] = miss = room - slacks[barrier]
                stiffness = multipliers[barrier] / slacks[barrier]
                theta += stiffness
                pull -= side * stiffness * miss
                residual += side * multipliers[barrier]
                gap += slacks[barrier] * multipliers[barrier]
                primal_miss = larger(primal_miss, -room)
            pulls[node] = pull
            compliance[node] = 1.0 / theta
            dual_miss = larger(dual_miss, abs(residual) - rounding)
        for node in range(len(x)):
            lanes(priced)[node] += weight * gathered[size + node]
            gathered[size + node] = 0.0
        sums[PRIMAL_MISS] = primal_miss
        sums[DUAL_MISS] = dual_miss
        sums[COST] += weight * objective
        sums[GAP] += weight * gap


@entry
def factorize(
    shape: Shape, data: Data, system: System, inherited: Floats, rest: Lanes, scratch: Lanes
) -> None:
    """Column by column, each from those to its left. Those past the pivots are added to `rest`."""
    start, row = shape.factor
    column = lanes(scratch[0])
    diagonal = lanes(scratch[1])
    for batch in range(len(data.weights)):
        weight = lanes(data.weights)[batch]
        coefficients = lanes(data.coefficients[batch % len(data.coefficients)])
        compliance = lanes(system.compliance[batch])
        factor = lanes(system.factor[batch])
        pivots = lanes(system.pivots[batch])
        for node in range(len(start) - 1):
            for view in (column, diagonal, compliance, pivots):
                prefetch(view, node + _AHEAD)
            for place in range(shape.matrix.start[node], shape.matrix.start[node + 1]):
                prefetch(coefficients, place + 2 * _AHEAD)
                column[shape.matrix.row[place]] = coefficients[place]
            for place in range(shape.inherited.start[node], shape.inherited.start[node + 1]):
                column[shape.inherited.row[place]] += inherited[place]
            pivot = column[node]
            terms = abs(pivot)
            for update in range(shape.updates.start[node], shape.updates.start[node + 1]):
                if node >= shape.pivots:  # these updates lie far apart
                    coming = min(update + _AHEAD, len(shape.places) - 1)
                    prefetch(factor, shape.places[coming])
                    prefetch(diagonal, shape.updates.row[coming])
                earlier = shape.updates.row[update]
                first = shape.places[update]
                multiple = factor[first] * diagonal[earlier]
                pivot -= factor[first] * multiple
                terms += abs(factor[first] * multiple)
                for place in range(first + _ONE, start[earlier + _ONE]):
                    column[row[place]] -= factor[place] * multiple
            if node < shape.pivots:
                if shape.is_row[node]:
                    # A row that follows from others is left with rounding, whose size keeps its column tame.
                    pivot = larger(abs(pivot + compliance[node]), _CANCELLED * terms + 1 / _RIGID**2)
                else:
                    pivot = -larger(1.0 / compliance[node] - pivot, _CANCELLED * terms + _PROXIMAL)
                diagonal[node] = pivot
                pivots[node] = inverse = 1.0 / pivot
                for place in range(start[node], start[node + 1]):
                    prefetch(factor, place + 4 * _AHEAD)
                    factor[place] = column[row[place]] * inverse
                    column[row[place]] = 0.0
            else:
                column[node] = pivot
                for place in range(start[node], start[node + 1]):
                    lanes(rest)[place - start[shape.pivots]] += weight * column[row[place]]
                    column[row[place]] = 0.0
            column[node] = 0.0


@entry
def begin_solve(
    shape: Shape,
    weights: Lanes,
    point: Point,
    system: System,
    targets: Lanes,
    later: Floats,
    step: Point,
    border: Lanes,
    scratch: Lanes,
) -> None:
    """The forward substitution, toward these `targets` for each `t z`, or toward zero if there are none.

    Its rest is added to `border`.
    """
    size = len(shape.is_row)
    start = shape.solving
    row = shape.factor.row
    gathered = lanes(scratch[0])
    for batch in range(len(weights)):
        pull = lanes(system.pull[batch])
        slacks = lanes(point.slacks[batch])
        target = lanes(targets[batch])
        compliance = lanes(system.compliance[batch])
        factor = lanes(system.factor[batch])
        unknowns = lanes(step.unknowns[batch])
        for node in range(size):
            for view in (unknowns, gathered, pull, compliance):
                prefetch(view, node + _AHEAD)
            g = pull[node]
            if targets.size:
                for barrier in range(shape.barriers[node], shape.barriers[node + 1]):
                    prefetch(target, barrier + _AHEAD)
                    prefetch(slacks, barrier + _AHEAD)
                    g += shape.side[barrier] * target[barrier] / slacks[barrier]
            value = gathered[node] + (g * compliance[node] if shape.is_row[node] else -g)
            value += later[node] if len(later) else 0.0
            gathered[node] = 0.0
            unknowns[node] = value
            for place in range(start[node], start[node + 1]):
                prefetch(factor, place + 4 * _AHEAD)
                gathered[row[place]] -= factor[place] * value
        for node in range(len(border)):
            lanes(border)[node] += lanes(weights)[batch] * gathered[size + node]
            gathered[size + node] = 0.0


@entry
def finish_solve(
    shape: Shape,
    weights: Lanes,
    point: Point,
    system: System,
    targets: Lanes,
    dx: Floats,
    step: Point,
    totals: Lanes,
) -> None:
    """The back substitution from the border's step `dx`, and the steps of the barriers."""
    size = len(shape.is_row)
    start = shape.solving
    row = shape.factor.row
    sums = lanes(totals)
    for batch in range(len(weights)):
        weight = lanes(weights)[batch]
        pull = lanes(system.pull[batch])
        misses = lanes(system.misses[batch])
        compliance = lanes(system.compliance[batch])
        factor = lanes(system.factor[batch])
        pivots = lanes(system.pivots[batch])
        slacks = lanes(point.slacks[batch])
        multipliers = lanes(point.multipliers[batch])
        target = lanes(targets[batch])
        unknowns = lanes(step.unknowns[batch])
        slack_steps = lanes(step.slacks[batch])
        multiplier_steps = lanes(step.multipliers[batch])
        slack_rate = sums[SLACK_RATE]
        multiplier_rate = sums[MULTIPLIER_RATE]
        by_slacks = by_multipliers = by_both = zero = 0.0 * weight
        for node in range(len(dx)):
            unknowns[size + node] = dx[node]
        for node in range(size - 1, -1, -1):
            for view in (unknowns, pivots, pull, compliance):
                prefetch(view, node - _AHEAD)
            value = unknowns[node] * pivots[node]
            for place in range(start[node], start[node + 1]):
                prefetch(factor, place - 4 * _AHEAD)
                value -= factor[place] * unknowns[row[place]]
            unknowns[node] = value
            first = shape.barriers[node]
            last = shape.barriers[node + 1]
            if shape.is_row[node] and first < last:
                g = pull[node]
                if targets.size:
                    for barrier in range(first, last):
                        g += shape.side[barrier] * target[barrier] / slacks[barrier]
                value = (g - value) * compliance[node]
            for barrier in range(first, last):
                for view in (slacks, multipliers, misses, target, slack_steps, multiplier_steps):
                    prefetch(view, barrier - _AHEAD)
                inverse = 1.0 / slacks[barrier]
                z = multipliers[barrier]
                dt = shape.side[barrier] * value + misses[barrier]
                dz = ((target[barrier] if targets.size else zero) - z * dt) * inverse - z
                slack_steps[barrier] = dt
                multiplier_steps[barrier] = dz
                slack_rate = larger(slack_rate, -dt * inverse)
                multiplier_rate = larger(multiplier_rate, -dz / z)
                by_slacks += z * dt
                by_multipliers += slacks[barrier] * dz
                by_both += dt * dz
        sums[SLACK_RATE] = slack_rate
        sums[MULTIPLIER_RATE] = multiplier_rate
        sums[BY_SLACKS] += weight * by_slacks
        sums[BY_MULTIPLIERS] += weight * by_multipliers
        sums[BY_BOTH] += weight * by_both


@entry
def aim(step: Point, stresses: Lanes, mu: float, targets: Lanes) -> None:
    """Mehrotra's corrector: at `mu` times the barrier's weight, less what the predictor `step` leaves out."""
    for barrier in range(targets.size):
        left_out = lanes(step.slacks)[barrier] * lanes(step.multipliers)[barrier]
        lanes(targets)[barrier] = mu * _weight(lanes(stresses)[barrier]) - left_out


@inner
def _weight(stress: Any) -> Any:
    """The eighth power stands in for an exponential."""
    square = (1.0 + stress) * (1.0 + stress)
    return (square * square) * (square * square)


@entry
def strain(
    weights: Lanes, point: Point, step: Point, primal: float, dual: float, stresses: Lanes, total: Lanes
) -> None:
    """Stress the barriers that a step of these lengths nearly uses up. Adds their weights to `total`."""
    count = stresses.shape[1]
    for batch in range(len(weights)):
        own = 0.0 * lanes(weights)[batch]
        for barrier in range(batch * count, (batch + 1) * count):
            of_slack = -primal * lanes(step.slacks)[barrier] / lanes(point.slacks)[barrier]
            of_multiplier = -dual * lanes(step.multipliers)[barrier] / lanes(point.multipliers)[barrier]
            excess = larger(larger(of_slack, of_multiplier) - min(primal, dual), 0.0)
            stress = _MEMORY * lanes(stresses)[barrier] + _STRAIN * root(excess)
            lanes(stresses)[barrier] = stress = -larger(-stress, -_MAX_STRESS)
            own += _weight(stress)
        lanes(total)[0] += lanes(weights)[batch] * own


@entry
def move(shape: Shape, point: Point, step: Point, primal: float, dual: float) -> None:
    for batch in range(len(point.unknowns)):
        unknowns = lanes(point.unknowns[batch])
        changes = lanes(step.unknowns[batch])
        for node in range(len(shape.is_row)):
            unknowns[node] += (dual if shape.is_row[node] else primal) * changes[node]
    for barrier in range(point.slacks.size):
        lanes(point.slacks)[barrier] += primal * lanes(step.slacks)[barrier]
        lanes(point.multipliers)[barrier] += dual * lanes(step.multipliers)[barrier]
