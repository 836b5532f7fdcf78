"""Predicted and simulated values over a solver's iterates, as in figure 7 of Deng, Liu and Sen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from leopt.report.style import BLUE, ORANGE, check_result, light_grid, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leopt.assess.verify.verification import Verification


def iterate_plot(verification: Verification) -> Figure:
    """A solver's predicted values against simulated ones, over its iterates.

    Args:
        verification: From `verify` with `iterates`.

    Returns:
        Three panels: predicted by iteration, simulated by iteration, and one against the other.

    Raises:
        InputError: It is no `Verification`.

    Examples:
        >>> from leopt.examples import bakery
        >>> Y = bakery.generated_history(30)[1]
        >>> solution = leopt.solve(bakery.problem, Y, "lshaped")
        >>> verification = leopt.verify(bakery.problem, solution, Y, iterates=True)
        >>> from leopt.report import iterate_plot
        >>> len(iterate_plot(verification).axes)
        3
    """
    from matplotlib.ticker import MaxNLocator

    check_result(verification, "simulation", "iterate_plot", "leopt.verify")
    table = np.array(verification.iterates, float).reshape(-1, 6)
    feasible = table[np.isfinite(table[:, 2])]
    iteration, predicted, simulated, low, high, _ = feasible.T
    reach = np.array([simulated - low, high - simulated])

    figure = new_figure(11, 3.6)
    left, middle, right = figure.subplots(1, 3)
    middle.sharex(left)
    left.plot(table[:, 0], table[:, 1], "o-", color=BLUE, markersize=4)
    left.set(title="Predicted by the solver", xlabel="Iteration", ylabel="Objective")
    left.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    middle.errorbar(iteration, simulated, reach, fmt="o-", color=ORANGE, markersize=4, capsize=2)
    omitted = f" ({len(table) - len(feasible)} infeasible)" if len(table) > len(feasible) else ""
    level = f"{100 * verification.simulation.confidence:g}% intervals"
    middle.set(title="Simulated" if verification.simulation.exact else f"Simulated, with {level}")
    middle.set(
        xlabel=f"Iteration{omitted}", ylabel="Objective" if verification.same_units else "Its own units"
    )

    if verification.same_units:
        middle.sharey(left)
        right.set(xlabel="Predicted", ylabel="Simulated")
    elif len(feasible):
        predicted, simulated = ((one - one.min()) / (np.ptp(one) or 1) for one in (predicted, simulated))
        right.set(xlabel="Predicted, scaled to 0–1", ylabel="Simulated, scaled to 0–1")
    if len(feasible):
        ends = [min(predicted.min(), simulated.min()), max(predicted.max(), simulated.max())]
        is_reversed = not verification.same_units and verification.correlation < 0
        right.plot(ends, ends[::-1] if is_reversed else ends, "--", color="0.5", linewidth=1)
    right.plot(predicted, simulated, "o", color=BLUE, markersize=4)
    right.set(title=f"Correlation {verification.correlation:.3f}".replace("nan", "not defined"))
    for axes in (left, middle, right):
        light_grid(axes)
    return figure
