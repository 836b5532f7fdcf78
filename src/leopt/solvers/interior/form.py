"""An instance as the interior-point method takes it, what that will cost, and the proof of an iterate."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from leopt.backends.optimality import PrimalDual
from leopt.core import Floats, Integers
from leopt.core.program import STRICT_FEASIBILITY, Program, boost, extensive_form, magnitude
from leopt.runtime.residents import residents
from leopt.solvers.instance import Instance, Settings, listed
from leopt.solvers.interior.block import Block, FirstBlock
from leopt.solvers.interior.lanes import WIDTHS
from leopt.solvers.interior.path import Path
from leopt.solvers.interior.squares import squares_of
from leopt.solvers.interior.structure import Structure
from leopt.solvers.method import Result

_DUST = 1e-4  # in scaled units, where a middling quantity is some hundreds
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
        blocks = [
            partial(Block, self.second, instance.outcomes[rows], instance.weights[rows], self._width)
            for rows in self._blocks()
        ]
        return Path(
            first=FirstBlock(self.first, instance.mean),
            second=self.second,
            seconds=residents(blocks, settings.n_jobs, settings.cluster),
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

    @cached_property
    def _linear(self) -> Program:
        """The extensive form without the squares, with its costs boosted."""
        instance = self._instance
        first, second = self._squares
        problem = replace(instance.problem, first=first.stage, second=second.stage)
        program = extensive_form(problem, instance.outcomes, instance.weights)
        factor = boost(len(instance))
        return replace(program, cost=factor * program.cost, offset=factor * program.offset)

    def checked(self, own: Floats, later: Floats, tolerance: float) -> Result:
        """The decision if it is feasible, and the bound that the duals prove, from `Path.unknowns`."""
        instance = self._instance
        first, second = self._squares
        program = self._linear
        factor = boost(len(instance))
        weights = instance.weights[:, None]
        x, first_duals = np.split(own, [len(first.stage.cost)])
        y, second_duals = np.split(later, [len(second.stage.cost)], axis=1)
        z = np.append(x, y)
        duals = factor * np.append(first_duals, weights * second_duals)
        curvature = factor * np.append(first.curvature, weights * second.curvature)
        squared = np.flatnonzero(curvature)
        bound = _bound(program, z, duals, squared, curvature[squared]) / factor

        hard = _with_limits(program, squared, -np.inf, np.inf)
        best = Result("limit", bound=bound)
        # What a decision's dust makes room for is about as fine.
        dust = abs(_swept(x, first.stage.lower.base, first.stage.upper.base) - x).max(initial=0.0)
        for point in (_swept(z, program.lower, program.upper, 4 * dust), z) if dust else (z,):
            point = np.clip(point, program.lower, program.upper)
            if hard.admits(point, STRICT_FEASIBILITY):
                best = self._scored(point, bound)
                if best.gap <= tolerance:
                    break
        return best

    def repays_polish(self, x: Floats | None) -> bool:
        """Whether steps past the tolerance cost next to nothing, or the decision nearly touches a bound."""
        if self._instance.size <= _SMALL:
            return True
        first = self._squares[0].stage
        given = slice(self._instance.problem.decisions.size)
        return x is not None and bool((_swept(x, first.lower.base, first.upper.base) != x)[given].any())

    def _scored(self, z: Floats, bound: float) -> Result:
        instance = self._instance
        first, second = self._squares
        program = self._linear
        x, y = np.split(z.copy(), [len(first.stage.cost)])
        y = y.reshape(len(instance), -1)
        if len(first.rows) or len(second.rows):
            own, later = np.split(program.activities(z) - program.row_lower, [len(first.curvature)])
            x += first.totals(own)
            y += second.totals(later.reshape(len(instance), -1))
        z = np.append(x, y)
        factor = boost(len(instance))
        objective = program.objective(z) / factor
        return Result(
            status="limit",
            x=x,
            objective=objective,
            bound=min(bound, objective),
            gap=max(objective - bound, 0.0) / self.magnitude(objective, program.gross(z) / factor),
            responses=listed(y),
        )


def _seconds_an_iteration(structure: Structure) -> float:
    """For each lane."""
    return _A_NODE * structure.size + _AN_ENTRY * structure.entries + _A_PRODUCT * structure.products


def _width(scenarios: int) -> int:
    """The one that takes the least work on one thread and on two, idle lanes included."""

    def work(width: int) -> float:
        batches = math.ceil(scenarios / width)
        return width * (batches + 2 * math.ceil(batches / 2)) * (_ODD_WIDTH if width % 2 else 1.0)

    return min(WIDTHS, key=work)


def _swept(z: Floats, lower: Floats, upper: Floats, dust: float = _DUST) -> Floats:
    """On the bounds that it nearly touches."""
    return np.select([z - lower <= dust, upper - z <= dust], [lower, upper], z)


def _with_limits(program: Program, rows: Integers, lower: Floats | float, upper: Floats | float) -> Program:
    row_lower = program.row_lower.copy()
    row_upper = program.row_upper.copy()
    row_lower[rows] = lower
    row_upper[rows] = upper
    return replace(program, row_lower=row_lower, row_upper=row_upper)


def _bound(program: Program, z: Floats, duals: Floats, squared: Integers, curvature: Floats) -> float:
    """Lagrange's, where a square adds its conjugate. It holds whatever the duals are."""
    centres = program.row_lower[squared]
    iterate = PrimalDual.of(_with_limits(program, squared, centres, centres), z, duals)
    return iterate.lagrangian() - float((duals[squared] ** 2 / curvature).sum()) / 2
