"""`Simulation`: what a policy does along sampled or given paths."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leopt.core import Booleans, Estimate, Exportable, Floats, InputError, Integers, Layout
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.play import Played, memory_of, observed, play_period, sampled
from leopt.solvers.multistage.runner import Runner

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_NEGLIGIBLE = 1e-4  # the discount at which an endless path ends. The cuts value what is left.
_MAX_PERIODS = 20_000
_MAX_VALUES = 250_000_000  # 2 GB


def horizon(graph: Graph, period: int) -> int:
    """How many periods a sampled path has, from this one on."""
    if graph.problem.periods is not None:
        return graph.problem.periods - period
    return min(math.ceil(math.log(_NEGLIGIBLE) / math.log(graph.problem.discount)), _MAX_PERIODS)


class Turn(NamedTuple):
    """One period of every path."""

    period: int
    """Among the graph's."""
    states: Floats
    outcomes: Floats
    played: Played


@dataclass(frozen=True, eq=False)
class Paths:
    """Where paths begin, and either their `outcomes` by period or the `seed` to draw them from."""

    period: int
    node: int
    state: Floats
    count: int
    seed: Sequence[int] = ()
    outcomes: Sequence[Floats] | None = None

    def turns(self, graph: Graph, runner: Runner, wants_variables: bool = False) -> Iterator[Turn]:
        rng = np.random.default_rng(self.seed)
        states = np.tile(self.state, (self.count, 1))
        nodes: Integers = np.full(self.count, self.node)
        for ahead in range(horizon(graph, self.period) if self.outcomes is None else len(self.outcomes)):
            period = graph.folded(self.period + ahead)
            if self.outcomes is None:
                draw = sampled(graph, period, nodes, rng)
                outcomes = graph.process.outcomes(period, memory_of(graph, states), draw.innovations)
            else:
                outcomes = self.outcomes[ahead]
                draw = observed(graph, period, nodes, np.nan_to_num(states), outcomes)
            played = play_period(runner, graph, period, nodes, states, draw, wants_variables)
            played.states[np.isnan(played.costs)] = np.nan
            if wants_variables:  # then they are shown, and rounding must not give a stock of -1e-14
                inside = states.clip(*graph.periods[period][0].model.state_range)
                states = np.where(np.isclose(inside, states), inside, states)
            yield Turn(period, states, outcomes, played)
            states = played.states
            nodes = draw.nodes


