"""Backtests over time."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import InputError
from leopt.report.style import COLOURS, light_grid, new_figure, plain

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from leopt.selection.backtest.result import Backtest

MAX_ENTRIES = 3  # with a panel each. More are summed.


def backtest_plot(results: Backtest | Mapping[str, Backtest]) -> Figure:
    """The running total, each period's value, the state and the decisions of one backtest, or of several.

    A cross marks an infeasible period, which the running total leaves out unless it was priced.

    Args:
        results: From `backtest`, with any baseline and current policy, or a mapping from names to results.

    Returns:
        A figure with a panel for each quantity. More than three entries are summed.

    Raises:
        InputError: They are not backtests.

    Examples:
        >>> from leopt.examples import bakery
        >>> planner = leopt.Prescriber(bakery.problem, leopt.PointForecast())
        >>> result = leopt.backtest(planner, *bakery.generated_history(30), start=-3, refit=None)
        >>> from leopt.report import backtest_plot
        >>> len(backtest_plot(result).axes)
        5
    """
    named = dict(results) if isinstance(results, Mapping) else {"": results}
    if not named or not all(hasattr(result, "periods") for result in named.values()):
        raise InputError(
            "backtest_plot takes the result of leopt.backtest, or a mapping from names to those."
        )
    if not isinstance(results, Mapping) and (results.baseline or results.current):
        played = {"Planner": results, "Baseline": results.baseline, "Current policy": results.current}
        return backtest_plot({name: result for name, result in played.items() if result})
    panels = {name: _panels(result) for name, result in named.items()}
    titles = list(dict.fromkeys(title for own in panels.values() for title in own))
    figure = new_figure(8, 0.7 + 1.7 * len(titles))
    grid = dict(zip(titles, figure.subplots(len(titles), sharex=True), strict=True))
    keys = []
    for (name, result), colour in zip(named.items(), cycle(COLOURS), strict=False):
        index: Any = result.periods.index
        time = index.to_timestamp() if hasattr(index, "freqstr") and index.dtype.kind == "O" else index
        time = time if time.dtype.kind in "iufM" and time.is_monotonic_increasing else np.arange(len(time))
        lines = [
            grid[title].plot(time, series, color=colour, lw=1.2) for title, series in panels[name].items()
        ]
        keys.append(lines[0][0])
        failed = result.periods["status"].isin(["infeasible", "no decision"]).to_numpy()
        lines[0][0].axes.plot(time[failed], next(iter(panels[name].values()))[failed], "x", color=colour)
    for title, axes in grid.items():
        axes.set_title(plain(title), loc="left", fontsize="medium")
        light_grid(axes, "y")
        axes.spines[["top", "right"]].set_visible(False)
    if isinstance(results, Mapping):
        labels = [plain(name) for name in named]
        figure.legend(keys, labels, loc="outside upper center", ncols=min(len(keys), 4), frameon=False)
    return figure


def _panels(result: Backtest) -> dict[str, pd.Series]:
    noun = "profit" if result.maximize else "cost"
    values = result.values.where(np.isfinite(result.values))
    panels = {
        f"Total {noun} so far": values.fillna(0).cumsum(),
        f"{noun.capitalize()} of each period": values,
    }
    for kind, table in (("State", result.states), ("Decision", result.decisions)):
        if table.shape[1] > MAX_ENTRIES:
            panels[f"{kind}: sum of {table.shape[1]:,} entries"] = table.sum(axis=1, min_count=1)
        else:
            panels |= {f"{kind}: {name}": column for name, column in table.items()}
    return panels
