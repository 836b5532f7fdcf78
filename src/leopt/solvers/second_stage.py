"""`second_stage`: what a decision leads to in one scenario."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.backends.solve_program import solve_with_duals
from leopt.core import (
    Decision,
    Exportable,
    Floats,
    InfeasibleError,
    InputError,
    Layout,
    Problem,
    Scenarios,
    Stage,
    listing,
    sums,
)
from leopt.core.decision import Values
from leopt.core.limit import Steering
from leopt.core.program import FEASIBILITY, extensive_form, first_stage, recourse_form
from leopt.solvers import arguments
from leopt.solvers.chance.sides import without
from leopt.solvers.chance.waiving import waiving
from leopt.solvers.evaluate import completed, decision_costs
from leopt.solvers.gate import diagnosis
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.steering import steered

if TYPE_CHECKING:
    import pandas as pd

INTEGER_NOTE = (
    "The prices hold the integer variables at their values, so they miss any gain from changing those."
)


class Scenario(Values):
    _what = "The scenario"
    _absent = "There is no scenario."
    _kind = "scenario value"


class Variables(Values):
    _kind = "second-stage variable"


class Prices(Values):
    """For each constraint, the change in the objective for each unit added to its right-hand side."""

    _kind = "priced constraint"


@dataclass(frozen=True, eq=False)
class SecondStage(Exportable):
    """The best response to one scenario. `result["sales"]` is short for `result.variables["sales"]`.

    Attributes:
        variables: The second-stage variables by name, as a `Decision` holds the first-stage ones.
        objective: The total of both stages in this scenario.
        prices: The shadow prices of the second-stage constraints by name, with the decision held fixed.
        scenario: The uncertain parameters' values, by name.
        known: The known data, by name.
        notes: Sentences about whatever weakens the result.
        violated: The names of the chance constraints that cannot be met here. They have no prices.
        limits: The value of each `Limit`'s expression in this scenario, by name.
        levels: The level of each.
    """

    variables: Variables
    objective: float
    prices: Prices
    scenario: Scenario
    known: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    violated: tuple[str, ...] = ()
    limits: Values | None = None
    levels: Values | None = None

    def _exported(self) -> dict[str, Any]:
        return {name: value for name, value in super()._exported().items() if value is not None}

    def __getitem__(self, name: Any) -> Any:
        return self.variables[name]

    def to_frame(self) -> pd.DataFrame:
        """Each entry's `value`, indexed by its `part` (scenario, variables or prices) and its `name`."""
        import pandas as pd

        parts = {part: getattr(self, part).to_series() for part in ("scenario", "variables", "prices")}
        return pd.concat(parts, names=["part", "name"]).to_frame("value")


def second_stage(
    problem: Problem,
    decision: Any,
    scenario: Any,
    *,
    row: Any = None,
    known: Mapping[str, Any] | None = None,
) -> SecondStage:
    """Fix the first stage at `decision`, and solve the second stage of one scenario.

    Under a `Limit`, a `Solution` or a row of a plan brings the prices at which the second stage gives up cost
    for it. A decision alone gets the cheapest second stage, and of those the best for the limit.

    Args:
        problem: A two-stage model.
        decision: Anything that `evaluate` takes.
        scenario: A mapping by parameter or by entry, a Series or an array. With `row`, a table or a finite
            distribution.
        row: A label of the table's index, or else a position from 0.
        known: Values of the known parameters. A `Solution` or a row of a plan brings its own.

    Returns:
        The second stage's variables and prices, and the total objective.

    Raises:
        InputError: The scenario does not fit the model, or `row` picks none.
        InfeasibleError: The decision leaves no feasible second stage there. It names the constraints.

    Examples:
        >>> from leopt.examples import bakery
        >>> round(leopt.second_stage(bakery.problem, [100, 60, 40], {"demand": [90, 50, 40]}).objective)
        431
    """
    problem = arguments.bound_problem(problem, known, decision)
    return response(problem, decision, scenario, row, steering_of(decision))


def steering_of(decision: Any) -> Steering | None:
    """That which a solution or a plan of one row brings."""
    steering = (
        decision.attrs.get("steering") if hasattr(decision, "attrs") else getattr(decision, "steering", None)
    )
    steering = steering[0] if isinstance(steering, list) and len(steering) == 1 else steering
    return steering if isinstance(steering, Steering) else None


