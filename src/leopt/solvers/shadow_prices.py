"""`shadow_prices`: the duals of the whole stochastic program.

At an optimum some scenarios sit at a kink, where their own duals are not unique and only one choice is
the whole program's. Those scenarios are solved together with the first stage. Each other one stands in
as its tangent plane, and keeps its own duals.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.backends.solve_program import solve_with_duals
from leopt.core import (
    Affine,
    Booleans,
    Distribution,
    Exportable,
    Floats,
    InputError,
    Layout,
    Problem,
    Risk,
    Solution,
    SolverError,
    Stage,
    UnboundedError,
    sums,
)
from leopt.core.distributions.base import MAX_VALUES
from leopt.core.program import Program, boost, extensive_form, first_stage, magnitude, recourse_size
from leopt.solvers import arguments
from leopt.solvers.evaluate import scenario_costs
from leopt.solvers.extensive.method import MAX_SIZE
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.extensive import limited_form, prices_in
from leopt.solvers.limits.means import as_means
from leopt.solvers.method import check_size
from leopt.solvers.second_stage import INTEGER_NOTE, Prices, named_prices, scaled_decision, solve_scenarios

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 20_000  # rows, columns and coefficients that HiGHS solves at once
_ROUNDING = 1e-9  # relative to the objective's terms


@dataclass(frozen=True, eq=False)
class ShadowPrices(Exportable):
    """The change in the optimal expected objective for each unit added to a constraint's right-hand side.

    `prices["oven"]` looks in both stages, by the constraint's label or text. Prices are in the model's units
    and sense: more of a scarce resource has a positive price when maximizing, and a negative one when
    minimizing. The right-hand side of an inequality with variables on both sides is its larger side, however
    it was written.

    Bounds, such as `nonneg=True` or an unlabelled `y >= 0`, have no price. Nor has an explicit `SOC`,
    `ExpCone` or `PowCone3D`, although `norm(x) <= r` has one.

    Attributes:
        first: The prices of the first-stage constraints, by name.
        second: The expected prices of the others, for a unit added in every scenario.
        objective: The optimum that the prices belong to.
        known: The known data, by name.
        notes: Sentences about whatever weakens the result.
    """

    first: Prices
    second: Prices
    objective: float
    known: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Any:
        both = Layout([*self.first.layout.blocks, *self.second.layout.blocks])
        return Prices(both, np.append(self.first.vector, self.second.vector))[name]

    def to_frame(self) -> pd.DataFrame:
        """Each constraint's `price`, indexed by its `stage` (first or second) and its `name`."""
        import pandas as pd

        stages = {"first": self.first.to_series(), "second": self.second.to_series()}
        return pd.concat(stages, names=["stage", "name"]).to_frame("price")


