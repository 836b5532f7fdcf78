"""`Policy`: the decisions of a multistage model, for every period and state."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from leopt.core import Decision, Exportable, Floats, InputError, Progress, Seed, Status
from leopt.core.arguments import whole_number
from leopt.core.decision import Values
from leopt.core.distributions.base import fresh_entropy
from leopt.runtime.threads import one_blas_thread
from leopt.solvers.multistage.arguments import Situation, given_paths, one_outcome
from leopt.solvers.multistage.backward import Backward
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.no_optimum import infeasible, infeasible_period
from leopt.solvers.multistage.play import Draw, observed, play_before, play_period
from leopt.solvers.multistage.retraining import prepared
from leopt.solvers.multistage.risks import Risks, nested
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.simulation import Paths, Simulation
from leopt.solvers.multistage.storing import stored

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Policy(Exportable):
    """What `solve` gives for a `Multistage`: a rule that decides in any period, from any state.

    Attributes:
        status: `"optimal"` is proved over the whole tree of outcomes. With `"converged"`, only `bound` is
            proved. `"limit"` and `"interrupted"` give the policy that training had reached.
        decision: That of period 0 from the start, as `decide()` gives it.
        objective: The policy's value: exact over the whole tree, or else the mean of fresh simulations.
        interval: For the policy's true value, at 95%.
        bound: No policy does better. Under a nested risk measure, it is a bound on the risk value.
        gap: The distance from `objective` to `bound`, relative to the objective, so it includes the
            simulation's error. NaN where a simulated mean would be set against a bound on the risk.
        method: `"sddp"` or `"extensive"`.
        iterations: Of the training.
        seconds: The time on the clock.
        known: The known data, by name.
        notes: Sentences about whatever weakens the result.
        risk: The measure that it was trained under, or one for each period.
        iterates: A `Progress` with the bound after each iteration, or a thousand that are evenly spread.
        method_reason: Why `method` ran, unless it was named.
    """

    kind: ClassVar[str] = "Policy"
    """As of whatever else `load` gives."""
    status: Status
    decision: Decision | None
    objective: float
    interval: tuple[float, float]
    bound: float
    gap: float
    method: str
    iterations: int
    seconds: float
    known: Mapping[str, Any] = field(repr=False)
    notes: tuple[str, ...]
    risk: Risks
    iterates: tuple[Progress, ...] = field(repr=False)
    graph: Graph = field(repr=False)
    method_reason: str = field(default="", repr=False)

    def decide(
        self, period: int = 0, known: Mapping[str, Any] | None = None, outcome: Any = None, node: Any = None
    ) -> Decision:
        """The decision in one period.

        From a state that training did not come near, it first trains a copy of the policy from there, for up
        to about a second. To change other known data, solve `problem.following(period, known=...)`.

        Args:
            period: It counts from 0.
            known: The state that the period starts from, by name. Period 0 has the model's start by default.
            outcome: The period's outcome, once it is seen: a number, an array, or values by name.
            node: With a Markov chain or a tree, where the process was in the period before.

        Returns:
            The first-stage variables. With the `outcome`, or where only one is possible, all the variables.

        Raises:
            InputError: The state or the node is missing, or does not fit.
            InfeasibleError: The period has no decision from this state.
        """
        situation = Situation.parse(self.graph, period, known, node)
        with one_blas_thread():
            return decided(self._ready_for(situation), situation, outcome)

    def simulate(
        self,
        paths: Any = 1000,
        seed: Seed = None,
        period: int = 0,
        known: Mapping[str, Any] | None = None,
        node: Any = None,
    ) -> Simulation:
        """Play the policy along fresh paths of its process, or along given ones.

        Args:
            paths: How many to draw. Or their outcomes: an array of shape `(paths, periods, entries)`; or
                one path, as an array or a table with a row for each period; or a table indexed by path
                and period; or arrays by name, as a simulation's `outcomes` are.
            seed: For the paths that are drawn.
            period: That in which they begin.
            known: The state that they begin from, as in `decide`.
            node: As in `decide`.

        Returns:
            Each path's objective, with its states, outcomes and variables by period.
        """
        situation = Situation.parse(self.graph, period, known, node).needing_node(self.graph)
        if isinstance(paths, Integral):
            count = whole_number("paths", paths, 1)
            own = Paths(*situation, count, seed=fresh_entropy(seed, b"simulate"))
        else:
            outcomes = given_paths(self.graph, situation.period, paths)
            own = Paths(*situation, len(outcomes[0]), outcomes=outcomes)
        with one_blas_thread():
            return Simulation(self._ready_for(situation), own, Runner())

    def marginal_values(
        self, period: int = 0, known: Mapping[str, Any] | None = None, node: Any = None
    ) -> Values:
        """What one more unit of each state is worth at the start of a period, such as the value of water.

        Args:
            period: It counts from 0.
            known: The state that the period starts from, as in `decide`.
            node: As in `decide`.

        Returns:
            By the state's name, the cost that a unit saves from this period on, or the profit that it adds.
            At a kink, it lies between the values on either side. With integers, it is that of the relaxation.

        Raises:
            InfeasibleError: Some outcome of the period has no decision from this state.
        """
        if isinstance(self.risk, str):
            raise InputError(f"Marginal values need the risk measure {self.risk}, which could not be saved.")
        situation = Situation.parse(self.graph, period, known, node).needing_node(self.graph)
        with one_blas_thread():
            return worth_by_cuts(self._ready_for(situation), self.risk, situation)

    def _ready_for(self, situation: Situation) -> Graph:
        if isinstance(self.risk, str):  # a saved policy knows only the name of the user's own
            return self.graph
        return prepared(self.graph, nested(self.risk, self.graph.unit), situation, self.status == "optimal")

    def plot(self, periods: Any = None) -> Figure:
        """The bound's rise, and each state's marginal value against its level.

        Args:
            periods: Those to draw, as in `policy_plot`.

        Returns:
            The figure.
        """
        from leopt.report.policy import policy_plot

        return policy_plot(self, periods)

    def as_record(self) -> dict[str, Any]:
        """With all that `load` needs to bring it back."""
        trained, lost = stored(self)
        for note in lost:
            warnings.warn(note, stacklevel=4)
        return super().as_record() | {"notes": (*self.notes, *lost), "trained": trained}

    def to_frame(self) -> pd.DataFrame:
        """`decision` as one row, with a column for each entry."""
        import pandas as pd

        return pd.DataFrame() if self.decision is None else self.decision.to_frame()


def worth_by_cuts(graph: Graph, risk: Risks, situation: Situation) -> Values:
    """The marginal values, by the cuts as they stand."""
    period = graph.folded(situation.period)
    origin = graph.arrivals[period][situation.node]
    plane = (graph.plan or Backward(Runner(), nested(risk, graph.unit))).plane(origin, situation.state)
    if plane is None:
        raise infeasible(graph, origin, situation.state)
    return Values(graph.problem.period(period).incoming, -abs(graph.unit) * plane[1:])


def decided(graph: Graph, situation: Situation, outcome: Any) -> Decision:
    period = graph.folded(situation.period)
    if len(graph.periods[period]) > 1 or outcome is None:
        situation.needing_node(graph)
    before = np.array([situation.node])
    states = situation.state[None]
    layout, places = graph.variables(period)
    if outcome is None:
        draw = _only_draw(graph, period, situation.node)
    else:
        seen = one_outcome(graph.problem.period(period).problem, outcome)
        draw = observed(graph, period, before, states, seen)
    if draw is None:
        layout = graph.problem.period(period).problem.decisions
        played = play_before(Runner(), graph, period, before, states, wants_variables=True)
    else:
        played = play_period(Runner(), graph, period, before, states, draw, wants_variables=True)
    vector: Floats = np.zeros(0) if played is None else played.variables[0, places[: layout.size]]
    if played is not None and np.isnan(played.costs[0]):
        raise infeasible_period(graph, situation.period, situation.state, draw and draw.innovations[0])
    return Decision(layout, vector)


def _only_draw(graph: Graph, period: int, before: int) -> Draw | None:
    child, *others = graph.branchings(period)[before].children
    if others or (child.outcomes.values != child.outcomes.values[0]).any():
        return None
    return Draw(np.array([child.number]), child.outcomes.values[:1])
