"""The mean-risk frontier: the decisions that no other beats on both counts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from leopt.core import (
    CVaR,
    Distribution,
    Exportable,
    InputError,
    Problem,
    Progress,
    Reporter,
    Risk,
    Scenarios,
    Solution,
    Stopped,
)
from leopt.core.arguments import whole_number
from leopt.core.risk.base import checked_risk
from leopt.solvers import arguments
from leopt.solvers.chance.sides import Sides
from leopt.solvers.evaluate import evaluate
from leopt.solvers.instance import WarmStart
from leopt.solvers.method import Method
from leopt.solvers.solve import Solver

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MAX_POINTS = 1_000  # each takes a solve, and no plot shows more
_NUDGE = 1e-3  # the weight that breaks an end's ties by the other criterion


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Exportable):
    """What `frontier` returns: decisions that run from the best mean to the best risk.

    Attributes:
        table: A row for each point: the `weight` or `radius` behind it, its `mean` and `risk`, and any
            `held_out_mean` and `held_out_risk`.
        decisions: A row for each point and a column for each entry.
        solutions: Each point's `Solution`.
        measure: What the `risk` column holds, in words: the CVaR alone, the mean amount by which the target
            of `Downside` is missed, the worst mean at the given radius, or your own measure's value.
        maximize: Whether the model maximizes.
    """

    table: pd.DataFrame
    decisions: pd.DataFrame
    solutions: tuple[Solution, ...]
    measure: str
    maximize: bool

    def to_frame(self) -> pd.DataFrame:
        """`table` and `decisions` side by side, under the top-level columns `point` and `decision`."""
        import pandas as pd

        return pd.concat({"point": self.table, "decision": self.decisions}, axis=1)

    def _exported(self) -> dict[str, Any]:
        tables = {name: getattr(self, name).to_dict("records") for name in ("table", "decisions")}
        return super()._exported() | tables

    def plot(self) -> Figure:
        """Each point's mean against its risk, and the same on any held-out scenarios."""
        from leopt.report.frontier import frontier_plot

        return frontier_plot(self)

    def __repr__(self) -> str:
        return f"Frontier of the mean against the {self.measure}\n{self.table.to_string()}"


class _Point(NamedTuple):
    """Its mean and risk are to be minimized."""

    share: float
    mean: float
    risk: float
    solution: Solution


