"""What the router can know: the speed model, and the readings that have been handed to it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from leopt.core import Floats
from leopt.routing.readings import MINUTE
from leopt.routing.speeds import SpeedModel

STALE = 60  # minutes: an older reading is no longer the current speed


class Traffic:
    """The first reading to `observe` is that of `start`.

    Each view gives the next `steps` paces, of shape `(steps, sensors, paths)`. All trips share them.
    """

    def __init__(
        self, model: SpeedModel, start: pd.Timestamp, step: pd.Timedelta, n_particles: int, seed: int
    ) -> None:
        self._model = model
        self._step = step
        self._now = start - step
        # The filter opens one step early, since only a transition can follow a reading far from the usual.
        self._filter = model.filter(self._now, step, n_particles, seed).update(None)
        self._latest = np.full(self._filter.particles.shape[1], np.nan)
        self._age = np.full(len(self._latest), np.inf)
        self._views: dict[tuple[str, int], Floats] = {}

    def observe(self, paces: Floats) -> None:
        """Take the next reading, of shape `(sensors,)`."""
        seen = np.isfinite(paces)
        self._latest = np.where(seen, paces, self._latest)
        self._age = np.where(seen, 0, self._age + self._step / MINUTE)
        self._now += self._step
        self._views.clear()
        self._filter.update(np.log(paces))

    def _view(self, name: str, steps: int, make: Callable[[], Floats]) -> Floats:
        if (name, steps) not in self._views:
            self._views[name, steps] = np.ascontiguousarray(make())
        return self._views[name, steps]

    def _usual(self, first: int, steps: int) -> Floats:
        times = pd.date_range(self._now + first * self._step, periods=steps, freq=self._step)
        return self._model.mean_pace.at(times)[:, :, None]

    def usual(self, steps: int) -> Floats:
        return self._view("usual", steps, lambda: self._usual(1, steps))

    def current(self, steps: int) -> Floats:
        """One step, which holds for ever."""
        fresh = (self._age <= STALE)[:, None]
        latest = self._latest[:, None]
        return self._view("current", 1, lambda: np.where(fresh, latest, self._usual(0, 1)))

    def sampled(self, steps: int) -> Floats:
        return self._view("sampled", steps, lambda: np.exp(self._filter.forecast(steps)).transpose(0, 2, 1))

    def expected(self, steps: int) -> Floats:
        return self._view("expected", steps, lambda: self.sampled(steps).mean(axis=2, keepdims=True))
