"""A study or a backtest as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import io
import math
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from leopt.core import printable
from leopt.core.files import as_path
from leopt.formats.output import check_page, write_text
from leopt.report import over_time, page_tables
from leopt.report.candidates import MAX_CANDIDATES, distribution_plot, labels, prediction_plot, shortfall_plot
from leopt.report.over_time import Course, Line, Panel, panel_plot
from leopt.report.residuals import PANELS, forecasting, residual_plot
from leopt.report.style import shortened
from leopt.selection.rounding import percent
from leopt.selection.savings import CURRENT, HISTORY, rival_name
from leopt.selection.scope import dates_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leopt.selection.backtest.result import Backtest
    from leopt.selection.compare.study import Study

MAX_LETTERS = 120
# The browser sets the text, so that any script shows. The salt makes the same study give the same bytes.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "leopt", "font.sans-serif": ["DejaVu Sans", "Arial"]}


class Image(NamedTuple):
    data: str
    width: int
    height: int


def delivered(page: Callable[[], str], path: str | Path | None) -> str | None:
    """The page's text, or None once it is written to a `path`, which is checked first."""
    if path is None:
        return page()
    path = as_path(path, "to_html")
    check_page(path, [])
    write_text(path, page())
    return None


def saved_page(saved: Mapping[str, Any], path: str | Path | None, **options: Any) -> str | None:
    """`to_html` of a result that `load` gave."""
    from leopt.selection.restoring import restored

    return restored(saved).to_html(path, **options)


def study_page(study: Study, title: str) -> str:
    from leopt.selection.compare.text import decisions_vary

    plots: dict[str, Callable[[Study], Figure]] = {
        "distribution": distribution_plot,
        "prediction": prediction_plot,
    }
    if any(map(math.isfinite, study.table["optimization_error"].iloc[1:])):
        plots["shortfall"] = shortfall_plot
    if forecasters := forecasting(study):
        plots |= {panel: partial(residual_plot, panels=panel) for panel in PANELS}
    best = study.trials[study.best]
    values = {HISTORY: study.baselines["no_features"]}
    decisions = {}
    if study.current:
        values[CURRENT] = study.current.rows["validated"]
        decisions[CURRENT] = study.current.decisions
    return _page(
        "study.html",
        study,
        title,
        Course(best.decisions, decisions, study.outcomes, pd.DataFrame(), study.scope),
        best.rows["validated"],
        values,
        study=study,
        is_by_risk=study.risk is not None,
        level=percent(study.confidence),
        labels=dict(zip(map(str, study.table.index), labels(study, MAX_LETTERS), strict=True)),
        varies=decisions_vary(study),
        decisions=page_tables.decisions(study),
        tests=page_tables.tests(study),
        pairs=page_tables.pairs(study),
        method=page_tables.facts(study),
        forecasters=forecasters,
        most_candidates=MAX_CANDIDATES,
        images={name: _image(partial(plot, study)) for name, plot in plots.items()},
    )


def backtest_page(result: Backtest, title: str) -> str:
    rivals = result.rivals
    decisions = {name: one.decisions for name, one in rivals.items() if name != HISTORY}
    outcomes = result.decisions[[]] if result.outcomes is None else result.outcomes
    return _page(
        "backtest.html",
        result,
        title,
        Course(result.decisions, decisions, outcomes, result.states, result.scope),
        result.values,
        {name: one.values for name, one in rivals.items()},
        is_by_risk=result.evaluation.risk is not None,
        level=percent(result.evaluation.confidence),
        names={name: rival_name(name, result.scope).capitalize() for name in rivals},
    )


def _page(
    template: str,
    result: Study | Backtest,
    title: str,
    course: Course,
    values: pd.Series,
    rivals: Mapping[str, pd.Series],
    **context: Any,
) -> str:
    """`values` holds the objective of each decision of the `course`, and `rivals` that of the others'."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("leopt.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = shortened
    scope = result.scope
    sign = -1 if result.maximize else 1
    totals = [
        Line(
            name,
            f"against {rival_name(name, scope)}",
            over_time.running_total(sign * (rivals[name] - values)),
        )
        for name in result.savings.index[result.savings["saving"].fillna(0) != 0]
    ]
    every = course.panels()
    panels = [over_time.latest(panel) for panel in every[: over_time.MAX_PANELS]]
    shown = panels[0].lines[0].values.index if panels else pd.Index([])
    saving = Panel("", totals)
    page = environment.get_template(template).render(
        title=title,
        result=result,
        scope=scope,
        noun="profit" if result.maximize else "cost",
        summary=result.summary(),
        data=scope.facts(values.dropna().index, course.outcomes.columns),
        saving=totals and (saving, _image(partial(panel_plot, saving, 2.6))),
        panels=[(panel, _image(partial(panel_plot, panel))) for panel in panels],
        panel_count=len(every),
        shown=len(shown),
        shown_dates=dates_of(shown) if isinstance(shown, pd.DatetimeIndex) else "",
        is_cut=len(shown) < values.index.nunique(),
        looks=over_time.LOOKS,
        **context,
    )
    return printable(page) + "\n"


def _image(plot: Callable[[], Figure]) -> Image:
    import matplotlib.style

    drawing = io.StringIO()
    metadata: dict[str, Any] = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = plot()
        figure.savefig(drawing, format="svg", metadata=metadata)
    width, height = (round(100 * inches) for inches in figure.get_size_inches())
    # A hundredth of a point cannot be seen, and further digits of the shapes are a quarter of the page.
    svg = re.sub(
        r"<(?:path|use) [^>]*>", lambda tag: re.sub(r"(?<=\.\d\d)\d+", "", tag[0]), drawing.getvalue()
    )
    return Image(base64.b64encode(svg.encode()).decode(), width, height)
