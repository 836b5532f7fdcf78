"""The plan of `leopt decide`, as a file's table and on the screen."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.core import Floats, InputError, Layout, LeoptError, Problem, counted, listing
from leopt.core.long_layout import QUANTITY, VARIABLE, read_long
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.formats.tables import UNNAMED, Table
from leopt.prescribe.explain.binding import reached_limits
from leopt.prescribe.layouts import integers_of

# Round figures that keep a plan to one screen.
_MOST_LINES = 40
_MOST_ENTRIES = 100
_FEW_LINES = 8


@dataclass(frozen=True, kw_only=True)
class Plan:
    decisions: pd.DataFrame
    """As `Prescriber.decide` gave them."""
    labels: pd.DataFrame
    """A row for each decision, with the columns that say which it is."""
    entries: Layout
    problem: Problem

    @property
    def is_long(self) -> bool:
        return self.decisions.attrs.get("layout") == "long"

    @property
    def is_large(self) -> bool:
        """Whether the screen gets a summary."""
        return len(self.decisions) > _MOST_LINES if self.is_long else self.decisions.shape[1] > _MOST_ENTRIES

    def table(self, outlook: pd.DataFrame) -> pd.DataFrame:
        """What `--out` writes."""
        table = pd.DataFrame(self.decisions).reset_index(drop=True)
        if self.is_long:
            is_whole = integers_of(self.entries, self.problem)
            if table[QUANTITY].dtype.kind == "f" and is_whole.any():  # an order system may refuse 12.0
                names = [block.name for block, span in self.entries.spans() if is_whole[span].all()]
                rows = table[VARIABLE].isin(names) & table[QUANTITY].notna()
                table[QUANTITY] = (
                    table[QUANTITY].astype(object).mask(rows, table[QUANTITY][rows].map(int).astype(object))
                )
            return _with_dates_as_text(table)
        whole = table.columns[: self.entries.size][integers_of(self.entries, self.problem)]
        table = table.round(dict.fromkeys(whole, 0)).astype(dict.fromkeys(whole, "Int64"))
        return pd.concat([self.labels, table, outlook.add_prefix("outlook_").reset_index(drop=True)], axis=1)

    def lines(self) -> pd.DataFrame:
        """A row for each decision and entry: what it is, its `variable` and its `quantity`."""
        if self.is_long:
            return _with_dates_as_text(pd.DataFrame(self.decisions).reset_index(drop=True))
        count, width = self.decisions.shape
        lines = self.labels.iloc[np.arange(count).repeat(width)].reset_index(drop=True)
        names = [name.partition("[")[0] for name in self.entries.names]
        names += list(self.decisions.columns[len(names) :])
        entries = np.tile(self.decisions.columns, count)
        values = self.decisions.to_numpy().ravel()
        return lines.assign(entry=entries, **{VARIABLE: names * count, QUANTITY: values})

    def changes(self, previous: Table) -> pd.DataFrame:
        """The `lines`, with an earlier plan's quantities as `before`. Dates meet in their order."""
        lines = self.lines()
        if self.is_long:
            keys = list(lines.columns[1:-1])
            theirs = previous.cells[[previous.require(name, "an earlier plan") for name in keys]]
            before = previous.numbers([previous.require(QUANTITY, "an earlier plan")], gaps=True).to_numpy()
        else:
            keys = ["entry"]
            names = [name for name in self.decisions.columns if name in previous.names]
            theirs = pd.DataFrame({"entry": names * len(previous)})
            before = previous.numbers(names, gaps=True).to_numpy()
        rows = _numbered(theirs).get_indexer(_numbered(lines[keys].astype("string").fillna("")))
        if (rows < 0).all():
            raise InputError(f"{previous.path} has no line in common with this plan.")
        return lines.assign(before=np.where(rows < 0, np.nan, before.ravel()[rows]))

    def shown(self, record: Mapping[str, Any]) -> Iterator[RenderableType]:
        figures = _figures(record)
        corner, names = self.names()
        if not (self.is_long or self.is_large):
            values = self.decisions.to_numpy()
            yield from terminal.decisions_table(corner, names, list(self.decisions.columns), values, figures)
            return
        yield from terminal.decisions_table(corner, names, [], np.empty((len(names), 0)), figures)
        yield ""
        yield from _summary(self.lines()) if self.is_large else [_grid(self.lines())]
        limits = {}
        with suppress(LeoptError):  # the plan has been written, and stands without this
            limits = dict(self._limits(names))
        if limits:
            yield terminal.text("\nLimits that are reached. leopt explain gives their prices.", "bold")
            yield terminal.facts(limits)

    def _limits(self, names: Sequence[str]) -> Iterator[tuple[str, str]]:
        """For each of the first decisions that reaches any."""
        attrs = self.decisions.attrs
        for row, (name, vector) in enumerate(zip(names[: terminal.MAX_ROWS], self.vectors, strict=False)):
            if len(vector) == self.problem.decisions.size and not np.isnan(vector).any():
                known = attrs["known"] | {own: attrs["known"][own][row] for own in attrs["known_per_row"]}
                if reached := reached_limits(self.problem.given(known), vector):
                    yield name, listing(reached)

    @property
    def vectors(self) -> Iterable[Floats]:
        """Each decision in the order of the model's entries. None of a long plan that has more than those."""
        if not self.is_long:
            return self.decisions.to_numpy()
        layout = self.problem.decisions
        if len(self.decisions) != len(self.labels) * layout.size or self.decisions[QUANTITY].hasnans:
            return []
        # A plan with periods lists its entries by date, but each decision's stay together.
        parts = (
            self.decisions.iloc[start : start + layout.size]
            for start in range(0, len(self.decisions), layout.size)
        )
        return (read_long(part, layout, self.problem.uncertain, "The plan") for part in parts)

    def names(self) -> tuple[str, list[str]]:
        """A heading, and each decision's name."""
        if not self.labels.columns.size:
            return "Decision", [str(row) for row in range(1, len(self.labels) + 1)]
        corner = min(self.labels.columns, key=lambda name: name == UNNAMED)  # a date says more than a number
        return corner, list(self.labels[corner])


