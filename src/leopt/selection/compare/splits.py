"""Which units train, which validate, and which wait for the final test."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import islice
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit

from leopt.assess.statistics.dependence import Dependence
from leopt.core import InputError, Integers
from leopt.core.arguments import whole_number
from leopt.data.dates import DateSplit
from leopt.data.features import holds_dates
from leopt.selection.compare.dataset import Dataset

MAX_FOLDS = 2000


class Fold(NamedTuple):
    train: Integers
    held_out: Integers


def hold_out(data: Dataset, units: Integers, share: float, gap: int, name: str) -> Fold:
    """The last `share` of the groups, or else of the dates or rows."""
    if not 0 < share < 1:
        raise InputError(f"As a share of the rows, {name} must lie between 0 and 1, not {share!r}.")
    block = pd.factorize((data.moment if data.group is None else data.group)[units])[0]
    start = block.max() + 1 - math.ceil(round(share * (block.max() + 1), 6))
    if start - gap < 1:
        raise InputError(f"{name}={share:g} leaves none of {len(units):,} {data.noun}s to learn from.")
    return Fold(units[block < start - gap], units[block >= start])


def check_gap(data: Dataset, cv: Any, gap: Any) -> None:
    if whole_number("gap", gap, 0) and not (data.is_ordered and data.group is None and isinstance(cv, Real)):
        raise InputError("gap needs time= or a DatetimeIndex, a number as cv, and no groups.")


class Split:
    """The `folds` that `cv` makes of some units, in words as `description`. Only whole outcomes validate."""

    def __init__(self, data: Dataset, units: Integers, cv: Any, gap: int, seed: int) -> None:
        self._data = data
        self._units = units
        if getattr(cv, "shuffle", True) and getattr(cv, "random_state", 0) is None:
            cv = copy(cv)
            cv.random_state = seed  # or else it would draw from NumPy's global generator
        try:
            folds = list(islice(self._folds(cv, gap), MAX_FOLDS + 1))
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"cv={cv!r:.200} cannot split {len(units):,} {data.noun}s: {error}") from None
        if len(folds) > MAX_FOLDS:
            raise InputError(f"cv makes more than {MAX_FOLDS:,} folds, which is the limit. Use fewer.")
        for number, (train, held_out) in enumerate(folds, 1):
            if len(both := np.intersect1d(train, held_out)):
                raise InputError(
                    f"Fold {number} both learns from and scores {data.noun} {data.index[both[0]]}."
                )
        self.folds = [Fold(train, own[data.whole[own]]) for train, own in folds if data.whole[own].any()]
        if not self.folds:
            raise InputError(f"cv holds out no {data.noun} that is observed in full, so none can be scored.")
        self.notes = list(self._notes(folds))

    def _folds(self, cv: Any, gap: int) -> Iterator[Fold]:
        data = self._data
        units = self._units
        table = data.table.iloc[data.first_row[units]]
        groups = None
        if data.group is not None:
            groups = data.group[units]
        if isinstance(cv, Real) and not isinstance(cv, Integral):
            self.description = f"a hold-out of the last {float(cv):.0%}"
            return iter([hold_out(data, units, float(cv), gap, "cv")])
        if isinstance(cv, Integral):
            if int(cv) < 2:
                raise InputError(f"cv must be at least 2 folds, or a share to hold out, not {cv!r}.")
            self.description = f"{cv} folds"
            if groups is not None:
                self.description += " of whole groups"
                cv = GroupKFold(cv)
            elif data.is_ordered:
                self.description += " forward in time"
                cv = DateSplit(int(cv), time=0, gap=gap)
                table = pd.DataFrame(data.moment[units])
            else:
                cv = KFold(cv)
        elif isinstance(cv, PredefinedSplit) or (isinstance(cv, Iterable) and not isinstance(cv, str)):
            self.description = "the given split"
            pairs = cv.split() if isinstance(cv, PredefinedSplit) else cv
            return (Fold(self._given(train), self._given(held_out)) for train, held_out in pairs)
        elif hasattr(cv, "get_n_splits") and not isinstance(cv, type):
            self.description = " ".join(repr(cv).split())
        else:
            raise InputError(
                "cv must be a number of folds, a share to hold out, a scikit-learn splitter or a list of "
                f"(train, test) positions, not {cv!r}."
            )
        return (
            Fold(*(units[np.sort(side)] for side in pair))
            for pair in cv.split(table, data.targets(units), groups)
        )

    def _given(self, positions: Any) -> Integers:
        """Positions in `X` as units, without those of the final test."""
        of_row = self._data.unit_of_row
        try:
            return np.intersect1d(of_row[np.asarray(positions)], self._units)
        except IndexError as error:
            raise InputError(
                f"cv must hold positions among the {len(of_row):,} rows of X: {error}."
            ) from None

    def _notes(self, folds: list[Fold]) -> Iterator[str]:
        data = self._data
        held_out = np.unique(np.concatenate([fold.held_out for fold in folds]))
        if missed := np.sum(~data.whole[held_out]):
            yield f"{missed:,} held-out {data.noun}s were not observed in full, nor scored."
        moment = data.moment
        group = data.group
        if data.is_ordered and any(moment[a].max(initial=-1) >= moment[b].min() for a, b in self.folds):
            yield "The folds do not run forward in time. Learning from later rows can flatter a forecast."
        if group is not None and any(np.isin(group[b], group[a]).any() for a, b in self.folds):
            yield "Some groups both train and validate in one fold, which can flatter a forecast."
        dates = [name for name, values in data.table.items() if holds_dates(values)]
        if dates and not data.is_ordered:
            yield f"The rows were taken as independent. If they are in time order, give time={dates[0]!r}."


def dependence(data: Dataset, folds: list[Fold]) -> Dependence:
    """What the values of these folds' held-out units share."""
    units = np.concatenate([fold.held_out for fold in folds])
    fold = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
    shared = len(np.unique(units)) / np.mean([len(fold.train) for fold in folds]) if len(folds) > 1 else 0
    group = None if data.group is None else data.group[units]
    return Dependence(data.moment[units], fold, group, data.is_ordered, float(shared))
