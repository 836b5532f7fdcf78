"""A multistage model's known data, from a call's arguments and the columns of its coming rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Hint, InputError, Option, counted
from leopt.core.multistage.multistage import Multistage
from leopt.data.columns import looked_up, named_columns
from leopt.data.features import holds_dates
from leopt.data.history import History
from leopt.data.times import as_times


def with_known(
    model: Multistage, known: dict[str, Any], rows: History | None, labels: pd.Index, notes: list[str]
) -> Multistage:
    """`labels` are those of the model's periods. It adds a note on each column that sets a parameter."""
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
    others = {name: _by_date(value, labels, name) for name, value in known.items() if name not in by_row}
    return model.given(others | by_row)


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


def _by_date(value: Any, labels: pd.Index, name: str) -> Any:
    """A table with dates meets the periods by them."""
    if not (hasattr(value, "iloc") and holds_dates(value.index) and holds_dates(labels)):
        return value
    return looked_up(value.set_axis(as_times(value.index, labels)), labels, f"known[{name!r}]")
