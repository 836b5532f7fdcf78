"""Tables for people. Users' text passes through `text`, so it is never markup or an escape code."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from leopt.cli.flags import worded
from leopt.core import Floats, listing, printable
from leopt.core.errors import spelled as number

# Round figures that keep a result to a few screens. --out and --json have the rest.
_FEW_ENTRIES = 20
_MAX_ENTRIES = 300
MAX_ROWS = 20
_GAP = 3  # the characters that Rich leaves between two columns


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def text(value: object, style: str = "") -> Text:
    return Text(printable(value), style)


def verbatim(value: object) -> Segments:
    """Lines that are never wrapped, such as a command to copy."""
    return Segments([Segment(f"{printable(value)}\n")])


def labelled(label: str, message: str, style: str) -> Text:
    return Text.assemble((f"{label}: ", style), text(message))


def notes(messages: Iterable[str]) -> list[RenderableType]:
    lines = [labelled("Note", message, "yellow") for message in dict.fromkeys(worded(messages))]
    return ["", *lines] if lines else []


def known_values(known: Mapping[str, Any]) -> str:
    return "; ".join(f"{name} = {listing(map(number, np.ravel(value)))}" for name, value in known.items())


def facts(pairs: Mapping[str, object]) -> Table:
    """Names and values, without the empty ones."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in pairs.items():
        if value != "":
            table.add_row(text(name), text(value))
    return table


def grid(header: Sequence[str], rows: Iterable[Sequence[object]], step: int = 0) -> Table:
    """Numbers under a header. The first column, or every `step`-th, holds names."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        is_name = position % (step or len(header)) == 0
        table.add_column(text(name), justify="left" if is_name else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    return table


def frame(table: Any, spell: Callable[[float], str]) -> Table:
    """A DataFrame with its index. `spell` writes each float that is not missing."""

    def cell(value: object) -> object:
        if not isinstance(value, float):
            return value
        return "-" if math.isnan(value) else spell(value)

    flat = table.reset_index()
    return grid(list(flat.columns), (list(map(cell, row)) for row in flat.itertuples(index=False)))


def summary(found: Any, roles: Mapping[str, str]) -> Iterator[RenderableType]:
    """The `Summary` of a study or a backtest, with the roles of the history's columns."""
    yield text(found.verdict, "bold")
    yield ""
    yield facts({**roles, **found.facts})
    for title, table in found.tables.items():
        yield ""
        yield grid([title, *table.columns], table.itertuples())
    yield from notes(found.notes)


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) + _GAP for column in zip(*lines, strict=True)]


def _entries_to_show(values: Floats) -> tuple[list[int], list[RenderableType]]:
    """Of many entries, those that are not always zero."""
    entries = values.shape[1]
    kept = np.flatnonzero(values.any(axis=0) | (entries <= _FEW_ENTRIES)).tolist()
    omitted = {"at 0": entries - len(kept), "more": len(kept) - _MAX_ENTRIES}
    parts = [f"{count:,} {what}" for what, count in omitted.items() if count > 0]
    footer = f"Entries not shown: {' and '.join(parts)}. --out and --json give them all."
    return kept[:_MAX_ENTRIES], [text(footer, "dim")] if parts else []


def decision_table(
    names: Sequence[str], values: Floats, header: tuple[str, ...] = ("Decision", "Value")
) -> Iterator[RenderableType]:
    """One decision. A long one runs down several columns, as in a newspaper."""
    kept, footer = _entries_to_show(values[None])
    pairs = [(names[entry], number(values[entry], 6)) for entry in kept]
    if pairs:
        fitting = (console().width + _GAP) // sum(_widths([header, *pairs]))
        across = max(1, min(fitting, math.ceil(len(pairs) / _FEW_ENTRIES)))
        down = math.ceil(len(pairs) / across)
        rows = [[cell for pair in pairs[row::down] for cell in pair] for row in range(down)]
        yield grid(header * (len(rows[0]) // 2), rows, step=2)
    yield from footer


def decisions_table(
    corner: str,
    labels: Sequence[str],
    names: Sequence[str],
    values: Floats,
    extra: Mapping[str, Sequence[str]],
) -> Iterator[RenderableType]:
    """A row per decision, or a column per decision where that would be too wide."""
    if len(labels) == 1 and len(names) > _FEW_ENTRIES:
        yield facts({corner: labels[0], **{name: column[0] for name, column in extra.items()}})
        yield ""
        yield from decision_table(names, values[0], ("Entry", "Value"))
        return
    shown = min(len(labels), MAX_ROWS)
    kept, footer = _entries_to_show(values[:shown])
    lines = [[corner, *(names[entry] for entry in kept), *extra]]
    for row in range(shown):
        cells = [number(value, 6) for value in values[row, kept]]
        lines.append([labels[row], *cells, *(column[row] for column in extra.values())])
    width = console().width + _GAP
    if sum(_widths(lines)) > width:
        lines = [list(column) for column in zip(*lines, strict=True)]
        shown = max(1, int((np.cumsum(_widths(lines)) <= width).sum()) - 1)
        lines = [line[: shown + 1] for line in lines]
    yield grid(lines[0], lines[1:])
    yield from footer
    if shown < len(labels):
        yield text(f"The first {shown} of {len(labels):,} decisions. --out and --json give them all.", "dim")
