"""Features that are decisions: which they are, and how the forecast responds to them."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import qr

from leopt.core import Booleans, Floats, InputError, Integers, Layout, ModelError, Problem, Scenarios, listing
from leopt.data.columns import numbers_of
from leopt.data.features import Features
from leopt.prescribe.controls.collinearity import collinear_features
from leopt.prescribe.controls.hull import Span

Forecast = Callable[[pd.DataFrame], Iterator[Scenarios]]

AFFINE = 1e-6  # the departure from a + B u that is put down to rounding, relative to the response
ROUNDING = 1e-11  # relative to the forecast's size
# Points at which the response is tested: many once, on a few rows, and then a cheap check for each decision.
TRIALS_AT_FIT = 64
TRIALS_PER_ROW = 2
ROWS_AT_FIT = 8


class Response(NamedTuple):
    """One row's forecast as `a + B u`."""

    scenarios: Scenarios
    """Each has all `k` of `a`, and then the row of `B` of each entry that responds."""
    responds: Booleans


class Controls:
    """The columns of the training table that first-stage variables set.

    The response is read off the forecaster's own scenarios at a few values of the controls, so it needs
    no knowledge of the regressor, and slopes may differ by scenario and with the other features.
    """

    def __init__(self, controls: Mapping[Hashable, str], problem: Problem, table: pd.DataFrame) -> None:
        self.columns = list(controls)
        self.variables = _variables(controls, problem.decisions, table)
        self._all_columns = table.columns
        self._targets = problem.uncertain.names
        self.history = self.values(table)
        self.span = Span(self.history)
        self._anchors = _anchors(self.history, self.span)
        steps = self.span.along @ (self._anchors[1:] - self._anchors[0]).T
        self._to_slopes = np.linalg.solve(steps, self.span.along)
        self._trials = _trials(self.history, whole=bool(problem.first.integer[self.variables].all()))

    def values(self, table: pd.DataFrame) -> Floats:
        """The control columns, of shape `(n, m)`."""
        return numbers_of(table[self.columns], "The controls in X")

    def set(self, table: pd.DataFrame, values: Floats) -> pd.DataFrame:
        """The features in training order, with the controls at these `(n, m)` values."""
        table = table.copy()
        for column, value in zip(self.columns, values.T, strict=True):
            table[column] = value
        return table.reindex(columns=self._all_columns)

    def check(self, forecast: Forecast, table: pd.DataFrame) -> Booleans:
        """Test that the forecast is affine on some training rows, and say which entries respond there."""
        rows = table.iloc[np.unique(np.linspace(0, len(table) - 1, ROWS_AT_FIT).astype(int))]
        return np.any([found.responds for found in self.responses(forecast, rows, TRIALS_AT_FIT)], axis=0)

    def responses(
        self, forecast: Forecast, table: pd.DataFrame, trials: int = TRIALS_PER_ROW
    ) -> Iterator[Response]:
        """Each row's response, from one batch of forecasts."""
        points = np.vstack([self._anchors, self._trials[:trials]])
        repeated = table.iloc[np.repeat(np.arange(len(table)), len(points))]
        found = forecast(self.set(repeated, np.tile(points, (len(table), 1))))
        return (self._response(points, list(islice(found, len(points)))) for _ in range(len(table)))

    def _response(self, points: Floats, found: list[Scenarios]) -> Response:
        first = found[0]
        if not all(np.array_equal(other.weights, first.weights) for other in found[1:]):
            raise self.not_affine("the weights of its scenarios change with them")
        values = np.stack([scenarios.values for scenarios in found], axis=-1)  # (scenarios, k, points)
        moves = values - values[..., :1]
        noise = ROUNDING * np.abs(values).max(axis=(0, 2))
        size = np.abs(moves).max(axis=(0, 2))
        steps = moves[..., 1 : len(self._anchors)]
        # A slope that every scenario shares is made exactly so, which lets the solver treat it as certain.
        shared = (np.ptp(steps, axis=0) <= noise[:, None]).all(axis=1)
        responds = size > noise
        slopes = np.where(shared[:, None], steps[0], steps) @ self._to_slopes * responds[:, None]
        miss = np.abs(moves - slopes @ (points - points[0]).T).max(axis=0)
        # In a flat span, the history itself strays a little from the plane of the anchors.
        if (bent := miss > (AFFINE * (100 if self.span.is_flat else 1) * size + noise)[:, None]).any():
            entry, point = np.unravel_index(np.argmax(miss * bent), miss.shape)
            at = listing(
                f"{name} = {value:.6g}" for name, value in zip(self.columns, points[point], strict=True)
            )
            raise self.not_affine(
                f"at {at}, {self._targets[entry]} is {miss[entry, point]:.3g} off a straight line"
            )
        table = np.hstack([values[..., 0] - slopes @ points[0], slopes[:, responds].reshape(len(first), -1)])
        return Response(Scenarios(table, first.weights, exact=first.exact), responds)

    def not_affine(self, evidence: str) -> ModelError:
        return ModelError(
            f"The forecast is not affine in the controls {listing(map(repr, self.columns))}: {evidence}. "
            "Only a + B u keeps the problem convex. Use a linear regressor, and pass the controls through "
            "its pipeline unchanged or scaled. The other features may be transformed in any way, and only "
            "they may enter scale=. For diminishing returns, make the control an extra first-stage variable, "
            "such as root <= cp.sqrt(spend): see 'A concave response' in docs/controls.md."
        )

    def refuse_collinear(self, table: pd.DataFrame, features: Features) -> None:
        """Where other features fix a control, history cannot tell its effect from theirs."""
        others = table.drop(columns=self.columns)
        if names := collinear_features(self.span.coordinates(self.history), others, features.categories):
            raise InputError(
                f"The feature {listing(map(repr, names))} is collinear with the controls "
                f"{listing(map(repr, self.columns))}, so the history cannot tell their effects apart, and a "
                "decision could not move one without the other. Drop it from X."
            )


def _variables(controls: Mapping[Hashable, str], decisions: Layout, table: pd.DataFrame) -> Integers:
    positions: list[int] = []
    for column, name in controls.items():
        if column not in table.columns:
            present = listing(map(repr, table.columns)) or "none"
            raise InputError(f"controls names the column {column!r}, but X has {present}.")
        position = decisions.find(name)
        if position is None:
            raise InputError(
                f"controls[{column!r}] must name one first-stage variable or entry, not {name!r}. "
                f"They are: {listing(decisions.names)}."
            )
        if position in positions:
            raise InputError(f"controls gives {decisions.names[position]} more than one column.")
        positions.append(position)
    return np.array(positions, np.int64)


def _anchors(history: Floats, span: Span) -> Floats:
    """Rows of history that are far apart and span all of it, `rank + 1` in number."""
    corners = np.vstack([span.coordinates(history).T, np.ones(len(history))])
    return history[qr(corners, mode="r", pivoting=True)[1][: span.rank + 1]]


def _trials(history: Floats, whole: bool) -> Floats:
    """Values at which to test the response: from history, and between its rows unless they must be whole."""
    distinct = np.unique(history, axis=0)
    rng = np.random.default_rng(0)
    ends = distinct[rng.integers(len(distinct), size=(2, TRIALS_AT_FIT))]
    share = np.zeros((TRIALS_AT_FIT, 1)) if whole else rng.random((TRIALS_AT_FIT, 1))
    return ends[0] + share * (ends[1] - ends[0])