def keyed_names(entries: Layout, history: History, names: Sequence[str]) -> list[str]:
    """Without labels, keys meet the entries in sorted order. The `names` then say which is which."""
    series = history.series
    if series is None or series.uncertain.is_labelled:
        return list(names)
    keys = history.features[history.key_names].iloc[: history.width]
    # A number alone would pass for a position.
    parts = [[f"{name}={key}" if str(key).isdigit() else str(key) for key in keys[name]] for name in keys]
    labels = list(map(",".join, zip(*parts, strict=True)))
    shape = series.uncertain.blocks[0].shape
    is_position = keys.to_numpy().tolist() == list(map(list, np.ndindex(shape)))
    renamed = list(names)
    for block, span in entries.spans():
        if block.shape == shape and not (block.labels or is_position):
            renamed[span] = [f"{block.name}[{label}]" for label in labels]
    return renamed


def _with_dates_as_text(table: pd.DataFrame) -> pd.DataFrame:
    dates = table.select_dtypes(["datetime", "datetimetz"])
    return table.assign(
        **{name: own.map({one: label_text(one) for one in own.unique()}) for name, own in dates.items()}
    )


def _numbered(keys: pd.DataFrame) -> pd.MultiIndex:
    """Lines with the same keys are told apart by their order."""
    keys = keys.astype(object)
    return pd.MultiIndex.from_frame(keys.assign(_order=keys.groupby(list(keys.columns)).cumcount()))


def _figures(record: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    mean = "Predicted" if "outlook" in record else "Expected"
    figures = {"Risk value" if record["risk"] else mean: _numbers(record["objective"])}
    if "reduced_objective" in record:
        figures["Reduced"] = _numbers(record["reduced_objective"])
    if "bound" in record:
        figures["Bound"] = _numbers(record["bound"])
    if set(record["status"]) != {"optimal"}:
        figures["Status"] = record["status"]
    return dict(figures)


def _numbers(values: Sequence[float | None], digits: int = 6) -> list[str]:
    return ["none" if value is None else terminal.number(value, digits) for value in values]


def _grid(lines: pd.DataFrame) -> RenderableType:
    cells = lines.astype(object).where(lines.notna(), "")
    rows = cells.map(lambda cell: terminal.number(cell, 6) if isinstance(cell, float) else cell)
    return terminal.grid(list(map(str, lines.columns)), rows.itertuples(index=False))


def _summary(lines: pd.DataFrame) -> Iterator[RenderableType]:
    quantities = lines[QUANTITY].astype(float)
    totals = [
        (name, f"{len(own):,}", f"{np.count_nonzero(own):,}", f"{own.sum():,.6g}", f"{own.max():,.6g}")
        for name, own in islice(quantities.groupby(lines[VARIABLE], sort=False), terminal.MAX_ROWS)
    ]
    yield terminal.grid(["Variable", "Lines", "Not zero", "Total", "Largest"], totals)
    is_used = quantities != 0
    if is_used.sum() > _MOST_LINES:
        largest = quantities.abs().nlargest(_FEW_LINES).index
        yield terminal.text(f"\nThe largest of {len(lines):,} lines. --out and --json give them all.", "bold")
        yield _grid(lines.loc[largest])
    elif is_used.any():
        yield terminal.text("\nThe lines that are not zero.", "bold")
        yield _grid(lines[is_used])


def shown_changes(changes: pd.DataFrame, path: str) -> Iterator[RenderableType]:
    """The lines that moved most against their size."""
    now = changes[QUANTITY].astype(float)
    before = changes["before"]
    moved = (now - before).abs()[~np.isclose(now, before)].dropna()
    # Counts vary by about their square root, so this ranks a jump from 2 to 30 above one from 500 to 540.
    surprise = moved / np.sqrt(now.abs() + before.abs())[moved.index]
    heading = f"\nAgainst {path}, {counted(len(moved), 'line')} changed"
    yield terminal.text(heading + (". Most worth a look:" if len(moved) else "."), "bold")
    if len(moved):
        yield _grid(changes.loc[surprise.nlargest(_FEW_LINES).index])


def shown_outlook(outlook: Mapping[str, Any], corner: str, names: list[str]) -> Iterator[RenderableType]:
    def spans(prefix: str) -> list[str]:
        ends = (_numbers(outlook[prefix + end], 5) for end in ("lower", "upper"))
        return [f"{low} to {high}" for low, high in zip(*ends, strict=True)]

    level = f"{100 * outlook['confidence']:g}%"
    columns = {
        corner: names,
        "Expected": _numbers(outlook["expected"], 5),
        f"{level} interval": spans(""),
        f"{level} of outcomes": spans("outcome_"),
    }
    if any(outlook["infeasible"]):
        columns["Infeasible"] = [f"{share:.2%}" for share in outlook["infeasible"]]
    yield terminal.grid(list(columns), islice(zip(*columns.values(), strict=True), terminal.MAX_ROWS))
    yield terminal.text(f"These allow for the forecast's error, from {outlook['resamples']:,} refits.", "dim")
