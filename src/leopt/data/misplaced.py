"""What a history may hold that is no observation: a row of totals, or the probabilities of scenarios."""

from numbers import Real

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError
from leopt.core.distributions.scenarios import names_probabilities
from leopt.data.features import is_numeric
from leopt.data.times import are_dates

_ROUNDING = 0.011  # thirds that are written as 0.33 sum to 0.99


def refuse_margins(table: pd.DataFrame, values: Floats) -> None:
    """Refuse a first or last row that summarizes the others, and whose label alone is no date.

    Among numbered rows only a sum counts, since a base case may well be the mean of the others.
    """
    if len(values) < 3:
        return
    for row, others in (-1, slice(None, -1)), (0, slice(1, None)):
        total = values[others].sum(axis=0)
        is_sum = total.any() and np.allclose(values[row], total, rtol=1e-6, atol=0)
        is_mean = np.allclose(values[row], total / (len(values) - 1), rtol=1e-6, atol=0)
        if not (is_sum or (is_mean and np.ptp(values[others], axis=0).any())):
            continue
        for labels in table.index.get_level_values(0), *(pd.Index(own) for _, own in table.items()):
            label = labels[row]
            if not isinstance(label, str) or are_dates(pd.Index([label])):
                continue
            rest = pd.Index(labels[others].tolist())
            if are_dates(rest) or (is_sum and rest.is_unique and all(isinstance(one, Real) for one in rest)):
                raise InputError(
                    f"Y holds the {'sum' if is_sum else 'mean'} of the other rows, which is no outcome.",
                    place=f"Row {label!r}",
                    hint="Remove it. pivot_table adds such a row with margins=True.",
                )


def refuse_probabilities(table: pd.DataFrame) -> None:
    """Refuse a column that by its name and its sum gives the rows unequal probabilities."""
    for position, name in enumerate(table.columns):
        if not names_probabilities(name):
            continue
        column = table.iloc[:, position]
        if not is_numeric(column.dtype) or column.nunique() < 2 or column.min() < 0:
            continue
        if any(abs(column.sum() / whole - 1) <= _ROUNDING for whole in (1, 100)):
            raise InputError(
                "It seems to hold the rows' probabilities, but a history's rows are equally likely.",
                place=f"Column {name!r} of X",
                hint="For weighted scenarios, pass Scenarios(values, weights) to solve. If it is a feature, "
                "rename it.",
            )
