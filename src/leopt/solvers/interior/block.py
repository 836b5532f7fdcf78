"""Some scenarios of the second stage, or the first stage, with their iterate and their factors."""

from __future__ import annotations

from functools import partial

import numpy as np

from leopt.core import Affine, Floats
from leopt.runtime.lanes import WIDTHS, Lanes, numbers, zeros
from leopt.solvers.interior import newton
from leopt.solvers.interior.newton import Data, Point, System
from leopt.solvers.interior.proof import SecondStages, Share
from leopt.solvers.interior.structure import Structure
from leopt.solvers.interior.tail import Tail

NO_BORDER = np.zeros(0)


class Block:
    """Its scenarios stand in batches of `width`. `later` is what a later stage gives each node."""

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

        def in_lanes(vector: Affine, varies: bool = False) -> Lanes:
            values = _zeros(batches if varies or vector.is_uncertain else 1, len(vector))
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
            cost=in_lanes(structure.cost, structure.centres.is_uncertain),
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
        barriers = len(shape.side)
        self.point, self.step = (
            Point(_zeros(batches, nodes), _zeros(batches, barriers), _zeros(batches, barriers))
            for _ in range(2)
        )
        self._system = System(
            pull=_zeros(batches, size),
            misses=_zeros(batches, barriers),
            compliance=_zeros(batches, size),
            factor=_zeros(batches, structure.entries),
            pivots=_zeros(batches, size),
        )
        self._stresses = _zeros(batches, barriers)
        self.barrier_weight = barriers * float(weights.sum())
        """The total over its barriers and scenarios."""
        self._own_targets = _zeros(batches, barriers)
        self._targets = self._no_targets = _zeros(batches, 0)
        self._scratch = _zeros(2, nodes)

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

    def measure(
        self, x: Floats, damping: float, leeway: float, later: Floats = NO_BORDER
    ) -> tuple[Floats, Floats]:
        """What the duals pay the border, and the cost, gap, primal miss and dual miss."""
        priced = self._zeros(len(x))
        totals = self._zeros(4)
        newton.measure(
            self._shape,
            self._data,
            self.point,
            self._system,
            x,
            later,
            damping,
            leeway,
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

    def _factorize(self, inherited: Floats) -> Floats:
        """The values at `Structure.rest`."""
        rest = self._zeros(len(self.structure.rest.row))
        newton.factorize(self._shape, self._data, self._system, inherited, rest, self._scratch)
        return self._total(rest)

    def predict(self) -> None:
        """Aim at the optimum itself."""
        self._targets = self._no_targets

    def aim(self, mu: float) -> None:
        self._targets = self._own_targets
        newton.aim(self.step, self._stresses, mu, self._targets)

    def hold(self) -> None:
        """Aim at the products as they are."""
        self._targets = self._own_targets
        np.multiply(numbers(self.point.slacks), numbers(self.point.multipliers), out=numbers(self._targets))

    def begin_solve(self, later: Floats = NO_BORDER) -> Floats:
        border = self._zeros(len(self.structure.border))
        newton.begin_solve(
            self._shape,
            self._data.weights,
            self.point,
            self._system,
            self._targets,
            later,
            self.step,
            border,
            self._scratch,
        )
        return self._total(border)

    def finish_solve(self, dx: Floats) -> Floats:
        """The step's fastest falls of a slack and a multiplier, and the terms of the gap's change."""
        totals = self._zeros(5)
        newton.finish_solve(
            self._shape, self._data.weights, self.point, self._system, self._targets, dx, self.step, totals
        )
        found = numbers(totals)
        return np.append(found[:2].max(axis=1), found[2:].sum(axis=1))

    def strain(self, primal: float, dual: float) -> None:
        """Give more weight to the barriers that kept the step to these lengths."""
        total = self._zeros(1)
        newton.strain(self._data.weights, self.point, self.step, primal, dual, self._stresses, total)
        self.barrier_weight = float(numbers(total).sum())

    def move(self, primal: float, dual: float) -> None:
        newton.move(self._shape, self.point, self.step, primal, dual)


class SecondBlock(Block):
    def __init__(self, structure: Structure, stages: SecondStages, weights: Floats, width: int) -> None:
        super().__init__(structure, stages.outcomes, weights, width)
        self._stages = stages
        self._scored: dict[int, Floats] = {}

    def factorize(self) -> Floats:
        """The Schur complement, at `Structure.schur_entries`."""
        of_narrow = self._factorize(NO_BORDER)
        factor = numbers(self._system.factor)
        pivots = numbers(self._system.pivots)
        return self.structure.complement.values(of_narrow, self._shape.factor, factor, pivots, self._weights)

    def share(self, x: Floats, dust: float, check: int) -> Share:
        """Of the proof. It keeps the second stages, since only those of the best check need to travel."""
        share, points = self._stages.share(self.unknowns(), x, dust)
        if share.objective < np.inf:
            self._scored[check] = points
        return share

    def scored(self, check: int) -> Floats:
        return self._scored[check]


class FirstBlock(Block):
    """The first stage, in the first lane."""

    def __init__(self, structure: Structure, mean: Floats) -> None:
        super().__init__(structure, mean[None], np.ones(1), WIDTHS[0])
        self._in_tail = slice(self._shape.pivots, None)
        self._tail = Tail(structure.rest, self._shape.is_row[self._in_tail]) if structure.tail else None
        numbers(self._system.pivots)[:, self._in_tail] = 1.0

    def absorb(self, complement: Floats) -> None:
        """Factorize, with the second stage's Schur complement."""
        entries = self._factorize(complement[self.structure.inherited_order])
        if self._tail:
            compliance = numbers(self._system.compliance)[0, self._in_tail, 0]
            is_row = self._shape.is_row[self._in_tail]
            entries[self.structure.rest.start[:-1]] += np.where(is_row, compliance, -1 / compliance)
            self._tail.factorize(entries)

    def solve(self, later: Floats) -> Floats:
        """Both halves. It returns what `finish_solve` does."""
        self.begin_solve(later)
        if self._tail:
            unknowns = numbers(self.step.unknowns)[0, self._in_tail]
            unknowns[:] = self._tail.solve(unknowns[:, 0])[:, None]
        return self.finish_solve(NO_BORDER)
