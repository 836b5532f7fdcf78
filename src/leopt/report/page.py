"""A study as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import io
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from leopt.core import printable
from leopt.report import page_tables
from leopt.report.candidates import (
    MAX_CANDIDATES,
    distribution_plot,
    labels,
    prediction_plot,
    shortfall_plot,
)
from leopt.report.residuals import PANELS, forecasting, residual_plot
from leopt.report.style import shortened
from leopt.selection.compare import text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leopt.selection.compare.study import Study

MAX_LETTERS = 120
# The browser sets the text, so that any script shows. The salt makes the same study give the same bytes.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "leopt", "font.sans-serif": ["DejaVu Sans", "Arial"]}


class Image(NamedTuple):
    data: str
    width: int
    height: int


def study_page(study: Study, title: str) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    plots: dict[str, Callable[[Study], Figure]] = {
        "distribution": distribution_plot,
        "prediction": prediction_plot,
    }
    if any(map(math.isfinite, study.table["optimization_error"].iloc[1:])):
        plots["shortfall"] = shortfall_plot
    if forecasters := forecasting(study):
        plots |= {panel: partial(residual_plot, panels=panel) for panel in PANELS}
    environment = Environment(
        loader=PackageLoader("leopt.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shortened": shortened, "percent": text.percent}
    page = environment.get_template("study.html").render(
        title=title,
        study=study,
        verdict=list(text.verdict(study)),
        labels=dict(zip(map(str, study.table.index), labels(study, MAX_LETTERS), strict=True)),
        tables=text.tables(study),
        varies=text.decisions_vary(study),
        decisions=page_tables.decisions(study),
        tests=page_tables.tests(study),
        pairs=page_tables.pairs(study),
        facts=page_tables.facts(study),
        forecasters=forecasters,
        most_candidates=MAX_CANDIDATES,
        images={name: _image(plot, study) for name, plot in plots.items()},
    )
    return printable(page) + "\n"


def _image(plot: Callable[[Study], Figure], study: Study) -> Image:
    import matplotlib.style

    drawing = io.BytesIO()
    metadata: dict[str, Any] = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = plot(study)
        figure.savefig(drawing, format="svg", metadata=metadata)
    width, height = (round(100 * inches) for inches in figure.get_size_inches())
    return Image(base64.b64encode(drawing.getvalue()).decode(), width, height)
