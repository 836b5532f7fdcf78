"""An instance as the interior-point method takes it, and what that will cost."""

from __future__ import annotations

import math
from functools import partial
from itertools import pairwise

import numpy as np

from leopt.core import Floats
from leopt.core.program import magnitude
from leopt.runtime.lanes import WIDTHS
from leopt.runtime.residents import residents
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.interior.block import FirstBlock, SecondBlock
from leopt.solvers.interior.path import Path
from leopt.solvers.interior.proof import Proof, swept
from leopt.solvers.interior.structure import Structure
from leopt.solvers.squares import squares_of

_SMALL = 80_000  # a size below which "auto" would have found an exact corner
# Seconds an iteration, fitted on ten kinds of model. Only their ratios to those of "auto" matter.
_A_NODE = 25e-9
_AN_ENTRY = 5e-9
_A_PRODUCT = 0.3e-9
_A_BLOCK = 3e-4
_A_SCHUR_ENTRY = 8e-9  # that a block hands over
_ODD_WIDTH = 1.05  # what a lane costs where the lanes do not fill a vector register
_ITERATIONS = 40
_UPKEEP_SHARE = 0.1  # of the work, that splitting it into blocks may add
_USUAL_BLOCKS = 4
_MAX_BLOCKS = 64
_GRACE = 1.0  # seconds past the deadline for a cluster to end its step, or a tenth of the limit if more
_BYTES_A_NODE = 200
_BYTES_A_TAIL_CELL = 80


class Form:
    """Raises TooDenseError if a factor's pattern is too large to list."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        squares = squares_of(instance.problem)
        assert squares
        self._squares = first, second = squares
        # Limits that agree at a random outcome agree at all.
        xi = np.random.default_rng(0).random(instance.outcomes.shape[1:])
        lanes = max(len(instance) // _USUAL_BLOCKS, WIDTHS[0])
        self.second = Structure(second.stage, second.curvature, xi, instance.problem.technology, lanes=lanes)
        self.first = Structure(first.stage, first.curvature, xi, later=self.second)
        self._width = _width(len(instance))
        self._batches = math.ceil(len(instance) / self._width)
        self._copies = (self.first, WIDTHS[0]), (self.second, self._width * self._batches)
        self.offset = float(instance.problem.offset.at(instance.mean)[0])

    def path(self, settings: Settings) -> Path:
        instance = self._instance
        proof = Proof(instance, *self._squares)
        blocks = [
            partial(SecondBlock, self.second, proof.second_stages(rows), instance.weights[rows], self._width)
            for rows in self._blocks()
        ]
        return Path(
            first=FirstBlock(self.first, instance.mean),
            second=self.second,
            seconds=residents(blocks, settings.n_jobs, settings.cluster),
            proof=proof,
            deadline=settings.deadline + max(_GRACE, settings.time_left / 10),
        )

    def _blocks(self) -> list[slice]:
        """For threads and workers. They depend on the input alone, so that no result depends on those."""
        work = len(self._instance) * _seconds_an_iteration(self.second)
        upkeep = _A_BLOCK + _A_SCHUR_ENTRY * len(self.first.inherited_order)
        affordable = np.clip(_UPKEEP_SHARE * work / upkeep, 2, _MAX_BLOCKS)
        count = min(2 ** int(math.log2(affordable)), self._batches)
        edges = self._width * (np.arange(count + 1) * self._batches // count)
        return [slice(*pair) for pair in pairwise(edges)]

    def magnitude(self, objective: float, gross: float) -> float:
        return magnitude(self._instance.net(objective), gross)

    @property
    def seconds(self) -> float:
        """About how long a solve takes."""
        return _ITERATIONS * sum(count * _seconds_an_iteration(one) for one, count in self._copies)

    @property
    def memory(self) -> int:
        """About how many bytes."""
        return _BYTES_A_TAIL_CELL * self.first.tail**2 + sum(
            count * (_BYTES_A_NODE * one.size + 8 * (one.entries + len(one.coefficients)))
            for one, count in self._copies
        )

    def repays_polish(self, x: Floats | None) -> bool:
        """Whether steps past the tolerance cost next to nothing, or the decision nearly touches a bound."""
        if self._instance.size <= _SMALL:
            return True
        first = self._squares[0].stage
        given = slice(self._instance.problem.decisions.size)
        return x is not None and bool((swept(x, first.lower.base, first.upper.base) != x)[given].any())


def _seconds_an_iteration(structure: Structure) -> float:
    """For each lane."""
    return _A_NODE * structure.size + _AN_ENTRY * structure.entries + _A_PRODUCT * structure.products


def _width(scenarios: int) -> int:
    """The one that takes the least work on one thread and on two, idle lanes included."""

    def work(width: int) -> float:
        batches = math.ceil(scenarios / width)
        return width * (batches + 2 * math.ceil(batches / 2)) * (_ODD_WIDTH if width % 2 else 1.0)

    return min(WIDTHS, key=work)
