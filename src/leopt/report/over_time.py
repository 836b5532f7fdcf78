"""Decisions against outcomes, and the running saving, as small panels over time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.report.style import BLUE, COLOURS, ORANGE, WIDTH, light_grid, new_figure
from leopt.selection.scope import Scope

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More than these cannot be read on a phone, and swell the page.
MAX_PANELS = 12
MAX_ENTRIES = 8  # of a variable that follows the outcomes, with a panel each
MAX_APART = 3  # of any other variable
MAX_PERIODS = 56
MAX_POINTS = 400  # of a running total
# Of two sizes that share an axis. An order for a slow seller can be that many times its demand.
MAX_RATIO = 4
GREY = "#9aa5b1"
LOOKS: dict[str, dict[str, Any]] = {
    "outcome": {"color": GREY, "lw": 0.9},
    "current": {"color": ORANGE, "lw": 1.2, "ls": (0, (3, 1))},
    "baseline": {"color": COLOURS[3], "lw": 1.2, "ls": (0, (3, 1))},
    "history": {"color": COLOURS[4], "lw": 1.6},
    "own": {"color": BLUE, "lw": 1.6},
}


class Line(NamedTuple):
    look: str
    name: str
    values: pd.Series


class Panel(NamedTuple):
    title: str
    lines: list[Line]


class Course(NamedTuple):
    """What one policy decided, beside what happened and what its `rivals` decided. All have the same rows."""

    decisions: pd.DataFrame
    rivals: Mapping[str, pd.DataFrame]
    outcomes: pd.DataFrame
    states: pd.DataFrame
    scope: Scope

    def panels(self) -> list[Panel]:
        """A variable shares its panels with an outcome of like size. Any other has its own."""
        scope = self.scope
        variables = _groups(self.decisions, scope.decisions, self._default)
        outcomes = _groups(self.outcomes, scope.outcomes, "outcome")
        can_pair = not scope.controls
        found: list[Panel] = []
        for name, outcome in outcomes.items():
            if can_pair and (partner := _partner(outcome, variables)):
                found += _together(self._lines(partner, variables.pop(partner)), name, outcome, scope)
            else:
                found += _apart(name, [("outcome", name, outcome)])
        for name, columns in variables.items():
            found += _apart(name, self._lines(name, columns))
        for name, state in _groups(self.states, {}, None).items():
            found += _apart(name, [("own", f"{name}, as the period began", state)])
        return found

    @property
    def _default(self) -> str | None:
        """A file of an earlier release does not say which variable a label belongs to."""
        return "decision" if self.scope.rows is None else None

    def _lines(self, name: str, own: pd.DataFrame) -> list[Table]:
        lines = [("own", name, own)]
        for rival, decisions in self.rivals.items():
            theirs = _groups(decisions, self.scope.decisions, self._default).get(name)
            if theirs is not None and theirs.columns.equals(own.columns):
                lines.append((rival, f"{rival} {name}", theirs))
        return lines


Table = tuple[str, str, pd.DataFrame]
"""A look and a name as in `Line`, with a column for each entry."""


def _groups(table: pd.DataFrame, sizes: Mapping[str, int], default: str | None) -> dict[str, pd.DataFrame]:
    """The columns of each variable or parameter, under their labels. `sizes` may cover only the first."""
    headers = list(map(str, table.columns))
    names = [name for name, size in sizes.items() for _ in range(size)][: len(headers)]
    names += [header if "[" in header else default or header for header in headers[len(names) :]]
    names = [name.partition("[")[0] for name in names]
    labels = [
        header[len(name) + 1 : -1] if header.startswith(f"{name}[") else header
        for name, header in zip(names, headers, strict=True)
    ]
    labelled = table.set_axis(labels, axis=1)
    return {name: labelled.loc[:, np.equal(names, name)] for name in dict.fromkeys(names)}


def _partner(outcome: pd.DataFrame, variables: Mapping[str, pd.DataFrame]) -> str | None:
    """The variable that seems to be in the outcome's units. Of several, only its labels can tell."""
    size = outcome.abs().sum(axis=1).mean()
    distances = {}
    for name, own in variables.items():
        is_plausible = len(variables) == 1 or (own.shape[1] > 1 and _are_aligned(own, outcome))
        own_size = own.abs().sum(axis=1).mean()
        if is_plausible and size / MAX_RATIO < own_size < size * MAX_RATIO:
            distances[name] = abs(np.log(own_size / size))
    return min(distances, key=distances.__getitem__, default=None)


