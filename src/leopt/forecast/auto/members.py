"""The forecasts of the centre that are blended. Each is given out of sample for the history too."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats
from leopt.forecast.auto.features import FREE, Columns, Dynamics, Targets, matrix
from leopt.forecast.auto.memory import FAST, LAST, OVERALL, SLOWEST, USUAL
from leopt.forecast.auto.regression import Regression, Sample
from leopt.forecast.auto.smoothing import pooled, zeroed
from leopt.forecast.auto.trees import Trees

RARE = 0.1  # of the rows have a flag that marks an event; a round figure
# Tuned.
FEW_PERIODS = 100  # with this many, trees learn half of the error that a row's entries share
FOLDS = 2
ROUNDS = 120


class View:
    """The `targets` on the scale of one of the memory's tracks."""

    def __init__(self, targets: Targets, track: int) -> None:
        self.targets = targets
        self.name = targets.memory.tracks[track].name
        self.scale = targets.memory.tracks[track].scale
        self.trusts_features = targets.memory.tracks[track].trusts_features
        self.sizes = targets.memory.sizes
        self.dynamics = Dynamics(targets, targets.memory.tracks[track])

    def unscaled(self, values: Floats) -> Floats:
        return self.sizes.plausible(self.scale.unscaled(values, self.sizes))

    @cached_property
    def base(self) -> Floats:
        return self.unscaled(self.dynamics.base)

    @cached_property
    def importance(self) -> Floats:
        """What an error on this scale costs, in the units of the outcome."""
        level = zeroed(self.targets.outcomes[:, :, USUAL])
        return self.scale.slope(self.scale.scaled(level, self.sizes), self.sizes)


class Linear:
    """A regression on one scale, for how the outcome departs from its level and seasons."""

    def __init__(self, view: View, weights: Floats, *, in_order: bool) -> None:
        self.name = view.name
        targets = view.targets
        columns = self._columns(view)
        topics = [one.topic for one in columns for _ in range(one.values.shape[2])]
        spread = np.ones(targets.shape)
        volatility = view.dynamics.volatility[:, :, 0]
        if not np.isnan(volatility).all():
            typical = np.nanmean(volatility) + 1e-9
            spread = 0.4 + np.where(np.isnan(volatility), 1, volatility / typical)
        sample = Sample(
            X=self._matrix(columns, targets),
            y=zeroed(view.scale.scaled(targets.rows.outcomes, view.sizes) - view.dynamics.base),
            weights=weights * view.importance / view.importance.mean() / spread**1.5,
            spread=spread,
            freedom=np.array([one.freedom for one in columns for _ in range(one.values.shape[2])]),
            is_special=_are_events(targets) | view.dynamics.is_holiday,
        )
        self._regression = Regression(sample, pd.factorize(np.array(topics))[0], in_order=in_order)
        self.held_out = view.dynamics.base + self._regression.held_out
        """On the view's scale, as `predict` is."""
        del self._regression.held_out

    def predict(self, view: View) -> Floats:
        return np.asarray(
            view.dynamics.base + self._regression.predict(self._matrix(self._columns(view), view.targets))
        )

    @staticmethod
    def _columns(view: View) -> list[Columns]:
        columns = [Columns("constant", np.ones((1, 1, 1))), *view.dynamics.columns, *view.targets.effects]
        if view.trusts_features:  # the level holds the features' usual effect already
            columns.insert(1, Columns("departures", view.targets.changes[..., 1], FREE))
        if view.targets.peers.factors.size:
            columns.insert(
                2, Columns("factors", (view.dynamics.latest @ view.targets.peers.factors)[:, None])
            )
        return columns

    @staticmethod
    def _matrix(columns: list[Columns], targets: Targets) -> np.ndarray:
        X = matrix([one.values for one in columns], targets.shape)
        np.copyto(X, 0, where=np.isnan(X))
        return X


def _are_events(targets: Targets) -> Booleans:
    flags = targets.values[:, :, targets.memory.encoding.is_flag]
    is_event = (np.abs(flags) > np.sqrt((1 - RARE) / RARE)).any(axis=2)  # they are standardized
    return np.broadcast_to(is_event, targets.shape)


def folds(count: int, first: int, *, in_order: bool) -> list[tuple[Booleans, slice]]:
    """The rows to learn from and to forecast: forward from `first` if they are `in_order`."""
    rows = np.arange(count)
    if in_order:
        edges = np.linspace(first, count, FOLDS + 1).astype(np.int64)
        return [(rows < start, slice(start, stop)) for start, stop in pairwise(edges)]
    edges = np.linspace(0, count, 2 * FOLDS + 1).astype(np.int64)
    return [((rows < start) | (rows >= stop), slice(start, stop)) for start, stop in pairwise(edges)]


