"""`AutoForecast` on arrays: from rows of history to joint scenarios for coming ones."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.forecast.auto.band import JUDGED, Band, Settings, band_of
from leopt.forecast.auto.censored import completed, drawn_above
from leopt.forecast.auto.closures import Closures
from leopt.forecast.auto.covariates import stand_ins
from leopt.forecast.auto.memory import Memory
from leopt.forecast.auto.new_series import borrowed
from leopt.forecast.auto.peers import Peers
from leopt.forecast.auto.rows import Layout, Rows
from leopt.forecast.auto.scales import Sizes
from leopt.forecast.auto.timeline import Timeline, Times
from leopt.forecast.copula import shuffled_levels

CELLS_AT_ONCE = 100_000  # that are forecast together, which bounds the memory
MAX_PATH_CELLS = 1_000_000  # of the past paths whose errors give the dependence between leads
MIN_PATHS = 40


class Model:
    """Fits `rows`, in time order.

    A band of later leads is fitted when it is first needed, to the same rows. Copies share those fits.
    """

    def __init__(self, rows: Rows, layout: Layout, settings: Settings) -> None:
        encoding = layout.encoding
        keys = layout.keys
        self.layout = layout
        self.settings = settings
        self.timeline = Timeline(
            rows.times.take(rows.starts), rows.by_period(rows.outcomes), is_dated=layout.is_dated
        )
        self._closures = Closures(self.timeline, encoding, len(keys)).extended(rows)
        self.closed = self._closures.closed(rows) & (rows.outcomes == 0)
        """The cells of the history that were bound to be zero."""
        is_left = ~(self.closed | np.isnan(rows.outcomes))
        self.rows = rows.without(self.closed) if is_left[1:].any() else rows
        sizes = Sizes.of(self.rows.outcomes)
        self._memory = Memory(self.timeline, encoding, sizes, rows.covariates.shape[1]).extended(self.rows)
        self._fitted_memory = self._memory
        self._peers = Peers.of(self._memory, keys, int(len(self._memory) * (1 - JUDGED)))
        self.first = Band(self._memory, self._peers, self.rows, settings)
        """The band of the next period."""
        self._recent = self.first.recent
        self._bands: dict[int, Band] = {}
        self._path_levels: dict[tuple[int, ...], Integers] = {}

    def next_times(self, count: int) -> Times:
        """Those of the coming periods."""
        return self.timeline.after(self._memory.times.take(slice(-1, None)), count)

    def held_out(self) -> tuple[Floats, Floats]:
        """The centre and spread of each row of the history out of sample. An unlearned one gets the mean."""
        found = np.empty((2, *self.rows.outcomes.shape))
        found[0] = self.first.centre[:20].mean(axis=0)
        found[1] = self.first.spread[:20].mean(axis=0)
        found[:, self.first.learned] = self.first.centre, self.first.spread
        return found[0], found[1]

    def _band(self, longest: int) -> Band:
        if longest == 1:
            return self.first
        if longest not in self._bands:
            memory = self._fitted_memory
            self._bands[longest] = Band(
                memory, self._peers, self.rows, self.settings, longest, self.first.recent
            )
        return self._bands[longest]

    # Later rows.

    def appended(self, rows: Rows, at_least: Booleans) -> tuple[Self, Floats]:
        """A copy that has seen these later rows, and their outcomes with a draw for each censored one."""
        outcomes = rows.outcomes.copy()
        kept = np.flatnonzero(~np.isnan(outcomes).all(axis=1))
        if not len(kept):
            return self, outcomes
        starts = rows.take(kept).starts
        # A period with a censored outcome waits for those before it, from which that is estimated.
        waits = np.add.reduceat(at_least[kept].any(axis=1), starts) > 0
        model = self
        for own in np.split(kept, starts[1:][waits[1:]]):
            estimated = model._estimated(rows.take(own), at_least[own])
            outcomes[own] = estimated.outcomes
            model = model._appended(estimated)
        return model, outcomes

    def _estimated(self, rows: Rows, at_least: Booleans) -> Rows:
        censored = np.flatnonzero(at_least.any(axis=1))
        outcomes = rows.outcomes.copy()
        rng = np.random.default_rng([self.settings.seed, len(self._memory)])
        for row, (quantiles, _) in zip(censored, self._quantiles(rows.take(censored)), strict=True):
            outcomes[row] = np.where(at_least[row], drawn_above(quantiles, outcomes[row], rng), outcomes[row])
        return replace(rows, outcomes=outcomes)

    def _appended(self, rows: Rows) -> Self:
        later = copy(self)
        later._closures = self._closures.extended(rows)
        rows = rows.without(later._closures.closed(rows) & (rows.outcomes == 0))
        leads = np.ones(len(rows), np.int64)
        if not self.timeline.is_series:  # the rows are more of the same, and show how the fit errs
            targets = self.first.targets(self._memory, rows, leads - 1, leads)
            later.first = self.first.recalibrated(targets, self.first.blend.predict(targets), self._recent)
            return later
        later._memory = self._memory.extended(rows)
        targets = self.first.targets(later._memory, rows, len(self._memory) + rows.period - 1, leads)
        later._recent = self._recent.extended(targets, self.first.blend.predict(targets).values)
        return later

    # Forecasts.

    def scenarios(self, rows: Rows) -> Iterator[Floats]:
        """For each row, `(samples, k)` at its own lead."""
        return (
            np.take_along_axis(quantiles, band.levels, axis=0) for quantiles, band in self._quantiles(rows)
        )

    def paths(self, rows: Rows) -> Floats:
        """Joint scenarios for the rows, `(samples, rows * k)`."""
        quantiles = np.hstack([own for own, _ in self._quantiles(rows)])
        return np.take_along_axis(quantiles, self._levels(tuple(self._placed(rows)[1].tolist())), axis=0)

    def prepare(self, periods: int, as_path: bool) -> None:
        """Fit what the forecasts of so many coming periods need."""
        leads = np.arange(1, periods + 1) if self.timeline.is_series else np.ones(periods, np.int64)
        for longest in np.unique(band_of(leads, len(self._fitted_memory))).tolist():
            self._band(longest)
        if as_path:
            self._levels(tuple(leads.tolist()))

    def _levels(self, leads: tuple[int, ...]) -> Integers:
        """The ranks in each path. They come from the fit alone, whichever copy asks first."""
        if leads not in self._path_levels:
            fitted = copy(self)
            fitted._memory = self._fitted_memory
            fitted._recent = self.first.recent
            errors = fitted._path_errors(np.array(leads))
            self._path_levels[leads] = shuffled_levels(errors, self.settings.samples, self.settings.seed)
        return self._path_levels[leads]

    def centres(self, rows: Rows, of_version: Integers, versions: Rows) -> Floats:
        """Of `versions` of the rows at other times or covariates, each from its row's origin and lead."""
        origins, leads = self._placed(rows)
        found = np.empty(versions.outcomes.shape)
        for at, _, centre, _ in self._predicted(versions, origins[of_version], leads[of_version]):
            found[at] = centre
        return np.where(self._closures.closed(versions), 0.0, found)

    def _path_errors(self, leads: Integers) -> Floats:
        """The errors at these leads from each of the latest origins, in spreads: `(origins, leads * k)`."""
        rows = self.rows
        entries = rows.outcomes.shape[1]
        count = int(np.clip(MAX_PATH_CELLS // (len(leads) * entries), MIN_PATHS, self.settings.samples))
        if self.timeline.is_series:
            origins = np.arange(len(self._fitted_memory) - leads.max())[-count:]
            taken = rows.starts[origins[:, None] + leads]
        else:  # rows without an order are independent
            taken = np.random.default_rng(self.settings.seed).integers(len(rows), size=(count, len(leads)))
            origins = np.zeros(count, np.int64)
        past = rows.take(taken.ravel())
        errors = np.empty(past.outcomes.shape)
        for at, _, centre, spread in self._predicted(
            past, origins.repeat(len(leads)), np.tile(leads, len(origins))
        ):
            errors[at] = (past.outcomes[at] - centre) / spread
        return errors.reshape(len(origins), len(leads) * entries)

    def _placed(self, rows: Rows) -> tuple[Integers, Integers]:
        """Each row's origin and lead. One inside the history is forecast from the period before it."""
        times = self._memory.times
        last = len(times) - 1
        if not self.timeline.is_series:
            return np.zeros(len(rows), np.int64), np.ones(len(rows), np.int64)
        origins = np.searchsorted(times.elapsed, rows.times.elapsed) - 1
        leads = np.where(origins == last, self.timeline.leads(times.take(slice(last, None)), rows.times), 1)
        # Nothing comes before the first period, so that is forecast as if it were far ahead.
        leads = np.where(origins < 0, len(self._fitted_memory) // 3 + 1, leads)
        return np.where(origins < 0, last, origins), leads

    def _predicted(
        self, rows: Rows, origins: Integers, leads: Integers
    ) -> Iterator[tuple[Integers, Band, Floats, Floats]]:
        """Positions of rows, with their band, centres and spreads."""
        bands = band_of(leads, len(self._fitted_memory))
        for longest in np.unique(bands).tolist():
            band = self._band(longest)
            own = np.flatnonzero(bands == longest)
            parts = min(len(own), len(own) * rows.outcomes.shape[1] // CELLS_AT_ONCE + 1)
            for at in np.array_split(own, parts):
                targets = band.targets(self._memory, rows.take(at), origins[at], leads[at])
                yield at, band, *band.predict(targets, self._recent)

    def _quantiles(self, rows: Rows) -> Iterator[tuple[Floats, Band]]:
        """For each row in turn, its entries' rising quantiles `(samples, k)`, and its band."""
        if not len(rows):
            return
        origins, leads = self._placed(rows)
        found: dict[int, tuple[Band, Floats, Floats]] = {}
        for at, band, centres, spreads in self._predicted(rows, origins, leads):
            for row, centre, spread in zip(at.tolist(), centres, spreads, strict=True):
                found[row] = band, centre, spread
        closed = self._closures.closed(rows)
        sizes = self._memory.sizes
        for row in range(len(rows)):
            band, centre, spread = found.pop(row)
            quantiles = band.quantiles(centre, spread, sizes.floor)
            if np.isnan(rows.covariates[row]).any():
                quantiles = self._hedged(
                    quantiles, band, rows.take(np.array([row])), origins[row], leads[row]
                )
            is_known = self._memory.experience.means[origins[row], :, 0] > 0
            quantiles = np.where(closed[row], 0.0, sizes.clipped(quantiles))
            if is_known.any() and not (is_known | closed[row]).all():
                covariates = np.nan_to_num(rows.covariates[row])
                quantiles = borrowed(quantiles, is_known, covariates, self._peers.keys, self.settings.seed)
                quantiles = np.where(closed[row], 0.0, quantiles)
            yield np.where(sizes.is_count, quantiles.round(), quantiles) + 0.0, band

    def _hedged(self, quantiles: Floats, band: Band, row: Rows, origin: int, lead: int) -> Floats:
        """Where a covariate is missing, the mixture of the forecasts at its past values."""
        versions = stand_ins(row.covariates[0], self.rows.covariates)
        count = len(versions)
        tried = replace(row.take(np.zeros(count, np.int64)), covariates=versions)
        targets = band.targets(self._memory, tried, np.full(count, origin), np.full(count, lead))
        centres, spreads = band.predict(targets, self._recent)
        entries = np.flatnonzero(np.broadcast_to(np.isnan(row.covariates[0]).any(axis=1), quantiles.shape[1]))
        floor = self._memory.sizes.floor
        mixed = [
            band.quantiles(centre, spread, floor, entries)
            for centre, spread in zip(centres, spreads, strict=True)
        ]
        quantiles[:, entries] = np.sort(np.vstack(mixed), axis=0)[count // 2 :: count]
        return quantiles


def quick_model(rows: Rows, layout: Layout, seed: int) -> Model:
    """The regressions alone, which are enough to estimate censored outcomes."""
    return Model(rows, layout, Settings(samples=100, seed=seed, with_trees=False))


def with_estimates(rows: Rows, at_least: Booleans, layout: Layout, seed: int) -> Rows:
    """The rows, with an estimate for each outcome that is only known to be at least its value."""
    if not at_least.any():
        return rows

    def forecast(outcomes: Floats) -> tuple[Floats, Floats]:
        return quick_model(replace(rows, outcomes=outcomes), layout, seed).held_out()

    return replace(rows, outcomes=completed(rows.outcomes, at_least, forecast, seed))
