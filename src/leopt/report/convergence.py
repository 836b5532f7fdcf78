"""How a solve or a certificate closed in on the optimum."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.assess.certify.certificate import Certificate
from leopt.core import InputError, Solution
from leopt.report.style import BLUE, ORANGE, light_grid, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def convergence_plot(result: Certificate | Solution) -> Figure:
    """How a certificate's rounds, or a solve's iterates, closed in on the optimum.

    Args:
        result: From `certify`, or from `solve` by `"lshaped"` or `"sd"`.

    Returns:
        A figure of the objective and its bound. That of a certificate also has the gap.

    Raises:
        InputError: The result has no rounds or iterates.

    Examples:
        >>> from leopt.examples import bakery
        >>> Y = bakery.generated_history(30)[1]
        >>> solution = leopt.solve(bakery.problem, Y, "lshaped")
        >>> from leopt.report import convergence_plot
        >>> convergence_plot(solution).axes[0].get_xlabel()
        'Iteration'
    """
    if isinstance(result, Certificate) and result.rounds:
        figure = new_figure(9, 3.6)
        _rounds(result, *figure.subplots(1, 2, sharex=True))
    elif isinstance(result, Solution) and result.iterates:
        figure = new_figure(6, 3.6)
        _iterates(result, figure.subplots())
    else:
        raise InputError(
            "A convergence plot needs a certificate with a round, or a solution by 'lshaped' or 'sd'."
        )
    for axes in figure.axes:
        light_grid(axes)
        axes.legend()
    return figure


def _finite(values: Any) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _rounds(certificate: Certificate, left: Any, right: Any) -> None:
    _, samples, _, _, objective, lower, upper, gap, absolute = _finite(np.array(certificate.rounds, float)).T
    level = "exact" if certificate.exact else f"{100 * certificate.confidence:g}%"
    left.vlines(samples, lower, upper, BLUE, linewidth=5, alpha=0.4, label=f"Optimum ({level})")
    left.plot(samples, objective, "o-", color=ORANGE, label="Decision's estimated value")
    left.set(xscale="log", xlabel="Scenarios drawn", ylabel="Objective")
    left.set_xlim(samples[0] / 2, samples[-1] * 2)
    left.ticklabel_format(axis="y", useOffset=False)
    if certificate.absolute_tolerance and not gap[-1] <= certificate.tolerance:
        bound = absolute
        tolerance = certificate.absolute_tolerance
        name = "Gap"
    else:
        bound = 100 * gap
        tolerance = 100 * certificate.tolerance
        name = "Gap, %"
    right.plot(samples, bound, "o-", color=BLUE, label=f"Bound ({level})", clip_on=False)
    right.axhline(tolerance, color="0.4", linestyle="--", label="Tolerance")
    right.set(xlabel="Scenarios drawn", ylabel=name)
    right.set_ylim(0, 1.1 * np.nanmax([*bound, tolerance]))


def _iterates(solution: Solution, axes: Any) -> None:
    table = [(step.iteration, step.scenarios, step.objective, step.bound) for step in solution.iterates]
    iteration, scenarios, objective, bound = _finite(np.array(table, float)).T
    is_sampled = scenarios[0] < scenarios[-1]
    across, name = (scenarios, "Scenarios drawn") if is_sampled else (iteration, "Iteration")
    label = "Estimate for the incumbent" if is_sampled else "Best decision"
    axes.step(across, objective, ".-", where="post", color=ORANGE, label=label)
    if not np.isnan(bound).all():
        axes.step(across, bound, ".-", where="post", color=BLUE, label="Proven bound")
    axes.set(xlabel=name, ylabel="Objective")
    axes.ticklabel_format(axis="y", useOffset=False)