class Boosted(ABC):
    """Trees on a view, given the regressions' forecast `linear` on its scale."""

    name: str

    def __init__(
        self, view: View, linear: Floats, weights: Floats, splits: list[tuple[Booleans, slice]], seed: int
    ) -> None:
        X = matrix(self._blocks(view, linear), view.targets.shape)
        y, cost = self._target(view, linear)
        weights = weights * cost
        if view.targets.memory.timeline.is_series:
            weights = weights * 0.5 ** np.linspace(0.5, 0, len(weights))[:, None]
        self.held_out = view.unscaled(linear)
        """Where there is no fold, it is the regression's."""

        def fitted(rows: Booleans) -> Trees:
            cells = (weights > 0) & rows[:, None]
            settings = self._settings(int(cells.sum()))
            return Trees(
                X[cells],
                y[cells],
                weights[cells],
                seed=seed,
                bagging_fraction=0.6,
                bagging_freq=1,
                **settings,
            )

        raw = np.full(y.shape, np.nan)
        for learned, tested in splits:
            if np.count_nonzero(weights[learned]) > 20 and tested.start < tested.stop:
                raw[tested] = fitted(learned).predict(X[tested])
        self.held_out = np.where(np.isnan(raw), self.held_out, self._outcomes(view, linear, zeroed(raw)))
        self._trees = fitted(np.ones(len(y), bool))

    def predict(self, view: View, linear: Floats) -> Floats:
        raw = self._trees.predict(matrix(self._blocks(view, linear), view.targets.shape))
        return self._outcomes(view, linear, raw)

    @abstractmethod
    def _blocks(self, view: View, linear: Floats) -> list[np.ndarray]:
        """The features."""

    @abstractmethod
    def _target(self, view: View, linear: Floats) -> tuple[Floats, Floats]:
        """What the trees fit, and what a unit of error in that costs."""

    @abstractmethod
    def _outcomes(self, view: View, linear: Floats, raw: Floats) -> Floats:
        """The forecast, from what the trees give."""

    @abstractmethod
    def _settings(self, cells: int) -> dict[str, Any]:
        """LightGBM's, for so many cells. All are tuned."""


class Corrections(Boosted):
    """Trees for what the regression gets wrong. They keep its trend, and add interactions and holidays."""

    name = "boosted corrections"

    def _blocks(self, view: View, linear: Floats) -> list[np.ndarray]:
        targets = view.targets
        forecast = view.unscaled(linear)
        overall = targets.outcomes[:, :, OVERALL]
        own = [linear - view.dynamics.base, forecast / view.sizes.magnitude(overall), view.base, overall]
        blocks = [np.stack(own, axis=2), *targets.plain, targets.changes[..., 0], targets.peers.keys[None]]
        blocks += [one.values for one in view.dynamics.columns if one.topic not in ("trend", "lead")]
        return [*blocks, view.dynamics.volatility, targets.memory.zeros.means[targets.origins]]

    def _target(self, view: View, linear: Floats) -> tuple[Floats, Floats]:
        errors = view.scale.scaled(view.targets.rows.outcomes, view.sizes) - linear
        if errors.shape[1] > 1 and view.targets.memory.timeline.is_series:
            # Few rows would let the trees tell each from the rest, and learn its luck.
            errors -= pooled(errors, view.importance) * FEW_PERIODS / (FEW_PERIODS + len(errors))
        sizes = np.abs(errors[~np.isnan(errors)])
        self._unit = 1.5 * max(np.median(sizes), sizes.mean() / 2) + 1e-12
        return errors / self._unit, view.importance

    def _outcomes(self, view: View, linear: Floats, raw: Floats) -> Floats:
        return view.unscaled(linear + self._unit * raw)

    def _settings(self, cells: int) -> dict[str, Any]:
        return {
            "objective": "huber",
            "alpha": 1.0,
            "learning_rate": 0.08,
            "num_iterations": int(ROUNDS * np.clip(np.sqrt(cells / 30_000), 0.25, 1.3)),
            "num_leaves": int(np.clip(np.sqrt(cells) / 6, 4, 31)),
            "feature_fraction": 0.4,
            "min_data_in_leaf": 30,
            "lambda_l2": 10,
        }


class Median(Boosted):
    """Trees for the median over the recent level, which owe nothing to the regression."""

    name = "boosted medians"

    @staticmethod
    def _level(view: View) -> tuple[Floats, Floats]:
        """The origin and the unit of the outcomes."""
        sizes = view.sizes
        level = zeroed(view.targets.outcomes[:, :, USUAL])
        return np.where(sizes.is_signed, level, 0), sizes.magnitude(level)

    def _blocks(self, view: View, linear: Floats) -> list[np.ndarray]:
        targets = view.targets
        origin, unit = self._level(view)
        blocks = [unit[:, :, None], *targets.plain, targets.peers.keys[None]]
        if targets.memory.timeline.is_series:
            before = targets.memory.outcomes.means[np.maximum(targets.origins - 1, 0), :, LAST, None]
            levels = [targets.outcomes[:, :, [LAST, FAST, SLOWEST]], before, view.base[:, :, None]]
            blocks.append((np.concatenate(levels, axis=2) - origin[:, :, None]) / unit[:, :, None])
            topics = ("all series", "peers", "earlier years", "own earlier years")
            blocks += [one.values[:, :, :1] for one in view.dynamics.columns if one.topic in topics]
            blocks += [
                one.values[:, :, 1:3] for one in view.dynamics.columns if one.topic.startswith("recent")
            ]
        return blocks

    def _target(self, view: View, linear: Floats) -> tuple[Floats, Floats]:
        origin, unit = self._level(view)
        return (view.targets.rows.outcomes - origin) / unit, unit

    def _outcomes(self, view: View, linear: Floats, raw: Floats) -> Floats:
        origin, unit = self._level(view)
        return view.sizes.clipped(origin + unit * raw)

    def _settings(self, cells: int) -> dict[str, Any]:
        return {
            "objective": "l1",
            "learning_rate": 0.12,
            "num_iterations": int(ROUNDS * np.clip(np.sqrt(cells / 30_000), 0.5, 1.3)),
            "num_leaves": int(np.clip(np.sqrt(cells) / 5, 4, 31)),
            "feature_fraction": 0.6,
            "min_data_in_leaf": 20,
        }
