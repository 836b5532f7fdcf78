"""Known parameters from a table with a row for each series, such as the stock on hand."""

from collections.abc import Collection, Hashable, Sequence
from itertools import product

import numpy as np
import pandas as pd

from leopt.cli.flags import file_and_columns, literal
from leopt.cli.inputs.items import positions, row_of_each
from leopt.cli.inputs.known import columns_named_for
from leopt.cli.options import TableFormat
from leopt.core import Block, Floats, InputError, Layout, Problem, counted, listing
from leopt.core.long_layout import shown_labels
from leopt.formats.tables import Table

Axes = tuple[tuple[Hashable, ...], ...]


def known_from_files(
    items: Sequence[str], problem: Problem, keys: Sequence[str], tables: TableFormat, rows: Table | None
) -> tuple[dict[str, Floats], list[str], list[str]]:
    """The values of each `FILE` or `NAME=FILE[:COLUMNS]`, the other items, and notes.

    A value that names a column of `rows` is no file.
    """
    known: dict[str, Floats] = {}
    others = []
    notes: list[str] = []
    whole: list[tuple[Table, Collection[str]]] = []
    read: dict[str, list[str | None]] = {}
    for item in items:
        name, _, text = ("", "", item) if file_and_columns(item) else map(str.strip, item.partition("="))
        file = None if literal(text) is not None or (rows and rows.find(text)) else file_and_columns(text)
        if file is None:
            if "=" not in item and "." in item:
                raise InputError(f"--known takes NAME=VALUE or a file, and there is no file {item}.")
            others.append(item)
            continue
        table = tables.open(file[0])
        own = [key for key in keys if table.find(key)] or _label_column(table, keys)
        if name:
            found = {name: _named(problem, name, table, own, file[1], notes)}
            used = [file[1], *map(str.strip, file[1].split(","))]
        else:
            found, used = known_by_series(problem, table, own)
            if not found:
                raise InputError(
                    f"{table.path} has no column that is named for a known parameter: "
                    f"{listing(problem.parameters.by_name) or 'the model has none'}. It has: "
                    f"{listing(table.names, 20)}.",
                    hint=f"Say which is which, as in --known NAME={table.path}:COL.",
                )
            whole.append((table, found))
        read.setdefault(table.path, []).extend(map(table.find, [*own, *used]))
        if twice := known.keys() & found.keys():
            raise InputError(f"--known gives {listing(twice)} twice.")
        known |= found
    given = {*known, *(item.partition("=")[0].strip() for item in others)}
    for table, names in whole:
        if spare := [one for one in table.names if one not in read[table.path]]:
            _refuse_part_of_state(problem, table, names, spare, given)
            notes.append(f"In {table.path}, {listing(map(repr, spare))} sets no known parameter.")
    return known, others, notes


def _refuse_part_of_state(
    problem: Problem, table: Table, found: Collection[str], spare: Sequence[str], given: Collection[str]
) -> None:
    """A stock file whose column has another name would have everything ordered a second time."""
    state = problem.state.by_name
    unset = [name for name in state if name not in given]
    numbers = [name for name in spare if table.kind(name) == "number" and not table.is_row_number(name)]
    if unset and numbers and any(name in state for name in found):
        raise InputError(
            f"{table.path} sets {listing(found)} but not {listing(unset)}, and has numbers that set nothing: "
            f"{listing(map(repr, numbers))}.",
            hint=f"Add '{unset[0]}={table.path}:COL' to --known, or {unset[0]}=0 if there is none.",
        )


def _label_column(table: Table, keys: Sequence[str]) -> list[str]:
    """A history with a column for each series has no keys, so the first column names them."""
    if len(keys) > 1:
        table.require(keys[0], "the keys")
    return [next(name for name in table.names if not table.is_row_number(name) or len(table.names) == 1)]


