"""Some scenarios of the second stage, or the first stage, with their iterate and their factors."""

from __future__ import annotations

from functools import partial

import numpy as np

from leopt.core import Affine, Floats
from leopt.solvers.interior import newton
from leopt.solvers.interior.lanes import Lanes, numbers, zeros
from leopt.solvers.interior.newton import Data, Point, System
from leopt.solvers.interior.structure import Structure

_MAX_DENSE = 2_000_000  # entries that go to BLAS at once


class Block:
    """Its scenarios stand in batches of `width`. `later` is what the later stage, if any, gives each node."""

    def __init__(self, structure: Structure, outcomes: Floats, weights: Floats, width: int) -> None:
        self.structure = structure
        self._shape = shape = structure.shape
        self._count = len(outcomes)
        self._width = width
        self._zeros = _zeros = partial(zeros, width)
        # The last scenario fills the spare lanes, with no weight.
        spare = -len(outcomes) % width
        outcomes = np.pad(outcomes, ((0, spare), (0, 0)), "edge")
        batches = len(outcomes) // width

        def in_lanes(vector: Affine) -> Lanes:
            values = _zeros(batches, len(vector))
            columns = vector.columns(outcomes)
            numbers(values)[:] = (
                columns.reshape(len(vector), batches, width).swapaxes(0, 1)
                if vector.is_uncertain
                else columns
            )
            return values

        self._data = Data(
            weights=_zeros(batches),
            coefficients=in_lanes(structure.coefficients),
            cost=in_lanes(structure.cost),
            limits=in_lanes(structure.limits),
            levels=in_lanes(structure.levels),
        )
        self._weights = numbers(self._data.weights)
        self._weights[:] = np.pad(weights, (0, spare)).reshape(batches, width)
        centres = numbers(in_lanes(structure.centres))
        slopes = -shape.curvature[structure.squared, None] * centres
        numbers(self._data.cost)[:, structure.squared] = slopes
        self._constant = -float(((slopes * centres).sum(axis=1) * self._weights).sum()) / 2
        size = structure.size
        nodes = len(structure.place)
        barriers = len(shape.bounded)
        self.point, self._step, self.trial = (
            Point(_zeros(batches, nodes), _zeros(batches, barriers), _zeros(batches, barriers))
            for _ in range(3)
        )
        self._system = System(
            pull=_zeros(batches, size),
            misses=_zeros(batches, barriers),
            inverse=_zeros(batches, barriers),
            compliance=_zeros(batches, size),
            factor=_zeros(batches, structure.entries),
            pivots=_zeros(batches, size),
            g=_zeros(batches, size),
        )
        self._targets = _zeros(batches, barriers)
        self._scratch = _zeros(2, nodes)
        self._nothing = np.zeros(size)

    def unknowns(self) -> Floats:
        """A row for each scenario: its variables, and then its rows' duals."""
        own = numbers(self.point.unknowns)[:, self.structure.place[: self.structure.size]]
        return own.swapaxes(1, 2).reshape(self._weights.size, -1)[: self._count]

    def barrier_sizes(self) -> list[float]:
        """The weighted totals of the slacks' and the multipliers' sizes."""
        parts = self.point.slacks, self.point.multipliers
        return [float((abs(numbers(part)).sum(axis=1) * self._weights).sum()) for part in parts]

    def shift_barriers(self, slack: float, multiplier: float) -> None:
        """Make each its size, plus this much."""
        for part, shift in (numbers(self.point.slacks), slack), (numbers(self.point.multipliers), multiplier):
            np.abs(part, out=part)
            np.add(part, shift, out=part)

    def measure(self, x: Floats, damping: float, later: Floats | None = None) -> tuple[Floats, Floats]:
        """What the duals pay the border, and the cost, gap, primal miss and dual miss."""
        priced = self._zeros(len(x))
        totals = self._zeros(4)
        later = self._nothing if later is None else later
        newton.measure(
            self._shape,
            self._data,
            self.point,
            self._system,
            x,
            later,
            damping,
            priced,
            totals,
            self._scratch,
        )
        found = numbers(totals)
        found[newton.COST, 0] += self._constant
        return self._total(priced), np.append(found[:2].sum(axis=1), found[2:].max(axis=1))

    def _total(self, array: Lanes) -> Floats:
        """Over the lanes."""
        return numbers(array) @ np.ones(self._width)

    def factorize(self, inherited: Floats) -> Floats:
        """The Schur complement, at `Structure.schur_entries`."""
        structure = self.structure
        schur = self._zeros(structure.narrow.nnz)
        inherited = inherited[structure.inherited_order]
        newton.factorize(self._shape, self._data, self._system, inherited, schur, self._scratch)
        return np.append(self._total(schur), self._wide_schur() if len(structure.wide) else [])

    def _wide_schur(self) -> Floats:
        structure = self.structure
        width = len(structure.border)
        total = np.zeros((width, width))
        step = max(_MAX_DENSE // (self._width * len(structure.wide) * width), 1)
        for start in range(0, len(self._weights), step):
            batches = slice(start, start + step)
            pivots = numbers(self._system.pivots)[batches, structure.wide]
            roots = np.sqrt(self._weights[batches, None] / pivots)
            dense = np.zeros((width, len(roots), len(structure.wide), self._width))
            pivot, node = structure.wide_cells
            dense[node, :, pivot] = numbers(self._system.factor)[batches, structure.wide_places].swapaxes(
                0, 1
            )
            dense *= roots
            flat = dense.reshape(width, -1)
            total -= flat @ flat.T
        return np.asarray(total[np.tril_indices(width)])

    def aim(self, mu: float, share: float) -> None:
        newton.aim(self._step, mu, share, self._targets)

    def hold(self) -> None:
        """Aim at the products as they are."""
        np.multiply(numbers(self.point.slacks), numbers(self.point.multipliers), out=numbers(self._targets))

    def recentre(self, primal: float, dual: float, mu: float) -> None:
        newton.recentre(self.point, self._step, primal, dual, mu, self._targets)

    def begin_solve(self, later: Floats | None = None) -> Floats:
        border = self._zeros(len(self.structure.border))
        later = self._nothing if later is None else later
        newton.begin_solve(
            self._shape, self._data.weights, self._system, self._targets, later, self.trial, border
        )
        return self._total(border)

    def finish_solve(self, dx: Floats) -> Floats:
        """The trial step's fastest falls of a slack and a multiplier, and the terms of the gap's change."""
        totals = self._zeros(5)
        newton.finish_solve(
            self._shape, self._data.weights, self.point, self._system, self._targets, dx, self.trial, totals
        )
        found = numbers(totals)
        return np.append(found[:2].max(axis=1), found[2:].sum(axis=1))

    def accept(self) -> None:
        """Make the trial step the one to take, or to correct."""
        self._step, self.trial = self.trial, self._step

    def move(self, primal: float, dual: float) -> None:
        newton.move(self._shape, self.point, self._step, primal, dual)
