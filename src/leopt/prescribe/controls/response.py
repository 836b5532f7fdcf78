"""How a forecast responds to the controls, where it does so along straight lines."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import qr

from leopt.core import Booleans, Floats, ModelError, Problem, Scenarios, listing
from leopt.prescribe.controls.columns import Controls
from leopt.prescribe.controls.hull import Span

Forecast = Callable[[pd.DataFrame], Iterator[Scenarios]]

AFFINE = 1e-6  # the departure from a + B u that is put down to rounding, relative to the response
ROUNDING = 1e-11  # relative to the forecast's size
# Points at which the response is tested: many once, on a few rows, and then a cheap check for each decision.
TRIALS_AT_FIT = 64
TRIALS_PER_ROW = 2
ROWS_AT_FIT = 8
UNMOVED = "The forecast does not respond to the controls."


class Response(NamedTuple):
    """One row's forecast as `a + B u`."""

    scenarios: Scenarios
    """Each has all `k` of `a`, and then the row of `B` of each entry that responds."""
    responds: Booleans

    @property
    def intercepts(self) -> Floats:
        """Of the `r` entries that respond: `(scenarios, r)`."""
        return self.scenarios.values[:, : len(self.responds)][:, self.responds]

    @property
    def slopes(self) -> Floats:
        """Shape `(scenarios, r, m)`."""
        return self.scenarios.values[:, len(self.responds) :].reshape(*self.intercepts.shape, -1)

    def with_lines(self, intercepts: Floats, slopes: Floats) -> Floats:
        """The values of `scenarios`, with these in place of its own."""
        values = self.scenarios.values[:, : len(self.responds)].copy()
        values[:, self.responds] = intercepts
        return np.hstack([values, slopes.reshape(len(values), -1)])


class Probe:
    """Reads the response off the forecaster's own scenarios at a few values among `points`.

    So it needs no knowledge of the regressor, and slopes may differ by scenario and with the other features.
    """

    def __init__(self, controls: Controls, problem: Problem, points: Floats) -> None:
        self._controls = controls
        self._targets = problem.uncertain.names
        self._span = Span(points)
        self._ranges = np.ptp(points, axis=0)
        self._anchors = _anchors(points, self._span)
        steps = self._span.along @ (self._anchors[1:] - self._anchors[0]).T
        self._to_slopes = np.linalg.solve(steps, self._span.along)
        self._trials = _trials(points, whole=bool(problem.first.integer[controls.variables].all()))

    def check(self, forecast: Forecast, table: pd.DataFrame) -> Booleans | None:
        """Which entries respond on some training rows. None if the forecast is not affine there."""
        last = len(self._controls.history) - 1
        rows = self._controls.rows(table, np.unique(np.linspace(0, last, ROWS_AT_FIT).astype(int)))
        responds = np.zeros(len(self._targets), bool)
        for found in self.responses(forecast, rows, TRIALS_AT_FIT):
            if isinstance(found, ModelError):
                return None
            responds |= found.responds
        return responds

    def responses(
        self, forecast: Forecast, table: pd.DataFrame, trials: int = TRIALS_PER_ROW
    ) -> Iterator[Response | ModelError]:
        """Each decision's response, or the evidence that it is not affine, from one batch of forecasts."""
        points = np.vstack([self._anchors, self._trials[:trials]])
        found = forecast(self._controls.at(table, points))
        count = len(table) // self._controls.width
        return (self._response(points, list(islice(found, len(points)))) for _ in range(count))

    def _response(self, points: Floats, found: list[Scenarios]) -> Response | ModelError:
        first = found[0]
        if not all(np.array_equal(other.weights, first.weights) for other in found[1:]):
            return self._not_affine("the weights of its scenarios change with them")
        values = np.stack([scenarios.values for scenarios in found], axis=-1)  # (scenarios, k, points)
        moves = values - values[..., :1]
        noise = ROUNDING * np.abs(values).max(axis=(0, 2))
        size = np.abs(moves).max(axis=(0, 2))
        steps = moves[..., 1 : len(self._anchors)]
        # A slope that every scenario shares is made exactly so, which lets the solver treat it as certain.
        shared = (np.ptp(steps, axis=0) <= noise[:, None]).all(axis=1)
        responds = size > noise
        slopes = np.where(shared[:, None], steps[0], steps) @ self._to_slopes * responds[:, None]
        # Rounding leaves specks where an entry ignores a control, which would upset the solver's scaling.
        slopes[np.abs(slopes) * self._ranges <= noise[:, None]] = 0
        miss = np.abs(moves - slopes @ (points - points[0]).T).max(axis=0)
        # In a flat span, the history itself strays a little from the plane of the anchors.
        if (bent := miss > (AFFINE * (100 if self._span.is_flat else 1) * size + noise)[:, None]).any():
            entry, point = np.unravel_index(np.argmax(miss * bent), miss.shape)
            at = listing(
                f"{name} = {value:.6g}"
                for name, value in zip(self._controls.names, points[point], strict=True)
            )
            return self._not_affine(
                f"at {at}, {self._targets[entry]} is {miss[entry, point]:.3g} off a straight line"
            )
        table = np.hstack([values[..., 0] - slopes @ points[0], slopes[:, responds].reshape(len(first), -1)])
        return Response(Scenarios(table, first.weights, exact=first.exact), responds)

    def _not_affine(self, evidence: str) -> ModelError:
        columns = listing(map(repr, self._controls.columns))
        return ModelError(f"The forecast is not affine in the controls {columns}: {evidence}.")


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
