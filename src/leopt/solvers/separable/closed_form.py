"""The expected cost of simple recourse, in closed form.

Supplying a tender from the cheapest variables first makes a row's cost convex and piecewise linear in it.
The expectation is a curve of the same kind, with every scenario's kinks merged.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Booleans, Floats, Integers
from leopt.core.program import FEASIBILITY
from leopt.solvers.instance import Instance, NoOptimumError, Responses, listed
from leopt.solvers.separable.curves import Curves, Lines, is_above
from leopt.solvers.separable.structure import Structure

_ROUNDING = 1e-9  # that is forgiven in a whole number or a price
_PRECISION = 1e-15  # of a float
_TABLES = 6  # at its peak, a solve was seen to hold 7.5 arrays with a cell for each supplier and scenario
_LARGEST_BLOCK = 4_000_000  # floats. glibc takes no notice of a block above 32 MiB.
_OPENING = np.linspace(0, 1, 9)  # where along each curve its first pieces lie
_AROUND = np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1])  # and later ones, about an answer, in units of reach
_NEAR = np.arange(-2.0, 3.0)


class Supplies(NamedTuple):
    """Each row's suppliers, cheapest first, in arrays of shape `(most, curves, rows, scenarios or 1)`."""

    supplier: Integers
    price: Floats
    least: Floats
    most: Floats


def _keep_freed_memory(cells: int) -> None:
    """Spare repeated solves their page faults, which took a third of the time for 300 curves of 400 kinks.

    glibc keeps freed memory up to twice the largest block that it has seen freed. This one is never touched.
    """
    np.empty(min(_TABLES * cells, _LARGEST_BLOCK))


def _supplies(instance: Instance, structure: Structure) -> Supplies:
    second = instance.problem.second
    rows = structure.rows
    rates = structure.rates[:, None]

    def at(vector: Affine) -> Floats:
        return vector.columns(instance.outcomes)

    n = len(second.cost)
    row_lower = at(second.row_lower)
    row_upper = at(second.row_upper)
    lower, upper = (np.full((len(rates), len(instance)), far) for far in (-np.inf, np.inf))
    lower[:n] = at(second.lower)
    lower[n : n + len(rows)] = -row_upper[rows]
    lower[-1] = 0.0
    upper[:n] = at(second.upper)
    upper[n : n + len(rows)] = -row_lower[rows]
    upper[-1] = 0.0
    if len(structure.bounds):
        row = second.matrix.row[structure.bounds]
        column = second.matrix.column[structure.bounds]
        value = second.matrix.values.base[structure.bounds, None]
        np.maximum.at(lower, column, np.where(value > 0, row_lower[row], row_upper[row]) / value)
        np.minimum.at(upper, column, np.where(value > 0, row_upper[row], row_lower[row]) / value)
    crossed = lower > upper
    if crossed.any():
        if (lower[crossed] - upper[crossed] > FEASIBILITY * (1 + abs(upper[crossed]))).any():
            raise NoOptimumError
        upper[crossed] = lower[crossed]
    # In place, since new memory for tables of this size takes longer than the arithmetic.
    least = np.multiply(lower, rates, out=lower)
    most = np.multiply(upper, rates, out=upper)
    is_reversed = structure.rates < 0
    least[is_reversed], most[is_reversed] = most[is_reversed], least[is_reversed]

    cost = at(second.cost)
    price = np.zeros((len(rates), cost.shape[1]))
    price[:n] = cost / rates[:n]
    order = np.take_along_axis(
        structure.suppliers[..., None], np.argsort(price[structure.suppliers], axis=0), axis=0
    )
    index = (order, np.arange(len(instance))) if second.cost.is_uncertain else order[..., 0]
    least = least[index]
    most = most[index]
    return Supplies(supplier=order, price=price[index], least=least, most=most)


