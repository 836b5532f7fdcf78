"""Which units train, which validate, and which wait for the final test."""

import math
from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit

from leopt.assess.statistics.dependence import Dependence
from leopt.core import Hint, InputError, Integers, Option, Problem, counted, listing
from leopt.core.arguments import whole_number
from leopt.data.columns import column, take
from leopt.data.copies import occasions
from leopt.data.date_split import START, DateSplit
from leopt.data.features import holds_dates, label_text
from leopt.data.history import History
from leopt.prescribe.horizons import for_horizon
from leopt.prescribe.stand_ins import is_scored, stand_in_notes

MAX_FOLDS = 2000  # a round figure, which stops leave-one-out on a large table before it starts
ROWS_PER_TERM = 4  # with which a regression's errors are at most 15% larger than with endless rows
LATEST_START = 2 / 3  # so that a third of the dates are still held out


class Fold(NamedTuple):
    train: Integers
    held_out: Integers


def without_group_column(history: History, groups: Any) -> History:
    """A held-out group is new, so its name says nothing as a feature."""
    roles = [
        history.time,
        *history.key_names,
        *(one for one in history.known.values() if isinstance(one, str)),
    ]
    if isinstance(groups, Hashable) and groups in history.X.columns and groups not in roles:
        return replace(history, X=history.X.drop(columns=[groups]))
    return history


def for_folds(
    history: History, problem: Problem, groups: Any, is_ordered: bool, horizon: int | None
) -> History:
    """The history with its decisions numbered in time order, and each one's group."""
    data = without_group_column(history, groups)
    if horizon is None:
        data = data.for_model(problem)
    else:
        data = for_horizon(data, problem, whole_number("horizon", horizon, 1))[0]
    data = replace(data, is_ordered=data.is_ordered or is_ordered)
    if groups is None:
        return data
    codes = np.append(_group_codes(history.X, groups), np.nan)
    position = pd.Index(history.positions).get_indexer(data.positions)
    of_rows = pd.DataFrame(codes[position].reshape(len(data), -1))
    if (of_rows.max(axis=1) > of_rows.min(axis=1)).any():
        raise InputError("With keys, one date is one decision, so all its rows must be in one group.")
    return replace(data, groups=pd.factorize(of_rows.max(axis=1).ffill())[0].repeat(data.width))


def _group_codes(table: pd.DataFrame, groups: Any) -> Integers:
    labels = column(table, groups, "groups") if np.ndim(groups) == 0 else groups
    if np.shape(labels) != (len(table),):
        raise InputError(
            f"groups must name a column of X, or have a label for each of its {len(table):,} rows, "
            f"but it has shape {np.shape(labels)}."
        )
    if isinstance(labels, pd.Series) and not labels.index.equals(table.index):
        raise InputError("groups and X have different indexes. Pass an array to go by position.")
    codes = pd.factorize(np.asarray(labels))[0]
    if codes.min() < 0:
        raise InputError(f"groups has no label for row {table.index[codes.argmin()]}.")
    return codes


def _groups(data: History) -> Integers | None:
    """The group of each decision."""
    return None if data.groups is None else data.groups[:: data.width]


def hold_out(data: History, units: Integers, share: float, gap: int, name: str) -> Fold:
    """The last `share` of the groups, or else of the dates or rows."""
    if not 0 < share < 1:
        raise InputError(f"As a share of the rows, {name} must lie between 0 and 1, not {share!r}.")
    groups = _groups(data)
    block = pd.factorize((occasions(data) if groups is None else groups)[units])[0]
    start = block.max() + 1 - math.ceil(round(share * (block.max() + 1), 6))
    if start - gap < 1:
        raise InputError(f"{name}={share:g} leaves none of {len(units):,} {data.unit}s to learn from.")
    return Fold(units[block < start - gap], units[block >= start])


