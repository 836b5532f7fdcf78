"""A multistage model's known data, from a call's arguments and the columns of its coming rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Hint, InputError, Option, counted, listing
from leopt.core.multistage.multistage import Multistage
from leopt.data.columns import looked_up, named_columns
from leopt.data.features import holds_dates, label_text
from leopt.data.history import History
from leopt.data.periods import Periods, joined
from leopt.data.times import are_dates, as_times


def with_known(
    model: Multistage,
    known: dict[str, Any],
    rows: History | None,
    labels: pd.Index,
    history: pd.Index,
    notes: list[str],
) -> Multistage:
    """`labels` are those of the model's periods, and `history` those of the past.

    It adds a note on each column that sets a parameter.
    """
    by_row = {}
    if rows is not None:
        varying = set(rows.varying).difference(known)
        known, found = replace(rows, known={**rows.known, **known}).known_with_columns(model.problem(0))
        notes += found
        by_row = {
            name: _from_rows(model, rows, name, value)
            for name, value in known.items()
            if named_columns(value) or name in varying
        }
    others = {
        name: _by_date(model, value, labels, history, name)
        for name, value in known.items()
        if name not in by_row
    }
    return _from_first_date(model, labels, history, known).given(others | by_row)


def _from_rows(model: Multistage, rows: History, name: str, value: Any) -> Any:
    """A state is read from the first row alone, so later ones may leave it empty."""
    problem = model.problem(0)
    is_state = name in problem.state.by_name
    count = 1 if is_state else _periods(model, name, len(rows))
    rows = replace(rows, known={name: value}, varying=tuple({name}.intersection(rows.varying)))
    rows = rows.take(np.arange(count))
    columns = rows.X.columns.intersection([*named_columns(value), rows.time, *rows.key_names])
    found = replace(rows, X=rows.X[columns]).known_data(problem).per_row.get(name)
    if found is None:
        return rows.known[name]
    return found[0] if is_state else found


def _periods(model: Multistage, name: str, rows: int) -> int:
    if model.periods is None or rows < model.periods:
        length = f"has {model.periods:,}" if model.periods else "is endless"
        raise InputError(
            f"A column of X sets {name}, so X needs a row for each period. It has them for "
            f"{counted(rows, 'period')}, but the model {length}.",
            hint=Hint("For one value in all periods, pass ", Option("known", {name: ...}), "."),
        )
    return model.periods


def period_on(dates: pd.Index, date: pd.Index, history: pd.Index, name: str) -> int:
    """How many of the history's periods `date` lies after the first of a known table's `dates`."""
    calendar = Periods.around_gaps(history)
    dates = as_times(dates, history)
    date = as_times(date, history)
    is_later = date[0] >= dates[0]
    ends = calendar.numbers(joined(dates[:1], date) if is_later else joined(date, dates[:1]))
    is_rising = dates.is_monotonic_increasing
    if not (is_rising and np.array_equal(calendar.numbers(dates), range(len(dates))) and ends.min() >= 0):
        raise InputError(
            f"The dates of known[{name!r}], from {label_text(dates[0])} to {label_text(dates[-1])}, are not "
            "consecutive periods of the history's calendar.",
            hint="Give it a row for each period, or pass an array to go by position.",
        )
    return int(ends[1] if is_later else -ends[1])


def dated_period(
    model: Multistage, date: pd.Index, history: pd.Index, replaced: Collection[str] = ()
) -> int | None:
    """The model's period that falls on `date`, counted on through its repeats, if its own data have dates."""
    found = {
        name: period_on(dates, date, history, name)
        for name, dates in _own_dates(model, history, replaced).items()
    }
    if len(set(found.values())) > 1:
        raise InputError(f"The known data {listing(found)} must start on the same date.")
    return next(iter(found.values()), None)


def _own_dates(model: Multistage, history: pd.Index, replaced: Collection[str]) -> dict[str, pd.Index]:
    own = model.row_labels.items() if holds_dates(history) else ()
    return {name: dates for name, dates in own if name not in replaced and are_dates(dates)}


def _from_first_date(
    model: Multistage, labels: pd.Index, history: pd.Index, replaced: Collection[str]
) -> Multistage:
    """An endless cycle turns to the coming period. A horizon that ends must have its very dates."""
    if model.periods is None:
        period = dated_period(model, labels[:1], history, replaced)
        return model.following(period % model.cycle) if period else model
    for name, dates in _own_dates(model, history, replaced).items():
        own = as_times(dates, labels)
        if list(own) != list(labels[: len(own)]):
            raise InputError(
                f"The model's known[{name!r}] runs from {label_text(own[0])} to {label_text(own[-1])}, but "
                f"the coming periods run from {label_text(labels[0])} to {label_text(labels[-1])}.",
                hint=Hint(
                    "Give it for those dates, as ",
                    Option("known", {name: ...}),
                    ". Or build the model with an array, to go by position.",
                ),
            )
    return model


def _by_date(model: Multistage, value: Any, labels: pd.Index, history: pd.Index, name: str) -> Any:
    """A table with dates meets the periods by them. In an endless horizon, all its rows are one cycle."""
    if not (hasattr(value, "iloc") and holds_dates(labels) and are_dates(value.index)):
        return value
    value = value.set_axis(as_times(value.index, labels)).sort_index()
    is_state = name in model.problem(0).state.by_name
    if model.periods is None and not is_state:
        rows = np.arange(len(value)) + period_on(value.index, labels[:1], history, name)
        return value.iloc[rows % len(value)].reset_index(drop=True)
    wanted = labels[:1] if is_state else labels
    for date in wanted[~wanted.isin(value.index)][:1]:
        raise InputError(
            f"known[{name!r}] has no row for {label_text(date)}, which is one of the coming periods.",
            hint="Give it a row for each, or pass an array to go by position.",
        )
    found = looked_up(value, wanted, f"known[{name!r}]").reset_index(drop=True)
    return found.iloc[0] if is_state else found