def frontier(
    problem: Problem,
    distribution: Distribution,
    risk: Risk = CVaR(0.95),  # noqa: B008
    points: int = 9,
    *,
    held_out: Distribution | None = None,
    method: str | Method = "auto",
    tolerance: float = 1e-6,
    n_jobs: int | None = 1,
    known: Mapping[str, Any] | None = None,
    progress: Reporter | None = None,
) -> Frontier:
    """The mean-risk frontier: up to `points` decisions, from the best by the mean to the best by `risk`.

    With integers, it finds only the decisions that some weight makes optimal.

    Args:
        problem: A two-stage model.
        distribution: Finitely many scenarios.
        risk: The weight of a `CVaR` is varied from 0 to 1, and that of `Downside` from 0 to 999, whatever it
            was, so that each new point splits the longest stretch. The radius of `ChiSquare` or `Wasserstein`
            rises from 0 to the given one. A measure of your own needs `Risk.blended`.
        points: The most decisions to return, from 2 to 1,000.
        held_out: Other scenarios, which score each decision afresh.
        method: As in `solve`.
        tolerance: As in `solve`. Points that are closer than this count as one.
        n_jobs: As in `solve`.
        known: As in `solve`.
        progress: Called with a `Progress` after each solve.

    Returns:
        The points, from the best mean to the best risk.

    Raises:
        InputError: `risk` is just the mean, or has a matrix of distances beside `held_out`.
        ModelError: A chance constraint holds second-stage variables, or the second stage gives up cost
            for a limit.

    Examples:
        >>> from leopt.examples import bakery
        >>> days = [[90, 50, 40], [100, 70, 30], [120, 60, 50]]
        >>> leopt.frontier(bakery.problem, days, leopt.CVaR(0.9), points=2).table["risk"].round().tolist()
        [410.0, 435.0]
    """
    import pandas as pd

    if checked_risk(risk) is None or risk.blended(1.0).is_neutral:
        raise InputError(f"A frontier needs a measure other than the mean, such as CVaR(0.95), not {risk!r}.")
    pure = risk.blended(1.0)
    points = whole_number("points", points, 2, _MAX_POINTS)
    problem = arguments.bound_problem(problem, known)
    scenarios = arguments.listed_scenarios(distribution)
    if any(Sides.of(problem, group).has_recourse for group in problem.chance):
        problem.refuse_chance("frontier", "with second-stage variables, evaluating does not retrace solving.")
    if held_out is not None and risk.most_held_out == 0:
        raise InputError(
            "A matrix of distances says nothing of held_out rows. Give the metric as a function."
        )
    later = None if held_out is None else arguments.listed_scenarios(held_out)
    warm_start = WarmStart()
    sign = problem.sign
    done = count(1)
    risk_sign = 1.0 if risk.is_deviation else sign

    def scored(solution: Solution, table: Scenarios) -> tuple[float, float]:
        result = evaluate(problem, solution.decision, table, risk=pure, n_jobs=n_jobs)
        return result.mean, pure.frontier_value(result)

    def solved(share: float) -> _Point:
        solver = Solver(method, tolerance, None, n_jobs, points, risk.blended(share))
        solution = solver.solve(problem, scenarios, warm_start=warm_start)
        if solution.status == "interrupted":
            raise Stopped
        if solution.steering:
            problem.refuse_limits(
                "frontier", "the second stage trades cost for it, differently at each point."
            )
        if progress:
            progress(Progress("Tracing the frontier", next(done)))
        mean, value = scored(solution, scenarios)
        return _Point(share=share, mean=sign * mean, risk=risk_sign * value, solution=solution)

    if risk.is_ambiguity:
        found = _efficient([solved(i / (points - 1)) for i in range(points)], tolerance)
    else:
        found = _traced(solved, points, tolerance)
    knob = "radius" if risk.is_ambiguity else "weight"
    solutions = tuple(point.solution for point in found)
    table = pd.DataFrame(
        [(getattr(p.solution.risk, knob, p.share), sign * p.mean, risk_sign * p.risk) for p in found],
        columns=[knob, "mean", "risk"],
    )
    if later is not None:
        table[["held_out_mean", "held_out_risk"]] = [scored(solution, later) for solution in solutions]
    decisions = pd.DataFrame([s.decision.to_series() for s in solutions if s.decision is not None])
    return Frontier(
        table=table,
        decisions=decisions,
        solutions=solutions,
        measure=risk.frontier_label(problem.maximize),
        maximize=problem.maximize,
    )


def _traced(solved: Callable[[float], _Point], most: int, tolerance: float) -> list[_Point]:
    """Aneja and Nair's search: the weight at which two neighbours tie finds a point between them, if any."""
    ends = [_efficient([solved(end), solved(abs(end - _NUDGE))], tolerance) for end in (0.0, 1.0)]
    found = _efficient([ends[0][0], ends[1][-1]], tolerance)
    width = found[-1].mean - found[0].mean
    height = found[0].risk - found[-1].risk
    tried: set[tuple[float, float]] = set()
    while len(found) < most and len(tried) < 3 * most:
        stretches = [(a, b) for a, b in pairwise(found) if (a.share, b.share) not in tried]
        if not stretches:
            break
        a, b = max(
            stretches, key=lambda s: (s[1].mean - s[0].mean) / width + (s[0].risk - s[1].risk) / height
        )
        tried.add((a.share, b.share))
        point = solved((b.mean - a.mean) / (b.mean - a.mean + a.risk - b.risk))
        found = _efficient([point], tolerance, found)
    return found


def _efficient(points: list[_Point], tolerance: float, kept: Sequence[_Point] = ()) -> list[_Point]:
    """Those that no other matches or beats to within the tolerance. Of two equal ones, the earlier stays."""
    slack = tolerance * max(max(abs(point.mean), abs(point.risk)) for point in (*kept, *points))

    def covers(a: _Point, b: _Point) -> bool:
        return a.mean <= b.mean + slack and a.risk <= b.risk + slack

    for point in points:
        if not any(covers(other, point) for other in kept):
            kept = [other for other in kept if not covers(point, other)] + [point]
    return sorted(kept, key=lambda point: point.mean)
