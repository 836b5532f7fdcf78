"""`--observed`, `--unobserved` and `--censored`: flags, in the history or in a table of their own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leopt.cli.flags import file_and_columns
from leopt.cli.inputs.join import joined
from leopt.cli.inputs.source import Source, open_beside
from leopt.core import Booleans, InputError, Integers, listing
from leopt.formats.tables import Table

OPTIONS = ("observed", "unobserved", "censored")


class Mask(NamedTuple):
    table: Table
    """Its rows are in the order of the history's."""
    column: str


def read_masks(source: Source, outcomes: Table, targets: Sequence[str]) -> dict[str, list[Mask]]:
    """For each option, no mask, one for all the targets, or one for each."""
    masks = {}
    for option in OPTIONS:
        texts = getattr(source.given, option)
        masks[option] = [one for text in texts for one in _masks(source, outcomes, targets, option, text)]
        if len(masks[option]) not in (0, 1, len(targets)):
            raise InputError(
                f"Give --{option} once, or once for each of the {len(targets)} targets, in the model's order."
            )
    return masks


def _masks(source: Source, outcomes: Table, targets: Sequence[str], option: str, text: str) -> list[Mask]:
    holder = source.table if source.table.find(text) else outcomes
    file = None if holder.find(text) else file_and_columns(text)
    if file is None:
        if "." in text and not holder.find(text):
            raise InputError(f"--{option} {text} is neither a file nor a column of {holder.path}.")
        return [Mask(holder, holder.require(text, f"--{option}"))]
    path, chosen = file
    table = open_beside(path, source.given, source.tables)
    names = [chosen] if chosen else targets
    if not (chosen or all(map(table.find, names))):
        names = [name for name in table.names if not source.table.find(name)]
        if len(names) != 1:
            raise InputError(
                f"{path} has no one column of flags for --{option}. It has: {listing(table.names, 20)}.",
                hint=f"Name it, as in --{option} {path}:COL.",
            )
    columns = [table.require(name, f"--{option}") for name in names]
    keys = [source.table.find(name) or name for name in (source.given.time, *source.given.keys) if name]
    rows = joined(source.table, table, keys, columns, may_have_more=True)
    return [Mask(rows, column) for column in columns]


def flags(masks: Sequence[Mask], positions: Integers, among: Booleans) -> Booleans:
    """Shape `(n, targets)`, for the rows at these positions. Cells outside `among` are not read."""
    found = np.zeros_like(among)
    for position, (table, column) in enumerate(masks):
        own = slice(None) if len(masks) == 1 else slice(position, position + 1)
        rows = np.flatnonzero(among[:, own].any(axis=1))
        found[rows, own] = table.take(positions[rows]).flags(column).to_numpy()[:, None]
    return found & among
