"""A chance constraint on the decision alone, with uncertain limits, as a few rows that hold on fresh data.

Each of its `k` sides takes a share of the allowed failures, which falls exponentially as the side's cover
rises. The curve runs through two calibrated points: the whole at `Tails.single`, and `1 / k` at
`Tails.joint`. That is a Gumbel copula, and convex, so the solver moves the risk to where cover is dearest.
"""

from __future__ import annotations

import numpy as np

from leopt.core import Chance, Floats, Problem, sums
from leopt.core.program import first_stage
from leopt.prescribe.calibration.tails import Tails, allowed_on_model, effective_size
from leopt.solvers.chance.rows import with_first_stage, with_fractions
from leopt.solvers.chance.sides import Sides, without_groups

PIECE = 0.35  # of the logarithm of a share, over which a chord is within 2% of the curve
BEYOND = 3.5  # the curve goes on to this logarithm below an even share, which is 3% of it
SLACK = 0.15  # of the allowed rate, by which a decision may miss it before it is solved again
FEW_SIDES = 12  # among more, the one that a linear program leaves between two counts hardly matters
_LEAST_RISE = 1e-3  # from `single` to `joint`, below which the sides fail as one


class Covering:
    """Of a group whose `sides` differ between the `outcomes` in their limits alone.

    `degrees` are those of `Evidence.degrees`.
    """

    def __init__(self, sides: Sides, outcomes: Floats, weights: Floats, degrees: float) -> None:
        limits = sides.limit.at(outcomes)
        self.group = sides.group
        self._sides = sides
        self._xi = outcomes[0]
        self._fixed = limits[0]
        self._varies = np.ptp(limits, axis=0) > 0
        self._count = int(self._varies.sum())
        self._allowed = allowed = allowed_on_model(self.group.allowed, self._count, degrees)
        self._slack = min(max(SLACK * allowed, 1 / effective_size(weights)), allowed / 2)
        self._tails = Tails(limits[:, self._varies], weights, allowed, are_drawn=bool(np.isfinite(degrees)))
        self._shift = 0.0
        """Of all scores, by which earlier decisions missed the level."""

    @classmethod
    def of(
        cls, problem: Problem, group: Chance, outcomes: Floats, weights: Floats, degrees: float
    ) -> Covering | None:
        """None if the group is of another form, or its limits are too unlike."""
        sides = Sides.of(problem, group)
        if sides.has_recourse or not np.ptp(sides.limit.at(outcomes), axis=0).any():
            return None
        if not sides.is_right_hand:  # the slopes of controls are uncertain in form, but often all equal
            coefficients = sides.technology.values.at(outcomes)
            if not np.allclose(coefficients, coefficients[0], rtol=1e-9, atol=0):
                return None
        covering = cls(sides, outcomes, weights, degrees)
        return covering if covering._tails.are_alike else None

    def imposed_on(self, problem: Problem) -> Problem:
        """The problem with rows in the group's place. A CVaR approximation stays, as it may be stricter."""
        program = first_stage(problem, self._xi)
        row, column, value = self._sides.entries(self._xi[None], 0)
        covers = self._tails.covers(self._scores() + self._shift)
        least = self._fixed.copy()
        least[self._varies] = covers[0]
        piece, side = np.nonzero(np.diff(covers, axis=0))
        rises = np.diff(covers, axis=0)[piece, side]
        taken = len(program.cost) + np.arange(len(rises))
        # Part of the step from one count to the next would cover nothing.
        is_whole = (rises < 1.5 * self._tails.grid.step[side]) & (self._count <= FEW_SIDES)
        program = with_fractions(program, len(rises), is_whole).with_entries(
            np.append(row, np.flatnonzero(self._varies)[side]),
            np.append(column, taken),
            np.append(value, -rises),
            least,
        )
        if len(rises):
            shares = self._shares(covers)
            gains = -np.diff(shares, axis=0)[piece, side]
            program = program.with_rows(taken[None], gains[None], np.array([shares[0].sum() - 1]))
        problem = with_first_stage(problem, program, f"calibrated {self.group.name}")
        return problem if self.group.approximation else without_groups(problem, [self.group])

    @property
    def _rise(self) -> float:
        return self._tails.joint - self._tails.single

    def _scores(self) -> Floats:
        """Those of the curve's corners, of which the joint one is one."""
        if self._rise < _LEAST_RISE:
            return np.array([self._tails.joint])
        pieces = np.ceil(np.log(self._count) / PIECE)
        return self._tails.single + self._rise * np.arange(pieces + np.ceil(BEYOND / PIECE) + 1) / pieces

    def _shares(self, covers: Floats) -> Floats:
        above = self._tails.scores(covers) - self._tails.single - self._shift
        return np.asarray(float(self._count) ** -(above / max(self._rise, _LEAST_RISE)).clip(-1))

    def miss(self, decision: Floats) -> float:
        """The score that the decision clearly lacks for the level, or less than zero if it clearly overpays.

        The curve is only exact at its two points, but the scores judge any decision.
        """
        if self._count == 1:
            return 0.0
        technology = self._sides.technology
        terms = technology.values.at(self._xi) * decision[technology.column]
        covers = sums(technology.row, terms[None], len(self._sides))[0, self._varies]
        is_short = self._tails.lack(covers, self._allowed + self._slack) > 0
        binds = self._shares(covers).sum() > 0.5
        is_ample = binds and self._tails.lack(covers, self._allowed - self._slack) < 0
        return self._tails.lack(covers, self._allowed) if is_short or is_ample else 0.0

    def correct(self, miss: float) -> None:
        """Ask for so much more from now on."""
        self._shift += miss