class ClosedForm(Curves):
    """Piece `p` of a curve is `intercept[p] + slope[p] tender`, from `kinks[p - 1]` to `kinks[p]`.

    Where the tender is a whole number, the curve runs straight from each whole number to the next. That
    changes no value that matters, and makes the optimum of a relaxation whole far more often.
    """

    def __init__(self, instance: Instance, structure: Structure) -> None:
        _keep_freed_memory(structure.suppliers.size * len(instance))
        self._supplies = _supplies(instance, structure)
        self._rates = structure.rates
        self._variables = len(instance.problem.second.cost)
        self.tenders = structure.tenders
        _, price, least, most = self._supplies
        count = price.shape[1]
        weights = instance.weights
        whole = structure.whole
        self.lower = least.sum(axis=0).max(axis=(1, 2))
        self.upper = most.sum(axis=0).min(axis=(1, 2))
        self.lower[whole] = np.ceil(self.lower[whole] - _ROUNDING)
        self.upper[whole] = np.floor(self.upper[whole] + _ROUNDING)

        def by_curve(parts: list[Floats]) -> Floats:
            return np.concatenate(parts, axis=1).reshape(count, -1)

        def kinks(least: Floats, most: Floats) -> Floats:
            """Where the cheaper suppliers are at their most and the dearer at their least."""
            return by_curve([most[:k].sum(axis=0) + least[k:].sum(axis=0) for k in range(1, len(price))])

        step = np.diff(price, axis=0)
        rise = by_curve(list(step * weights))
        with np.errstate(invalid="ignore"):
            places = kinks(least, most)
        endless = np.isnan(places)
        if endless.any():  # one supplier can replace another without limit
            if (by_curve(list(step * np.ones_like(weights)))[endless] > _ROUNDING).any():
                raise NoOptimumError
            places[endless] = 0.0
        # No piece beyond an infinite kink is ever used, and the others come out right with zero for infinity.
        if np.isinf(least).any():
            least = np.where(np.isinf(least), 0.0, least)
        if np.isfinite(places).all() and not endless.any():
            drop = rise * places
        else:
            drop = rise * kinks(least, np.where(np.isinf(most), 0.0, most))
        if whole.any():
            places, rise, drop = _on_whole_numbers(
                places, rise, drop, whole[:, None] & np.isfinite(places) & ~endless
            )

        order = np.argsort(places, axis=1) + places.shape[1] * np.arange(count)[:, None]
        self.kinks = places.take(order)
        self.slope, self.intercept = np.empty((2, count, order.shape[1] + 1))
        self.slope[:, 0] = (price[0].sum(axis=1) * weights).sum(axis=1)
        self.slope[:, 1:] = rise.take(order)
        self.intercept[:, 0] = ((price[1:] - price[0]) * least[1:]).sum(axis=(0, 2)) @ weights
        self.intercept[:, 1:] = -drop.take(order)
        self.slope.cumsum(axis=1, out=self.slope)
        self.intercept.cumsum(axis=1, out=self.intercept)
        self._rounding = _PRECISION * abs(self.intercept[:, 0]), _PRECISION * abs(self.slope[:, 0])

    def piece(self, tender: Floats) -> Integers:
        """The piece of each curve that holds its tender, or that starts there."""
        return np.count_nonzero(self.kinks <= tender[:, None], axis=1)

    def opening(self) -> Lines:
        self._given = np.zeros(self.slope.shape, bool)
        # With the outermost pieces from the start, a model is unbounded only if the problem is.
        leftmost = self.piece(np.full(len(self), -np.inf))
        self._ends = leftmost[:, None], np.count_nonzero(self.kinks < np.inf, axis=1)[:, None]
        span = self._ends[1] - self._ends[0]
        self._reach = span[:, 0] / (len(_OPENING) - 1)
        return self._new(np.arange(len(self)), self._ends[0] + span * _OPENING)

    def lines(self, tender: Floats, modelled: Floats) -> Lines:
        low = np.flatnonzero(is_above(self.cost(tender), modelled))
        pieces = self.piece(tender)[low, None] + self._reach[low, None] * _AROUND
        self._reach[low] = np.maximum(self._reach[low] / 4, 4.0)
        return self._new(low, pieces)

    def around(self, tender: Floats) -> Lines:
        return self._new(np.arange(len(self)), self.piece(tender)[:, None] + _NEAR)

    def _new(self, curves: Integers, pieces: Floats) -> Lines:
        """Those of a row of `pieces` for each of `curves` that have not been given before."""
        within = np.clip(pieces.round().astype(np.int64), self._ends[0][curves], self._ends[1][curves])
        cells = np.unique(curves[:, None] * self._given.shape[1] + within)
        cells = cells[~self._given.take(cells)]
        self._given.put(cells, True)
        return Lines(cells // self._given.shape[1], self.intercept.take(cells), self.slope.take(cells))

    def responses(self, tender: Floats) -> Responses:
        """The cheapest supply first."""
        supplier, _, least, most = self._supplies
        amounts = np.empty(least.shape)
        left = tender[:, None, None]
        for k, amount in enumerate(amounts):
            np.clip(left - least[k + 1 :].sum(axis=0), least[k], most[k], out=amount)
            # It could replace a dearer one without end, so their prices tie.
            if not np.isfinite(amount).all():
                resting = np.where(np.isinf(least), np.minimum(most, 0.0), least)[k + 1 :].sum(axis=0)
                np.copyto(amount, np.clip(left - resting, least[k], most[k]), where=np.isinf(amount))
            left = left - amount
        values = np.zeros((len(self._rates), least.shape[-1]))
        cells = (supplier, np.arange(least.shape[-1])) if supplier.shape[-1] > 1 else supplier[..., 0]
        values[cells] = amounts
        values /= self._rates[:, None]
        return listed(values[: self._variables].T)

    def rounding(self, tender: Floats) -> float:
        """It is lost in the running sums, which start from the far left."""
        return float(self._rounding[0].sum() + self._rounding[1] @ abs(tender))

    def cost(self, tender: Floats) -> Floats:
        cell = np.arange(len(self)), self.piece(tender)
        return self.intercept[cell] + self.slope[cell] * tender


def _on_whole_numbers(
    places: Floats, rise: Floats, drop: Floats, split: Booleans
) -> tuple[Floats, Floats, Floats]:
    """Share each kink in `split` between the whole numbers on either side."""
    finite = np.where(split, places, 0.0)
    below = np.floor(finite)
    moved = rise * (finite - below)
    moved_drop = moved * (below + 1)
    return (
        np.hstack([np.where(split, below, places), np.where(split, below + 1, places)]),
        np.hstack([rise - moved, moved]),
        np.hstack([drop - moved_drop, moved_drop]),
    )
