"""The mean-risk frontier."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leopt.assess.frontier import Frontier
from leopt.report.style import BLUE, ORANGE, check_result, light_grid, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LABELS = 12


def frontier_plot(frontier: Frontier) -> Figure:
    """The mean against the risk. Points are labelled with their weight or radius.

    Args:
        frontier: From `leopt.frontier`.

    Returns:
        The figure, with a second curve for any held-out rows.

    Raises:
        InputError: It is no `Frontier`.

    Examples:
        >>> from leopt.examples import bakery
        >>> Y = bakery.generated_history(30)[1]
        >>> frontier = leopt.frontier(bakery.problem, Y, leopt.CVaR(0.8))
        >>> from leopt.report import frontier_plot
        >>> frontier_plot(frontier).axes[0].get_ylabel()
        'Mean (higher is better)'
    """
    check_result(frontier, "measure", "frontier_plot", "leopt.frontier")
    figure = new_figure(6.4, 4.2)
    table = frontier.table
    axes = figure.subplots()
    knob = table.columns[0]
    axes.plot(table["risk"], table["mean"], "o-", color=BLUE, label=f"Optimized, by {knob}")
    for setting, mean, risk in table.iloc[:: 1 + (len(table) - 1) // _MAX_LABELS, :3].to_numpy():
        label = f"{setting:.2g}" if setting < 0.99 else f"{setting:.3g}"
        axes.annotate(label, (risk, mean), (5, 4), textcoords="offset points", fontsize="small")
    if "held_out_mean" in table:
        axes.plot(table["held_out_risk"], table["held_out_mean"], "s--", color=ORANGE, label="Held out")
    axes.set_xlabel(plain(frontier.measure[0].upper() + frontier.measure[1:]))
    axes.set_ylabel(f"Mean ({'higher' if frontier.maximize else 'lower'} is better)")
    axes.ticklabel_format(useOffset=False)
    axes.margins(0.08)
    light_grid(axes)
    axes.legend()
    return figure