def _are_aligned(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether their entries are the same, in the same order. Those without labels go by position."""
    is_numbered = any(list(own.columns) == list(map(str, range(own.shape[1]))) for own in (one, other))
    return one.shape == other.shape and (
        is_numbered or one.shape[1] == 1 or one.columns.equals(other.columns)
    )


def _together(tables: list[Table], name: str, outcome: pd.DataFrame, scope: Scope) -> Iterator[Panel]:
    """The total, and each entry. Of many entries, the largest and a typical one."""
    own = tables[0][2]
    tables = [*tables, ("outcome", name, outcome)]
    count = outcome.shape[1]
    if count > 1 or own.shape[1] > 1:
        totals = [Line(look, key, table.sum(axis=1, min_count=1)) for look, key, table in tables]
        yield Panel(f"Total of all {max(count, own.shape[1]):,}", totals)
    if not _are_aligned(own, outcome):
        return
    shown = dict.fromkeys(range(count), "")
    if count > MAX_ENTRIES:
        order = np.argsort(-outcome.abs().mean().to_numpy(), kind="stable")
        shown = {order[0]: " (the largest)"}
        shown[order[count // 2]] = " (a typical one)"
    for entry, remark in shown.items():
        lines = [Line(look, key, table.iloc[:, entry]) for look, key, table in tables]
        yield Panel(f"{scope.entry(outcome.columns[entry])}{remark}", lines)


def _apart(name: str, tables: list[Table]) -> Iterator[Panel]:
    """Many entries are averaged, since a sum of prices or rates would mean nothing."""
    labels = tables[0][2].columns
    if len(labels) > MAX_APART:
        means = [Line(look, key, table.mean(axis=1)) for look, key, table in tables]
        yield Panel(f"{name}, the mean of {len(labels):,}", means)
        return
    for entry, label in enumerate(labels):
        lines = [Line(look, key, table.iloc[:, entry]) for look, key, table in tables]
        yield Panel(name if label == name else f"{name}: {label}", lines)


def in_order(values: pd.Series) -> pd.Series:
    """By time if they have one, and otherwise numbered. Values with one label count as their mean."""
    index: Any = values.index
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if index.dtype.kind not in "iufM":
        return values.set_axis(pd.RangeIndex(1, len(values) + 1))
    index = index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index
    return values.groupby(index).mean()


def latest(panel: Panel) -> Panel:
    return panel._replace(
        lines=[line._replace(values=in_order(line.values).iloc[-MAX_PERIODS:]) for line in panel.lines]
    )


def running_total(savings: pd.Series) -> pd.Series:
    """Of the savings of single decisions. One where either policy was infeasible adds nothing."""
    savings = savings.where(np.isfinite(savings), 0)
    total = (in_order(savings) * len(savings) / len(in_order(savings))).cumsum()
    return total.iloc[np.unique(np.linspace(0, len(total) - 1, MAX_POINTS).round().astype(int))]


def panel_plot(panel: Panel, height: float = 2.1) -> Figure:
    """Without a title or a legend, which the page sets as text."""
    from matplotlib import dates, ticker

    figure = new_figure(WIDTH, height)
    axes = figure.subplots()
    for line in sorted(panel.lines, key=lambda line: list(LOOKS).index(line.look)):
        marker = "." if len(line.values) <= 12 else ""
        axes.plot(line.values.index, line.values.to_numpy(), marker=marker, **LOOKS[line.look])
        if line.look == "outcome":
            axes.fill_between(line.values.index, line.values.to_numpy(), color=GREY, alpha=0.25, lw=0)
    if isinstance(panel.lines[0].values.index, pd.DatetimeIndex):
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]  # a day alone would not say its month
        formatter = dates.ConciseDateFormatter(locator, formats=formats, show_offset=False)
        formatter.zero_formats[2] = formats[2]
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter("{x:.10g}")
    axes.update_datalim([(axes.dataLim.x0, 0)], updatex=False)  # from zero, so that noise looks like none
    axes.autoscale_view()
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)
    light_grid(axes, "y")
    return figure
