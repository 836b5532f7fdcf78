"""The compiled steps of the method, for batches of scenarios in lanes.

A node has a primal quantity, which is a variable's value or a row's activity, and a price, which is its
reduced cost or its dual. Its unknown is the value or the dual. A barrier keeps a slack `t` to one limit of
the quantity, with a multiplier `z`. With `θ` the curvature plus each barrier's `z / t`, Newton's step solves

    -θ dy + Wᵀ dλ = -g    for the variables,
    W dy + dλ / θ = g / θ    for the rows,

which are factored as L D Lᵀ. Arrays have the shape `(batches, length)`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.runtime.jit import entry
from leopt.solvers.interior.lanes import Lanes, lanes, larger
from leopt.solvers.interior.structure import Shape

# Round figures near the limits of a float. They make a step inexact, which the next one corrects.
_RIGID = 1e13  # the θ of an equation
_PROXIMAL = 1e-12  # the least θ
_CANCELLED = 1e-14  # of its terms, below which a pivot is rounding
_SPREAD = 10.0  # the factor by which a product may lie from its target, as in Gondzio's paper
_ONE = np.uint32(1)

# What `measure` and `finish_solve` add up, by position.
COST, GAP, PRIMAL_MISS, DUAL_MISS = range(4)
SLACK_RATE, MULTIPLIER_RATE, BY_SLACKS, BY_MULTIPLIERS, BY_BOTH = range(5)


class Data(NamedTuple):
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
    inverse: Lanes
    """Of each slack."""
    compliance: Lanes
    """`1 / θ`"""
    factor: Lanes
    pivots: Lanes
    """Their inverses."""
    g: Lanes


@entry
def measure(
    shape: Shape,
    data: Data,
    point: Point,
    system: System,
    x: Floats,
    later: Floats,
    damping: float,
    priced: Lanes,
    totals: Lanes,
    scratch: Lanes,
) -> None:
    """The residuals at `point` and the border `x`, with what the `later` stage's duals pay the variables.

    Adds what this one's pay the border to `priced`.
    """
    size = len(shape.is_row)
    sums = lanes(totals)
    quantity = lanes(scratch[0])
    residual = lanes(scratch[1])
    for batch in range(len(data.weights)):
        weight = lanes(data.weights)[batch]
        unknowns = lanes(point.unknowns[batch])
        coefficients = lanes(data.coefficients[batch])
        cost = lanes(data.cost[batch])
        pull = lanes(system.pull[batch])
        theta = lanes(system.compliance[batch])
        for node in range(size):
            quantity[node] = later[node]
        for node in range(len(x)):
            unknowns[size + node] = x[node]
            quantity[size + node] = 0.0
        objective = 0.0 * weight
        for node in range(size):
            own = unknowns[node]
            product = quantity[node]
            for place in range(shape.matrix.start[node], shape.matrix.start[node + 1]):
                other = shape.matrix.row[place]
                product += coefficients[place] * unknowns[other]
                quantity[other] += coefficients[place] * own
            value = product if shape.is_row[node] else own
            price = own if shape.is_row[node] else -product
            slope = shape.curvature[node] * value
            quantity[node] = value
            residual[node] = pull[node] = -(cost[node] + slope + price)
            theta[node] = shape.curvature[node] + shape.is_free[node] * damping + _PROXIMAL
            objective += (cost[node] + 0.5 * slope) * value
        for node in range(len(x)):
            lanes(priced)[node] += weight * quantity[size + node]

        slacks = lanes(point.slacks[batch])
        multipliers = lanes(point.multipliers[batch])
        limits = lanes(data.limits[batch])
        misses = lanes(system.misses[batch])
        inverse = lanes(system.inverse[batch])
        gap = 0.0 * weight
        worst = sums[PRIMAL_MISS]
        for barrier in range(len(shape.bounded)):
            node = shape.bounded[barrier]
            side = shape.side[barrier]
            room = side * (quantity[node] - limits[barrier])
            misses[barrier] = room - slacks[barrier]
            inverse[barrier] = 1.0 / slacks[barrier]
            stiffness = multipliers[barrier] * inverse[barrier]
            theta[node] += stiffness
            pull[node] -= side * stiffness * misses[barrier]
            residual[node] += side * multipliers[barrier]
            gap += slacks[barrier] * multipliers[barrier]
            worst = larger(worst, -room)
        levels = lanes(data.levels[batch])
        for place in range(len(shape.fixed)):
            node = shape.fixed[place]
            miss = levels[place] - quantity[node]
            theta[node] = _RIGID
            pull[node] = _RIGID * miss
            residual[node] = 0.0
            worst = larger(worst, abs(miss))
        sums[PRIMAL_MISS] = worst
        worst = sums[DUAL_MISS]
        for node in range(size):
            theta[node] = 1.0 / theta[node]
            worst = larger(worst, abs(residual[node]))
        sums[DUAL_MISS] = worst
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
    for node in range(len(start) - 1):
        column[node] = 0.0
    for batch in range(len(data.weights)):
        weight = lanes(data.weights)[batch]
        coefficients = lanes(data.coefficients[batch])
        compliance = lanes(system.compliance[batch])
        factor = lanes(system.factor[batch])
        pivots = lanes(system.pivots[batch])
        for node in range(len(start) - 1):
            for place in range(shape.matrix.start[node], shape.matrix.start[node + 1]):
                column[shape.matrix.row[place]] = coefficients[place]
            for place in range(shape.inherited.start[node], shape.inherited.start[node + 1]):
                column[shape.inherited.row[place]] += inherited[place]
            pivot = column[node]
            terms = abs(pivot)
            for update in range(shape.updates.start[node], shape.updates.start[node + 1]):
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
    shape: Shape, weights: Lanes, system: System, targets: Lanes, later: Floats, step: Point, border: Lanes
) -> None:
    """Toward these `targets` for each `t z`: the forward substitution. Its rest is added to `border`."""
    size = len(shape.is_row)
    start = shape.solving
    row = shape.factor.row
    for batch in range(len(weights)):
        g = lanes(system.g[batch])
        pull = lanes(system.pull[batch])
        inverse = lanes(system.inverse[batch])
        target = lanes(targets[batch])
        compliance = lanes(system.compliance[batch])
        factor = lanes(system.factor[batch])
        unknowns = lanes(step.unknowns[batch])
        for node in range(size):
            g[node] = pull[node]
            unknowns[node] = later[node]
        for node in range(len(border)):
            unknowns[size + node] = 0.0
        for barrier in range(len(shape.bounded)):
            g[shape.bounded[barrier]] += shape.side[barrier] * target[barrier] * inverse[barrier]
        for node in range(size):
            value = unknowns[node] + (g[node] * compliance[node] if shape.is_row[node] else -g[node])
            unknowns[node] = value
            for place in range(start[node], start[node + 1]):
                unknowns[row[place]] -= factor[place] * value
        for node in range(len(border)):
            lanes(border)[node] += lanes(weights)[batch] * unknowns[size + node]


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
        moves = lanes(system.g[batch])
        compliance = lanes(system.compliance[batch])
        factor = lanes(system.factor[batch])
        pivots = lanes(system.pivots[batch])
        unknowns = lanes(step.unknowns[batch])
        for node in range(len(dx)):
            unknowns[size + node] = dx[node]
        for node in range(size - 1, -1, -1):
            value = unknowns[node] * pivots[node]
            for place in range(start[node], start[node + 1]):
                value -= factor[place] * unknowns[row[place]]
            unknowns[node] = value
            moves[node] = (moves[node] - value) * compliance[node] if shape.is_row[node] else value

        slacks = lanes(point.slacks[batch])
        multipliers = lanes(point.multipliers[batch])
        misses = lanes(system.misses[batch])
        inverse = lanes(system.inverse[batch])
        target = lanes(targets[batch])
        slack_steps = lanes(step.slacks[batch])
        multiplier_steps = lanes(step.multipliers[batch])
        slack_rate = sums[SLACK_RATE]
        multiplier_rate = sums[MULTIPLIER_RATE]
        by_slacks = by_multipliers = by_both = 0.0 * weight
        for barrier in range(len(shape.bounded)):
            z = multipliers[barrier]
            dt = shape.side[barrier] * moves[shape.bounded[barrier]] + misses[barrier]
            dz = (target[barrier] - z * dt) * inverse[barrier] - z
            slack_steps[barrier] = dt
            multiplier_steps[barrier] = dz
            slack_rate = larger(slack_rate, -dt * inverse[barrier])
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
def aim(step: Point, mu: float, share: float, targets: Lanes) -> None:
    """Mehrotra's corrector: at `mu`, less this share of what the predictor `step` leaves out."""
    for barrier in range(targets.size):
        lanes(targets)[barrier] = mu - share * lanes(step.slacks)[barrier] * lanes(step.multipliers)[barrier]


