"""Chooses the columns of a regression one at a time, each at its price."""

from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, Integers

_COLLINEAR = 1e-7  # the share of a column's square that the chosen ones must leave
_EXACT = 1e-12  # the share of the target's square below which a fit counts as exact
_MOST_CARRIED = 0.9  # of an error to the next row, which leaves the mean some evidence; a round figure
_ROWS_PER_COLUMN = 3  # a round figure


class Columns(NamedTuple):
    """Candidates. A price is in units of twice the log likelihood: 2 is AIC's, and log n is BIC's."""

    values: Floats
    price: Floats
    """A column at the price 0 is always taken."""
    fee: Floats
    """What the first of the columns with the same `family` pays on top."""
    family: Integers

    @staticmethod
    def of(values: Floats, price: Floats | float, fee: float = 0.0) -> "Columns":
        """One family."""
        count = values.shape[1]
        return Columns(values, np.zeros(count) + price, np.full(count, fee), np.zeros(count, np.int64))

    @staticmethod
    def join(parts: "list[Columns]") -> "Columns":
        starts = np.cumsum([0, *(part.family.max(initial=0) + 1 for part in parts)])
        return Columns(
            np.hstack([part.values for part in parts]),
            np.concatenate([part.price for part in parts]),
            np.concatenate([part.fee for part in parts]),
            np.concatenate([part.family + start for part, start in zip(parts, starts, strict=False)]),
        )

    def cost(self, is_chosen: Booleans) -> float:
        first = np.unique(self.family[is_chosen], return_index=True)[1]
        return float(self.price[is_chosen].sum() + self.fee[is_chosen][first].sum())


def chosen(columns: Columns, target: Floats, rows: Booleans, weights: Floats | None = None) -> Booleans:
    """Add and drop columns while that lowers the prices plus twice the negative log likelihood.

    The first column is constant.
    Each move sweeps the matrix of products, which then shows what every other move would bring.
    """
    table = np.column_stack([columns.values[rows], target[rows] - target[rows].mean()])
    if weights is not None:
        table *= weights[rows, None]
    products = table.T @ table
    sizes = np.sqrt(np.maximum(products.diagonal(), 1e-300))
    products /= np.outer(sizes, sizes)
    is_in = np.zeros(len(columns.price), bool)
    is_free = columns.price == 0
    for column in np.flatnonzero(is_free).tolist():
        if products[column, column] > _COLLINEAR:
            _sweep(products, is_in, column)
    for _ in range(4 * len(is_in)):
        count = int(is_in.sum())
        pivots = products.diagonal()[:-1]
        has_room = (count + 1) * _ROWS_PER_COLUMN <= len(table)
        can_move = ~is_free & (is_in | (has_room & (pivots > _COLLINEAR)))
        left = max(products[-1, -1], _EXACT)
        after = np.maximum(left - products[-1, :-1] ** 2 / np.where(can_move, pivots, 1.0), _EXACT)
        others = np.bincount(columns.family, is_in)[columns.family] - is_in
        price = columns.price + columns.fee * (others == 0)
        # The degrees of freedom, in place of the rows, keep a short history from overfitting.
        gain = (len(table) - count - 1 + is_in) * np.log(left / after) + np.where(is_in, price, -price)
        gain[~can_move] = 0
        if gain.max() <= 1e-6:
            break
        _sweep(products, is_in, int(gain.argmax()))
    return is_in


def _sweep(products: Floats, is_in: Booleans, column: int) -> None:
    pivot = products[column, column]
    line = products[column].copy()
    products -= np.outer(line, line / pivot)
    products[column] = products[:, column] = line / abs(pivot)
    products[column, column] = -1 / pivot
    is_in[column] = not is_in[column]


def least_squares(values: Floats, target: Floats, weights: Floats | None = None) -> Floats:
    weights = np.ones(len(target)) if weights is None else weights
    return np.asarray(np.linalg.lstsq(values * weights[:, None], target * weights, rcond=None)[0], np.float64)


def persistent_regression(columns: Columns, target: Floats, rows: Booleans) -> Floats:
    """As `regression`, where each error may carry over to the next row, by Prais and Winsten's method."""
    errors = np.where(rows, target - columns.values @ regression(columns, target, rows), 0.0)
    carried = np.clip(errors[1:] @ errors[:-1] / max(errors @ errors, 1e-300), 0, _MOST_CARRIED)
    mean = target[rows].mean()
    table = np.column_stack([columns.values, np.where(rows, target - mean, 0.0)])
    follows = np.r_[False, rows[:-1]][:, None]
    table = np.where(follows, table - carried * np.roll(table, 1, axis=0), np.sqrt(1 - carried**2) * table)
    coefficients = regression(columns._replace(values=table[:, :-1]), table[:, -1], rows)
    coefficients[0] += mean
    return coefficients


def regression(columns: Columns, target: Floats, rows: Booleans) -> Floats:
    """A coefficient for each column, which is 0 unless it is chosen."""
    is_in = chosen(columns, target, rows)
    coefficients = np.zeros(len(is_in))
    coefficients[is_in] = least_squares(columns.values[rows][:, is_in], target[rows])
    return coefficients