def known_by_series(
    problem: Problem, table: Table, keys: Sequence[str]
) -> tuple[dict[str, Floats], list[str]]:
    """The parameters that the table's columns are named for, and those columns."""
    among = [name for name in table.names if name not in map(table.find, keys)]
    known = {}
    used = []
    for block in problem.parameters.blocks:
        whole = table.find(block.name)
        columns = [whole] if whole in among else list(columns_named_for(Block(block.name), table, among))
        if not columns and len(block.shape) == 2:
            columns = _columns_by_label(problem, block, table, among)
        if columns:
            known[block.name] = _values(problem, block, table, keys, columns)
            used += columns
    return known, used


def _columns_by_label(problem: Problem, block: Block, table: Table, among: Sequence[str]) -> list[str]:
    """Such as `arriving_0` and `arriving_1`, by the labels of the axis that is not the series'."""
    axes = _axes(problem, block)
    for axis in axes:
        side = Block(block.name, (len(axis),), (axis,))
        if len(axis) <= len(among) and (columns := columns_named_for(side, table, among)):
            return list(columns)
    return []


def _named(
    problem: Problem, name: str, table: Table, keys: Sequence[str], chosen: str, notes: list[str]
) -> Floats:
    if name not in problem.parameters.by_name:
        raise InputError(
            f"--known names {name}, but the known parameters are: "
            f"{listing(problem.parameters.by_name) or 'none'}."
        )
    block = problem.parameters.by_name[name][0]
    if chosen:
        parts = [chosen] if table.find(chosen) else chosen.split(",")
        columns = [table.require(part.strip(), f"--known {name}") for part in parts]
        return _values(problem, block, table, keys, columns)
    found = known_by_series(problem, table, keys)[0]
    if name in found:
        return found[name]
    columns = [
        one for one in table.names if one not in map(table.find, keys) and not table.is_row_number(one)
    ]
    if len(columns) != 1:
        raise InputError(
            f"{table.path} has no column {name!r}. It has: {listing(table.names, 20)}.",
            hint=f"Name one, as in --known {name}={table.path}:COL.",
        )
    notes.append(f"The known parameter {name} is read from {columns[0]!r} in {table.path}.")
    return _values(problem, block, table, keys, columns)


def _axes(problem: Problem, block: Block) -> Axes:
    """The labels that a long plan would show, or else the positions."""
    pairs = zip(shown_labels(block, problem.uncertain), block.shape, strict=True)
    return tuple(labels or tuple(range(length)) for labels, length in pairs)


def _values(
    problem: Problem, block: Block, table: Table, keys: Sequence[str], columns: Sequence[str]
) -> Floats:
    """The rows run along the axes that the keys label, and the columns along any other."""
    if not block.shape:
        numbers = np.unique(table.numbers(columns))
        if len(numbers) > 1:
            raise InputError(f"{block.name} is one number, but {listing(columns)} in {table.path} varies.")
        return numbers.reshape(())
    axes = _axes(problem, block)
    whole = tuple(range(len(axes)))
    readings = [whole, *(whole[:axis] + whole[axis + 1 :] for axis in whole if len(axes) > 1)]
    labels = {along: _flat([axes[axis] for axis in along]) for along in readings}
    fitting = [
        along
        for along, own in labels.items()
        if own.nlevels == len(keys) and len(own) * len(columns) == block.size
    ]
    if not fitting:
        raise InputError(
            f"{block.name} has shape {block.shape}, which {counted(len(columns), 'column')} by "
            f"{listing(keys)} cannot fill. Its entries are {listing(Layout([block]).names, 3)}.",
            place=table.path,
            hint="Label it with the series in the model, and give a column for each place on another axis.",
        )
    along = max(fitting, key=lambda along: (positions(table, keys, labels[along]) >= 0).sum())
    numbers = table.take(row_of_each(table, keys, labels[along])).numbers(columns).to_numpy()
    order = [*along, *(axis for axis in whole if axis not in along)]
    return numbers.reshape([block.shape[axis] for axis in order]).transpose(np.argsort(order))


def _flat(axes: Sequence[Sequence[Hashable]]) -> pd.Index:
    """The entries of these axes, with a level for each key."""
    parts = [[label if isinstance(label, tuple) else (label,) for label in axis] for axis in axes]
    return pd.MultiIndex.from_tuples([sum(entry, ()) for entry in product(*parts)])