def shadow_prices(
    problem: Problem,
    decision: Any,
    distribution: Distribution,
    *,
    known: Mapping[str, Any] | None = None,
) -> ShadowPrices:
    """The constraints' prices at the optimum over `distribution`, whichever method solved it.

    At a kink of the optimum, it gives one valid set of prices, each between the slopes on its two sides. So
    the mean of `second_stage(...).prices` can differ from the expected price. Integers are held at their
    values, so the prices miss any gain from changing those.

    Every scenario is solved once on HiGHS, which can take longer than the decomposition did. With cones, the
    extensive form is solved.

    Args:
        problem: A two-stage model, without chance constraints.
        decision: The optimal decision or its `Solution`, for the expected objective. Any other decision gives
            the prices of the optimum, and a note.
        distribution: The finitely many scenarios that it was solved on.
        known: Values of the known parameters. A `Solution` or plan brings its own.

    Returns:
        A price for each named constraint of both stages.

    Raises:
        InputError: The solution was found under a risk measure, or the scenarios are too many.
        ModelError: The model has a chance constraint.
        InfeasibleError: The decision is infeasible in some scenario.

    Examples:
        >>> from leopt.examples import bakery
        >>> days = [[90, 50, 40], [120, 60, 50]]
        >>> solution = leopt.solve(bakery.problem, days, known={"oven": 200})
        >>> leopt.shadow_prices(bakery.problem, solution, days).first.vector.round(2).tolist()
        [1.0]
    """
    check_neutral(decision.risk if isinstance(decision, Solution) else None)
    problem = arguments.bound_problem(problem, known, decision)
    problem.refuse_chance("shadow_prices", "leopt has no prices for them. Solve again with other data.")
    scenarios = arguments.listed_scenarios(distribution)
    instance = Instance.prepare(problem, problem.outcomes(scenarios), scenarios.weights, scenarios)
    width = len(problem.second.row_lower) + len(problem.first.cost)
    if len(instance) * width > MAX_VALUES:
        raise InputError(
            f"{len(instance):,} scenarios of {width:,} prices and slopes are past the limit of "
            f"{MAX_VALUES:,} values. Use fewer scenarios."
        )
    x = scaled_decision(instance, decision)
    blocks = [*instance.problem.second.constraints.blocks, *(limit.block for limit in problem.limits)]
    second = replace(instance.problem.second, constraints=Layout(blocks))
    units = instance.scaling.rows
    if instance.limits:
        optimum, duals = _duals_under_limits(instance, x)
        reached = optimum
        units = np.append(units, 1 / instance.limits.unit)
    else:
        reached, optimum, duals = _optimal_duals(_integers_held(instance, x), x)
    unit = problem.sign * instance.scaling.cost
    rows = len(problem.first.row_lower)
    duals *= unit * units
    notes = [*problem.notes]
    if problem.has_integers:
        notes.append(INTEGER_NOTE)
    if reached - optimum > 1e-4 * magnitude(optimum, 0.0):
        notes.append(
            f"The decision reaches {unit * reached:.7g} on these scenarios, and the optimum of the expected "
            f"objective is {unit * optimum:.7g}. The prices are those of the optimum."
        )
    return ShadowPrices(
        first=named_prices(problem.first, duals[:rows]),
        second=named_prices(second, duals[rows:]),
        objective=unit * optimum + 0.0,
        known=arguments.plain_known(problem),
        notes=tuple(notes),
    )


def check_neutral(risk: Risk | None) -> None:
    if risk is not None and not risk.is_neutral:
        raise InputError(f"Shadow prices are for the expected objective, and leopt has none under {risk}.")


def _duals_under_limits(instance: Instance, x: Floats) -> tuple[float, Floats]:
    """The optimum, and the duals of the first stage, of the second summed, and of the limits' levels."""
    check_size(instance.problem, len(instance))
    means = as_means(instance)
    program = limited_form(means)
    decided = instance.problem.first.integer
    program = program.fixing(np.append(decided, np.zeros(len(program.cost) - len(x), bool)), x[decided])
    factor = boost(len(instance))
    answer = solve_with_duals(replace(program, cost=factor * program.cost, offset=factor * program.offset))
    if answer.duals is None:
        raise SolverError("The model has no optimum that meets its limits, and so no shadow prices.")
    duals = answer.duals / factor
    first, later = np.split(duals, [len(instance.problem.first.row_lower)])
    each = later[: len(instance) * len(means.problem.second.row_lower)].reshape(len(instance), -1)
    second = each.sum(axis=0)[: len(instance.problem.second.row_lower)]
    return answer.objective / factor, np.concatenate([first, second, -prices_in(means, duals)])


