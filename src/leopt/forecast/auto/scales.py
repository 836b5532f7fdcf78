"""The range and size of each entry, and the two scales on which entries are alike."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leopt.core import Booleans, Floats
from leopt.forecast.auto.smoothing import zeroed

OFFSET = 0.15  # of an entry's size, added before taking logarithms; tuned, and flat from 0.08 to 0.25
# Round figures, chosen by judgement.
MIN_AT_CEILING = 10
MIN_FOR_COUNTS = 10  # whole numbers, which fewer may be by chance
MAX_REACH = 3.0  # times as far as any outcome has been
MAX_LOGARITHM = 30.0  # which only guards against overflow


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """What the outcomes of each entry have been like. All have shape `(k,)`."""

    is_known: Booleans
    """Whether it has been other than zero. If not, it has the size of a typical entry."""
    is_signed: Booleans
    is_count: Booleans
    mean: Floats
    size: Floats
    """Its mean or, if it is signed, its standard deviation."""
    ceiling: Floats
    """A highest value at which outcomes pile up, as at a capacity, or else infinity."""
    reach: float
    """The farthest that any entry has been from its mean, in its sizes."""

    @classmethod
    def of(cls, outcomes: Floats) -> Self:
        is_seen = ~np.isnan(outcomes)
        values = zeroed(outcomes)
        count = np.maximum(is_seen.sum(axis=0), 1)
        mean = values.sum(axis=0) / count
        deviation = np.sqrt((np.where(is_seen, values - mean, 0) ** 2).sum(axis=0) / count)
        is_signed = np.asarray((values < 0).any(axis=0))
        size = np.where(is_signed & (deviation > 0), deviation, np.abs(mean))
        is_known = size > 0
        typical = np.median(size[is_known]) if is_known.any() else 1.0
        is_whole = (values == values.round()).all(axis=0)
        return cls(
            is_known=is_known,
            is_signed=is_signed,
            is_count=is_whole & (is_whole.all() | (is_known & (count >= MIN_FOR_COUNTS))),
            mean=np.where(is_known, mean, typical),
            size=np.where(is_known, size, typical),
            reach=float((np.abs(values - mean) * is_seen / np.where(is_known, size, np.inf)).max()),
            ceiling=_ceiling(np.where(is_seen, values, -np.inf)),
        )

    def after(self, outcomes: Floats) -> Self:
        """A copy that these later outcomes do not contradict. A new entry takes its size from them."""
        values = zeroed(outcomes)
        changed = replace(
            self,
            is_count=self.is_count & (values == values.round()).all(axis=0),
            reach=max(
                self.reach,
                float((zeroed(np.abs(outcomes - self.mean)) / self.size)[:, self.is_known].max(initial=0)),
            ),
            ceiling=np.where((outcomes > self.ceiling).any(axis=0), np.inf, self.ceiling),
        )
        is_new = ~self.is_known & (values > 0).any(axis=0)
        if not is_new.any():
            return changed
        first = values[(values > 0).argmax(axis=0), np.arange(len(is_new))]
        size = np.where(is_new, first, self.size)
        return replace(
            changed, is_known=self.is_known | is_new, size=size, mean=np.where(is_new, first, self.mean)
        )

    @cached_property
    def offset(self) -> Floats:
        return np.asarray(OFFSET * self.size + 0.5 * (self.is_count & ~self.is_signed))

    @cached_property
    def unit(self) -> Floats:
        return self.size + self.offset

    @cached_property
    def floor(self) -> Floats:
        return np.where(self.is_signed, -np.inf, 0.0)

    def magnitude(self, values: Floats) -> Floats:
        """What errors are roughly in proportion to, at these values."""
        return np.where(self.is_signed, self.unit, np.maximum(values, 0) + self.offset)

    def plausible(self, values: Floats) -> Floats:
        """A member's forecasts in range, and not absurdly beyond all outcomes, as an exponential can be."""
        limit = MAX_REACH * (self.reach + 1) * self.size
        return self.clipped(np.clip(values, self.mean - limit, self.mean + limit))

    def clipped(self, values: Floats) -> Floats:
        return np.minimum(np.maximum(values, self.floor), self.ceiling)


def _ceiling(values: Floats) -> Floats:
    highest = values.max(axis=0)
    is_highest = values == highest
    second = np.where(is_highest, -np.inf, values).max(axis=0)
    piles_up = is_highest.sum(axis=0) >= np.maximum(MIN_AT_CEILING, 3 * (values == second).sum(axis=0))
    return np.where(piles_up & np.isfinite(second), highest, np.inf)


class Scale(ABC):
    name: str

    @abstractmethod
    def scaled(self, outcomes: Floats, sizes: Sizes) -> Floats:
        """Outcomes `(n, k)` on this scale."""

    @abstractmethod
    def unscaled(self, values: Floats, sizes: Sizes) -> Floats:
        """The inverse."""

    @abstractmethod
    def slope(self, values: Floats, sizes: Sizes) -> Floats:
        """How much of an outcome one unit of the scale is, at these values."""


class Linear(Scale):
    """For effects that add up."""

    name = "linear"

    def scaled(self, outcomes: Floats, sizes: Sizes) -> Floats:
        return (outcomes - sizes.mean) / sizes.unit

    def unscaled(self, values: Floats, sizes: Sizes) -> Floats:
        return values * sizes.unit + sizes.mean

    def slope(self, values: Floats, sizes: Sizes) -> Floats:
        return np.broadcast_to(sizes.unit, values.shape)


class Logarithmic(Linear):
    """For effects that multiply. A signed entry stays linear."""

    name = "log-linear"

    def scaled(self, outcomes: Floats, sizes: Sizes) -> Floats:
        logs = np.log((np.maximum(outcomes, 0) + sizes.offset) / sizes.unit)
        return np.where(sizes.is_signed, super().scaled(outcomes, sizes), logs)

    def unscaled(self, values: Floats, sizes: Sizes) -> Floats:
        linear = super().unscaled(values, sizes)
        return np.where(sizes.is_signed, linear, self.slope(values, sizes) - sizes.offset)

    def slope(self, values: Floats, sizes: Sizes) -> Floats:
        return np.where(sizes.is_signed, 1.0, np.exp(np.minimum(values, MAX_LOGARITHM))) * sizes.unit