def check_gap(data: History, cv: Any, gap: Any) -> None:
    if whole_number("gap", gap, 0) and not (data.is_ordered and data.groups is None and isinstance(cv, Real)):
        raise InputError("gap needs time= or a DatetimeIndex, a number as cv, and no groups.")


class Split:
    """The `folds` that `cv` makes of some units, in words as `description`.

    A unit of which nothing is observed is not held out, unless a decision `spans_periods`. Forward folds
    begin after the share `start` of the dates, or by default once there is enough to learn from.
    """

    def __init__(
        self,
        data: History,
        units: Integers,
        cv: Any,
        gap: int,
        seed: int,
        spans_periods: bool,
        start: float | None = None,
    ) -> None:
        self._is_scored = is_scored(data)
        self._is_kept = self._is_scored | spans_periods
        self._data = data
        self._units = units
        self._start = start
        self._occasions = occasions(data)
        if getattr(cv, "shuffle", True) and getattr(cv, "random_state", 0) is None:
            cv = copy(cv)
            cv.random_state = seed  # or else it would draw from NumPy's global generator
        try:
            folds = list(islice(self._folds(units, cv, gap), MAX_FOLDS + 1))
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"cv={cv!r:.200} cannot split {len(units):,} {data.unit}s: {error}") from None
        if len(folds) > MAX_FOLDS:
            raise InputError(f"cv makes more than {MAX_FOLDS:,} folds, which is the limit. Use fewer.")
        for number, (train, held_out) in enumerate(folds, 1):
            if len(both := np.intersect1d(train, held_out)):
                raise InputError(
                    f"Fold {number} both learns from and scores {data.unit} {data.labels[both[0]]}."
                )
        self.folds = self._scored(folds)
        early = self._drop_early_folds(cv, gap)
        self.notes = [*early, *self._notes(folds)]

    def described(self, gap: int) -> str:
        return f"{self.description}, with a gap of {gap:,}" if gap else self.description

    def _scored(self, folds: list[Fold]) -> list[Fold]:
        kept = [Fold(train, own[self._is_kept[own]]) for train, own in folds if self._is_scored[own].any()]
        if not kept:
            raise InputError(f"cv holds out no {self._data.unit} that is observed, so none can be scored.")
        return kept

    def _drop_early_folds(self, cv: Any, gap: int) -> list[str]:
        """Leave out the folds that train before a series begins, and say so."""
        if not self._data.is_long:
            return []
        seen = self._data.seen_outcomes
        kept = [fold for fold in self.folds if seen[fold.train].any(axis=0).all()]
        dropped = len(self.folds) - len(kept)
        if not kept:
            return self._fold_after_launch(cv, gap)
        if not dropped:
            return []
        self.folds = kept
        return [f"Left out: {counted(dropped, 'fold')} whose training dates have no value of some series."]

    def _fold_after_launch(self, cv: Any, gap: int) -> list[str]:
        """Where every fold trains before a series begins, fold only the dates from then on."""
        data = self._data
        seen = data.seen_outcomes[self._units]
        first = seen.argmax(axis=0)
        early, late = np.split(self._units, [first.max()])
        if not (isinstance(cv, Integral) and data.groups is None and seen.any(axis=0).all()):
            return []  # the fit names the series
        names = listing(np.array(data.entry_names)[first == first.max()])
        launch = f"{names} begins on {label_text(data.labels[late[0]])}"
        if len(late) <= int(cv) + gap:
            raise InputError(
                f"{launch}, which leaves too few dates for {cv} folds.",
                hint="Use fewer folds, or drop that series from the model and the table.",
            )
        folds = [Fold(np.concatenate([early, train]), own) for train, own in self._folds(late, cv, gap)]
        self.folds = self._scored(folds)
        return [f"{launch}, so the folds divide the dates from then on. Each also learns from earlier ones."]

    def _folds(self, units: Integers, cv: Any, gap: int) -> Iterator[Fold]:
        data = self._data
        first_rows = units * data.width
        table = data.X.iloc[first_rows]
        groups = None if data.groups is None else data.groups[first_rows]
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
                start = self._enough(units, gap) if self._start is None else self._start
                cv = DateSplit(int(cv), time=0, gap=gap, start=start)
                table = pd.DataFrame(data.moment[units])
            else:
                return _runs(units, self._occasions[units], int(cv))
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
            for pair in cv.split(table, take(data.Y, first_rows), groups)
        )

    def _enough(self, units: Integers, gap: int) -> float:
        """The share of the dates that it takes to learn the effects of all the features."""
        data = self._data
        unread = [*data.key_names, *data.copied_targets]
        terms = 1 + sum(_terms(values) for name, values in data.features.items() if name not in unread)
        rows = data.seen.any(axis=1).reshape(len(data), -1)[units].sum()
        needed = ROWS_PER_TERM * terms / max(rows, 1) + gap / len(np.unique(data.moment[units]))
        return float(np.clip(needed, START, LATEST_START))

    def _given(self, positions: Any) -> Integers:
        """Positions in `X` as units, without those of the final test."""
        data = self._data
        listed = np.flatnonzero(data.positions >= 0)
        unit_of_row = listed[data.positions[listed].argsort()] // data.width
        try:
            return np.intersect1d(unit_of_row[np.asarray(positions)], self._units)
        except IndexError as error:
            raise InputError(
                f"cv must hold positions among the {len(listed):,} rows of X: {error}."
            ) from None

    def _notes(self, folds: list[Fold]) -> Iterator[str]:
        data = self._data
        held_out = np.unique(np.concatenate([fold.held_out for fold in folds]))
        if missed := np.sum(~self._is_scored[held_out]):
            yield f"{missed:,} held-out {data.unit}s were not observed, nor scored."
        yield from stand_in_notes(data.take(np.unique(np.concatenate([own for _, own in self.folds]))))
        moment = data.moment
        group = _groups(data)
        if data.is_ordered and any(moment[a].max(initial=-1) >= moment[b].min() for a, b in self.folds):
            yield "The folds do not run forward in time. Learning from later rows can flatter a forecast."
        if group is not None and any(np.isin(group[b], group[a]).any() for a, b in self.folds):
            yield "Some groups both train and validate in one fold, which can flatter a forecast."
        if not data.is_ordered and (copies := len(data) - len(np.unique(self._occasions))):
            yield f"The table has {counted(copies, 'duplicate row')}. A row and its copies count as one."
            if any(np.isin(self._occasions[b], self._occasions[a]).any() for a, b in self.folds):
                yield "Copies of a row both train and validate in one fold, which can flatter a forecast."
        dates = [name for name, values in data.X.items() if holds_dates(values)]
        if dates and not data.is_ordered:
            yield Hint(
                "The folds learn from later rows too. If the rows follow each other in time, give ",
                Option("time", dates[0]),
                ".",
            )


def _terms(feature: pd.Series) -> int:
    """How many coefficients a regression spends on it."""
    return 1 if feature.dtype.kind in "biufmM" else max(feature.astype(str).nunique() - 1, 1)


def _runs(units: Integers, occasion: Integers, count: int) -> Iterator[Fold]:
    """Each fold holds out a run of neighbouring rows, with their copies."""
    distinct = np.unique(occasion)
    for _, run in KFold(count).split(distinct):
        is_held_out = np.isin(occasion, distinct[run])
        yield Fold(units[~is_held_out], units[is_held_out])


def dependence(data: History, folds: list[Fold]) -> Dependence:
    """What the values of these folds' held-out units share."""
    units = np.concatenate([fold.held_out for fold in folds])
    fold = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
    group = None if data.groups is None else data.groups[units * data.width]
    crossed = len(folds) > 1 and np.isin(units[fold > 0], folds[0].train).any()
    return Dependence(occasions(data)[units], fold, group, ordered=True, crossed=bool(crossed))