@entry
def recentre(point: Point, step: Point, primal: float, dual: float, mu: float, targets: Lanes) -> None:
    """Gondzio's corrector: aim the products that these step lengths would leave far from `mu` back at it."""
    for barrier in range(targets.size):
        slack = lanes(point.slacks)[barrier] + primal * lanes(step.slacks)[barrier]
        product = slack * (lanes(point.multipliers)[barrier] + dual * lanes(step.multipliers)[barrier])
        shortfall = larger(mu / _SPREAD - product, 0.0)
        excess = larger(product - _SPREAD * mu, 0.0)
        lanes(targets)[barrier] += shortfall + larger(-excess, -_SPREAD * mu)


@entry
def move(shape: Shape, point: Point, step: Point, primal: float, dual: float) -> None:
    for batch in range(len(point.unknowns)):
        unknowns = lanes(point.unknowns[batch])
        changes = lanes(step.unknowns[batch])
        for node in range(len(shape.is_row)):
            unknowns[node] += (dual if shape.is_row[node] else primal) * changes[node]
    for barrier in range(len(point.slacks) * len(shape.bounded)):
        lanes(point.slacks)[barrier] += primal * lanes(step.slacks)[barrier]
        lanes(point.multipliers)[barrier] += dual * lanes(step.multipliers)[barrier]
