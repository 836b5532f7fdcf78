"""Fan charts: what a policy does over many paths, period by period."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import Floats, InputError, counted, listing
from leopt.core.arguments import whole_number
from leopt.core.layout import key_name
from leopt.report.style import BLUE, COLOURS, check_result, light_grid, new_figure, plain, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leopt.solvers.multistage.simulation import Simulation

MAX_ENTRIES = 6  # of one name, with a panel each. More are summed.
MAX_PANELS = 24
MAX_LINES = 8  # paths that are drawn one by one, as many as there are colours
ENDLESS_PERIODS = 120  # that are shown by default: ten years of months
BANDS = {(0.05, 0.95): 0.2, (0.25, 0.75): 0.4}  # with their opacity
COST = "objective"


def fan_chart(simulation: Simulation, show: Any = None, periods: int | None = None) -> Figure:
    """The median and the middle 50% and 90% of the paths, by period. Up to eight paths are drawn singly.

    Args:
        simulation: From `Policy.simulate`.
        show: The names of states, outcomes and variables, or of their entries, such as `"stock[fish]"`.
            `"objective"` is each period's cost or profit. By default it shows that and the states.
        periods: How many to show. By default all, or the first 120 of an endless horizon.

    Returns:
        A figure with a panel for each entry. More than six entries of one name are summed.

    Raises:
        InputError: A name is not the model's, or there would be more than 24 panels.

    Examples:
        >>> import cvxpy as cp
        >>> stock, demand = cp.Parameter(name="stock"), cp.Parameter(name="demand")
        >>> order, left = cp.Variable(name="order", nonneg=True), cp.Variable(name="left", nonneg=True)
        >>> model = cp.Problem(cp.Minimize(order + left), [left == stock + order - demand])
        >>> week = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
        >>> policy = leopt.solve(leopt.Multistage(week, 2, known={"stock": 0}), leopt.Scenarios([4, 6]))
        >>> from leopt.report import fan_chart
        >>> len(fan_chart(policy.simulate(20, seed=0), ["order", "stock"]).axes)
        2
    """
    check_result(simulation, "by_period", "fan_chart", "Policy.simulate")
    count = len(simulation.periods)
    if periods is not None:
        count = min(count, whole_number("periods", periods, 1))
    elif simulation.is_open_ended:
        count = min(count, ENDLESS_PERIODS)
    panels = _panels(simulation, show, count)
    across = 1 if len(panels) <= 3 else 2
    down = -(-len(panels) // across)
    figure = new_figure(7 if across == 1 else 9, 0.9 + 1.8 * down)
    grid = figure.subplots(down, across, sharex=True, squeeze=False).ravel()
    time = np.array(simulation.periods[:count])
    for axes, (title, values) in zip(grid, panels.items(), strict=False):
        (_lines if len(values) <= MAX_LINES else _bands)(axes, time, values)
        axes.set_title(plain(shortened(title, 48)), loc="left", fontsize="medium")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.spines[["top", "right"]].set_visible(False)
        light_grid(axes, "y")
    for axes in grid[len(panels) - across : len(panels)]:
        axes.set_xlabel("Period")
        axes.tick_params(labelbottom=True)
    for axes in grid[len(panels) :]:
        axes.remove()
    if len(simulation.values) > 1:
        figure.legend(
            *grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
        )
    if simulation.infeasible:
        share = f"{simulation.infeasible:,} of {counted(len(simulation.values), 'path')}"
        figure.supxlabel(f"Left out from where they become infeasible: {share}", fontsize="medium")
    return figure


def _panels(simulation: Simulation, show: Any, count: int) -> dict[str, Floats]:
    """By title, each with a row for each path and a column for each period."""
    wanted = [*simulation.state_names, COST] if show is None else _names(show)
    found: dict[str, Floats] = {}
    columns: dict[str, None] = {}
    entries: dict[str, dict[str, None]] = {name: {} for name in wanted}
    for period, table in enumerate(islice(simulation.by_period(), count)):
        columns |= dict.fromkeys(table.columns)
        for name in wanted:
            own = [column for column in table.columns if name in (column, column.partition("[")[0])]
            entries[name] |= dict.fromkeys(own)
            parts = table[own]
            if len(own) > MAX_ENTRIES:
                parts = parts.sum(axis=1, skipna=False).to_frame(f"{name}: sum of {len(own):,} entries")
            for title, values in parts.items():
                found.setdefault(str(title), np.full((len(table), count), np.nan))[:, period] = values
    if absent := [name for name in wanted if not entries[name]]:
        names = dict.fromkeys(column.partition("[")[0] for column in columns)
        raise InputError(f"show names {listing(map(repr, absent))}, but there are: {listing(names, 20)}.")
    if show is None and len(found) > MAX_PANELS:
        found = dict(islice(found.items(), MAX_PANELS - 1)) | {COST: found[COST]}
    if len(found) > MAX_PANELS:
        raise InputError(f"That makes {len(found):,} panels, and {MAX_PANELS} is the most. Show fewer.")
    noun = "Profit" if simulation.maximize else "Cost"
    return {f"{noun} of the period" if title == COST else title: values for title, values in found.items()}


def _names(show: Any) -> list[str]:
    items = list(show) if isinstance(show, Sequence | set) and not isinstance(show, str) else [show]
    names = [key_name(item) for item in items]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"show must be a name, or a list of names, not {show!r:.100}.")
    return names


def _lines(axes: Any, time: Iterable[int], values: Floats) -> None:
    marker = "." if values.shape[1] <= 30 else ""
    for path, (row, colour) in enumerate(zip(values, cycle([BLUE, COLOURS[0], *COLOURS[2:]]))):
        axes.plot(time, row, color=colour, lw=1.3, marker=marker, label=f"Path {path}")


def _bands(axes: Any, time: Any, values: Floats) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")  # a period that no path has
        median = np.nanmedian(values, axis=0)
        limits = {levels: np.nanquantile(values, levels, axis=0) for levels in BANDS}
    axes.plot(time, median, color=BLUE, lw=1.6, marker="." if len(time) <= 30 else "", label="Median")
    for (low, high), opacity in reversed(BANDS.items()):
        label = f"{high - low:.0%} of paths"
        axes.fill_between(time, *limits[low, high], color=BLUE, alpha=opacity, lw=0, label=label)
