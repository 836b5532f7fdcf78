"""A scikit-learn estimator's refusal of a table, put in the user's names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import InputError
from leopt.data.features import Cell, first_cell, is_numeric


@contextmanager
def explained(table: pd.DataFrame) -> Iterator[None]:
    """Only the regressor knows which cells it can take, so the table is searched after it has refused."""
    try:
        yield
    except InputError:  # from one of leopt's own steps, which has named the place
        raise
    except (ValueError, TypeError) as error:
        raise InputError(_cause(str(error), table)) from error


def _cause(complaint: str, table: pd.DataFrame) -> str:
    if "unknown categories" in complaint and (cell := _quoted(complaint, table, list(table.columns))):
        return (
            f"X has the category {cell.value!r} in {cell}, which the encoder was not fitted on. "
            "OneHotEncoder(handle_unknown='ignore') forecasts such a row from its other features."
        )
    if re.search("NaN|NAType|NoneType", complaint) and (cells := missing_cells(table)):
        return (
            f"X has a missing value (NaN) in {'; '.join(map(str, cells[:8]))}, which the regressor cannot "
            "take. Fill it in, or start the pipeline with SimpleImputer()."
        )
    if "infinity" in complaint and (cells := infinite_cells(table)):
        return (
            f"X has an infinite value in {'; '.join(map(str, cells[:8]))}, which the regressor cannot take."
        )
    others = [name for name, dtype in table.dtypes.items() if not is_numeric(dtype)]
    if others and re.search("convert|float|DType|dtype|numeric", complaint):
        dates = [name for name in others if table[name].dtype.kind in "mM"]
        column = table[(dates or others)[0]]
        cell = _quoted(complaint, table, others) or first_cell(column, column.notna())
        return (
            f"X has {cell.value!r} in {cell}, but the regressor takes only numbers. Drop the column, or "
            "give the forecaster leopt.default_pipeline(regressor), which encodes text and dates."
        )
    return f"The regressor failed on these {len(table):,} rows: {complaint}"


def missing_cells(table: pd.DataFrame) -> list[Cell]:
    return [first_cell(column, column.isna()) for _, column in table.items() if column.isna().any()]


def infinite_cells(table: pd.DataFrame) -> list[Cell]:
    masks = ((column, column.isin([np.inf, -np.inf])) for _, column in table.items())
    return [first_cell(column, mask) for column, mask in masks if mask.any()]


def _quoted(complaint: str, table: pd.DataFrame, names: list[Any]) -> Cell | None:
    """The cell whose value scikit-learn's message quotes, unless it could be in several numeric columns."""
    texts = re.findall(r"""['"](.*?)['"](?=[,\])]|$)""", complaint)
    numbers = [float(number) for number in re.findall(r"[\[(](-?[\d.]+)[,)\]]", complaint)]
    masks = ((table[name], table[name].isin(texts or numbers)) for name in names)
    cells = [first_cell(column, mask) for column, mask in masks if mask.any()]
    return cells[0] if cells and (texts or len(cells) == 1) else None
