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
    problem = model.problem(0)
    by_row: dict[str, Any] = {}
    if rows is not None:
        own = {name: value for name, value in rows.known.items() if name not in known}
        known, found = replace(rows, known=own | known).known_with_columns(problem)
        notes += found
        by_row = {name: value for name, value in known.items() if named_columns(value) or name in own}
        by_row = {
            name: value for name, value in by_row.items() if named_columns(value) or name in rows.varying
        }
    values = {name: _by_date(value, labels, name) for name, value in known.items() if name not in by_row}
    for name in by_row:
        assert rows is not None
        is_state = name in problem.state.by_name
        count = 1 if is_state else _periods(model, name, len(rows))
        part = replace(rows.in_time_order(), known={name: by_row[name]}).take(np.arange(count))
        part = replace(part, X=part.X[[*named_columns(by_row[name]), *_roles(part)]])
        column = part.known_data(problem).per_row.get(name, by_row[name])
        values[name] = column[0] if is_state else column
    return model.given(values)


def _roles(rows: History) -> list[Any]:
    return [name for name in (rows.time, *rows.key_names) if name in rows.X.columns]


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