class Simulation(Exportable):
    """A policy's course along several paths, as `Policy.simulate` gives it.

    `states`, `outcomes` and `variables` map each name to an array of shape `(paths, periods, *its shape)`.
    They are NaN once a path has become infeasible, and in periods that lack that name.

    Attributes:
        values: Each path's objective, discounted to its first period. A path that meets a period with no
            decision is infinitely bad.
        mean: Their mean.
        costs: Each period's objective, not discounted, with shape `(paths, periods)`.
        periods: Their numbers.
    """

    def __init__(self, graph: Graph, paths: Paths, runner: Runner) -> None:
        self._graph = graph
        self._paths = paths
        self._check_size(1)
        costs = []
        for turn in paths.turns(graph, runner):
            costs.append(turn.played.costs)
        discounts = graph.problem.discount ** np.arange(len(costs) + 1.0)
        totals = discounts[:-1] @ costs
        if graph.is_endless and paths.outcomes is None:
            totals += discounts[-1] * turn.played.future
        self.costs: Floats = graph.unit * np.transpose(costs) + 0.0
        self.values: Floats = graph.unit * np.where(np.isnan(totals), np.inf, totals) + 0.0
        self.periods = range(paths.period, paths.period + len(costs))

    def __repr__(self) -> str:
        low, high = self.interval
        failed = f", infeasible={self.infeasible}" if self.infeasible else ""
        size = f"paths={len(self.values)}, periods={len(self.periods)}"
        return f"Simulation({size}, mean={self.mean:.6g}, interval=({low:.6g}, {high:.6g}){failed})"

    @property
    def maximize(self) -> bool:
        return self._graph.problem.maximize

    @property
    def state_names(self) -> list[str]:
        """Those of `states`."""
        models = (self._graph.problem.period(t) for t in self.periods[: self._graph.length])
        return list(dict.fromkeys(name for model in models for name in model.incoming.by_name))

    @property
    def is_open_ended(self) -> bool:
        """Whether its paths stop only because the discount has left nothing of later periods."""
        return self._graph.is_endless and self._paths.outcomes is None

    @property
    def feasible(self) -> Booleans:
        """Whether each path had a decision in every period."""
        return np.isfinite(self.values)

    @property
    def infeasible(self) -> int:
        """How many paths had not."""
        return int(np.count_nonzero(~self.feasible))

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """For the policy's true mean, at 95%, if the paths are independent."""
        return mean_interval(self.values)

    @property
    def states(self) -> dict[str, Floats]:
        """The state at the start of each period, and then the one that the last period leaves."""
        turns = self._turns
        models = [self._graph.problem.period(turn.period) for turn in turns]
        layouts = [*(model.incoming for model in models), models[-1].outgoing]
        return _by_name(layouts, [*(turn.states for turn in turns), turns[-1].played.states])

    @property
    def outcomes(self) -> dict[str, Floats]:
        layouts = [self._graph.problem.period(turn.period).problem.uncertain for turn in self._turns]
        return _by_name(layouts, [turn.outcomes for turn in self._turns])

    @property
    def variables(self) -> dict[str, Floats]:
        parts = [self._graph.variables(turn.period) for turn in self._turns]
        values = [turn.played.variables[:, own] for turn, (_, own) in zip(self._turns, parts, strict=True)]
        return _by_name([layout for layout, _ in parts], values)

    @cached_property
    def _turns(self) -> list[Turn]:
        """Played again when they are asked for, since they may take far more memory than the costs."""
        self._check_size(
            max(len(position.step.units) + position.step.incoming for position in self._graph.positions)
        )
        return list(self._paths.turns(self._graph, Runner(), wants_variables=True))

    def _check_size(self, width: int) -> None:
        paths = self._paths
        periods = horizon(self._graph, paths.period) if paths.outcomes is None else len(paths.outcomes)
        if paths.count * periods * width > _MAX_VALUES:
            raise InputError(
                f"{paths.count:,} paths of {periods:,} periods would hold more than {_MAX_VALUES:,} values.",
                hint=f"Simulate at most {_MAX_VALUES // (periods * width):,} at a time.",
            )

    def to_frame(self) -> pd.DataFrame:
        """A row for each path and period: its starting state, outcome, variables and `objective`."""
        import pandas as pd

        frames = self._frames(self._turns)
        table = pd.concat(frames, keys=list(self.periods), names=["period", "path"])
        return table.swaplevel().sort_index()

    def by_period(self) -> Iterator[pd.DataFrame]:
        """As `to_frame`, but a table for each period in turn, so that only one is in memory."""
        return self._frames(self._paths.turns(self._graph, Runner(), wants_variables=True))

    def _frames(self, turns: Iterable[Turn]) -> Iterator[pd.DataFrame]:
        import pandas as pd

        for turn, costs in zip(turns, self.costs.T, strict=True):
            model = self._graph.problem.period(turn.period)
            layout, own = self._graph.variables(turn.period)
            names = [*model.incoming.names, *model.problem.uncertain.names, *layout.names, "objective"]
            parts = turn.states[:, : model.incoming.size], turn.outcomes, turn.played.variables[:, own], costs
            frame = pd.DataFrame(np.column_stack(parts) + 0.0, columns=names)
            yield frame.loc[:, ~frame.columns.duplicated()]

    def plot(self, show: Any = None, periods: int | None = None) -> Figure:
        """A fan chart of the states and the objective.

        Args:
            show: Other names to draw, as in `fan_chart`.
            periods: How many periods to draw, as there.

        Returns:
            The figure.
        """
        from leopt.report.fans import fan_chart

        return fan_chart(self, show, periods)

    def _exported(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("mean", "interval", "infeasible", "values", "costs")}


def mean_interval(values: Floats) -> tuple[float, float]:
    """Student's, and longer on the side of a long tail."""
    mean = float(values.mean())
    if not math.isfinite(mean):
        return mean, mean
    count = len(values)
    if count < 2:
        return -math.inf, math.inf
    spread = float(values.std(ddof=1))
    skew = float((((values - mean) / spread) ** 3).mean()) / math.sqrt(count) if spread else 0.0
    return Estimate(mean, spread / math.sqrt(count), count - 1, skew).interval(0.95)


def _by_name(layouts: list[Layout], values: list[Floats]) -> dict[str, Floats]:
    """A name whose shape changes from one period to the next is flattened."""
    shapes: dict[str, tuple[int, ...]] = {}
    for layout in dict.fromkeys(layouts):
        for block in layout.blocks:
            shape = shapes.setdefault(block.name, block.shape)
            if shape != block.shape:
                shapes[block.name] = (max(math.prod(shape), block.size),)
    size = len(values[0]), len(values)
    found = {name: np.full((*size, math.prod(shape)), np.nan) for name, shape in shapes.items()}
    for t, (layout, own) in enumerate(zip(layouts, values, strict=True)):
        for block, span in layout.spans():
            found[block.name][:, t, : block.size] = own[:, span] + 0.0
    return {name: found[name].reshape(*size, *shape) for name, shape in shapes.items()}
