"""One candidate's forecast errors on held-out rows, against what a regression assumes of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leopt.core import Floats, InputError, listing
from leopt.report.style import (
    BLUE,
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
    from matplotlib.figure import Figure

    from leopt.selection.compare.study import Study

PANELS = ("spread", "shape", "order", "lags")
# More would crowd a panel, and swell the page.
_MAX_POINTS = 500
_MAX_BINS = 10
_MAX_LAGS = 20


class _Errors(NamedTuple):
    """Both arrays have shape `(rows, targets)`."""

    residuals: Floats
    forecasts: Floats
    scale: str
    unit: str


def forecasting(study: Study) -> list[Any]:
    """The candidates that make forecasts, from best to worst."""
    return [name for name, trial in study.trials.items() if trial.residuals.iloc[0].notna().any()]


def residual_plot(
    study: Study, candidate: Any = None, target: Any = None, *, panels: str | Sequence[str] = PANELS
) -> Figure:
    """One candidate's forecast errors on the held-out rows.

    Args:
        study: From `compare`.
        candidate: Its name. By default it is the best that forecasts.
        target: One uncertain entry. By default all are pooled, each in its own standard deviations, which can
            hide a fault in one of many.
        panels: Some of the errors against the forecast (`"spread"`), against normal quantiles (`"shape"`) and
            in the rows' order (`"order"`), and their autocorrelation (`"lags"`).

    Returns:
        A figure with those panels. A scatter has up to 500 points.

    Raises:
        InputError: The candidate makes no forecasts, or a name is unknown.

    Examples:
        >>> from leopt.examples import bakery
        >>> X, Y = bakery.generated_history(30)
        >>> study = leopt.compare(bakery.problem, [leopt.PointForecast()], X, Y, cv=0.3)
        >>> from leopt.report import residual_plot
        >>> residual_plot(study, target="muffin", panels="spread").axes[0].get_ylabel()
        'Error in muffin'
    """
    panels = [panels] if isinstance(panels, str) else list(panels)
    if not panels or not set(panels) <= set(PANELS):
        raise InputError(f"panels must be some of {listing(map(repr, PANELS))}, not {panels!r}.")
    errors = _errors(study, candidate, target)
    across = 1 if len(panels) % 2 else 2
    figure = new_figure(WIDTH * across, 2.9 * len(panels) / across)
    drawers = dict(zip(PANELS, (_spread, _shape, _order, _lags), strict=True))
    for panel, axes in zip(panels, np.ravel(figure.subplots(len(panels) // across, across)), strict=True):
        tidy(axes)
        axes.set_ylabel(f"Error{errors.scale}")
        drawers[panel](axes, errors)
    return figure


def _errors(study: Study, candidate: Any, target: Any) -> _Errors:
    check_result(study, "trials", "This plot", "leopt.compare")
    names = forecasting(study)
    if not names:
        raise InputError("No candidate makes forecasts, so there are no residuals to plot.")
    if candidate is not None and candidate not in names:
        raise InputError(f"{candidate!r} is not a candidate that forecasts: {listing(map(repr, names))}.")
    trial = study.trials[names[0] if candidate is None else candidate]
    index = trial.residuals.index
    targets = trial.residuals.columns
    if target is not None and target not in targets:
        raise InputError(f"{target!r} is not among the targets: {listing(map(repr, targets))}.")
    # Shuffled folds lose the order. Sorting repeated rows, though, would make each its own neighbour.
    rows = index.argsort() if index.is_unique and index.dtype.kind in "iuM" else slice(None)
    targets = targets if target is None else [target]
    residuals, forecasts = (table[targets].to_numpy()[rows] for table in (trial.residuals, trial.forecasts))
    if len(targets) == 1:
        return _Errors(residuals, forecasts, f" in {plain(shortened(targets[0], 20))}", study.scope.step)
    forecasts = (forecasts - forecasts.mean(axis=0)) / _deviation(forecasts)
    return _Errors(residuals / _deviation(residuals), forecasts, ", standardized", study.scope.step)


def _deviation(values: Floats) -> Floats:
    """Of each column. It is infinite for one that varies only by rounding, which then scales to 0."""
    deviation = values.std(axis=0)
    return np.where(deviation > 1e-9 * np.abs(values).max(axis=0), deviation, np.inf)


def _scatter(axes: Any, across: Floats, residuals: Floats) -> None:
    """A sample of the points, and the mean and spread of all of them in bins of equal count."""
    across = np.broadcast_to(across, residuals.shape).ravel()
    residuals = residuals.ravel()
    some = np.random.default_rng(0).choice(len(across), min(len(across), _MAX_POINTS), replace=False)
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.plot(across[some], residuals[some], "o", color=BLUE, markersize=3, alpha=0.4, mew=0)
    count = min(_MAX_BINS, max(1, len(across) // 15))
    bins = np.searchsorted(np.quantile(across, np.arange(1, count) / count), across)
    members = [bins == number for number in np.flatnonzero(np.bincount(bins))]
    figures = [(across[own].mean(), residuals[own].mean(), residuals[own].std()) for own in members]
    axes.errorbar(*np.transpose(figures), fmt="o-", color=ORANGE, markersize=4, capsize=2, zorder=3)


def _spread(axes: Any, errors: _Errors) -> None:
    _scatter(axes, errors.forecasts, errors.residuals)
    axes.set_xlabel("Forecast, standardized" if errors.forecasts.shape[1] > 1 else "Forecast")


def _order(axes: Any, errors: _Errors) -> None:
    _scatter(axes, np.arange(1.0, len(errors.residuals) + 1)[:, None], errors.residuals)
    axes.set_xlabel(f"Held-out {errors.unit}s, in order")


def _shape(axes: Any, errors: _Errors) -> None:
    from scipy.special import ndtr, ndtri

    values = np.sort(errors.residuals, axis=None)
    ranks = np.arange(len(values))
    end = ndtri(0.5 / len(values))
    if len(values) > _MAX_POINTS:  # evenly along the axis, which keeps the tails
        ranks = np.unique((ndtr(np.linspace(end, -end, _MAX_POINTS // 2)) * len(values)).astype(int))
    axes.plot([end, -end], values.mean() + values.std() * np.array([end, -end]), color=ORANGE)
    axes.plot(ndtri((ranks + 0.5) / len(values)), values[ranks], "o", color=BLUE, markersize=3, mew=0)
    axes.set_xlabel("Normal quantile")


def _lags(axes: Any, errors: _Errors) -> None:
    from matplotlib.ticker import MaxNLocator

    rows = len(errors.residuals)
    centred = errors.residuals - errors.residuals.mean(axis=0)
    lags = np.arange(1, min(_MAX_LAGS, rows // 3) + 1)
    total = np.vdot(centred, centred)
    axes.set(xlabel=f"Lag, in held-out {errors.unit}s", ylabel="Correlation of errors")
    if not len(lags) or not total:
        say_empty(axes, "The errors are too few, or all alike")
        return
    axes.axhspan(-1.96 / rows**0.5, 1.96 / rows**0.5, color=ORANGE, alpha=0.2, linewidth=0)
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.bar(lags, [np.vdot(centred[lag:], centred[:-lag]) / total for lag in lags], 0.5, color=BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5]))
    reach = max(0.5, *np.abs(axes.get_ylim()))
    axes.set_ylim(-reach, reach)