def response(
    problem: Problem, decision: Any, scenario: Any, row: Any = None, steering: Steering | None = None
) -> SecondStage:
    """`second_stage`, of a problem that has its known data."""
    table, position = _table(problem, scenario, row)
    weights = np.zeros(len(table))
    weights[position] = 1.0
    instance = Instance.prepare(problem, problem.outcomes(table, "The scenario"), weights, table)
    x = scaled_decision(instance, decision)
    broken = decision_costs(instance, x[None], Settings())[1][0] if problem.chance else np.zeros(0, bool)
    instance = waiving(instance, broken)
    violated = tuple(one.name for one in compress(problem.chance, broken))
    (y,), (duals,) = solve_scenarios(instance, x, slice(0, 1))
    notes = list(problem.notes)
    measured: list[Values | None] = [None, None]
    if instance.limits:
        (y,) = steered(without(instance, instance.problem.chance), x[None], steering, Settings()).points
        (readings,) = instance.limits.readings(instance.outcomes, x[None], y[None])
        measured = [Values(Layout(limit.block for limit in problem.limits), one) for one in readings]
        if steering:
            duals = duals * np.nan
            notes.append("This second stage gives up cost for a limit, so its constraints have no prices.")
    first = first_stage(instance.problem, instance.outcomes[0])
    scaling = instance.scaling
    second = problem.second
    unit = problem.sign * scaling.cost
    limits = (limit.at(instance.outcomes[0]) for limit in (second.lower, second.upper))
    cost = float(first.cost @ x + first.offset + instance.problem.second.cost.at(instance.outcomes[0]) @ y)
    y = np.clip(y * scaling.columns[len(x) :], *limits)
    if second.integer.any():
        notes.append(INTEGER_NOTE)
    notes += [f"The decision breaks the chance constraint `{name}` here." for name in violated]
    return SecondStage(
        variables=Variables(*_users_own(second.variables, y)),
        objective=unit * cost + 0.0,
        prices=named_prices(instance.problem.second, unit * scaling.rows[len(first.row_lower) :] * duals),
        scenario=Scenario(problem.uncertain, instance.outcomes[0]),
        known=arguments.plain_known(problem),
        notes=tuple(notes),
        violated=violated,
        limits=measured[0],
        levels=measured[1],
    )


def _table(problem: Problem, scenario: Any, row: Any) -> tuple[Scenarios, int]:
    if isinstance(scenario, str):
        raise InputError(
            f"The scenario {scenario!r} is a name without its data. Pass the scenarios, and row={scenario!r}."
        )
    if row is None and not hasattr(scenario, "enumerate") and not hasattr(scenario, "columns"):
        vector = Scenario.parse(problem.uncertain, scenario).vector
        return Scenarios(vector[None], columns=problem.uncertain.names), 0
    table = arguments.listed_scenarios(scenario)
    if row is None and len(table) > 1:
        raise InputError(f"There are {len(table):,} scenarios. Choose one with row=.")
    index: Any = table.index
    if (
        row is not None
        and index is not None
        and not (isinstance(row, Integral) and index.dtype.kind not in "iu")
    ):
        found = np.atleast_1d(np.arange(len(table))[index.get_loc(row)] if row in index else [])
        if len(found) != 1:
            raise InputError(f"{len(found)} scenarios are labelled {row!r}. The labels are {listing(index)}.")
        return table, int(found[0])
    if row is not None and not (isinstance(row, Integral) and 0 <= int(row) < len(table)):
        raise InputError(f"row must be a position from 0 to {len(table) - 1:,}, not {row!r}.")
    return table, int(row or 0)


def scaled_decision(instance: Instance, decision: Any) -> Floats:
    """The whole first stage in the instance's units, checked against its constraints."""
    problem = instance.problem
    return completed(instance, Decision.parse(problem.decisions, decision, problem.uncertain).vector[None])[0]


def solve_scenarios(instance: Instance, x: Floats, rows: slice) -> tuple[Floats, Floats]:
    """A row of values and a row of duals for each of these second stages, or an error that names one."""
    problem = instance.problem
    outcomes = instance.outcomes[rows]
    program = recourse_form(problem, outcomes, x[None])
    answer = solve_with_duals(program)
    if answer.status == "infeasible":  # a solution meets each row only within a share of its terms
        technology = problem.technology
        terms = abs(technology.values.at(outcomes) * x[technology.column])
        room = FEASIBILITY * (1 + 2 * sums(technology.row, terms, technology.shape[0]).ravel())
        answer = solve_with_duals(
            replace(program, row_lower=program.row_lower - room, row_upper=program.row_upper + room)
        )
    if answer.z is not None and answer.duals is not None:
        return answer.z.reshape(len(outcomes), -1), answer.duals.reshape(len(outcomes), -1)
    s = rows.start
    if len(outcomes) > 1:
        for s in range(rows.start, rows.start + len(outcomes)):
            solve_scenarios(instance, x, slice(s, s + 1))
    if answer.status == "unbounded":
        raise diagnosis.unbounded_recourse(instance, s)
    whole = extensive_form(problem, instance.outcomes[s : s + 1], np.ones(1)).fixing(slice(len(x)), x)
    second = set(problem.second.constraints.names)
    names = [name for name in diagnosis.first_stage_conflict(problem, whole) if name in second]
    raise InfeasibleError(
        f"The decision leaves no feasible second stage in scenario {instance.name(s)} "
        f"({problem.uncertain.describe(instance.outcomes[s])}). "
        f"It cannot meet {listing(names) or 'the bounds of the second-stage variables'}.",
        names,
    )


def named_prices(stage: Stage, duals: Floats) -> Prices:
    """A cone has no one right-hand side, and so no price."""
    return Prices(*_users_own(stage.constraints, duals, {int(cone.rows[0]) for cone in stage.cones}))


def _users_own(layout: Layout, vector: Floats, without: Container[int] = ()) -> tuple[Layout, Floats]:
    """The blocks that leopt did not add and that do not start at a position in `without`."""
    kept = [(block, span) for block, span in layout.spans() if not (block.auxiliary or span.start in without)]
    return Layout(block for block, _ in kept), np.concatenate([[], *(vector[span] for _, span in kept)])