def _sweep(instance: Instance, x: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
    """Each block of scenarios, with a row of second-stage values and a row of duals for each."""
    step = max(_BLOCK // recourse_size(instance.problem), 1) if instance.problem.second.is_linear else 1
    for start in range(0, len(instance), step):
        rows = slice(start, min(start + step, len(instance)))
        yield rows, *solve_scenarios(instance, x, rows)


def _integers_held(instance: Instance, x: Floats) -> Instance:
    """The continuous instance that is left. Each scenario's integers become further entries of its ξ."""
    problem = instance.problem
    outcomes = instance.outcomes

    def held(stage: Stage, values: Affine) -> Stage:
        order = np.argsort(np.argsort(stage.integer, kind="stable"))
        lower, upper = (
            Affine.join([limit.take(np.flatnonzero(~stage.integer)), values]).take(order)
            for limit in (stage.lower, stage.upper)
        )
        return replace(stage, lower=lower, upper=upper, integer=np.zeros_like(stage.integer))

    first = held(problem.first, Affine(x[problem.first.integer]))
    second = problem.second
    if count := int(second.integer.sum()):
        each = np.arange(count)
        chosen = np.vstack([y[:, second.integer] for _, y, _ in _sweep(instance, x)])
        second = held(second, Affine(np.zeros(count), each, outcomes.shape[1] + each, np.ones(count)))
        outcomes = np.hstack([outcomes, chosen])
    return replace(instance, problem=replace(problem, first=first, second=second), outcomes=outcomes)


def _optimal_duals(instance: Instance, x: Floats) -> tuple[float, float, Floats]:
    """The objective at `x`, the optimum, and its duals: the first stage's, then the second's summed."""
    problem = instance.problem
    outcomes = instance.outcomes
    weights = instance.weights
    first = first_stage(problem, weights @ outcomes)
    technology = problem.technology
    costs = np.empty(len(instance))
    own = np.empty((len(instance), technology.shape[0]))
    slopes = np.empty((len(instance), len(x)))
    for rows, y, duals in _sweep(instance, x):
        costs[rows] = (problem.second.cost.at(outcomes[rows]) * y).sum(axis=1)
        own[rows] = duals
        terms = technology.values.at(outcomes[rows]) * duals[:, technology.row]
        slopes[rows] = -sums(technology.column, terms, len(x))
    levels = costs - slopes @ x
    reached = best = float(first.cost @ x + first.offset + weights @ costs)
    rounding = _ROUNDING * float(1 + abs(first.cost) @ abs(x) + weights @ abs(costs))
    no_first_cost = replace(problem.first, cost=Affine(np.zeros(len(x))))
    recourse = replace(instance, problem=replace(problem, first=no_first_cost, offset=Affine.constant(0.0)))

    joint = np.full(
        len(instance), instance.size <= _BLOCK or bool(problem.first.cones or problem.second.cones)
    )
    centre = x
    radius = 1e-3 * (1 + abs(x))
    while True:
        apart = np.where(joint, 0.0, weights)
        reach = np.inf if joint.all() else radius
        planes = replace(
            first,
            cost=first.cost + apart @ slopes,
            offset=first.offset + float(apart @ levels),
            lower=np.maximum(first.lower, centre - reach),
            upper=np.minimum(first.upper, centre + reach),
        )
        trial, value, duals = _solve_jointly(instance, joint, planes)
        # If nothing in the box beats its centre, the box has no price, and the duals are the program's.
        if joint.all() or value >= best - rounding:
            duals[len(first.row_lower) :] += apart @ own
            return reached, value, duals
        missed = scenario_costs(recourse, trial[None], Settings()) - levels - slopes @ trial
        missed = np.where(joint, 0.0, weights * missed)
        if missed.sum() <= (best - value) / 2:
            centre = trial
            radius = 2 * radius
            best = value + missed.sum()
        worst = np.argsort(-missed, kind="stable")[: max(int(joint.sum()), 16)]
        joint[worst[missed[worst] > rounding / (4 * len(instance))]] = True


def _solve_jointly(instance: Instance, joint: Booleans, first: Program) -> tuple[Floats, float, Floats]:
    """The decision, optimum and summed duals of these scenarios, under the costs and bounds of `first`."""
    count = int(joint.sum())
    columns = len(first.cost)
    rows = len(first.row_lower)
    if count * recourse_size(instance.problem) > MAX_SIZE:
        raise InputError(
            f"The prices need the extensive form of {count:,} scenarios, which is past the limit of "
            f"{MAX_SIZE:,} rows, columns and coefficients. Use fewer scenarios."
        )
    program = extensive_form(instance.problem, instance.outcomes[joint], instance.weights[joint])
    program.cost[:columns] = first.cost
    program.lower[:columns] = first.lower
    program.upper[:columns] = first.upper
    factor = boost(len(instance))
    answer = solve_with_duals(replace(program, cost=factor * program.cost, offset=factor * first.offset))
    if answer.status == "unbounded":
        raise UnboundedError("The model is unbounded, so it has no shadow prices.")
    if answer.z is None or answer.duals is None:
        raise SolverError("The solver found no optimum near the decision, and so no shadow prices.")
    second = answer.duals[rows:].reshape(count, len(instance.problem.second.row_lower)).sum(axis=0)
    return answer.z[:columns], answer.objective / factor, np.append(answer.duals[:rows], second) / factor
