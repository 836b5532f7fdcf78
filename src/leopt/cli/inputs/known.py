"""The values of known parameters: those of `--known`, and those in a table's columns."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from leopt.cli.flags import assignments, literal
from leopt.core import Block, InputError, Layout, Problem, listing

if TYPE_CHECKING:  # a command that reads no table loads no pandas
    import pandas as pd

    from leopt.cli.inputs.columns import Columns
    from leopt.data.history import History
    from leopt.formats.tables import Table


def parse_known(items: Sequence[str]) -> dict[str, Any]:
    """`--known`, where it can name no columns."""
    known = {name: literal(value) for name, value in assignments("--known", items).items()}
    wrong = [name for name, value in known.items() if value is None]
    if wrong:
        raise InputError(f"--known {listing(wrong)} needs a number, or a list such as 1,2.5,3.")
    return known


def read_known(
    items: Sequence[str], problem: Problem, table: Table | None, columns: Columns
) -> tuple[dict[str, Any], list[str]]:
    """By parameter, a value for all rows or a DataFrame with one for each of the table's, and then notes.

    Columns that are named for a parameter set it, unless `--known` does or they have another role.
    """
    from leopt.cli.inputs.known_files import known_from_files

    known, items, notes = known_from_files(items, problem, columns.keys, columns.tables, table)
    for name, text in assignments("--known", items).items():
        value = literal(text)
        known[name] = _chosen_columns(table, name, text) if value is None else value
    if table is not None:
        in_use = set(map(table.find, columns.not_known))
        among = [name for name in table.names if name not in in_use]
        for block in problem.parameters.blocks:
            found = {} if block.name in known else columns_named_for(block, table, among)
            if found:
                known[block.name] = table.numbers(found).rename(columns=found)
                notes.append(source_note(block, table, found))
    return known, notes


def on_rows(value: Any, history: History) -> Any:
    """A known value as `compare` and `backtest` take it. Columns that are features too go by their names."""
    if not hasattr(value, "columns"):
        return value
    names = list(value.columns)
    if set(names) <= set(history.X.columns):
        return names[0] if len(names) == 1 else names
    return value.set_axis(history.X.index).squeeze(axis="columns")


def _chosen_columns(table: Table | None, name: str, text: str) -> pd.DataFrame:
    if table is None:
        raise InputError(
            f"--known {name}={text} is no number, list or file, and there is no --for table to look in."
        )
    parts = [text] if table.find(text) else text.split(",")
    return table.numbers([table.require(part.strip(), f"--known {name}") for part in parts])


def columns_named_for(block: Block, table: Table, among: Sequence[str]) -> dict[str, str]:
    """The columns of numbers that plainly hold a parameter, each with the model's name for what it holds.

    That is one column with the parameter's name, or one for each entry: `price[fish]`, `price_fish` or
    `Fish price`.
    """
    own = _words(block.name)
    by_words = {
        _words(name): name for name in among if set(own) <= set(_words(name)) and table.kind(name) == "number"
    }
    if own in by_words:
        return {block.name if block.name in among else by_words[own]: block.name}
    if not (by_words and block.shape):
        return {}
    entries = Layout([block]).names
    found = {}
    for entry in entries:
        label = _words(entry)[len(own) :]
        column = by_words.get(own + label) or by_words.get(label + own)
        if column:
            found[column] = entry
    if 0 < len(found) < len(entries):
        absent = sorted(set(entries).difference(found.values()))
        raise InputError(
            f"{listing(map(repr, found))} would set the known parameter {block.name}, but no column sets "
            f"{listing(absent)}.",
            place=table.path,
            hint=f"Add the rest, or give --known {block.name}=VALUE.",
        )
    return found


def source_note(block: Block, table: Table, columns: Collection[str]) -> str:
    return (
        f"The known parameter {block.name} is read from {listing(map(repr, columns))} in {table.path}. "
        f"For another value, give --known {block.name}=VALUE."
    )


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.casefold()))
