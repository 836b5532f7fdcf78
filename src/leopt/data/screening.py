"""What a careless export leaves in a table of features: row numbers, and words among numbers."""

from collections.abc import Collection, Hashable

import pandas as pd

from leopt.core import InputError
from leopt.data.features import first_cell, holds_dates, holds_numbers
from leopt.formats.tables.cells import TEXT, column_kind, may_name_rows, names_rows


def row_labels(table: pd.DataFrame, without: Collection[Hashable] = ()) -> list[Hashable]:
    """The columns that only number the rows, such as pandas' `Unnamed: 0`. A fit would see a trend."""
    named = (name for name in table.columns if may_name_rows(name) and name not in without)
    return [name for name in named if names_rows(table[name]) and not holds_dates(table[name])]


def refuse_stray_words(table: pd.DataFrame, without: Collection[Hashable] = ()) -> None:
    """One word makes pandas read a whole column as text, and each of its numbers would become a category."""
    for name, dtype in table.dtypes.items():
        if not pd.api.types.is_string_dtype(dtype) or name in without:
            continue
        column = table[name].dropna()
        if holds_numbers(column) or holds_dates(column):
            continue
        texts = column.astype(str).astype(TEXT).str.strip()
        if column_kind(texts) != "number":
            continue
        is_word = pd.to_numeric(texts, errors="coerce").isna() & (texts != "")
        if is_word.any():
            cell = first_cell(column, is_word.to_numpy(bool))
            raise InputError(
                f"X has {cell.value!r} in {cell}, which must hold finite numbers.",
                hint="Correct it, or read the file with leopt.read_table. "
                "If the column holds codes, convert it with .astype('category').",
            )
