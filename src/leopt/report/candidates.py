"""The candidates of a study side by side. Each plot shows the best `MAX_CANDIDATES`."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.report.style import (
    BLUE,
    COLOURS,
    ORANGE,
    WIDTH,
    check_result,
    new_figure,
    plain,
    say_empty,
    shortened,
    tidy,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from leopt.selection.compare.study import Study

MAX_CANDIDATES = 12  # six colours in two kinds of line
_MAX_STEPS = 300  # of a curve. More cannot be seen, and swell the page.
_LONGEST = 24  # letters of a name beside a panel
_STATUS_COLOURS = {"best": BLUE, "tied": COLOURS[2], "ruled out": "0.45"}


def shortfall_plot(study: Study) -> Figure:
    """How far each candidate is behind the best on the same rows, with a confidence interval.

    Args:
        study: From `compare`. Its best 12 candidates are shown.

    Returns:
        A figure with a row for each candidate.

    Raises:
        InputError: It is no `Study`.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(30)
        >>> study = leopt.compare(bakery.problem, [leopt.PointForecast()], X, Y, cv=0.3)
        >>> from leopt.report import shortfall_plot
        >>> shortfall_plot(study).axes[0].get_xlabel()
        'Profit forgone'
    """
    figure, axes, table = _row_for_each(study)
    for position, row in enumerate(table.itertuples()):
        if np.isfinite(row.optimization_error):
            colour = _STATUS_COLOURS[row.status]
            axes.plot([row.optimization_lower, row.optimization_upper], [position] * 2, color=colour, lw=2)
            axes.plot(row.optimization_error, position, "o", color=colour, label=row.status.capitalize())
        else:
            _remark(axes, position, f"{100 * row.infeasible:.3g}% infeasible")
    axes.axvline(0, color="0.3", linewidth=0.8, zorder=1)
    axes.set_xlabel("Profit forgone" if study.maximize else "Extra cost")
    _legend(figure, axes)
    return figure


def prediction_plot(study: Study) -> Figure:
    """What each candidate predicted, against what its decisions brought on held-out rows.

    Args:
        study: From `compare`. Its best 12 candidates are shown.

    Returns:
        A figure with a row for each candidate.

    Raises:
        InputError: It is no `Study`.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(30)
        >>> study = leopt.compare(bakery.problem, [leopt.PointForecast()], X, Y, cv=0.3)
        >>> from leopt.report import prediction_plot
        >>> prediction_plot(study).axes[0].get_xlabel()
        'Mean profit'
    """
    figure, axes, table = _row_for_each(study)
    for position, row in enumerate(table.itertuples()):
        if np.isfinite(row.validated):
            axes.plot([row.lower, row.upper], [position] * 2, color=BLUE, lw=2)
            axes.plot(row.validated, position, "o", color=BLUE, label="Validated")
        elif np.isfinite(row.feasible_objective):
            axes.plot(row.feasible_objective, position, "x", color=BLUE, label="Feasible rows only")
        else:
            _remark(axes, position, "never feasible")
        if np.isfinite(row.predicted):
            axes.plot(row.predicted, position, "D", color=ORANGE, mfc="none", mew=1.6, label="Predicted")
    axes.set_xlabel(study.objective_name.capitalize())
    _legend(figure, axes)
    return figure


def distribution_plot(study: Study) -> Figure:
    """Each candidate's distribution function of validated objectives (Deng, Liu and Sen, figure 10).

    The axis covers the middle 99% of the best candidate's rows, and 90% of each other's. An infeasible row is
    infinitely bad, so the curve then stops short of 0% or 100%.

    Args:
        study: From `compare`. Its best 12 candidates are shown.

    Returns:
        A figure with a curve for each candidate.

    Raises:
        InputError: It is no `Study`.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(30)
        >>> study = leopt.compare(bakery.problem, [leopt.PointForecast()], X, Y, cv=0.3)
        >>> from leopt.report import distribution_plot
        >>> distribution_plot(study).axes[0].get_xlabel()
        'Profit of a held-out day'
    """
    table = _leaders(study)
    names = list(map(plain, labels(study, 32)[: len(table)]))
    across = 2 if max(map(len, names)) <= 16 else 1
    figure = new_figure(WIDTH, 3 + 0.2 * -(-len(table) // across))
    axes = figure.subplots()
    lines = list[Any]()
    ends = list[float]()
    looks = product(["-", "--"], [BLUE, ORANGE, COLOURS[4], COLOURS[3], COLOURS[5], "0.35"])
    for name, (dashes, colour) in zip(table.index, looks, strict=False):
        values = np.sort(study.trials[name].rows["validated"].to_numpy())
        ranks = np.flatnonzero(np.isfinite(values))
        ranks = ranks[np.linspace(0, len(ranks) - 1, min(len(ranks), _MAX_STEPS)).round().astype(int)]
        shares = np.r_[ranks[:1], ranks + 1] / len(values)
        look = {"lw": 1.2} if lines else {"lw": 2.4, "zorder": 3}
        lines += axes.step(values[np.r_[ranks[:1], ranks]], shares, dashes, where="post", c=colour, **look)
        tail = 0.05 if ends else 0.005  # a poor candidate's extremes would squeeze the curves together
        ends += [*np.quantile(values[ranks], [tail, 1 - tail], method="nearest")] if len(ranks) else []
    if not ends:
        say_empty(axes, "No decision was feasible")
    elif reach := 0.05 * np.ptp(ends):
        axes.set_xlim(min(ends) - reach, max(ends) + reach)
    axes.set(xlabel=f"{study.noun.capitalize()} of a held-out {study.scope.step}", ylim=(-0.02, 1.02))
    axes.set_ylabel(f"Share of {study.scope.step}s at or below")
    axes.yaxis.set_major_formatter("{x:.0%}")
    tidy(axes)
    figure.legend(lines, names, loc="outside lower center", ncols=across, frameon=False, fontsize=9)
    return figure


def _leaders(study: Study) -> pd.DataFrame:
    check_result(study, "trials", "This plot", "leopt.compare")
    return study.table.iloc[:MAX_CANDIDATES]


def labels(study: Study, most: int) -> list[str]:
    """The candidates' names. Where plots must cut one, all get their rank, by which a table finds them."""
    names = list(map(str, study.table.index))
    if max(map(len, names)) > _LONGEST:
        names = [f"{rank}. {name}" for rank, name in enumerate(names, 1)]
    return [shortened(name, most) for name in names]


def _row_for_each(study: Study) -> tuple[Figure, Any, pd.DataFrame]:
    table = _leaders(study)
    figure = new_figure(WIDTH, max(2, 1.1 + 0.26 * len(table)))
    axes = figure.subplots()
    tidy(axes, "x")
    axes.set_yticks(range(len(table)), list(map(plain, labels(study, _LONGEST)[: len(table)])), fontsize=9)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.margins(x=0.08)
    axes.locator_params(axis="x", nbins=3)
    return figure, axes, table


def _remark(axes: Any, position: int, text: str) -> None:
    place = axes.get_yaxis_transform()
    axes.text(0.98, position, text, ha="right", va="center", color="0.35", fontsize=9, transform=place)


def _legend(figure: Figure, axes: Any) -> None:
    keys = {label: key for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if keys:
        look = {"frameon": False, "fontsize": 9, "handletextpad": 0.2, "columnspacing": 1}
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=3, **look)
