"""A grid of grouped box plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import InputError, finite_numbers, listing
from leopt.report.style import COLOURS, light_grid, new_figure, plain

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def box_plots(
    table: pd.DataFrame, y: str, *, x: str, colour: str, row: str, column: str, log: bool = False
) -> Figure:
    """A grid of grouped box plots.

    Levels keep their order of appearance. Boxes show quartiles, and whiskers the 5th and 95th percentiles.

    Args:
        table: A row for each value.
        y: The column of values.
        x: The column with a group of boxes for each level.
        colour: The column with a box for each level.
        row: The column with a row of panels for each level.
        column: The column with a column of panels for each level.
        log: Whether the values have a logarithmic scale.

    Returns:
        The figure.

    Raises:
        InputError: A column is absent, or the values are not finite or, with `log`, not positive.

    Examples:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"gap": [1, 2], "n": 50, "method": "saa", "noise": 1, "size": [5, 9]})
        >>> from leopt.report import box_plots
        >>> len(box_plots(table, "gap", x="n", colour="method", row="noise", column="size").axes)
        2
    """
    from matplotlib.patches import Patch

    if missing := [name for name in (y, x, colour, row, column) if name not in table]:
        raise InputError(f"The table has no column {listing(map(repr, missing))}. It has {listing(table)}.")
    values = finite_numbers(table[y], f"The values of {y!r}")
    if not len(values) or (log and values.min() <= 0):
        raise InputError(f"There must be values of {y!r} to plot, and on a log scale all must be positive.")
    rows, columns, kinds = (list(table[name].unique()) for name in (row, column, colour))
    colours = {kind: COLOURS[i % len(COLOURS)] for i, kind in enumerate(kinds)}

    figure = new_figure(0.6 + 3.2 * len(columns), 0.5 + 2.8 * len(rows))
    grid = figure.subplots(len(rows), len(columns), sharey="row", squeeze=False)
    for (down, across), panel in table.groupby([row, column], observed=True):
        axes = grid[rows.index(down), columns.index(across)]
        _draw_groups(axes, panel, y, x, colour, colours)
        axes.set_title(plain(f"{column} = {across}, {row} = {down}"), fontsize="medium")
    for axes in grid[:, 0]:
        axes.set_ylabel(plain(y))
        if log:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
    keys = [Patch(facecolor=colours[kind], edgecolor="black") for kind in kinds]
    labels = [plain(kind) for kind in kinds]
    figure.legend(keys, labels, loc="outside upper center", ncols=min(len(keys), 6), frameon=False)
    return figure


def _draw_groups(
    axes: Any, panel: pd.DataFrame, y: str, x: str, colour: str, colours: dict[Any, str]
) -> None:
    groups = list(panel[x].unique())
    step = 0.8 / len(colours)
    offsets = dict(zip(colours, step * (np.arange(len(colours)) - (len(colours) - 1) / 2), strict=True))
    # Axes.boxplot would import pyplot and settle its backend.
    for (group, kind), values in panel.groupby([x, colour], observed=True)[y]:
        middle = groups.index(group) + offsets[kind]
        width = 0.8 * step
        low, first, median, third, high = np.percentile(values.to_numpy(float), [5, 25, 50, 75, 95])
        axes.vlines(middle, low, high, "black", linewidth=0.7, zorder=0.9)
        axes.bar(middle, third - first, width, first, color=colours[kind], edgecolor="black", linewidth=0.7)
        axes.plot([middle - width / 2, middle + width / 2], [median] * 2, "black", solid_capstyle="butt")
    axes.set_xticks(range(len(groups)), [plain(f"{x} = {group}") for group in groups])
    axes.set_xlim(-0.5, len(groups) - 0.5)
    axes.use_sticky_edges = False
    light_grid(axes, "y")
