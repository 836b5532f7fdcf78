"""A policy at a glance: how its bound rose, and what each state is worth at each level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import Floats, InfeasibleError, InputError, sums
from leopt.core.arguments import whole_number
from leopt.core.decision import Values
from leopt.report.style import BLUE, COLOURS, ORANGE, new_figure, plain, say_empty, shortened, tidy
from leopt.solvers.multistage.arguments import Situation
from leopt.solvers.multistage.policy import worth_by_cuts
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.simulation import Paths

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leopt.solvers.multistage.policy import Policy

MAX_ENTRIES = 8  # of the state, with a panel each
CURVES = 4  # periods that are shown by default
LEVELS = 25  # at which each curve is computed
PATHS = 200  # that show where the states lie
ROUNDS = 24  # the periods that an endless policy plays at least, to leave its start behind


def policy_plot(policy: Policy, periods: int | Sequence[int] | None = None) -> Figure:
    """The bound by iteration, and each state's marginal value against its level, such as the value of water.

    A curve holds the other states and the process at what is typical of its period. It is faint outside the
    levels that the policy reaches there, since training has hardly looked at those.

    Args:
        policy: From `solve`. The first eight entries of its state are shown.
        periods: Those that get a curve, at most eight. By default, four that are evenly spread.

    Returns:
        A figure with a panel for the bound, and one for each entry of the state.

    Raises:
        InputError: It is no `Policy`, or a period is not the model's.

    Examples:
        >>> import cvxpy as cp
        >>> stock, demand = cp.Parameter(name="stock"), cp.Parameter(name="demand")
        >>> order, left = cp.Variable(name="order", nonneg=True), cp.Variable(name="left", nonneg=True)
        >>> model = cp.Problem(cp.Minimize(order + left), [left == stock + order - demand])
        >>> week = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
        >>> policy = leopt.solve(leopt.Multistage(week, 2, known={"stock": 0}), leopt.Scenarios([4, 6]))
        >>> from leopt.report import policy_plot
        >>> len(policy_plot(policy).axes)
        2
    """
    if not hasattr(policy, "marginal_values"):
        raise InputError(f"policy_plot takes the Policy of a Multistage, not a {type(policy).__name__}.")
    reached = _reached(policy, _periods(policy, periods))
    problem = policy.graph.problem
    names = list(dict.fromkeys(name for t in reached for name in problem.period(t).incoming.names))
    names = names[:MAX_ENTRIES]
    across = min(1 + len(names), 3)
    down = -(-(1 + len(names)) // across)
    figure = new_figure(max(3.3 * across, 4.6), 0.5 + 2.6 * down)
    first, *others = figure.subplots(down, across, squeeze=False).ravel()
    _training(first, policy)
    for axes, name in zip(others, names, strict=False):
        _worth(axes, policy, name, reached)
    for axes in others[len(names) :]:
        axes.remove()
    keys = {text: key for axes in others for key, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    if keys:
        figure.legend(keys.values(), keys, loc="outside upper center", ncols=CURVES, frameon=False)
    return figure


def _periods(policy: Policy, given: Any) -> list[int]:
    graph = policy.graph
    if given is None:
        first = graph.lead if graph.is_endless else min(1, graph.length - 1)  # period 0 has only the start
        spread = np.linspace(
            first, graph.length - (not graph.is_endless), CURVES, endpoint=not graph.is_endless
        )
        return sorted(set(spread.astype(int).tolist()))
    last = math.inf if graph.is_endless else graph.length - 1
    periods = [whole_number("periods", t, 0, last) for t in (given if np.ndim(given) else [given])]
    if not 1 <= len(periods) <= len(COLOURS):
        raise InputError(f"Give from 1 to {len(COLOURS)} periods, not {len(periods):,}.")
    return periods


def _reached(policy: Policy, periods: list[int]) -> dict[int, Floats]:
    """The states in which sampled paths begin each of these periods, with any memory."""
    graph = policy.graph
    count = max(3 * graph.length, ROUNDS) if graph.is_endless else max(periods) + 1
    turns = list(islice(Paths(0, 0, graph.start, PATHS, seed=[0]).turns(graph, Runner()), count))
    found = {}
    for period in periods:
        states = [turn.states for turn in turns if turn.period == graph.folded(period)]
        if states and (is_feasible := ~np.isnan(np.vstack(states)).any(axis=1)).any():
            found[period] = np.vstack(states)[is_feasible]
    return found


def _training(axes: Any, policy: Policy) -> None:
    steps = [(step.done, step.bound) for step in policy.iterates if step.bound is not None]
    tidy(axes)
    axes.set(xlabel="Iteration", ylabel="Objective")
    if not steps:
        say_empty(axes, "No bound was found")
        return
    iterations, bounds = np.transpose(steps)
    axes.plot(iterations, bounds, color=BLUE, marker="." if len(steps) <= 30 else "", label="Bound")
    if math.isfinite(policy.objective):
        axes.axhline(policy.objective, color=ORANGE, lw=1.2, label="Policy's value")
    if np.isfinite(policy.interval).all():
        axes.axhspan(*policy.interval, color=ORANGE, alpha=0.25, lw=0)
    # The first bounds may be far off, and would flatten all the others.
    shown = np.array([*bounds[len(bounds) // 10 :], policy.objective, *policy.interval])
    shown = shown[np.isfinite(shown)]
    if 0 < 5 * np.ptp(shown) < np.ptp(bounds):
        axes.set_ylim(shown.min() - np.ptp(shown) / 4, shown.max() + np.ptp(shown) / 4)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.legend(frameon=False, fontsize=9)


def _worth(axes: Any, policy: Policy, name: str, reached: dict[int, Floats]) -> None:
    graph = policy.graph
    models = {period: graph.periods[graph.folded(period)][0].model for period in reached}
    places = {t: own.incoming.names.index(name) for t, own in models.items() if name in own.incoming.names}
    seen = np.concatenate([reached[period][:, place] for period, place in places.items()])
    room = 0.0 if np.ptp(seen) else max(abs(seen[0]), 1.0)
    for (period, place), colour in zip(
        places.items(), [BLUE, ORANGE, *COLOURS[3:], COLOURS[2]], strict=False
    ):
        model = models[period]
        own = reached[period][:, place]
        first = model.problem.first
        limits = (bounds.base[model.arrival][place] for bounds in (first.lower, first.upper))
        levels = np.r_[np.linspace(seen.min() - room, seen.max() + room, LEVELS), own.min(), own.max()]
        levels = np.unique(levels.clip(*limits))
        state = np.median(reached[period], axis=0)
        node = _likeliest_node(policy, period)
        worth = np.full(len(levels), np.nan)
        for row, level in enumerate(levels):
            state[place] = level
            with suppress(InfeasibleError):
                situation = Situation.parse(policy.graph, period, Values(model.incoming, state), node)
                worth[row] = worth_by_cuts(policy.graph, policy.risk, situation).vector[place]
        is_reached = (own.min() <= levels) & (levels <= own.max())
        marker = "o" if is_reached.sum() == 1 else ""
        axes.plot(levels, worth, color=colour, lw=1.2, alpha=0.3)
        axes.plot(
            levels[is_reached], worth[is_reached], color=colour, marker=marker, label=f"Period {period}"
        )
    tidy(axes)
    axes.set(xlabel=plain(shortened(name, 32)), ylabel="Worth of one more unit")
    axes.ticklabel_format(axis="y", useOffset=False)


def _likeliest_node(policy: Policy, period: int) -> Any:
    """Of the period before, by its name. None if there is only one."""
    graph = policy.graph
    if len(graph.arrivals[graph.folded(period)]) == 1:
        return None
    chances: Floats = np.ones(1)
    for earlier in range(period):
        layer = graph.process.layer(earlier)
        chances = sums(layer.child, chances[layer.parent] * layer.probability, len(layer.nodes))
    return graph.process.names(period - 1)[int(chances.argmax())]
